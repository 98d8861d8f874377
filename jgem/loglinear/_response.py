"""How a log-linear model's windows make a rate."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from jgem._host import pad
from jgem._pytree import Array


class Response(NamedTuple):
    """One label's parameters, or every label's along a leading axis. `Model` has the formula."""

    bias: Float[Array, "*label"]
    weights: Float[Array, "*label window"]
    clips: Int[Array, "*label window"]
    damped: Bool[Array, "*label window"]
    additive: Bool[Array, "*label"]
    ceiling: Float[Array, "*label"]

    def values(self, counts: Int[Array, "window time"]) -> Float[Array, "window time"]:
        """What one label's coefficients are multiplied by."""
        clipped = jnp.minimum(counts, self.clips[:, None]).astype(self.weights.dtype)
        return jnp.where(self.damped[:, None], log2(1 + clipped), clipped)

    def log_rates(self, counts: Int[Array, "window time"], context: Array) -> Float[Array, "time"]:
        """One label's log rates, given the sum of its context tables."""
        logs = self.bias + context + linearise(self.weights, self.additive, self.values(counts))[0]
        return jnp.where(logs > self.ceiling, self.ceiling, logs)

    def rates(self, counts: Int[Array, "window time"], context: Array) -> Float[Array, "time"]:
        """The rates themselves."""
        return jnp.exp(self.log_rates(counts, context))

    def resized(self, slots: int) -> "Response":
        """One label's, with so many slots for windows."""
        weights, clips, damped = (pad(field[:slots], slots, 0) for field in self[1:4])
        return self._replace(weights=weights, clips=clips, damped=damped)


def log2(values: Array) -> Array:
    """`log2`, by float32's `log` and a step of Newton's method: a CPU vectorises no other."""
    rough = jnp.log(values.astype(jnp.float32)).astype(values.dtype)
    if values.dtype == jnp.float32:
        return rough / math.log(2)
    return (rough + (values * jnp.exp(-rough) - 1)) / math.log(2)


def coefficients(weights: Array, additive: Array) -> Float[Array, "2 *window"]:
    """What each window's value adds to the sum of excitations, and to the log rate."""
    adds = additive & (weights > 0)
    return jnp.stack([jnp.expm1(jnp.where(adds, weights, 0)), jnp.where(adds, 0, weights)])


def linearise(
    weights: Float[Array, "window"], additive: Array, values: Float[Array, "window time"]
) -> tuple[Float[Array, "time"], Float[Array, "1+window time"]]:
    """The windows' log factor, and its derivatives in the bias and the weights."""
    added, logs = (coefficients(weights, additive)[..., None] * values[None]).sum(axis=1)
    adds = (additive & (weights > 0))[:, None]
    slopes = values * jnp.where(adds, jnp.exp(weights)[:, None] / (1 + added[None]), 1)
    return jnp.log1p(added) + logs, jnp.pad(slopes, ((1, 0), (0, 0)), constant_values=1)
