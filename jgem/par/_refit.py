"""One node's maximum-likelihood weights on a support, with their covariance and evidence."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Bool, Float, Int, Real

from jgem._poisson.likelihood import expected_counts, product, weighted_scatter
from jgem._poisson.shared import SharedDesign
from jgem._pytree import Array

_CLOSE_ENOUGH = 1e-3  # standard errors from the optimum
_MAX_STEPS = 500


class Refit(NamedTuple):
    """The fit of one node. The covariance and the evidence allow for overdispersion."""

    weights: Float[Array, "slot"]
    bias: Float[Array, ""]
    covariance: Float[Array, "slot slot"]
    evidence: Float[Array, "slot"]
    violation: Float[Array, ""]
    iterations: Int[Array, ""]
    converged: Bool[Array, ""]

    @property
    def errors(self) -> Float[Array, "slot"]:
        """The weights' standard errors."""
        return self.covariance.diagonal() ** 0.5

    def first(self, slots: int) -> "Refit":
        """Without the spare slots."""
        return self._replace(
            weights=self.weights[:slots],
            covariance=self.covariance[:slots, :slots],
            evidence=self.evidence[:slots],
        )


@jax.jit
def refit(
    design: SharedDesign,
    counts: Real[Array, "time"],
    features: Int[Array, "slot"],
    used: Bool[Array, "slot"],
    start: Float[Array, "slot"],
    prior: Float[Array, "slot"],
) -> Refit:
    """Fit the used slots' features by L-BFGS. `prior` is a faint Gaussian precision on each."""
    columns = design.columns[features] * used[:, None]
    exposure = design.shares * design.duration
    counts = jnp.where(exposure > 0, counts, 0).astype(exposure.dtype)
    total, moments = counts.sum(), product(columns, counts)
    start, prior = start * used, jnp.where(used, prior, 1)

    def fitted(weights: Array) -> tuple[Array, Array]:
        return expected_counts(product(weights, columns), exposure, total)

    def loss(weights: Array) -> Array:
        level = jax.nn.logsumexp(product(weights, columns), axis=-1, b=design.shares)
        return total * level - product(weights, moments) + product(weights**2, prior) / 2

    def inverse_hessian(means: Array) -> Array:
        return jnp.linalg.inv(weighted_scatter(columns.T, means) + jnp.diag(prior))

    # In these coordinates the Hessian starts as the identity, and a unit is a standard error.
    axes = jnp.linalg.cholesky(inverse_hessian(fitted(start)[0]))
    offset, iterations, converged = _minimise(lambda u: loss(start + product(axes, u)), 0 * start)
    weights = (start + product(axes, offset)) * used
    means, bias = fitted(weights)
    covariance = inverse_hessian(means)

    # Each weight is set to zero, with the others still or moved as the curvature says is best.
    # Unlike a z-score, this stays large for a parent after which the child never fires.
    still = weights - jnp.diag(weights)
    moved = weights - covariance * (weights / jnp.diagonal(covariance))[:, None]
    lost = jnp.fmin(loss(still), loss(moved)) - loss(weights)
    dispersion = jnp.maximum(jnp.sum((counts - means) ** 2) / jnp.maximum(total, 1), 1)
    gradient = product(columns, means) - moments + prior * weights
    return Refit(
        weights=weights,
        bias=bias - product(weights, design.centre[features]),
        covariance=dispersion * covariance,
        evidence=jnp.maximum(lost, 0) * used / dispersion,
        violation=jnp.abs(gradient).max() / design.duration,
        iterations=iterations,
        converged=converged,
    )


def _minimise(function: Callable[[Array], Array], start: Array) -> tuple[Array, Array, Array]:
    search = optax.scale_by_backtracking_linesearch(
        60, decrease_factor=0.5, increase_factor=jnp.inf, store_grad=True
    )
    solver = optax.lbfgs(scale_init_precond=False, linesearch=search)
    value_and_grad = optax.value_and_grad_from_state(function)

    def step(state: tuple) -> tuple:
        point, memory, _, steps = state
        value, slope = value_and_grad(point, state=memory)
        change, memory = solver.update(
            slope, memory, point, value=value, grad=slope, value_fn=function
        )
        return point + change, memory, jnp.linalg.norm(slope) <= _CLOSE_ENOUGH, steps + 1

    point, _, converged, steps = jax.lax.while_loop(
        lambda state: ~state[2] & (state[3] < _MAX_STEPS),
        step,
        (start, solver.init(start), jnp.bool_(False), jnp.int32(0)),
    )
    return point, steps, converged
