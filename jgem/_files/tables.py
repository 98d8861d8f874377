"""Events from the columns of a table, whichever file or frame they came from."""

import contextlib
import dataclasses
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jgem._errors import InputError
from jgem._events.assemble import Details, Options, Source, assemble, check_label_count
from jgem._events.cells import SAMPLE, as_numpy, whole
from jgem._events.events import Events
from jgem._events.names import MISSING, Coded, encode, listed
from jgem._events.split import end_times
from jgem._events.text import Style
from jgem._events.times import PER_SECOND, Times
from jgem._files.columns import Columns
from jgem._files.groups import find_sequences
from jgem._files.lifecycle import has_starts_and_ends, one_row_each
from jgem._files.spelling import read_names, tidied
from jgem._files.time_parts import parse_parts
from jgem._limits import MAX_LABELS

ONLY_LABEL = "event"
_STRIDE = 17  # among rows this far apart, values with two events each would recur about 30 times


class Table(NamedTuple):
    """The columns that were chosen from a file or a frame.

    Attributes:
        names: The names of all columns.
        chosen: Which were chosen.
        columns: Those, by position: in Arrow, or as lists if their values have no one type.
        row: Describes a row for a message.
        notes: What was skipped on the way.
        separator: The separator of a CSV file, whose cells are all text.
        is_text: Whether names come from a text file, and so are tidied.
        labels: All the labels, if the file states them.
        own_sequences: Whether the sequences' names mean nothing outside this file.
    """

    names: Sequence[Any]
    chosen: Columns
    columns: Mapping[int, Any]
    row: Callable[[int], str] = "row {}".format
    notes: tuple[str, ...] = ()
    separator: str | None = None
    is_text: bool = False
    labels: range | None = None
    own_sequences: bool = False

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.columns[self.chosen.time[0]])


def from_table(
    table: Table, time_format: str | None, decimal: str | None, **options: Unpack[Options]
) -> Events:
    """Build events from a table, and note which columns were used."""
    names, chosen, row = table.names, table.chosen, table.row
    style = Style(time_format, decimal, table.separator == ";", options.get("unit") is not None)
    time_names = [names[at] for at in chosen.time]
    with ThreadPoolExecutor(1) as pool:  # Arrow releases the GIL
        parts = [table.columns[at] for at in chosen.time]
        parsed = pool.submit(parse_parts, time_names, parts, style, row)
        kinds = _labels(table)
        sequence, groups, notes = _sequences(table, kinds)
    times = parsed.result()
    notes += [note for column in (kinds, groups) if column for note in _look_alikes(column.values)]
    details = _details(table, style)

    steps = None if chosen.lifecycle is None else _coded(table, chosen.lifecycle, "transitions")
    if steps is not None and has_starts_and_ends(steps.values):
        kept, until, note = one_row_each(times.values, steps, *filter(None, (kinds, groups)))
        rows = np.flatnonzero(kept)
        marks, ends = details.marks, details.until or times._replace(values=until)
        details = Details(
            None if marks is None else marks[rows], ends._replace(values=ends.values[rows])
        )
        times, kinds = times._replace(values=times.values[rows]), _taken(kinds, rows)
        groups, row = groups and _taken(groups, rows), lambda at: table.row(int(rows[at]))
        notes += [note] if not kept.all() else []

    label = None if chosen.label is None else str(names[chosen.label])
    dated = times.dated or style.has_unit
    used = (
        f"columns: time {' and '.join(map(repr, time_names))} "
        f"({'dates, in seconds' if dated else 'numbers, in their own unit'}), "
        + (f"no label (all are {ONLY_LABEL!r}), " if label is None else f"label {label!r}, ")
        + ("no sequence" if groups is None else f"sequence {sequence!r}")
        + "".join(
            f", {role} {names[at]!r}"
            for role, at in (("mark", chosen.mark), ("until", chosen.until))
            if at is not None
        )
    )
    if options.get("labels") is None:
        options["labels"] = table.labels
    source = Source(row, label, (used, *chosen.notes, *table.notes, *notes))
    events = assemble(times, kinds, groups, source, details, **options)
    return dataclasses.replace(events, notes=(*events.notes, *_hidden_dates(events)))


