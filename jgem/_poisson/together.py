"""Quasi-Newton paths for many responses at once, at the cost of two matrix products a step.

Each response's Hessian is modelled as the design's correlations, rescaled to that response's
curvature. No response waits for another: each moves to its next penalty as soon as it is done.
"""

import math
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from jgem._poisson.likelihood import product
from jgem._poisson.penalty import Penalty, ratio
from jgem._poisson.shared import Point, Responses, SharedDesign
from jgem._pytree import Array

T = TypeVar("T")

_TILE = 128  # responses that step together: enough for a fast product, few enough to keep all busy
_TILE_CELLS = 2**24  # and their rates take no more memory than this
_FORCING = 0.03  # each quadratic is solved until the violation has shrunk by this factor
_MAX_INNER_STEPS = 64
_MAX_RESCALING = 8.0  # of the model's curvature, in one step


class Trail(NamedTuple):
    """Each response's last point at each penalty."""

    point: Point  # with a leading axis for the penalty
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
    patience = jnp.minimum(max_iterations, 30 + features // 4)
    tolerances = design.tolerances(responses, tolerance)
    null = responses.null()

    def advance(state: tuple[_Walker, Trail]) -> tuple[_Walker, Trail]:
        walkers, trail = state
        # Those with the longest way to go step first, so that all finish at about the same time.
        chosen = jax.lax.top_k(-walkers.place[:, 0].astype(jnp.float32), tile)[1]
        walker, own, own_penalty, limits = take((walkers, responses, penalty, tolerances), chosen)
        own_penalty = own_penalty.scaled(strengths[jnp.minimum(walker.place, length - 1)])
        point, scale = _step(design, own, own_penalty, limits, walker)

        violations = own_penalty.violations(point.weights, point.gradient)
        solved = jnp.all(violations <= limits, axis=1, keepdims=True)
        iterations = walker.iterations + 1
        entry = Trail(point, violations.max(axis=1, keepdims=True), iterations, solved)
        trail = jax.tree.map(
            lambda whole, part: whole.at[walker.place[:, 0], chosen].set(part, mode="drop"),
            trail,
            entry,
        )
        done = solved | (iterations >= patience)
        scale = jnp.where(done & ~solved, 1, scale)
        moved = _Walker(point, scale, walker.place + done, jnp.where(done, 0, iterations))
        return jax.tree.map(lambda whole, part: whole.at[chosen].set(part), walkers, moved), trail

    # Large penalties leave a response without weights, which needs no step.
    idle = (
        jax.vmap(
            lambda strength: penalty.scaled(strength).violations(null.weights, null.gradient).sum(1)
        )(strengths)[..., None]
        == 0
    )
    places = jnp.arange(length, dtype=jnp.int32)[:, None, None]
    first = jnp.where(idle, length, places).min(axis=0)
    blank = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (length, *leaf.shape)), null)
    trail = Trail(blank, jnp.zeros_like(blank.level), jnp.zeros_like(idle, jnp.int32), idle)
    walkers = _Walker(null, jnp.ones_like(null.level), first, jnp.zeros_like(first))
    return jax.lax.while_loop(
        lambda state: jnp.any(state[0].place < length), advance, (walkers, trail)
    )[1]


def _step(
    design: SharedDesign, responses: Responses, penalty: Penalty, limits: Array, walker: _Walker
) -> tuple[Point, Float[Array, "response 1"]]:
    """Try the minimiser of the model, keep it if it is better, and learn the model's scale."""
    old = walker.point
    curvature = walker.scale * design.curvature(responses, old)
    weights, foreseen = _minimise_model(design, curvature, penalty, limits, old)
    new = design.evaluate(responses, weights)

    step, seen = weights - old.weights, new.gradient - old.gradient
    # Rounding hides a small change in the loss; the trapezoid rule then gives it almost exactly.
    direct = responses.rates * (new.level - old.level) - _dot(responses.moments, step)
    trapezoid = _dot(old.gradient + new.gradient, step) / 2
    blur = 64 * jnp.finfo(step.dtype).eps * responses.rates * (1 + jnp.abs(old.level))
    change = jnp.where(jnp.abs(direct - trapezoid) <= blur, trapezoid, direct)
    change += penalty.change(old.weights, weights)[:, None]
    better = (change <= 0) & jnp.isfinite(trapezoid)

    weighted = jnp.where(step != 0, seen / curvature, 0)
    misjudged = _dot(weighted, seen) / _dot(weighted, foreseen)
    least = jnp.where(better, 1 / _MAX_RESCALING, 2.0).astype(step.dtype)
    unknown = jnp.where(better, 1, _MAX_RESCALING).astype(step.dtype)
    rescaling = jnp.where(misjudged > 0, jnp.clip(misjudged, least, _MAX_RESCALING), unknown)
    scale = jnp.minimum(walker.scale * rescaling, 1 / jnp.finfo(step.dtype).eps)
    return _where(better, new, old), scale


def _minimise_model(
    design: SharedDesign, curvature: Array, penalty: Penalty, limits: Array, origin: Point
) -> tuple[Float[Array, "response feature"], Float[Array, "response feature"]]:
    """The weights that the quadratic model proposes, and the change it foresees in the gradient.

    The steps are proximal, with the lengths of Barzilai & Borwein (1988).
    """
    metric = penalty.levelled(curvature)
    first = penalty.proximal(origin.weights - origin.gradient / metric, metric)
    if design.correlation is None:
        return first, metric * (first - origin.weights)

    root = jnp.sqrt(curvature)
    initial = jnp.abs(first - origin.weights) * metric / limits
    enough = limits * jnp.maximum(_FORCING * initial.max(axis=1, keepdims=True), 0.3)
    affordable = min(_MAX_INNER_STEPS, 2 * design.columns.shape[1] // design.columns.shape[0])

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        weights, last, last_pull, best, _, steps = state
        step = weights - origin.weights
        pull = root * product(root * step, design.correlation)
        gradient = origin.gradient + pull
        value = _dot(origin.gradient + pull / 2, step)
        value += penalty.change(origin.weights, weights)[:, None]
        solved = jnp.all(penalty.violations(weights, gradient) <= enough, axis=1, keepdims=True)
        best = _where(solved | (value < best[0]), (value, weights, pull), best)
        move = weights - last
        bend = ratio(_dot(move, pull - last_pull), _dot(move, metric * move))
        stiffness = metric * jnp.where(bend > 0, bend, 1)
        ahead = penalty.proximal(weights - gradient / stiffness, stiffness)
        return jnp.where(solved, weights, ahead), weights, pull, best, solved.all(), steps + 1

    zeros = jnp.zeros_like(first)
    best = (jnp.full_like(origin.level, jnp.inf), first, zeros)
    state = (first, origin.weights, zeros, best, jnp.bool_(False), jnp.int32(0))
    state = jax.lax.while_loop(lambda state: ~state[4] & (state[5] < affordable), advance, state)
    return state[3][1:]


def take(tree: T, chosen: Array) -> T:
    """Some responses' rows of each matrix. Vectors and numbers belong to all responses."""
    return jax.tree.map(lambda leaf: leaf[chosen] if jnp.ndim(leaf) == 2 else leaf, tree)


def _dot(left: Array, right: Array) -> Float[Array, "response 1"]:
    return jnp.sum(left * right, axis=-1, keepdims=True)


def _where(condition: Array, chosen: T, other: T) -> T:
    return jax.tree.map(lambda left, right: jnp.where(condition, left, right), chosen, other)
