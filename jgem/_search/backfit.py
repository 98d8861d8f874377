"""Fit one label's context tables on a sample, one table after another (backfitting)."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Bool, Float

from jgem._context.offer import CELLS, Offer
from jgem._context.shrinkage import shrink
from jgem._pytree import Array
from jgem._search.sample import Sample
from jgem._windows.locate import add_at, take
from jgem._windows.loop import get, put

T = TypeVar("T")


class Tables(NamedTuple):
    """One label's context. A table is in use if its penalty is positive."""

    values: Float[Array, "table cell"]
    penalties: Float[Array, "table"]
    level: Float[Array, ""]  # added everywhere, so that a change of table keeps the mean rate

    @staticmethod
    def empty(offer: Offer, sequences: int) -> "Tables":
        """No context, with room for the levels of so many sequences."""
        values = jnp.zeros((offer.size + 1, max(CELLS, sequences)), jnp.float32)
        return Tables(values, values[:, 0], jnp.float32(0))


def _cells(sample: Sample, chunk: Array, table: Array) -> Array:
    situations, offer = get(sample.situations, chunk), sample.offer
    first, second = (
        get(situations, variable) for variable in take(jnp.asarray(offer.variables), table)
    )
    cells = first * take(jnp.asarray(offer.strides), table) + second
    return jnp.where(table == offer.size, get(sample.sequences, chunk), cells)


def _each(chosen: Bool[Array, "table"], step: Callable[[Array, T], T], initial: T) -> T:
    """Fold `step(table, total)` over the chosen tables."""
    tables = jnp.flatnonzero(chosen, size=chosen.size).astype(jnp.int32)
    return lax.fori_loop(
        jnp.int32(0),
        chosen.sum(dtype=jnp.int32),
        lambda at, total: step(tables[at], total),
        initial,
    )


def with_context(sample: Sample, tables: Tables) -> Sample:
    """The sample with the context that the tables give it."""

    def fill(chunk: Array, context: Array) -> Array:
        def add(table: Array, logs: Array) -> Array:
            return logs + take(tables.values[table], _cells(sample, chunk, table))

        level = jnp.full_like(context[0], tables.level)
        return put(context, chunk, _each(tables.penalties > 0, add, level))

    return sample._replace(context=sample.fold(fill, sample.context))


def backfit(
    sample: Sample, tables: Tables, offered: Bool[Array, "table"], price: Array
) -> tuple[Sample, Tables]:
    """Estimate each offered table anew, given the windows and the other tables."""
    cells, offer = tables.values.shape[1], sample.offer
    own_groups = jnp.arange(cells, dtype=jnp.int32)

    def refit(table: Array, carry: tuple[Array, Tables]) -> tuple[Array, Tables]:
        context, tables = carry

        def tally(chunk: Array, sums: Array) -> Array:
            # These are the two sides of the logistic score, as in Mantel and Haenszel's ratio.
            is_case, log_odds = (
                sample.is_case(chunk),
                sample._replace(context=context).log_odds(chunk),
            )
            surprise = jax.nn.sigmoid(jnp.where(is_case, -log_odds, log_odds))
            return add_at(sums, _cells(sample, chunk, table) + cells * is_case, surprise)

        expected, observed = sample.fold(tally, jnp.zeros(2 * cells, jnp.float32)).reshape(2, -1)
        old = tables.values[table]
        groups = jnp.pad(take(jnp.asarray(offer.groups), table), ((0, 0), (0, cells - CELLS)))
        # Sequences have no coarser groups: all lie in one, until the finest resolution.
        ungrouped = jnp.zeros_like(groups).at[-1].set(own_groups)
        groups = jnp.where(table == offer.size, ungrouped, groups)
        new, penalty = shrink(observed, expected * jnp.exp(-old), groups, price)
        shift = jnp.log((expected.sum() + 1e-9) / ((expected * jnp.exp(new - old)).sum() + 1e-9))

        def apply(chunk: Array, context: Array) -> Array:
            change = take(new - old, _cells(sample, chunk, table)) + shift
            return put(context, chunk, get(context, chunk) + change)

        chunks = jnp.where((new != old).any(), sample.chunks, 0)
        return lax.fori_loop(jnp.int32(0), chunks, apply, context), Tables(
            put(tables.values, table, new),
            put(tables.penalties, table, penalty),
            tables.level + shift,
        )

    context, tables = _each(offered, refit, (sample.context, tables))
    return sample._replace(context=context), tables
