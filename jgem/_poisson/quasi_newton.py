"""One step for each of many responses, without forming any Hessian.

A response's Hessian is modelled as the design's correlations, rescaled to its own curvature.
"""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float

from jgem._poisson.likelihood import product
from jgem._poisson.penalty import Penalty, ratio
from jgem._poisson.shared import Point, Responses, SharedDesign
from jgem._poisson.thrift import evaluate
from jgem._pytree import Array

T = TypeVar("T")

_FORCING = 0.03  # each quadratic is solved until the violation has shrunk by this factor
_MAX_INNER_STEPS = 64
_MAX_RESCALING = 8.0  # of the model's curvature, in one step
_NEAR = 30  # tolerances, from which one more step is likely to finish


def take_step(
    design: SharedDesign,
    responses: Responses,
    penalty: Penalty,
    limits: Float[Array, "response feature"],
    old: Point,
    scale: Float[Array, "response 1"],
    going: Bool[Array, "response 1"],
) -> tuple[Point, Float[Array, "response 1"], Bool[Array, "response 1"], Bool[Array, "response 1"]]:
    """Try the minimiser of the model, keep it if it is better, and learn the model's scale.

    Returns the point, the scale, who took a step, and whose gradient is now known to be exact.
    """
    curvature = scale * design.curvature(responses, old)
    weights, foreseen = _minimise_model(design, curvature, penalty, limits, old, going)
    violations = penalty.violations(old.weights, old.gradient)
    near = jnp.all(violations <= _NEAR * limits, axis=1, keepdims=True)
    guess = Point(weights, old.gradient + foreseen, old.level)
    support = (weights != 0) | (old.weights != 0)
    new, going, whole = evaluate(design, responses, guess, support, going, near)

    step, seen = weights - old.weights, new.gradient - old.gradient
    # Rounding hides a small change in the loss; the trapezoid rule then gives it almost exactly.
    direct = responses.rates * (new.level - old.level) - _dot(responses.moments, step)
    trapezoid = _dot(old.gradient + new.gradient, step) / 2
    blur = 64 * jnp.finfo(step.dtype).eps * responses.rates * (1 + jnp.abs(old.level))
    change = jnp.where(jnp.abs(direct - trapezoid) <= blur, trapezoid, direct)
    change += penalty.change(old.weights, weights)[:, None]
    better = going & (change <= 0) & jnp.isfinite(trapezoid)

    weighted = jnp.where(step != 0, seen / curvature, 0)
    misjudged = _dot(weighted, seen) / _dot(weighted, foreseen)
    least = jnp.where(better, 1 / _MAX_RESCALING, 2.0).astype(step.dtype)
    unknown = jnp.where(better, 1, _MAX_RESCALING).astype(step.dtype)
    rescaling = jnp.where(misjudged > 0, jnp.clip(misjudged, least, _MAX_RESCALING), unknown)
    rescaled = jnp.minimum(scale * rescaling, 1 / jnp.finfo(step.dtype).eps)
    return _where(better, new, old), jnp.where(going, rescaled, scale), going, better & whole


def _minimise_model(
    design: SharedDesign,
    curvature: Float[Array, "response feature"],
    penalty: Penalty,
    limits: Float[Array, "response feature"],
    origin: Point,
    going: Bool[Array, "response 1"],
) -> tuple[Float[Array, "response feature"], Float[Array, "response feature"]]:
    """The weights that the quadratic model proposes, and the change it foresees in the gradient.

    The steps are proximal, with the lengths of Barzilai & Borwein (1988).
    """
    metric = penalty.levelled(curvature)
    first = penalty.proximal(origin.weights - origin.gradient / metric, metric)
    if (correlation := design.correlation) is None:
        return first, metric * (first - origin.weights)

    root, (features, rows) = jnp.sqrt(curvature), design.columns.shape
    initial = jnp.abs(first - origin.weights) * metric / limits
    enough = limits * jnp.maximum(_FORCING * initial.max(axis=1, keepdims=True), 0.3)
    affordable = min(_MAX_INNER_STEPS, 2 * rows // features)

    def advance(state: tuple) -> tuple:
        weights, last, last_pull, best, _, steps = state
        step = weights - origin.weights
        pull = root * product(root * step, correlation)
        gradient = origin.gradient + pull
        value = _dot(origin.gradient + pull / 2, step)
        value += penalty.change(origin.weights, weights)[:, None]
        solved = jnp.max(penalty.violations(weights, gradient) - enough, axis=1, keepdims=True) <= 0
        best = _where(solved | (value < best[0]), (value, weights, pull), best)
        move = weights - last
        size = _dot(move, metric * move)
        bend = ratio(_dot(move, pull - last_pull), size)
        stiffness = metric * jnp.where(bend > 0, bend, 1)
        ahead = penalty.proximal(weights - gradient / stiffness, stiffness)
        finished = jnp.all(solved | (size == 0) | ~going)
        return jnp.where(solved, weights, ahead), weights, pull, best, finished, steps + 1

    zeros = jnp.zeros_like(first)
    best = (jnp.full_like(origin.level, jnp.inf), first, zeros)
    state = (first, origin.weights, zeros, best, jnp.bool_(False), jnp.int32(0))
    state = jax.lax.while_loop(lambda state: ~state[4] & (state[5] < affordable), advance, state)
    return state[3][1:]


def _dot(left: Array, right: Array) -> Float[Array, "response 1"]:
    return jnp.sum(left * right, axis=-1, keepdims=True)


def _where(condition: Array, chosen: T, other: T) -> T:
    return jax.tree.map(lambda left, right: jnp.where(condition, left, right), chosen, other)
