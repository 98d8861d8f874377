"""The options `unit=` and `timezone=`: epoch numbers and local times as points on one clock."""

import datetime
from collections.abc import Callable
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from jgem._errors import InputError
from jgem._events.times import PER_SECOND, Times

_SECONDS_IN = {"min": 60, "h": 3600, "d": 86_400, "excel": 86_400}
UNITS = (*PER_SECOND, *_SECONDS_IN)
_EXCEL_EPOCH = 25_569  # the serial number of 1 January 1970
_EARLIEST, _LATEST = -62_135_510_400, 253_402_128_000  # just inside the years 1 to 9999


def find_zone(name: Any) -> datetime.tzinfo:
    """A time zone, from its name in the IANA database or from an offset such as `+02:00`."""
    try:
        if str(name).startswith(("+", "-")):
            return datetime.datetime.strptime(name, "%z").tzinfo or datetime.UTC
        return ZoneInfo(str(name))
    except (KeyError, ValueError, OSError, TypeError):
        raise InputError(
            f"timezone={name!r} is not a time zone such as 'Europe/Berlin', 'UTC' or '+02:00'"
        ) from None


def from_epoch(times: Times, unit: str, row: Callable[[int], str]) -> Times:
    """Numbers that count `unit` from 1970 in UTC, or a spreadsheet's days, as dates."""
    if unit not in UNITS:
        raise InputError(f"unit= must be one of {', '.join(UNITS)}, not {unit!r}")
    if times.dated or times.scale != 1:
        raise InputError("unit= is for times that are plain numbers, and these are not")
    values, base, length = times.values.astype(np.float64), times.base, _SECONDS_IN.get(unit, 1)
    scale, zone = PER_SECOND.get(unit, 1), None if unit == "excel" else "UTC"
    seconds = (base + values - _EXCEL_EPOCH * (unit == "excel")) * length / scale
    if (outside := (seconds < _EARLIEST) | (seconds > _LATEST)).any():
        raise InputError(
            f"with unit={unit!r}, the time in {row(int(outside.argmax()))} lies outside the years "
            "1 to 9999: is the unit a smaller one?"
        )
    if unit == "excel":  # spreadsheets keep milliseconds, and the rest is rounding
        return Times(np.rint(seconds * 1000), 0, 1000, dated=True)
    return Times(values * length, base * length, scale, True, zone, unit=length)


def in_zone(times: Times, name: Any, row: Callable[[int], str], drop_missing: bool) -> Times:
    """Read dates without a zone as local times in the named one. Others keep their instants.

    A local time that the zone skips, or repeats where the rows do not tell which is meant, is an
    error, or is missing with `drop_missing`.
    """
    zone = find_zone(name)
    if not times.dated:
        raise InputError("timezone= needs dates: if the times count from 1970, pass unit= as well")
    if times.zone is not None:
        return times._replace(zone=str(name))
    if times.yearless:
        raise InputError(
            "timezone= needs the year, which sets summer time, and the dates have none"
        )
    present = np.flatnonzero(~np.isnan(times.values))
    local = times.in_user_units(times.values[present])
    offsets, other = (_offsets(local, zone, summer) for summer in (True, False))
    offsets = _settle_repeats(local, np.maximum(offsets, other), np.minimum(offsets, other))
    notes = times.notes
    if (unknown := np.isnan(offsets)).any():
        at = int(unknown.argmax())
        problem = (
            f"{times.show(times.values[present[at]])} in {row(int(present[at]))} "
            + ("does not exist" if np.isnan(other[at]) else "occurs twice")
            + f" in {name}, as the clocks change"
        )
        if not drop_missing:
            raise InputError(
                f"the time {problem}: write the times with their offsets from UTC, or pass "
                f"drop_missing=True to drop the {np.count_nonzero(unknown):,} such rows"
            )
        notes += (f"taken as missing: {np.count_nonzero(unknown):,} times, such as {problem}",)
    values = times.values.copy()
    values[present] -= offsets * times.scale
    return times._replace(values=values, zone=str(name), notes=notes)


def _offsets(local: np.ndarray, zone: datetime.tzinfo, summer: bool) -> np.ndarray:
    """The seconds by which each local time is ahead of UTC, or NaN if it does not exist."""
    import pandas as pd

    dates = np.floor(local).astype(np.int64).view("M8[s]")
    choice = np.full(dates.size, summer)
    placed = pd.DatetimeIndex(dates).tz_localize(zone, ambiguous=choice, nonexistent="NaT")
    return (dates - placed.tz_convert(None).to_numpy()) / np.timedelta64(1, "s")


def _settle_repeats(local: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Choose between the two passes of a repeated hour, where the rows step back exactly once."""
    offsets, repeated = first.copy(), np.flatnonzero(first > second)
    if not repeated.size:
        return offsets
    newest_first = np.count_nonzero(np.diff(local) < 0) > np.count_nonzero(np.diff(local) > 0)
    for run in np.split(repeated, np.flatnonzero(np.diff(repeated) > 1) + 1):
        run = run[::-1] if newest_first else run
        back = np.flatnonzero(np.diff(local[run]) < 0)
        if back.size == 1:
            offsets[run[back[0] + 1 :]] = second[run[back[0] + 1 :]]
        else:
            offsets[run] = np.nan
    return offsets
