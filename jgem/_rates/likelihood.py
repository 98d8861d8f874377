"""One label's likelihood and rates, exactly."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jgem._model import RatePath
from jgem._pytree import Array
from jgem._rates.layout import Rule
from jgem._windows.timeline import Timeline
from jgem._windows.walk import LANES, Pieces, Walk, advance, begin, cursors_at, fold_pieces

_STEPS_A_CALL = 128  # of a walk whose pieces go to the host


def terms(pieces: Pieces, log_rates: Array, tick: Array) -> Float[Array, "lane"]:
    """What pieces add to a log-likelihood."""
    log_rates = jnp.where(pieces.lengths > 0, log_rates, 0)
    time = pieces.lengths.astype(log_rates.dtype) * tick
    return jnp.where(pieces.events > 0, log_rates, 0) * pieces.events - jnp.exp(log_rates) * time


@jax.jit
@jax.custom_jvp
def log_likelihood(timeline: Timeline, rule: Rule, tick: Float[Array, ""]) -> Float[Array, ""]:
    """The log of the rate at each of the label's events, summed, less the rate's integral."""

    def add(total: Array, pieces: Pieces) -> Array:
        return total + terms(pieces, rule.on(pieces), tick)

    return fold_pieces(timeline, rule.route, add, jnp.zeros(LANES, float)).sum()


@log_likelihood.__wrapped__.defjvp  # type: ignore[attr-defined]
def _(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """JAX cannot run a loop of unknown length backwards, so the gradient is summed on the way."""
    timeline, rule, tick = primals
    parameters, rebuild = _real_leaves(rule)

    def add(total: tuple, pieces: Pieces) -> tuple:
        def score(parameters: list[Array]) -> Array:
            return terms(pieces, rebuild(parameters).on(pieces), tick).sum()

        return jax.tree.map(jnp.add, total, jax.value_and_grad(score)(parameters))

    nothing = jnp.zeros((), float), [jnp.zeros_like(leaf) for leaf in parameters]
    value, slopes = fold_pieces(timeline, rule.route, add, nothing)
    changes = zip(slopes, _real_leaves(tangents[1])[0], strict=True)
    return value, sum(jnp.sum(slope * change).astype(float) for slope, change in changes)


def _real_leaves(rule: Rule) -> tuple[list[Array], Callable[[list[Array]], Rule]]:
    """A rule's floating-point leaves, and the way back from them."""
    leaves, shape = jax.tree.flatten(rule)
    real = [jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in leaves]

    def rebuild(parameters: list[Array]) -> Rule:
        given = iter(parameters)
        return jax.tree.unflatten(
            shape, [next(given) if one else leaf for leaf, one in zip(leaves, real, strict=True)]
        )

    return [leaf for leaf, one in zip(leaves, real, strict=True) if one], rebuild


@jax.jit
def rates_at(
    timeline: Timeline, rule: Rule, now: Int[Array, "time"], sequences: Int[Array, "time"]
) -> Float[Array, "time"]:
    """The label's rates just after some ticks."""
    near, far = cursors_at(timeline, rule.windows, now, sequences)
    situations = None
    if timeline.situations is not None:
        situations, _ = timeline.situations.after(rule.factors.needs, now, sequences)
    return rule.rates(timeline.held(rule.windows.parents, near, far), situations, sequences)


def rate_path(timeline: Timeline, rule: Rule) -> RatePath:
    """The label's rate over all observed time, on the host."""
    walk, parts = _begin(timeline, rule), []
    while True:
        walk, found = _some_pieces(timeline, rule, walk)
        parts.append(found)
        if not (np.asarray(walk.now) < np.asarray(walk.stops)).any():
            break
    # The lanes lie in order, and so does each one's own pieces.
    fields = [np.concatenate(field).T for field in zip(*parts, strict=True)]
    real = fields[1] > 0
    starts, lengths, sequences, rates = (field[real] for field in fields)
    # Neighbours with one rate are joined, so that the path does not show where the lanes meet.
    begins = np.ones(starts.size, bool)
    begins[1:] = (rates[1:] != rates[:-1]) | (sequences[1:] != sequences[:-1])
    begins[1:] |= starts[1:] != (starts + lengths)[:-1]  # but never across a gap
    return RatePath(starts[begins], (starts + lengths)[np.roll(begins, -1)], rates[begins])


@jax.jit
def _begin(timeline: Timeline, rule: Rule) -> Walk:
    return begin(timeline, rule.route)


@jax.jit
def _some_pieces(timeline: Timeline, rule: Rule, walk: Walk) -> tuple[Walk, tuple[Array, ...]]:
    def step(walk: Walk, _: None) -> tuple[Walk, tuple[Array, ...]]:
        walk, pieces = advance(timeline, rule.route, walk)
        rates = rule.rates(pieces.counts, pieces.situations, pieces.sequences)
        return walk, (pieces.starts, pieces.lengths, pieces.sequences, rates)

    return jax.lax.scan(step, walk, length=_STEPS_A_CALL)
