"""Dates written as text. A layout is used only if it fits every row and no other does."""

import datetime
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jgem._errors import InputError
from jgem._events.cells import SAMPLE, Cells, as_numpy
from jgem._events.times import OFFSETS, PER_SECOND, Times, from_datetimes
from jgem._events.years import LEAP_YEAR

ORDERS = ("%Y %m %d", "%y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y")
NAMED = (
    *("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d/%b/%Y", "%b %d, %Y", "%b %d %Y", "%Y %b %d"),
    *("%a, %d %b %Y", "%b %d", "%d %b", "%d-%b", "%a %b %d"),
)
DAYS = (
    *(order.replace(" ", mark) for order in ORDERS for mark in ("-", "/", ".", "")),
    *NAMED,
    *(layout.replace("%b", "%B") for layout in NAMED),
    *("%Y %m %d", "%m %d"),  # as columns for the year, the month and the day are joined
    *("%m-%d", "%d-%m", "%m/%d", "%d/%m", "%d.%m."),
)
_ENDING = (
    r"(?:(?P<half> ?)[AaPp][Mm])?(?:(?P<offset> ?)(?:Z|[+-]\d\d:?\d\d)|(?P<utc> UTC| GMT))?"
    r"(?P<year> \d{4})?"
)
_SECONDS = r"(?P<seconds>(?P=colon)\d\d(?:(?P<mark>[.,])\d+)?)?"
# The first of these that leaves a known layout of the day is taken: so 2024 is a year, not 20:24.
STAMPS = (
    re.compile(
        r"(?P<day>.{3,30}?)(?P<join>,? |[T:_-])\d\d?(?P<colon>[:.])\d\d" + _SECONDS + _ENDING
    ),
    re.compile(r"(?P<day>.{3,30})"),
    re.compile(r"(?P<day>.{3,30}?)(?P<join>[ T_-])\d\d(?P<colon>)\d\d" + _SECONDS + _ENDING),
)
IN_UTC = r".*(Z|[+-]00(:?00)?| UTC| GMT)( \d{4})?"


class Layout(NamedTuple):
    """The `strptime` layouts of a day and of what follows it, and whether that has a zone."""

    day: str
    clock: str
    zoned: bool


def iso_dates(cells: Cells) -> Times | None:
    """The cells as dates, if all are ISO 8601 or nearly, and all or none have an offset."""
    if re.match(r"\d{4}/\d\d/\d\d", first := cells.text[0].as_py()):
        cells = cells._replace(text=pc.replace_substring(cells.text, "/", "-"))
    if re.search(r":\d\d,\d", first):  # as Python's logging writes milliseconds
        cells = cells._replace(text=pc.replace_substring(cells.text, ",", "."))
    stamps = cells.cast(*(pa.timestamp(unit, tz) for unit in PER_SECOND for tz in (None, "UTC")))
    if stamps is None:
        return None
    dates = as_numpy(stamps.cast(pa.int64())).view(f"M8[{stamps.type.unit}]")
    return from_datetimes(dates, _zone(cells) if stamps.type.tz else None)


def formatted_dates(cells: Cells, layout: str) -> Times:
    """Read dates in the user's own `strptime` layout."""
    if width := _fixed_width(layout):  # a number has lost the zeros before it, as in 95959
        cells = cells._replace(text=pc.utf8_lpad(cells.text, width, "0"))
    try:
        dates = _convert(cells, layout)
    except (ValueError, re.error) as error:
        raise InputError(f"time_format={layout!r} cannot be used: {error}") from None
    if (unread := np.isnat(dates)).any():
        raise cells.error(int(unread.argmax()), f"does not fit time_format={layout!r}")
    times = from_datetimes(dates, _zone(cells) if "%z" in layout.lower() else None)
    return times._replace(yearless=_lacks_year(layout))


