"""Gathers and scatters without their safety wrappers, and a search that a grid cuts short."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Int

from jgem._pytree import Array

SPARE = 8  # values compared at once; each list of a Locator is followed by this many late ones
_CELLS_PER_VALUE = 2


def take(table: Array, places: Int[Array, "*shape"]) -> Array:
    """`table[places]`. A place out of range reads some entry, for XLA clamps every gather."""
    # Unsigned places need one comparison fewer, which makes a search a third faster.
    return table.at[jnp.asarray(places).astype(jnp.uint32)].get(mode="promise_in_bounds")


def add_at(totals: Array, places: Int[Array, "item"], values: Array) -> Array:
    """Add values to rows of `totals`, dropping those whose place is out of range."""
    return totals.at[places].add(values, mode="drop", wrap_negative_indices=False)


def _bit_length(values: Int[Array, "*shape"]) -> Int[Array, "*shape"]:
    return 8 * values.dtype.itemsize - lax.clz(values)


class Locator(NamedTuple):
    """Sorted lists of ticks in one array, each with a uniform grid of places into it."""

    values: Int[Array, "place"]
    stops: Int[Array, "list"]  # the place after each list's last value
    grid: Int[Array, "cell"]  # the place of the first value in or after each cell
    first_cells: Int[Array, "list"]
    shifts: Int[Array, "list"]  # a list's cells are 2**shift ticks long
    depths: Int[Array, "list"]  # the bisections that its fullest cell needs

    @staticmethod
    def build(values: Array, lists: Array, firsts: Array, stops: Array, last: Array) -> "Locator":
        """Index the lists at `values[firsts:stops]`, whose ticks are at most `last`.

        `lists` says to which list each value belongs, and is negative for those between lists.
        """
        # The lists lie in order, so each has the cells that lie beside its own places.
        first_cells = _CELLS_PER_VALUE * firsts
        shifts = _bit_length(last // (_CELLS_PER_VALUE * (stops - firsts + 1)).astype(last.dtype))
        places = jnp.arange(values.size, dtype=jnp.int32)
        cells = take(first_cells, lists) + (values >> take(shifts, lists)).astype(jnp.int32)
        # A value between lists is counted in the last cell beside it, so that counts are places.
        cells = jnp.where(lists < 0, _CELLS_PER_VALUE * (places + 1) - 1, cells)
        sizes = add_at(jnp.zeros(_CELLS_PER_VALUE * values.size, jnp.int32), cells, 1)
        fullest = jax.ops.segment_max(take(sizes, cells), lists, firsts.size)
        grid = jnp.cumsum(sizes, dtype=jnp.int32) - sizes
        return Locator(
            values, stops, grid, first_cells, shifts, _bit_length(jnp.maximum(fullest, 1))
        )

    @staticmethod
    def of(ticks: Int[Array, "value"], last: Int[Array, ""]) -> "Locator":
        """Index one list. Ticks after `last` are padding."""
        values = jnp.pad(ticks, (0, SPARE), constant_values=jnp.iinfo(ticks.dtype).max)
        firsts = jnp.zeros(1, jnp.int32)
        stops = firsts + (ticks <= last).sum(dtype=jnp.int32)
        return Locator.build(values, jnp.where(values <= last, 0, -1), firsts, stops, last)

    def count(self, ticks: Int[Array, "time"], which: Array | int = 0) -> Int[Array, "time"]:
        """The place after a list's values that are at or before each tick, from 0 to `last`."""
        cells = self.first_cells[which] + (ticks >> self.shifts[which]).astype(jnp.int32)
        depth = self.depths[which]

        def bisect(turn: Array, found: Array) -> Array:
            further = jnp.minimum(found + (1 << (depth - 1 - turn)), self.stops[which])
            return jnp.where(take(self.values, further - 1) <= ticks, further, found)

        def following(place: Array) -> Array:
            return lax.dynamic_slice(self.values, [place], [SPARE], allow_negative_indices=False)

        # Evenly scattered values need no bisection, so only bursts pay for the loop.
        turns = depth - (SPARE.bit_length() - 1)
        found = lax.fori_loop(jnp.int32(0), turns, bisect, take(self.grid, cells))
        passed = jax.vmap(following)(found.astype(jnp.uint32)) <= ticks[:, None]
        return found + passed.sum(axis=1, dtype=jnp.int32)
