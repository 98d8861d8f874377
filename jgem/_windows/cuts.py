"""What cutting a window in two does to a tally, for any cut and with no new pass of the kernel.

Let a cut at lag `m` part the events beyond an end into a near and a far group, and let a *cell* be
their clipped counts `(near, far)`. With the cut at the end itself, all events are far. As `m`
grows, events turn near one by one, and an event that is `y` old when a row starts is near for
`clip(m - y, 0, length)` of it. That time *flows* from one cell to the next. Which cells depends
only on the event's *channel*: the clipped numbers of younger and of older events in its window.

Beyond an edge's last end there is no window, so `far` stays 0 and a cut extends the edge.
"""

import functools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int

from jgem._host import namespace
from jgem._pytree import Array
from jgem._windows.index import Index
from jgem._windows.locate import take
from jgem._windows.rows import Ends, Rows


def opens_window(ends: Ends) -> Bool[Array, "end"]:
    """Whether a window begins at each end."""
    return namespace(ends).roll(ends.closes, -1)


def mover(
    index: Index, rows: Rows, ends: Ends, end: Array, threshold: int, rank: int, from_oldest: Array
) -> tuple[Int[Array, "row"], Int[Array, "row"], Bool[Array, "row"]]:
    """The channel, age and presence of an event beyond an end, by its rank from either side.

    Only those of rank below the threshold change a cell by turning. Each is present just once.
    """
    bounded = opens_window(ends)[end]
    youngest = rows.slots[end]
    total = youngest - jnp.where(bounded, rows.slots[end + 1], index.guards[ends.parents[end]])
    younger = jnp.where(from_oldest, total - 1 - rank, rank)
    older = jnp.where(bounded, jnp.minimum(total - 1 - younger, threshold), 0)
    tick = take(index.by_label, youngest - younger)
    present = jnp.where(from_oldest, bounded & (younger >= threshold), rank < total)
    channel = jnp.minimum(younger, threshold) * (threshold + 1) + older
    return channel, rows.starts - tick, present & (tick > rows.floors)


@functools.cache
def _transfers(threshold: int, bounded: bool) -> Int[np.ndarray, "channel cell"]:
    base = threshold + 1
    transfers = np.zeros((base, base, base, base), np.int8)
    for younger, older in np.ndindex(base, base):
        transfers[younger, older, younger, min(older + bounded, threshold)] -= 1
        transfers[younger, older, min(younger + 1, threshold), older] += 1
    return transfers.reshape(base**2, base**2)


def settle(flows: Array, before: Array, bounded: Bool[Array, ""] | bool, threshold: int) -> Array:
    """The tally `[..., cell]` after a cut, from flows `[..., channel]` and tally `[..., far]`."""
    xp = namespace(flows, before, bounded)
    transfers = xp.where(bounded, _transfers(threshold, True), _transfers(threshold, False))
    # With no event near, a cell's number is its far count.
    uncut = xp.eye(threshold + 1, (threshold + 1) ** 2, dtype=flows.dtype)
    moved = flows.reshape(-1, flows.shape[-1]) @ transfers.astype(flows.dtype)
    return moved.reshape(flows.shape) + before @ uncut
