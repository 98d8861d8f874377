"""Each state's events, and its time weighted by the context: a table's exact statistics."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Float, Int

from jgem._pytree import Array
from jgem._rates.layout import Rule
from jgem._windows.deviance import deviance
from jgem._windows.locate import add_at, take
from jgem._windows.timeline import Timeline
from jgem._windows.walk import BLOCKS, LANES, Pieces, fold_pieces


class Exposure(NamedTuple):
    """One label's statistics.

    Attributes:
        counts: The events in each state.
        durations: The time in each, with every instant weighted by the context's factor.
        context: The sum of the context's log factors at the events.
        dispersions: For each window, how many times Poisson's variance its effect has from block
            to block of time, if more than once.
        evidence: The log-likelihood lost without each window's parent.
    """

    counts: Int[Array, "state"]
    durations: Float[Array, "state"]
    context: Float[Array, ""]
    dispersions: Float[Array, "window"]
    evidence: Float[Array, "window"]


@jax.jit
def expose(timeline: Timeline, rule: Rule, tick: Float[Array, ""]) -> Exposure:
    """Walk along the log once."""
    response, factors, parents = rule.response, rule.factors, rule.windows.parents
    size, real = response.table.size, response.table.dtype
    firsts = jnp.arange(LANES, dtype=jnp.int32) // (LANES // BLOCKS) * size

    def add(sums: tuple[Array, Array], pieces: Pieces) -> tuple[Array, Array]:
        logs = factors.at(pieces.situations) + factors.levels_of(pieces.sequences)
        events, time = pieces.events.astype(real), pieces.lengths.astype(real) * tick
        both = jnp.stack([events, time * jnp.exp(logs)], axis=1)
        by_block = add_at(sums[0], firsts + response.states(pieces.counts), both)
        return by_block, sums[1] + events * logs

    start = jnp.zeros((BLOCKS * size, 2), real), jnp.zeros(LANES, real)
    by_block, context = fold_pieces(timeline, rule.route, add, start)
    by_block = by_block.T.reshape(2, BLOCKS, size)
    counts, durations = by_block.sum(axis=1)
    residuals = by_block[0] - by_block[1] * (counts / jnp.maximum(durations, 1e-30))[None]
    states, base = jnp.arange(size, dtype=jnp.int32), response.threshold + 1
    strides = jnp.maximum(response.strides, 1)[:, None]
    parts = states[None] // strides % base * response.strides[:, None]

    def pooled(values: Array, into: Array) -> Array:
        return take(add_at(jnp.zeros(size, real), into, values), into)

    def judge(slot: Array) -> tuple[Array, Array]:
        on, others = parts[slot] > 0, states - parts[slot]
        centred = on - pooled(counts * on, others) / jnp.maximum(pooled(counts, others), 1)
        spread = ((residuals * centred[None]).sum(axis=1) ** 2).sum()
        without = states - (parts * (parents == parents[slot])[:, None]).sum(
            axis=0, dtype=jnp.int32
        )
        shares = durations / jnp.maximum(pooled(durations, without), 1e-30)
        lost = deviance(counts, pooled(counts, without) * shares).sum()
        return jnp.maximum(spread / jnp.maximum((counts * centred**2).sum(), 1), 1), lost

    dispersions, evidence = jax.lax.map(judge, jnp.arange(parents.size))
    return Exposure(
        jnp.round(counts).astype(jnp.int32), durations, context.sum(), dispersions, evidence
    )
