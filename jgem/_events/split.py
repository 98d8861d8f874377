"""Cut events into parts, exactly: on their ticks, with their labels and their clock."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from jaxtyping import Int

from jgem._errors import InputError
from jgem._events.events import Events, as_events, never, split_origins
from jgem._events.gaps import blanked, ranges
from jgem._events.times import as_times
from jgem._events.zones import in_zone
from jgem._host import full_precision

_SIDES: tuple[Literal["left"], Literal["right"]] = ("left", "right")


def split(
    events: Events, fraction: float = 0.8, *, by: Literal["time", "sequence"] = "time"
) -> tuple[Events, Events]:
    """Divide events into a part to train on and a later part to test on.

    Args:
        events: The events.
        fraction: The share to train on.
        by: With `"time"`, each sequence is cut at `fraction` of its own window, and the test part
            keeps what came before as history, so the two parts' log-likelihoods add up to the
            whole's (nearly, for `par`, which lays its bins anew from the cut). With `"sequence"`,
            the first `fraction` of the sequences, in the order of their names, are for training
            and the rest are for testing. Linked sequences are all cut at one time; or, by
            sequence, each part keeps the other's as history.

    Example:
        >>> import jgem
        >>> train, test = split(jgem.from_lists({"A": [1, 7, 9]}, start=0, end=10), 0.8)
        >>> train.times.tolist(), test.times[test.scored].tolist()
        ([1.0, 7.0], [9.0])
    """
    if not 0 < fraction < 1:
        raise InputError(f"the fraction to train on must lie between 0 and 1, not {fraction}")
    with full_precision():
        events = as_events(events)
    count = events.ends.size
    if by == "sequence":
        if count < 2:
            raise InputError('by="sequence" needs at least two sequences')
        cut = min(max(round(fraction * count), 1), count - 1)
        if events.topology is not None:
            seam, last = events.ends[cut - 1 : cut], events.ends[-1:]
            return blanked(events, seam, last), blanked(events, 0 * seam, seam)
        return take(events, np.arange(cut)), take(events, np.arange(cut, count))
    if by != "time":
        raise InputError(f'by must be "time" or "sequence", not {by!r}')
    if events.topology is None:
        cuts = _ticks_after(events, np.arange(count), fraction)
    else:
        first, last = events.origins.min(), end_times(events).max()
        cuts = _ticks_at(events, first + fraction * (last - first), events.grain)
    train = with_window(events, np.minimum(events.starts, cuts), cuts)
    return train, with_window(events, starts=np.maximum(events.starts, cuts))


def between(events: Events, start: Any = None, end: Any = None) -> Events:
    """The part of a log that was observed after `start` and up to `end`.

    Earlier events stay as history, and later ones are dropped. Every sequence is kept, even one
    that has no observed time left.

    Args:
        events: The events.
        start: A number, or a date if the events have dates. By default, each sequence's own start.
        end: Likewise.

    Example:
        >>> import jgem
        >>> part = between(jgem.from_lists({"A": [1, 4, 6, 9]}, start=0, end=10), 2, 8)
        >>> float(part.duration), part.times[part.scored].tolist()
        (6.0, [4.0, 6.0])
    """
    with full_precision():
        events = as_events(events)
    lo, hi = (
        default if given is None else float(user_times(events, [given], what)[0])
        for given, what, default in ((start, "start=", -np.inf), (end, "end=", np.inf))
    )
    if not lo < hi:
        raise InputError(f"end={end!r} must be after start={start!r}")
    ends = _ticks_at(events, hi)
    part = with_window(events, np.clip(_ticks_at(events, lo), events.starts, ends), ends)
    if not part.duration:
        raise InputError(f"no time was observed between {start!r} and {end!r}")
    return part


def user_times(
    events: Events, given: Any, what: str, row: Callable[[int], str] = "row {}".format
) -> np.ndarray:
    """Numbers or dates, in the unit of some events."""
    times = as_times(given, row)
    if times.dated and not events.dated:
        raise InputError(f"{what} holds dates, but the events' times are numbers")
    if times.dated and times.zone is None and events.zone is not None:
        times = in_zone(times, events.zone, row, drop_missing=False)
    if times.dated and events.zoned != (times.zone is not None):
        has, lacks = ("the events", what) if events.zoned else (what, "the events")
        raise InputError(f"the dates of {has} have a time zone, but those of {lacks} have none")
    for at in np.flatnonzero(~np.isfinite(times.values)):
        raise InputError(f"{what} must be finite, but {row(int(at))} is not")
    return times.in_user_units(times.values.astype(np.float64))


def end_times(events: Events) -> np.ndarray:
    """The last time of each sequence, in the user's unit."""
    return events.origins + (events.ends - events.starts) * float(events.tick)


def _observed_ticks(events: Events) -> Int[np.ndarray, "sequence"]:
    starts, ends, owners = events.stretches
    firsts = np.searchsorted(owners, np.arange(events.ends.size))
    return np.add.reduceat(ends - starts, firsts, dtype=np.int64)


def _ticks_after(events: Events, sequences: np.ndarray, fractions: Any) -> Int[np.ndarray, "cut"]:
    """The ticks by which fractions of some sequences' observed time have passed."""
    starts, ends, owners = events.stretches
    before = np.append(0, np.cumsum(ends - starts, dtype=np.int64))
    first, stop = (np.searchsorted(owners, sequences, side) for side in _SIDES)
    wanted = before[first] + _on_clock(events, fractions * (before[stop] - before[first]))
    stretch = np.clip(np.searchsorted(before, wanted) - 1, first, stop - 1)
    return starts[stretch] + wanted - before[stretch]


