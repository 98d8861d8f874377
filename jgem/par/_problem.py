"""Counts as a regression with a response a node, solved on the host, under `jit` or on a mesh."""

import functools
import math
import os
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Float, Int

from jgem._host import on_all_cores, to_numpy
from jgem._poisson import Penalty, Solution
from jgem._poisson.low_rank import nuclear_norm, solve_low_rank
from jgem._poisson.many import conclude, finish_paths, start_paths
from jgem._poisson.shared import Responses, SharedDesign, share
from jgem._poisson.together import take
from jgem._pytree import Array
from jgem._status import Status
from jgem.par._counts import Counts
from jgem.par._history import design_matrix


class Goal(NamedTuple):
    """What to minimise, and when to stop."""

    penalty: Penalty
    strengths: Float[Array, "penalty"]
    tolerance: Float[Array, ""]
    max_iterations: Int[Array, ""]


@functools.partial(jax.jit, static_argnames=("lags", "dtype"))
def prepare(
    counts: Counts, decay: Array, clip: Array, lags: int, dtype: jnp.dtype
) -> tuple[SharedDesign, Responses]:
    """The design that all nodes share, and what each node's likelihood needs of its counts."""
    design = share(design_matrix(counts, decay, clip, lags, dtype), counts.scored.astype(dtype))
    return design, design.summarise(counts.values)


def solve_on_host(counts: Counts, decay: Array, clip: Array, lags: int, goal: Goal) -> Solution:
    """Solve on all cores, inside `full_precision`. Products are in float32 where that is enough."""
    design, responses = prepare(counts, decay, clip, lags, np.dtype(np.float32))
    if not np.asarray(_largest_margin(design, responses)) <= goal.tolerance / 2:
        del design
        design, responses = prepare(counts, decay, clip, lags, np.dtype(np.float64))
    nodes, responses = counts.shape[1], to_numpy(responses)
    groups = _deal(nodes, min(os.cpu_count() or 1, nodes) if jax.default_backend() == "cpu" else 1)

    def own_goal(chosen: np.ndarray) -> Goal:
        return goal._replace(penalty=take(goal.penalty, chosen))

    def start(chosen: np.ndarray) -> Solution:
        return _start(design, take(responses, chosen), *own_goal(chosen))

    def finish(item: tuple[np.ndarray, Solution]) -> Solution:
        chosen, solution = item
        own = take(responses, chosen), counts.values[:, chosen]
        return _finish(design, *own, *own_goal(chosen), solution)

    parts = list(on_all_cores(start, groups))
    if any((part.status == Status.MAX_ITERATIONS).any() for part in parts):
        if design.columns.dtype != np.float64:
            design, responses = prepare(counts, decay, clip, lags, np.dtype(np.float64))
            responses = to_numpy(responses)
        parts = list(on_all_cores(finish, zip(groups, parts, strict=True)))
    return jax.tree.map(lambda *pieces: np.concatenate(pieces, axis=1)[:, :nodes], *parts)


@functools.partial(jax.jit, static_argnames=("lags", "dtype", "mesh"))
def solve_compiled(
    counts: Counts,
    decay: Array,
    clip: Array,
    lags: int,
    goal: Goal,
    dtype: jnp.dtype,
    mesh: Mesh | None,
) -> Solution:
    """Solve in one program. On a mesh, each device has the design and some of the nodes."""
    goal = goal._replace(penalty=goal.penalty.astype(dtype), strengths=goal.strengths.astype(dtype))
    design, responses = prepare(counts, decay, clip, lags, dtype)

    def run(design: SharedDesign, responses: Responses, values: Array, goal: Goal) -> Solution:
        solution = start_paths(design, responses, *goal)
        return finish_paths(design, responses, values, *goal, solution)

    if mesh is None:
        return run(design, responses, counts.values, goal)

    def run_part(chosen: Array, shared: tuple) -> Solution:
        design, responses, values, goal = shared
        goal = goal._replace(penalty=take(goal.penalty, chosen))
        return run(design, take(responses, chosen), values[:, chosen], goal)

    mesh = Mesh(mesh.devices.ravel(), ("node",))
    # The loops' lengths differ from device to device, and no value passes between them.
    solution = jax.shard_map(
        run_part,
        mesh=mesh,
        in_specs=(PartitionSpec("node"), PartitionSpec()),
        out_specs=PartitionSpec(None, "node"),
        check_vma=False,
    )(_deal(counts.shape[1], mesh.size).ravel(), (design, responses, counts.values, goal))
    return jax.tree.map(lambda leaf: leaf[:, : counts.shape[1]], solution)


@functools.partial(jax.jit, static_argnames=("lags", "dtype"))
def solve_nuclear(
    counts: Counts, decay: Array, clip: Array, lags: int, goal: Goal, dtype: jnp.dtype
) -> Solution:
    """Solve with the nuclear norm in place of the lasso. The nodes share its value evenly."""
    design, responses = prepare(counts, decay, clip, lags, dtype)
    penalty, strengths = goal.penalty.astype(dtype), goal.strengths.astype(dtype)
    penalised = penalty.l1 > 0
    trail = solve_low_rank(design, responses, penalised, penalty.ridge, strengths, *goal[2:])
    weights = trail.point.weights
    norms = strengths * nuclear_norm(weights * penalised) / counts.shape[1]
    return conclude(design, responses, trail, penalty.scaled(0).value(weights) + norms[:, None])


def _deal(nodes: int, hands: int) -> Int[np.ndarray, "hand node"]:
    """Equal runs of nodes, so that all share a compilation. The last node fills any spare room."""
    return np.minimum(np.arange(math.ceil(nodes / hands) * hands), nodes - 1).reshape(hands, -1)


@jax.jit
def _largest_margin(design: SharedDesign, responses: Responses) -> Float[Array, ""]:
    return design.margins(responses).max()


_start = jax.jit(start_paths)
_finish = jax.jit(finish_paths)
