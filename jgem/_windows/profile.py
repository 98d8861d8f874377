"""A label's tally after any of many cuts beyond each of its window ends, from one pass.

An event of age `y` is near for `relu(m - y) - relu(m - y - length)` of a row (see `cuts`). So two
entries in a histogram of ages, of a weight and of the weight times the age, serve every cut `m`.
Windows here are on or off: the threshold is 1.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Int

from jgem._host import bucket
from jgem._pytree import Array
from jgem._windows.blocks import StatePath, join_blocks, row_blocks, with_room
from jgem._windows.cuts import movers, settle
from jgem._windows.index import Index
from jgem._windows.locate import add_at, take
from jgem._windows.rows import Ends, Rows
from jgem._windows.states import row_states
from jgem._windows.stretches import Stretches

GRID = 2048  # an end's cuts lie on a grid with at most this many points
_CHANNELS = 4


class Cuts(NamedTuple):
    """The cuts beyond one end: `points`, increasing from 1 to `GRID`, times `spacing` ticks."""

    spacing: int
    points: Int[np.ndarray, "cut"]


class _Layout(NamedTuple):
    """Where ages fall in the histogram: a tally, then `[end, bin, kind, state, channel]`."""

    states: Int[Array, ""]
    bins: Int[Array, ""]
    density: Float[Array, "end"]  # grid points in a tick
    bin_of_point: Int[Array, "end point"]  # negative past the last cut


@jax.jit(donate_argnums=0)
def _accumulate(
    histogram: Float[Array, "entry 2"],
    index: Index,
    rows: Rows,
    ends: Ends,
    layout: _Layout,
    weights: Float[Array, "stretch"],
) -> tuple[Float[Array, "entry 2"], Int[Array, "row"]]:
    states = row_states(rows, ends, threshold=1)
    cells = states + rows.is_event.astype(jnp.int32) * layout.states
    weight = jnp.where(rows.is_event, 1, take(weights, rows.stretches))
    per_bin = 2 * layout.states * _CHANNELS

    def add_end(end: Array, histogram: Array) -> Array:
        first = 2 * layout.states + end * layout.bins * per_bin
        for channel, age, present in movers(index, rows, ends, end, threshold=1):
            for sign, at in ((1, age), (-1, age + rows.lengths)):
                beyond = (at - ends.lags[end]).astype(weight.dtype)
                point = jnp.clip((beyond + 0.5) * layout.density[end], 0, GRID).astype(jnp.int32)
                found = take(layout.bin_of_point.ravel(), end * (GRID + 1) + point)
                place = first + found * per_bin + cells * _CHANNELS + channel
                counted = present & (found >= 0) & (rows.lengths > 0)
                entry = jnp.stack([sign * weight, sign * weight * beyond], axis=1)
                histogram = add_at(histogram, jnp.where(counted, place, -1), entry)
        return histogram

    histogram = add_at(histogram, cells, (weight * rows.lengths)[:, None])
    return lax.fori_loop(jnp.int32(0), ends.size, add_end, histogram), states


class Profile:
    """One pass over a label's rows, in which each stretch's time counts with a weight."""

    def __init__(
        self,
        index: Index,
        stretches: Stretches,
        child: int,
        ends: Ends,
        cuts: Sequence[Cuts],
        weights: Float[Array, "stretch"],
    ) -> None:
        self._cuts = cuts
        self._ends = ends = with_room(ends)
        states = 2 ** int(ends.closes.sum())
        bins = max((len(each.points) for each in cuts), default=0)
        layout = _Layout(
            np.int32(states),
            np.int32(bins),
            np.ones(ends.lags.size),
            np.empty((ends.lags.size, GRID + 1), np.int8),
        )
        for end, (spacing, points) in enumerate(cuts):
            layout.density[end] = 1 / spacing
            widths = np.diff(points, prepend=0, append=GRID + 1)
            layout.bin_of_point[end] = np.repeat([*range(len(points)), -1], widths)

        entries = 2 * states * (1 + len(cuts) * bins * _CHANNELS)
        histogram = np.zeros((bucket(entries, least=2**16, base=4), 2))
        self._blocks = []
        for rows in row_blocks(index, stretches, child, ends):
            histogram, row_state = _accumulate(histogram, index, rows, ends, layout, weights)
            self._blocks.append((rows._replace(slots=None, floors=None), row_state))
        sums = np.asarray(histogram)[:entries]
        self._ages = sums[2 * states :].reshape(len(cuts), bins, 2, states, _CHANNELS, 2)
        self.tally: Float[np.ndarray, "2 state"] = sums[: 2 * states, 0].reshape(2, states).copy()

    @cached_property
    def path(self) -> StatePath:
        """The label's state over all observed time."""
        return join_blocks(self._blocks)

    def after_cuts(self, end: int) -> Float[np.ndarray, "cut 2 state"]:
        """The tally of the structure with one more end, at each of the cuts beyond this one."""
        spacing, points = self._cuts[end]
        sums = self._ages[end, : len(points)].cumsum(axis=0)
        flows = sums[..., 0] * (points * float(spacing))[:, None, None, None] - sums[..., 1]
        earlier = 2 ** int(self._ends.closes[: end + 1].sum())
        bounded = end + 1 < len(self._cuts) and bool(self._ends.closes[end + 1])
        far = 1 + bounded  # the values that the far group's count takes
        before = self.tally.reshape(2, earlier, far, -1).swapaxes(-1, -2)
        before = np.concatenate([before, np.zeros_like(before)], axis=-1)[..., :2]
        flows = flows.reshape(len(points), 2, earlier, far, -1, _CHANNELS).sum(axis=3)
        cells = settle(flows, before, bounded, threshold=1)[..., :: 2 // far]
        return cells.swapaxes(-1, -2).reshape(len(points), 2, -1)
