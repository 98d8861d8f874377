"""Many responses with one design: quasi-Newton steps for all, then Newton's for any left over."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Float, Int, Real

from jgem._poisson.likelihood import NO_EVENTS, product
from jgem._poisson.newton import Solution, solve
from jgem._poisson.penalty import Penalty
from jgem._poisson.shared import Responses, SharedDesign, take
from jgem._poisson.together import Trail, solve_together
from jgem._pytree import Array
from jgem._status import Status


def start_paths(
    design: SharedDesign,
    responses: Responses,
    penalty: Penalty,
    strengths: Float[Array, "penalty"],
    tolerance: Float[Array, ""],
    max_iterations: Int[Array, ""],
) -> Solution:
    """Minimise each response's mean loss plus `penalty.scaled(strength)`, for each strength.

    The solution's leading axes are [penalty, response]. Where its status is `MAX_ITERATIONS`,
    `finish_paths` carries on.
    """
    dtype = design.columns.dtype
    penalty = penalty.astype(dtype).restricted(design.variance > 0)
    narrow = strengths.astype(dtype), jnp.asarray(tolerance, dtype)
    trail = solve_together(design, responses, penalty, *narrow, max_iterations)
    # One penalty at a time, because a whole path's temporaries would not stay in the cache.
    values = jax.lax.map(lambda at: penalty.scaled(at[0]).value(at[1]), (narrow[0], trail.weights))
    return conclude(design, responses, trail, values.astype(strengths.dtype))


def conclude(
    design: SharedDesign,
    responses: Responses,
    trail: Trail,
    penalties: Float[Array, "penalty response"],
) -> Solution:
    """Restore the biases, in the penalties' precision: if that is wider, it adds no rounding."""
    dtype = penalties.dtype
    weights, level = trail.weights, trail.level[..., 0].astype(dtype)
    rates = responses.rates[:, 0].astype(dtype)
    expected = jnp.maximum(rates, NO_EVENTS)
    centred_bias = jnp.log(expected) - level
    matched = jax.lax.map(lambda each: jnp.sum(each * responses.moments, axis=1), weights)
    loss = expected - rates * centred_bias - matched
    bias = centred_bias - product(weights, design.centre).astype(dtype)
    status = jnp.where(trail.solved[..., 0], jnp.int32(Status.OK), jnp.int32(Status.MAX_ITERATIONS))
    status = jnp.where(jnp.isfinite(loss), status, jnp.int32(Status.BAD_VALUES))
    violation, iterations = trail.violation[..., 0].astype(dtype), trail.iterations[..., 0]
    return Solution(weights, bias, loss, penalties, violation, iterations, status)


def finish_paths(
    design: SharedDesign,
    responses: Responses,
    counts: Real[Array, "row response"],
    penalty: Penalty,
    strengths: Float[Array, "penalty"],
    tolerance: Float[Array, ""],
    max_iterations: Int[Array, ""],
    solution: Solution,
) -> Solution:
    """Take over, one at a time, wherever `start_paths` ran out of patience."""
    solution = dataclasses.replace(solution, weights=solution.weights.astype(design.columns.dtype))
    tolerances = design.tolerances(responses, jnp.asarray(tolerance, design.columns.dtype))

    def finish_one(state: tuple[Solution, Array]) -> tuple[Solution, Array]:
        solution, pending = state
        at = place, response = jnp.divmod(jnp.argmax(pending), pending.shape[1])
        # A finished neighbour on the path is a better start than a point that was given up.
        start = solution.weights[jnp.maximum(place - 1, 0), response]
        found = solve(
            design.columns.T,
            counts[:, response].astype(design.columns.dtype) / design.duration,
            design.shares,
            take(penalty, response).scaled(strengths[place]),
            start,
            tolerance=tolerances[response],
            max_iterations=max_iterations,
        )
        # More than the caller's tolerance may have been asked for, and missed.
        met = (found.violation <= tolerance) & (found.status != Status.BAD_VALUES)
        found = dataclasses.replace(
            found,
            bias=found.bias - product(found.weights, design.centre),
            iterations=found.iterations + solution.iterations[at],
            status=jnp.where(met, jnp.int32(Status.OK), found.status),
        )
        solution = jax.tree.map(lambda whole, part: whole.at[at].set(part), solution, found)
        return solution, pending.at[at].set(False)

    pending = solution.status == Status.MAX_ITERATIONS
    return jax.lax.while_loop(lambda state: state[1].any(), finish_one, (solution, pending))[0]
