"""Observed time, which is a timeline less each sequence's history and its gaps."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Bool, Int

from jgem._events.events import Events, never
from jgem._pytree import Array
from jgem._windows.locate import Locator, take


class Observed(NamedTuple):
    """Maps observed time to the timeline, and finds the ticks that lie in gaps."""

    total: Int[Array, ""]  # in ticks
    by_elapsed: Locator  # the observed time up to the end of each stretch
    skipped: Int[Array, "stretch"]  # the unobserved time before each
    borders: Locator  # of the gaps, so an odd number lie before a tick in one

    @staticmethod
    def of(events: Events) -> "Observed":
        """Index a log's stretches and gaps."""
        starts, ends, _ = events.stretches
        through, forever = jnp.cumsum(ends - starts, dtype=ends.dtype), never(ends.dtype)
        gaps = jnp.zeros((0, 2), ends.dtype) if events.gaps is None else events.gaps
        borders = jnp.where(gaps[:, :1] < gaps[:, 1:], gaps, forever).ravel()
        by_elapsed = Locator.of(jnp.where(through < through[-1], through, forever), through[-1])
        return Observed(through[-1], by_elapsed, ends - through, Locator.of(borders, ends[-1]))

    def tick_after(self, elapsed: Int[Array, "time"]) -> Int[Array, "time"]:
        """The tick that follows so much observed time, or 0 if none does."""
        stretch = self.by_elapsed.count(jnp.minimum(elapsed, self.total))
        return jnp.where(elapsed < self.total, elapsed + take(self.skipped, stretch) + 1, 0)

    def hides(self, ticks: Int[Array, "time"]) -> Bool[Array, "time"]:
        """Whether the instant just after each tick, from 0 to the last, lies in a gap."""
        return self.borders.count(ticks) % 2 == 1
