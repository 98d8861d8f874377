"""One label's windows, as the search changes them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._pytree import Array
from jgem._windows.locate import take
from jgem._windows.windows import UNUSED


class Cuts(NamedTuple):
    """The upper ends of windows, by parent and then by lag, with the spare slots last.

    As in Gunawardana and Meek's timescales, a parent's first window begins at lag 0, and each
    other where the one before it ends.

    Attributes:
        parents: Each window's parent.
        lags: Its upper end, in ticks.
        counting: Whether it tells one event from many. A parent's windows agree in this.
        weights: Its log rate ratio, for a scorer that has weights.
        fresh: Whether the latest step added it.
        rows: Where the sample holds its counts.
        born: The step that added it.
        gains: What the screen then expected of it, in nats.
    """

    parents: Int[Array, "window"]
    lags: Int[Array, "window"]
    counting: Bool[Array, "window"]
    weights: Float[Array, "window"]
    fresh: Bool[Array, "window"]
    rows: Int[Array, "window"]
    born: Int[Array, "window"]
    gains: Float[Array, "window"]

    @staticmethod
    def empty(slots: int, dtype: np.dtype) -> "Cuts":
        """No windows, with room for so many."""
        no, zero = jnp.zeros(slots, bool), jnp.zeros(slots, jnp.int32)
        real = zero.astype(jnp.float32)
        return Cuts(zero + UNUSED, zero.astype(dtype), no, real, no, zero, zero, real)

    @property
    def used(self) -> Bool[Array, "window"]:
        """Which slots hold a window."""
        return self.parents != UNUSED

    @property
    def size(self) -> Int[Array, ""]:
        """How many windows there are."""
        return self.used.sum(dtype=jnp.int32)

    @property
    def opens(self) -> Bool[Array, "window"]:
        """Which windows are their parents' first."""
        return self.used & (self.parents != jnp.pad(self.parents, (1, 0), constant_values=-1)[:-1])

    @property
    def closes(self) -> Bool[Array, "window"]:
        """Which windows are their parents' last."""
        return self.used & (self.parents != jnp.pad(self.parents, (0, 1), constant_values=-1)[1:])

    @property
    def lo(self) -> Int[Array, "window"]:
        """The lower ends."""
        return jnp.where(self.used & ~self.opens, jnp.roll(self.lags, 1), 0)

    @property
    def kin(self) -> Bool[Array, "window window"]:
        """Which windows have the same parent."""
        return (self.parents[:, None] == self.parents[None]) & self.used[None]

    def first(self, slots: int) -> "Cuts":
        """Just the first so many slots."""
        return jax.tree.map(lambda field: field[:slots], self)

    def keeping(self, kept: Bool[Array, "window"]) -> "Cuts":
        """Without the other cuts. The window after a dropped cut takes over its lags."""
        kept &= self.used
        slots = jnp.arange(kept.size, dtype=jnp.int32)
        order = (jnp.cumsum(kept, dtype=jnp.int32)[None] <= slots[:, None]).sum(axis=1)
        spare = Cuts.empty(kept.size, self.lags.dtype)
        return jax.tree.map(
            lambda old, none: jnp.where(order < kept.size, take(old, order), none), self, spare
        )
