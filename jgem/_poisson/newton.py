"""Proximal Newton iterations for one response (Lee, Sun & Saunders, 2014)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Float, Int, Real

from jgem._poisson.likelihood import expected_counts, product, weighted_scatter
from jgem._poisson.penalty import Penalty, ratio
from jgem._poisson.quadratic import minimise_quadratic
from jgem._pytree import Array, pytree
from jgem._status import Status

SUFFICIENT_DECREASE = 1e-2  # the share of the promised decrease that a step must deliver
_MAX_HALVINGS = 60
_MAX_SHIFT = 20.0  # of a log rate in one step: a rate that underflows is lost to the line search
_MAX_IDLE_STEPS = 3  # that move the rates by no more than rounding does
_FORCING = 1e-2  # each quadratic is solved until the violation has shrunk by this factor


@pytree
class Solution:
    """Where the solver stopped.

    Attributes:
        weights: The weights, with exact zeros.
        bias: The log rate where every feature is zero.
        loss: `sum(exposure * exp(eta) - counts * eta)`, without the penalty.
        penalty: The penalty's value.
        violation: The largest KKT violation of any weight; the bias is always at its best.
        iterations: The steps taken.
        status: A `Status` code.
    """

    weights: Float[Array, "*batch feature"]
    bias: Float[Array, "*batch"]
    loss: Float[Array, "*batch"]
    penalty: Float[Array, "*batch"]
    violation: Float[Array, "*batch"]
    iterations: Int[Array, "*batch"]
    status: Int[Array, "*batch"]


class _Point(NamedTuple):
    weights: Float[Array, "feature"]
    drive: Float[Array, "row"]
    means: Float[Array, "row"]
    bias: Float[Array, ""]
    gradient: Float[Array, "feature"]
    excess: Float[Array, ""]  # the largest violation, in tolerances


def solve(
    design: Real[Array, "row feature"],
    counts: Real[Array, "row"],
    exposure: Float[Array, "row"],
    penalty: Penalty = Penalty(),  # noqa: B008 (it is immutable)
    start: Float[Array, "feature"] | None = None,
    *,
    tolerance: Float[Array, "*feature"] = 1e-6,
    max_iterations: Int[Array, ""] = 100,
) -> Solution:
    """Minimise `sum(exposure * exp(eta) - counts * eta) + penalty`, `eta = bias + design @ w`.

    It stops when no weight's KKT violation exceeds its `tolerance`, and works in the precision of
    `exposure`. Rows without exposure are ignored. A constant feature says nothing that the bias
    does not, so its weight is zero, as are all weights if there are no events.
    """
    dtype = jnp.result_type(exposure, jnp.float32)
    exposure, tolerance = jnp.asarray(exposure, dtype), jnp.asarray(tolerance, dtype)
    observed = exposure > 0
    counts = jnp.where(observed, jnp.asarray(counts, dtype), 0)
    total = counts.sum()
    # About the events' own mean the drive is small where it matters, and so is its rounding.
    design = jnp.asarray(design, dtype)
    first_row = design[jnp.argmax(observed)]  # from which a constant feature is exactly zero
    design = jnp.where(observed[:, None], design - first_row, 0)
    mean = ratio(product(counts, design), total)
    design, centre = jnp.where(observed[:, None], design - mean, 0), first_row + mean
    reach = jnp.abs(design).max(axis=0)
    penalty = penalty.astype(dtype).restricted((reach != 0) & (total > 0))
    # Where rates vanish, so does the curvature. This keeps steps there finite, and is too small
    # to slow any direction whose gradient matters.
    damping = jnp.diag(tolerance * reach / _MAX_SHIFT)

    def evaluate(weights: Array) -> _Point:
        drive = product(design, weights)
        means, bias = expected_counts(drive, exposure, total)
        gradient = product(means - counts, design)
        excess = jnp.max(penalty.violations(weights, gradient) / tolerance)
        return _Point(weights, drive, means, bias, gradient, excess)

    def unfinished(state: tuple[_Point, Array, Array]) -> Array:
        point, iterations, idle = state
        return (point.excess > 1) & (iterations < max_iterations) & (idle < _MAX_IDLE_STEPS)

    def iterate(state: tuple[_Point, Array, Array]) -> tuple[_Point, Array, Array]:
        point, iterations, idle = state
        hessian = weighted_scatter(design, point.means) + damping
        enough = tolerance * jnp.maximum(_FORCING * point.excess, 0.25)
        target = minimise_quadratic(hessian, point.gradient, point.weights, penalty, enough)
        new = evaluate(_line_search(design, point, target, penalty))
        moved = jnp.sum(point.means * (new.drive - point.drive) ** 2)
        rounding = (8 * jnp.finfo(dtype).eps) ** 2 * jnp.sum(point.means * (1 + point.drive**2))
        gaining = (moved > rounding) | (new.excess < point.excess / 2)
        return new, iterations + 1, idle + ~gaining

    start = jnp.zeros_like(centre) if start is None else jnp.asarray(start, dtype)
    first = evaluate(jnp.clip(start, penalty.lower, penalty.upper))
    point, iterations, idle = jax.lax.while_loop(
        unfinished, iterate, (first, jnp.int32(0), jnp.int32(0))
    )
    loss = point.means.sum() - product(counts, point.drive) - total * point.bias
    violation = penalty.violations(point.weights, point.gradient).max()
    status = jnp.select(
        [~jnp.isfinite(loss + violation), point.excess <= 1, idle >= _MAX_IDLE_STEPS],
        [jnp.int32(code) for code in (Status.BAD_VALUES, Status.OK, Status.STALLED)],
        jnp.int32(Status.MAX_ITERATIONS),
    )
    bias = point.bias - product(centre, point.weights)
    value = penalty.value(point.weights)
    return Solution(point.weights, bias, loss, value, violation, iterations, status)


def _line_search(
    design: Float[Array, "row feature"],
    point: _Point,
    target: Float[Array, "feature"],
    penalty: Penalty,
) -> Float[Array, "feature"]:
    """Halve the step towards `target` until the objective falls enough (Armijo's rule)."""
    step = target - point.weights
    total = point.means.sum()
    shares = point.means / total
    shift = product(design, step)
    shift -= product(shares, shift)
    promised = product(point.gradient, step) + penalty.change(point.weights, target)

    def too_long(length: Array) -> Array:
        # Only the loss's excess over its tangent is summed, so float32 resolves the last steps.
        # By convexity, the tangent and the penalty together change by at most length * promised.
        bend = jnp.expm1(length * shift) - length * shift
        rise = total * jnp.log1p(product(shares, bend))
        enough = rise <= (SUFFICIENT_DECREASE - 1) * length * jnp.minimum(promised, -rounding)
        return ~enough & (length > 0.5**_MAX_HALVINGS)

    rounding = jnp.finfo(step.dtype).eps * product(jnp.abs(point.gradient), jnp.abs(step))
    longest = jnp.minimum(_MAX_SHIFT / jnp.abs(shift).max(), 1)
    length = jax.lax.while_loop(too_long, lambda length: length / 2, longest)
    return jnp.where(length == 1, target, point.weights + length * step)
