"""Which windows each label looks at, and how their counts enter its log rate."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Protocol

import numpy as np
from jaxtyping import Bool, Int

from jgem._context.tables import Context
from jgem._errors import InputError
from jgem._events.events import Label
from jgem._events.sources import Sources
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

    @property
    def roles(self) -> Array | None: ...

    @property
    def context(self) -> Context | None: ...

    @property
    def sources(self) -> Sources | None: ...


@pytree
class Structure:
    """Each label's windows. Build it with `loglinear.structure`.

    Attributes:
        windows: The windows. They may overlap, and the parent `len(labels)` stands for any label.
        clips: The count at which each window stops telling events apart.
        damped: Whether a window's clipped count `n` enters as `log2(1 + n)`. One event counts as 1
            either way.
        labels: The sorted label names.
        additive: Whether each label's excitations add, and do not multiply. By default none do.
        roles: Each window's `Role`. By default all are parts of edges.
        context: The context that a learned model was found in, which a refit keeps.
        sources: What the parents after `len(labels)` stand for, such as neighbours' events.
    """

    windows: Windows
    clips: Int[Array, "label window"]
    damped: Bool[Array, "label window"]
    labels: tuple[Label, ...] = static()
    additive: Bool[Array, "label"] | None = None
    roles: Int[Array, "label window"] | None = None
    context: Context | None = None
    sources: Sources | None = None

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
    plain = Structure.clipped(graph.windows, graph.labels, graph.threshold)
    return dataclasses.replace(
        plain, roles=graph.roles, context=graph.context, sources=graph.sources
    )
