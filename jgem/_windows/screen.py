"""A quick look at every parent and every horizon, to say which deserve an exact pass.

Control times are spread in proportion to a label's fitted rate. If the model lacks nothing, each
parent's past looks the same from the controls as from the label's own events. Any difference is
scored as an approximate log-likelihood gain.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Int

from jgem._events.events import Events
from jgem._host import kernel, pad
from jgem._pytree import Array
from jgem._windows.deviance import deviance
from jgem._windows.index import Index
from jgem._windows.locate import add_at, take

_OCTAVES = 32
_FINENESS = 2  # there are 2**_FINENESS rungs an octave
_RUNGS = _OCTAVES << _FINENESS
_BLOCK = 4096
_CONTROLS_PER_EVENT = 2
_LEAST_CONTROLS = 4096  # so that a rare label's rare coincidences stand out
_REPEATS = 32  # a horizon must fit into the log this often, or it stands for a trend
_GOLDEN = (math.sqrt(5) - 1) / 2
# Past a quarter of an event in the window, a parent's last event starts to hide the earlier ones.
# Past sixteen, a window is always on.
_HIDDEN_COUNTS = (0.25, 16)


class Ladder(NamedTuple):
    """The horizons to try, in ticks, longest first. They scale with the data, on its clock."""

    rungs: Int[np.ndarray, "rung"]
    delays: Int[np.ndarray, "delay"]  # those whose parents' earlier events are worth a look too
    top: float  # the longest, before it is rounded to the clock
    step: int  # of the clock

    @property
    def octaves(self) -> int:
        """How many doublings the ladder spans."""
        return -(-self.rungs.size >> _FINENESS)

    @staticmethod
    def of(events: Events, label_sizes: Int[np.ndarray, "label"]) -> "Ladder":
        """The ladder from half a typical sequence, if that repeats, down to a step of the clock."""
        lengths = (events.ends - events.starts).astype(float)
        step = events.grain
        top = max(min(lengths @ lengths / lengths.sum() / 2, lengths.sum() / _REPEATS), step)
        octave, within = np.divmod(np.arange(_RUNGS), 2**_FINENESS)
        rungs = top * (1 - within / 2 ** (_FINENESS + 1)) / 2.0**octave // step * step
        rungs = rungs[rungs > 0].astype(events.ticks.dtype)
        gaps = lengths.sum() / label_sizes[label_sizes > 0]
        octaves = rungs[:: 2**_FINENESS]
        hidden = (octaves >= _HIDDEN_COUNTS[0] * gaps.min()) & (
            octaves <= 2 * _HIDDEN_COUNTS[1] * np.median(gaps)
        )
        return Ladder(rungs, octaves[hidden], top, step)


def controls_for(events: int) -> int:
    """How many controls a screen wants for a label with so many events."""
    return max(_CONTROLS_PER_EVENT * events, _LEAST_CONTROLS)


def place_controls(
    starts: Int[np.ndarray, "piece"],
    lengths: Int[np.ndarray, "piece"],
    rates: np.ndarray,
    controls: int,
) -> tuple[Int[np.ndarray, "control"], Int[np.ndarray, "control"]]:
    """Ticks spread evenly over a rate's integral, and the piece that holds each."""
    number = np.arange(controls)
    reached = rates * lengths
    np.cumsum(reached, out=reached)
    # Golden-ratio offsets keep the controls from falling in step with a periodic parent.
    targets = number * _GOLDEN + 0.5
    targets += number - np.floor(targets)
    targets *= reached[-1] / number.size
    piece = np.searchsorted(reached, targets)
    early = np.minimum((reached[piece] - targets) / rates[piece], lengths[piece] - 1)
    return starts[piece] + lengths[piece] - early.astype(starts.dtype), piece


