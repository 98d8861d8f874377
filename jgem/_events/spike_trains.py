"""What neo's spike trains know besides their times: a unit, and when they were recorded."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jgem._errors import InputError
from jgem._events.events import Label
from jgem._events.times import has_unit, in_seconds


def check_units(trains: Sequence[Any], start: Any, end: Any) -> None:
    """Refuse a plain number among trains that are not in seconds, for its unit is unknown."""
    if all(in_seconds(train.units) == 1 for train in trains if has_unit(train)):
        return
    if not all(has_unit(train) or not len(train) for train in trains):
        raise InputError("some of the trains have a unit, and some have none")
    for what, bound in (("start", start), ("end", end)):
        values = list(bound.values()) if isinstance(bound, Mapping) else bound
        for value in values if np.iterable(values) else [values]:
            if isinstance(value, int | float | np.number) and value:
                raise InputError(
                    f"{what}= needs a unit, as in {value} * quantities.ms, because the trains are "
                    "not all in seconds"
                )


def recorded_bounds(trains: Sequence[Any], sequences: Sequence[Label | None], what: str) -> Any:
    """The `start` or `end` in seconds on which each sequence's trains agree, or else None."""
    attribute = "t_start" if what == "start" else "t_stop"
    bounds: dict[Label | None, float] = {}
    for train, sequence in zip(trains, sequences, strict=True):
        if not (has_unit(train) and hasattr(train, attribute)):
            return None
        bound = float(in_seconds(getattr(train, attribute)))
        if not math.isclose(bounds.setdefault(sequence, bound), bound, rel_tol=1e-12):
            return None
    return bounds.get(None, bounds or None)
