"""How a model finds its bearings in the sequences of a log that it was not fitted to."""

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from jgem._events.events import Events
from jgem._pytree import Array


def ticks_at(times: Float[Array, "part sequence"], events: Events) -> Int[Array, "sequence"]:
    """Place a time, written as three float32, on the timeline of each sequence."""
    lags = (times.astype(float) - events.origin_parts.astype(float)).sum(axis=0)
    ticks = events.to_ticks(jnp.abs(lags))
    return events.starts + jnp.where(lags < 0, -ticks, ticks)


def times_at(ticks: Int[Array, "sequence"], events: Events) -> Float[Array, "part sequence"]:
    """The inverse of `ticks_at`."""
    high, middle, low = events.origin_parts
    rest = (ticks - events.starts) * events.tick + middle + low
    return jnp.stack([high, rest, rest - rest.astype(jnp.float32)]).astype(jnp.float32)


def stage_anchors(origin: Float[Array, "part 1"], events: Events) -> Int[Array, "sequence"]:
    """The ticks from which the time into each sequence counts. Splitting a log keeps them."""
    shared = ticks_at(jnp.nan_to_num(origin), events)
    return jnp.where(jnp.isnan(origin[0]), events.starts - events.leads, shared)


def longest_silences(events: Events) -> Float[Array, "2 part sequence"]:
    """The two ends of the middle half of each sequence's longest wait for an event."""
    count = events.ends.size
    sequence = jnp.searchsorted(events.ends, events.ticks)
    before = jnp.maximum(jnp.pad(events.ticks[:-1], (1, 0)), events.starts[sequence % count])
    waits = events.ticks - before
    longest = jnp.maximum(jax.ops.segment_max(waits, sequence, count), 0)
    begins = jnp.where(waits == longest[sequence % count], before, 0)
    begins = jnp.maximum(jax.ops.segment_max(begins, sequence, count), events.starts)
    return jnp.stack([times_at(begins + longest // 4 * quarters, events) for quarters in (1, 3)])


def breaks_silence(
    silences: Float[Array, "2 part sequence"], events: Events
) -> Bool[Array, "sequence"]:
    """Whether each sequence has an event within a span in which training had none."""
    lo, hi = (jnp.clip(ticks_at(end, events), events.floors, events.ends) for end in silences)
    return jnp.searchsorted(events.ticks, hi) > jnp.searchsorted(events.ticks, lo, side="right")
