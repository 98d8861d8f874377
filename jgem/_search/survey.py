"""What the searches of all labels share: a log, indexed once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._context.binning import choose_bins, gap_quantiles
from jgem._context.offer import Offer
from jgem._context.variables import Bins
from jgem._events.events import Events
from jgem._events.sources import Sources
from jgem._host import namespace, pad
from jgem._pytree import Array
from jgem._rates.layout import indexed, with_situations
from jgem._windows.locate import SPARE, add_at, take
from jgem._windows.timeline import Timeline

_SCALES = np.array([0.03, 0.15, 0.5, 0.85, 0.99])  # quantiles of the gaps between events
_PARTS = 32  # the longest lag is the time that one such part of the events usually takes


class Survey(NamedTuple):
    """A log as the search reads it. All times are in ticks.

    Attributes:
        timeline: The events and sequences, with the context's situations.
        has_clock: Whether the time of day is on offer.
        kinds: Each event's kind, by time.
        cases: The ticks of the events that count as evidence, by label and then by time.
        firsts: Where each label's begin among them.
        marks: Each sequence's first event, which is a tick on its recording clock.
        grain: The step of that clock, or 1.
        horizon: The longest lag to look at.
        octaves: How many doublings lie between the shortest usual gap and the horizon.
        scales: Lags after any event, within which events are dense if the log is bursty.
        observed: The observed time.
        offer: The context tables that may be used.
    """

    timeline: Timeline
    has_clock: Bool[Array, ""]
    kinds: Int[Array, "event"]
    cases: Int[Array, "slot"]
    firsts: Int[Array, "label"]
    marks: Int[Array, "sequence"]
    grain: Int[Array, ""]
    horizon: Int[Array, ""]
    octaves: Float[Array, ""]
    scales: Int[Array, "scale"]
    observed: Float[Array, ""]
    offer: Offer

    def on_clock(self, lags: Float[Array, "*shape"]) -> Int[Array, "*shape"]:
        """Lags, rounded down to whole steps of the clock."""
        return (lags / self.grain.astype(lags.dtype)).astype(self.grain.dtype) * self.grain


def survey_log(
    events: Events, plain: Events, sources: Sources | None, horizon: Float[Array, ""]
) -> tuple[Survey, Bins]:
    """Index a log, given also as `standardised` leaves it. A `horizon` of 0 is chosen from it."""
    xp, dtype, bins = namespace(events, horizon), plain.ticks.dtype, choose_bins(events)
    timeline = with_situations(indexed(events, plain, sources), events, plain, bins, False)
    grain, gaps = xp.maximum(events.step, 1).astype(dtype), gap_quantiles(events)
    scales = xp.maximum(gaps[(_SCALES * gaps.size).astype(int)] // grain, 1) * grain
    horizon = xp.where(horizon > 0, events.to_ticks(horizon), _longest_lag(events))
    horizon = (xp.maximum(horizon // grain, 1) * grain).astype(dtype)
    observed = xp.asarray(timeline.observed.total).astype(np.float32)
    cases, firsts = _evidence(timeline, observed / grain.astype(np.float32))
    marks = xp.take(
        events.ticks, xp.searchsorted(events.ticks, events.floors, "right"), mode="clip"
    )
    survey = Survey(
        timeline=timeline,
        has_clock=bins.slots > 0,
        kinds=xp.take(bins.kinds.astype(np.int8), plain.codes, mode="clip"),
        cases=cases,
        firsts=firsts,
        marks=pad(marks.astype(dtype), plain.ends.size, 0),
        grain=grain,
        horizon=horizon,
        octaves=xp.maximum(xp.log2(horizon / scales[0]), 2).astype(np.float32),
        scales=scales.astype(dtype),
        observed=observed,
        offer=Offer.of(bins),
    )
    return jax.device_put(survey), bins


def _longest_lag(events: Events) -> Int[Array, ""]:
    """Half a typical sequence, and at most the time that a part of the events usually takes.

    A median, unlike the log's length, is not stretched by an outage or a stray date.
    """
    xp, lengths = namespace(events), events.ends - events.floors
    count = (events.codes < len(events.labels)).sum()
    spans = xp.diff(events.ticks[(np.linspace(0, 1, _PARTS + 1) * (count - 1)).astype(np.int32)])
    # A log of few events has no usual span, but for its mean.
    usual = xp.where(count > 4 * _PARTS, xp.median(spans), spans.mean())
    typical = xp.nanmedian(xp.where(lengths > 0, lengths, np.nan))
    return xp.minimum(typical / 2, usual).astype(events.ticks.dtype)


@jax.jit
def _evidence(timeline: Timeline, steps: Float[Array, ""]) -> tuple[Array, Array]:
    """The observed events, less the rows that repeat one incident, and each label's first place.

    Counted singly, repeats would turn any coincidence into an edge. A label's simultaneous events
    therefore count only up to the number that its mean rate could put in one step of the clock.
    """
    index, sequences = timeline.index, timeline.sequences
    # The later half of the index holds only copies, such as those under "any label".
    ticks = index.by_label[: (index.by_label.size + index.sizes.size * (1 + SPARE)) // 2]
    slots = jnp.arange(ticks.size, dtype=jnp.int32)
    now = jnp.clip(ticks - 1, 0, timeline.last)
    observed = (ticks > take(sequences.starts, sequences.containing(now))) & (
        ticks <= timeline.last
    )
    observed &= ~timeline.observed.hides(now)
    owners = jnp.cumsum(add_at(jnp.zeros_like(slots), index.guards, 1), dtype=jnp.int32) - 1
    most = take(1 + (10 * index.sizes / jnp.maximum(steps, 1)).astype(jnp.int32), owners)
    counted = observed & (take(ticks, jnp.maximum(slots - most, 0)) != ticks)
    places = jnp.cumsum(counted, dtype=jnp.int32)
    cases = add_at(jnp.zeros_like(ticks), jnp.where(counted, places - 1, -1), ticks)
    return cases, take(places, index.guards)
