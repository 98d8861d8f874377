"""A log, indexed so that any window's count can be looked up at any time."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Int

from jgem._events.events import Events, never
from jgem._host import namespace
from jgem._pytree import Array
from jgem._windows.index import Index, index_events
from jgem._windows.locate import Locator, take
from jgem._windows.observed import Observed
from jgem._windows.stretches import Stretches
from jgem._windows.windows import UNUSED


class Streams(NamedTuple):
    """A log's events among those of its `Sources`, and what each parent then stands for."""

    events: Events  # with the copies under "any label"
    origins: Int[Array, "parent"]  # the label that it is made from
    spans: Int[Array, "parent"]  # the usual ticks that a lasting parent's events last, or else 0


class Timeline(NamedTuple):
    """The events, under their own labels, in any other streams, and again under one more label."""

    index: Index  # type: ignore[assignment]
    sequences: Stretches
    observed: Observed
    origins: Int[Array, "parent"]
    spans: Int[Array, "parent"]
    situations: Any  # whatever the context reads, if there is one

    @staticmethod
    def of(events: Events, streams: Streams | None = None) -> "Timeline":
        """Index a log, whose spare sequences then cost nothing."""
        floors, last = jnp.asarray(events.floors), events.ends[-1]
        real = events.ends > floors
        by_end = Locator.of(jnp.where(real, events.ends, never(last.dtype)), last)
        sequences = Stretches(events.starts, events.ends, floors, real.sum(dtype=jnp.int32), by_end)
        if streams is None:
            parents = jnp.arange(len(events.labels) + 1, dtype=jnp.int32)
            streams = Streams(with_any_label(events), parents, jnp.zeros(parents.size, last.dtype))
        index = index_events(streams.events)
        return Timeline(index, sequences, Observed.of(events), *streams[1:], None)

    @property
    def last(self) -> Int[Array, ""]:
        """The last tick."""
        return self.sequences.ends[-1]

    @property
    def any_label(self) -> int:
        """The parent that stands for events of any label."""
        return self.index.sizes.size - 1

    def slots(self, parent: Array, ticks: Array, floors: Array) -> Int[Array, "time"]:
        """The slot of a parent's last event at or before each tick, but not before `floors`."""
        return self.index.slots(jnp.maximum(ticks, floors), parent)

    def held(self, parents: Array, near: Array, far: Array) -> Int[Array, "*window time"]:
        """What windows hold, given the slots at their ends. A lasting parent is on or off."""
        lasts, guards = (
            take(field, parents)[..., None] for field in (self.spans > 0, self.index.guards)
        )
        return jnp.where(lasts, (near - guards) & 1, near - far) * (parents != UNUSED)[..., None]


def with_any_label(events: Events) -> Events:
    """The log with a copy of each event under one more label, which windows on "any" then count."""
    xp, any_label = namespace(events), len(events.labels)
    real = events.codes < any_label
    pairs = xp.stack([events.codes, xp.full_like(events.codes, any_label)], axis=1)
    codes = xp.where(real[:, None], pairs, any_label + 1).ravel()
    return dataclasses.replace(
        events, ticks=xp.repeat(events.ticks, 2), codes=codes, labels=(*events.labels, "")
    )
