"""A label's tally after any of many cuts beyond each of its window ends, from one pass.

An event of age `y` is near for `relu(m - y) - relu(m - y - length)` of a row (see `cuts`). So two
entries in a histogram of ages, each of a weight and of the weight times the age, serve every cut
`m`. Windows here are on or off: the threshold is 1.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Complex, Float, Int

from jgem._host import bucket, kernel, namespace
from jgem._pytree import Array
from jgem._windows.blocks import StatePath, join_blocks, row_blocks, state_path, with_room
from jgem._windows.cuts import mover, opens_window, settle
from jgem._windows.index import Index
from jgem._windows.locate import add_at, take
from jgem._windows.rows import Ends, Rows
from jgem._windows.states import row_states
from jgem._windows.stretches import Stretches

_POINTS = 2048  # the cuts beyond an end lie on a uniform grid of at most this many points
_REACH = 7  # an extension may add this many times the horizon
_LARGE_TABLE = 64  # states past which cuts are half as dense, since each costs a table
_LARGE_LOG = 2**24  # events past which rows are made again for the path: kept, they take gigabytes
_CHANNELS = 4
_ENTRIES = 2**17  # in a histogram; ends that need more are shared among several
_INSIDE = 0.4142  # of a tick or step, so that rounding never decides its side of a point


class _Layout(NamedTuple):
    """Where ages fall in a histogram: after a tally, at `[end, bin, kind, state, channel]`."""

    ends: Bool[Array, "end"]  # those that this histogram is for
    states: Int[Array, ""]
    bins: Int[Array, ""]
    fineness: Int[Array, ""]  # there are 2**fineness cuts an octave
    step: Float[Array, ""]  # of the clock, in ticks
    spacings: Float[Array, "end"]  # the steps between an end's grid points
    points: Int[Array, "end"]  # how many points an end has


def _bins(cells: Array, points: Array, bounded: Array, fineness: Array) -> Array:
    """The bin of each cell between grid points. The cuts are where it changes.

    Bins narrow towards a window's ends, so that a pass both looks across scales and homes in.
    """
    xp = namespace(cells)

    def octaves(distance: Array) -> Array:
        # A float's exponent and leading bits are a logarithm that needs no table.
        bits = (distance + (1 << fineness)).astype(xp.float32).view(xp.int32)
        return (bits >> (23 - fineness)) - ((127 + fineness) << fineness)

    half = xp.where(bounded, points // 2, points)
    from_far = 2 * octaves(half) + 1 - octaves(points - cells)
    return xp.where(cells <= half, octaves(cells), from_far)


@kernel(donate_argnums=0)
def _accumulate(
    histogram: Complex[Array, "entry"],
    index: Index,
    rows: Rows,
    ends: Ends,
    layout: _Layout,
    weights: Array,
) -> tuple[Complex[Array, "entry"], Int[Array, "row"]]:
    """Add a block of rows. An entry's two sums are one complex number, to halve the scatters."""
    states = row_states(rows, ends, threshold=1)
    cells = states + rows.is_event.astype(jnp.int32) * layout.states
    weight = jnp.where(rows.is_event, 1, take(weights, rows.stretches))
    per_bin = 2 * layout.states * _CHANNELS
    bounded = opens_window(ends)

    # Every end has a youngest event beyond it. One that opens a window has an oldest too.
    turns = jnp.concatenate([layout.ends, layout.ends & bounded]).cumsum(dtype=jnp.int32)

    def add_mover(turn: Array, histogram: Array) -> Array:
        oldest, end = jnp.divmod((turns <= turn).sum(dtype=jnp.int32), bounded.size)
        channel, age, present = mover(index, rows, ends, end, 1, rank=0, from_oldest=oldest > 0)
        own_bins = (turns[end] - 1) * layout.bins
        first = 2 * layout.states + own_bins * per_bin + cells * _CHANNELS + (channel & 3)
        points, density = layout.points[end], 1 / layout.spacings[end]
        counted = jnp.where(present & (rows.lengths > 0), weight, 0)
        for signed, at in ((counted, age), (-counted, age + rows.lengths)):
            beyond = (at - ends.lags[end]).astype(weight.dtype)
            steps = jnp.floor((beyond + _INSIDE) * (1 / layout.step))
            cell = jnp.clip((steps + _INSIDE) * density, 0, points).astype(jnp.int32)
            place = first + _bins(cell, points, bounded[end], layout.fineness) * per_bin
            histogram = add_at(histogram, place, lax.complex(signed, signed * beyond))
        return histogram

    histogram = add_at(histogram, cells, (weight * rows.lengths).astype(histogram.dtype))
    return lax.fori_loop(jnp.int32(0), turns[-1], add_mover, histogram), states


