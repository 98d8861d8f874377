"""Columns of numbers or dates, as floats that lose none of their precision."""

import datetime
import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jgem._errors import InputError

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Times(NamedTuple):
    """Times that stand for `(base + values) / scale` in the user's unit, with NaN if missing.

    Attributes:
        values: Floats as they came, or integers less the smallest, which float64 then holds.
        base: What was subtracted.
        scale: The values in one of the user's units, such as 1000 for dates in milliseconds.
        dated: Whether they are dates, counted from the Unix epoch.
        zone: The dates' time zone; `"offsets"` if they carried only their offsets from UTC.
    """

    values: Float[np.ndarray, "row"]
    base: int = 0
    scale: int = 1
    dated: bool = False
    zone: str | None = None

    def place(self, moment: Any, what: str) -> float:
        """Where a number or a date that the user gave lies among the values."""
        if isinstance(moment, str | datetime.date | np.datetime64):
            from jgem._events.text import parse_moment

            exact = parse_moment(moment, self, what)
        else:
            exact = as_fraction(moment, what)
        return float(exact * self.scale - self.base)

    def in_user_units(self, values: Any) -> Any:
        """The times that some values stand for."""
        whole, rest = divmod(self.base, self.scale)
        return whole + (rest + values) / self.scale

    def show(self, value: float) -> str:
        """One value as the user would write it."""
        time = self.in_user_units(float(value))
        if self.dated:
            return str(np.datetime64(round(time * 1e6), "us")).removesuffix(".000000")
        return f"{time:.15g}"


def as_fraction(amount: Any, what: str) -> Fraction:
    """A finite number, or a length of time in seconds, exactly."""
    if isinstance(amount, datetime.timedelta | np.timedelta64):
        return Fraction(int(np.timedelta64(amount, "ns").astype(np.int64)), 10**9)
    if isinstance(amount, int | np.integer):
        return Fraction(int(amount))
    try:
        number = float(amount)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{what} must be a finite number, not {amount!r}")
    return Fraction(repr(number))


def as_times(column: Any) -> Times:
    """Read numbers, dates, durations, or any of them written as text."""
    if isinstance(column, Times):
        return column
    array = np.asarray(column)
    if array.ndim != 1:
        raise InputError(f"times must be one-dimensional, not of shape {array.shape}")
    if array.dtype.kind == "f":
        return Times(array if array.dtype == np.float32 else array.astype(np.float64, copy=False))
    if array.dtype.kind in "iu":
        return from_integers(array, np.zeros(array.size, bool))
    if array.dtype.kind in "mM":
        return from_datetimes(array)
    if array.dtype.kind in "OUST":
        from jgem._events.text import parse_objects

        return parse_objects(array)
    raise InputError(f"times must be numbers or dates, not {array.dtype}")


def from_integers(integers: np.ndarray, missing: np.ndarray) -> Times:
    """Count from the smallest: float64 cannot tell apart nanoseconds since the epoch."""
    present = integers[~missing] if missing.any() else integers
    base = int(present.min()) if present.size else 0
    values = np.subtract(integers, base, dtype=np.uint64 if base >= 1 << 63 else np.int64)
    values = values.view(np.uint64).astype(np.float64)
    values[missing] = np.nan
    return Times(values, base)


def from_datetimes(array: np.ndarray, zone: str | None = None) -> Times:
    """Count dates or durations in the coarsest of seconds, ms, us and ns that is exact."""
    unit = np.datetime_data(array.dtype)[0]
    if unit not in PER_SECOND:
        unit = "ns" if unit in ("ps", "fs", "as") else "s"
    missing = np.isnat(array)
    counts = np.where(missing, 0, array.astype(f"{array.dtype.kind}8[{unit}]").view(np.int64))
    scale = PER_SECOND[unit]
    while scale > 1 and np.array_equal((coarser := counts // 1000) * 1000, counts):
        counts, scale = coarser, scale // 1000
    times = from_integers(counts, missing)
    return times._replace(scale=scale, dated=array.dtype.kind == "M", zone=zone)
