"""Refuse a loaded model whose values no fit could have, before they fail somewhere obscure.

Rules go by the names of fields, in any kind of model. A field without a rule is left alone.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jgem._context.tables import Context
from jgem._context.variables import DAY, ORDER, Variable
from jgem._events.names import listed, sorted_names
from jgem._events.sources import IDLE, NEEDS, Sources
from jgem._files.records import nested_fields
from jgem._limits import MAX_COVARIATES, MAX_EVENTS, MAX_LABELS, MAX_STATES
from jgem._model import Role
from jgem._windows.windows import UNUSED, Windows

_LARGEST = 1e38  # about the most that float32 holds
_MOST = {  # of the fields that lie from 0 up to a bound
    "p_values": 1,
    "openings": 1,
    "endings": 1,
    "largest": MAX_EVENTS,
    "roles": int(max(Role)),
    "variables": Variable.COVARIATE + 2 * MAX_COVARIATES,
    "kinds": MAX_LABELS,
    "slots": DAY,
    "strides": 2**31 - 1,
}


def _is_within(values: np.ndarray, most: int) -> np.ndarray:
    return (values >= 0) & (values <= most)


_RULES: dict[str, tuple[tuple[str, ...], Callable[[np.ndarray], np.ndarray]]] = {
    "finite": (
        ("weights", "covariate_weights", "levels", "values", "silences"),
        lambda values: np.abs(values) < _LARGEST,
    ),
    "finite and not negative": (
        (
            "rates",
            "overlaps",
            "sizes",
            "means",
            "counts",
            "durations",
            "lo",
            "hi",
            "stages",
            "hurdles",
            "dispersions",
        ),
        lambda values: (values >= 0) & (values < _LARGEST),
    ),
    "positive and finite": (
        ("width", "threshold", "longest"),
        lambda values: (values > 0) & (values < _LARGEST),
    ),
    "positive": (("clip",), lambda values: values > 0),
    "not negative": (("errors", "clips", "lags"), lambda values: values >= 0),
    "at least 0 and below 1": (("decay",), lambda values: (values >= 0) & (values < 1)),
    # The log of a rate of zero is minus infinity.
    "below infinity": (("bias", "biases"), lambda values: values < _LARGEST),
    "a number": (
        ("ceilings", "covariance", "extras", "portions"),
        lambda values: ~np.isnan(values),
    ),
    # An origin of NaN lets each sequence count from its own start.
    "finite or NaN": (("origin",), lambda values: ~(np.abs(values) >= _LARGEST)),
    **{
        f"from 0 to {most:,}": (
            tuple(name for name in _MOST if _MOST[name] == most),
            functools.partial(_is_within, most=most),
        )
        for most in _MOST.values()
    },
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
    for owner, name, value in nested_fields(model):
        if isinstance(value, Windows):
            sources = getattr(owner, "sources", None)
            streams = 0 if sources is None else sources.thresholds.size
            # Only where counts are clipped window by window may a parent stand for any label.
            if not hasattr(owner, "clips") and (value.parents == len(labels)).any():
                raise ValueError(f"the parent {len(labels)} is out of range")
            _check_windows(value, len(labels) + 1 + streams)
        elif isinstance(value, Sources):
            _check_sources(value)
        elif isinstance(value, Context):
            _check_context(value, len(labels))
        elif name in _RULE_OF and isinstance(value, np.ndarray | np.generic | int | float):
            rule, holds = _RULE_OF[name]
            values = np.asarray(value, np.float64)
            if not holds(values).all():
                raise ValueError(f"{name} must be {rule}, not {values[~holds(values)].flat[0]:g}")
            if name == "covariance" and (np.diagonal(values, axis1=-2, axis2=-1) < 0).any():
                raise ValueError("covariance holds a negative variance")
    _check_agreement(model)


def _check_context(context: Context, labels: int) -> None:
    bins, variables, strides = context.bins, context.variables, context.strides.astype(np.int64)
    if bins.kinds.size != labels + 1:
        raise ValueError("kinds must have a value for each label, and one for no event")
    if any((np.diff(ends) < 0).any() for ends in (bins.lags, bins.stages)):
        raise ValueError("the ends of bins must be in order")
    if np.isnan(bins.origin).any() != np.isnan(bins.origin).all():
        raise ValueError("origin must be NaN in all its parts or in none")
    used = variables.any(axis=-1)
    if (used[:, 1:] & ~used[:, :-1]).any() or context.values[~used].any():
        raise ValueError("a label's spare tables must come last, and hold zeros")
    if not context.reads_order and np.isin(variables, ORDER).any():
        raise ValueError("a table reads the order of events, but reads_order is false")
    if (variables >= bins.sizes.size).any():
        raise ValueError(
            f"variables must be from 0 to {bins.sizes.size - 1}, not {variables.max()}"
        )
    if (known := bins.covariates) and not len(known.ends) == len(known.names) == len(
        known.categories
    ):
        raise ValueError("each covariate must have a name, bins and a list of categories")
    rows, columns = np.moveaxis(bins.sizes[variables], -1, 0)
    ends = (rows - 1) * strides + columns
    if (wrong := used & ((strides < columns) | (ends > context.values.shape[-1]))).any():
        raise ValueError(f"the stride {strides[wrong][0]} does not suit its table")
    for name, field in (("levels", context.levels), ("silences", context.silences)):
        if field is not None and field.shape[-1] != len(context.sequences):
            raise ValueError(f"{name} must have a column for each of the sequences")


def _check_sources(sources: Sources) -> None:
    if len(sources.names) != len(sources.thresholds):
        raise ValueError("sources must have a name for each row of thresholds")
    for name in set(sources.names) - {IDLE}:
        if name not in NEEDS or getattr(sources, NEEDS[name][0]) is None:
            raise ValueError(f"the source {name!r} is unknown, or lacks what it is made from")
    if (
        sources.topology is not None
        and not _is_within(sources.topology, len(sources.sequences) - 1).all()
    ):
        raise ValueError("the topology links a sequence that is out of range")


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
    if structure is not None and hasattr(structure, "threshold") and hasattr(model, "rates"):
        if structure.threshold > MAX_STATES or model.rates.shape[-1] != structure.capacity:
            raise ValueError("rates has the wrong number of states for its windows")
        counts, durations = model.counts, model.durations
        if (counts is None) != (durations is None):
            raise ValueError("counts and durations must come together")
        if counts is not None and (counts > durations * _LARGEST).any():
            raise ValueError("a state has events but no duration")
    if (
        isinstance(lags := getattr(model, "lags", None), int)
        and not 0 < lags * labels**2 == model.weights.size
    ):
        raise ValueError(f"weights of shape {model.weights.shape} cannot have {lags} lags")
