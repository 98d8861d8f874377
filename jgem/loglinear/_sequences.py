"""How a model finds its bearings in the sequences of a log that it was not fitted to."""

import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._events.events import Events, split_origins
from jgem._host import namespace
from jgem._pytree import Array

_ALIGNED = 0.5  # of a sequence's length: starts that scatter by less are on one time axis


def ticks_at(times: Float[Array, "part sequence"], events: Events) -> Int[Array, "sequence"]:
    """Place a time, written as by `split_origins`, on the timeline of each sequence."""
    xp = namespace(times, events)
    lags = (times.astype(float) - events.origin_parts.astype(float)).sum(axis=0)
    ticks = events.to_ticks(xp.abs(lags))
    return events.starts + xp.where(lags < 0, -ticks, ticks)


def shared_origin(events: Events) -> Float[np.ndarray, "part 1"] | None:
    """The earliest start, if the sequences share a time axis, as trials do."""
    lengths = (events.ends - events.starts) * events.tick
    if lengths.size > 1 and events.origins.std() < _ALIGNED * np.median(lengths):
        return split_origins(events.origins.min(keepdims=True))
    return None


def stage_anchors(origin: Float[Array, "part 1"] | None, events: Events) -> Int[Array, "sequence"]:
    """The ticks from which the time into each sequence counts. Splitting a log keeps them."""
    return events.starts - events.leads if origin is None else ticks_at(origin, events)


def longest_silences(events: Events) -> Float[np.ndarray, "2 part sequence"]:
    """The two ends of the middle half of each sequence's longest time without an event."""
    spans = np.zeros((2, events.ends.size))
    trains = np.split(events.ticks, np.searchsorted(events.ticks, events.ends[:-1], side="right"))
    for place, (start, train) in enumerate(zip(events.starts, trains, strict=True)):
        marks = np.concatenate([[start], train[train > start], events.ends[place, None]])
        gaps = np.diff(marks)
        spans[:, place] = marks[gaps.argmax()] - start + gaps.max() * np.array([0.25, 0.75])
    return np.stack([split_origins(events.origins + span * events.tick) for span in spans])


def breaks_silence(
    silences: Float[Array, "2 part sequence"], events: Events
) -> Bool[Array, "sequence"]:
    """Whether each sequence has an event within a span in which training had none."""
    xp = namespace(silences, events)
    lo, hi = (xp.clip(ticks_at(end, events), events.floors, events.ends) for end in silences)
    return xp.searchsorted(events.ticks, hi) > xp.searchsorted(events.ticks, lo, side="right")
