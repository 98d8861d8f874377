"""Paths under the nuclear norm, the one penalty that ties the responses together."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from jgem._poisson.likelihood import product
from jgem._poisson.shared import Point, Responses, SharedDesign
from jgem._poisson.together import Trail
from jgem._pytree import Array

_STEPS_AN_ITERATION = 20  # gradient steps are far cheaper than the iterations of Newton's method


class _State(NamedTuple):
    point: Point
    ahead: Point
    stiffness: Float[Array, ""]
    run: Int[Array, ""]  # steps since the momentum was last dropped
    residual: Float[Array, "response 1"]
    steps: Int[Array, ""]


def nuclear_norm(weights: Float[Array, "... response feature"]) -> Float[Array, "..."]:
    """The sum of the singular values."""
    return jnp.linalg.svd(weights, compute_uv=False).sum(axis=-1)


def solve_low_rank(
    design: SharedDesign,
    responses: Responses,
    penalised: Bool[Array, "feature"],
    ridge: Float[Array, "feature"],
    strengths: Float[Array, "penalty"],
    tolerance: Float[Array, ""],
    max_iterations: Int[Array, ""],
) -> Trail:
    """Follow `strength * nuclear_norm(penalised columns) + ridge w^2 / 2` along the strengths.

    The steps are accelerated and proximal, with restarts (O'Donoghue & Candès, 2015). The violation
    reported is the largest entry of one subgradient, so it bounds the least.
    """
    null = responses.null()
    live = (responses.rates > 0) & (design.variance > 0)
    diagonal = design.curvature(responses, null)
    largest = jnp.max(diagonal, where=live & penalised, initial=jnp.finfo(diagonal.dtype).tiny)
    metric = jnp.where(penalised, largest, diagonal) + ridge

    def evaluate(weights: Array) -> Point:
        point = design.evaluate(responses, weights)
        return point._replace(gradient=point.gradient + ridge * weights)

    def advance(strength: Array, state: _State) -> _State:
        curvature = state.stiffness * metric
        target = state.ahead.weights - state.ahead.gradient / curvature
        left, values, right = jnp.linalg.svd(target * penalised, full_matrices=False)
        threshold = strength / jnp.max(curvature, where=penalised, initial=0)
        shrunk = product(left * jnp.maximum(values - threshold, 0), right)
        new = evaluate(jnp.where(live, jnp.where(penalised, shrunk, target), 0))

        step = new.weights - state.ahead.weights
        bend = new.gradient - state.ahead.gradient
        residual = jnp.abs(bend - curvature * step).max(axis=1, keepdims=True)
        # For a convex loss, this keeps the quadratic above it along the step.
        safe = (2 * jnp.sum(step * bend) <= jnp.sum(curvature * step**2)) | (
            residual.max() <= tolerance
        )
        move = new.weights - state.point.weights
        run = jnp.where(jnp.sum(curvature * step * move) < 0, 0, state.run + 1)
        ahead = evaluate(new.weights + (run / (run + 3)).astype(move.dtype) * move)
        taken = _State(new, ahead, 0.95 * state.stiffness, run, residual, state.steps + 1)
        refused = taken._replace(
            point=state.point,
            ahead=state.point,
            stiffness=2 * state.stiffness,
            run=jnp.int32(0),
            residual=state.residual,
        )
        return jax.tree.map(lambda yes, no: jnp.where(safe, yes, no), taken, refused)

    def solve_one(start: Point, strength: Array) -> tuple[Point, Trail]:
        unknown = jnp.full_like(start.level, jnp.inf)
        state = jax.lax.while_loop(
            lambda state: (
                (state.residual.max() > tolerance)
                & (state.steps // _STEPS_AN_ITERATION < max_iterations)
            ),
            lambda state: advance(strength, state),
            _State(start, start, jnp.full_like(largest, 2), jnp.int32(0), unknown, jnp.int32(0)),
        )
        point, residual, steps = state.point, state.residual, jnp.full(unknown.shape, state.steps)
        return point, Trail(point.weights, point.level, residual, steps, residual <= tolerance)

    return jax.lax.scan(solve_one, null, strengths)[1]