@functools.lru_cache(maxsize=4096)
def _cuts(points: int, bounded: bool, fineness: int) -> tuple[np.ndarray, np.ndarray]:
    """The grid points at which bins end, and those bins followed by the one past them all."""
    cells = np.arange(points + 1, dtype=np.int32)
    bins = _bins(cells, np.int32(points), np.bool_(bounded), np.int32(fineness))
    last_cells = np.flatnonzero(np.diff(bins))
    return last_cells + 1, bins[np.append(last_cells, points)]


class Profile:
    """One pass over a label's rows, in which each stretch's time counts with a weight.

    Cuts keep to a clock of `step` ticks, and extend no edge past `longest`.
    """

    def __init__(
        self,
        index: Index,
        stretches: Stretches,
        weights: Float[Array, "stretch"],
        child: int,
        ends: Ends,
        step: int,
        longest: int,
    ) -> None:
        self._ends = ends = with_room(ends)
        self._bounded = opens_window(ends)
        lags = ends.lags.astype(np.int64)
        extension = np.clip(longest - lags, 0, _REACH * lags)
        spans = np.where(self._bounded, np.roll(lags, -1) - lags - 1, extension)
        self._step = step
        self._spacings = np.maximum(spans // step / (_POINTS + 0.5), 1)
        points = (spans // step // self._spacings).astype(np.int32)

        states = 2 ** int(ends.closes.sum())
        fineness = 1 if states > _LARGE_TABLE else 2
        self._cuts = [
            _cuts(int(points[end]), bool(self._bounded[end]), fineness) for end in range(ends.size)
        ]
        bins = 1 + max((int(used[-1]) for _, used in self._cuts), default=0)
        per_end = bins * 2 * states * _CHANNELS
        entries = bucket(2 * states + per_end, _ENTRIES, base=4)
        groups = np.arange(lags.size) // ((entries - 2 * states) // per_end)
        groups[ends.size :] = -1
        shape = (
            np.int32(states),
            np.int32(bins),
            np.int32(fineness),
            np.float64(step),
            self._spacings,
            points,
        )
        layouts = [_Layout(groups == group, *shape) for group in range(max(groups.max(), 0) + 1)]

        histograms = [np.zeros(entries, complex) for _ in layouts]
        self._blocks = []
        self._retrace = functools.partial(state_path, index, stretches, child, ends, 1)
        for rows in row_blocks(index, stretches, child, ends):
            for group, layout in enumerate(layouts):
                histograms[group], row_state = _accumulate(
                    histograms[group], index, rows, ends, layout, weights
                )
            if index.by_label.size < _LARGE_LOG:
                self._blocks.append((rows._replace(slots=None, floors=None), row_state))
        self._ages = [
            ages
            for histogram, layout in zip(histograms, layouts, strict=True)
            for ages in np.asarray(histogram)[2 * states :][: layout.ends.sum() * per_end].reshape(
                -1, per_end
            )
        ]
        tally = np.asarray(histograms[0])[: 2 * states].real
        self.tally: Float[np.ndarray, "2 state"] = tally.reshape(2, states).copy()

    @property
    def path(self) -> StatePath:
        """The label's state over all observed time."""
        return join_blocks(self._blocks) if self._blocks else self._retrace()

    def after_cuts(
        self, end: int
    ) -> tuple[Int[np.ndarray, "cut"], Float[np.ndarray, "cut 2 state"]]:
        """The lags of the cuts beyond an end, and the tally with each as one more end."""
        points, bins = self._cuts[end]
        beyond = np.ceil(points * self._spacings[end] - _INSIDE).astype(np.int64) * self._step
        states = self.tally.shape[1]
        earlier = 2 ** int(self._ends.closes[: end + 1].sum())
        bounded = bool(self._bounded[end])
        far = 1 + bounded  # the values that the far group's count takes
        later = states // (earlier * far)

        # Only a window that is on has events to cut.
        ages = self._ages[end].reshape(-1, 2, earlier, far, later, _CHANNELS)[:, :, :, -1]
        sums = ages.cumsum(axis=0)[bins[:-1]]
        flows = sums.real * beyond[:, None, None, None, None] - sums.imag
        before = np.zeros((2, earlier, later, 2))
        before[..., :far] = self.tally.reshape(2, earlier, far, later).swapaxes(-1, -2)
        cells = settle(flows, before, bounded, threshold=1)[..., :: 2 // far]
        return self._ends.lags[end] + beyond, cells.swapaxes(-1, -2).reshape(-1, 2, 2 * states)
