"""A quick look at every parent and every horizon, to say which deserve an exact pass.

Control times are spread in proportion to a label's fitted rate. If the model lacks nothing, each
parent's past looks the same from the controls as from the label's own events. Any difference is
scored as an approximate log-likelihood gain.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Int

from jgem._events.events import Events
from jgem._host import pad
from jgem._pytree import Array
from jgem._windows.deviance import deviance
from jgem._windows.index import Index
from jgem._windows.locate import add_at, take

_RUNGS = 64  # two an octave
_BLOCK = 2048
_CONTROLS_PER_EVENT = 2
_LEAST_CONTROLS = 4096  # so that a rare label's rare coincidences stand out
_REPEATS = 32  # a horizon must fit into the log this often, or it stands for a trend
_GOLDEN = (math.sqrt(5) - 1) / 2
# Past a quarter of an event in the window, a parent's last event starts to hide the earlier ones.
# Past sixteen, a window is always on.
_HIDDEN_COUNTS = (0.25, 16)


class Sample(NamedTuple):
    """Times, each with the tick at or before which events belong to other sequences."""

    ticks: Int[np.ndarray, "time"]
    floors: Int[np.ndarray, "time"]

    def blocks(self) -> Iterator["Sample"]:
        """Blocks of one size. Padding is at tick 0, before which nothing happens."""
        for first in range(0, len(self.ticks), _BLOCK):
            yield Sample(*(pad(field[first : first + _BLOCK], _BLOCK, 0) for field in self))


class Ladder(NamedTuple):
    """The horizons to try, in ticks, longest first. They scale with the data, and keep to its clock."""

    rungs: Int[np.ndarray, "rung"]
    delays: Int[np.ndarray, "delay"]  # those whose parents' earlier events are worth a look too

    @staticmethod
    def of(events: Events, label_sizes: Int[np.ndarray, "label"]) -> "Ladder":
        """The ladder from half a typical sequence down to one step of the clock."""
        lengths = (events.ends - events.starts).astype(float)
        step = max(int(events.step), 1)
        top = max(min(lengths @ lengths / lengths.sum() / 2, lengths.sum() / _REPEATS), step)
        if events.step:
            top = step * 2 ** math.floor(math.log2(top / step))
        rung = np.arange(_RUNGS)
        rungs = (top * np.where(rung % 2, 0.75, 1) / 2.0 ** (rung // 2) // step * step)
        rungs = rungs[rungs > 0].astype(events.ticks.dtype)
        gaps = lengths.sum() / label_sizes[label_sizes > 0]
        octaves = rungs[::2]
        hidden = (octaves >= _HIDDEN_COUNTS[0] * gaps.min()) & (
            octaves <= 2 * _HIDDEN_COUNTS[1] * np.median(gaps)
        )
        return Ladder(rungs, octaves[hidden])


def place_controls(
    starts: Int[np.ndarray, "piece"], lengths: Int[np.ndarray, "piece"], rates: np.ndarray, events: int
) -> tuple[Int[np.ndarray, "control"], Int[np.ndarray, "control"]]:
    """Ticks spread evenly over a rate's integral, and the piece that holds each."""
    number = np.arange(max(_CONTROLS_PER_EVENT * events, _LEAST_CONTROLS))
    reached = np.cumsum(rates * lengths)
    # Golden-ratio offsets keep the controls from falling in step with a periodic parent.
    targets = (number + np.modf(number * _GOLDEN + 0.5)[0]) * (reached[-1] / number.size)
    piece = np.searchsorted(reached, targets)
    early = np.minimum((reached[piece] - targets) / rates[piece], lengths[piece] - 1)
    return starts[piece] + lengths[piece] - early.astype(starts.dtype), piece


def horizon_gains(
    index: Index, ladder: Ladder, cases: Sample, controls: Sample
) -> Float[np.ndarray, "label rung"]:
    """The gain from knowing whether each parent has an event in `(0, h]`, for each rung `h`."""
    top = np.float32(ladder.rungs[0])
    on = []
    for sample in (cases, controls):
        ages = np.zeros(index.sizes.size * _RUNGS, np.int32)
        for block in sample.blocks():
            ages = _count_ages(ages, index, block, top)
        within = np.asarray(ages).reshape(-1, _RUNGS)[:, ::-1].cumsum(axis=1)[:, ::-1]
        on.append(within[:, : ladder.rungs.size])
    sizes = np.array([len(cases.ticks), len(controls.ticks)])
    return contrast(np.stack(on, axis=-1), sizes) + contrast(sizes - np.stack(on, axis=-1), sizes)


def delay_gains(
    index: Index, ladder: Ladder, cases: Sample, controls: Sample
) -> Float[np.ndarray, "label delay"]:
    """The gain from each parent's count between one of the ladder's delays and the next shorter.

    This finds a purely delayed effect, which the age of the parent's last event does not show.
    """
    lags, windows = pad(ladder.delays, _RUNGS // 2, 0), max(ladder.delays.size - 1, 0)
    moments = []
    for sample in (cases, controls):
        sums = np.zeros((lags.size, 2, index.sizes.size), np.float32)
        for block in sample.blocks():
            sums = _sum_counts(sums, index, block, lags, np.int32(windows))
        moments.append(np.asarray(sums, float)[:windows].T)
    totals, squares = np.stack(moments, axis=-1).swapaxes(0, 1)
    sizes = np.array([len(cases.ticks), len(controls.ticks)])
    total = totals.sum(axis=-1)
    # Bursts make counts vary more than a Poisson's do, and each count says that much less.
    dispersion = squares.sum(axis=-1) / np.maximum(total, 1) - total / sizes.sum()
    return contrast(totals, sizes) / np.maximum(dispersion, 1)


def contrast(totals: Array, sizes: Int[np.ndarray, "2"]) -> Float[np.ndarray, "..."]:
    """The evidence that totals `[..., 2]` over cases and controls are out of proportion."""
    shares = totals.sum(axis=-1, keepdims=True) * (sizes / sizes.sum())
    return deviance(totals, shares).sum(axis=-1)


@jax.jit(donate_argnums=0)
def _count_ages(ages: Array, index: Index, sample: Sample, top: Array) -> Array:
    latest = take(index.by_label, index.all_slots(index.by_time.count(sample.ticks - 1)))
    # A float's exponent and first mantissa bit number the half octaves. The factor keeps an age
    # that lies exactly on a rung inside it.
    share = (sample.ticks[:, None] - latest).astype(jnp.float32) * ((1 - 1e-6) / top)
    rung = jnp.minimum(2 * 127 - 1 - (lax.bitcast_convert_type(share, jnp.int32) >> 22), _RUNGS - 1)
    place = jnp.arange(index.sizes.size, dtype=jnp.int32)[None] * _RUNGS + rung
    seen = (latest > sample.floors[:, None]) & (rung >= 0)
    return add_at(ages, jnp.where(seen, place, -1).ravel(), 1)


@jax.jit(donate_argnums=0)
def _sum_counts(sums: Array, index: Index, sample: Sample, lags: Array, windows: Array) -> Array:
    def slots(lag: Array) -> Array:
        return index.all_slots(index.by_time.count(jnp.maximum(sample.ticks - 1 - lag, sample.floors)))

    def add_window(window: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        sums, older = carry
        newer = slots(lags[window + 1])
        counts = (newer - older).astype(sums.dtype)
        return sums.at[window].add(jnp.stack([counts.sum(axis=0), (counts**2).sum(axis=0)])), newer

    return lax.fori_loop(jnp.int32(0), windows, add_window, (sums, slots(lags[0])))[0]
