"""Observed time, in stretches that no row of the kernel crosses."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from jgem._events.events import Events, never
from jgem._host import bucket, is_traced, pad
from jgem._pytree import Array
from jgem._windows.locate import Locator


class Stretches(NamedTuple):
    """Sorted intervals `(starts, ends]` that tile observed time: sequences, or parts of them."""

    starts: Int[Array, "stretch"]
    ends: Int[Array, "stretch"]
    floors: Int[Array, "stretch"]  # events at or before these belong to other sequences
    size: Int[Array, ""]  # how many are not padding
    by_end: Locator

    def containing(self, ticks: Int[Array, "time"]) -> Int[Array, "time"]:
        """The stretch that holds the instant just after each tick, or else the next stretch."""
        if self.starts.size == 1:
            return jnp.zeros(ticks.shape, jnp.int32)
        return jnp.minimum(self.by_end.count(ticks), self.size - 1)


@jax.jit
def _build(starts: Array, ends: Array, floors: Array, size: Array) -> Stretches:
    return Stretches(starts, ends, floors, size, Locator.of(ends, ends[size - 1]))


def make_stretches(starts: Array, ends: Array, floors: Array) -> Stretches:
    """Index stretches. Concrete ones are padded, so that similar logs share compilations."""
    size = starts.size
    if not is_traced(starts, ends):
        capacity = bucket(size, least=2**12)
        starts, ends, floors = (
            pad(ticks, capacity, never(ticks.dtype)) for ticks in (starts, ends, floors)
        )
    return _build(starts, ends, floors, np.int32(size))


def whole_sequences(events: Events) -> Stretches:
    """One stretch for each sequence, or for each of its parts between gaps."""
    starts, ends, owners = events.stretches
    return make_stretches(starts, ends, events.floors[owners])
