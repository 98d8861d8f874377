"""A log, prepared on the host for evaluating any terms at chosen times or over all time."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int, UInt64

from jgem._events.events import Events
from jgem._host import bucket, kernel, pad
from jgem._pytree import Array
from jgem._windows.blocks import StatePath, row_blocks, with_room
from jgem._windows.index import Index, index_events
from jgem._windows.locate import take
from jgem._windows.rows import Ends, Rows
from jgem._windows.stretches import Stretches, make_stretches
from jgem.loglinear._context import Bins, Needs, Situations, Variable, term_values
from jgem.loglinear._hashes import group, multipliers
from jgem.loglinear._structure import window_values, with_any_label
from jgem.loglinear._terms import Factor, Product, Term, Window, factors_of, needs_of

_RUN = 64  # slots of the clock that are found one after another


class Cuts(NamedTuple):
    """Observed time, in stretches that each have one sequence and one situation."""

    stretches: Stretches
    sequences: Int[np.ndarray, "stretch"]
    keys: UInt64[Array, "stretch"]  # a hash of the situation


class States(NamedTuple):
    """A label's timeline, reduced to the distinct values of its terms."""

    design: Float[np.ndarray, "term state"]
    counts: Int[np.ndarray, "state"]
    path: StatePath
    sequences: Int[np.ndarray, "piece"]

    def exposure(self, factors: Float[np.ndarray, "sequence"] | None = None) -> np.ndarray:
        """The ticks spent in each state, with each sequence's multiplied by a factor."""
        lengths = self.path.lengths
        weighted = lengths if factors is None else lengths * factors[self.sequences]
        return np.bincount(self.path.states, weighted, self.counts.size)


class Timeline:
    """A log with its index. Use it in `full_precision`."""

    def __init__(self, events: Events, bins: Bins | None, any_label: bool) -> None:
        self.events = events
        self.index = index_events(with_any_label(events) if any_label else events)
        self.situations = None if bins is None else Situations.of(bins, events)
        self.cuts = functools.cache(self._cuts)

    def states(self, child: int, terms: Sequence[Term], dtype: type = float) -> States:
        """One pass of the kernel over a label's timeline."""
        cuts = self.cuts(needs_of(terms))
        ends, hashing = _plan([term for term in terms if isinstance(term, Window)], self.events)
        blocks = [
            (
                rows.starts,
                rows.lengths,
                rows.stretches,
                rows.is_event,
                _hash(rows, hashing, cuts.keys),
            )
            for rows in row_blocks(self.index, cuts.stretches, child, ends)
        ]
        fields = [np.concatenate(field) for field in zip(*blocks, strict=True)]
        real = np.flatnonzero(fields[1])
        starts, lengths, stretches, is_event, keys = (field[real] for field in fields)
        states, examples = group(keys)
        sequences = cuts.sequences[stretches]
        design = Points(self, starts[examples] + 1, sequences[examples]).values(terms, dtype)
        is_time = ~is_event
        path = StatePath(*(field[is_time] for field in (starts, lengths, stretches, states)))
        counts = np.bincount(states[is_event], minlength=examples.size)
        return States(design, counts, path, sequences[is_time])

    def _cuts(self, needs: Needs) -> Cuts:
        events = self.events
        sequences = np.flatnonzero(events.starts < events.ends).astype(np.int32)
        if not sequences.size:  # one empty stretch, for the kernel needs one
            sequences = np.zeros(1, np.int32)
        starts, ends = events.starts[sequences], events.ends[sequences]
        keys = np.zeros(starts.size, np.uint64)
        if any(needs) and events.duration > 0:
            starts, ends, sequences, keys = self._subdivide(needs, starts)
        stretches = make_stretches(starts, ends, events.floors[sequences])
        return Cuts(stretches, sequences, jax.device_put(pad(keys, stretches.starts.size, 0)))

    def _subdivide(self, needs: Needs, openings: np.ndarray) -> list[np.ndarray]:
        """Follow the situation from each of many seeds to the next, all at once."""
        events, situations = self.events, self.situations
        assert situations is not None
        seeds = [openings, events.ticks] if needs.order else [openings]
        if needs.clock:
            stride = _RUN * int(situations.dial.slot_length)
            turns = zip(situations.dial.first_turns.tolist(), events.ends.tolist(), strict=True)
            seeds += [np.arange(turn, end, stride).astype(openings.dtype) for turn, end in turns]
        now = np.unique(np.concatenate(seeds))
        now = now[now < events.ends[-1]]
        sequence = np.searchsorted(events.ends, now, side="right").astype(np.int32)
        observed = now >= events.starts[sequence]
        now, sequence = now[observed], sequence[observed]
        stop = np.minimum(np.append(now[1:], events.ends[-1]), events.ends[sequence])
        pieces = []
        while now.size:
            values, left = situations.after(needs, now, sequence)
            until = now + np.minimum(left, stop - now)
            keys = values.astype(np.uint64) @ multipliers(values.shape[1])
            pieces.append((now, until, sequence, keys))
            going = until < stop
            now, sequence, stop = until[going], sequence[going], stop[going]
        fields = [np.concatenate(field) for field in zip(*pieces, strict=True)]
        order = np.argsort(fields[0], kind="stable")
        return [field[order] for field in fields]


class _Hashing(NamedTuple):
    near: Int[Array, "window"]  # each window's two places among the ends
    far: Int[Array, "window"]
    clips: Int[Array, "window"]
    multipliers: UInt64[Array, "window"]


def _marks(terms: Sequence[Term]) -> set[tuple[int, int]]:
    """The parent and lag of each end of a window."""
    windows = (term for term in terms if isinstance(term, Window))
    return {(window.parent, lag) for window in windows for lag in (window.lo, window.hi)}


