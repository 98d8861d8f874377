"""Draw the control times with which a label's events are compared."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jgem._events.events import Events
from jgem._windows.screen import place_controls
from jgem.loglinear._exact import Exact, Levels
from jgem.loglinear._pieces import Pieces
from jgem.loglinear._points import Points
from jgem.loglinear._sample import CaseControl
from jgem.loglinear._selection import Estimate
from jgem.loglinear._states import Course
from jgem.loglinear._timeline import Timeline

_FEWEST_CASES = 2400  # a label with fewer gets as many controls as one with these
_MOST_CONTROLS = 2**17
_SPARE = 0.15  # the share of a close sample's controls that do not follow the fit


class Cases(NamedTuple):
    """A label's events, or an even share of them."""

    label: int
    ticks: Int[np.ndarray, "case"]
    sequences: Int[np.ndarray, "case"]


def draw(timeline: Timeline, cases: Cases, exact: Exact, controls: int) -> CaseControl:
    """Controls in proportion to the fitted rate, which is the most efficient near that fit."""
    log_rates = exact.log_rates[exact.states.of_pieces]
    drawn = _following(exact.states.pieces, log_rates, exact.levels, controls)
    return CaseControl(_points(timeline, cases, *drawn), cases.ticks.size, exact.estimate)


def draw_closely(
    timeline: Timeline, cases: Cases, fitted: Estimate, levels: Levels | None, each: int
) -> CaseControl:
    """`each` controls an event, for a fit that may end far from the given one.

    Nothing bounds a rate from above where no control falls. So some are shared equally among the
    labels, and spread evenly over the time in which each came last.
    """
    controls = min(each * max(cases.ticks.size, _FEWEST_CASES), _MOST_CONTROLS)
    pieces, drives = Course.of(timeline, cases.label, fitted.terms, fitted.weights)
    ticks, sequences = _following(pieces, fitted.bias + drives, levels, controls)
    starts, lengths, in_sequence, density = _aftermaths(timeline.events)
    spare, gaps = place_controls(starts, lengths, density, int(_SPARE * controls))
    points = _points(
        timeline, cases, np.append(ticks, spare), np.append(sequences, in_sequence[gaps])
    )

    # The spare controls' rate, in the terms of the fit's: before its bias and its levels.
    rate = density[np.searchsorted(starts, points.ticks) - 1] * pieces.of_events.size
    if levels is not None:
        rate /= levels.factors[points.sequences]
    share = spare.size / (ticks.size + spare.size)
    drive = fitted.weights @ points.values(fitted.terms)
    drive = np.logaddexp(np.log1p(-share) + drive, np.log(share * rate) - fitted.bias)
    return CaseControl(points, cases.ticks.size, fitted, drive.astype(np.float32))


def _following(
    pieces: Pieces, log_rates: Float[np.ndarray, "piece"], levels: Levels | None, controls: int
) -> tuple[np.ndarray, np.ndarray]:
    """The ticks and sequences of controls spread in proportion to a fit's rate."""
    rates = np.exp(log_rates)
    if levels is not None:
        rates *= levels.factors[pieces.sequences]
    ticks, chosen = place_controls(pieces.starts, pieces.lengths, rates, controls)
    return ticks, pieces.sequences[chosen]


def _points(timeline: Timeline, cases: Cases, ticks: np.ndarray, sequences: np.ndarray) -> Points:
    order = np.argsort(ticks, kind="stable")  # look-ups in order of time stay in the cache
    return Points(
        timeline, np.append(cases.ticks, ticks[order]), np.append(cases.sequences, sequences[order])
    )


def _aftermaths(
    events: Events,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Float[np.ndarray, "gap"]]:
    """The gaps' starts, lengths and sequences, and a density that gives each last label as much."""
    starts = np.union1d(events.starts, events.ticks[events.scored])
    sequences = np.searchsorted(events.starts, starts, side="right") - 1
    lengths = np.minimum(np.append(starts[1:], events.ends[-1]), events.ends[sequences]) - starts
    starts, lengths, sequences = (field[lengths > 0] for field in (starts, lengths, sequences))
    latest = np.searchsorted(events.ticks, starts, side="right") - 1
    is_first = (latest < 0) | (events.ticks[latest] <= events.floors[sequences])
    last = np.where(is_first, len(events.labels), events.codes[latest])
    totals = np.bincount(last, lengths)
    return starts, lengths, sequences, 1 / (totals[last] * np.count_nonzero(totals))