def _ticks_at(events: Events, time: float, unit: int = 1) -> Int[np.ndarray, "sequence"]:
    """A time on each sequence's timeline, to the nearest `unit` ticks, and within its room."""
    elapsed = np.rint((time - events.origins) / (float(events.tick) * unit)) * unit
    room = events.floors - events.starts, events.ends - events.starts
    return events.starts + np.clip(elapsed, *room).astype(np.int64)


def take(events: Events, sequences: Int[np.ndarray, "chosen"]) -> Events:
    """The sequences at the given positions, in that order. If any repeat, names are dropped."""
    return _pieces(events, sequences, events.starts[sequences], events.ends[sequences], None)


def with_window(
    events: Events,
    starts: Int[np.ndarray, "sequence"] | None = None,
    ends: Int[np.ndarray, "sequence"] | None = None,
) -> Events:
    """Observe each sequence on other ticks `(starts, ends]`, which may lie outside its own.

    Earlier events become history and later ones are dropped.
    """
    starts, ends = (
        events.starts if starts is None else starts,
        events.ends if ends is None else ends,
    )
    return _pieces(events, np.arange(events.ends.size), starts, ends, None)


def with_room(events: Events, floors: Int[np.ndarray, "sequence"]) -> Events:
    """Make room for history back to some ticks, which may lie before each sequence's own."""
    sequences = np.arange(events.ends.size)
    return _pieces(events, sequences, events.starts, events.ends, None, floors)


def unbroken(events: Events, history: Any, chosen: np.ndarray | slice = np.s_[:]) -> Events:
    """Make a sequence of each chosen stretch between gaps, with so many ticks of history."""
    starts, ends, owners = (field[chosen] for field in events.stretches)
    whole = dataclasses.replace(events, gaps=None, gaps_inferred=False)
    return _pieces(whole, owners, starts, ends, history)


def block_bounds(events: Events, count: int) -> tuple[Int[np.ndarray, "block"], ...]:
    """The sequences, starts and ends of blocks of at most about `1 / count` of observed time."""
    lengths = _observed_ticks(events)
    parts = np.maximum(np.ceil(lengths / max(lengths.sum(), 1) * count - 1e-9), 1).astype(np.int64)
    positions, sequences = ranges(0 * parts, parts)
    starts = _ticks_after(events, sequences, positions / parts[sequences])
    is_last = positions + 1 == parts[sequences]
    return sequences, starts, np.where(is_last, events.ends[sequences], np.roll(starts, -1))


def blocks(events: Events, count: int, history: int) -> Events:
    """Make a sequence of each of `block_bounds`, with so many ticks of history."""
    sequences, starts, ends = block_bounds(events, count)
    return _pieces(events, sequences, starts, ends, history)


def _on_clock(events: Events, lengths: np.ndarray) -> np.ndarray:
    """Lengths in ticks, rounded down to whole steps of the clock."""
    return np.floor(lengths / events.grain * (1 + 1e-15)).astype(np.int64) * events.grain


def _pieces(
    events: Events,
    sequences: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    history: np.ndarray | int | None,
    room: np.ndarray | None = None,
) -> Events:
    """Make a sequence of each window `(starts, ends]` on one of the old `sequences`."""
    if events.topology is not None and not np.array_equal(sequences, np.arange(events.ends.size)):
        raise InputError("linked sequences cannot be taken apart: pass events.plain()")
    starts, ends = np.asarray(starts, np.int64), np.asarray(ends, np.int64)
    floors = events.floors[sequences].astype(np.int64)
    ceilings = np.clip(ends, floors, events.ends[sequences])
    if history is not None:
        floors = np.maximum(floors, starts - history)
    bounds = np.array([floors, ceilings], events.ticks.dtype)
    chosen, owners = ranges(*np.searchsorted(events.ticks, bounds, side="right"))

    lowest = np.minimum(np.minimum(floors if room is None else room, starts), ends - 1)
    shifts = np.cumsum(ends - lowest) - ends
    moved = starts - events.starts[sequences]
    named = bool(events.sequences) and np.unique(sequences).size == len(sequences)
    # Repeats and history lengthen the timeline.
    dtype = events.ticks.dtype if ends[-1] + shifts[-1] < never(events.ticks.dtype) else np.int64
    kept = events.selected(chosen)
    known = events.covariates
    if known is not None:
        first = np.searchsorted(known.ticks, np.maximum(lowest, floors), side="right") - 1
        first = np.minimum(first, np.searchsorted(known.ticks, events.ends[sequences]) - 1)
        stop = np.maximum(np.searchsorted(known.ticks, ceilings), first + 1)
        rows, pieces = ranges(first, stop)
        ticks = np.where(rows == first[pieces], lowest[pieces], known.ticks[rows]) + shifts[pieces]
        known = dataclasses.replace(known, ticks=ticks, values=known.values[rows])
    cut = dataclasses.replace(
        kept,
        ticks=kept.ticks + shifts[owners],
        starts=starts + shifts,
        ends=ends + shifts,
        leads=events.leads[sequences] + moved,
        origin_parts=split_origins(events.origins[sequences] + moved * float(events.tick)),
        sequences=tuple(events.sequences[at] for at in sequences) if named else (),
        gaps=None,
        covariates=known,
    ).retyped(dtype)
    if events.gaps is None:
        return cut
    lo, hi = events.gaps.T
    rows, pieces = ranges(np.searchsorted(hi, floors, "right"), np.searchsorted(lo, ceilings))
    gaps = np.clip(events.gaps[rows].T, starts[pieces], ends[pieces]) + shifts[pieces]
    return blanked(cut, *gaps)
