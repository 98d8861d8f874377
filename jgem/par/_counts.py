"""Counts of events in bins of time, with their trials, gaps and names."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Real

from jgem._errors import InputError
from jgem._events.assemble import check_label_count
from jgem._events.events import Label
from jgem._events.names import listed
from jgem._host import bucket, is_traced, namespace
from jgem._limits import MAX_CELLS
from jgem._pytree import Array, pytree, static
from jgem._status import Status
from jgem.par._inputs import as_numbers, as_width, sorted_labels


@pytree
class Counts:
    """A count matrix. Build it with `bin_events` or `par.as_counts`; NumPy reads it as `values`.

    Trials lie end to end. The first bin of each, and the first after a gap, is history only.
    A slice of time, `counts[a:b]`, is again `Counts`.

    Attributes:
        values: The events of each node in each bin; zero in a gap.
        exposure: The share of each bin that was observed: 1, less in a last bin, 0 in a gap.
        fresh: Where history restarts.
        covariates: Known inputs to each bin's log rates; it may have no columns.
        width: The length of a bin in the user's unit.
        status: `Status.OK`, unless traced values were unusable or a simulation ran away.
        labels: The sorted node names. Every node axis follows them.
        dated: Whether the unit is the second, because the events had dates.
    """

    values: Real[Array, "time node"]
    exposure: Float[Array, "time"]
    fresh: Bool[Array, "time"]
    covariates: Float[Array, "time covariate"]
    width: Float[Array, ""]
    status: Int[Array, ""]
    labels: tuple[Label, ...] = static(default=())
    dated: bool = static(default=False)

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice) or key.step is not None or self.values.ndim != 2:
            return self.values[key]
        part = self.along_time(lambda array: array[key])
        return dataclasses.replace(part, fresh=part.fresh | (np.arange(len(part)) == 0))

    def __repr__(self) -> str:
        return f"Counts(shape={getattr(self.values, 'shape', None)}, width={self.width})"

    @property
    def shape(self) -> tuple[int, ...]:
        """The bins and the nodes."""
        return self.values.shape

    @property
    def ndim(self) -> int:
        """2, or more for a batch."""
        return self.values.ndim

    @property
    def dtype(self) -> np.dtype:
        """The type of the values."""
        return self.values.dtype

    def sum(self, *args: Any, **options: Any) -> Array:
        """The sum of the values, with NumPy's arguments."""
        return self.values.sum(*args, **options)

    @property
    def scored(self) -> Float[Array, "time"]:
        """The exposure that a likelihood counts."""
        return self.exposure * ~self.fresh

    @property
    def active(self) -> Bool[np.ndarray, "node"]:
        """Which nodes have an event in a scored bin."""
        return np.any(self.values, axis=0, where=self.scored[:, None] > 0)

    @property
    def events(self) -> Float[Array, ""]:
        """The number of events in the scored bins."""
        return (self.values.sum(axis=1, dtype=float) * (self.scored > 0)).sum()

    def for_kernel(self) -> Self:
        """Without names, and padded, so that similar counts share a compilation."""
        exposure = self.exposure if is_traced(self) else self.exposure.astype(float)
        bare = dataclasses.replace(self, exposure=exposure, labels=(), dated=False)
        if not is_traced(self) and self.values.max() <= np.iinfo(np.uint8).max:
            bare = dataclasses.replace(bare, values=self.values.astype(np.uint8, copy=False))
        # Time goes as the length, so the sizes lie closer together than powers of two. The last 16
        # keep the columns of the design from falling on the same lines of the cache.
        spare = (16 - len(self)) % (16 if is_traced(self) else bucket(len(self) // 16, 32))
        return bare.along_time(lambda array: _lengthened(array, spare))

    def along_time(self, change: Callable[[Array], Array]) -> Self:
        """The same change to each field that has a time axis."""
        fields = ("values", "exposure", "fresh", "covariates")
        return dataclasses.replace(self, **{name: change(getattr(self, name)) for name in fields})


def as_counts(
    values: Any, *, labels: Sequence[Label] | None = None, width: Any = 1, covariates: Any = None
) -> Counts:
    """Check counts and give them names. Every function that takes counts calls this.

    Args:
        values: A [time, node] matrix, a frame with a column a node, or a list of either with one a
            trial. A bin that holds a NaN is a gap: it is unscored, and history restarts after it.
        labels: The columns' names; by default a frame's own, or 0, 1, ... Columns are put in the
            order of their sorted names.
        width: The length of a bin.
        covariates: A [time, covariate] matrix, or a list with one a trial. Row `t` acts on bin `t`.

    Example:
        >>> counts = as_counts([[[1, 0], [2, 5]], [[0, 3]]], labels=["B", "A"])
        >>> counts.labels, counts.values.tolist(), counts.scored.tolist()
        (('A', 'B'), [[0, 1], [5, 2], [3, 0]], [0.0, 1.0, 0.0])
    """
    if isinstance(values, Counts):
        if values.values.ndim != 2:
            raise InputError("these counts are a batch: map over them with jax.vmap")
        if labels is not None or width != 1:
            raise InputError("these counts already have their labels and width")
        counts = values
    else:
        counts = _assemble(_trials(values), labels, as_width(width))
    if covariates is None:
        return counts
    return dataclasses.replace(counts, covariates=as_covariates(covariates, counts.exposure))


def as_covariates(covariates: Any, exposure: Float[Array, "time"]) -> Array:
    """A matrix with a row a bin, finite wherever there is exposure and zero elsewhere."""
    parts = [as_numbers(part, "covariates") for part in _trials(covariates)]
    xp = namespace(parts, exposure)
    matrix = xp.concatenate(parts)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or len(matrix) != len(exposure):
        raise InputError(f"covariates need {len(exposure):,} rows, one a bin, not {matrix.shape}")
    matrix = xp.where(exposure[:, None] > 0, matrix, 0.0)
    if not is_traced(matrix) and not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(f"covariate {column} is {matrix[row, column]} in row {row}")
    return matrix


def check_cells(bins: float, nodes: int) -> None:
    """Refuse a count matrix past the limit."""
    if bins * nodes > MAX_CELLS:
        raise InputError(
            f"{bins:,.0f} bins of {nodes:,} nodes are more than the limit of {MAX_CELLS:,} cells: "
            "use wider bins or a shorter time"
        )


def _lengthened(array: Array, rows: int) -> Array:
    xp = namespace(array)
    return xp.concatenate([array, xp.zeros((rows, *array.shape[1:]), array.dtype)])


def _trials(values: Any) -> list[Any]:
    """A list of matrices, an array with three axes, or pynapple's epochs, are several trials."""
    if hasattr(values, "time_support"):
        return [values.get(start, end) for start, end in values.time_support.values] or [values]
    if isinstance(values, list | tuple) and values and hasattr(values[0], "time_support"):
        return [trial for part in values for trial in _trials(part)]
    if isinstance(values, list | tuple) and values:
        nested = isinstance(values[0], list | tuple) and values[0]
        several = (np.ndim(values[0][0]) + 1 if nested else np.ndim(values[0])) == 2
    else:
        several = getattr(values, "ndim", None) == 3
    return list(values) if several else [values]


def _assemble(trials: list[Any], labels: Sequence[Label] | None, width: Array) -> Counts:
    headers = [list(trial.columns) for trial in trials if hasattr(trial, "columns")]
    if any(header != headers[0] for header in headers):
        raise InputError("the trials' frames must have the same columns in the same order")
    trials = [as_numbers(trial, "counts") for trial in trials]
    shapes = [trial.shape for trial in trials]
    if {len(shape) for shape in shapes} != {2} or len({shape[1] for shape in shapes}) != 1:
        raise InputError(
            f"counts must be [time, node], with the same nodes in each trial, not {listed(shapes)}"
        )
    lengths, nodes = [shape[0] for shape in shapes], shapes[0][1]
    if not sum(lengths) * nodes:
        raise InputError("the counts are empty")
    check_label_count(nodes, None)
    check_cells(sum(lengths), nodes)
    given = headers[0] if labels is None and headers else labels
    names, order = sorted_labels(given, nodes)

    xp = namespace(trials)
    values = xp.concatenate(trials) if len(trials) > 1 else trials[0]
    observed = np.ones(len(values), bool)
    if np.issubdtype(values.dtype, np.floating):
        observed = ~xp.isnan(values).any(axis=1)
        values = xp.where(observed[:, None], values, 0)
        wrong = (values < 0) | (values != xp.floor(values)) | xp.isinf(values)
    else:
        wrong = values < 0
    if xp is np and wrong.any():
        row, column = divmod(int(wrong.argmax()), nodes)
        value, node = values[row, column], "" if given is None else f" ({list(given)[column]!r})"
        trial = int(np.searchsorted(np.cumsum(lengths), row, side="right"))
        where = f"trial {trial}, " if len(trials) > 1 else ""
        raise InputError(
            f"counts must be whole numbers and not negative, but {where}row "
            f"{row - sum(lengths[:trial])}, column {column}{node} holds {value}"
        )

    firsts = np.isin(np.arange(len(values)), [0, *itertools.accumulate(lengths)])
    return Counts(
        values=values if order is None else values[:, order],
        exposure=observed.astype(np.float32),
        fresh=firsts | ~xp.roll(observed, 1),
        covariates=np.zeros((len(values), 0), np.float32),
        width=width,
        status=wrong.any() * np.int32(Status.BAD_VALUES),
        labels=names,
    )