def written_dates(cells: Cells) -> Times:
    """Find the layout of the dates, and read them."""
    layouts = _layouts(cells.text[0].as_py(), DAYS)
    if not layouts:
        if cells.head().match(r"\d+:\d\d.*")[0]:
            raise cells.error(
                0,
                "has no date: name both the date's and the time's column in time=, "
                "or pass time_format= if all are on one day",
            )
        raise cells.error(0, "is neither a number nor a date in a known layout: pass time_format=")
    count = len(cells.text)
    sample = cells.select(np.arange(0, count, max(count // SAMPLE, 1)))
    unread = {one: np.count_nonzero(np.isnat(_read(sample, one.day))) for one in layouts}
    readings = {
        one: _read(cells, one.day) for one in layouts if unread[one] == min(unread.values())
    }
    best, *others = sorted(readings, key=lambda one: np.count_nonzero(np.isnat(readings[one])))
    dates = readings[best]
    if np.isnat(dates).any():
        at = int(np.isnat(dates).argmax())
        raise cells.error(at, f"is not a date like {cells.quoted(0)}, read as {best.day}")
    complete = (one for one in others if not np.isnat(readings[one]).any())
    if rivals := [one for one in complete if (readings[one] != dates).any()]:
        choices = " or ".join(repr(one.day + one.clock) for one in (best, *rivals))
        raise cells.error(
            int((readings[rivals[0]] != dates).argmax()),
            "is ambiguous, as the parts of the date fit in more than one order in every row: "
            f"pass time_format={choices}",
        )
    times = from_datetimes(dates, _zone(cells) if best.zoned else None)
    return times._replace(yearless=_lacks_year(best.day + best.clock))


def _layouts(text: str, days: tuple[str, ...]) -> list[Layout]:
    """The layouts that fit one cell."""
    for stamp in filter(None, (pattern.fullmatch(text) for pattern in STAMPS)):
        if fitting := [day for day in days if _fits(stamp["day"], day)]:
            parts = stamp.groupdict()
            zoned = parts.get("offset") is not None or parts.get("utc") is not None
            return [Layout(day, _clock_layout(parts), zoned) for day in fitting]
    return []


def _read(cells: Cells, day: str) -> np.ndarray:
    """Read with one layout of the day, and any of the time. NaT starts at the first misfit."""
    dates = np.full(len(cells.text), np.datetime64("NaT", "s"))
    left, kinds = np.arange(dates.size), set()
    while left.size:  # each turn uses up one of the few layouts of the time of day
        layouts = _layouts(cells.text[left[0]].as_py(), (day,))
        kinds |= {(one.zoned, _lacks_year(day + one.clock)) for one in layouts}
        if not layouts or len(kinds) > 1:
            break
        found = _convert(cells.select(left), day + layouts[0].clock)
        if np.isnat(found[0]):
            break
        dates = dates.astype(np.result_type(dates, found), copy=False)
        dates[left] = found
        left = left[np.isnat(found)]
    return dates


def _clock_layout(parts: dict[str, str | None]) -> str:
    """The `strptime` layout of what follows the day."""
    join, colon = parts.get("join"), parts.get("colon")
    if join is None:
        return ""
    layout = f"{join}{'%H' if parts['half'] is None else '%I'}{colon}%M"
    layout += f"{colon}%S" if parts["seconds"] else ""
    for part, code in (("mark", "%f"), ("half", "%p"), ("offset", "%z"), ("utc", "")):
        layout += "" if parts[part] is None else f"{parts[part]}{code}"
    return layout + (" %Y" if parts["year"] else "")


def _zone(cells: Cells) -> str:
    marked = pc.all(pc.ends_with(cells.text, "Z")).as_py()  # the usual case, and far quicker
    return "UTC" if marked or cells.all_match(IN_UTC) else OFFSETS


def _fixed_width(layout: str) -> int:
    """The digits in a layout that has no separators, or else 0."""
    if not re.fullmatch(r"(%[YymdHMS]){2,}", layout):
        return 0
    return len(layout) + 2 * layout.count("%Y")


def _lacks_year(layout: str) -> bool:
    return "%d" in layout and not re.search("%[YyG]", layout)


def _fits(text: str, layout: str) -> bool:
    if _fixed_width(layout) not in (0, len(text)):
        return False
    if _lacks_year(layout):
        text, layout = f"{LEAP_YEAR} {text}", f"%Y {layout}"
    try:
        datetime.datetime.strptime(text, layout)
    except ValueError:
        return False
    return True


def _convert(cells: Cells, layout: str) -> np.ndarray:
    """Dates in UTC, with NaT where the layout does not fit."""
    import pandas as pd

    # pandas reads the words "now" and "today" whatever the layout.
    wordy = cells.match(r"\D*")
    if _lacks_year(layout):
        cells, layout = cells.replace("^", f"{LEAP_YEAR} "), f"%Y {layout}"
    text = cells.text.to_numpy(zero_copy_only=False)
    dates = pd.to_datetime(text, format=layout, errors="coerce", utc=True).tz_localize(None)
    return np.where(wordy, np.datetime64("NaT", "s"), dates.to_numpy())
