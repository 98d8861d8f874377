"""Move the ends of windows off the ladder, to where the data put them."""

from collections.abc import Container

import numpy as np
from jaxtyping import Float, Int

from jgem.loglinear._sample import CaseControl
from jgem.loglinear._selection import Estimate
from jgem.loglinear._terms import Term, Window

_SAME = 2.0  # nats within which two places for an end cannot be told apart
_PLACES = 4096  # the most that are tried for an end, evenly spaced on the clock


def move_ends(
    sample: CaseControl,
    estimate: Estimate,
    top: int,
    fixed: Container[Term],
    settled: Container[Term],
    price: float,
) -> tuple[Term, ...]:
    """The terms, with each on-off window's ends at their best for its present weight.

    Windows in `fixed` stay. Those in `settled` have passed an exact fit, and move only for a gain
    of `price`, as does a start at lag 0.
    """
    terms = list(estimate.terms)
    log_odds = sample.log_odds(estimate)
    points = sample.points
    step = points.timeline.events.grain

    for place, (window, weight) in enumerate(zip(estimate.terms, estimate.weights, strict=True)):
        if not isinstance(window, Window) or window.clip > 1 or window in fixed:
            continue
        parent, lo, hi = window[:3]
        gains = sample.gains_if_on(log_odds, window, weight)
        least = price if window in settled else _SAME
        others = [term for term in terms if isinstance(term, Window) and term.parent == parent]
        marks = {0, *(lag for other in others if other != window for lag in other[1:3])}

        # The window is on if the youngest event beyond `lo` is within `hi`,
        reach = max(min(2 * hi, top), hi)
        youngest = points.ages(points.slots(parent, lo))
        hi = _best_end(youngest, gains, (lo + 1, reach, step), hi, marks, least)
        # and also if the oldest event within `hi` is beyond `lo`.
        oldest = points.ages(points.slots(parent, hi) + 1)
        lo = _best_end(oldest, -gains, (0, hi - 1, step), lo, marks, least if lo else price)

        moved = Window(parent, lo, hi)
        if moved not in terms:
            terms[place] = moved
            before, after = sample.values([window, moved])
            log_odds += np.float32(weight) * (after - before)
    return tuple(terms)


def _best_end(
    ages: Int[np.ndarray, "point"],
    gains: Float[np.ndarray, "point"],
    span: tuple[int, int, int],
    end: int,
    marks: set[int],
    least: float,
) -> int:
    """The lag within `(first, last, step)` that gathers the most gain from the ages up to it.

    An end that another window has is preferred, which leaves no slivers between windows.
    """
    first, last, step = span
    seen = np.flatnonzero((ages > 0) & (ages <= last))
    ages, gains = ages[seen], gains[seen]
    spacing = step * (last // step // _PLACES + 1)
    totals = np.bincount(-(-ages // spacing), gains, last // spacing + 1).cumsum()
    places = np.arange(-(-first // spacing), last // spacing + 1)
    options = {mark: gains @ (ages <= mark) + _SAME for mark in marks if first <= mark <= last}
    options[end] = gains @ (ages <= end) + least + _SAME * (end in marks) / 2
    if places.size:
        best = places[np.argmax(totals[places])]
        options.setdefault(int(best) * spacing, totals[best])
    return max(options, key=options.__getitem__)
