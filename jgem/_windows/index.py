"""An index that finds any label's last event before any time, in a few gathers and no sort."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Int, UInt32

from jgem._events.events import Events, never
from jgem._host import bucket, is_traced
from jgem._pytree import Array
from jgem._windows.locate import Locator, add_at, take

_WORD = 32  # events described by one bit mask


class Index(NamedTuple):
    """The events, by time and by label.

    A *position* is a number of events of all labels, counted in time order. A *slot* is a place in
    `by_label`, which lists each label's ticks between two guards, `-never` and `never`. The slots
    of two times therefore differ by the number of the label's events between them.
    """

    by_time: Locator
    by_label: Int[Array, "slot"]
    guards: Int[Array, "label"]  # the slot before each label's first event
    sizes: Int[Array, "label"]
    word_slots: Int[Array, "word label"]  # the slot at each position that is a multiple of 32
    word_masks: UInt32[Array, "word label"]  # which of the next 32 events have the label

    def slots(self, positions: Int[Array, "*shape"], label: Int[Array, "..."]) -> Array:
        """The slot of one label's last event before each position."""
        cell = (positions >> 5) * self.sizes.size + label
        masks = take(self.word_masks.ravel(), cell)
        return take(self.word_slots.ravel(), cell) + _bits_before(masks, positions)

    def all_slots(self, positions: Int[Array, "time"]) -> Int[Array, "time label"]:
        """The slot of every label's last event before each position."""
        word = positions >> 5
        masks = take(self.word_masks, word)
        return take(self.word_slots, word) + _bits_before(masks, positions[:, None])


def _bits_before(masks: UInt32[Array, "*shape"], positions: Int[Array, "..."]) -> Array:
    earlier = (jnp.uint32(1) << (positions & (_WORD - 1)).astype(jnp.uint32)) - 1
    return lax.population_count(masks & earlier).astype(jnp.int32)


@jax.jit(static_argnums=3)
def _build(ticks: Array, codes: Array, last: Array, labels: int) -> Index:
    positions = jnp.arange(ticks.size, dtype=jnp.int32)
    words = ticks.size // _WORD + 1
    real = ticks <= last
    masks = add_at(
        jnp.zeros(words * labels, jnp.uint32),
        jnp.where(real, (positions >> 5) * labels + codes, -1),
        jnp.uint32(1) << (positions & (_WORD - 1)).astype(jnp.uint32),
    ).reshape(words, labels)
    in_word = lax.population_count(masks).astype(jnp.int32)
    through = jnp.cumsum(in_word, axis=0, dtype=jnp.int32)
    sizes = through[-1]
    guards = jnp.cumsum(sizes + 2, dtype=jnp.int32) - (sizes + 2)
    by_label = jnp.full(ticks.size + 2 * labels, never(ticks.dtype), ticks.dtype)
    index = Index(
        by_time=Locator.build(ticks, last),
        by_label=by_label.at[guards].set(-never(ticks.dtype)),
        guards=guards,
        sizes=sizes,
        word_slots=guards + through - in_word,
        word_masks=masks,
    )
    own_slots = jnp.where(real, index.slots(positions, codes) + 1, by_label.size)
    return index._replace(by_label=index.by_label.at[own_slots].set(ticks, mode="drop"))


def index_events(events: Events) -> Index:
    """Index a log. Concrete logs are padded, so that those of similar size share compilations."""
    labels = len(events.checked().labels)
    if not is_traced(events):
        events = events.padded(_capacity(len(events)), events.ends.size)
        labels = -(-labels // 8) * 8
    return _build(events.ticks, events.codes, events.ends[-1], labels)


def _capacity(events: int) -> int:
    """Powers of four while compiling costs more than padding; powers of two after that."""
    return bucket(events, 2**14, base=4) if events <= 2**20 else bucket(events)
