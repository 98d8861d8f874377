"""Which windows each label looks at, and how their counts enter its log rate."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._errors import InputError
from jgem._events.events import Events, Label
from jgem._host import is_traced, namespace
from jgem._pytree import Array, pytree, static
from jgem._windows.windows import UNUSED, Windows, from_timescales

NO_CLIP = 2**31 - 1


class Graph(Protocol):
    """Windows that share one threshold, such as a `tgem.Structure`."""

    @property
    def windows(self) -> Windows: ...

    @property
    def labels(self) -> tuple[Label, ...]: ...

    @property
    def threshold(self) -> int: ...


@pytree
class Structure:
    """Each label's windows. Build it with `loglinear.structure`.

    Attributes:
        windows: The windows. They may overlap, and the parent `len(labels)` stands for any label.
        clips: The count at which each window stops telling events apart.
        damped: Whether a window's clipped count `n` enters as `log2(1 + n)`. One event counts as 1
            either way.
        labels: The sorted label names.
        background: Which windows are context and not part of an edge, if any are.
    """

    windows: Windows
    clips: Int[Array, "label window"]
    damped: Bool[Array, "label window"]
    labels: tuple[Label, ...] = static()
    background: Bool[Array, "label window"] | None = None

    @staticmethod
    def clipped(windows: Windows, labels: tuple[Label, ...], threshold: int) -> "Structure":
        """A structure in which every window's count is clipped alike."""
        shape = windows.parents.shape
        return Structure(
            windows, np.full(shape, threshold, np.int32), np.zeros(shape, bool), labels
        )

    @property
    def used(self) -> Bool[Array, "label window"]:
        """Which slots hold a window."""
        return self.windows.parents != UNUSED

    @property
    def may_count_any(self) -> bool:
        """Whether a window counts events of any label, or might for all that a trace can tell."""
        parents = self.windows.parents
        return is_traced(parents) or bool((np.asarray(parents) == len(self.labels)).any())

    def in_ticks(self, events: Events) -> tuple[Array, Array, Array]:
        """The windows' parents, and their lower and upper ends on the events' timeline."""
        windows = self.windows
        return windows.parents, events.to_ticks(windows.lo), events.to_ticks(windows.hi)


def structure(
    timescales: Mapping[Label, Mapping[Label, Sequence[float]]],
    labels: Iterable[Label] | None = None,
    threshold: int = 1,
) -> Structure:
    """Describe a graph, as `tgem.structure` does, but with no limit on a label's windows.

    Args:
        timescales: For each child and each of its parents, the increasing upper ends of the
            windows: `[1, 2]` stands for `(0, 1]` and `(1, 2]`.
        labels: All labels, if some have no edge.
        threshold: The count at which a window stops telling events apart.
    """
    if not isinstance(threshold, Integral) or not 1 <= threshold <= NO_CLIP:
        raise InputError(f"threshold must be a whole number of 1 or more, not {threshold!r}")
    return Structure.clipped(*from_timescales(timescales, labels), threshold)


def as_structure(graph: Structure | Graph) -> Structure:
    """The structure itself, or one with the same windows as a timescale model's."""
    if isinstance(graph, Structure):
        return graph
    return Structure.clipped(graph.windows, graph.labels, graph.threshold)


def window_values(counts: Array, clips: Array, damped: Array) -> Float[Array, "..."]:
    """What windows' weights are multiplied by."""
    xp = namespace(counts, clips, damped)
    clipped = xp.minimum(counts, clips).astype(float)
    return xp.where(damped, xp.log2(1 + clipped), clipped)


def with_any_label(events: Events) -> Events:
    """The log with a copy of each event under one more label, which windows on "any" then count."""
    xp, any_label = namespace(events), len(events.labels)
    real = events.codes < any_label
    pairs = xp.stack([events.codes, xp.full_like(events.codes, any_label)], axis=1)
    codes = xp.where(real[:, None], pairs, any_label + 1).ravel()
    return dataclasses.replace(
        events, ticks=xp.repeat(events.ticks, 2), codes=codes, labels=(*events.labels, "")
    )
