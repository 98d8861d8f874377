"""Give years to dates that were written without one, as syslog writes them."""

import numpy as np

from jgem._errors import InputError
from jgem._events.times import Times

LEAP_YEAR = 1904  # in which such dates are parsed, so that 29 February fits
_COMMON_YEAR = 1900  # strptime's own choice
_DAY, _DAYS = 86_400, 366
_LEAP_DAY = 59  # counted from 0
_DISORDER = 2  # days by which a row may be late in a log that is in order
_SILENCE = 31  # days without an event, which mark where a shuffled log begins


def with_years(times: Times) -> Times:
    """Move dates from `LEAP_YEAR` into successive years, so that January follows December."""
    present = ~np.isnan(times.values)
    seconds = times.in_user_units(times.values[present])
    days = (seconds // _DAY).astype(np.int64) - _first_day(LEAP_YEAR)
    later = _years_passed(days)
    leap = later[days == _LEAP_DAY]
    first = LEAP_YEAR - int(leap[0]) if leap.size else _COMMON_YEAR
    years = first + later
    is_common = _first_day(years + 1) - _first_day(years) < _DAYS
    shifts = _first_day(years) - _first_day(LEAP_YEAR) - (is_common & (days > _LEAP_DAY))
    values = times.values.copy()
    values[present] += (shifts - shifts.min()) * float(_DAY * times.scale)
    base = times.base + int(shifts.min()) * _DAY * times.scale
    note = f"the dates have no year, so they are taken to begin in {first}"
    note += " and to pass New Year" * bool(later.any())
    return times._replace(values=values, base=base, notes=(*times.notes, note))


def _years_passed(days: np.ndarray) -> np.ndarray:
    """The New Years before each row, from the order of the rows or else from their longest gap."""
    unwrapped = np.unwrap(days, period=_DAYS)
    steps = np.diff(unwrapped)
    if (steps >= -_DISORDER).all() or (steps <= _DISORDER).all():
        turns = (unwrapped - days) // _DAYS
        return turns - turns.min()
    distinct = np.unique(days)
    gaps = np.diff(distinct, prepend=distinct[-1] - _DAYS)
    if gaps.max() < _SILENCE:
        raise InputError(
            "the dates have no year, fill most of one, and are not in order, so it is not known "
            "where the log begins: add the year, or keep the rows in the order of time"
        )
    return (days < distinct[gaps.argmax()]).astype(np.int64)


def _first_day(years: np.ndarray | int) -> np.ndarray:
    """The days from the Unix epoch to the first of January."""
    return (np.asarray(years) - 1970).astype("M8[Y]").astype("M8[D]").astype(np.int64)
