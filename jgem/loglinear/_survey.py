"""What a log offers its labels' searches: the lags to try, and the kinds of context."""

import dataclasses
import math
from datetime import timedelta
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from jgem._errors import InputError
from jgem._events.events import Events
from jgem._events.times import as_fraction
from jgem._windows.screen import Ladder
from jgem.loglinear._context import DAY, WEEK, Bins, Variable
from jgem.loglinear._sequences import shared_origin, stage_anchors
from jgem.loglinear._timeline import Timeline

_RUNGS_AN_OCTAVE = 4
_REPEATS = 32  # times that a lag must fit into a sequence, if not to stand for its level
_MIX_SPANS = (1, 4, 16, 64)  # in mean gaps between events
_CROWDED = 0.03  # the share of the gaps in a bin of half an octave, past which it is halved
_STAGES = 48
_SLOTS_A_DAY = (96, 48, 24, 12, 8, 6, 4, 2, 1)
_MOST_SLOTS = 2**18  # over the whole log
_LEAST_PERIODS = 3  # days or weeks, below which a rhythm cannot be told from a trend
# Among fewer labels, overall activity is mostly one parent's, and would take the place of its edge.
_LEAST_FOR_ACTIVITY = 5
_MOST_FOR_ORDER = 2_000_000  # events: order terms cut each gap into a dozen rows


class Survey(NamedTuple):
    """What all labels' searches share."""

    timeline: Timeline
    ladder: Ladder
    top: int  # the longest lag, in ticks
    top_with_levels: int  # that for a label whose level differs between sequences
    octaves: list[int]  # of the ladder, whatever the longest lag
    mix_horizons: list[int]  # over which a workflow's recent labels are counted
    sequences: Int[np.ndarray, "event"]
    scored: Bool[np.ndarray, "event"]
    is_input: Bool[np.ndarray, "label"]
    timetable: list[Variable]  # those of the stage and the clock that vary
    activity: bool
    order: bool
    levels: bool

    def finer_timeline(self) -> Timeline:
        """The log with habits, and with the bins of lags halved where many gaps fall."""
        events, bins = self.timeline.events, self.timeline.bins
        assert bins is not None
        lags, gaps = events.to_ticks(bins.lags), np.diff(events.ticks)
        counts = np.bincount(np.searchsorted(lags, gaps), minlength=lags.size + 1)
        rungs = self.ladder.rungs[self.ladder.rungs > lags[0]]
        lags = np.union1d(lags, rungs[counts[np.searchsorted(lags, rungs)] > _CROWDED * gaps.size])
        bins = dataclasses.replace(bins, lags=lags * events.tick, habits=True)
        return self.timeline.with_bins(bins)


def survey_log(
    events: Events,
    is_input: Bool[np.ndarray, "label"],
    horizon: float | timedelta | None,
    context: bool,
) -> Survey:
    """Scale the search to a log. The arguments are those of `learn`."""
    labels = len(events.labels)
    ladder = Ladder.of(events, np.bincount(events.codes, minlength=labels))
    bins = _bins(events, ladder) if context else None
    lengths = (events.ends - events.starts).astype(float)
    mean_gap = lengths.sum() / len(events)
    if horizon is None:
        top, reach = int(ladder.rungs[0]), int(lengths.max())
        # A window over much of a sequence is on when that is busy, and stands for its level.
        typical = lengths @ lengths / lengths.sum()
        longest = max(typical / _REPEATS, mean_gap * labels, ladder.rungs[-1])
        top_with_levels = int(ladder.rungs[ladder.rungs <= longest][0])
    else:
        given = float(as_fraction(horizon, "horizon"))
        top = top_with_levels = reach = _as_lag(events, ladder, given)
    # Windows shorter than any gap between events never hold one.
    gaps = np.diff(events.ticks)
    shortest = gaps.min(where=gaps > 0, initial=ladder.rungs[0])
    octaves = ladder.rungs[::_RUNGS_AN_OCTAVE].tolist()
    spans = (math.ceil(mean_gap * span / ladder.step) * ladder.step for span in _MIX_SPANS)
    activity = context and labels >= _LEAST_FOR_ACTIVITY
    return Survey(
        timeline=Timeline(events, bins, any_label=activity),
        ladder=ladder,
        top=top,
        top_with_levels=top_with_levels,
        octaves=[rung for rung in octaves if shortest <= rung],
        mix_horizons=sorted({min(span, reach) for span in spans}),
        sequences=events.sequence_codes,
        scored=events.scored,
        is_input=is_input,
        timetable=[] if bins is None else _timetable(events, bins),
        activity=activity,
        order=context and labels > 1 and len(events) <= _MOST_FOR_ORDER,
        levels=context and events.ends.size > 1,
    )


def _timetable(events: Events, bins: Bins) -> list[Variable]:
    timetable = [Variable.STAGE]
    if bins.slots > 1 and events.duration >= _LEAST_PERIODS * DAY:
        timetable.append(Variable.SLOT)
    if bins.slots and events.duration >= _LEAST_PERIODS * WEEK:
        timetable.append(Variable.WEEKDAY)
    return timetable


def _as_lag(events: Events, ladder: Ladder, horizon: float) -> int:
    if horizon <= 0:
        raise InputError(f"horizon must be positive and finite, not {horizon!r}")
    step = events.grain
    top = min(int(events.to_ticks(horizon)), int(events.ends[-1])) // step * step
    if top < ladder.rungs[-1]:
        raise InputError(f"horizon={horizon!r} is shorter than the log's clock can resolve")
    return top


def _bins(events: Events, ladder: Ladder) -> Bins:
    """Bins that scale with the data and keep to its clock."""
    thinned = slice(None, None, max(len(events) // 2**15, 1))
    gaps = np.diff(events.ticks)[thinned]
    shortest = np.quantile(gaps[gaps > 0], 0.001) if gaps.any() else 0
    lags = np.unique(ladder.rungs[:: _RUNGS_AN_OCTAVE // 2])
    lags = lags[min(np.searchsorted(lags, shortest), lags.size - 1) :]

    ticks = events.ticks[thinned]
    origin = shared_origin(events)
    elapsed = ticks - stage_anchors(origin, events)[np.searchsorted(events.ends, ticks)]
    elapsed = np.maximum(elapsed, 0)
    stages = np.unique(np.quantile(elapsed, np.arange(1, _STAGES) / _STAGES, method="lower"))

    step = events.resolution or 0
    fitting = (
        slots
        for slots in _SLOTS_A_DAY
        if events.duration / DAY * slots <= _MOST_SLOTS
        and (not step or math.isclose(round(DAY / slots / step) * step, DAY / slots))
    )
    slots = next(fitting, 0) if events.dated else 0
    return Bins(lags * events.tick, stages * events.tick, np.int32(slots), origin)
