"""Columns of numbers or dates, as floats that lose none of their precision."""

import datetime
import math
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jgem._errors import InputError
from jgem._events.names import flattened, unmasked
from jgem._host import is_traced

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
LARGEST = 1e30  # far inside float32, in which origins and traced durations are held
OFFSETS = "offsets"
_NUMBER = re.compile(r"[+-]?[\d.]+([eE][+-]?\d+)?")
_STAMPS_FROM = 19 * 10**10  # numbers such as 190001010000 may be a date and a time of day


class Times(NamedTuple):
    """Times that stand for `(base + values) / scale` in the user's unit, with NaN if missing.

    Attributes:
        values: Floats as they came, or integers less the smallest, which float64 then holds.
        base: What was subtracted.
        scale: The values in one of the user's units, such as 1000 for dates in milliseconds.
        dated: Whether they are dates, counted from the Unix epoch.
        zone: The dates' time zone; `OFFSETS` if they carried only their offsets from UTC.
        yearless: Whether the dates were written without a year.
        unit: If they were read with `unit=`, the values in one of that unit.
        notes: What was assumed in reading them.
    """

    values: Float[np.ndarray, "row"]
    base: int = 0
    scale: int = 1
    dated: bool = False
    zone: str | None = None
    yearless: bool = False
    unit: int | None = None
    notes: tuple[str, ...] = ()

    def place(self, moment: Any, what: str) -> float:
        """Where a number or a date that the user gave lies among the values."""
        if isinstance(moment, str) and moment in ("first", "last"):
            if not self.values.size:
                raise InputError(f"there are no events, so {what} cannot be {moment!r}")
            return float(self.values.min() if moment == "first" else self.values.max())
        if self.unit and not has_unit(moment) and _NUMBER.fullmatch(str(moment)):
            return float(as_fraction(moment, what) * self.unit - self.base)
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


def has_unit(value: Any) -> bool:
    """Whether a value is one of neo's quantities, whose unit `np.asarray` would drop."""
    return hasattr(value, "rescale")


def in_seconds(value: Any) -> Any:
    """neo's quantities, alone or in a list, in seconds. Other values stay as they are."""
    if isinstance(value, list | tuple) and value and has_unit(value[0]):
        if not all(map(has_unit, value)):
            raise InputError("some of the times have a unit, and some have none")
        return list(map(in_seconds, value))
    if not has_unit(value):
        return value
    try:
        seconds = float(value.units.rescale("s"))
    except ValueError:
        raise InputError(f"{value.dimensionality} is not a unit of time") from None
    # Dividing by 1000 gives the float nearest to the true time, and multiplying by 0.001 does not.
    numbers, parts = np.asarray(value, np.float64), round(1 / seconds)
    return (numbers / parts if math.isclose(parts * seconds, 1) else numbers * seconds)[()]


def as_fraction(amount: Any, what: str) -> Fraction:
    """A finite number, or a length of time in seconds, exactly."""
    amount = in_seconds(amount)
    if isinstance(amount, datetime.timedelta | np.timedelta64):
        return Fraction(int(np.timedelta64(amount, "ns").astype(np.int64)), 10**9)
    if isinstance(amount, int | np.integer) and abs(int(amount)) <= LARGEST:
        return Fraction(int(amount))
    try:
        number = float(Fraction(amount) if isinstance(amount, str) and "/" in amount else amount)
    except (TypeError, ValueError, ArithmeticError):
        number = math.nan
    if not abs(number) <= LARGEST:
        raise InputError(f"{what} must be a finite number, not {amount!r}")
    return Fraction(repr(number))


def as_times(column: Any, row: Callable[[int], str] = "row {}".format) -> Times:
    """Read numbers, dates, durations, or any of them written as text."""
    column = in_seconds(column)
    dtype = getattr(column, "dtype", getattr(column, "type", None))
    if any(getattr(dtype, name, None) for name in ("tz", "time_zone")):  # NumPy would lose the zone
        import pyarrow

        from jgem._events.text import Style, parse_column

        return parse_column(pyarrow.array(column), Style(), row)
    try:
        array = flattened(np.asarray(unmasked(column)))
    except ValueError:
        raise InputError("times must be one-dimensional; from_lists takes lists of lists") from None
    if array.ndim != 1:
        raise InputError(f"times must be one-dimensional, not of shape {array.shape}")
    if array.dtype.kind in "iuf":
        if array.size and array[0].item() >= _STAMPS_FROM and str(array[0])[:2] in ("19", "20"):
            import pyarrow

            from jgem._events.text import Style, parse_column

            return parse_column(pyarrow.array(array), Style(may_ask=False), row)
        return from_numbers(array)
    if array.dtype.kind in "mM":
        return from_datetimes(array)
    if array.dtype.kind in "OUST":
        from jgem._events.text import Style, from_objects, parse_column

        return parse_column(from_objects(array.tolist()), Style(), row)
    raise InputError(f"times must be numbers or dates, not {array.dtype}")


def from_numbers(array: np.ndarray) -> Times:
    """Integers or floats, in their own unit."""
    if array.dtype.kind == "f":
        return Times(array if array.dtype == np.float32 else array.astype(np.float64, copy=False))
    return from_integers(array, np.zeros(array.size, bool))


def from_integers(integers: np.ndarray, missing: np.ndarray) -> Times:
    """Count from the smallest: float64 cannot tell apart nanoseconds since the epoch."""
    present = integers[~missing] if missing.any() else integers
    base = int(present.min()) if present.size else 0
    values = np.subtract(integers, base, dtype=np.uint64 if base >= 1 << 63 else np.int64)
    values = values.view(np.uint64).astype(np.float64)
    values[missing] = np.nan
    return Times(values, base)


def from_datetimes(array: np.ndarray, zone: str | None = None) -> Times:
    """Count dates or durations in the coarsest unit that is exact."""
    array = coarsest(array)
    times = from_integers(array.view(np.int64), np.isnat(array))
    scale = PER_SECOND[np.datetime_data(array.dtype)[0]]
    return times._replace(scale=scale, dated=array.dtype.kind == "M", zone=zone)


def coarsest(array: np.ndarray) -> np.ndarray:
    """Dates or durations in the first of seconds, ms, us and ns that holds them all."""
    for unit in PER_SECOND:
        dtype = f"{array.dtype.kind}8[{unit}]"
        parts = array[:99], array
        if array.dtype == dtype or all(
            np.array_equal(part.astype(dtype), part, equal_nan=True) for part in parts
        ):
            break
    return array.astype(dtype, copy=False)


def as_duration(duration: Any, what: str = "duration") -> float:
    """A positive length of time in the user's unit. A timedelta counts in seconds."""
    if is_traced(duration):
        return duration
    length = float(as_fraction(duration, what))
    if length <= 0:
        raise InputError(f"{what} must be positive, not {duration!r}")
    return length
