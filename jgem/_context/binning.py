"""Choose the bins of the context's variables from a log."""

import numpy as np
from jaxtyping import Float, Int

from jgem._context.covariates import CovariateBins
from jgem._context.sequences import stage_anchors
from jgem._context.variables import DAY, Bins
from jgem._events.events import Events
from jgem._host import namespace
from jgem._pytree import Array

LAG_BINS, STAGE_BINS, SLOTS, KINDS = 32, 256, 96, 32
_LEAST_DAYS = 3  # with fewer, the time of day is just the time
_SLOTS_AN_EVENT = 64  # a log that is sparser than this has no use for a clock
_EVENTS_A_BIN = 32  # at least, or ends that lie on events would give those events away
_ALIGNED = 0.5  # of a sequence's length: starts that scatter by less are on one time axis
_PROBES = 2**13  # events from which quantiles are taken


def gap_quantiles(events: Events) -> Int[Array, "probe"]:
    """Evenly spaced quantiles of the positive waits between events, in ticks."""
    xp, places = namespace(events), _spaced(events)
    ticks, before = events.ticks[places], events.ticks[xp.maximum(places - 1, 0)]
    floors = xp.take(events.floors, xp.searchsorted(events.ends, ticks), mode="clip")
    gaps = xp.sort(xp.where(before > floors, ticks - before, 0))
    none = xp.minimum((gaps == 0).sum(), _PROBES - 1)
    return xp.maximum(gaps[xp.linspace(none, _PROBES - 1, _PROBES).astype(np.int32)], 1)


def label_sizes(events: Events) -> Int[Array, "label"]:
    """How many events each label has."""
    labels = len(events.labels)
    if (xp := namespace(events)) is np:
        return np.bincount(events.codes, minlength=labels)[:labels]
    return xp.bincount(events.codes, length=labels)


def choose_bins(events: Events) -> Bins:
    """Bins that are narrow where events are dense, and that end where long silences do."""
    xp, origin, sizes = namespace(events), _shared_origin(events), label_sizes(events)
    ticks, gaps = events.ticks[_spaced(events)], gap_quantiles(events)
    anchors = xp.take(
        stage_anchors(origin, events), xp.searchsorted(events.ends, ticks), mode="clip"
    )
    stages = xp.sort(xp.maximum(ticks - anchors, 0))
    ranks = xp.argsort(xp.argsort(-sizes, stable=True))
    days = events.duration / DAY
    has_clock = (
        events.dated & (days >= _LEAST_DAYS) & (days * SLOTS < _SLOTS_AN_EVENT * sizes.sum())
    )
    # An event on an end belongs to the bin below, so an end before a rise lies one step earlier.
    before_rise, most = xp.maximum(events.step, 1), sizes.sum() // _EVENTS_A_BIN
    return Bins(
        lags=_ends(gaps, xp.log(gaps.astype(float)), LAG_BINS, most, before_rise) * events.tick,
        stages=_ends(stages, stages.astype(float), STAGE_BINS, most, before_rise) * events.tick,
        slots=xp.where(has_clock, SLOTS, 0).astype(np.int32),
        kinds=xp.append(xp.minimum(ranks, KINDS - 2), KINDS - 1).astype(np.int32),
        origin=origin,
        covariates=CovariateBins.of(events),
    )


def _spaced(events: Events) -> Int[Array, "probe"]:
    count = (events.codes < len(events.labels)).sum()
    return ((np.arange(_PROBES) + 0.5) / _PROBES * count).astype(np.int32)


def _ends(
    values: Array, scale: Float[Array, "probe"], bins: int, most: Array, step: Array
) -> Int[Array, "end"]:
    """Ends among sorted values: half spaced by rank, and half along a scale. Spare ones repeat."""
    xp = namespace(values, scale)
    steps = xp.diff(scale, prepend=scale[0])
    # Squares make the few long silences count.
    lengths, silences = (
        xp.cumsum(part) / xp.maximum(part.sum(), 1e-9) for part in (steps, steps**2)
    )
    measure = np.arange(_PROBES) / _PROBES / 2 + 3 * lengths / 8 + silences / 8
    count = xp.clip(most, 2, bins)
    targets = xp.maximum(np.arange(1, bins) * count // bins, 1) / count
    above = xp.clip(xp.searchsorted(measure, targets), 1, _PROBES - 1)
    # An end that falls in a silence moves to the nearer side of it.
    lower = targets - measure[above - 1] < measure[above] - targets
    ends = xp.where(lower, values[above - 1], xp.maximum(values[above] - step, values[above - 1]))
    # What lies beyond the log has a bin of its own, and so does not inherit a last burst or lull.
    return xp.append(ends[:-1], values[-1])


def _shared_origin(events: Events) -> Float[Array, "part 1"]:
    """The earliest start if the sequences share a time axis, as trials do, and otherwise NaN."""
    xp, parts = namespace(events), events.origin_parts.astype(float)
    real, origins = events.ends > events.floors, (parts - parts[:, :1]).sum(axis=0)
    lengths = xp.where(real, (events.ends - events.starts) * events.tick, np.nan)
    aligned = (real.sum() > 1) & (origins.std(where=real) < _ALIGNED * xp.nanmedian(lengths))
    earliest = events.origin_parts[:, xp.argmin(xp.where(real, origins, np.inf)), None]
    return xp.where(aligned, earliest, np.float32(np.nan))
