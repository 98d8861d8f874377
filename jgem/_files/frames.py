"""Events from a pandas, Polars or Arrow table."""

from typing import Any, Unpack

import narwhals as nw
import pyarrow as pa

from jgem._errors import InputError
from jgem._events.assemble import Options, check_size
from jgem._events.events import Events
from jgem._files.columns import Wanted
from jgem._files.tables import Table, from_table


def from_frame(
    frame: Any,
    *,
    time: Any = None,
    label: Any = None,
    sequence: Any = None,
    time_format: str | None = None,
    decimal: str | None = None,
    **options: Unpack[Options],
) -> Events:
    """Build events from a data frame with a row for each: pandas, Polars or Arrow.

    The options are those of `read_events`. Messages count rows from 0, by position.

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
    lazy = isinstance(wrapped, nw.LazyFrame)
    names = wrapped.collect_schema().names() if lazy else wrapped.columns
    chosen = Wanted(time, label, sequence).choose(names)
    if lazy:
        wrapped = wrapped.select([names[at] for at in chosen.used]).collect()
    check_size(len(wrapped))
    columns = {at: _column(wrapped.get_column(names[at])) for at in chosen.used}
    return from_table(Table(names, chosen, columns), time_format, decimal, **options)


def _column(series: nw.Series[Any]) -> Any:
    """A column in Arrow, or as a list if it holds objects that Arrow would refuse or alter."""
    if series.dtype == nw.Object:
        return series.to_list()
    try:
        return series.to_arrow()
    except pa.ArrowException:
        return series.to_list()