def _details(table: Table, style: Style) -> Details:
    """The marks and the ends. Both are parsed as times are, which allows for decimal commas."""

    def parsed(at: int, style: Style) -> Times:
        try:
            return parse_parts([table.names[at]], [table.columns[at]], style, table.row)
        except InputError as error:
            problem = str(error).removeprefix("the time ")
            raise InputError(f"in the column {table.names[at]!r}, {problem}") from None

    marks, chosen = None, table.chosen
    if chosen.mark is not None:
        numbers = parsed(chosen.mark, style._replace(time_format=None, has_unit=True))
        if numbers.dated:
            raise InputError(f"the marks must be numbers, but {table.names[chosen.mark]!r} is not")
        marks = numbers.in_user_units(numbers.values.astype(np.float64))
    return Details(marks, None if chosen.until is None else parsed(chosen.until, style))


def _labels(table: Table) -> Coded:
    if table.chosen.label is None:
        return Coded(np.zeros(table.size, np.int32), [ONLY_LABEL])
    return _coded(table, table.chosen.label, "labels")


def _sequences(table: Table, kinds: Coded) -> tuple[Any, Coded | None, list[str]]:
    """The name of the column of sequences, that column, and notes on how it was chosen."""
    if (at := table.chosen.sequence) is not None:
        return table.names[at], _coded(table, at, "sequences"), []
    columns = {}
    for at in table.chosen.groups:
        # A column of lists or of records names nothing.
        with contextlib.suppress(InputError, pa.ArrowException):
            if not _numbers_rows(table.columns[at]):
                columns[table.names[at]] = _coded(table, at, "sequences")
    name, notes = find_sequences(columns, kinds)
    return name, columns.get(name), notes


def _numbers_rows(column: Any) -> bool:
    """Whether none of a long column's middle values recurs. Coding such a column is slow."""
    if isinstance(column, list) or len(column) < 10 * SAMPLE:
        return False
    middle, rows = len(column) // 2, np.arange(0, len(column), _STRIDE, dtype=np.int64)
    sample = whole(column[middle:][:SAMPLE]).unique()
    rows = rows[(rows < middle) | (rows >= middle + SAMPLE)]
    others = column.take(pa.Array.from_buffers(pa.int64(), rows.size, [None, pa.py_buffer(rows)]))
    return len(sample) == SAMPLE and not pc.any(pc.is_in(others, sample)).as_py()


def _coded(table: Table, at: int, what: str) -> Coded:
    column = table.columns[at]
    if isinstance(column, list):
        coded = encode(np.fromiter(column, object, len(column)), what)
        return coded._replace(values=[*map(tidied, coded.values)]) if table.is_text else coded
    try:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)  # its dictionary may have unused entries
        array = whole(pc.dictionary_encode(column))
    except pa.ArrowException:
        raise InputError(f"{what} must be text or integers, not {column.type}") from None
    if what == "labels" and len(array.dictionary) > 10 * MAX_LABELS:  # too many to be spellings
        check_label_count(len(array.dictionary), str(table.names[at]))
    codes = array.indices.fill_null(MISSING) if array.null_count else array.indices
    values = array.dictionary.to_pylist()
    return Coded(as_numpy(codes), read_names(values) if table.separator else values)


def _taken(column: Coded, rows: np.ndarray) -> Coded:
    return column._replace(codes=column.codes[rows])


def _hidden_dates(events: Events) -> list[str]:
    """A note on numbers that count from 1900 or from 1970, to a date in recent decades."""
    if events.dated:
        return []
    low, high = events.origins.min(), end_times(events).max()
    if low > 29_221 and high < 58_441:  # from 1980 to 2060
        return [
            "the times look like a spreadsheet's serial dates: if so, every lag is in days, "
            "and unit='excel' makes them dates"
        ]
    return [
        f"the times may count from 1970: if so, unit={unit!r} makes them dates"
        for unit, scale in PER_SECOND.items()
        if 6e8 * scale < low and high < 4e9 * scale
    ]


def _look_alikes(names: Sequence[Any]) -> list[str]:
    """A note on names that may be one name typed in two ways."""
    groups: dict[str, set[str]] = {}
    for name in names:
        if isinstance(name, str) and name.strip():
            key = re.sub(r"\s+|\.$|^#", "", unicodedata.normalize("NFKC", name).casefold())
            groups.setdefault(key, set()).add(name)
    alike = [name for group in groups.values() if len(group) > 1 for name in sorted(group)]
    note = f"kept apart, although only case, spacing or punctuation differs: {listed(alike)}"
    return [note] if alike else []
