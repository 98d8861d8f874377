"""Times that are written as text, or held in Arrow arrays or Python objects."""

import datetime
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jgem._errors import InputError
from jgem._events.cells import SAMPLE, Cells, Column, as_numpy, whole
from jgem._events.compact import DATE, STAMP, are_stamps, doubtful_layouts, spelled_out
from jgem._events.dates import formatted_dates, iso_dates, written_dates
from jgem._events.numbers import (
    LOOKS_LIKE_ONE,
    check_not_dates,
    check_not_thousands,
    plain_numbers,
    written_numbers,
)
from jgem._events.times import OFFSETS, Times, as_fraction, coarsest, from_datetimes, from_numbers
from jgem._events.years import with_years
from jgem._events.zones import find_zone

EMPTY = r"(?i:|nan?|nat|#?n/a|null|none|<na>)"


class Style(NamedTuple):
    """What is known of how times are written.

    Attributes:
        time_format: The user's `strptime` layout.
        decimal: The user's decimal mark.
        commas_likely: Whether the file is of a kind that often has decimal commas.
        has_unit: Whether the user gave `unit=`, so that the times are numbers.
        may_ask: Whether the user can settle a doubt with `time_format=`.
    """

    time_format: str | None = None
    decimal: str | None = None
    commas_likely: bool = False
    has_unit: bool = False
    may_ask: bool = True

    @property
    def digits_may_be_dates(self) -> bool:
        """Whether no option says that the times are numbers."""
        return self.decimal is None and not self.has_unit


def parse_column(array: Column, style: Style, row: Callable[[int], str]) -> Times:
    """Read an Arrow column of any type that can hold times."""
    if style.decimal not in (None, ".", ","):
        raise InputError(f"decimal= must be '.' or ',', not {style.decimal!r}")
    times = _parse(array, style, row)
    return with_years(times) if times.yearless else times


def _parse(array: Column, style: Style, row: Callable[[int], str]) -> Times:
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    if array.null_count == len(array):
        return Times(np.full(len(array), np.nan))
    if array.null_count:
        return _with_gaps(array, as_numpy(array.is_valid()), style, row)
    kind = array.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_duration(kind):
        return from_datetimes(array.to_numpy(zero_copy_only=False), getattr(kind, "tz", None))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        # Numbers such as 20240131 may be dates, and then get the same care as text.
        head = Cells(_as_digits(array[:SAMPLE]), row)
        if not (style.time_format or (style.digits_may_be_dates and are_stamps(head))):
            if style.digits_may_be_dates and style.may_ask and doubtful_layouts(head):
                check_not_dates(Cells(_as_digits(array), row))
            return from_numbers(as_numpy(array))
        array, kind = _as_digits(array), pa.large_string()
    if pa.types.is_decimal(kind):
        style = Style(decimal=".")
    text = array if kind in (pa.string(), pa.large_string()) else as_text(array)
    return _parse_plain(Cells(text, row), style) or _parse_text(Cells(as_text(text), row), style)


def as_text(array: Column) -> Column:
    """A column of times as text, without spaces at either end."""
    try:
        return pc.utf8_trim_whitespace(array.cast(pa.large_string()))
    except pa.ArrowException:
        raise InputError(f"times must be numbers or dates, not {array.type}") from None


def _as_digits(numbers: Column) -> Column:
    """Numbers as text. Arrow would write a float of 14 digits with an exponent."""
    if not pa.types.is_floating(numbers.type):
        return as_text(numbers)
    return pc.replace_substring_regex(from_objects(numbers.to_pylist()), r"\.0$", "")


def from_objects(values: Any) -> pa.Array:
    """Python objects as Arrow text, which keeps every digit and offset, or as durations."""
    if any(isinstance(value, datetime.timedelta) for value in values):
        try:
            return pa.array(values, pa.duration("ns"), from_pandas=True)
        except pa.ArrowException:
            raise InputError("the times mix durations with other values") from None
    text = [value.decode("latin-1") if isinstance(value, bytes) else str(value) for value in values]
    try:
        return pa.array(text, pa.large_string())
    except UnicodeError as error:
        raise InputError(f"times must be numbers or dates: {error}") from None


