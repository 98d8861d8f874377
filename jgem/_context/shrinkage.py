"""Estimate a table of rate factors by empirical Bayes, from coarse groups of cells to fine ones.

This is a multiscale Poisson model. At each resolution every group's factor has a gamma prior of
mean 1, whose strength maximises the marginal likelihood. A resolution that does not gain its price
is left out, so a table is exactly zero unless the data call for it.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jgem._pytree import Array
from jgem._windows.locate import add_at, take

_OUTLIER = 4.0  # nats that a single group must gain beyond its fee
_STRENGTHS = np.float32(4.0) ** np.arange(-1, 6, dtype=np.float32)  # of the prior, in events


def shrink(
    observed: Float[Array, "cell"],
    expected: Float[Array, "cell"],
    groups: Int[Array, "resolution cell"],
    price: Float[Array, ""],
) -> tuple[Float[Array, "cell"], Float[Array, ""]]:
    """Each cell's log factor, and the penalty in nats: the prices and Occam's factors."""
    # The overall level belongs to the label's base rate.
    expected *= observed.sum() / jnp.maximum(expected.sum(), 1e-30)

    def refine(carry: tuple[Array, Array], group: Array) -> tuple[tuple[Array, Array], None]:
        logs, penalty = carry
        seen, due = (
            add_at(jnp.zeros_like(logs), group, cells)[None]
            for cells in (observed, expected * jnp.exp(logs))
        )
        strengths = _STRENGTHS[:, None]
        steps = jnp.log((seen + strengths) / (due + strengths))
        # Stirling's approximation of the negative binomial's marginal likelihood.
        gains = seen * steps - due * jnp.expm1(steps)
        occam = strengths * (jnp.expm1(steps) - steps) + jnp.log1p(seen / strengths) / 2
        # Or else only a few groups differ, as at an outage. Each then pays for being picked.
        fee = price + jnp.log((seen + due > 0).sum() + 1.0).astype(logs.dtype)
        picked = jnp.minimum(gains[0], (seen - due)[0] * steps[0] / 2) > fee + _OUTLIER
        steps = jnp.vstack([steps, steps[0] * picked])
        fitted = jnp.append(gains.sum(axis=1), (gains[0] * picked).sum())
        costs = jnp.append(occam.sum(axis=1) + price, fee * picked.sum(dtype=jnp.int32))
        best = jnp.argmax(fitted - costs)
        pays = fitted[best] > costs[best]
        logs += jnp.where(pays, take(steps[best], group), 0)
        return (logs, penalty + jnp.where(pays, costs[best], 0)), None

    start = jnp.zeros_like(observed), jnp.zeros((), observed.dtype)
    return jax.lax.scan(refine, start, groups)[0]
