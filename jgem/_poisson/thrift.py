"""Gradients for less than two full products, when few responses or few weights are at work."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from jgem._poisson.likelihood import product
from jgem._poisson.shared import Point, Responses, SharedDesign, take
from jgem._pytree import Array

_LARGE = (48, 4096)  # the features and rows from which a saving outweighs its bookkeeping
_FEW_WEIGHTS = 10
_FEW_RESPONSES = 8


class Evaluation(NamedTuple):
    """A point, for whom it holds, and whether its gradient is exact outside the support too."""

    point: Point
    holds: Bool[Array, "response 1"]
    whole: Bool[Array, ""]


def evaluate(
    design: SharedDesign,
    responses: Responses,
    guess: Point,
    support: Bool[Array, "response feature"],
    going: Bool[Array, "response 1"],
    near: Bool[Array, "response 1"],
) -> Evaluation:
    """The gradient at `guess.weights`, which are zero outside the `support`, for those `going`.

    If most have few weights they go first, while the others wait. Until they are `near` their
    optimum, the gradient on their support is enough, and the rest stays as guessed.
    """

    def densely() -> Evaluation:
        return Evaluation(design.evaluate(responses, guess.weights), going, jnp.bool_(True))

    if any(size < least for size, least in zip(design.columns.shape, _LARGE, strict=True)):
        return densely()

    sizes = support.sum(axis=1, keepdims=True, dtype=jnp.int32)
    sparse = going & (sizes <= _FEW_WEIGHTS)

    def sparsely() -> Evaluation:
        places = jax.lax.top_k(support.astype(jnp.float32), _FEW_WEIGHTS)[1]
        whole = jnp.all(near, where=sparse)
        chosen = sparse & (whole | ~near)
        point = _by_columns(design, responses, guess, places, (sizes * chosen)[:, 0], whole)
        return Evaluation(point, chosen, whole)

    def stragglers() -> Evaluation:
        chosen = jax.lax.top_k(going[:, 0].astype(jnp.float32), min(_FEW_RESPONSES, len(going)))[1]
        part = design.evaluate(*take((responses, guess.weights), chosen))
        point = jax.tree.map(lambda whole, part: whole.at[chosen].set(part), guess, part)
        return Evaluation(point, going, jnp.bool_(True))

    way = jnp.where(going.sum() <= _FEW_RESPONSES, 2, 2 * sparse.sum() > going.sum())
    # An accelerator does the full products sooner than a loop over the responses.
    return jax.lax.platform_dependent(
        cpu=lambda: jax.lax.switch(way, [densely, sparsely, stragglers]), default=densely
    )


def _by_columns(
    design: SharedDesign,
    responses: Responses,
    guess: Point,
    places: Int[Array, "response few"],
    sizes: Int[Array, "response"],
    whole: Bool[Array, ""],
) -> Point:
    """Read only the columns at each response's first `sizes` places, unless `whole` needs all."""
    at = jnp.arange(len(places), dtype=jnp.int32)[:, None], places

    def relative_rates(values: Array, own: Array, size: Array) -> Float[Array, "row"]:
        def add(slot: Array, drive: Array) -> Array:
            return drive + values[slot] * design.columns[own[slot]]

        drive = jax.lax.fori_loop(jnp.int32(0), size, add, jnp.zeros_like(design.shares))
        return jnp.exp(drive) * design.shares

    def tilted_sums(values: Array, own: Array, size: Array) -> tuple[Array, Array]:
        relative = relative_rates(values, own, size)

        def write(slot: Array, sums: Array) -> Array:
            return sums.at[slot].set(product(design.columns[own[slot]], relative))

        sums = jax.lax.fori_loop(jnp.int32(0), size, write, jnp.zeros_like(values))
        return sums, relative.sum(keepdims=True)

    def everywhere(rows: tuple[Array, ...]) -> Point:
        relative = jax.lax.map(lambda row: relative_rates(*row), rows)
        return design.point(responses, guess.weights, relative)

    def within(rows: tuple[Array, ...]) -> Point:
        sums, total = jax.lax.map(lambda row: tilted_sums(*row), rows)
        exact = sums * (responses.rates / total) - responses.moments[at]
        filled = jnp.arange(places.shape[1], dtype=jnp.int32) < sizes[:, None]
        gradient = guess.gradient.at[at].set(jnp.where(filled, exact, guess.gradient[at]))
        return Point(guess.weights, gradient, jnp.log(total))

    return jax.lax.cond(whole, everywhere, within, (guess.weights[at], places, sizes))
