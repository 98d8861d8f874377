"""Context that moves many labels at once, and would otherwise pass for edges between them.

A rhythm is a step function of time with a few levels. `learn` gives a label one factor a level, and
weighs its durations by them, so that an edge must explain what the rhythm cannot. Each level is
known from the past alone, which keeps the likelihood a true one.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jgem._events.events import Events
from jgem._windows.blocks import StatePath
from jgem._windows.stretches import Stretches, make_stretches

_LEVELS = 16  # of a rhythm that has no natural number of them
_HOUR, _DAY = 3600, 86400
_PERIODS_PER_EVENT = 4
_MOST_PERIODS = 2**23  # over all sequences: 5,700 years of quarter days
_RECENT_EVENTS = 16
_SAMPLE = 2**14  # values are plenty for a quantile
_PIECE = 2**20
_LARGEST_SHARE = 1 / 4
_SWEEPS = 10  # of proportional fitting
_PRIOR_EVENTS = 0.5  # keep a level with no events above zero


class Rhythm(NamedTuple):
    """A level for each interval `(cuts[i], cuts[i + 1]]`. Every sequence's start is a cut."""

    name: str
    cuts: Int[np.ndarray, "interval"]
    levels: Int[np.ndarray, "interval"]
    size: int

    def at(self, ticks: Int[np.ndarray, "time"]) -> Int[np.ndarray, "time"]:
        """The levels that events at the given ticks see."""
        return self.levels[np.searchsorted(self.cuts, ticks) - 1]


