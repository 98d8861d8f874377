"""Find the step of the clock on which times were recorded.

Three things can hide it: an offset, which may differ between sequences; rounding to a float or to
printed decimals; and chance, since any two gaps share some divisor. So only differences within a
sequence count, each with a bound on its error, and a step must be too good to be luck. A sample
proposes the step and one pass over all the times confirms it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

SAMPLE = 4096
CHANCE = 1e-6  # the most that luck may explain
JITTER = 1e-3  # errors this far below the shortest gap are arithmetic, not timing
FINEST_BINARY = 2.0**-16  # a smaller power of two is what is left of a float's last bit
CHUNK = 1 << 16


class Clock(NamedTuple):
    """A step, and the most by which a difference of two times may miss a multiple of it."""

    step: float
    noise: float


def find_clock(times: Float[np.ndarray, "event"], elapsed: Float[np.ndarray, "event"]) -> float:
    """The recording clock's step, or 0 if time is continuous.

    Args:
        times: The times in the precision that they came in, sorted within each sequence.
        elapsed: Each time less the first of its sequence, as float64.
    """
    largest = max(abs(times.min()), abs(times.max()))
    sample = np.arange(0, times.size, max(1, times.size // SAMPLE) | 1)
    for _ in range(12):
        gaps = elapsed[sample] - elapsed[np.maximum(sample - 1, 0)]
        clock, float_noise = _propose(times[sample], elapsed[sample], gaps, float(largest))
        if clock is None:
            break
        misfits = _misfits(elapsed, clock, float_noise)
        if not misfits.size:
            return clock.step
        sample = np.union1d(sample, misfits)
    return 0.0


def _propose(
    times: np.ndarray, elapsed: np.ndarray, gaps: np.ndarray, largest: float
) -> tuple[Clock | None, float]:
    """The coarsest clock that a sample supports, and the gap below which two times are one."""
    spacing = float(np.spacing(times.dtype.type(largest)))
    clock = _written_clock(times, gaps[gaps > 0], spacing)
    if clock is None and np.array_equal(times, times.astype(np.float32)):
        spacing = float(np.spacing(np.float32(largest)))
    float_noise = spacing + 4 * float(np.spacing(largest))
    same = 0.0 if clock else float_noise
    gaps = gaps[gaps > same]
    if not gaps.size:
        return clock, same
    clock = clock or _rounded_clock(gaps, elapsed, float_noise)
    # What looks like a fine clock may be the decimals to which a coarser one was printed.
    for noise in (clock.step if clock else 0.0, JITTER * gaps.min()):
        coarser = _rounded_clock(gaps, elapsed, noise + float_noise) if noise else None
        if coarser and (clock is None or coarser.step > 2 * clock.step):
            clock = coarser
    if clock and clock.step < FINEST_BINARY and math.frexp(clock.step)[0] == 0.5:
        clock = None
    return clock, same


def _written_clock(times: np.ndarray, gaps: np.ndarray, spacing: float) -> Clock | None:
    """The last decimal place that the times use, times a common divisor that is not luck."""
    wide = times.astype(np.float64)
    for decimals in range(16):
        scale = 10.0**decimals
        luck = spacing * scale  # the chance that a continuous time ends on this place
        if np.abs(wide).max() * scale > 2**53:
            break
        if decimals and (luck > 0.5 or luck**times.size > CHANCE):
            break
        if np.array_equal((np.rint(wide * scale) / scale).astype(times.dtype), times):
            divisor = int(np.gcd.reduce(np.rint(gaps * scale).astype(np.int64))) or 1
            if (gaps.size - 1) * math.log(divisor) < -math.log(CHANCE):
                divisor = 1
            # Whole numbers are held exactly, so a difference of two has no error.
            return Clock(divisor / scale, 1.001 * spacing if decimals else 0.0)
    return None


def _rounded_clock(gaps: np.ndarray, elapsed: np.ndarray, noise: float) -> Clock | None:
    """Euclid's algorithm on lengths that are each known to within `noise`.

    Short lengths give a rough step, which counts the steps in longer ones, which refine it.
    """
    error = 2 * noise  # of a difference between two gaps
    distinct = np.unique(gaps)
    lengths = np.unique(np.concatenate([np.diff(distinct), distinct, elapsed]))
    lengths = lengths[lengths > error]
    if not lengths.size:
        return None
    step, doubt = float(lengths[0]), error
    for _ in range(200):
        if step < 4 * (doubt + error):
            return None
        counts = np.rint(lengths / step)
        bounds = counts * doubt + error
        reach = np.searchsorted(bounds, step / 2)
        remainders = np.abs(lengths - counts * step)[:reach]
        off = np.flatnonzero(remainders > bounds[:reach])
        if off.size:
            step, doubt = float(remainders[off[0]]), float(bounds[off[0]])
        elif reach and error < counts[reach - 1] * doubt * 0.99:
            step, doubt = lengths[reach - 1] / counts[reach - 1], error / counts[reach - 1]
        else:
            break
    if reach < lengths.size or (gaps.size - 2) * math.log(2 * error / step) > math.log(CHANCE):
        return None
    for tidy in _tidy_steps(step, doubt):
        if gaps.min() > tidy / 2 and _distance(elapsed, tidy).max() <= error:
            return Clock(tidy, error)
    return None


def _tidy_steps(step: float, doubt: float) -> Iterator[float]:
    """Periods and frequencies within `doubt` of a step, those with the fewest digits first."""
    for digits in range(1, 18):
        for tidy in (float(f"{step:.{digits}g}"), 1 / float(f"{1 / step:.{digits}g}")):
            if abs(tidy - step) <= doubt:
                yield tidy


def _distance(lengths: np.ndarray, step: float) -> np.ndarray:
    return np.abs(lengths - np.rint(lengths / step) * step)


def _misfits(elapsed: np.ndarray, clock: Clock, same: float) -> Int[np.ndarray, "few"]:
    """Some events that are off the clock, or that it would merge with the event before."""
    found = []
    for first in range(0, elapsed.size, CHUNK):
        first = max(first - 1, 0)
        part = elapsed[first : first + CHUNK + 1]
        off = _distance(part, clock.step) > clock.noise + 4e-16 * part
        gaps = np.diff(part)
        off[1:] |= (gaps > same) & (gaps < clock.step / 2)
        found.append(first + np.flatnonzero(off)[:16])
    return np.concatenate(found)
