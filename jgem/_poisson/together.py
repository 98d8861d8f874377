"""Paths for many responses at once, at the cost of two matrix products a step.

No response waits for another: each moves to its next penalty as soon as it is done.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from jgem._poisson.penalty import Penalty
from jgem._poisson.quasi_newton import take_step
from jgem._poisson.shared import Point, Responses, SharedDesign, take
from jgem._pytree import Array

_TILE = 128  # responses that step together: enough for a fast product, few enough to keep all busy
_TILE_CELLS = 2**24  # and their rates take no more memory than this


class Trail(NamedTuple):
    """Each response's last point at each penalty."""

    weights: Float[Array, "penalty response feature"]
    level: Float[Array, "penalty response 1"]
    violation: Float[Array, "penalty response 1"]
    iterations: Int[Array, "penalty response 1"]
    solved: Bool[Array, "penalty response 1"]


class _Walker(NamedTuple):
    point: Point
    scale: Float[Array, "response 1"]  # true curvature over the model's, along the last step
    place: Int[Array, "response 1"]  # on the path
    iterations: Int[Array, "response 1"]  # at that place


def solve_together(
    design: SharedDesign,
    responses: Responses,
    penalty: Penalty,
    strengths: Float[Array, "penalty"],
    tolerance: Float[Array, ""],
    max_iterations: Int[Array, ""],
) -> Trail:
    """Follow `penalty.scaled(strength)` along the strengths. Its fields may differ by response."""
    count, length = len(responses.rates), len(strengths)
    features, rows = design.columns.shape
    tile = math.ceil(count / math.ceil(count / min(_TILE, max(_TILE_CELLS // rows, 8))))
    # Past this many steps, Newton's method on one response is the cheaper way on.
    patience = jnp.minimum(max_iterations, 20 + features // 4)
    tolerances = design.tolerances(responses, tolerance)
    null = responses.null()

    def advance(state: tuple[_Walker, Trail]) -> tuple[_Walker, Trail]:
        walkers, trail = state
        # Those with the longest way to go step first, so that all finish at about the same time.
        behind = -walkers.place[:, 0].astype(jnp.float32)
        chosen = slice(None) if tile == count else jax.lax.top_k(behind, tile)[1]
        walker, own, own_penalty, limits = take((walkers, responses, penalty, tolerances), chosen)
        own_penalty = own_penalty.scaled(strengths[jnp.minimum(walker.place, length - 1)])
        point, scale, stepped, exact = take_step(
            design, own, own_penalty, limits, walker.point, walker.scale, walker.place < length
        )

        violations = own_penalty.violations(point.weights, point.gradient)
        solved = exact & (jnp.max(violations - limits, axis=1, keepdims=True) <= 0)
        iterations = walker.iterations + stepped
        done = solved | (iterations >= patience)
        at = jnp.where(done, walker.place, length)[:, 0], jnp.arange(count)[chosen]
        violation = violations.max(axis=1, keepdims=True)
        entry = Trail(point.weights, point.level, violation, iterations, solved)
        trail = jax.tree.map(lambda whole, part: whole.at[at].set(part, mode="drop"), trail, entry)
        scale, iterations = jnp.where(done, 1, scale), jnp.where(done, 0, iterations)
        moved = _Walker(point, scale, walker.place + done, iterations)
        return jax.tree.map(lambda whole, part: whole.at[chosen].set(part), walkers, moved), trail

    def needs_none(strength: Array) -> Array:
        violations = penalty.scaled(strength).violations(null.weights, null.gradient)
        return violations.sum(axis=1, keepdims=True) == 0

    # Large penalties leave a response without weights, which needs no step.
    idle = jax.lax.map(needs_none, strengths)
    places = jnp.arange(length, dtype=jnp.int32)[:, None, None]
    first = jnp.where(idle, length, places).min(axis=0)
    zeros = jnp.zeros_like(idle, null.level.dtype)
    trail = Trail(zeros + null.weights, zeros, zeros, zeros.astype(jnp.int32), idle)
    walkers = _Walker(null, jnp.ones_like(null.level), first, jnp.zeros_like(first))
    return jax.lax.while_loop(
        lambda state: jnp.any(state[0].place < length), advance, (walkers, trail)
    )[1]
