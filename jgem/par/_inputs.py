"""Checks of the arguments that the functions of `jgem.par` share. Traced values pass unchecked."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from jgem._errors import InputError
from jgem._events.events import Label
from jgem._events.names import as_name, listed, sorted_names
from jgem._events.times import as_fraction
from jgem._host import is_traced, namespace
from jgem._pytree import Array


def as_numbers(values: Any, what: str) -> Array:
    """An array of integers or floats, in its own type if it has one. Masked cells become NaN."""
    try:
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(values.astype(float), np.nan)
        array = namespace(values).asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must be numbers, not of type {array.dtype}")
    return array.astype(np.uint8) if array.dtype.kind == "b" else array


def as_floats(
    values: Any,
    what: str,
    shape: tuple[int, ...] | None = (),
    rule: str = "finite",
    allowed: Callable[[Array], Array] = np.isfinite,
) -> Array:
    """Floats that obey a rule, broadcast to a shape unless that is None."""
    array = as_numbers(values, what)
    if not is_traced(array):
        if not allowed(array).all():
            raise InputError(f"{what} must be {rule}, not {array[~allowed(array)].flat[0]}")
        array = array.astype(float)
    elif array.dtype.kind != "f":
        array = array.astype(float)
    try:
        return array if shape is None else namespace(array).broadcast_to(array, shape)
    except ValueError:
        wanted = f"have shape {shape}" if shape else "be one number"
        raise InputError(f"{what} must {wanted}, not of shape {array.shape}") from None


def as_strengths(values: Any, what: str, shape: tuple[int, ...] | None = ()) -> Array:
    """Finite floats that are not negative."""
    return as_floats(values, what, shape, "finite and 0 or more", lambda x: (x >= 0) & (x < np.inf))


def as_memory(decay: Any, clip: Any) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The decay, and the clip, which is infinite if there is none."""
    return (
        as_floats(decay, "decay", (), "at least 0 and below 1", lambda x: (x >= 0) & (x < 1)),
        as_floats(np.inf if clip is None else clip, "clip", (), "positive", lambda x: x > 0),
    )


def as_width(width: Any) -> Float[Array, ""]:
    """A bin's length, from a number or a timedelta."""
    if not hasattr(width, "ndim") or isinstance(width, np.timedelta64):
        width = float(as_fraction(width, "width"))
    return as_floats(width, "width", (), "positive", lambda x: (x > 0) & (x < np.inf))


def as_whole(number: Any, what: str) -> int:
    """A positive integer."""
    if not isinstance(number, int | np.integer) or number < 1:
        raise InputError(f"{what} must be a whole number of at least 1, not {number!r}")
    return int(number)


def sorted_labels(
    labels: Sequence[Label] | None, nodes: int
) -> tuple[tuple[Label, ...], np.ndarray | None]:
    """The names in order, and the position that each had; None if they were in order."""
    if labels is None:
        return tuple(range(nodes)), None
    given = [as_name(label) for label in labels]
    names = sorted_names(name for name in given if name is not None)
    if not len(names) == len(given) == nodes:
        raise InputError(f"{nodes:,} nodes need as many distinct labels, not {listed(given)}")
    position = {str(name): place for place, name in enumerate(given)}
    order = np.array([position[str(name)] for name in names])
    return names, None if (np.diff(order) > 0).all() else order
