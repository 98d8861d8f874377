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

    def count(window: tuple[Array, Array, Array]) -> Array:
        parent, *lags = window
        near, far = (
            index.slots(jnp.clip(ticks - 1 - lag, floors, ceilings), parent) for lag in lags
        )
        return jnp.where(parent == UNUSED, 0, near - far)

    counts = jax.lax.map(count, (parents.ravel(), lo.ravel(), hi.ravel()))
    return counts.T.reshape(ticks.size, *parents.shape)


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
