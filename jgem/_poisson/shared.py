"""What responses with one design have in common. Losses here are means over the exposure."""

import math
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Float, Real

from jgem._host import bucket
from jgem._poisson.likelihood import product
from jgem._poisson.penalty import ratio
from jgem._pytree import Array

T = TypeVar("T")

_ROWS_A_FEATURE = 2  # below this, a product with the correlations costs about a true gradient
_CHUNKS = 16  # at most
_CHUNK_CELLS = 2**20  # below this, starting a product's threads costs more than the cache saves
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

    def evaluate(self, responses: Responses, weights: Float[Array, "response feature"]) -> Point:
        """The gradient of the loss, with each bias at its best: two matrix products for all."""
        relative = jnp.exp(product(weights, self.columns)) * self.shares
        return self.point(responses, weights, relative)

    def point(
        self, responses: Responses, weights: Array, relative: Float[Array, "response row"]
    ) -> Point:
        """The point whose `shares * exp(design @ weights)` are known."""
        total = relative.sum(axis=1, keepdims=True)
        gradient = product(relative, self.columns.T) * (responses.rates / total) - responses.moments
        return Point(weights, gradient, jnp.log(total))

    def curvature(self, responses: Responses, point: Point) -> Float[Array, "response feature"]:
        """The Hessian's diagonal, nearly, at no cost.

        It is the rate times each feature's variance under the rows' fitted rates. That tilt moves
        the variance in step with the mean, which the gradient holds: exactly so if it is Poisson.
        """
        tilted_mean = (point.gradient + responses.moments) * ratio(1.0, responses.rates)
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


def take(tree: T, chosen: Array) -> T:
    """Some responses' rows of each matrix. Vectors and numbers belong to all responses."""
    return jax.tree.map(lambda leaf: leaf[chosen] if jnp.ndim(leaf) == 2 else leaf, tree)


def chunk_count(rows: int, features: int) -> int:
    """How many equal runs of rows to work on in turn: fresh memory costs more than sums do."""
    return math.gcd(rows, _CHUNKS, bucket(rows * features // _CHUNK_CELLS))


def share(
    columns: Float[Array, "feature row"],
    counts: Real[Array, "row response"],
    exposure: Float[Array, "row"],
) -> tuple[SharedDesign, Responses]:
    """Centre a design and take its moments, once for all responses and penalties."""
    (features, rows), dtype = columns.shape, columns.dtype
    duration, observed = exposure.sum(), exposure > 0
    shares, size = exposure / duration, rows // chunk_count(rows, features)
    # Measured from an observed row, a constant feature is zero with no rounding.
    first = columns[:, jnp.argmax(observed), None]

    def chunk(array: Array, start: Array, axis: int = -1) -> Array:
        return jax.lax.dynamic_slice_in_dim(array, start, size, axis)

    def mean_part(start: Array) -> Array:
        return product(chunk(columns, start) - first, chunk(shares, start))

    starts = jnp.arange(0, rows, size, dtype=jnp.int32)
    mean = jax.lax.map(mean_part, starts).sum(axis=0)

    def centre_chunk(columns: Array, start: Array) -> tuple[Array, tuple[Array, ...]]:
        seen, weights = chunk(observed, start), chunk(shares, start)
        part = jnp.where(seen, chunk(columns, start) - first - mean[:, None], 0)
        events = jnp.where(seen[:, None], chunk(counts, start, 0), 0).astype(dtype)
        totals = product(jnp.ones_like(weights), events)
        sums = product(part**2, weights), product(part**3, weights), totals, product(part, events)
        return jax.lax.dynamic_update_slice_in_dim(columns, part, start, 1), sums

    columns, sums = jax.lax.scan(centre_chunk, columns, starts)
    variance, third, totals, moments = (each.sum(axis=0) for each in sums)
    centre, correlation = first[:, 0] + mean, None
    if rows >= _ROWS_A_FEATURE * features:
        # These only steer the steps, so counting each observed row alike spares a weighted copy.
        gram = product(columns, columns.T)
        lengths = jnp.sqrt(jnp.diagonal(gram))
        correlation = ratio(gram, jnp.outer(lengths, lengths))
    skew = ratio(ratio(third, variance), variance)
    design = SharedDesign(columns, shares, duration, centre, variance, skew, correlation)
    return design, Responses(totals[:, None] / duration, moments.T / duration)
