"""Penalised maximum likelihood, for one penalty or along a path."""

from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jgem import _model
from jgem._errors import InputError
from jgem._host import is_traced, namespace, to_numpy, traceable
from jgem._mesh.devices import flat
from jgem._pytree import Array, pytree, static
from jgem._status import Status, raise_unless_ok
from jgem.par._counts import Counts, as_counts
from jgem.par._inputs import as_floats, as_memory, as_strengths, as_whole
from jgem.par._model import CLIP, DECAY, Model, weight_shape
from jgem.par._penalties import Options, unit_penalty
from jgem.par._problem import Goal, HostProblem, solve_compiled, solve_nuclear

MAX_ITERATIONS = 500


@pytree
class Fit(_model.Fit[Model]):
    """A fitted autoregression. Those of a path have a leading axis on every field.

    Attributes:
        penalty: The penalty's strength. From `learn`, it is the one that predicted best, in
            standard errors of each weight's gradient.
        violation: The largest KKT violation of any weight.
        iterations: The most steps that any node took.
        notes: What `learn` chose, a line each.
    """

    penalty: Float[Array, ""]
    violation: Float[Array, ""]
    iterations: Int[Array, ""]
    notes: tuple[str, ...] = static(default=())

    def remarks(self) -> list[str]:
        """The settings."""
        model = self.model
        clip = f"clip {float(model.clip):g}" if np.isfinite(model.clip) else "no clip"
        settings = f"bins of {float(model.width):g}, decay {float(model.decay):g}, {clip}"
        return [settings, *(self.notes or [f"penalty {float(self.penalty):.3g}"])]


def fit(
    counts: Any,
    penalty: Any,
    decay: Any = DECAY,
    clip: Any = CLIP,
    tolerance: Any = 1e-6,
    **options: Unpack[Options],
) -> Fit:
    """Minimise, for each node, `mean(rate - count * log(rate)) + penalty * sum(abs(weights))`.

    The bias is free and nothing is rescaled. It works under `jit` and `vmap`, in their precision,
    and then reports a failure in `status`.

    Args:
        counts: [time, node], or anything else that `as_counts` takes. The first row is history.
        penalty: The strength of the penalty.
        decay: The share of the memory that each bin keeps; 0 for plain or clipped PAR.
        clip: The most events of a bin that count; None for no clipping.
        tolerance: The largest KKT violation to accept.
        **options: Lags, covariates, other penalties and constraints: see `Options`.

    Raises:
        FitError: If the solver cannot reach the tolerance.

    Example:
        >>> leader = np.random.default_rng(0).poisson(1.0, 1000)
        >>> follower = np.random.default_rng(1).poisson(np.exp(0.4 * np.roll(leader, 1)))
        >>> fit(np.stack([leader, follower], 1), 0.15, decay=0).model.weights.round(1).tolist()
        [[0.0, 0.0], [0.3, 0.0]]
    """
    strengths = as_strengths(penalty, "penalty")[None]
    fits = path(counts, strengths, decay, clip, tolerance, **options)
    return jax.tree.map(lambda leaf: leaf[0], fits)


def path(
    counts: Any,
    penalties: Any,
    decay: Any = DECAY,
    clip: Any = CLIP,
    tolerance: Any = 1e-6,
    **options: Unpack[Options],
) -> Fit:
    """`fit` for each penalty, with a leading axis on every field.

    Each starts from the one before, so falling penalties are fastest. `largest_penalty` says where
    to begin, and `jgem.unstack` gives a list of ordinary fits.
    """
    counts = scorable(as_counts(counts, covariates=options.get("covariates")))
    strengths = as_strengths(penalties, "penalties", None)
    if strengths.ndim != 1 or not strengths.size:
        raise InputError(f"penalties must be a list of numbers, not of shape {strengths.shape}")
    lags = as_whole(options.get("lags", 1), "lags")
    goal = Goal(
        unit_penalty(options, counts.shape[1], lags, counts.covariates.shape[1]),
        strengths,
        as_floats(tolerance, "tolerance", (), "positive", lambda value: value > 0),
        np.int32(as_whole(options.get("max_iterations", MAX_ITERATIONS), "max_iterations")),
    )
    nuclear = options.get("norm") == "nuclear"
    mesh = None if (given := options.get("mesh")) is None else flat(given)
    fits = _solve(counts, *as_memory(decay, clip), lags, goal, nuclear, mesh)
    if not is_traced(fits):
        raise_unless_ok(fits.status if len(strengths) > 1 else fits.status[0])
    return fits


def scorable(counts: Counts) -> Counts:
    """Refuse counts that are all history."""
    if not is_traced(counts) and not counts.scored.any():
        raise InputError(
            "no bin can be scored: a trial's first is history, so it needs two or more"
        )
    return counts


@traceable
def _solve(
    counts: Counts, decay: Array, clip: Array, lags: int, goal: Goal, nuclear: bool, mesh: Any
) -> Fit:
    problem = counts.for_kernel(), decay, clip, lags, goal
    traced = is_traced(problem)
    follows = traced and np.issubdtype(counts.values.dtype, np.floating)
    dtype = jnp.result_type(counts.values.dtype, np.float32) if follows else jnp.result_type(float)
    if nuclear:
        solution = solve_nuclear(*problem, dtype)
    elif traced:
        solution = solve_compiled(*problem, dtype, mesh)
    else:
        solution = HostProblem(*problem[:-1], goal.tolerance).solve(goal, mesh)
    solution = solution if traced else to_numpy(solution)

    xp, nodes, length = namespace(solution), counts.shape[1], len(goal.strengths)

    def each(value: Array) -> Array:
        return xp.broadcast_to(xp.asarray(value, solution.bias.dtype), (length,))

    past = solution.weights[..., : nodes * lags].reshape(length, *weight_shape(nodes, lags))
    parameters = past, solution.bias, solution.weights[..., nodes * lags :]
    settings = each(decay), each(clip), each(counts.width)
    duration = counts.scored.sum(dtype=solution.loss.dtype)
    score = -duration * (solution.loss + solution.penalty).sum(axis=1)
    usable = (goal.strengths >= 0) & (decay >= 0) & (decay < 1) & (clip > 0) & (duration > 0)
    status = xp.where(usable, solution.status.max(axis=1), np.int32(Status.BAD_VALUES))
    return Fit(
        model=Model(*parameters, *settings, labels=counts.labels, lags=lags, dated=counts.dated),
        score=score - each(counts.events * xp.log(counts.width)),
        status=xp.where(counts.status == Status.OK, status, counts.status),
        penalty=each(goal.strengths),
        violation=solution.violation.max(axis=1),
        iterations=solution.iterations.max(axis=1),
    )
