"""Binary search that a grid cuts down to a few steps."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Int

from jgem._pytree import Array

_CELLS_PER_VALUE = 2
_FUSED_STEPS = 3  # enough for evenly scattered values, so that only bursts pay for a loop


def take(table: Array, places: Int[Array, "*shape"]) -> Array:
    """`table[places]`, with places past either end moved to it: the cheapest gather there is."""
    return table.at[places].get(mode="clip", wrap_negative_indices=False)


def add_at(totals: Array, places: Int[Array, "item"], values: Array) -> Array:
    """Add values to rows of `totals`, dropping those whose place is out of range."""
    return totals.at[places].add(values, mode="drop", wrap_negative_indices=False)


def bit_length(values: Int[Array, "*shape"]) -> Int[Array, "*shape"]:
    """`int.bit_length` of each non-negative value."""
    return 8 * values.dtype.itemsize - lax.clz(values)


class Locator(NamedTuple):
    """Sorted ticks, with the number of them that lie before each cell of a uniform grid."""

    values: Int[Array, "value"]
    before: Int[Array, "cell"]
    shift: Int[Array, ""]  # a cell is 2**shift ticks long
    depth: Int[Array, ""]  # the bisections that the fullest cell needs

    @staticmethod
    def build(values: Int[Array, "value"], last: Int[Array, ""]) -> "Locator":
        """Index sorted ticks. Those after `last` are padding."""
        cells = _CELLS_PER_VALUE * values.size
        shift = bit_length(last // cells)
        cell = jnp.where(values <= last, values >> shift, cells).astype(jnp.int32)
        sizes = add_at(jnp.zeros(cells, jnp.int32), cell, 1)
        # The extra value stops a search that runs off the end.
        stopped = jnp.append(values, jnp.iinfo(values.dtype).max)
        return Locator(
            stopped, jnp.cumsum(sizes, dtype=jnp.int32) - sizes, shift, bit_length(sizes.max())
        )

    def count(self, ticks: Int[Array, "*shape"]) -> Int[Array, "*shape"]:
        """How many values are at or before each tick, for ticks from 0 to `last`."""

        def bisect(found: Array, step: Array) -> Array:
            return jnp.where(take(self.values, found + step - 1) <= ticks, found + step, found)

        found = take(self.before, (ticks >> self.shift).astype(jnp.int32))
        found = lax.fori_loop(
            jnp.int32(_FUSED_STEPS),
            self.depth,
            lambda i, found: bisect(found, 1 << (self.depth + _FUSED_STEPS - 1 - i)),
            found,
        )
        for power in reversed(range(_FUSED_STEPS)):
            found = bisect(found, 1 << power)
        return found
