"""Events from arrays and from lists of times."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import numpy as np

from jgem._errors import InputError
from jgem._events.assemble import Options, Source, assemble, check_size
from jgem._events.events import Events, Label
from jgem._events.names import Coded, as_name, encode, unmasked
from jgem._events.times import as_times


def from_arrays(
    times: Any,
    labels: Any,
    sequences: Any = None,
    *,
    start: Any = None,
    end: Any = None,
    resolution: Any = None,
    drop_missing: bool = False,
    vocabulary: Iterable[Label] | None = None,
) -> Events:
    """Build events from one time and one label for each, in any order.

    Args:
        times: Numbers in any unit, or dates, whose unit is then the second.
        labels: Text or integers.
        sequences: The trial, case or device of each event. History never crosses sequences.
        start: The time after which events were observed, or a mapping from each sequence to its
            own. Events at or before it are history. By default, each sequence's first event;
            `"first"` is the first event of the whole log.
        end: Likewise the last time observed. By default, each sequence's last event; `"last"` is
            the last of the whole log.
        resolution: The step of the recording clock, to which times are rounded, or 0 for
            continuous time. By default it is found from the times.
        drop_missing: Drop rows with an empty cell, and say so in `notes`, instead of refusing.
        vocabulary: All the labels, if some never occur. The other constructors call it `labels`.

    Example:
        >>> from_arrays([0.5, 2.0, 1.5], ["A", "B", "A"], start=0, end=10)
        Events(3 events, 2 labels, 1 sequences, duration 10, clock 0.1)
    """
    check_size(len(times) if hasattr(times, "__len__") else 0)
    moments, kinds = as_times(times), encode(labels, "labels")
    groups = None if sequences is None else encode(sequences, "sequences")
    for what, column in (("labels", kinds), ("sequences", groups)):
        if column is not None and column.codes.size != moments.values.size:
            raise InputError(
                f"there are {moments.values.size:,} times but {column.codes.size:,} {what}"
            )
    return assemble(
        moments,
        kinds,
        groups,
        Source(),
        start=start,
        end=end,
        resolution=resolution,
        drop_missing=drop_missing,
        labels=vocabulary,
    )


def from_lists(trains: Any, **options: Unpack[Options]) -> Events:
    """Build events from a list of times for each label, such as spike trains.

    Args:
        trains: A mapping from labels to times, or a list of times for labels 0, 1, 2, ...; or,
            for several sequences, a list or a mapping of those. tick's `timestamps` and lists of
            realisations have these forms. A label with no times is kept.
        **options: `start`, `end`, `resolution` and `drop_missing` as in `from_arrays`, and
            `labels` for all the labels if some are not listed.

    Example:
        >>> from_lists({"A": [1, 4], "B": [2], "C": []}, start=0, end=5).labels
        ('A', 'B', 'C')
    """
    outer = _entries(trains, "trains")
    nested = any(_holds_trains(value) for _, value in outer)
    sequences = outer if nested else [(None, trains)]
    keys, arrays = [], []
    for sequence, group in sequences:
        for label, train in _entries(group, f"sequence {sequence!r}"):
            keys.append((sequence, label))
            arrays.append(_as_train(train, label))
    sizes = np.array([array.size for array in arrays], np.int64)
    check_size(int(sizes.sum()))
    stops = np.cumsum(sizes)

    def describe(row: int) -> str:
        train = int(np.searchsorted(stops, row, side="right"))
        sequence, label = keys[train]
        place = f"entry {row - stops[train] + sizes[train]} of label {label!r}"
        return f"{place} in sequence {sequence!r}" if nested else place

    try:
        joined = np.concatenate([array for array in arrays if array.size] or [np.zeros(0)])
    except TypeError:
        raise InputError("the times mix numbers and dates") from None
    codes = np.repeat(np.arange(len(keys), dtype=np.int32), sizes)
    kinds = Coded(codes, [label for _, label in keys])
    groups = Coded(codes, [sequence for sequence, _ in keys]) if nested else None
    if options.get("labels") is None and keys:
        options["labels"] = kinds.values
    start = options.get("start")
    if (
        nested
        and start is not None
        and options.get("end") is not None
        and not hasattr(start, "items")
    ):
        # A trial in which nothing happened was still observed, and a mapping names it.
        options["start"] = {as_name(name): start for name, _ in outer}
    return assemble(as_times(joined, describe), kinds, groups, Source(describe), **options)


def _entries(container: Any, what: str) -> list[tuple[Any, Any]]:
    if isinstance(container, Mapping):
        return list(container.items())
    if isinstance(container, str) or not isinstance(container, Iterable):
        raise InputError(f"{what} must be a mapping or a list, not {type(container).__name__}")
    return list(enumerate(container))


def _as_train(train: Any, label: Any) -> np.ndarray:
    with contextlib.suppress(ValueError):  # a ragged list
        if (array := np.asarray(unmasked(train))).ndim == 1:
            return array
    raise InputError(f"label {label!r} needs a flat list of times")


def _holds_trains(value: Any) -> bool:
    """Whether a value is a whole sequence, as opposed to one label's times."""
    if isinstance(value, Mapping):
        return True
    if isinstance(value, str) or not np.iterable(value):
        return False
    first = next(iter(value), None)
    return np.iterable(first) and not isinstance(first, str)
