"""What the model remembers: each node's recent clipped counts, the oldest as a decaying sum."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Real

from jgem._host import namespace
from jgem._poisson.likelihood import product
from jgem._poisson.shared import chunk_count
from jgem._pytree import Array
from jgem.par._counts import Counts

_BLOCK = 16  # bins whose decayed sums come from one small matrix
_FORGOTTEN = 2.0**-60  # the share of an effect that is lost in rounding


class Dynamics(NamedTuple):
    """A model's numbers, without its names, in the form that kernels take."""

    weights: Float[Array, "child parent lag"]
    bias: Float[Array, "child"]
    covariate_weights: Float[Array, "child covariate"]
    decay: Float[Array, ""]
    clip: Float[Array, ""]

    def blank(self) -> Float[Array, "parent lag"]:
        """The memory at the start of a sequence."""
        return jnp.zeros(self.weights.shape[1:], self.weights.dtype)

    def drive(self, memory: Float[Array, "*time parent lag"]) -> Float[Array, "*time child"]:
        """The past's part of the log rates."""
        flat = memory.reshape(*memory.shape[:-2], -1)
        return product(flat, self.weights.reshape(len(self.weights), -1).T)


def reach(decay: Float[Array, ""], lags: int) -> Float[Array, ""]:
    """The bins after which an event's effect is lost in rounding."""
    xp = namespace(decay)
    return lags + 1 + math.log(_FORGOTTEN) / xp.log(xp.maximum(decay, _FORGOTTEN))


def remember(
    memory: Float[Array, "node lag"], counts: Real[Array, "node"], decay: Array, clip: Array
) -> Float[Array, "node lag"]:
    """The memory one bin later."""
    newest = jnp.minimum(counts.astype(memory.dtype), clip.astype(memory.dtype))
    shifted = jnp.concatenate([newest[:, None], memory[:, :-1]], axis=1)
    return shifted.at[:, -1].add(decay.astype(memory.dtype) * memory[:, -1])


def memories(
    first: Float[Array, "node lag"],
    counts: Real[Array, "time node"],
    fresh: Bool[Array, "time"],
    decay: Float[Array, ""],
    clip: Float[Array, ""],
) -> Float[Array, "time node lag"]:
    """The memory before each bin, as `remember` would give it, without a step for each."""
    dtype, lags = first.dtype, first.shape[1]
    series, layers = jnp.minimum(counts.astype(dtype), clip.astype(dtype)), []
    for lag in range(lags):
        series = jnp.concatenate([first[None, :, lag], series[:-1]])
        series = jnp.where(fresh[:, None], 0, series)
        layers.append(series)
    layers[-1] = _decayed_sums(series, fresh, decay.astype(dtype))
    return jnp.stack(layers, axis=-1)


def design_columns(
    counts: Counts, decay: Array, clip: Array, lags: int, dtype: jnp.dtype
) -> Float[Array, "feature time"]:
    """Each bin's features: the lags of the first parent, of the second, ..., then covariates."""

    def write(columns: Array, start: Array, _: Counts, rows: Array) -> Array:
        return jax.lax.dynamic_update_slice_in_dim(columns, rows.T, start, 1)

    blank = jnp.zeros((counts.shape[1] * lags + counts.covariates.shape[1], len(counts)), dtype)
    return _fold_design(counts, decay, clip, lags, write, blank)


def total_losses(
    counts: Counts,
    decay: Array,
    clip: Array,
    lags: int,
    weights: Float[Array, "model child feature"],
    bias: Float[Array, "model child"],
) -> Float[Array, "model child"]:
    """`sum(exposure * exp(eta) - count * eta)` over the scored bins."""

    def add(totals: Array, _: Array, chunk: Counts, rows: Array) -> Array:
        exposure = chunk.scored.astype(rows.dtype)[:, None]

        def loss(parameters: tuple[Array, Array]) -> Array:
            eta = jnp.where(exposure > 0, parameters[1] + product(rows, parameters[0].T), 0)
            return jnp.sum(exposure * jnp.exp(eta) - chunk.values.astype(eta.dtype) * eta, axis=0)

        return totals + jax.lax.map(loss, (weights, bias))

    return _fold_design(counts, decay, clip, lags, add, jnp.zeros_like(bias))


def _fold_design(
    counts: Counts,
    decay: Array,
    clip: Array,
    lags: int,
    visit: Callable[[Array, Array, Counts, Float[Array, "time feature"]], Array],
    initial: Array,
) -> Array:
    """Visit a few chunks in turn: each one's first bin, counts and rows of the design."""
    (bins, nodes), dtype = counts.shape, initial.dtype
    size = bins // chunk_count(bins, max(nodes * lags + counts.covariates.shape[1], _BLOCK))

    def advance(state: tuple[Array, Array], start: Array) -> tuple[tuple[Array, Array], None]:
        result, first = state
        chunk = counts.along_time(lambda array: jax.lax.dynamic_slice_in_dim(array, start, size))
        memory = memories(first, chunk.values, chunk.fresh, decay, clip)
        rows = jnp.concatenate([memory.reshape(size, -1), chunk.covariates.astype(dtype)], axis=1)
        following = remember(memory[-1], chunk.values[-1], decay, clip)
        return (visit(result, start, chunk, rows), following), None

    starts = jnp.arange(0, bins, size, dtype=jnp.int32)
    return jax.lax.scan(advance, (initial, jnp.zeros((nodes, lags), dtype)), starts)[0][0]


def _decayed_sums(
    terms: Float[Array, "time node"], fresh: Bool[Array, "time"], decay: Float[Array, ""]
) -> Float[Array, "time node"]:
    """Solve `s[t] = decay s[t - 1] + terms[t]`, restarting where fresh, with no step for each bin.

    Within a block the sums are a matrix product. The blocks' ends obey the same recurrence.
    """
    length, nodes = terms.shape
    spare = -length % _BLOCK
    terms = jnp.pad(terms, [(0, spare), (0, 0)]).reshape(-1, _BLOCK, nodes)
    restarts = jnp.cumsum(jnp.pad(fresh, (0, spare)).reshape(-1, _BLOCK), axis=1, dtype=jnp.int32)
    powers = jnp.stack([decay**power for power in range(_BLOCK + 1)])
    lags = np.subtract.outer(np.arange(_BLOCK), np.arange(_BLOCK), dtype=np.int32)
    reaches = (lags >= 0) & (restarts[:, :, None] == restarts[:, None, :])
    sums = product(jnp.where(reaches, powers[abs(lags)], 0), terms)
    if length > _BLOCK:
        ends = _decayed_sums(sums[:, -1], restarts[:, -1] > 0, powers[-1])
        inflow = jnp.pad(ends[:-1], [(1, 0), (0, 0)])
        sums += jnp.where(restarts == 0, powers[1:], 0)[:, :, None] * inflow[:, None]
    return sums.reshape(-1, nodes)[:length]
