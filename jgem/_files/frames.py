"""Events from a pandas, Polars or Arrow table."""

import functools
from typing import Any, Unpack

import narwhals as nw
import pyarrow as pa

from jgem._errors import InputError
from jgem._events.assemble import Options, check_size
from jgem._events.events import Events
from jgem._files.columns import HEAD_ROWS, Wanted
from jgem._files.headings import STANDARD, usual_columns
from jgem._files.tables import Table, from_table


def from_frame(
    frame: Any,
    *,
    time: Any = None,
    label: Any = None,
    sequence: Any = None,
    lifecycle: Any = None,
    mark: Any = None,
    until: Any = None,
    time_format: str | None = None,
    decimal: str | None = None,
    **options: Unpack[Options],
) -> Events:
    """Build events from a data frame with a row for each: pandas, Polars or Arrow.

    The options are those of `read_events`. Messages count rows from 0, by position. A pandas
    index counts as a column if it has a name, or holds dates or floats.

    Example:
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"Timestamp": [1, 4, 6], "Activity": ["A", "B", "A"]})
        >>> from_frame(frame, start=0)
        Events(3 events, 2 labels, 1 sequences, duration 6, clock 1)
    """
    try:
        wrapped = nw.from_native(frame)
    except TypeError:
        raise InputError(
            f"expected a pandas, Polars or Arrow table, not {type(frame).__name__}"
        ) from None
    except nw.exceptions.DuplicateError as error:
        raise InputError(" ".join(str(error).split())) from None
    wanted = Wanted(time, label, sequence, lifecycle, mark, until)
    wrapped = _with_index(wrapped, wanted)
    lazy = isinstance(wrapped, nw.LazyFrame)
    names = wrapped.collect_schema().names() if lazy else wrapped.columns
    first = wrapped.head(HEAD_ROWS)
    head = functools.cache(lambda: first.collect() if lazy else first)
    chosen = wanted.choose(names, lambda at: _first_cells(head().get_column(names[at])))
    if lazy:
        wrapped = wrapped.select([names[at] for at in chosen.used]).collect()
    check_size(len(wrapped))
    columns = {at: _column(wrapped.get_column(names[at])) for at in chosen.used}
    return from_table(Table(names, chosen, columns), time_format, decimal, **options)


def _with_index(frame: Any, wanted: Wanted) -> Any:
    """A pandas frame with the levels of its index that may be of use as columns."""
    if (index := nw.maybe_get_index(frame)) is None:
        return frame
    native = frame.to_native().copy(deep=False)
    for level, name in enumerate(index.names):
        values = index.get_level_values(level)
        if name is None and values.dtype.kind in "fmM":
            name = "time (index)"
        roles = (role for role in STANDARD if getattr(wanted, role) is None)
        is_rival = any(
            usual_columns([name], role) and usual_columns(frame.columns, role) for role in roles
        )
        if name is not None and name not in native.columns and not is_rival:
            native[name] = values
    return nw.from_native(native)


def _first_cells(series: nw.Series[Any]) -> list[Any]:
    return series.drop_nulls().to_list()


def _column(series: nw.Series[Any]) -> Any:
    """A column in Arrow, or as a list if it holds objects that Arrow would refuse or alter."""
    if series.dtype == nw.Object:
        return series.to_list()
    try:
        return series.to_arrow()
    except pa.ArrowException:
        return series.to_list()
