"""What responses with one design have in common. Losses here are means over the exposure."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Float, Real

from jgem._poisson.likelihood import centred, product
from jgem._poisson.penalty import ratio
from jgem._pytree import Array

_ROWS_A_FEATURE = 2  # below this, a product with the correlations costs about a true gradient
_FEW_WEIGHTS = 12  # in a row, up to which adding columns beats a product with all of them
_LEAST_VARIANCE = 0.05  # the share of a feature's variance that tilting is taken to leave
_WELL_POSED = 0.1  # the curvature below which a small gradient no longer pins a weight


class Point(NamedTuple):
    """Weights, with the loss there. `level` is the log of the mean of `exp(design @ weights)`."""

    weights: Float[Array, "response feature"]
    gradient: Float[Array, "response feature"]
    level: Float[Array, "response 1"]


class Responses(NamedTuple):
    """All that the likelihood needs of the counts: their mean, and mean product with the design."""

    rates: Float[Array, "response 1"]
    moments: Float[Array, "response feature"]

    def null(self) -> Point:
        """The point without weights."""
        return Point(jnp.zeros_like(self.moments), -self.moments, jnp.zeros_like(self.rates))


class SharedDesign(NamedTuple):
    """A centred design and its moments. Build it with `share`."""

    columns: Float[Array, "feature row"]
    shares: Float[Array, "row"]
    duration: Float[Array, ""]
    centre: Float[Array, "feature"]
    variance: Float[Array, "feature"]
    skew: Float[Array, "feature"]
    correlation: Float[Array, "feature feature"] | None

    def summarise(self, counts: Real[Array, "row response"]) -> Responses:
        """Reduce counts. Rows without exposure are ignored."""
        counts = jnp.where(self.shares[:, None] > 0, counts, 0).astype(self.columns.dtype)
        rates = product(jnp.ones_like(self.shares), counts)[:, None]
        return Responses(rates / self.duration, product(self.columns, counts).T / self.duration)

    def evaluate(self, responses: Responses, weights: Float[Array, "response feature"]) -> Point:
        """The gradient of the loss, with each bias at its best: two matrix products for all."""
        if weights.shape[1] < 8 * _FEW_WEIGHTS:
            relative = self._dense_rates(weights)
        else:
            few = jnp.count_nonzero(weights, axis=1).max() <= _FEW_WEIGHTS
            relative = jax.lax.cond(few, self._sparse_rates, self._dense_rates, weights)
        total = relative.sum(axis=1, keepdims=True)
        gradient = product(relative, self.columns.T) * (responses.rates / total) - responses.moments
        return Point(weights, gradient, jnp.log(total))

    def _dense_rates(self, weights: Array) -> Float[Array, "response row"]:
        return jnp.exp(product(weights, self.columns)) * self.shares

    def _sparse_rates(self, weights: Array) -> Float[Array, "response row"]:
        def one(row: tuple[Array, Array]) -> Array:
            terms = (value * self.columns[place] for value, place in zip(*row, strict=True))
            return jnp.exp(sum(terms)) * self.shares

        places = jax.lax.top_k((weights != 0).astype(jnp.float32), _FEW_WEIGHTS)[1]
        return jax.lax.map(one, (jnp.take_along_axis(weights, places, axis=1), places))

    def curvature(self, responses: Responses, point: Point) -> Float[Array, "response feature"]:
        """The Hessian's diagonal, nearly, at no cost.

        It is the rate times each feature's variance under the rows' fitted rates. That tilt moves
        the variance in step with the mean, which the gradient holds; for a Poisson feature, exactly.
        """
        tilted_mean = ratio(point.gradient + responses.moments, responses.rates)
        stretch = jnp.maximum(1 + self.skew * tilted_mean, _LEAST_VARIANCE)
        curvature = responses.rates * self.variance * stretch
        return jnp.where(curvature > 0, curvature, 1)

    def tolerances(
        self, responses: Responses, tolerance: Float[Array, ""]
    ) -> Float[Array, "response feature"]:
        """What to ask of each computed gradient, for the true one to be within the tolerance.

        Rare events make every gradient small, so there more is asked, as far as rounding allows.
        """
        noise = self._rounding(responses, 0)
        pinning = tolerance * responses.rates * self.variance / _WELL_POSED
        safe = jnp.maximum(tolerance - self.margins(responses), tolerance / 2)
        return jnp.where(noise > 0, jnp.minimum(safe, jnp.maximum(pinning, noise)), safe)

    def margins(self, responses: Responses) -> Float[Array, "response feature"]:
        """The rounding to expect in the gradient of the model as users see it, uncentred."""
        return self._rounding(responses, jnp.maximum(jnp.abs(self.centre), 1))

    def _rounding(self, responses: Responses, offset: Array) -> Array:
        size = responses.rates * (offset + jnp.sqrt(self.variance)) + jnp.abs(responses.moments)
        return 1.5 * jnp.finfo(self.columns.dtype).eps * size


def share(design: Float[Array, "row feature"], exposure: Float[Array, "row"]) -> SharedDesign:
    """Centre a design and take its moments, once for all responses and penalties."""
    duration = exposure.sum()
    shares = exposure / duration
    rows, centre = centred(design, exposure > 0, exposure)
    columns = rows.T
    if design.shape[0] < _ROWS_A_FEATURE * design.shape[1]:
        variance, correlation = product(columns**2, shares), None
    else:
        covariance = product(columns * shares, columns.T)
        variance = jnp.diagonal(covariance)
        correlation = ratio(covariance, jnp.outer(jnp.sqrt(variance), jnp.sqrt(variance)))
    skew = ratio(ratio(jnp.sum(columns**3 * shares, axis=1), variance), variance)
    return SharedDesign(columns, shares, duration, centre, variance, skew, correlation)
