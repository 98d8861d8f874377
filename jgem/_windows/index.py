"""An index that finds any label's last event before any time, in a few gathers and no sort."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Int, UInt32

from jgem._events.events import Events, never
from jgem._host import bucket, is_traced
from jgem._pytree import Array
from jgem._windows.locate import SPARE, Locator, add_at, take

_WORD = 32  # events described by one bit mask


class Index(NamedTuple):
    """The events, by time and by label.

    A *position* is a number of events of all labels, counted in time order. A *slot* is a place in
    `by_label`, which lists each label's ticks after a guard, `-never`, and before some `never`s.
    The slots of two times therefore differ by the number of the label's events between them.
    """

    by_time: Locator
    within_label: Locator
    guards: Int[Array, "label"]  # the slot before each label's first event
    sizes: Int[Array, "label"]
    word_slots: Int[Array, "word label"]  # the slot at each position that is a multiple of 32
    word_masks: UInt32[Array, "word label"]  # which of the next 32 events have the label

    @property
    def by_label(self) -> Int[Array, "slot"]:
        """The ticks, by label and then by time."""
        return self.within_label.values

    def slots(self, ticks: Int[Array, "time"], label: Int[Array, ""]) -> Int[Array, "time"]:
        """The slot of one label's last event at or before each tick."""
        return self.within_label.count(ticks, label) - 1

    def all_slots(self, positions: Int[Array, "time"]) -> Int[Array, "time label"]:
        """The slot of every label's last event before each position: one search serves them all."""
        word = positions >> 5
        masks = take(self.word_masks, word)
        return take(self.word_slots, word) + _bits_before(masks, positions[:, None])


def _bit(positions: Int[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    return jnp.uint32(1) << (positions & (_WORD - 1)).astype(jnp.uint32)


def _bits_before(masks: UInt32[Array, "*shape"], positions: Int[Array, "..."]) -> Array:
    return lax.population_count(masks & (_bit(positions) - 1)).astype(jnp.int32)


@jax.jit(static_argnums=3)
def _build(ticks: Array, codes: Array, last: Array, labels: int) -> Index:
    positions = jnp.arange(ticks.size, dtype=jnp.int32)
    cells = jnp.where(ticks <= last, (positions >> 5) * labels + codes, -1)
    masks = add_at(
        jnp.zeros((ticks.size // _WORD + 1) * labels, jnp.uint32), cells, _bit(positions)
    )
    in_word = lax.population_count(masks).astype(jnp.int32).reshape(-1, labels)
    through = jnp.cumsum(in_word, axis=0, dtype=jnp.int32)
    sizes = through[-1]
    guards = jnp.cumsum(sizes + 1 + SPARE, dtype=jnp.int32) - (sizes + 1 + SPARE)
    word_slots = guards[None] + through - in_word

    # An event's rank within its label is its place in a counting sort.
    room = ticks.size + labels * (1 + SPARE)
    own_slots = take(word_slots.ravel(), cells) + _bits_before(take(masks, cells), positions) + 1
    own_slots = jnp.where(cells < 0, room, own_slots)
    by_label = jnp.full(room, never(ticks.dtype), ticks.dtype).at[guards].set(-never(ticks.dtype))
    by_label = by_label.at[own_slots].set(ticks, mode="drop")
    owners = jnp.full(room, -1, jnp.int32).at[own_slots].set(codes, mode="drop")
    return Index(
        by_time=Locator.of(ticks, last),
        within_label=Locator.build(by_label, owners, guards + 1, guards + 1 + sizes, last),
        guards=guards,
        sizes=sizes,
        word_slots=word_slots,
        word_masks=masks.reshape(-1, labels),
    )


def index_events(events: Events) -> Index:
    """Index a log. Concrete logs are padded, so that those of similar size share compilations."""
    labels = len(events.checked().labels)
    if not is_traced(events):
        events = events.padded(_capacity(len(events)), events.ends.size)
        labels += -labels % 8
    return _build(events.ticks, events.codes, events.ends[-1], labels)


def _capacity(events: int) -> int:
    """Powers of four while compiling costs more than padding, and finer steps as memory counts."""
    if events <= 2**20:
        return bucket(events, 2**14, base=4)
    unit = bucket(events) // 8
    return -(-events // unit) * unit
