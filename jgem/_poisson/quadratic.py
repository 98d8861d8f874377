"""Minimise a quadratic model of the loss plus the penalty: the step of a proximal Newton method."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Float

from jgem._poisson.likelihood import product
from jgem._poisson.penalty import Penalty, ratio
from jgem._pytree import Array

_GRADIENT_STEPS = 16  # between two Newton steps, to find which weights are zero
_MAX_ROUNDS = 200
_HALVINGS = 8


def _descend(
    gradient_at: Callable[[Array], Array],
    proximal: Callable[[Array, Array], Array],
    curvature: Float[Array, "... feature"],
    start: Float[Array, "... feature"],
    steps: int,
) -> Float[Array, "... feature"]:
    """Accelerated proximal gradient steps (Beck & Teboulle, 2009) under a diagonal majorant."""

    def step(count: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        current, ahead = pair
        new = proximal(ahead - gradient_at(ahead) / curvature, curvature)
        return new, new + (count / (count + 3)).astype(new.dtype) * (new - current)

    return jax.lax.fori_loop(jnp.int32(0), jnp.int32(steps), step, (start, start))[0]


def minimise_quadratic(
    hessian: Float[Array, "feature feature"],
    gradient: Float[Array, "feature"],
    origin: Float[Array, "feature"],
    penalty: Penalty,
    tolerance: Float[Array, "feature"],
) -> Float[Array, "feature"]:
    """Minimise `gradient @ d + d @ hessian @ d / 2 + penalty(origin + d)`; return `origin + d`.

    Gradient steps choose which weights are zero, and a Newton step solves for the rest, so bad
    conditioning costs little. The alternation is that of Moré & Toraldo (1991).
    """
    scales = jnp.sqrt(jnp.diagonal(hessian))
    # Gershgorin's bound on the correlations gives a diagonal that majorises the Hessian.
    majorant = penalty.levelled(scales * product(jnp.abs(hessian), ratio(1.0, scales)))
    majorant = jnp.where(majorant > 0, majorant, 1)

    def gradient_at(weights: Array) -> Array:
        return gradient + product(hessian, weights - origin)

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        before, blocked, _, rounds = state
        # After a step that zeroed a weight, gradient steps would only bring it back.
        explored = _descend(gradient_at, penalty.proximal, majorant, before, _GRADIENT_STEPS)
        start = jnp.where(blocked, before, explored)
        weights = _newton_step(hessian, gradient_at(start), start, penalty)
        solved = jnp.all(penalty.violations(weights, gradient_at(weights)) <= tolerance)
        rounding = 4 * jnp.finfo(origin.dtype).eps * jnp.max(scales * jnp.abs(weights))
        still = ~blocked & (jnp.max(scales * jnp.abs(weights - before)) <= rounding)
        return weights, jnp.any((weights == 0) & (start != 0)), solved | still, rounds + 1

    return jax.lax.while_loop(
        lambda state: ~state[2] & (state[3] < _MAX_ROUNDS),
        advance,
        (origin, jnp.bool_(False), jnp.bool_(False), jnp.int32(0)),
    )[0]


def _newton_step(
    hessian: Float[Array, "feature feature"],
    gradient: Float[Array, "feature"],
    weights: Float[Array, "feature"],
    penalty: Penalty,
) -> Float[Array, "feature"]:
    """The best point along Newton's direction in the weights that are not zero."""
    free = weights != 0
    system = hessian + jnp.diag(jnp.broadcast_to(penalty.ridge, weights.shape))
    if penalty.groups is not None:
        norms = penalty.norms(weights)
        unit = ratio(weights, norms)
        radial = jnp.where(penalty.groups[:, None] == penalty.groups, jnp.outer(unit, unit), 0)
        across = jnp.eye(weights.size, dtype=weights.dtype) - radial
        system += ratio(penalty.group, norms)[:, None] * across
    direction = -_solve_on(free, system, gradient + penalty.slope(weights))

    # A weight stops at zero if the penalty has a kink or a bound there; so does a whole group.
    kinked = (penalty.l1 > 0) | (penalty.lower == 0) | (penalty.upper == 0)
    reach = jnp.where(kinked & (weights * direction < 0), -ratio(weights, direction), jnp.inf)
    if penalty.groups is not None:
        inward = -penalty.pooled(weights * direction)
        closes = (penalty.group > 0) & (inward > 0)
        reach = jnp.minimum(reach, jnp.where(closes, ratio(norms**2, inward), jnp.inf))
    halvings = 0.5 ** jnp.arange(_HALVINGS, dtype=weights.dtype)
    lengths = jnp.append(halvings, jnp.minimum(reach.min(), 1))[:, None]
    trials = jnp.where(lengths >= reach, 0, weights + lengths * direction)
    moves = trials - weights
    changes = jnp.sum(moves * (gradient + product(moves, hessian) / 2), axis=-1)
    changes += penalty.change(weights, trials)
    best = jnp.argmin(changes)
    return jnp.where(changes[best] <= 0, trials[best], weights)


def _solve_on(free: Array, system: Float[Array, "n n"], right: Float[Array, "n"]) -> Array:
    """Solve a positive semidefinite system in the free unknowns, with the others at zero."""
    inverse_scales = jnp.where(free, ratio(1.0, jnp.sqrt(jnp.diagonal(system))), 0)
    correlations = system * jnp.outer(inverse_scales, inverse_scales)
    # Rounding can make a singular matrix indefinite; this much on the diagonal undoes that.
    damping = 16 * free.size**0.5 * jnp.finfo(system.dtype).eps
    identity = jnp.eye(free.size, dtype=bool)
    factor = jnp.linalg.cholesky(jnp.where(identity, 1 + damping, correlations))
    return inverse_scales * jax.scipy.linalg.cho_solve((factor, True), inverse_scales * right)
