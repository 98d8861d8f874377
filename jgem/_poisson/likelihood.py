"""The Poisson likelihood, with the bias profiled out."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Float

from jgem._poisson.penalty import ratio
from jgem._pytree import Array

# With no events the best bias is minus infinity. It stops where this many are expected in all.
NO_EVENTS = 1e-9

# Accelerators round the operands of a product to 10 bits or fewer unless told not to.
product = functools.partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)


def expected_counts(
    drive: Float[Array, "row"], exposure: Float[Array, "row"], total: Float[Array, ""]
) -> tuple[Float[Array, "row"], Float[Array, ""]]:
    """`exposure * exp(bias + drive)` and the best bias, which makes them add up to `total`."""
    drive = jnp.where(exposure > 0, drive, -jnp.inf)
    peak = jnp.where(jnp.any(exposure > 0), drive.max(), 0)
    shares = exposure * jnp.exp(drive - peak)
    scale = jnp.maximum(total, NO_EVENTS) / jnp.where(shares.sum() > 0, shares.sum(), 1)
    return shares * scale, jnp.log(scale) - peak


def weighted_scatter(
    design: Float[Array, "row feature"], weights: Float[Array, "row"]
) -> Float[Array, "feature feature"]:
    """The weighted sum of the outer products of the rows, about their weighted mean."""
    mean = ratio(product(weights, design), weights.sum())
    rows = (design - mean) * jnp.sqrt(weights)[:, None]
    return product(rows.T, rows)