def _plan(windows: list[Window], events: Events) -> tuple[Ends, _Hashing]:
    """The windows' distinct ends, and how to hash the counts between them."""
    marks = sorted(_marks(windows))
    parents, lags = np.array(marks, events.ticks.dtype).reshape(-1, 2).T
    ends = with_room(Ends(parents.astype(np.int32), lags, np.zeros(len(marks), bool)))
    table = [
        (marks.index((parent, lo)), marks.index((parent, hi)), clip)
        for parent, lo, hi, clip, _ in windows
    ]
    size = bucket(len(table), least=ends.lags.size)
    near, far, clips = pad(np.array(table, np.int32).reshape(-1, 3).T, size, 0)
    return ends, jax.device_put(_Hashing(near, far, clips, multipliers(size)))


@kernel()
def _hash(rows: Rows, hashing: _Hashing, keys: UInt64[Array, "stretch"]) -> UInt64[Array, "row"]:
    def add(window: Array, total: Array) -> Array:
        near, far, clip, multiplier = (field[window] for field in hashing)
        count = jnp.minimum(rows.slots[near] - rows.slots[far], clip)
        return total + count.astype(np.uint64) * multiplier

    return jax.lax.fori_loop(0, jnp.count_nonzero(hashing.clips), add, take(keys, rows.stretches))


@kernel()
def _slots(index: Index, bounds: Int[Array, "3 time"], parent: Array, lag: Array) -> Array:
    ticks, floors, ceilings = bounds
    return index.slots(jnp.clip(ticks - 1 - lag, floors, ceilings), parent)


class Points:
    """Times at which to evaluate terms, as events there would see them. Look-ups are kept."""

    def __init__(self, timeline: Timeline, ticks: np.ndarray, sequences: np.ndarray) -> None:
        events = timeline.events
        self.timeline, self.ticks, self.sequences = timeline, ticks, sequences
        self.floors = events.floors[sequences]
        bounds = np.stack([ticks, self.floors, events.ends[sequences]])
        size = min(bucket(ticks.size, least=least) for least in (4096, 24_576))
        self._bounds = jax.device_put(pad(bounds, size, 0))
        self._slots: dict[tuple[int, int], np.ndarray] = {}
        self._windows: dict[Window, np.ndarray] = {}
        self._factors: dict[Factor, np.ndarray] = {}

    def slots(self, parent: int, lag: int) -> Int[np.ndarray, "time"]:
        """The slot in the index of the parent's latest event that is more than `lag` ticks old."""
        if (parent, lag) not in self._slots:
            self._look_up([(parent, lag)])
        return self._slots[parent, lag]

    def _look_up(self, marks: Iterable[tuple[int, int]]) -> None:
        """Start all the searches before waiting for any."""
        index, tick = self.timeline.index, self.ticks.dtype.type
        started = {
            (parent, lag): _slots(index, self._bounds, np.int32(parent), tick(lag))
            for parent, lag in set(marks).difference(self._slots)
        }
        self._slots |= {at: np.asarray(found)[: self.ticks.size] for at, found in started.items()}

    def counts(self, parent: int, lo: int, hi: int) -> Int[np.ndarray, "time"]:
        """The parent's events at lags in `(lo, hi]`. Negative lags look ahead."""
        return self.slots(parent, lo) - self.slots(parent, hi)

    def ages(self, slots: Int[np.ndarray, "time"]) -> Int[np.ndarray, "time"]:
        """The lags of the events in the given slots, or 0 for those of earlier sequences."""
        ticks = np.asarray(self.timeline.index.by_label).take(slots)
        return (self.ticks - ticks) * (ticks > self.floors)

    @functools.cached_property
    def situations(self) -> Int[np.ndarray, "time variable"]:
        """The situations, in full."""
        situations = self.timeline.situations
        assert situations is not None
        found = situations.after(Needs(True, True, True), self.ticks - 1, self.sequences)[0]
        return np.asfortranarray(found, np.intp)  # as look-ups by one variable want them

    def values(self, terms: Sequence[Term], dtype: type = float) -> Float[np.ndarray, "term time"]:
        """What each term's weight is multiplied by."""
        self._look_up(_marks(terms))
        values: np.ndarray = np.empty((len(terms), self.ticks.size), dtype)
        for row, term in zip(values, terms, strict=True):
            if isinstance(term, Window):
                row[:] = self._window(term, dtype)
            else:
                row[:] = self._factor(term.first, dtype) * self._factor(term.second, dtype)
        return values

    def _window(self, window: Window, dtype: type) -> np.ndarray:
        """A window's values, worked out once for each count."""
        if window not in self._windows:
            parent, lo, hi, clip, damped = window
            if clip == 1:
                self._windows[window] = self.slots(parent, lo) > self.slots(parent, hi)
            else:
                counts = self.counts(parent, lo, hi)
                table = window_values(np.arange(counts.max(initial=0) + 1), clip, damped)
                self._windows[window] = table.astype(dtype).take(counts)
        return self._windows[window]

    def _factor(self, factor: Factor, dtype: type) -> Float[np.ndarray, "time"]:
        """A factor, worked out once for each value of its variable."""
        if factor not in self._factors:
            assert self.timeline.situations is not None
            seen = self.situations[:, factor.variable]
            possible = np.zeros((seen.max(initial=0) + 1, len(Variable)), np.int32)
            possible[:, factor.variable] = np.arange(len(possible))
            slots = self.timeline.situations.dial.slots
            table = term_values(factors_of([Product(factor)]), possible, slots)[:, 0]
            self._factors[factor] = table.astype(dtype).take(seen)
        return self._factors[factor]
