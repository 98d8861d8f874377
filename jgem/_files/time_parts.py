"""One column of times, from the several that hold the parts of each."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jgem._errors import InputError
from jgem._events.cells import Cells, Column
from jgem._events.text import Style, as_text, from_objects, parse_column
from jgem._events.times import PER_SECOND, Times
from jgem._files.headings import folded

CALENDAR = ("year", "month", "day")
# Spreadsheets and frames put a time on every date, and a date on every time of day.
MIDNIGHT = r"(?:[ T]0?0:00(?::00(?:\.0+)?)?)"
NO_DAY = r"(?:(?:0 days|1899-12-3[01]|1900-01-01)[ T])"

_NAMES = {
    "year": "year|yr|yyyy",
    "month": "month|mon",
    "day": "day|dayofmonth",
    "hour": "hours?|hr|hourofday",
    "minute": "minutes?|mins?",
    "second": "seconds?|secs?",
    "millisecond": "ms|msecs?|millis|milliseconds?",
    "microsecond": "us|usecs?|micros|microseconds?",
    "nanosecond": "ns|nsecs?|nanos|nanosec|nanoseconds?",
}
# Each part that is added as a number: its seconds, its bound, and its codes in a time_format.
_ADDED = {
    "hour": (3600, 25, "%[HI]"),
    "minute": (60, 60, "%M"),
    "second": (1, 61, "%S"),
    "millisecond": (1e-3, 1e3, "%f"),
    "microsecond": (1e-6, 1e6, "%f"),
    "nanosecond": (1e-9, 1e9, "%f"),
}


def part_of(name: Any) -> str | None:
    """The part of a date or a time that a column's name stands for, such as "hour" for `Hr`."""
    key = folded(name)
    return next((part for part, usual in _NAMES.items() if re.fullmatch(usual, key)), None)


def parse_parts(
    names: Sequence[Any], columns: Sequence[Any], style: Style, row: Callable[[int], str]
) -> Times:
    """Read the times. Hours and smaller parts are added as numbers, and others joined as text."""
    arrays = [from_objects(column) if isinstance(column, list) else column for column in columns]
    if len(arrays) == 1:
        return parse_column(arrays[0], style, row)
    parts = [(part_of(name), _as_text(array)) for name, array in zip(names, arrays, strict=True)]
    joined, added = parts[:1], []
    for part, text in parts[1:]:
        has_colons = Cells(text, row).head().match(".*:.*").any()
        if part in _ADDED and not (
            has_colons or re.search(_ADDED[part][2], style.time_format or "")
        ):
            added.append((part, text))
        else:
            joined.append((part, text))
    times = parse_column(_joined(joined, style, row), style, row)
    return _later(times, sum(_seconds(*part, row) for part in added)) if added else times


def _as_text(array: Column) -> Column:
    if pa.types.is_duration(array.type):
        array = array.cast(pa.duration("ns")).cast(pa.int64()).cast(pa.time64("ns"))
    return as_text(array)


def _joined(
    parts: list[tuple[str | None, Column]], style: Style, row: Callable[[int], str]
) -> Column:
    """The parts of a date and of a time of day, with a space between them."""
    if len(parts) == 1:
        return parts[0][1]
    dates = len(parts) - (parts[-1][0] not in CALENDAR)
    if not style.time_format and dates > 1:  # a Date beside a Month is the day
        order = {"year": 0, "month": 1}
        parts = [
            *sorted(parts[:dates], key=lambda part: order.get(part[0] or "", 2)),
            *parts[dates:],
        ]
    texts = [Cells(text, row) for _, text in parts]
    if texts[0].head().match(f".*{MIDNIGHT}.*").any() and not _is_suffix(texts[1]):
        texts[0] = texts[0].replace(rf"{MIDNIGHT}(?:Z|[+-]\d\d:?\d\d)?$", "")
    if texts[-1].head().match(f"{NO_DAY}.*").any():
        texts[-1] = texts[-1].replace(f"^{NO_DAY}", "")
    filled = [pc.if_else(pc.equal(cells.text, ""), None, cells.text) for cells in texts]
    for at in {0, len(parts) - 1} if dates == 1 else range(dates, len(parts)):
        if texts[at].all_match(r"\d{0,6}"):  # a spreadsheet drops the zero of 081109 and 095959
            longest = pc.max(pc.utf8_length(filled[at])).as_py() or 0
            filled[at] = pc.utf8_lpad(filled[at], longest + longest % 2, "0")
    return pc.binary_join_element_wise(*filled, pa.scalar(" ", pa.large_string()))


def _is_suffix(cells: Cells) -> bool:
    """Whether a column only completes a time of day, with AM or PM or with an offset."""
    return bool(cells.head().match(r"(?i:[ap]m)|[+-].*").any())


def _seconds(part: str, text: Column, row: Callable[[int], str]) -> np.ndarray:
    length, bound, _ = _ADDED[part]
    numbers = parse_column(pc.replace_substring(text, ",", "."), Style(decimal="."), row)
    values = numbers.in_user_units(numbers.values)
    if (wrong := (values < 0) | (values >= bound) | numbers.dated).any():
        at = int(wrong.argmax())
        raise InputError(f"{text[at].as_py()[:60]!r} in {row(at)} cannot be the {part} of a time")
    return values * length


def _later(times: Times, seconds: Any) -> Times:
    """Add seconds to each time, in the coarsest unit that holds them."""
    for scale in (scale for scale in PER_SECOND.values() if scale >= times.scale):
        steps = np.rint(seconds * scale)
        if not (np.abs(steps / scale - seconds) > 1e-10).any():
            break
    finer = scale // times.scale
    return times._replace(values=times.values * finer + steps, base=times.base * finer, scale=scale)
