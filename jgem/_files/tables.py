"""Events from the columns of a table, whichever file or frame they came from."""

import dataclasses
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Unpack

import pyarrow as pa
import pyarrow.compute as pc

from jgem._errors import InputError
from jgem._events.assemble import Options, Source, assemble, check_label_count
from jgem._events.cells import Column, as_numpy, whole
from jgem._events.events import Events
from jgem._events.names import MISSING, Coded, encode, listed
from jgem._events.text import Style, as_text, from_objects, parse_column
from jgem._files.columns import Columns
from jgem._files.spelling import read_names
from jgem._limits import MAX_LABELS


class Table(NamedTuple):
    """The columns that were chosen from a file or a frame.

    Attributes:
        names: The names of all columns.
        chosen: Which were chosen.
        columns: Those, by position: in Arrow, or as lists if their values have no one type.
        row: Describes a row for a message.
        notes: What was skipped on the way.
        separator: The separator of a CSV file, whose cells are all text.
    """

    names: Sequence[Any]
    chosen: Columns
    columns: Mapping[int, Any]
    row: Callable[[int], str] = "row {}".format
    notes: tuple[str, ...] = ()
    separator: str | None = None


def from_table(
    table: Table, time_format: str | None, decimal: str | None, **options: Unpack[Options]
) -> Events:
    """Build events from a table, and note which columns were used."""
    names, (time, label, sequence) = table.names, table.chosen
    style = Style(time_format, decimal, commas_likely=table.separator == ";")
    with ThreadPoolExecutor(1) as pool:  # Arrow releases the GIL
        parsed = pool.submit(
            parse_column, _joined([table.columns[at] for at in time]), style, table.row
        )
        kinds = _coded(table, label, "labels")
        groups = None if sequence is None else _coded(table, sequence, "sequences")
    times = parsed.result()
    used = (
        f"columns: time {' and '.join(repr(names[at]) for at in time)} "
        f"({'dates, in seconds' if times.dated else 'numbers, in their own unit'}), "
        f"label {names[label]!r}, "
        + ("no sequence" if sequence is None else f"sequence {names[sequence]!r}")
    )
    notes = (
        used,
        *table.notes,
        *(note for column in (kinds, groups) if column for note in _look_alikes(column.values)),
    )
    events = assemble(times, kinds, groups, Source(table.row, str(names[label]), notes), **options)
    return dataclasses.replace(events, notes=(*events.notes, *_serial_dates(events)))


def _coded(table: Table, at: int, what: str) -> Coded:
    column = table.columns[at]
    if isinstance(column, list):
        return encode(column, what)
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


def _joined(columns: list[Any]) -> Column:
    """One column of times, from one or from a date and a time of day."""
    arrays = [from_objects(part) if isinstance(part, list) else part for part in columns]
    if len(arrays) == 1:
        return arrays[0]
    day, clock = (
        as_text(part.cast(pa.date32()) if pa.types.is_timestamp(part.type) else part)
        for part in arrays
    )
    joined = pc.binary_join_element_wise(day, clock, pa.scalar(" ", day.type))
    return pc.if_else(pc.or_(pc.equal(day, ""), pc.equal(clock, "")), None, joined)


def _serial_dates(events: Events) -> list[str]:
    """A note on numbers that count days since 1900, on a clock of hours, minutes or seconds."""
    steps = round(1 / events.resolution) if events.resolution else 0
    recent = (events.origins > 25_569) & (events.origins < 73_051)  # from 1970 to 2100
    note = "the times look like a spreadsheet's serial dates: if so, every lag is in days"
    return [note] if steps in (24, 1440, 86_400, 86_400_000) and recent.all() else []


def _look_alikes(names: Sequence[Any]) -> list[str]:
    """A note on names that may be one name typed in two ways."""
    groups: dict[str, set[str]] = {}
    for name in names:
        if isinstance(name, str) and name.strip():
            key = re.sub(r"\s+|\.$", "", unicodedata.normalize("NFKC", name).casefold())
            groups.setdefault(key, set()).add(name)
    alike = [name for group in groups.values() if len(group) > 1 for name in sorted(group)]
    note = f"kept apart, although only case, spacing or a full stop differs: {listed(alike)}"
    return [note] if alike else []
