"""Window counts at chosen times."""

import jax
import jax.numpy as jnp
from jaxtyping import Int

from jgem._events.events import Events
from jgem._host import bucket, is_traced, namespace, pad, to_numpy
from jgem._pytree import Array
from jgem._windows.index import Index, index_events
from jgem._windows.windows import UNUSED


@jax.jit
def window_counts(
    index: Index, parents: Array, lo: Array, hi: Array, ticks: Array, floors: Array, ceilings: Array
) -> Int[Array, "time *window"]:
    """The counts that events at the given ticks would see, of events in `(floors, ceilings]`."""
    ticks, floors, ceilings = (
        values.reshape(-1, *[1] * parents.ndim) for values in (ticks, floors, ceilings)
    )

    def slots(lags: Array) -> Array:
        reach = jnp.clip(ticks - 1 - lags, floors, ceilings)
        return index.slots(index.by_time.count(reach), parents[None])

    return jnp.where(parents[None] == UNUSED, 0, slots(lo[None]) - slots(hi[None]))


def counts_at(
    events: Events,
    windows: tuple[Array, Array, Array],
    sequence: Int[Array, "time"],
    elapsed: Int[Array, "time"],
) -> Int[Array, "time *window"]:
    """The counts in windows `(parents, lo, hi)`, `elapsed` ticks after the sequences' starts."""
    xp = namespace(events, windows, sequence, elapsed)
    starts, floors, ends = (
        xp.asarray(bounds)[sequence] for bounds in (events.starts, events.floors, events.ends)
    )
    times = (xp.maximum(starts + elapsed, floors), floors, ends)
    if is_traced(events, windows, times):
        return window_counts(index_events(events), *windows, *times)
    padded = (pad(values, bucket(len(elapsed), least=256), 0) for values in times)
    return to_numpy(window_counts(index_events(events), *windows, *padded))[: len(elapsed)]
