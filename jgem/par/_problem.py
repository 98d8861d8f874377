"""Counts as a regression with a response a node, solved on the host, under `jit` or on a mesh."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Float, Int

from jgem._host import count_cores, on_all_cores, to_numpy
from jgem._mesh.devices import AXIS, SPLIT, WHOLE, replicated
from jgem._poisson import Penalty, Solution
from jgem._poisson.low_rank import nuclear_norm, solve_low_rank
from jgem._poisson.many import conclude, finish_paths, start_paths
from jgem._poisson.shared import Responses, SharedDesign, share, take
from jgem._pytree import Array
from jgem._status import Status
from jgem.par._counts import Counts
from jgem.par._history import design_columns

_LEAST_NODES = 8  # for a core: with fewer, a product waits on memory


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
    """Solves on all cores or on a mesh, with products in float32 where that is enough.

    Use it inside `full_precision`.
    """

    def __init__(
        self, counts: Counts, decay: Array, clip: Array, lags: int, tolerance: float
    ) -> None:
        self._counts, self._settings = counts, (decay, clip, lags)
        self._prepare(np.float32)
        if not np.asarray(_largest_margin(self.design, self.responses)) <= tolerance / 2:
            self._prepare(np.float64)

    def sketch(self, goal: Goal, mesh: Mesh | None = None) -> Solution:
        """Follow the path for every node with cheap steps only, which may leave a few short."""
        return self._spread(_start, mesh, goal)

    def solve(self, goal: Goal, mesh: Mesh | None = None) -> Solution:
        """Follow the path for every node, to the tolerance."""
        solution = self.sketch(goal, mesh)
        if (solution.status == Status.MAX_ITERATIONS).any():
            if self.design.columns.dtype != np.float64:
                self._prepare(np.float64)
            solution = self._spread(_finish, mesh, goal, self._counts.values, solution)
        return solution

    def _prepare(self, dtype: type) -> None:
        self.design: Any = None  # a design is large, so the old one goes first
        self.design, self.responses = prepare(self._counts, *self._settings, np.dtype(dtype))

    def _spread(self, work: Callable[..., Solution], mesh: Mesh | None, *rest: Any) -> Solution:
        nodes, shared = self._counts.shape[1], (self.design, self.responses, *rest)
        if mesh is not None or jax.default_backend() != "cpu":
            parts = [to_numpy(_on_devices(work, nodes, mesh, *shared))]
        else:
            groups = _deal(nodes, min(count_cores(), math.ceil(nodes / _LEAST_NODES)))
            parts = list(on_all_cores(lambda chosen: _on_core(work, chosen, *shared), groups))

        def join(*pieces: np.ndarray) -> np.ndarray:
            dtype = np.float64 if pieces[0].dtype.kind == "f" else None
            return np.concatenate(pieces, axis=1, dtype=dtype)[:, :nodes]

        return jax.tree.map(join, *parts)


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
    """Solve in one program, and in one precision."""
    goal = goal._replace(penalty=goal.penalty.astype(dtype), strengths=goal.strengths.astype(dtype))
    nodes, shared = counts.shape[1], (*prepare(counts, decay, clip, lags, dtype), goal)
    solution = _on_devices(_start, nodes, mesh, *shared)
    return _on_devices(_finish, nodes, mesh, *shared, counts.values, solution)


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


def _start(chosen: Array, design: SharedDesign, responses: Responses, goal: Goal) -> Solution:
    return start_paths(design, take(responses, chosen), *goal.of(chosen))


def _finish(
    chosen: Array,
    design: SharedDesign,
    responses: Responses,
    goal: Goal,
    values: Array,
    solution: Solution,
) -> Solution:
    values, solution = jax.tree.map(lambda leaf: leaf[:, chosen], (values, solution))
    return finish_paths(design, take(responses, chosen), values, *goal.of(chosen), solution)


@jax.jit(static_argnums=0)
def _on_core(work: Callable[..., Solution], chosen: Array, *shared: Any) -> Solution:
    return work(chosen, *shared)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _on_devices(
    work: Callable[..., Solution], nodes: int, mesh: Mesh | None, *shared: Any
) -> Solution:
    """Each device has all that is shared, works on some of the nodes, and gets the whole result."""
    if mesh is None:
        return work(slice(None), *shared)
    # The loops' lengths differ from device to device, and no value passes between them.
    solution = jax.shard_map(
        lambda chosen, shared: work(chosen, *shared),
        mesh=mesh,
        in_specs=(SPLIT, WHOLE),
        out_specs=PartitionSpec(None, AXIS),
        check_vma=False,
    )(_deal(nodes, mesh.size).ravel(), shared)
    return replicated(jax.tree.map(lambda leaf: leaf[:, :nodes], solution), mesh)


def _deal(nodes: int, hands: int) -> Int[np.ndarray, "hand node"]:
    """Equal runs of nodes, so that all share a compilation. The last node fills any spare room."""
    places = np.arange(math.ceil(nodes / hands) * hands, dtype=np.int32)
    return np.minimum(places, nodes - 1).reshape(hands, -1)


@jax.jit
def _largest_margin(design: SharedDesign, responses: Responses) -> Float[Array, ""]:
    return design.margins(responses).max()
