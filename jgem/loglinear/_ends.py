"""Move the ends of windows off the ladder, to where the data put them."""

import numpy as np
from jaxtyping import Float, Int

from jgem.loglinear._sample import CaseControl
from jgem.loglinear._selection import Estimate
from jgem.loglinear._terms import Term, Window

_SAME = 2.0  # nats within which two places for an end cannot be told apart


def move_ends(
    sample: CaseControl, estimate: Estimate, top: int, settled: set[Term], price: float
) -> tuple[Term, ...]:
    """The terms, with each on-off window's ends at their best for its present weight.

    A window in `settled` has passed an exact fit, and moves only for a gain of `price`.
    """
    terms = list(estimate.terms)
    log_odds = sample.log_odds(estimate)
    points = sample.points
    step = max(int(points.timeline.events.step), 1)
    ticks = np.asarray(points.timeline.index.by_label)

    def ages(slots: np.ndarray, seen: np.ndarray) -> np.ndarray:
        return -((ticks[slots[seen]] - points.ticks[seen]) // step) * step

    for place, (window, weight) in enumerate(zip(estimate.terms, estimate.weights, strict=True)):
        if not isinstance(window, Window) or window.damped:
            continue
        parent, lo, hi = window[:3]
        gains = sample.gains_if_on(log_odds, window, weight)
        least = price if window in settled else _SAME
        others = [term for term in terms if isinstance(term, Window) and term.parent == parent]
        marks = np.array([0, *(lag for other in others if other != window for lag in other[1:3])])

        # The window is on if the youngest event beyond `lo` is within `hi`,
        reach = max(min(2 * hi, top), hi)
        seen = np.flatnonzero(points.counts(parent, lo, reach))
        youngest = ages(points.slots(parent, lo), seen)
        hi = _best_end(youngest, gains[seen], hi, marks[(marks > lo) & (marks <= reach)], least)
        # and also if the oldest event within `hi` is beyond `lo`.
        seen = np.flatnonzero(points.counts(parent, 0, hi))
        oldest = ages(points.slots(parent, hi) + 1, seen)
        lo = _best_end(oldest, -gains[seen], lo, marks[marks < hi], least)

        moved = Window(parent, lo, hi)
        if lo < hi and moved not in terms:
            terms[place] = moved
            before, after = sample.values([window, moved])
            log_odds += np.float32(weight) * (after - before)
    return tuple(terms)


def _best_end(
    ages: Int[np.ndarray, "point"],
    gains: Float[np.ndarray, "point"],
    end: int,
    marks: Int[np.ndarray, "mark"],
    least: float,
) -> int:
    """The lag that gathers the most gain from the ages up to it.

    An end that another window has is preferred, which leaves no slivers between windows.
    """
    order = np.argsort(ages)
    ages, totals = ages[order], np.append(0, np.cumsum(gains[order], dtype=float))
    last_of_ties = np.flatnonzero(np.diff(ages, append=-1))
    named = np.append(end, marks)
    values = totals[np.searchsorted(ages, named, side="right")] + _SAME * np.isin(named, marks)
    values[0] += least - _SAME * (end not in marks) / 2
    lags = np.concatenate([named, ages[last_of_ties]])
    return int(lags[np.argmax(np.concatenate([values, totals[last_of_ties + 1]]))])
