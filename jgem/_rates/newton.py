"""Newton's method with backtracking, for an objective that takes a pass over the data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Float, Int

from jgem._pytree import Array

_LONGEST_STEP = 3.0  # of a parameter, where the curvature vanishes


class Ascent(NamedTuple):
    """The best point so far."""

    point: Float[Array, "parameter"]
    value: Float[Array, ""]
    step: Float[Array, "parameter"]  # the next to try
    promise: Float[Array, ""]  # what it should gain
    extras: Any  # whatever else was worked out at the point
    passes: Int[Array, ""]


def damped(information: Array, gradient: Array) -> Float[Array, "parameter parameter"]:
    """The information, raised where a step would otherwise be too long (Levenberg-Marquardt)."""
    rounding = 64 * jnp.finfo(gradient.dtype).eps * jnp.diagonal(information)
    return information + jnp.diag(jnp.abs(gradient) / _LONGEST_STEP + rounding)


def newton_step(information: Array, gradient: Array) -> tuple[Array, Array]:
    """The step to the peak of the quadratic model, and the gain there."""
    factor = jax.scipy.linalg.cho_factor(damped(information, gradient))
    step = jax.scipy.linalg.cho_solve(factor, gradient)
    return step, (step * gradient).sum() / 2


def maximise(
    evaluate: Callable[[Array], tuple[Array, Array, Array, Any]],
    start: Float[Array, "parameter"],
    enough: Array | float,
    most_passes: int,
    target: Array | float = -jnp.inf,
) -> Ascent:
    """Climb until a step promises less than `enough`, or `target` is out of reach.

    `evaluate` gives a point's value, the next step from it, that step's promise, and any extras.
    """
    evaluate = jax.jit(evaluate)  # so that it is traced once

    def advance(state: Ascent) -> Ascent:
        trial, passes = state.point + state.step, state.passes + 1
        value, step, promise, extras = evaluate(trial)
        there = Ascent(trial, value, step, promise, extras, passes)
        shorter = state._replace(step=state.step / 3, promise=state.promise / 2, passes=passes)
        improves = (there.value > state.value) & jnp.isfinite(there.promise)
        return jax.tree.map(lambda *both: jnp.where(improves, *both), there, shorter)

    def unfinished(state: Ascent) -> Array:
        hopeful = (state.passes == 0) | (state.value + 4 * state.promise > target)
        return hopeful & (state.promise > enough) & (state.passes < most_passes)

    extras = jax.tree.map(jnp.zeros_like, jax.eval_shape(evaluate, start)[-1])
    infinity = jnp.full((), jnp.inf, start.dtype)
    first = Ascent(start, -infinity, jnp.zeros_like(start), infinity, extras, jnp.int32(0))
    return jax.lax.while_loop(unfinished, advance, first)
