"""Score every add, split and extend of one label in a single pass over its rows."""

from collections.abc import Callable
from itertools import product

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Float, Int

from jgem._mesh.shards import Pool
from jgem._pytree import Array
from jgem._windows.coverage import Coverage
from jgem._windows.cuts import mover, opens_window, settle
from jgem._windows.deviance import deviance
from jgem._windows.index import Index
from jgem._windows.locate import add_at
from jgem._windows.rows import Ends, Rows, fold_rows
from jgem._windows.states import COUNTS, DURATIONS, row_cells, strides
from jgem._windows.stretches import Stretches


def gain(fine: Int[Array, "2 *cell"], coarse: Int[Array, "2 *cell"], pool: Pool) -> Array:
    """The log-likelihood won by a tally's own rates over those of the cells that contain them."""
    fine, coarse = pool.tallies(fine), pool.tallies(coarse)
    share = fine[DURATIONS] / jnp.where(coarse[DURATIONS] > 0, coarse[DURATIONS], 1)
    return deviance(fine[COUNTS], coarse[COUNTS] * share).sum()


def score_ends(score: Callable[[Array], Array], ends: Ends) -> Float[Array, "end"]:
    """A score for each end in use. Most are spare, and those cost nothing."""
    return lax.fori_loop(
        jnp.int32(0),
        ends.size,
        lambda end, scores: scores.at[end].set(score(end)),
        jnp.zeros(ends.lags.size, float),
    )


def sweep(
    index: Index,
    sequences: Stretches,
    child: Array,
    ends: Ends,
    cuts: Int[Array, "end"],
    coverage: Coverage,
    pool: Pool,
    threshold: int,
    states: int,
) -> tuple[Int[Array, "2 state"], Float[Array, "end"], Float[Array, "label"]]:
    """A label's tally, and the log-likelihood won by a cut beyond each end and by each new edge."""
    base = threshold + 1
    labels, slots = index.sizes.size, ends.lags.size

    def add_block(
        totals: tuple[Array, Array, list[Array]], rows: Rows
    ) -> tuple[Array, Array, list[Array]]:
        tally, flows, covered = totals
        cells = row_cells(rows, ends, threshold, states)

        def add_flows(end: Array, flows: Array) -> Array:
            for rank, from_oldest in product(range(threshold), (False, True)):
                channel, age, present = mover(index, rows, ends, end, threshold, rank, from_oldest)
                near = jnp.where(present, jnp.clip(cuts[end] - age, 0, rows.lengths), 0)
                flows = add_at(flows, (end * 2 * states + cells) * base**2 + channel, near)
            return flows

        levels = zip(covered, coverage.within(index, rows), strict=True)
        return (
            add_at(tally, cells, rows.lengths),
            lax.fori_loop(jnp.int32(0), ends.size, add_flows, flows),
            [add_at(total, cells, times) for total, times in levels],
        )

    def zeros(*shape: int) -> Array:
        return jnp.zeros(shape, ends.lags.dtype)

    empty = (
        zeros(2 * states),
        zeros(slots * 2 * states * base**2),
        [zeros(2 * states, labels)] * threshold,
    )
    tally, flows, covered = fold_rows(index, sequences, child, ends, add_block, empty)
    tally = tally.reshape(2, states)
    flows = flows.reshape(slots, 2, states, -1)
    next_strides = jnp.maximum(jnp.roll(strides(ends.closes, threshold), -1), 1)

    def cut_gain(end: Array) -> Array:
        bounded = opens_window(ends)[end]
        digit = jnp.where(bounded, jnp.arange(states) // next_strides[end] % base, 0)
        before = tally[..., None] * jax.nn.one_hot(digit, base, dtype=tally.dtype)[None]
        return gain(settle(flows[end], before, bounded, threshold), tally[..., None], pool)

    def add_gain(at_least: Int[Array, "level cell"]) -> Array:
        at_least = jnp.concatenate([tally[..., None], at_least.T.reshape(2, states, -1)], axis=-1)
        return gain(-jnp.diff(at_least, append=0), tally[..., None], pool)

    return tally, score_ends(cut_gain, ends), jax.vmap(add_gain, in_axes=2)(jnp.stack(covered))
