"""Cut events into parts, exactly: on their ticks, with their labels and their clock."""

import dataclasses
from typing import Literal

import numpy as np
from jaxtyping import Int

from jgem._errors import InputError
from jgem._events.events import Events, as_events, never, split_origins
from jgem._host import full_precision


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
            and the rest are for testing.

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
        return take(events, np.arange(cut)), take(events, np.arange(cut, count))
    if by != "time":
        raise InputError(f'by must be "time" or "sequence", not {by!r}')
    cuts = events.starts + _on_clock(events, fraction * (events.ends - events.starts))
    return with_window(events, ends=cuts), with_window(events, starts=cuts)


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


def blocks(events: Events, count: int, history: int) -> Events:
    """Cut sequences into blocks of at most about `1 / count` of all observed time.

    Each block becomes a sequence, which keeps the `history` ticks before it as history.
    """
    lengths = (events.ends - events.starts).astype(np.int64)
    parts = np.maximum(np.ceil(lengths / max(lengths.sum(), 1) * count - 1e-9), 1).astype(np.int64)
    sequences = np.repeat(np.arange(lengths.size), parts)
    position = np.arange(sequences.size) - (np.cumsum(parts) - parts)[sequences]
    starts = events.starts[sequences] + _on_clock(events, position * (lengths / parts)[sequences])
    is_last = position + 1 == parts[sequences]
    ends = np.where(is_last, events.ends[sequences], np.roll(starts, -1))
    return _pieces(events, sequences, starts, ends, history)


def _on_clock(events: Events, lengths: np.ndarray) -> np.ndarray:
    """Lengths in ticks, rounded down to whole steps of the clock."""
    return np.floor(lengths / events.grain * (1 + 1e-15)).astype(np.int64) * events.grain


def _pieces(
    events: Events, sequences: np.ndarray, starts: np.ndarray, ends: np.ndarray, history: int | None
) -> Events:
    """Make a sequence of each window `(starts, ends]` on one of the old `sequences`."""
    starts, ends = np.asarray(starts, np.int64), np.asarray(ends, np.int64)
    ticks = np.asarray(events.ticks)
    floors = events.floors[sequences].astype(np.int64)
    ceilings = np.clip(ends, floors, events.ends[sequences])
    if history is not None:
        floors = np.maximum(floors, starts - history)
    first, stop = np.searchsorted(ticks, np.array([floors, ceilings], ticks.dtype), side="right")
    sizes = np.maximum(stop - first, 0)
    chosen = np.arange(sizes.sum()) + np.repeat(first - (np.cumsum(sizes) - sizes), sizes)

    shifts = np.cumsum(ends - np.minimum(np.minimum(floors, starts), ends - 1)) - ends
    ticks = ticks[chosen] + np.repeat(shifts, sizes)
    moved = starts - events.starts[sequences]
    origins = events.origins[sequences] + moved * float(events.tick)
    starts, ends = starts + shifts, ends + shifts

    # Repeats and history lengthen the timeline.
    dtype = events.ticks.dtype
    if ends[-1] >= never(dtype):
        dtype = np.dtype(np.int64)
    named = bool(events.sequences) and np.unique(sequences).size == len(sequences)
    return dataclasses.replace(
        events,
        ticks=ticks.astype(dtype),
        codes=np.asarray(events.codes)[chosen],
        starts=starts.astype(dtype),
        ends=ends.astype(dtype),
        leads=(events.leads[sequences] + moved).astype(dtype),
        origin_parts=split_origins(origins),
        step=dtype.type(events.step),
        sequences=tuple(events.sequences[at] for at in sequences) if named else (),
        wide=dtype == np.int64,
    )
