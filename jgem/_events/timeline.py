"""Lay sequences of times end to end, as integer ticks."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jgem._errors import InputError
from jgem._events.clock import find_clock
from jgem._events.events import never

# Ticks in a clock step. Each divides the next, and halves, thirds and decimals come early.
SUBDIVISIONS = (1, 2, 4, 20, 40, 120, 600, 6000, 120_000)
NARROW = never(np.dtype(np.int32))
WIDE = 2**52  # float64 counts this far exactly, with room to add
HARMLESS = 1e-3  # the share of gaps that a 32-bit tick of continuous time may be too long for


class Timeline(NamedTuple):
    """The fields of `Events` that hold time, in the unit of the values given."""

    ticks: Int[np.ndarray, "event"]
    starts: Int[np.ndarray, "sequence"]
    ends: Int[np.ndarray, "sequence"]
    origins: Float[np.ndarray, "sequence"]
    tick: float
    step: int

    def ticks_at(self, times: np.ndarray, sequences: np.ndarray) -> Int[np.ndarray, "..."]:
        """The nearest ticks to some times, within the windows of some sequences."""
        starts, ends = self.starts[sequences], self.ends[sequences]
        elapsed = np.clip(np.rint((times - self.origins[sequences]) / self.tick), 0, ends - starts)
        return starts + elapsed.astype(starts.dtype)


def lay_out(
    times: Float[np.ndarray, "event"],
    sizes: Int[np.ndarray, "sequence"],
    starts: Float[np.ndarray, "sequence"],
    ends: Float[np.ndarray, "sequence"],
    resolution: float | None,
) -> Timeline:
    """Choose the tick and count in it. The times are sorted by sequence, then within each."""
    filled = sizes > 0
    heads = np.cumsum(sizes) - sizes
    firsts = starts.copy()
    firsts[filled] = times[heads[filled]]
    elapsed = times - _spread(firsts, sizes)
    # Rounding can lengthen each sequence by a tick or a step at each end.
    span, spare = float((ends - np.minimum(starts, firsts)).sum()), 3 * sizes.size

    clock = resolution
    if clock is None:
        clock = find_clock(times, elapsed) if times.size else 0.0
    if clock and span / clock + spare >= WIDE:
        if resolution:
            raise InputError(f"resolution= is too fine: the events span {span / clock:.3g} steps")
        clock = 0.0
    if clock:
        length = span / clock + (sizes.size if resolution else 0)
        room = (NARROW if length + spare < NARROW else WIDE) - spare
        step = max(parts for parts in SUBDIVISIONS if parts == 1 or length * parts < room)
        tick, narrow = clock / step, room < NARROW
        elapsed /= clock
        start_ticks = np.rint((starts - firsts) / tick)
    else:
        step, (tick, narrow) = 0, _continuous_tick(elapsed, span, spare)
        # With no clock to keep to, count from the start, which then stays exact.
        elapsed += _spread(firsts - starts, sizes)
        elapsed /= tick
        firsts, start_ticks = starts, np.zeros(sizes.size)
    ticks = np.rint(elapsed, out=elapsed).astype(np.int32 if narrow else np.int64)
    ticks *= max(step, 1)

    low = start_ticks.astype(np.int64)
    high = low + np.rint((ends - starts) / tick).astype(np.int64)
    earliest = low.copy()
    if times.size:
        at = heads[filled]
        early = np.flatnonzero(times <= _spread(starts, sizes))
        history = np.diff(np.searchsorted(early, at), append=early.size)
        low[filled], high[filled] = _keep_sides(
            ticks, at, sizes[filled], history, low[filled], high[filled]
        )
        earliest[filled] = np.minimum(low[filled], ticks[at] - 1)
    earliest = np.minimum(earliest, high - 1)
    shifts = np.cumsum(high - earliest) - high
    ticks += _spread(shifts.astype(ticks.dtype), sizes)

    origins = firsts + low * tick
    exact = np.abs(origins - starts) <= 4 * np.spacing(np.abs(firsts) + np.abs(starts))
    return Timeline(
        ticks,
        (low + shifts).astype(ticks.dtype),
        (high + shifts).astype(ticks.dtype),
        np.where(exact, starts, origins),
        tick,
        step,
    )


def _spread(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each event's sequence's value, or just the value where it can be broadcast."""
    return values if sizes.size == 1 else np.repeat(values, sizes)


def _continuous_tick(elapsed: np.ndarray, span: float, spare: int) -> tuple[float, bool]:
    """A power of two for the tick, and whether the timeline then fits 32 bits."""

    def finest(room: int) -> float:
        return 2.0 ** math.frexp((span or 1.0) / (room - spare))[1]

    if 2 * spare < NARROW:
        gaps, tick = np.diff(elapsed), finest(NARROW)
        distinct = gaps > 0
        if np.count_nonzero(distinct & (gaps < tick)) <= HARMLESS * np.count_nonzero(distinct):
            return tick, True
    return finest(WIDE), False


def _keep_sides(
    ticks: np.ndarray,
    heads: np.ndarray,
    sizes: np.ndarray,
    history: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Move each window's ends just enough that rounding takes no event across them.

    Where the last of the history shares a tick with the first observed event, both are history.
    """
    lasts = heads + sizes - 1
    low = np.where(
        history < sizes, np.minimum(low, ticks[np.minimum(heads + history, lasts)] - 1), low
    )
    low = np.where(history > 0, np.maximum(low, ticks[np.maximum(heads + history - 1, 0)]), low)
    return low, np.maximum(np.maximum(high, low), ticks[lasts])
