"""The compiled simulators: counts bin by bin, and events spread evenly within their bins."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from jgem._events.events import Events, never
from jgem._pytree import Array
from jgem._status import Status
from jgem.par._history import Dynamics, remember

MAX_RATE = 1e6  # a bin; above it JAX's Poisson draws are wrong
_BINS_A_ROUND = 256
_EVENTS_A_PAGE = 1024
_LEAST_TICKS = 64  # in a bin


@jax.jit
def draw_counts(
    key: Array,
    dynamics: Dynamics,
    memory: Float[Array, "node lag"],
    offsets: Float[Array, "time #node"],
) -> tuple[Int[Array, "time node"], Bool[Array, "time"], Float[Array, "node lag"]]:
    """The counts, which bins came before any runaway, and the last memory.

    `offsets` are added to the log rates. After a runaway the counts are zero.
    """

    def step(state: tuple[Array, Array], item: tuple[Array, Array]) -> tuple[tuple, tuple]:
        (memory, sound), (key, offset) = state, item
        rates = jnp.exp(dynamics.bias + dynamics.drive(memory) + offset)
        sound &= jnp.all(rates <= MAX_RATE)
        counts = jax.random.poisson(key, jnp.where(sound, rates, 0), dtype=jnp.int32)
        return (remember(memory, counts, dynamics.decay, dynamics.clip), sound), (counts, sound)

    items = (jax.random.split(key, len(offsets)), offsets)
    (memory, _), (counts, sound) = jax.lax.scan(step, (memory, jnp.bool_(True)), items)
    return counts, sound, memory


class _Log(NamedTuple):
    ticks: Int[Array, "slot"]
    codes: Int[Array, "slot"]
    size: Int[Array, ""]
    reached: Int[Array, ""]  # the bins that are complete
    memory: Float[Array, "node lag"]
    status: Int[Array, ""]


@functools.partial(jax.jit, static_argnames=("max_events", "dtype"))
def draw_events(
    key: Array,
    dynamics: Dynamics,
    memory: Float[Array, "node lag"],
    width: Float[Array, ""],
    duration: Float[Array, ""],
    origin_parts: Float[Array, "part 1"],
    max_events: int,
    dtype: jnp.dtype,
) -> Events:
    """One sequence without labels. One that is cut short ends with its last complete bin."""
    nodes, wide = len(dynamics.bias), dtype == jnp.int64
    span = (duration / width).astype(width.dtype)
    doublings = (48 if wide else 30) - jnp.frexp(span + 1)[1]
    per_bin = jnp.ones((), dtype) << jnp.maximum(doublings, 1).astype(dtype)
    end = jnp.maximum(jnp.round(span * per_bin).astype(dtype), 1)

    def lengths(bins: Array) -> Array:
        return jnp.clip(end - jnp.minimum(bins, end // per_bin + 1) * per_bin, 0, per_bin)

    def draw_round(log: _Log) -> _Log:
        count_key, time_key = jax.random.split(jax.random.fold_in(key, log.reached))
        bins = log.reached + jnp.arange(_BINS_A_ROUND, dtype=dtype)
        offsets = jnp.log(lengths(bins).astype(memory.dtype) / per_bin)[:, None]
        counts, sound, latest = draw_counts(count_key, dynamics, log.memory, offsets)
        # Whole bins are kept while they fit. The sums are capped so that they cannot overflow.
        sizes = jnp.minimum(counts.sum(axis=1, dtype=jnp.int32), max_events + 1)
        fits = sound & (jnp.cumsum(sizes.astype(jnp.float32)) <= 2 * max_events)
        fits &= jnp.cumsum(sizes * fits) <= max_events - log.size
        cumulative = jnp.cumsum(counts * fits[:, None], dtype=jnp.int32)

        def write_page(page: Array, columns: tuple[Array, Array]) -> tuple[Array, Array]:
            ranks = page * _EVENTS_A_PAGE + jnp.arange(_EVENTS_A_PAGE, dtype=jnp.int32)
            rows, codes = jnp.divmod(jnp.searchsorted(cumulative, ranks, side="right"), nodes)
            # No event falls on an edge, where its bin would be a matter of convention.
            stop = jnp.clip(lengths(bins[rows]), 1, per_bin - 1) + 1
            within = jax.random.randint(
                jax.random.fold_in(time_key, page), rows.shape, 1, stop, dtype
            )
            real = ranks < cumulative[-1]
            ticks = jnp.where(real, bins[rows] * per_bin + within, never(dtype))
            codes = jnp.where(real, codes, nodes).astype(jnp.int32)
            put = functools.partial(
                jax.lax.dynamic_update_slice, start_indices=[log.size + ranks[0]]
            )
            return put(columns[0], ticks), put(columns[1], codes)

        pages = -(-cumulative[-1] // _EVENTS_A_PAGE)
        ticks, codes = jax.lax.fori_loop(jnp.int32(0), pages, write_page, (log.ticks, log.codes))
        status = jnp.where(fits[-1], jnp.int32(Status.OK), jnp.int32(Status.MAX_EVENTS))
        status = jnp.where(sound[-1], status, jnp.int32(Status.RUNAWAY))
        reached = log.reached + fits.sum(dtype=dtype)
        return _Log(ticks, codes, log.size + cumulative[-1], reached, latest, status)

    status = jnp.where(per_bin < _LEAST_TICKS, Status.COARSE_TICKS, Status.OK)
    status = jnp.where((span > 0) & jnp.isfinite(span), status, Status.BAD_VALUES)
    slots = max_events + _EVENTS_A_PAGE
    empty = jnp.full(slots, never(dtype), dtype), jnp.full(slots, nodes, jnp.int32)
    log = jax.lax.while_loop(
        lambda log: (lengths(log.reached) > 0) & (log.status == Status.OK),
        draw_round,
        _Log(*empty, jnp.int32(0), jnp.zeros((), dtype), memory, status.astype(jnp.int32)),
    )
    ticks, codes = jax.lax.sort((log.ticks[:max_events], log.codes[:max_events]), num_keys=2)
    return Events(
        ticks=ticks,
        codes=codes,
        starts=jnp.zeros(1, dtype),
        ends=jnp.clip(jnp.minimum(log.reached, end // per_bin + 1) * per_bin, 1, end)[None],
        origin_parts=origin_parts,
        tick=width / per_bin,
        step=jnp.zeros((), dtype),
        status=log.status,
        labels=(),
        wide=wide,
    )
