"""How a model finds its bearings in the sequences of a log that it was not fitted to."""

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._events.events import Events
from jgem._host import namespace
from jgem._pytree import Array


def ticks_at(times: Float[Array, "part sequence"], events: Events) -> Int[Array, "sequence"]:
    """Place a time, written as three float32, on the timeline of each sequence."""
    xp = namespace(times, events)
    lags = (times.astype(float) - events.origin_parts.astype(float)).sum(axis=0)
    ticks = events.to_ticks(xp.abs(lags))
    return events.starts + xp.where(lags < 0, -ticks, ticks)


def times_at(ticks: Int[Array, "sequence"], events: Events) -> Float[Array, "part sequence"]:
    """The inverse of `ticks_at`."""
    high, middle, low = events.origin_parts
    rest = (ticks - events.starts) * events.tick + middle + low
    parts = [high, rest, rest - rest.astype(np.float32)]
    return namespace(ticks, events).stack(parts).astype(np.float32)


def stage_anchors(origin: Float[Array, "part 1"], events: Events) -> Int[Array, "sequence"]:
    """The ticks from which the time into each sequence counts. Splitting a log keeps them."""
    xp = namespace(origin, events)
    shared = ticks_at(xp.nan_to_num(origin), events)
    return xp.where(xp.isnan(origin[0]), events.starts - events.leads, shared)


def longest_silences(events: Events) -> Float[Array, "2 part sequence"]:
    """The two ends of the middle half of each sequence's longest wait for an event."""
    xp, count = namespace(events), events.ends.size
    sequence = xp.minimum(xp.searchsorted(events.ends, events.ticks), count - 1)
    before = xp.maximum(xp.pad(events.ticks[:-1], (1, 0)), events.starts[sequence])
    waits = xp.where(events.ticks <= events.ends[-1], events.ticks - before, 0)

    def greatest(values: Array, least: Array) -> Array:
        if xp is not np:
            return xp.maximum(jax.ops.segment_max(values, sequence, count), least)
        np.maximum.at(least := least.copy(), sequence, values)
        return least

    longest = greatest(waits, 0 * events.starts)
    begins = greatest(
        xp.where((waits == longest[sequence]) & (waits > 0), before, 0), events.starts
    )
    return xp.stack([times_at(begins + longest // 4 * quarters, events) for quarters in (1, 3)])


def breaks_silence(
    silences: Float[Array, "2 part sequence"], events: Events
) -> Bool[Array, "sequence"]:
    """Whether each sequence has an event within a span in which training had none."""
    xp = namespace(silences, events)
    lo, hi = (xp.clip(ticks_at(end, events), events.floors, events.ends) for end in silences)
    return xp.searchsorted(events.ticks, hi) > xp.searchsorted(events.ticks, lo, side="right")
