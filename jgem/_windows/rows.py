"""The window-statistics kernel: one label's timeline, as rows on which its windows are constant.

A window's count changes only when a parent's event reaches one of the window's ends. Each such
moment begins a row, which lasts until the next. The index gives both the counts and that next
moment, so rows are never sorted, and any block of them can be made on its own.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
from jax import lax
from jaxtyping import Bool, Int

from jgem._host import namespace
from jgem._pytree import Array
from jgem._windows.index import Index
from jgem._windows.locate import take
from jgem._windows.stretches import Stretches
from jgem._windows.windows import UNUSED

T = TypeVar("T")

CACHED = 2**21  # events up to which a whole index stays in the cache


class Ends(NamedTuple):
    """One label's window ends, in ticks. Adjacent windows share an end. Spare ends come last."""

    parents: Int[Array, "end"]
    lags: Int[Array, "end"]
    closes: Bool[Array, "end"]  # whether a window runs from the end before to this one

    @staticmethod
    def of(parents: Int[Array, "window"], lo: Array, hi: Array) -> "Ends":
        """The ends of one label's windows, given in ticks."""
        xp = namespace(parents, lo, hi)
        used = parents != UNUSED
        joined = (parents == xp.roll(parents, 1)) & (lo == xp.roll(hi, 1))
        joined &= xp.arange(parents.size) > 0
        needed = xp.stack([used & ~joined, used], axis=1).ravel()
        order = xp.argsort(~needed, stable=True)
        return Ends(
            parents=xp.where(needed, xp.repeat(parents, 2), UNUSED)[order].astype(xp.int32),
            lags=xp.where(needed, xp.stack([lo, hi], axis=1).ravel(), 0)[order],
            closes=needed[order] & (order % 2 == 1),
        )

    @property
    def size(self) -> Int[Array, ""]:
        """How many ends are in use."""
        return (self.parents != UNUSED).sum(dtype=jnp.int32)


class Rows(NamedTuple):
    """A block of rows, in no order. Those of length zero stand for nothing.

    The rows that are not events tile observed time. An event at tick `t` is a row `(t - 1, t]`, so
    whatever sums the time that rows spend in a state also counts the events that see the state.
    """

    starts: Int[Array, "row"]
    lengths: Int[Array, "row"]
    is_event: Bool[Array, "row"]
    stretches: Int[Array, "row"]
    floors: Int[Array, "row"]
    slots: Int[Array, "end row"]  # each end's parent's latest event that is past that end

    def counts(self, ends: Ends) -> Int[Array, "end row"]:
        """The parent's events in the window that each end closes, or zero if it closes none."""
        return jnp.where(ends.closes[:, None], jnp.roll(self.slots, 1, axis=0) - self.slots, 0)


def block_size(index: Index) -> int:
    """Rows in a block: about a label's events, but few enough to stay in the cache."""
    return min(max(index.by_label.size // index.sizes.size, 256) // 128 * 128, 4096)


def source_sizes(index: Index, stretches: Stretches, child: Array | int, ends: Ends) -> Array:
    """Rows come from the child's events, the stretches' starts, and then each end in turn."""
    xp = namespace(index.sizes, stretches.size, child, ends)
    sizes = xp.asarray(index.sizes)
    of_ends = xp.where(ends.parents == UNUSED, 0, sizes[ends.parents])
    return xp.concatenate([sizes[child][None], xp.asarray(stretches.size)[None], of_ends])


def in_time_order(firsts: Int[Array, "block"], sizes: Int[Array, "source"]) -> Int[Array, "block"]:
    """Blocks by how far into its source each begins, and last those that begin past them all.

    Neighbours then read the same part of the index, which a large log's cache still holds.
    """
    xp = namespace(firsts, sizes)
    bounds = xp.cumsum(sizes, dtype=xp.int32)
    source = (firsts[:, None] >= bounds[None, :-1]).sum(axis=1)
    progress = (firsts - bounds[source]) / xp.maximum(sizes[source], 1)
    return firsts[xp.argsort(progress)]


def make_rows(
    index: Index, stretches: Stretches, child: Array, ends: Ends, first: Array, size: int
) -> Rows:
    """Rows `first` to `first + size` of a label."""
    sizes = source_sizes(index, stretches, child, ends)
    bounds = jnp.cumsum(sizes, dtype=jnp.int32)
    row = first + jnp.arange(size, dtype=jnp.int32)
    source = sum((row >= bound).astype(jnp.int32) for bound in bounds[:-1])
    is_event, is_start = source == 0, source == 1
    item = row - take(bounds - sizes, source)

    source_labels = jnp.concatenate([jnp.full(2, child, jnp.int32), ends.parents])
    source_lags = jnp.concatenate([jnp.full(2, -1, ends.lags.dtype), ends.lags])
    own_slots = take(take(index.guards, source_labels), source) + 1 + item
    starts = take(index.by_label, own_slots) + take(source_lags, source)
    starts = jnp.where(is_start, take(stretches.starts, item), starts)
    starts = jnp.clip(starts, 0, stretches.ends[stretches.size - 1])
    stretch = jnp.where(is_start, item, stretches.containing(starts))
    floors = take(stretches.floors, stretch)

    def pass_end(end: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        slots, stops, owned = carry
        lag = ends.lags[end]
        reach = jnp.maximum(starts - lag, floors)
        slot = index.slots(reach, ends.parents[end])
        # Of all the crossings at one moment, the last gets the row and the others get nothing.
        crosses = (take(index.by_label, slot) == reach) & (reach > floors)
        owned = jnp.where(crosses, (source == end + 2) & (slot == own_slots), owned)
        stops = jnp.minimum(stops, take(index.by_label, slot + 1) + lag)
        return lax.dynamic_update_index_in_dim(slots, slot, end, 0), stops, owned

    opening, closing = take(stretches.starts, stretch), take(stretches.ends, stretch)
    initial = jnp.zeros((ends.lags.size, size), jnp.int32), closing, jnp.zeros(size, bool)
    slots, stops, owned = lax.fori_loop(jnp.int32(0), ends.size, pass_end, initial)
    # History lies before a stretch, or after the last one if the last sequence is all history.
    observed = (opening <= starts) & (starts < closing)
    real = jnp.where(is_event, observed, is_start | (owned & (starts > opening)))
    lengths = jnp.where(real & (row < bounds[-1]), jnp.where(is_event, 1, stops - starts), 0)
    return Rows(starts, lengths, is_event, stretch, floors, slots)


def fold_rows(
    index: Index,
    stretches: Stretches,
    child: Array,
    ends: Ends,
    step: Callable[[T, Rows], T],
    initial: T,
) -> T:
    """Fold a function over a label's blocks of rows. Memory does not grow with their number."""
    size, sizes = block_size(index), source_sizes(index, stretches, child, ends)
    order = None
    if index.by_label.size > CACHED:
        most = ((1 + ends.lags.size) * index.by_label.size + stretches.starts.size) // size + 1
        firsts = jnp.arange(min(most, (2**31 - 1) // size), dtype=jnp.int32) * size
        order = in_time_order(firsts, sizes)

    def add_block(block: Array, total: T) -> T:
        first = block * size if order is None else order[block]
        return step(total, make_rows(index, stretches, child, ends, first, size))

    blocks = (sizes.sum(dtype=jnp.int32) + size - 1) // size
    return lax.fori_loop(jnp.int32(0), blocks, add_block, initial)
