"""Choose the bins of the context's variables from a log."""

import jax.numpy as jnp
from jaxtyping import Float, Int

from jgem._context.sequences import stage_anchors
from jgem._context.variables import DAY, Bins
from jgem._events.events import Events
from jgem._pytree import Array
from jgem._windows.locate import add_at, take

LAG_BINS, STAGE_BINS, SLOTS, KINDS = 32, 256, 96, 32
_LEAST_DAYS = 3  # with fewer, the time of day is just the time
_SLOTS_AN_EVENT = 64  # a log that is sparser than this has no use for a clock
_ALIGNED = 0.5  # of a sequence's length: starts that scatter by less are on one time axis
_PROBES = 2**13  # events from which quantiles are taken


def spaced_gaps(events: Events) -> Int[Array, "probe"]:
    """The waits before evenly spaced events, in ticks. A sequence's first event has 0."""
    places = _spaced(events)
    ticks, before = take(events.ticks, places), take(events.ticks, places - 1)
    floors = take(jnp.asarray(events.floors), jnp.searchsorted(events.ends, ticks))
    return jnp.where((places > 0) & (before > floors), ticks - before, 0)


def choose_bins(events: Events) -> Bins:
    """Bins that are narrow where events are dense, and that end where long silences do."""
    real = events.ends > jnp.asarray(events.floors)
    origin = _shared_origin(events, real)
    ticks = take(events.ticks, _spaced(events))
    elapsed = ticks - take(stage_anchors(origin, events), jnp.searchsorted(events.ends, ticks))
    stages, gaps = jnp.sort(jnp.stack([elapsed, spaced_gaps(events)]).clip(0))
    gaps = take(gaps, jnp.linspace((gaps == 0).sum(), _PROBES - 1, _PROBES).astype(jnp.int32))

    sizes = add_at(jnp.zeros(len(events.labels), jnp.int32), events.codes, 1)
    ranks = jnp.argsort(jnp.argsort(-sizes, stable=True))
    kinds = jnp.append(jnp.minimum(ranks, KINDS - 2), KINDS - 1).astype(jnp.int32)
    days = events.duration / DAY
    has_clock = events.dated & (days >= _LEAST_DAYS) & (days * SLOTS < _SLOTS_AN_EVENT * sizes.sum())
    return Bins(
        lags=_ends(gaps, jnp.log(jnp.maximum(gaps, 1).astype(float)), LAG_BINS) * events.tick,
        stages=_ends(stages, stages.astype(float), STAGE_BINS) * events.tick,
        slots=jnp.where(has_clock, SLOTS, 0).astype(jnp.int32),
        kinds=kinds,
        origin=origin,
    )


def _spaced(events: Events) -> Int[Array, "probe"]:
    count = (events.codes < len(events.labels)).sum()
    return ((jnp.arange(_PROBES) + 0.5) / _PROBES * count).astype(jnp.int32)


def _ends(values: Int[Array, "probe"], scale: Float[Array, "probe"], bins: int) -> Array:
    """Ends among sorted values: half spaced by rank, and half evenly on a scale."""
    ranks = jnp.arange(_PROBES) / _PROBES
    lengths = (scale - scale[0]) / jnp.maximum(scale[-1] - scale[0], 1e-9)
    measure, targets = (ranks + lengths) / 2, jnp.arange(1, bins) / bins
    above = jnp.searchsorted(measure, targets).clip(1, _PROBES - 1)
    # An end that falls in a silence moves to the nearer side of it.
    nearer = targets - measure[above - 1] < measure[above] - targets
    return values[above - nearer]


def _shared_origin(events: Events, real: Array) -> Float[Array, "part 1"]:
    """The earliest start if the sequences share a time axis, as trials do, and otherwise NaN."""
    parts = events.origin_parts.astype(float)
    origins = (parts - parts[:, :1]).sum(axis=0)
    lengths = jnp.where(real, (events.ends - events.starts) * events.tick, jnp.nan)
    aligned = (real.sum() > 1) & (origins.std(where=real) < _ALIGNED * jnp.nanmedian(lengths))
    earliest = events.origin_parts[:, jnp.argmin(jnp.where(real, origins, jnp.inf)), None]
    return jnp.where(aligned, earliest, jnp.nan)
