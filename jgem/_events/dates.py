"""Dates written as text. A layout is used only if it fits every row and no other does."""

import datetime
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jgem._errors import InputError
from jgem._events.cells import SAMPLE, Cells, as_numpy
from jgem._events.times import OFFSETS, PER_SECOND, Times, from_datetimes

ORDERS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d")
NAMED = ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d/%b/%Y", "%b %d, %Y", "%b %d %Y", "%a, %d %b %Y")
DAYS = (
    *(order.replace(" ", mark) for order in ORDERS for mark in "-/."),
    *NAMED,
    *(layout.replace("%b", "%B") for layout in NAMED),
    "%Y%m%d",
)
STAMP = re.compile(
    r"(?P<day>.{6,30}?)(?:(?P<join>,? |T|:)\d\d?:\d\d(?P<seconds>:\d\d(?:(?P<mark>[.,])\d+)?)?"
    r"(?:(?P<half> ?)[AaPp][Mm])?(?:(?P<offset> ?)(?:Z|[+-]\d\d:?\d\d)|(?P<utc> UTC| GMT))?)?"
)
IN_UTC = r".*(Z|[+-]00(:?00)?| UTC| GMT)"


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
    try:
        dates = _convert(cells, layout)
    except (ValueError, re.error) as error:
        raise InputError(f"time_format={layout!r} cannot be used: {error}") from None
    if (unread := np.isnat(dates)).any():
        raise cells.error(int(unread.argmax()), f"does not fit time_format={layout!r}")
    return from_datetimes(dates, _zone(cells) if "%z" in layout.lower() else None)


def written_dates(cells: Cells) -> Times:
    """Find the layout of the dates, and read them."""
    first = STAMP.fullmatch(cells.text[0].as_py())
    days = [day for day in DAYS if first and _fits(first["day"], day)]
    if not days:
        if cells.head().match(r"\d+:\d\d.*")[0]:
            raise cells.error(
                0,
                "has no date: name both the date's and the time's column in time=, "
                "or pass time_format= if all are on one day",
            )
        raise cells.error(0, "is neither a number nor a date in a known layout: pass time_format=")
    count = len(cells.text)
    sample = cells.select(np.arange(0, count, max(count // SAMPLE, 1)))
    unread = {day: np.count_nonzero(np.isnat(_read(sample, day))) for day in days}
    readings = {day: _read(cells, day) for day in days if unread[day] == min(unread.values())}
    best, *others = sorted(readings, key=lambda day: np.count_nonzero(np.isnat(readings[day])))
    dates = readings[best]
    if np.isnat(dates).any():
        at = int(np.isnat(dates).argmax())
        raise cells.error(at, f"is not a date like {cells.quoted(0)}, read as {best}")
    assert first is not None
    for other in others:
        if not np.isnat(readings[other]).any() and (readings[other] != dates).any():
            one, two = (day + _clock_layout(first) for day in (best, other))
            raise cells.error(
                int((readings[other] != dates).argmax()),
                "is ambiguous, as the day and the month fit in either place in every row: "
                f"pass time_format={one!r} or {two!r}",
            )
    return from_datetimes(dates, _zone(cells) if _is_zoned(first) else None)


def _read(cells: Cells, day: str) -> np.ndarray:
    """Read with one layout of the day, and any of the time. NaT starts at the first misfit."""
    dates = np.full(len(cells.text), np.datetime64("NaT", "s"))
    left, zoned = np.arange(dates.size), None
    while left.size:  # each turn uses up one of the few layouts of the time of day
        stamp = STAMP.fullmatch(cells.text[left[0]].as_py())
        if stamp is None or zoned not in (None, _is_zoned(stamp)):
            break
        zoned = _is_zoned(stamp)
        found = _convert(cells.select(left), day + _clock_layout(stamp))
        if np.isnat(found[0]):
            break
        dates = dates.astype(np.result_type(dates, found), copy=False)
        dates[left] = found
        left = left[np.isnat(found)]
    return dates


def _clock_layout(stamp: re.Match[str]) -> str:
    """The `strptime` layout of what follows the day."""
    if stamp["join"] is None:
        return ""
    layout = stamp["join"] + ("%H:%M" if stamp["half"] is None else "%I:%M")
    layout += ":%S" if stamp["seconds"] else ""
    for part, code in (("mark", "%f"), ("half", "%p"), ("offset", "%z"), ("utc", "")):
        layout += "" if stamp[part] is None else stamp[part] + code
    return layout


def _is_zoned(stamp: re.Match[str]) -> bool:
    return stamp["offset"] is not None or stamp["utc"] is not None


def _zone(cells: Cells) -> str:
    marked = pc.all(pc.ends_with(cells.text, "Z")).as_py()  # the usual case, and far quicker
    return "UTC" if marked or cells.all_match(IN_UTC) else OFFSETS


def _fits(text: str, layout: str) -> bool:
    try:
        datetime.datetime.strptime(text, layout)
    except ValueError:
        return False
    return True


def _convert(cells: Cells, layout: str) -> np.ndarray:
    """Dates in UTC, with NaT where the layout does not fit."""
    import pandas as pd

    text = cells.text.to_numpy(zero_copy_only=False)
    dates = pd.to_datetime(text, format=layout, errors="coerce", utc=True).tz_localize(None)
    # pandas reads the words "now" and "today" whatever the layout.
    return np.where(cells.match(r"\D*"), np.datetime64("NaT", "s"), dates.to_numpy())
