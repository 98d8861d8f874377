"""Columns of labels or sequence names, as codes into sorted names."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from jgem._errors import InputError
from jgem._events.events import Label

MISSING = -1
CHUNK = 1 << 18
CACHED = 1 << 15


class Coded(NamedTuple):
    """A column as indices into its distinct values, with `MISSING` for an empty cell."""

    codes: Int[np.ndarray, "row"]
    values: Sequence[Any]


def unmasked(column: Any) -> Any:
    """A masked array as a list with None in it, since `np.asarray` would drop the mask."""
    return column.tolist() if isinstance(column, np.ndarray) and hasattr(column, "mask") else column


def flattened(array: np.ndarray) -> np.ndarray:
    """A matrix of one column or one row, as MATLAB saves a vector, as that vector."""
    return array.ravel() if array.ndim == 2 and 1 in array.shape else array


def encode(column: Any, what: str) -> Coded:
    """Code a column of any type. The values come in no particular order, and may be unused."""
    column = unmasked(column)
    # NumPy would turn a list such as ["A", nan] into text.
    array = flattened(np.asarray(column, object if isinstance(column, list | tuple) else None))
    if array.ndim != 1:
        raise InputError(f"{what} must be one-dimensional, not of shape {array.shape}")
    if array.dtype.kind in "iu" and array.size:
        low, high = int(array.min()), int(array.max())
        if high - low < 1 << 16 and high < 1 << 63:
            codes = np.subtract(array, low, dtype=np.int64).astype(np.int32)
            return Coded(codes, range(low, high + 1))
    if array.dtype.kind in "iuf":
        values, inverse = np.unique(array, return_inverse=True)
        return Coded(inverse.astype(np.int32), values.tolist())
    index: dict[Any, int] = {}
    codes = np.empty(array.size, np.int32)
    for first in range(0, array.size, CHUNK):
        cells = array[first : first + CHUNK].tolist()
        try:
            for cell in dict.fromkeys(cells):
                index.setdefault(cell, len(index))
        except TypeError as error:
            raise InputError(f"{what} must be text or integers: {error}") from None
        codes[first : first + CHUNK] = np.fromiter(map(index.__getitem__, cells), np.int32)
    return Coded(codes, list(index))


def as_name(value: Any) -> Label | None:
    """A value as text or an integer, or None if it stands for an empty cell."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return str(value) if value.strip() else None
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, float):
        # A frame turns integers into floats as soon as one of them is missing.
        return None if math.isnan(value) else int(value) if value.is_integer() else str(value)
    return value if type(value) is int else str(value)


def sorted_names(names: Iterable[Label]) -> tuple[Label, ...]:
    """Distinct names in order: integers if all of them are, and text otherwise."""
    distinct = set(names)
    if all(isinstance(name, int) for name in distinct):
        return tuple(sorted(distinct))
    return tuple(sorted(set(map(str, distinct))))


def used_names(column: Coded) -> Coded:
    """The same column coded into the sorted names that occur in it."""
    present = np.zeros(len(column.values) + 1, bool)
    # NumPy widens indices before it uses them, which is quicker in parts that stay in the cache.
    parts = [slice(at, at + CACHED) for at in range(0, column.codes.size, CACHED)]
    for part in parts:
        present[column.codes[part].astype(np.intp)] = True
        if present[:-1].all():
            break
    used = np.flatnonzero(present[:-1]).tolist()
    names = [as_name(column.values[code]) for code in used]
    ordered = sorted_names(name for name in names if name is not None)
    position = {str(name): code for code, name in enumerate(ordered)}
    recode = np.full(present.size, MISSING, np.int32)
    recode[used] = [MISSING if name is None else position[str(name)] for name in names]
    codes = np.empty(column.codes.size, np.int32)
    for part in parts:
        recode.take(column.codes[part], out=codes[part], mode="wrap")
    return Coded(codes, ordered)


def recoded(column: Coded, names: Sequence[Label]) -> Coded:
    """The same column coded into a wider list of names."""
    if tuple(names) == tuple(column.values):
        return column
    position = {str(name): code for code, name in enumerate(names)}
    recode = np.array([position[str(name)] for name in column.values], np.int32)
    return Coded(recode[column.codes], names)


def listed(values: Sequence[Any], most: int = 8) -> str:
    """The first few values, quoted for a message."""
    shown = ", ".join(repr(value)[:60] for value in values[:most])
    return shown + (", ..." if len(values) > most else "")
