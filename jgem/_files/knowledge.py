"""Add what a user knows to events, from a file or a frame: a topology, and covariates."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np

from jgem._errors import InputError
from jgem._events.covariates import Column, with_columns
from jgem._events.events import Events, as_events
from jgem._events.names import as_name, listed
from jgem._events.split import user_times
from jgem._events.topology import linked
from jgem._files.decoding import as_utf8
from jgem._files.formats import PARQUET, WORKBOOKS, format_of
from jgem._files.headings import is_unnamed, usual_columns
from jgem._files.sources import plain_files
from jgem._host import full_precision
from jgem._limits import MAX_CATEGORIES
from jgem._scratch import scratch_folder

if TYPE_CHECKING:
    import pandas


def with_topology(events: Events, links: Any) -> Events:
    """Say which sequences are linked, so that events may act on neighbours and two hops away.

    Links have no direction, and linked sequences share a clock.

    Args:
        events: The log.
        links: Pairs of sequence names: a list, a networkx graph, or a frame or a CSV file whose
            first two columns hold them, under a header.

    Example:
        >>> import jgem
        >>> events = jgem.from_arrays([1, 2, 3], ["A", "B", "A"], ["north", "hub", "south"])
        >>> with_topology(events, [("north", "hub"), ("south", "hub")]).topology.tolist()
        [[0, 1], [0, 2]]
    """
    with full_precision():
        events = as_events(events)
    if hasattr(links, "edges"):
        return linked(events, links.edges(), "edge {}".format)
    if not isinstance(links, str | os.PathLike) and not hasattr(links, "columns"):
        if not np.iterable(links):
            raise InputError(f"a topology is a list of pairs, not {type(links).__name__}")
        return linked(events, links, "row {}".format)
    table, row = _as_table(links, "topology")
    if isinstance(links, str | os.PathLike) and {*table.columns[:2]} <= {
        *map(str, events.sequence_names)
    }:
        raise InputError(f"the first row of {links} holds a link: add a header above it")
    return linked(events, table.iloc[:, :2].to_numpy(object).tolist(), row)


def with_covariates(events: Events, frame: Any) -> Events:
    """Add numbers or categories on which rates may depend, such as a position or a ward.

    A row holds from its time until the next. Call it again to add those of another table.

    Args:
        events: The log.
        frame: A frame, a mapping of columns, or a CSV or Parquet file. It has a column `time`,
            unless the values are fixed; a column `sequence`, unless they hold for all sequences;
            and a column for each covariate.

    Example:
        >>> import jgem
        >>> events = jgem.from_lists({"A": [1, 4, 6]}, start=0, end=10)
        >>> with_covariates(events, {"time": [0, 5], "load": [0.2, 0.9]}).covariates.names
        ('load',)
    """
    with full_precision():
        events = as_events(events)
    table, row = _as_table(frame, "covariates")
    time, sequence = (_column_for(table, role) for role in ("time", "sequence"))
    columns = {
        str(name): _covariate(table[name], row)
        for name in table.columns
        if name not in (time, sequence)
    }
    if not columns or table.empty or (time is None and sequence is None):
        raise InputError(
            "covariates need rows with a time or a sequence, and one more column; "
            f"the columns are {listed(list(table.columns), 30)}"
        )
    times = None if time is None else user_times(events, table[time], "the covariates' time", row)
    sequences = None
    if sequence is not None:
        places = {str(name): place for place, name in enumerate(events.sequence_names)}
        codes, names = table[sequence].factorize(use_na_sentinel=False)
        sequences = np.array([places.get(str(as_name(name)), -1) for name in names])[codes]
        for at in np.flatnonzero(sequences < 0):
            name = as_name(names[codes[at]])
            raise InputError(f"{row(at)} of the covariates names {name!r}, which is not a sequence")
    return with_columns(events, columns, times, sequences, row)


def _as_table(given: Any, what: str) -> tuple["pandas.DataFrame", Callable[[Any], str]]:
    """A pandas frame, and how to name its rows."""
    import pandas as pd

    row: Callable[[Any], str] = "row {}".format
    try:
        if not isinstance(given, str | os.PathLike):
            is_plain = isinstance(given, dict | pd.DataFrame)
            table = pd.DataFrame(given) if is_plain else nw.from_native(given).to_pandas()
            table = table.reset_index(drop=table.index.name is None)
        elif format_of(Path(given)) in PARQUET:
            table = pd.read_parquet(given)
        else:
            table = _read_text(os.fspath(given))
            numbers = table.index + 2
            row = lambda at: f"row {numbers[at]}"  # noqa: E731
    except Exception as error:
        raise InputError(f"the {what} cannot be read as a table: {error}") from None
    if not table.columns.is_unique:
        raise InputError(f"two columns of the {what} have one name")
    return table[[name for name in table.columns if not is_unnamed(name)]], row


def _read_text(name: str) -> "pandas.DataFrame":
    """A CSV file's cells, decoded as a log's are. Blank rows leave holes in the index."""
    import pandas as pd

    how: dict[str, Any] = {"sep": None, "engine": "python", "skip_blank_lines": False}
    with scratch_folder() as scratch:
        file, *others = plain_files(os.path.expanduser(name), scratch)  # noqa: PTH111
        if others or file.form in WORKBOOKS:
            raise InputError("give one CSV or Parquet file")
        path, _ = as_utf8(file.path, None, scratch / "text")
        table = pd.read_csv(path, dtype=str, keep_default_na=False, encoding="utf-8-sig", **how)
    table = table.rename(columns=str.strip).fillna("").apply(lambda column: column.str.strip())
    return table[(table != "").any(axis=1)]


def _column_for(table: "pandas.DataFrame", role: str) -> Any:
    names = list(table.columns)
    found = [role] if role in names else [names[at] for at in usual_columns(names, role)]
    if len(found) > 1:
        raise InputError(f"the columns {listed(found)} could each be the {role}: call one {role!r}")
    return found[0] if found else None


def _covariate(cells: "pandas.Series", row: Callable[[Any], str]) -> Column:
    """Numbers if most cells are numbers, and otherwise categories."""
    import pandas as pd

    texts = cells if cells.dtype.kind in "iuf" else cells.astype(str).str.replace(",", ".")
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    is_number = not isinstance(cells.dtype, pd.CategoricalDtype) and (
        cells.dtype.kind in "iuf" or np.isfinite(numbers).mean() > 0.5
    )
    lacking = ~(np.abs(numbers) < 1e30) if is_number else (cells.isna() | (texts == "")).to_numpy()
    for at in np.flatnonzero(lacking):
        raise InputError(
            f"the covariate {cells.name!r} has no {'number' if is_number else 'value'} in "
            f"{row(at)}: drop the row, and the one before it holds on"
        )
    if is_number:
        if texts is not cells:
            _refuse_thousands(cells, row)
        return Column(numbers)
    codes, names = cells.astype(str).factorize(sort=True)
    if len(names) > MAX_CATEGORIES:
        raise InputError(
            f"the covariate {cells.name!r} has {len(names):,} categories, more than the limit of "
            f"{MAX_CATEGORIES}"
        )
    return Column(codes.astype(np.float64), tuple(names))


def _refuse_thousands(cells: "pandas.Series", row: Callable[[Any], str]) -> None:
    """A comma is taken as the decimal mark, so some cell must show that it is one."""
    texts = cells.astype(str)
    doubtful = texts.str.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}").to_numpy(bool)
    if doubtful.any() and not texts[~doubtful].str.contains(",").any():
        at = int(doubtful.argmax())
        raise InputError(
            f"the covariate {cells.name!r} is {texts.iloc[at]} in {row(at)}, which may have "
            "decimals or thousands: write it without the comma, or with a decimal point"
        )
