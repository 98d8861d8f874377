"""The raw counts of one label before and after another: a cross-correlogram, with no model."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jgem._events.events import Events

_BINS = 16  # the most on each side of the parent
_MOST_PARENTS = 5_000  # more are thinned evenly, so that an edge's cost has a bound


class Correlogram(NamedTuple):
    """Pairs of a parent event and a child event in one observed stretch, by their lag.

    Attributes:
        width: That of a bin, in the user's unit. Bin `k` holds the distances `(k, k + 1] * width`.
        counts: The pairs with the child before the parent, and those with it after.
        expected: The same, were the child spread evenly over each stretch.
        ties: The pairs at the very same time, which are on neither side.
        parents: The parent events that were used.
        observed: Those that they were chosen from.
    """

    width: float
    counts: Int[np.ndarray, "side bin"]
    expected: Float[np.ndarray, "side bin"]
    ties: int
    parents: int
    observed: int


def correlogram(
    events: Events,
    parents: Int[np.ndarray, "parent"],
    children: Int[np.ndarray, "child"],
    reach: float,
) -> Correlogram:
    """Count the children around the parents, both given as sorted ticks, to twice `reach`."""
    # A bin is whole steps of the clock. Otherwise some bins would hold more steps than others.
    steps = max(int(events.to_ticks(np.float64(reach))) // events.grain, 1)
    per_bin = -(-2 * steps // _BINS)
    width, bins = per_bin * events.grain, max(-(-2 * steps // per_bin), _BINS // 4)

    starts, ends, _ = (np.asarray(field, np.int64) for field in events.stretches)
    parents = parents[parents > starts[np.searchsorted(ends, parents).clip(max=ends.size - 1)]]
    observed = parents.size
    parents = parents[:: -(-observed // _MOST_PARENTS) or 1].astype(np.int64)
    own = np.searchsorted(ends, parents)
    start, end = starts[own], ends[own]

    def through(ticks: np.ndarray) -> np.ndarray:
        return np.searchsorted(children, ticks.astype(children.dtype), side="right")

    offsets = width * np.arange(bins + 1)[:, None]
    borders = np.clip([parents - 1 - offsets, parents + offsets], start, end)
    passed = through(borders).sum(axis=-1)
    rates = (through(end) - through(start)) / (end - start)
    counts, expected = np.abs(np.diff(passed)), np.abs(np.diff(borders, axis=1)) @ rates
    ties = int(passed[1, 0] - passed[0, 0])
    return Correlogram(events.to_lag(width), counts, expected, ties, parents.size, observed)