def find_rhythms(events: Events) -> list[Rhythm]:
    """The kinds of context that vary within this log."""
    rhythms = [_stages("time since the start", events, np.zeros_like(events.starts))]
    rhythms += _activity(events)
    # Trials share a clock, although by default each is observed from its own first event.
    offsets = np.rint((events.origins - events.origins.min()) / events.tick)
    if (
        offsets.any()
        and (offsets + events.ends - events.starts).max() < events.duration / events.tick / 2
    ):
        rhythms.append(_stages("the time itself", events, offsets.astype(events.starts.dtype)))
    if events.dated:
        # Every period is a row in every pass, so a sparse log takes its hours a few at a time.
        most = _PERIODS_PER_EVENT * len(events) + 2**15
        hours = next((size for size in (1, 2, 3, 4) if events.duration < most * size * _HOUR), 6)
        rhythms += _calendar(events, "time of day", hours * _HOUR, 24 // hours)
        rhythms += _calendar(events, "day of week", _DAY, 7)
    return [rhythm for rhythm in rhythms if np.ptp(rhythm.levels) > 0]


def _rhythm(
    name: str, events: Events, sequence: np.ndarray, cuts: np.ndarray, levels: np.ndarray
) -> Rhythm:
    """Move cuts onto the clock, and keep those that change the level in observed time."""
    starts, ends = events.starts[sequence], events.ends[sequence]
    if events.step:
        cuts = cuts - (cuts - events.clock_marks[sequence]) % events.step
    cuts = np.maximum(cuts, starts)
    observed = cuts < ends
    cuts, levels, starts = cuts[observed], levels[observed], starts[observed]
    last = np.diff(cuts, append=-1) != 0  # of a tie
    cuts, levels, starts = cuts[last], levels[last], starts[last]
    kept = (cuts == starts) | (np.diff(levels, prepend=-1) != 0)
    cuts, levels = cuts[kept].astype(events.ticks.dtype), levels[kept].astype(np.int8)
    return Rhythm(name, cuts, levels, int(levels.max(initial=0)) + 1)


def _spread(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For items that come in groups of the given sizes: each one's group, and its place there."""
    group = np.repeat(np.arange(sizes.size), sizes)
    return group, np.arange(group.size) - (np.cumsum(sizes) - sizes)[group]


def _quantiles(values: np.ndarray) -> np.ndarray:
    return np.unique(np.quantile(values, np.arange(1, _LEVELS) / _LEVELS, method="lower"))


def _stages(name: str, events: Events, offsets: Int[np.ndarray, "sequence"]) -> Rhythm:
    """Time on a clock that shows `offsets` as sequences start, in levels of equally many events."""
    zeros = events.starts - offsets
    ticks = events.ticks[:: max(len(events) // _SAMPLE, 1)]
    elapsed = ticks - zeros[np.searchsorted(events.ends, ticks)]
    bounds = np.insert(_quantiles(np.maximum(elapsed, 0)), 0, 0)
    sequence, level = _spread(np.searchsorted(bounds, events.ends - zeros))
    return _rhythm(name, events, sequence, zeros[sequence] + bounds[level], level)


def _calendar(events: Events, name: str, period: int, size: int) -> list[Rhythm]:
    if (events.resolution or 0) > period or events.duration / period > _MOST_PERIODS:
        return []
    first, phase = np.divmod(events.origins, period)
    spans = (events.ends - events.starts) * events.tick + phase
    sequence, number = _spread(np.ceil(spans / period).astype(int))
    elapsed = np.round((number * period - phase[sequence]) / events.tick).astype(np.int64)
    levels = (first.astype(int)[sequence] + number) % size
    return [_rhythm(name, events, sequence, events.starts[sequence] + elapsed, levels)]


def _activity(events: Events) -> list[Rhythm]:
    """What all labels have been doing, over a few spans: a shared drive may be fast or slow."""
    # The slow spans grow with the labels, so that they add no more rows to a pass than a parent.
    every = max(_RECENT_EVENTS, len(events.labels)) // 2
    rhythms = [_pace("recent activity", events, every, span=4 * every)]
    if events.ends.size > 1:
        rhythms.append(_pace("the level of the sequence", events, every, span=len(events)))
    # Where one label makes up much of the log, a burst of all is just that label as a parent.
    if np.bincount(events.codes).max() < _LARGEST_SHARE * len(events):
        rhythms += [*_burst("synchrony", events, span=1), *_burst("bursts", events, span=8)]
    return rhythms


def _burst(name: str, events: Events, span: int) -> list[Rhythm]:
    """How many events there were within the time that `span` of them usually take."""
    gaps = events.ticks[span:] - events.ticks[:-span]
    gaps = gaps[:: max(gaps.size // _SAMPLE, 1)]
    if not gaps.any():
        return []
    reach = np.quantile(gaps[gaps > 0], 0.5, method="lower")
    every = max(span // 4, 1)  # counting one event in a few loses little, and saves cuts
    arrivals = np.ascontiguousarray(events.ticks[::every])
    departures = np.minimum(arrivals + reach, events.ends[events.sequence_codes[::every]])
    moments = np.concatenate([events.floors, departures, arrivals])
    moments.sort(kind="stable")

    def piece(cuts: np.ndarray) -> Rhythm:
        counts = np.searchsorted(arrivals, cuts, "right") - np.searchsorted(
            departures, cuts, "right"
        )
        sequence = np.minimum(np.searchsorted(events.ends, cuts, "right"), events.ends.size - 1)
        return _rhythm(name, events, sequence, cuts, np.minimum(counts, 2 * span // every + 2))

    # There are two cuts an event, so the work on them is done in pieces that stay small.
    pieces = map(piece, np.array_split(moments, -(-moments.size // _PIECE)))
    _, cuts, levels, sizes = zip(*pieces, strict=True)
    return [Rhythm(name, np.concatenate(cuts), np.concatenate(levels), max(sizes))]


def _pace(name: str, events: Events, every: int, span: int) -> Rhythm:
    """The rate of a sequence's last `span` events, read after 1, 2, 4... and each `every`."""
    firsts = np.asarray(np.searchsorted(events.ticks, events.floors, side="right"))
    sizes = np.diff(firsts, append=len(events))
    early = np.append(0, 2 ** np.arange((every - 1).bit_length()))
    sequence, place = _spread(np.searchsorted(early, sizes, side="right") + sizes // every)
    seen = np.where(
        place < early.size, early.take(place, mode="clip"), (place - early.size + 1) * every
    )
    first, opening = firsts[sequence], events.floors[sequence]

    def tick_of(number: np.ndarray) -> np.ndarray:
        return np.where(number > 0, events.ticks.take(first + number - 1, mode="clip"), opening)

    cuts, counted = tick_of(seen), np.minimum(seen, span)
    pace = (counted + 1) / (cuts - tick_of(seen - counted) + events.ends[-1] / len(events))
    levels = np.searchsorted(_quantiles(pace), pace * (1 - 1e-9))
    return _rhythm(name, events, sequence, cuts, levels)


class Background(NamedTuple):
    """Observed time, cut wherever one of a label's rhythms changes level."""

    rhythms: tuple[Rhythm, ...]
    stretches: Stretches
    floors: Int[np.ndarray, "stretch"]
    ends: Int[np.ndarray, "stretch"]
    levels: list[Int[np.ndarray, "stretch"]]

    @staticmethod
    def of(events: Events, rhythms: tuple[Rhythm, ...]) -> "Background":
        """Cut the sequences for the given rhythms."""
        observed = events.starts[events.starts < events.ends]
        starts = np.unique(np.concatenate([observed, *(rhythm.cuts for rhythm in rhythms)]))
        sequence = np.searchsorted(events.ends, starts, side="right")
        ends = np.minimum(np.append(starts[1:], events.ends[-1:]), events.ends[sequence])
        floors = events.floors[sequence]
        levels = [rhythm.at(ends).astype(np.intp) for rhythm in rhythms]
        return Background(rhythms, make_stretches(starts, ends, floors), floors, ends, levels)

    def fit(
        self, path: StatePath, state_counts: np.ndarray, ticks: Int[np.ndarray, "event"]
    ) -> Float[np.ndarray, "stretch"]:
        """Each stretch's weight, by proportional fitting together with a label's rate table."""
        stretch_counts = np.bincount(np.searchsorted(self.ends, ticks), minlength=self.ends.size)
        weights = np.ones(self.ends.size)
        factors = [np.ones(rhythm.size) for rhythm in self.rhythms]
        for _ in range(_SWEEPS if self.rhythms else 0):
            times = np.bincount(
                path.states, weights[path.stretches] * path.lengths, state_counts.size
            )
            rates = state_counts / np.where(times > 0, times, 1)
            expected = np.bincount(path.stretches, rates[path.states] * path.lengths, weights.size)
            for levels, factor in zip(self.levels, factors, strict=True):
                weights /= factor[levels]
                seen = np.bincount(levels, stretch_counts, factor.size) + _PRIOR_EVENTS
                factor[:] = seen / (
                    np.bincount(levels, expected * weights, factor.size) + _PRIOR_EVENTS
                )
                weights *= factor[levels]
        return weights
