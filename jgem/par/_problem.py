"""Counts as a regression with a response a node, solved on the host, under `jit` or on a mesh."""

import functools
import math
import os
from typing import Any, NamedTuple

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
from jgem.par._history import design_columns


class Goal(NamedTuple):
    """What to minimise, and when to stop."""

    penalty: Penalty
    strengths: Float[Array, "penalty"]
    tolerance: Float[Array, ""]
    max_iterations: Int[Array, ""]

    def of(self, nodes: Int[Array, "chosen"]) -> "Goal":
        """The goal of some nodes."""
        return self._replace(penalty=take(self.penalty, nodes))


@functools.partial(jax.jit, static_argnames=("lags", "dtype"))
def prepare(
    counts: Counts, decay: Array, clip: Array, lags: int, dtype: jnp.dtype
) -> tuple[SharedDesign, Responses]:
    """The design that all nodes share, and what each node's likelihood needs of its counts."""
    columns = design_columns(counts, decay, clip, lags, dtype)
    return share(columns, counts.values, counts.scored.astype(dtype))


class HostProblem:
    """Solves on all cores, inside `full_precision`, with products in float32 where that is enough."""

    def __init__(
        self, counts: Counts, decay: Array, clip: Array, lags: int, tolerance: float
    ) -> None:
        self._counts, self._settings = counts, (decay, clip, lags)
        self._prepare(np.float32)
        if not np.asarray(_largest_margin(self.design, self.responses)) <= tolerance / 2:
            self._prepare(np.float64)

    def solve(self, goal: Goal) -> Solution:
        """Follow the path for every node."""
        nodes = self._counts.shape[1]
        groups = _deal(
            nodes, min(os.cpu_count() or 1, nodes) if jax.default_backend() == "cpu" else 1
        )

        def start(chosen: np.ndarray) -> Solution:
            return _start(self.design, take(self.responses, chosen), *goal.of(chosen))

        def finish(item: tuple[np.ndarray, Solution]) -> Solution:
            chosen, solution = item
            own = take(self.responses, chosen), self._counts.values[:, chosen]
            return _finish(self.design, *own, *goal.of(chosen), solution)

        parts = list(on_all_cores(start, groups))
        if any((part.status == Status.MAX_ITERATIONS).any() for part in parts):
            if self.design.columns.dtype != np.float64:
                self._prepare(np.float64)
            parts = list(on_all_cores(finish, zip(groups, parts, strict=True)))

        def join(*pieces: np.ndarray) -> np.ndarray:
            dtype = np.float64 if pieces[0].dtype.kind == "f" else None
            return np.concatenate(pieces, axis=1, dtype=dtype)[:, :nodes]

        return jax.tree.map(join, *parts)

    def _prepare(self, dtype: type) -> None:
        self.design: Any = None  # a design is large, so the old one goes first
        self.design, responses = prepare(self._counts, *self._settings, np.dtype(dtype))
        self.responses = to_numpy(responses)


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
        return run(design, take(responses, chosen), values[:, chosen], goal.of(chosen))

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
    weights = trail.weights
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
