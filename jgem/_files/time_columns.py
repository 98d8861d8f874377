"""Decide which columns hold the time, so that no part of it is left out without a word."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jgem._errors import InputError
from jgem._events.names import listed
from jgem._files.headings import folded, is_unnamed, usual_columns
from jgem._files.time_parts import CALENDAR, MIDNIGHT, NO_DAY, part_of

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d)?\d\d|\d\d?[-/]\d\d?"
    rf"|([a-z]+,? )?(\d\d?[-/ ]{_MONTH}|{_MONTH} +\d\d?)(,?[-/ ]\d{{2,4}})?)"
)
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?\s?([ap]m)?\s?(z|utc|gmt|[+-]\d\d:?\d\d)?"
_STAMP = rf"{_DAY}(,? |[t:_-])\d\d?[:.]\d\d.*"
_HAS_SECONDS = r".*\d:\d\d:\d\d([^.,\d].*)?|\d{6}"
_SUFFIX_NAMES = r"^$|ampm|meridie|period|zone|offset|tz"
_FRACTIONS = ("millisecond", "microsecond", "nanosecond")


class Head(NamedTuple):
    """The names of a table's columns, and a function for each one's first cells that are filled."""

    names: Sequence[Any]
    cells: Callable[[int], list[str]]

    def holds(self, at: int, pattern: str) -> bool:
        """Whether most of a column's first cells match."""
        cells = self.cells(at)
        return 2 * sum(bool(re.fullmatch(pattern, cell, re.I)) for cell in cells) > len(cells)

    def listed(self, columns: Sequence[int]) -> str:
        """Some columns' names, for a message."""
        return listed([self.names[at] for at in columns])


def find_time(head: Head, free: Sequence[int]) -> tuple[int, ...]:
    """The columns that make up the time, largest part first, or nothing if none is found."""
    parts = _parts(head, free)
    named = [at for at in _candidates(head, free) if at not in parts.values()]
    days = [at for at in named if _is_day(head, at)]
    calendar = [parts[name] for name in CALENDAR if name in parts]
    date = days or (calendar if "month" in parts and "day" in parts else [])
    clocks = [at for at in named if at not in days and _is_clock(head, at)]
    if date and len(days) <= 1 and len(clocks) <= 1 and len(days) + len(clocks) == len(named):
        chosen = [*date, *clocks]
    elif len(named) > 1:
        raise InputError(
            f"the columns {head.listed(named)} could each be the time: choose with time=, "
            "or with both for a date and a time of day"
        )
    else:
        chosen = named
    if chosen == date and date:
        finer = ("hour", "minute", "second")
        known = next((count for count, name in enumerate(finer) if name not in parts), len(finer))
        chosen = [*chosen, *(parts[name] for name in finer[:known])]
    elif chosen and "second" in parts and head.holds(chosen[-1], r"[^:]*\d:\d\d( ?[ap]m)?"):
        chosen = [*chosen, parts["second"]]
    if chosen and (rest := left_out(head, chosen, free)):
        raise InputError(
            f"{head.listed(rest)} may hold part of the time: name each of the time's columns with "
            f"time=, or name only {head.listed(chosen)} to leave that out"
        )
    return tuple(chosen)


def left_out(head: Head, chosen: Sequence[int], free: Sequence[int]) -> list[int]:
    """The other columns that look like a finer part of the time than the chosen ones hold."""
    last, others = chosen[-1], [at for at in free if at not in chosen]
    if _is_day(head, last) or (len(chosen) > 1 and part_of(head.names[last]) == "day"):
        return [
            at
            for at in others
            if re.fullmatch(r".*(time|hour|hours|ofday)|hrs?|hh(mm(ss)?)?", folded(head.names[at]))
            or part_of(head.names[at]) in ("hour", "minute", "second")
            or head.holds(at, f"{NO_DAY}?{_CLOCK}")
            or (head.holds(at, _STAMP) and not _is_day(head, at))
        ]
    rest = []
    if head.holds(last, _HAS_SECONDS) or (
        part_of(head.names[last]) == "second" and head.holds(last, r"\d+")
    ):
        fractions = (at for at in others if part_of(head.names[at]) in _FRACTIONS)
        rest += [at for at in fractions if head.holds(at, r"\d+")]
    if head.holds(last, r"[^+]*\d:\d\d([.,]\d+)?"):  # it may lack AM or PM, or its offset
        for at in (at for at in others if re.search(_SUFFIX_NAMES, folded(head.names[at]))):
            rest += [at] if head.holds(at, r"[ap]m|[+-]\d\d:?\d\d") else []
    return rest


def larger_parts(head: Head, chosen: Sequence[int], free: Sequence[int]) -> list[int]:
    """Columns such as `Day` beside a time that is a small number, and so may restart each day."""
    if len(chosen) > 1 or not head.holds(chosen[0], r"\d{1,5}([.,]\d*)?"):
        return []
    larger = (*CALENDAR, "hour", "minute")
    return [at for at in free if at not in chosen and part_of(head.names[at]) in larger]


def _candidates(head: Head, free: Sequence[int]) -> list[int]:
    """The columns with a usual name for the time, or failing those the ones that hold dates."""
    for role in ("time", "other time"):
        if named := [at for at in usual_columns(head.names, role) if at in free]:
            # A column called Day or Hour may hold the whole date, or the whole time of day.
            whole = {"day": _DAY + f"{MIDNIGHT}?", "hour": _CLOCK}
            split = all(_is_day(head, at) or head.holds(at, _CLOCK) for at in named)
            return named + [
                at
                for at in free
                if split
                and (pattern := whole.get(part_of(head.names[at]) or ""))
                and head.holds(at, pattern)
            ]
    return [
        at
        for at in free
        if head.holds(at, _STAMP)
        or (
            head.holds(at, _DAY)
            and (is_unnamed(head.names[at]) or part_of(head.names[at]) == "day")
        )
    ]


def _parts(head: Head, free: Sequence[int]) -> dict[str, int]:
    """The columns that each hold one number of a date or of a time of day."""
    parts: dict[str, int] = {}
    for at in free:
        name = folded(head.names[at])
        part = "day" if name == "date" else part_of(name)
        small = r"\d{4}" if part == "year" else rf"\d\d?([.,]\d+)?|{_MONTH}"
        # A column of hours is more often a duration than the hour of the day.
        if part and name != "hours" and head.holds(at, small):
            parts.setdefault(part, at)
    if "month" not in parts:
        parts.pop("day", None)
    if "minute" not in parts and usual_columns(head.names, "time") == [parts.get("second")]:
        del parts["second"]  # they are the whole time
    return parts


def _is_day(head: Head, at: int) -> bool:
    """Whether a column holds dates without a time of day."""
    in_digits = folded(head.names[at]).endswith("date") and head.holds(at, r"\d{5,8}")
    return in_digits or head.holds(at, _DAY + f"{MIDNIGHT}?")


def _is_clock(head: Head, at: int) -> bool:
    """Whether a column holds times of day, with colons or as in 095959."""
    if head.holds(at, f"{NO_DAY}?{_CLOCK}"):
        return True
    # Seconds since midnight look the same, but a third of them would fit at most.
    cells = head.cells(at)
    width = 6 if any(len(cell) > 4 for cell in cells) else 4
    padded = len(set(map(len, cells))) == 1 and len(cells[0]) == width
    valid = all(re.fullmatch(r"([01]\d|2[0-3])([0-5]\d){1,2}", cell.zfill(width)) for cell in cells)
    return valid and (padded or (len(set(cells)) >= 20 and max(map(len, cells)) > 2))
