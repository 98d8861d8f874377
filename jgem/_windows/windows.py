"""Look-back windows, as the two continuous-time models share them."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from numbers import Integral

import numpy as np
from jaxtyping import Float, Int

from jgem._errors import InputError
from jgem._events.events import Label, find_label
from jgem._events.names import sorted_names
from jgem._pytree import Array, pytree

UNUSED = -1  # the parent of a spare slot


@pytree
class Windows:
    """Each label's windows: slot `w` counts events of `parents[w]` at lags in `(lo[w], hi[w]]`.

    Lags are in the user's unit. A label's windows are ordered by parent, then by lag, and its
    spare slots come last, with the parent `UNUSED` and lags of zero.
    """

    parents: Int[Array, "label window"]
    lo: Float[Array, "label window"]
    hi: Float[Array, "label window"]


def from_timescales(
    timescales: Mapping[Label, Mapping[Label, Sequence[float]]], labels: Iterable[Label] | None
) -> tuple[Windows, tuple[Label, ...]]:
    """Windows and sorted labels, from the increasing upper ends for each child and parent."""
    if labels is None:
        labels = {*timescales, *(parent for edges in timescales.values() for parent in edges)}
    names = sorted_names(int(name) if isinstance(name, Integral) else name for name in labels)
    if not names:
        raise InputError("a structure needs at least one label: give labels=")

    windows: list[list[tuple[int, float, float]]] = [[] for _ in names]
    for child, edges in timescales.items():
        for parent, ends in edges.items():
            lags = list(pairwise([0.0, *np.atleast_1d(np.asarray(ends, float))]))
            if not lags or not all(lo < hi < np.inf for lo, hi in lags):
                raise InputError(
                    f"the window ends of {parent!r} -> {child!r} must be positive, finite and "
                    f"increasing, not {ends!r}"
                )
            windows[find_label(names, child)] += [(find_label(names, parent), *lag) for lag in lags]

    slots = max(map(len, windows))
    rows = [sorted(row) + [(UNUSED, 0, 0)] * (slots - len(row)) for row in windows]
    parents, lo, hi = np.moveaxis(np.array(rows, float).reshape(len(names), slots, 3), -1, 0)
    return Windows(parents.astype(np.int32), lo, hi), names
