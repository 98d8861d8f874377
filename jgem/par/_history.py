"""What the model remembers: each node's recent clipped counts, the oldest as a decaying sum."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Real

from jgem._poisson.likelihood import product
from jgem._poisson.shared import chunk_count
from jgem._pytree import Array
from jgem.par._counts import Counts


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
    layers[-1] = _decayed_sums(series, jnp.where(fresh, 0, decay.astype(dtype)))
    return jnp.stack(layers, axis=-1)


def design_columns(
    counts: Counts, decay: Array, clip: Array, lags: int, dtype: jnp.dtype
) -> Float[Array, "feature time"]:
    """Each bin's features: the lags of the first parent, of the second, ..., then covariates."""
    bins, nodes = counts.shape
    features = nodes * lags + counts.covariates.shape[1]
    size = bins // chunk_count(bins, features)

    def add_chunk(index: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        columns, first = state
        values, fresh, covariates = (
            jax.lax.dynamic_slice_in_dim(array, index * size, size)
            for array in (counts.values, counts.fresh, counts.covariates)
        )
        memory = memories(first, values, fresh, decay, clip)
        rows = jnp.concatenate([memory.reshape(size, -1), covariates.astype(dtype)], axis=1)
        columns = jax.lax.dynamic_update_slice_in_dim(columns, rows.T, index * size, 1)
        return columns, remember(memory[-1], values[-1], decay, clip)

    blank = jnp.zeros((features, bins), dtype), jnp.zeros((nodes, lags), dtype)
    return jax.lax.fori_loop(0, bins // size, add_chunk, blank)[0]


def total_loss(counts: Counts, eta: Float[Array, "time node"]) -> Float[Array, ""]:
    """`sum(exposure * exp(eta) - count * eta)` over the scored bins."""
    exposure = counts.scored.astype(eta.dtype)[:, None]
    eta = jnp.where(exposure > 0, eta, 0)
    return jnp.sum(exposure * jnp.exp(eta) - counts.values.astype(eta.dtype) * eta)


def _decayed_sums(terms: Float[Array, "time node"], kept: Float[Array, "time"]) -> Array:
    """Solve `s[t] = kept[t] s[t - 1] + terms[t]` in blocks, so with 2 sqrt(time) steps in turn."""
    length = len(terms)
    size = math.isqrt(length - 1) + 1
    spare = -length % size
    terms = jnp.pad(terms, [(0, spare), (0, 0)]).reshape(-1, size, terms.shape[1]).swapaxes(0, 1)
    kept = jnp.pad(kept, (0, spare)).reshape(-1, size).T[..., None]

    def add(total: Array, item: tuple[Array, Array]) -> tuple[Array, Array]:
        total = item[0] * total + item[1]
        return total, total

    # Each block's own sum, then what flows into each block, then the sums with that inflow.
    own = jax.lax.scan(add, jnp.zeros_like(terms[0]), (kept, terms))[0]
    ends = jax.lax.scan(add, jnp.zeros_like(own[0]), (kept.prod(axis=0), own))[1]
    inflow = jnp.concatenate([jnp.zeros_like(ends[:1]), ends[:-1]])
    sums = jax.lax.scan(add, inflow, (kept, terms))[1]
    return sums.swapaxes(0, 1).reshape(length + spare, -1)[:length]
