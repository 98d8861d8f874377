"""States of a rate table, and the counts and durations that each one gathers."""

import jax.numpy as jnp
from jaxtyping import Bool, Int

from jgem._host import namespace
from jgem._pytree import Array
from jgem._windows.index import Index
from jgem._windows.locate import add_at
from jgem._windows.rows import Ends, Rows, fold_rows
from jgem._windows.stretches import Stretches

# A tally is an array whose first axis holds these two.
DURATIONS, COUNTS = 0, 1


def strides(used: Bool[Array, "*batch digit"], threshold: int) -> Int[Array, "*batch digit"]:
    """What a count adds to the state, for each digit in use. The first is the most significant."""
    xp = namespace(used)
    later = used.sum(axis=-1, keepdims=True) - xp.cumsum(used, axis=-1)
    return xp.where(used, (threshold + 1) ** later, 0).astype(xp.int32)


def row_states(rows: Rows, ends: Ends, threshold: int) -> Int[Array, "row"]:
    """The state of each row."""
    stride = strides(ends.closes, threshold)
    # Written out end by end, the sum fuses into one vectorised loop over the rows.
    return sum(
        stride[end] * jnp.minimum(rows.slots[end - 1] - rows.slots[end], threshold)
        for end in range(1, stride.size)
    )


def row_cells(rows: Rows, ends: Ends, threshold: int, states: int | Array) -> Int[Array, "row"]:
    """Each row's place in a flattened tally."""
    return row_states(rows, ends, threshold) + rows.is_event.astype(jnp.int32) * states


def tally_states(
    index: Index, stretches: Stretches, child: Array, ends: Ends, threshold: int, states: int
) -> Int[Array, "2 state"]:
    """The ticks that a label spends in each state, and its events there. Both sums are exact."""

    def add(tally: Array, rows: Rows) -> Array:
        return add_at(tally, row_cells(rows, ends, threshold, states), rows.lengths)

    empty = jnp.zeros(2 * states, ends.lags.dtype)
    return fold_rows(index, stretches, child, ends, add, empty).reshape(2, states)
