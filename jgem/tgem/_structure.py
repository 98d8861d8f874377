"""Which windows each label looks at."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import TypeAlias

import numpy as np
from jaxtyping import Bool, Int

from jgem._context.tables import Context
from jgem._errors import InputError
from jgem._events.events import Events, Label
from jgem._events.sources import Sources
from jgem._host import namespace, pad
from jgem._limits import MAX_STATES
from jgem._pytree import Array, pytree, static
from jgem._windows.states import strides
from jgem._windows.windows import UNUSED, Windows, from_timescales

# child -> parent -> the upper ends of the windows that partition (0, horizon]
Timescales: TypeAlias = dict[Label, dict[Label, list[float]]]

LAG_TOLERANCE = 1e-6  # lags this close, relatively, are one lag: float32 may have rounded either


@pytree
class Structure:
    """A graph with a timescale on each edge. Build it with `tgem.structure`.

    A label's *state* is the number whose digits, in base `threshold + 1`, are the clipped counts
    in its windows. The first window is the most significant digit. A learned structure also has
    each window's `Role`, the context that it was found in, and the `Sources` of any parents that
    are not a label's own events. A refit keeps them.
    """

    windows: Windows
    labels: tuple[Label, ...] = static()
    threshold: int = static(default=1)
    roles: Int[Array, "label window"] | None = None
    context: Context | None = None
    sources: Sources | None = None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Structure):
            return NotImplemented
        mine, theirs = self.trimmed().windows, other.trimmed().windows
        return (
            (self.labels, self.threshold) == (other.labels, other.threshold)
            and np.array_equal(mine.parents, theirs.parents)
            and np.allclose(mine.hi, theirs.hi, rtol=LAG_TOLERANCE, atol=0)
        )

    def __repr__(self) -> str:
        plain = isinstance(self.windows.hi, np.ndarray) and self.windows.hi.ndim == 2
        shown = self.timescales if plain else self.windows
        return f"Structure({shown}, labels={self.labels}, threshold={self.threshold})"

    @property
    def used(self) -> Bool[Array, "label window"]:
        """Which slots hold a window."""
        return self.windows.parents != UNUSED

    @property
    def capacity(self) -> int:
        """The length of every state axis: the states of a label that uses all its slots."""
        return (self.threshold + 1) ** self.windows.parents.shape[-1]

    @property
    def sizes(self) -> Int[Array, "label"]:
        """Each label's number of states."""
        return (self.threshold + 1) ** self.used.sum(axis=-1)

    @property
    def strides(self) -> Int[Array, "label window"]:
        """What an event in each window adds to the state."""
        return strides(self.used, self.threshold)

    @property
    def timescales(self) -> Timescales:
        """The edges, in the form that `tgem.structure` takes."""
        parents, hi = np.asarray(self.windows.parents), np.asarray(self.windows.hi)
        timescales: Timescales = {}
        for child, slot in np.argwhere(parents != UNUSED):
            edges = timescales.setdefault(self.labels[child], {})
            edges.setdefault(self.name_of(parents[child, slot]), []).append(float(hi[child, slot]))
        return timescales

    @property
    def is_bare(self) -> bool:
        """Whether it has only what the paper's models have: no context, and no other sources."""
        return self.context is None and self.sources is None

    def name_of(self, parent: int) -> Label:
        """A window's parent's label, followed by its source if it has one."""
        if self.sources is None or parent < len(self.labels):
            return self.labels[parent]
        label, source = self.sources.describe(parent)
        return f"{self.labels[label]} ({source})"

    def digits(self) -> Int[Array, "label state window"]:
        """Each state's clipped counts."""
        xp = namespace(self)
        states = xp.arange(self.capacity)[None, :, None]
        digits = states // xp.maximum(self.strides, 1)[:, None] % (self.threshold + 1)
        return xp.where(self.used[:, None], digits, 0)

    def resized(self, slots: int) -> "Structure":
        """The same structure with this many slots a label, which must be enough."""

        def resize(values: Array, fill: int) -> Array:
            return pad(values[:, :slots], slots, fill)

        windows = self.windows
        resized = Windows(
            resize(windows.parents, UNUSED), resize(windows.lo, 0), resize(windows.hi, 0)
        )
        roles = None if self.roles is None else resize(self.roles, 0)
        return Structure(resized, self.labels, self.threshold, roles, self.context, self.sources)

    def trimmed(self) -> "Structure":
        """The same structure with no more slots than it needs, on the host."""
        return self.resized(int(np.asarray(self.used).sum(axis=-1).max()))

    def in_ticks(self, events: Events) -> tuple[Array, Array, Array]:
        """The windows' parents, and their lower and upper ends on the events' timeline."""
        if self.sources is not None:
            raise InputError(
                "the paper's statistics and search have no topology, marks or durations, which "
                "this structure reads: use tgem.fit or tgem.learn"
            )
        windows = self.windows
        return windows.parents, events.to_ticks(windows.lo), events.to_ticks(windows.hi)


def structure(
    timescales: Mapping[Label, Mapping[Label, Sequence[float]]],
    labels: Iterable[Label] | None = None,
    threshold: int = 1,
) -> Structure:
    """Describe a timescale graphical event model's graph.

    Args:
        timescales: For each child and each of its parents, the increasing upper ends of the
            windows: `[1, 2]` stands for `(0, 1]` and `(1, 2]`.
        labels: All labels, if some have no edge.
        threshold: The count at which a window stops telling events apart.

    Examples:
        >>> structure({"B": {"A": [1, 2]}}).sizes
        array([1, 4])
    """
    if not isinstance(threshold, Integral) or threshold < 1:
        raise InputError(f"threshold must be a whole number of 1 or more, not {threshold!r}")
    windows, names = from_timescales(timescales, labels)
    check_states(windows.parents.shape[1], threshold)
    return Structure(windows, names, int(threshold))


def most_windows(threshold: int) -> int:
    """The windows that one label may have."""
    return int(math.log(MAX_STATES + 0.5, threshold + 1))


def check_states(windows: int, threshold: int) -> None:
    """Refuse a rate table past the limit."""
    if windows > most_windows(threshold):
        raise InputError(
            f"{windows} windows at threshold {threshold} give one label more than the limit of "
            f"{MAX_STATES:,} states; jgem.loglinear has room for many parents"
        )
