"""Refuse a loaded model whose values no fit could have, before they fail somewhere obscure.

Rules go by the names of fields, in any kind of model. A field without a rule is left alone.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jgem._events.names import listed, sorted_names
from jgem._limits import MAX_LABELS, MAX_STATES
from jgem._windows.windows import UNUSED, Windows

_LARGEST = 1e38  # about the most that float32 holds
_RULES: dict[str, tuple[tuple[str, ...], Callable[[np.ndarray], np.ndarray]]] = {
    "finite": (
        ("weights", "covariate_weights", "levels", "origin"),
        lambda values: np.abs(values) < _LARGEST,
    ),
    "finite and not negative": (
        ("rates", "counts", "durations", "lo", "hi", "stages", "slots"),
        lambda values: (values >= 0) & (values < _LARGEST),
    ),
    "positive and finite": (
        ("width", "threshold"),
        lambda values: (values > 0) & (values < _LARGEST),
    ),
    "positive": (("clip",), lambda values: values > 0),
    "not negative": (("errors", "clips", "lags"), lambda values: values >= 0),
    "at least 0 and below 1": (("decay",), lambda values: (values >= 0) & (values < 1)),
    # The log of a rate of zero is minus infinity.
    "below infinity": (("bias", "biases"), lambda values: values < _LARGEST),
    "a number": (("ceilings", "covariance"), lambda values: ~np.isnan(values)),
    "a finite number of nats": (("evidence",), np.isfinite),
}
_RULE_OF = {name: (rule, holds) for rule, (names, holds) in _RULES.items() for name in names}


def check_values(model: Any) -> None:
    """Raise `ValueError`, with the field and the rule, unless the values are possible."""
    labels = tuple(model.labels)
    if not 0 < len(labels) <= MAX_LABELS or labels != sorted_names(labels):
        raise ValueError(
            f"its labels must be 1 to {MAX_LABELS:,} distinct names in order, not {listed(labels)}"
        )
    for owner, name, value in _fields(model):
        if isinstance(value, Windows):
            # Only where counts are clipped window by window may a parent stand for any label.
            _check_windows(value, len(labels) + hasattr(owner, "clips"))
        elif name in _RULE_OF and isinstance(value, np.ndarray | np.generic | int | float):
            rule, holds = _RULE_OF[name]
            values = np.asarray(value, np.float64)
            if not holds(values).all():
                raise ValueError(f"{name} must be {rule}, not {values[~holds(values)].flat[0]:g}")
            if name == "covariance" and (np.diagonal(values, axis1=-2, axis2=-1) < 0).any():
                raise ValueError("covariance holds a negative variance")
    _check_agreement(model)


def _fields(record: Any) -> Iterator[tuple[Any, str, Any]]:
    for field in dataclasses.fields(record):
        value = getattr(record, field.name)
        if dataclasses.is_dataclass(value):
            yield from _fields(value)
        yield record, field.name, value


def _check_windows(windows: Windows, parents: int) -> None:
    used = windows.parents != UNUSED
    if (wrong := used & ((windows.parents < 0) | (windows.parents >= parents))).any():
        raise ValueError(f"the parent {windows.parents[wrong][0]} is out of range")
    if (used & (windows.hi <= windows.lo)).any():
        raise ValueError("a window must end after it begins")
    if (used[:, 1:] & ~used[:, :-1]).any():
        raise ValueError("a label's spare windows must come last")


def _check_agreement(model: Any) -> None:
    """Check what must agree between fields, which no annotation can state."""
    structure, labels = getattr(model, "structure", None), len(model.labels)
    # `check_shapes` compares the axes within a record, and not those of the records inside it.
    slots = None if structure is None else structure.windows.parents.shape
    for owner, name in ((structure, "clips"), (model, "weights")):
        if slots and np.shape(getattr(owner, name, np.zeros(slots)))[:2] != slots:
            raise ValueError(f"{name} must have the shape of the windows, {slots}")
    if structure is not None and hasattr(structure, "threshold") and hasattr(model, "rates"):
        if structure.threshold > MAX_STATES or model.rates.shape[-1] != structure.capacity:
            raise ValueError("rates has the wrong number of states for its windows")
        counts, durations = model.counts, model.durations
        if counts is not None and durations is not None and (counts > durations * _LARGEST).any():
            raise ValueError("a state has events but no duration")
    if (
        isinstance(lags := getattr(model, "lags", None), int)
        and not 0 < lags * labels**2 == model.weights.size
    ):
        raise ValueError(f"weights of shape {model.weights.shape} cannot have {lags} lags")
