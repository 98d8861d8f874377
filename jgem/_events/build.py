"""Events from arrays and from lists of times."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import numpy as np

from jgem._errors import InputError
from jgem._events.assemble import (
    Details,
    Options,
    Source,
    assemble,
    by_name,
    check_size,
    is_list,
)
from jgem._events.events import Events, Label
from jgem._events.names import Coded, as_name, encode, flattened, unmasked
from jgem._events.spike_trains import check_units, recorded_bounds
from jgem._events.times import as_times, has_unit, in_seconds


def from_arrays(
    times: Any,
    labels: Any,
    sequences: Any = None,
    *,
    start: Any = None,
    end: Any = None,
    observed: Any = None,
    mark: Any = None,
    until: Any = None,
    resolution: Any = None,
    drop_missing: bool = False,
    vocabulary: Iterable[Label] | None = None,
    timezone: Any = None,
    unit: str | None = None,
) -> Events:
    """Build events from one time and one label for each, in any order.

    Args:
        times: Numbers in any unit, or dates, whose unit is then the second.
        labels: Text or integers.
        sequences: The trial, case or device of each event. History never crosses sequences.
        start: The time after which events were observed; or one for each sequence, as a mapping
            or as a list in the order of their sorted names. Events at or before it are history.
            By default, each sequence's first event; `"first"` is the first of the whole log.
        end: Likewise the last time observed. By default, each sequence's last event; `"last"` is
            the last of the whole log.
        observed: In place of those, the intervals `(start, end)` that were observed, or a mapping
            from sequences to such lists. Events outside them are history.
        mark: A number for each event, such as its magnitude, on which its effect may depend.
        until: The time at which each event ended, or NaN if it has not.
        resolution: The step of the recording clock, to which times are rounded, or 0 for
            continuous time. By default it is found from the times.
        drop_missing: Drop rows with an empty cell, and say so in `notes`, instead of refusing.
        vocabulary: All the labels, if some never occur. The other constructors call it `labels`.
        timezone: The zone of dates that were written without one, such as `"Europe/Berlin"`.
        unit: What numbers count since 1970, which makes them dates: `"s"`, `"ms"`, `"us"`, `"ns"`,
            `"min"`, `"h"` or `"d"`; or `"excel"` for a spreadsheet's serial dates.

    Example:
        >>> from_arrays([0.5, 2.0, 1.5], ["A", "B", "A"], start=0, end=10)
        Events(3 events, 2 labels, 1 sequences, duration 10, clock 0.1)
    """
    check_size(len(times) if hasattr(times, "__len__") else 0)
    moments, kinds = as_times(times), encode(labels, "labels")
    groups = None if sequences is None else encode(sequences, "sequences")
    details = _details(mark, until)
    columns = {"labels": kinds.codes, "sequences": groups and groups.codes, "marks": details.marks}
    for what, column in (columns | {"ends": details.until and details.until.values}).items():
        if column is not None and column.size != moments.values.size:
            raise InputError(f"there are {moments.values.size:,} times but {column.size:,} {what}")
    return assemble(
        moments,
        kinds,
        groups,
        Source(),
        details,
        start=start,
        end=end,
        observed=observed,
        resolution=resolution,
        drop_missing=drop_missing,
        labels=vocabulary,
        timezone=timezone,
        unit=unit,
    )


def _details(mark: Any, until: Any) -> Details:
    try:
        marks = None if mark is None else np.asarray(unmasked(mark), np.float64).ravel()
    except (TypeError, ValueError) as error:
        raise InputError(f"the marks must be numbers: {error}") from None
    return Details(marks, None if until is None else as_times(until))


def from_lists(
    trains: Any, *, mark: Any = None, until: Any = None, **options: Unpack[Options]
) -> Events:
    """Build events from a list of times for each label, such as spike trains.

    Args:
        trains: A mapping from labels to times, or a list of times for labels 0, 1, 2, ...; or,
            for several sequences, a list or a mapping of those. tick's `timestamps` and lists of
            realisations have these forms. A label with no times is kept. neo's spike trains are
            read in seconds, and bring their own `start` and `end`.
        mark: Each event's mark, laid out like `trains`.
        until: The time at which each event ended, likewise.
        **options: Those of `from_arrays`, and `labels` for all the labels if some are not listed.
            A list of starts or ends follows the order in which the sequences are given.

    Example:
        >>> from_lists({"A": [1, 4], "B": [2], "C": []}, start=0, end=5).labels
        ('A', 'B', 'C')
    """
    outer = _entries(trains, "trains")
    nested = any(_holds_trains(value) for _, value in outer)
    sequences = outer if nested else [(None, trains)]
    keys, arrays, given = [], [], []
    for sequence, group in sequences:
        for label, train in _entries(group, f"sequence {sequence!r}"):
            keys.append((sequence, label))
            arrays.append(_as_train(train, label))
            given.append(train)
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
    names = [as_name(name) for name, _ in sequences]
    if any(map(has_unit, given)):
        check_units(given, options.get("start"), options.get("end"))
    for what in ("start", "end"):
        if options.get(what) is None and options.get("observed") is None:
            options[what] = recorded_bounds(given, [as_name(name) for name, _ in keys], what)
        if nested and is_list(options.get(what)):
            options[what] = by_name(options[what], what, names)
    start = options.get("start")
    if (
        nested
        and start is not None
        and options.get("end") is not None
        and not hasattr(start, "items")
    ):
        # A trial in which nothing happened was still observed, and a mapping names it.
        options["start"] = dict.fromkeys(names, start)

    def alongside(lists: Any, what: str) -> np.ndarray:
        try:
            parts = [np.ravel((lists[at] if nested else lists)[label]) for at, label in keys]
        except (LookupError, TypeError):
            parts = []
        if [part.size for part in parts] != sizes.tolist():
            raise InputError(f"{what}= needs a value for each time, laid out like the trains")
        return np.concatenate([part for part in parts if part.size] or [np.zeros(0)])

    given_details = (mark, "mark"), (until, "until")
    details = _details(*(None if one[0] is None else alongside(*one) for one in given_details))
    return assemble(as_times(joined, describe), kinds, groups, Source(describe), details, **options)


def _entries(container: Any, what: str) -> list[tuple[Any, Any]]:
    if isinstance(container, Mapping):
        return list(container.items())
    if isinstance(container, str) or not isinstance(container, Iterable):
        raise InputError(f"{what} must be a mapping or a list, not {type(container).__name__}")
    return list(enumerate(container))


def _as_train(train: Any, label: Any) -> np.ndarray:
    train = train.t if hasattr(train, "time_support") else in_seconds(train)  # pynapple, or neo
    with contextlib.suppress(ValueError):  # a ragged list
        if (array := flattened(np.asarray(unmasked(train)))).ndim == 1:
            return array
    raise InputError(f"label {label!r} needs a flat list of times")


def _holds_trains(value: Any) -> bool:
    """Whether a value is a whole sequence, as opposed to one label's times."""
    if isinstance(value, Mapping):
        return True
    if isinstance(value, str) or hasattr(value, "time_support") or not np.iterable(value):
        return False
    if isinstance(value, np.ndarray) and value.dtype != object:
        return flattened(value).ndim > 1
    first = next(iter(value), None)
    return np.iterable(first) and not isinstance(first, str)
