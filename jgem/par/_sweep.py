"""The model's rates along a log of events.

The number of bins depends on the values, which `jit` does not know. So a loop of any length bins
one chunk after another, which also bounds the memory.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Float, Int

from jgem._host import bucket
from jgem._poisson.likelihood import product
from jgem._pytree import Array
from jgem.par._binning import Grid
from jgem.par._history import Dynamics, memories, reach, remember

T = TypeVar("T")

_LEAST_CELLS = 2**14  # in a chunk


class _Chunk(NamedTuple):
    first_row: Int[Array, ""]
    memory: Float[Array, "row node lag"]
    scored: Float[Array, "row node"]
    exposure: Float[Array, "row"]


@jax.custom_jvp
def _log_likelihoods(dynamics: Dynamics, grid: Grid) -> Float[Array, "node"]:
    return _score(dynamics, grid)[0]


@_log_likelihoods.defjvp
def _differentiate(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """A loop of unknown length cannot be run backwards, so the slopes are summed going forwards."""
    (dynamics, grid), (change, _) = primals, tangents

    def score(decay: Array, clip: Array) -> tuple[Array, tuple[Array, Array, Array]]:
        sums = _score(dynamics._replace(decay=decay, clip=clip), grid)
        return sums[0], sums

    (by_decay, by_clip), (total, by_weights, by_bias) = jax.jacfwd(score, (0, 1), has_aux=True)(
        dynamics.decay, dynamics.clip
    )
    slope = jnp.sum(by_weights * change.weights, axis=(1, 2)) + by_bias * change.bias
    return total, slope + by_decay * change.decay + by_clip * change.clip


@jax.jit
def log_likelihoods(dynamics: Dynamics, grid: Grid, width: Array) -> Float[Array, "node"]:
    """Each node's log-likelihood, with a bin's rate spread evenly over it."""
    events = jnp.zeros_like(dynamics.bias, jnp.int32)  # float32 stops counting at 2**24
    events = events.at[grid.codes].add(grid.scored.astype(jnp.int32), mode="drop")
    return _log_likelihoods(dynamics, grid) - events * jnp.log(width)


@jax.jit
def rates(
    dynamics: Dynamics,
    grid: Grid,
    width: Float[Array, ""],
    sequence: Int[Array, "time"],
    elapsed: Int[Array, "time"],
) -> Float[Array, "time child"]:
    """The rates, per unit of time, in the bin of each time."""
    bins = grid.locate(sequence, elapsed)
    # Past the last bin of the sweep, only the decay goes on.
    nearest = jnp.clip(bins, grid.lowest[sequence], _stops(dynamics, grid)[sequence] - 1)
    fading = dynamics.decay ** jnp.maximum(bins - nearest, 0).astype(dynamics.decay.dtype)
    rows = _origins(dynamics, grid)[sequence] + nearest

    def visit(drives: Array, chunk: _Chunk) -> Array:
        places = rows - chunk.first_row
        inside = (places >= 0) & (places < len(chunk.memory))
        return jnp.where(inside[:, None], dynamics.drive(chunk.memory)[places * inside], drives)

    blank = jnp.zeros((len(rows), len(dynamics.bias)), dynamics.bias.dtype)
    drives = _fold(dynamics, grid, visit, blank, rows)
    return jnp.exp(dynamics.bias + fading[:, None] * drives) / width


@jax.jit
def first_memory(dynamics: Dynamics, grid: Grid) -> Float[Array, "node lag"]:
    """The memory that the history leaves at the start of the first sequence."""
    row = _origins(dynamics, grid)[0]

    def visit(memory: Array, chunk: _Chunk) -> Array:
        place = row - chunk.first_row
        return jnp.where((place >= 0) & (place < len(chunk.memory)), chunk.memory[place], memory)

    return _fold(dynamics, grid, visit, dynamics.blank(), row[None])


def _score(dynamics: Dynamics, grid: Grid) -> tuple[Array, Array, Array]:
    """The log-likelihoods of the counts, and their slopes in the weights and biases."""

    def visit(sums: tuple[Array, Array, Array], chunk: _Chunk) -> tuple[Array, Array, Array]:
        exposure = chunk.exposure[:, None]
        eta = jnp.where(exposure > 0, dynamics.bias + dynamics.drive(chunk.memory), 0)
        means = exposure * jnp.exp(eta)
        residuals = chunk.scored - means
        by_weights = product(residuals.T, chunk.memory.reshape(len(residuals), -1))
        return (
            sums[0] + jnp.sum(chunk.scored * eta - means, axis=0),
            sums[1] + by_weights.reshape(dynamics.weights.shape),
            sums[2] + residuals.sum(axis=0),
        )

    zeros = jnp.zeros_like(dynamics.bias)
    return _fold(dynamics, grid, visit, (zeros, jnp.zeros_like(dynamics.weights), zeros))


def _stops(dynamics: Dynamics, grid: Grid) -> Int[Array, "sequence"]:
    """Each sequence is swept until its last counts have reached the decaying sum."""
    return grid.sizes + dynamics.weights.shape[2]


def _origins(dynamics: Dynamics, grid: Grid) -> Int[Array, "sequence"]:
    """The row of each sequence's bin 0, with all sequences' bins laid end to end."""
    stops = _stops(dynamics, grid)
    return jnp.cumsum(stops - grid.lowest, dtype=stops.dtype) - stops


def _fold(
    dynamics: Dynamics,
    grid: Grid,
    visit: Callable[[T, _Chunk], T],
    initial: T,
    wanted: Int[Array, "time"] | None = None,
) -> T:
    """Visit the chunks of all rows, or of just enough for the memory at the `wanted` ones."""
    (_, nodes, lags), dtype = dynamics.weights.shape, dynamics.weights.dtype
    origins = _origins(dynamics, grid)
    ends = origins + _stops(dynamics, grid)
    start, stop, least_rows = jnp.zeros_like(ends[0]), ends[-1], 16
    if wanted is not None:
        lead = jnp.ceil(reach(dynamics.decay, lags)).astype(ends.dtype)
        start, stop = jnp.maximum(wanted.min() - lead, 0), wanted.max() + 1
        least_rows = max(len(wanted) // 8, least_rows)
    # Every chunk looks at every event, so it has about as many cells as there are events.
    size = bucket(max(_LEAST_CELLS, len(grid.codes)) // nodes, least_rows)
    event_rows = origins[grid.sequences] + grid.bins

    def advance(state: tuple[Array, Array, T]) -> tuple[Array, Array, T]:
        first_row, first, result = state
        rows = first_row + jnp.arange(size, dtype=ends.dtype)
        sequence = jnp.minimum(jnp.searchsorted(ends, rows, side="right"), len(ends) - 1)
        bins = rows - origins[sequence]
        places = jnp.where(event_rows < first_row, size, event_rows - first_row)
        both = jnp.zeros((2, size, nodes), dtype)
        both = both.at[grid.scored.astype(jnp.int32), places, grid.codes].add(1, mode="drop")
        counts, fresh = both[0] + both[1], bins == grid.lowest[sequence]
        memory = memories(first, counts, fresh, dynamics.decay, dynamics.clip)
        chunk = _Chunk(first_row, memory, both[1], grid.exposure(sequence, bins).astype(dtype))
        following = remember(memory[-1], counts[-1], dynamics.decay, dynamics.clip)
        return first_row + size, following, visit(result, chunk)

    state = (start, dynamics.blank(), initial)
    return jax.lax.while_loop(lambda state: state[0] < stop, advance, state)[2]
