"""What the searches of all labels share: a log, indexed once."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._context.binning import choose_bins, spaced_gaps
from jgem._context.situations import Situations
from jgem._context.variables import Bins
from jgem._events.events import Events
from jgem._pytree import Array
from jgem._windows.locate import add_at, take
from jgem._windows.timeline import Timeline

_SCALES = np.array([0.03, 0.15, 0.5, 0.85, 0.99])  # quantiles of the gaps between events
_PARTS = 32  # the longest lag is at most the log's length over this


class Survey(NamedTuple):
    """A log as the search reads it. All times are in ticks.

    Attributes:
        timeline: The events and sequences, with the context's situations.
        bins: The bins that those situations count in.
        cases: The ticks of the events that count as evidence, by label and then by time.
        firsts: Where each label's begin among them, and then where the last label's end.
        marks: A tick on each sequence's recording clock.
        grain: The step of that clock, or 1.
        horizon: The longest lag to look at.
        octaves: How many doublings lie between the shortest lag that occurs and the horizon.
        scales: Lags after any event, within which events are dense if the log is bursty.
        observed: The observed time.
    """

    timeline: Timeline
    bins: Bins
    cases: Int[Array, "slot"]
    firsts: Int[Array, "label"]
    marks: Int[Array, "sequence"]
    grain: Int[Array, ""]
    horizon: Int[Array, ""]
    octaves: Float[Array, ""]
    scales: Int[Array, "scale"]
    observed: Float[Array, ""]

    def on_clock(self, lags: Float[Array, "*shape"]) -> Int[Array, "*shape"]:
        """Lags, rounded down to whole steps of the clock."""
        return (lags / self.grain.astype(lags.dtype)).astype(self.grain.dtype) * self.grain


def survey_log(events: Events, horizon: Float[Array, ""]) -> Survey:
    """Index a log. A `horizon` of 0 is chosen from the log."""
    bins = choose_bins(events)
    timeline = Timeline.of(events, Situations.of(bins, events))
    grain = jnp.maximum(events.step, 1).astype(events.ticks.dtype)
    observed = (events.ends - events.starts).sum().astype(jnp.float32)
    gaps = spaced_gaps(events)
    gaps = jnp.nanquantile(jnp.where(gaps > 0, gaps, jnp.nan).astype(jnp.float32), _SCALES)
    scales = jnp.maximum(jnp.nan_to_num(gaps).astype(grain.dtype) // grain, 1) * grain
    horizon = jnp.where(horizon > 0, events.to_ticks(horizon), _longest_lag(events))
    horizon = jnp.maximum(horizon // grain, 1) * grain
    counted = _count_as_evidence(timeline, observed / grain)
    by_label, places = timeline.index.by_label, jnp.cumsum(counted, dtype=jnp.int32)
    cases = add_at(jnp.zeros_like(by_label), jnp.where(counted, places - 1, -1), by_label)
    first_events = take(events.ticks, jnp.searchsorted(events.ticks, events.floors, side="right"))
    return Survey(
        timeline=timeline,
        bins=bins,
        cases=cases,
        firsts=take(places, timeline.index.guards),
        marks=first_events,
        grain=grain,
        horizon=horizon,
        octaves=jnp.maximum(jnp.log2(horizon / scales[0]), 2).astype(jnp.float32),
        scales=scales,
        observed=observed,
    )


def _longest_lag(events: Events) -> Int[Array, ""]:
    """Half a typical sequence, and at most the time that a share of the events usually take.

    A median, unlike the log's length, is not stretched by an outage or a stray date.
    """
    real = events.ends > jnp.asarray(events.floors)
    lengths = jnp.where(real, events.ends - jnp.asarray(events.floors), jnp.nan)
    count = (events.codes < len(events.labels)).sum()
    places = (jnp.linspace(0, 1, _PARTS + 1) * (count - 1)).astype(jnp.int32)
    spans = jnp.diff(take(events.ticks, places))
    # A log of few events has no usual span, but for its mean.
    usual = jnp.where(count > 4 * _PARTS, jnp.median(spans), spans.mean())
    return jnp.minimum(jnp.nanmedian(lengths) / 2, usual).astype(events.ticks.dtype)


def _count_as_evidence(timeline: Timeline, steps: Float[Array, ""]) -> Bool[Array, "slot"]:
    """The observed events, less the rows that repeat one incident.

    Counted singly, those would turn any coincidence into an edge. A label's simultaneous events
    therefore count only up to the number that its mean rate could put in one step of the clock.
    """
    index, sequences = timeline.index, timeline.sequences
    ticks, slots = index.by_label, jnp.arange(index.by_label.size, dtype=jnp.int32)
    sequence = sequences.containing(jnp.clip(ticks - 1, 0, timeline.last))
    observed = (ticks > take(sequences.starts, sequence)) & (ticks <= timeline.last)
    owners = jnp.cumsum(add_at(jnp.zeros_like(slots), index.guards, 1), dtype=jnp.int32) - 1
    most = take(1 + (10 * index.sizes / jnp.maximum(steps, 1)).astype(jnp.int32), owners)
    return observed & (take(ticks, jnp.maximum(slots - most, 0)) != ticks)