class Sample:
    """Times, each with the tick at or before which events belong to other sequences."""

    def __init__(self, index: Index, ladder: Ladder, ticks: np.ndarray, floors: np.ndarray) -> None:
        self.index, self.ladder, self.ticks, self.floors = index, ladder, ticks, floors

    def __len__(self) -> int:
        return self.ticks.size

    def thinned(self) -> "Sample":
        """One control an event, for a screen that costs much for each."""
        kept = slice(None, None, _CONTROLS_PER_EVENT)
        return Sample(self.index, self.ladder, self.ticks[kept], self.floors[kept])

    @cached_property
    def on(self) -> Int[np.ndarray, "label rung"]:
        """How many of the times have an event of each label within each rung."""
        ages = np.zeros((self.index.sizes.size, 1 + _RUNGS), np.int32)
        scales = np.array([self.ladder.step, self.ladder.top], np.float32)
        for block in self._blocks():
            ages = _count_ages(ages, self.index, *block, *scales)
        within = np.asarray(ages)[:, :0:-1].cumsum(axis=1)[:, ::-1]
        return within[:, : self.ladder.rungs.size]

    @cached_property
    def moments(self) -> Float[np.ndarray, "2 label delay"]:
        """The sum, and the sum of squares, of each label's count between neighbouring delays."""
        lags, windows = pad(self.ladder.delays, _OCTAVES, 0), max(self.ladder.delays.size - 1, 0)
        sums = np.zeros((_OCTAVES, 2, self.index.sizes.size), np.float32)
        for block in self._blocks():
            sums = _sum_counts(sums, self.index, *block, lags, np.int32(windows))
        return np.moveaxis(np.asarray(sums, float)[:windows], 0, -1)

    def _blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of one size. Padding is at tick 0, before which nothing happens."""
        for first in range(0, len(self), _BLOCK):
            block = slice(first, first + _BLOCK)
            yield pad(self.ticks[block], _BLOCK, 0), pad(self.floors[block], _BLOCK, 0)


def horizon_gains(cases: Sample, controls: Sample) -> Float[np.ndarray, "label rung"]:
    """The gain from knowing whether each parent has an event in `(0, h]`, for each rung `h`."""
    on, sizes = np.stack([cases.on, controls.on], axis=-1), np.array([len(cases), len(controls)])
    return contrast(on, sizes) + contrast(sizes - on, sizes)


def delay_gains(cases: Sample, controls: Sample) -> Float[np.ndarray, "label delay"]:
    """The gain from each parent's count between one of the ladder's delays and the next shorter.

    This finds a purely delayed effect, which the age of the parent's last event does not show.
    """
    totals, squares = np.stack([cases.moments, controls.moments], axis=-1)
    sizes = np.array([len(cases), len(controls)])
    total = totals.sum(axis=-1)
    # Bursts make counts vary more than a Poisson's do, and each count says that much less.
    dispersion = squares.sum(axis=-1) / np.maximum(total, 1) - total / sizes.sum()
    return contrast(totals, sizes) / np.maximum(dispersion, 1)


def contrast(totals: Array, sizes: Int[np.ndarray, "2"]) -> Float[np.ndarray, "..."]:
    """The evidence that totals `[..., 2]` over cases and controls are out of proportion."""
    shares = totals.sum(axis=-1, keepdims=True) * (sizes / sizes.sum())
    return deviance(totals, shares).sum(axis=-1)


@kernel(donate_argnums=0)
def _count_ages(
    ages: Array, index: Index, ticks: Array, floors: Array, step: Array, top: Array
) -> Array:
    """Count each label's last events by the shortest rung that holds them, from 1; 0 if none."""
    slots = index.all_slots(index.by_time.count(jnp.maximum(ticks - 1, 0)))
    latest = take(index.by_label, slots)
    # A float's exponent and leading bits number the rungs. The factors keep an age that lies
    # exactly on a rung inside it.
    steps = jnp.ceil((ticks[:, None] - latest).astype(jnp.float32) * ((1 - 1e-6) / step))
    share = steps * ((1 - 1e-6) * step / top)
    rung = (127 << _FINENESS) - (share.view(jnp.int32) >> (23 - _FINENESS))
    rung = jnp.where(latest > floors[:, None], jnp.clip(rung, 0, _RUNGS), 0)
    place = jnp.arange(0, ages.size, 1 + _RUNGS, dtype=jnp.int32)[None] + rung
    return add_at(ages.ravel(), place.ravel(), 1).reshape(ages.shape)


@kernel(donate_argnums=0)
def _sum_counts(
    sums: Array, index: Index, ticks: Array, floors: Array, lags: Array, windows: Array
) -> Array:
    def add_window(turn: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        sums, older = carry
        positions = index.by_time.count(jnp.maximum(ticks - 1 - lags[turn], floors))
        newer = index.all_slots(positions)
        counts = (newer - older).astype(sums.dtype)
        # The first turn only finds the slots: its sums go to the last row, which is spare.
        return sums.at[turn - 1].add(jnp.stack([_sum_rows(counts), _sum_rows(counts**2)])), newer

    nowhere = jnp.zeros((ticks.size, index.sizes.size), jnp.int32)
    return lax.fori_loop(jnp.int32(0), windows + 1, add_window, (sums, nowhere))[0]


def _sum_rows(values: Float[Array, "time label"]) -> Float[Array, "label"]:
    """`sum(axis=0)` in a third of the time: the first additions fuse with what makes the values."""
    partial = sum(jnp.split(values, 8))
    return jnp.matmul(jnp.ones(_BLOCK // 8, values.dtype), partial, precision="highest")
