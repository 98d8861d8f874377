"""Penalties on the weights: their values, proximal steps and optimality conditions."""

import dataclasses
import math
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from jgem._pytree import Array, pytree


@pytree
class Penalty:
    """`sum(l1 |w|) + sum(ridge w^2) / 2 + sum_g group_g ||w_g||`, with `lower <= w <= upper`.

    Every field broadcasts against the weights, whose last axis is the feature.

    Attributes:
        l1: The lasso's strength.
        ridge: The strength of the squared norm.
        lower: 0 for a weight that may not be negative, else minus infinity.
        upper: 0 for a weight that may not be positive, else infinity.
        group: The strength on each feature's group; the same for all features of a group.
        groups: Each feature's group, a number below the count of features; None for no groups.
    """

    l1: Float[Array, "*feature"] = 0.0
    ridge: Float[Array, "*feature"] = 0.0
    lower: Float[Array, "*feature"] = -math.inf
    upper: Float[Array, "*feature"] = math.inf
    group: Float[Array, "*feature"] = 0.0
    groups: Int[Array, "feature"] | None = None

    def astype(self, dtype: jnp.dtype) -> Self:
        """The same penalty in another precision."""
        fields = jax.tree.map(
            lambda field: jnp.asarray(field, dtype), dataclasses.replace(self, groups=None)
        )
        return dataclasses.replace(fields, groups=self.groups)

    def scaled(self, strength: Float[Array, "..."]) -> Self:
        """The same penalty with its lasso and group terms multiplied."""
        return dataclasses.replace(self, l1=self.l1 * strength, group=self.group * strength)

    def restricted(self, free: Bool[Array, "... feature"]) -> Self:
        """The same penalty, with all other weights held at zero."""
        lower, upper = jnp.where(free, self.lower, 0), jnp.where(free, self.upper, 0)
        return dataclasses.replace(self, lower=lower, upper=upper)

    def pooled(self, values: Float[Array, "... feature"]) -> Float[Array, "... feature"]:
        """The sum of the values over each feature's group."""
        if self.groups is None:
            return values
        return jnp.zeros_like(values).at[..., self.groups].add(values)[..., self.groups]

    def levelled(self, curvature: Float[Array, "... feature"]) -> Float[Array, "... feature"]:
        """Raise a diagonal curvature to one value a group, as `proximal` needs."""
        if self.groups is None:
            return curvature
        return jnp.zeros_like(curvature).at[..., self.groups].max(curvature)[..., self.groups]

    def norms(self, weights: Float[Array, "... feature"]) -> Float[Array, "... feature"]:
        """The norm of each feature's group, with a finite derivative at zero."""
        squares = self.pooled(weights**2)
        return jnp.where(squares > 0, jnp.sqrt(jnp.where(squares > 0, squares, 1)), 0)

    def change(
        self, old: Float[Array, "... feature"], new: Float[Array, "... feature"]
    ) -> Float[Array, "..."]:
        """`value(new) - value(old)`, without the cancellation of a difference of sums."""
        squares = (new - old) * (new + old)
        terms = self.l1 * (jnp.abs(new) - jnp.abs(old)) + self.ridge * squares / 2
        if self.groups is not None:
            terms += self.group * ratio(squares, self.norms(new) + self.norms(old))
        return terms.sum(axis=-1)

    def value(self, weights: Float[Array, "... feature"]) -> Float[Array, "..."]:
        """The penalty of weights that respect the bounds."""
        return self.change(jnp.zeros_like(weights), weights)

    def proximal(
        self, target: Float[Array, "... feature"], curvature: Float[Array, "... feature"]
    ) -> Float[Array, "... feature"]:
        """Minimise `curvature (w - target)^2 / 2` plus the penalty."""
        return self._shrink(curvature * target) / (curvature + self.ridge)

    def slope(self, weights: Float[Array, "... feature"]) -> Float[Array, "... feature"]:
        """The penalty's derivative in each weight that is not zero."""
        slope = self.l1 * jnp.sign(weights) + self.ridge * weights
        if self.groups is not None:
            slope += self.group * ratio(weights, self.norms(weights))
        return slope

    def violations(
        self, weights: Float[Array, "... feature"], gradient: Float[Array, "... feature"]
    ) -> Float[Array, "... feature"]:
        """The size of each entry of the objective's least subgradient: the KKT violation."""
        at_zero = self._threshold(-gradient)
        if self.groups is not None:
            at_zero = jnp.where(self.norms(weights) > 0, at_zero, self._shrink(-gradient))
        return jnp.abs(jnp.where(weights == 0, at_zero, gradient + self.slope(weights)))

    def _threshold(self, pull: Float[Array, "... feature"]) -> Float[Array, "... feature"]:
        return jnp.clip(pull - jnp.clip(pull, -self.l1, self.l1), self.lower, self.upper)

    def _shrink(self, pull: Float[Array, "... feature"]) -> Float[Array, "... feature"]:
        pull = self._threshold(pull)
        if self.groups is None:
            return pull
        return pull * jnp.maximum(1 - ratio(self.group, self.norms(pull)), 0)


def ratio(top: Array, bottom: Array) -> Array:
    """`top / bottom`, and 0 where `bottom` is 0."""
    return jnp.where(bottom != 0, top / jnp.where(bottom != 0, bottom, 1), 0)
