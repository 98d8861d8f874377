"""An edge in plain units: extra events, their usual delay, and their share of the child."""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
from jaxtyping import Float

from jgem._events.sources import LASTING, MARK


class PlainUnits(TypedDict, total=False):
    """The fields of an `Edge` that only a fit can give."""

    extra: float
    delay: float | None
    share: float


def plain_units(
    added: float,
    parents: float,
    children: float,
    windows: Sequence[tuple[float, float]],
    portions: Float[np.ndarray, "window"],
) -> PlainUnits:
    """An edge's figures, from the events that it accounts for.

    Args:
        added: The child events expected with the edge, less those expected without it.
        parents: The parent's events.
        children: The child's events.
        windows: The edge's windows, which may overlap.
        portions: The events that each window adds.
    """
    if not parents > 0 or not np.isfinite(added):
        return {}
    # An inhibition's share is of the events that would otherwise be, so none exceeds 1 in size.
    share = added / max(children, children - added, abs(added)) if added else 0.0
    delay = _median_lag(np.asarray(windows, float), np.sign(added) * np.asarray(portions, float))
    return {"extra": float(added / parents), "delay": delay, "share": float(share)}


def window_units(
    structure: Any,
    child: int,
    slots: Sequence[int] | np.ndarray,
    sizes: Float[np.ndarray, "label"],
    added: float,
    portions: Float[np.ndarray, "window"],
) -> PlainUnits:
    """The figures of one parent's windows, given each label's events."""
    windows, sources, labels = structure.windows, structure.sources, len(sizes)
    parent = int(windows.parents[child, slots[0]])
    kind, label = divmod(parent - labels - 1, labels)
    if parent > labels:
        parents, name = sizes[label], sources.names[kind]
    else:
        parents, name = np.sum(sizes) if parent == labels else sizes[parent], None
    if name == MARK and sources.marks is not None:
        parents = parents * np.mean(sources.marks[label] >= sources.thresholds[kind, label])
    lags = list(zip(windows.lo[child, slots], windows.hi[child, slots], strict=True))
    units = plain_units(added, parents, sizes[child], lags, portions)
    # A lasting parent acts until it ends, and its window says nothing of the lags.
    return {**units, "delay": None} if name == LASTING else units


def _median_lag(
    windows: Float[np.ndarray, "window 2"], portions: Float[np.ndarray, "window"]
) -> float | None:
    """The median of the lags at which the portions, spread over their windows, sum above zero."""
    (lo, hi), marks = windows.T, np.unique(windows)
    if not np.isfinite(marks).all():
        return None
    density = portions / (hi - lo)
    steps = np.bincount(np.searchsorted(marks, [*lo, *hi]), np.append(density, -density))
    masses = np.maximum(np.cumsum(steps)[:-1], 0) * np.diff(marks)
    if not masses.sum() > 0:
        return None
    beyond = np.cumsum(masses) - masses.sum() / 2
    piece = np.argmax(beyond >= 0)
    return float(marks[piece + 1] - np.diff(marks)[piece] * beyond[piece] / masses[piece])
