"""The user's times and sequence names, as places in some events."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jgem._errors import InputError
from jgem._events.events import Events, never
from jgem._events.split import user_times
from jgem._model import LAST_EVENTS

_FARTHEST = 2**60  # ticks, beyond every window


def find_sequences(events: Events, names: Any) -> Int[np.ndarray, "*shape"]:
    """The positions of one or more sequences. None stands for the only one."""
    known = events.sequence_names
    if names is None:
        if len(known) > 1:
            raise InputError(
                f"the events hold {len(known):,} sequences: name one, as in sequence={known[0]!r}"
            )
        return np.zeros((), np.int32)
    positions = {str(name): position for position, name in enumerate(known)}
    distinct, inverse = np.unique(names, return_inverse=True)
    for name in distinct.tolist():
        if str(name) not in positions:
            raise InputError(f"the events have no sequence {name!r}")
    return np.array([positions[str(name)] for name in distinct.tolist()], np.int32)[inverse]


def locate(
    events: Events, at: Any, sequence: Any
) -> tuple[Int[np.ndarray, "time"], Int[np.ndarray, "time"]]:
    """Each time's sequence, and the ticks from its start at which an event then would be held."""
    given = np.atleast_1d(at)
    when = user_times(events, given, "at=")
    positions = find_sequences(events, sequence)
    if positions.ndim and positions.shape != when.shape:
        raise InputError("sequence= must be one name, or one for each time")
    positions = np.broadcast_to(positions, when.shape)

    origins, tick = events.origins[positions], float(events.tick)
    exact = (when - origins) / tick
    elapsed = np.rint(exact)
    if events.step:
        # A time within rounding of the clock is on it. Any other lies in the tick that follows.
        phase = (events.clock_marks - events.starts)[positions] % events.step
        nearest = np.rint((exact - phase) / events.step) * events.step + phase
        precision = np.finfo(np.float32 if given.dtype == np.float32 else np.float64)
        slack = precision.eps * np.abs(when) + 4 * np.spacing(np.abs(origins))
        slack = 2 * slack / tick + 1e-6
        elapsed = np.where(np.abs(exact - nearest) <= slack, nearest, np.ceil(exact - slack))
    return positions, np.clip(elapsed, -_FARTHEST, _FARTHEST).astype(np.int64)


def reaching(events: Events, elapsed: Int[np.ndarray, "time"]) -> tuple[Events, np.ndarray]:
    """The events and the elapsed ticks in one integer type, which has room for both."""
    if int(np.abs(elapsed).max(initial=0)) + int(events.ends[-1]) < never(events.ticks.dtype):
        return events, elapsed.astype(events.ticks.dtype)
    return events.retyped(np.int64), elapsed


def recent(events: Events, sequences: Any, ticks: Any, memory: float) -> Events:
    """Only the events that can act on a rate at some ticks of their sequences, or soon after.

    They are those from `memory` before the first tick up to the last, a few more, and each
    label's latest before those. An event may also act on a neighbour, or for as long as it lasts,
    so a log with a topology or durations is kept whole.
    """
    if events.topology is not None or events.spans is not None:
        return events
    floors, ceilings = events.floors[sequences], events.ends[sequences]
    ticks = np.asarray(ticks, np.int64)
    oldest = ticks - 2 - int(events.to_ticks(np.float64(memory)))
    oldest, newest = np.clip(oldest, floors, ceilings), np.clip(ticks, floors, ceilings)
    bounds = np.array([floors.min(), oldest.min(), newest.max()], events.ticks.dtype)
    first, middle, stop = np.searchsorted(events.ticks, bounds, side="right")
    middle = max(middle - LAST_EVENTS, first)
    latest = first + _latest_of_each(events.codes[first:middle], len(events.labels))
    return events.selected(np.append(latest, np.arange(middle, stop)))


def _latest_of_each(codes: Int[np.ndarray, "event"], labels: int) -> Int[np.ndarray, "found"]:
    """The sorted positions of each label's last event. It looks no further back than it must."""
    latest, stop, reach = np.full(labels, -1), codes.size, 16 * labels
    while stop and latest.min() < 0:
        start = max(stop - reach, 0)
        np.maximum.at(latest, codes[start:stop], np.arange(start, stop))
        stop, reach = start, 4 * reach
    return np.sort(latest[latest >= 0])


def times_of(events: Events, sequence: Any, ticks: Any) -> Float[np.ndarray, "*shape"]:
    """Ticks of the timeline, as times in the user's unit."""
    return events.origins[sequence] + (ticks - events.starts[sequence]) * float(events.tick)
