"""A priority queue of fixed shape: a tournament tree, whose nodes hold their children's least."""

from typing import TypeAlias

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from jgem._events.events import never
from jgem._host import pad
from jgem._pytree import Array
from jgem._windows.locate import take

_FAN = 16

Timers: TypeAlias = tuple[Int[Array, "... node child"], ...]  # from the leaves up to the root


def build(ticks: Int[np.ndarray, "*lane timer"]) -> Timers:
    """The tree over some timers, on the host."""
    nodes = -(-ticks.shape[-1] // _FAN)
    level = pad(ticks, nodes * _FAN, never(ticks.dtype)).reshape(*ticks.shape[:-1], nodes, _FAN)
    return (level, *build(level.min(axis=-1))) if nodes > 1 else (level,)


def reset(timers: Timers, places: Int[Array, "changed"], ticks: Int[Array, "changed"]) -> Timers:
    """Set some timers. A place out of range sets none."""
    levels = []
    for level in timers:
        places, children = places // _FAN, places % _FAN
        levels.append(level.at[places, children].set(ticks, mode="drop"))
        ticks = take(levels[-1], places).min(axis=-1)
    return tuple(levels)


def earliest(timers: Timers) -> tuple[Int[Array, ""], Int[Array, ""]]:
    """The timer that is due first, and its tick."""
    place = jnp.zeros((), int)
    for level in reversed(timers):
        place = place * _FAN + take(level, place).argmin()
    return place, timers[-1].min()
