"""The search's scorer for one weight a window."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float

from jgem._pytree import Array
from jgem._rates.newton import maximise, newton_step
from jgem._search.sample import Sample, log_likelihood
from jgem._search.scorer import Fitted, in_fewest_slots
from jgem.loglinear._response import coefficients, linearise, log2

RIDGE = 0.02  # a normal prior on each weight, which keeps it finite if the child never follows
_ENOUGH = 0.1  # nats left to gain
_MOST_PASSES = 30


class Parameters(NamedTuple):
    """One label's log base rate, and whether its excitations add."""

    bias: Float[Array, ""]
    additive: Bool[Array, ""]


@dataclass(frozen=True)
class Weights:
    """Log-linear rates, fitted by Fisher scoring. See `Scorer`."""

    def start(self, slots: int) -> Parameters:
        return Parameters(jnp.float32(0), jnp.bool_(False))

    def coefficients(self, fitted: Fitted) -> Array:
        return coefficients(fitted.cuts.weights, fitted.parameters.additive)

    def values(self, parameters: Parameters, counting: Array, counts: Array) -> Array:
        # Counts that multiply are damped, so that a burst cannot raise a rate exponentially.
        counts = jnp.where(counting, counts, jnp.minimum(counts, 1)).astype(jnp.float32)
        return jnp.where(parameters.additive | ~counting, counts, log2(1 + counts))

    def link(self, parameters: Parameters, totals: Array) -> Array:
        return parameters.bias + jnp.log(1 + jnp.maximum(totals[0], 0)) + totals[1]

    def variants(self, fitted: Fitted) -> tuple[Array, Array]:
        cuts = fitted.cuts
        changed = cuts.opens & (cuts.kin & cuts.fresh[None]).any(axis=1)
        return changed, cuts.fresh.any() & ((cuts.weights > 0).sum() > 1)

    def switched(self, fitted: Fitted) -> Fitted:
        bias, additive = fitted.parameters
        return fitted._replace(parameters=Parameters(bias, ~additive))

    def surcharge(self, fitted: Fitted) -> Array:
        return jnp.float32(0)

    def fit(self, guess: Fitted, sample: Sample, target: Array) -> Fitted:
        cuts, (bias, additive) = guess.cuts, guess.parameters
        priors = jnp.pad(jnp.where(cuts.used, RIDGE, 1), (1, 0), constant_values=1e-3)
        priors = priors.astype(jnp.float32)

        def sum_points(point: Array, slots: int) -> tuple[Array, Array]:
            """The log-likelihood, and the gradient above the information."""
            first = cuts.first(slots)

            def add(chunk: Array, sums: tuple[Array, ...]) -> tuple[Array, ...]:
                counts = sample.window_counts(chunk, first) * first.used[:, None]
                values = self.values(guess.parameters, first.counting[:, None], counts)
                drive, slopes = linearise(point[1 : slots + 1], additive, values)
                is_case, log_odds = sample.is_case(chunk), sample.offset(chunk) + point[0] + drive
                chance = jax.nn.sigmoid(log_odds)
                left = jnp.vstack([is_case - chance, slopes * (chance * (1 - chance))[None]])
                moments = (left[:, None] * slopes[None]).sum(axis=-1)
                return sums[0] + log_likelihood(is_case, log_odds), sums[1] + moments

            start = 0 * sample.drive[0], jnp.zeros((slots + 2, slots + 1), jnp.float32)
            terms, moments = sample.fold(add, start)
            return terms, jnp.pad(moments, (0, point.size - slots - 1))

        def evaluate(point: Array) -> tuple[Array, Array, Array, Array]:
            terms, moments = in_fewest_slots(cuts, lambda slots: sum_points(point, slots))
            value = terms.sum() - (priors * point**2).sum() / 2
            information = moments[1:] + jnp.diag(priors)
            return value, *newton_step(information, moments[0] - priors * point), information

        end = maximise(evaluate, jnp.append(bias, cuts.weights), _ENOUGH, _MOST_PASSES, target)
        losses = _wald_losses(end.point[1:], end.extras, cuts.closes)
        parameters = Parameters(end.point[0], additive)
        return Fitted(cuts._replace(weights=end.point[1:]), parameters, end.value, losses)


def _wald_losses(weights: Array, information: Array, closes: Array) -> Float[Array, "window"]:
    """Wald's test that each weight equals the next, or zero if it is its parent's last."""
    identity = jnp.eye(weights.size + 1, dtype=weights.dtype)
    contrasts = identity[1:] - jnp.where(closes[:, None], 0, jnp.roll(identity, -1, axis=0)[1:])
    factor = jnp.linalg.cholesky(information + 1e-5 * identity * information)
    variances = (jax.scipy.linalg.solve_triangular(factor, contrasts.T, lower=True) ** 2).sum(
        axis=0
    )
    differences = jnp.abs(weights - jnp.where(closes, 0, jnp.roll(weights, -1)))
    # Far from its peak a Poisson log-likelihood falls linearly, not quadratically.
    return differences * jnp.minimum(differences / 2, 1) / variances