def parse_moment(moment: Any, times: Times, what: str) -> Fraction:
    """The user's `start` or `end`: a number, or a date in seconds from the epoch."""
    if isinstance(moment, np.datetime64):
        moment = coarsest(np.array([moment]))[0]
    written = str(moment).encode(errors="replace")
    cell = pa.Array.from_buffers(pa.binary(len(written)), 1, [None, pa.py_buffer(written)])
    cells = Cells(as_text(cell), lambda _: what)
    if plain_numbers(cells) and not (times.dated and cells.all_match(rf"\d{{4}}|{DATE}|{STAMP}")):
        return as_fraction(moment, what)
    if not times.dated:
        raise InputError(f"{what} must be a number, as the times are, not {moment!r}")
    if (date := iso_dates(cells)) is None:
        raise InputError(f"{what} must be a date like 2024-01-31 12:00:00, not {moment!r}")
    seconds = Fraction(date.base, date.scale)
    if date.zone and not times.zone:
        raise InputError(f"{what} has a time zone, but the times have none")
    if date.zone or not times.zone:
        return seconds
    if times.zone == OFFSETS:
        raise InputError(f"the times have offsets from UTC, so {what} needs one too")
    local = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=int(seconds))
    return seconds - as_fraction(find_zone(times.zone).utcoffset(local), what)


def _parse_text(cells: Cells, style: Style) -> Times:
    """Parse each distinct cell once, since what is not plain is slow."""
    coded = whole(pc.dictionary_encode(cells.text))
    codes = as_numpy(coded.indices)
    distinct = Cells(coded.dictionary, lambda at: cells.row(int((codes == at).argmax())))
    times = _parse_plain(distinct, style) or _parse_written(distinct, style)
    return times._replace(values=times.values[codes])


def _parse_written(cells: Cells, style: Style) -> Times:
    if (empty := cells.match(EMPTY)).any():
        return _with_gaps(cells.text, ~empty, style, cells.row)
    if not pc.all(pc.string_is_ascii(cells.text)).as_py():
        # Full-width digits, no-break spaces and the typographic minus.
        cells = cells._replace(text=pc.utf8_normalize(cells.text, "NFKC")).replace("\u2212", "-")
        if (times := _parse_plain(cells, style)) is not None:
            return times
    if style.time_format:
        return formatted_dates(cells, style.time_format)
    if style.digits_may_be_dates and are_stamps(cells):
        return written_dates(spelled_out(cells))  # which names the row that is no date
    if cells.head().match(LOOKS_LIKE_ONE).mean() >= 0.5:
        return written_numbers(cells, style.decimal, style.commas_likely)
    return written_dates(cells)


def _parse_plain(cells: Cells, style: Style) -> Times | None:
    """The quick way, for what programs write."""
    if style.time_format:
        return None
    if style.digits_may_be_dates and are_stamps(cells):
        return iso_dates(spelled_out(cells))
    if style.decimal != "," and (numbers := plain_numbers(cells)) is not None:
        if style.digits_may_be_dates:
            check_not_dates(cells)
        if style.decimal is None:
            check_not_thousands(cells, style.commas_likely)
        return numbers
    return iso_dates(cells)


def _with_gaps(
    array: Column, present: np.ndarray, style: Style, row: Callable[[int], str]
) -> Times:
    """Read the cells that are present, and give the others NaN."""
    rows = np.flatnonzero(present)
    times = _parse(array.take(rows), style, lambda at: row(int(rows[at])))
    values = np.full(present.size, np.nan, times.values.dtype)
    values[rows] = times.values
    return times._replace(values=values)
