"""Read a log-linear model of format versions 1 and 2, whose context is a sum of products.

A term is a weight times two factors, each a function of one variable. So the terms in one pair of
variables add up to one table, and the model keeps its rates.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from jgem import loglinear
from jgem._context.tables import Context
from jgem._context.variables import Bins, Variable
from jgem._events.events import Label, split_origins
from jgem._model import Role
from jgem._pytree import Array
from jgem._windows.windows import Windows

# What the old numbers read. A wave is a cosine in the time of day.
_NAMES = "NONE LAST BEFORE AGE GAP STAGE WEEKDAY SLOT SLOT EARLIER PACE USUAL REPEATS"
_VARIABLES = tuple(Variable[name] for name in _NAMES.split())
_WAVE = 8
_LABELLED = (Variable.LAST, Variable.BEFORE)
_HABITS = (Variable.EARLIER, Variable.PACE, Variable.USUAL, Variable.REPEATS)
_FADING = (Variable.AGE, Variable.GAP, *_HABITS)
_RAMP = 4  # the fewest bins over which a factor fades

_Tables = dict[tuple[Variable, Variable], Float[np.ndarray, "first second"]]


@dataclass
class _OldBins:
    lags: Float[Array, "lag"]
    stages: Float[Array, "stage"]
    slots: Int[Array, ""]
    origin: Float[Array, "part 1"] | None = None
    habits: bool = False  # if not, those variables are always 0


@dataclass
class _OldContext:
    bins: _OldBins
    factors: Int[Array, "label term 2 3"]
    weights: Float[Array, "label term"]


@dataclass
class _OldStructure:
    windows: Windows
    clips: Int[Array, "label window"]
    damped: Bool[Array, "label window"]
    labels: tuple[Label, ...]
    background: Bool[Array, "label window"] | None = None


@dataclass
class OldModel:
    """The fields of an old file."""

    structure: _OldStructure
    biases: Float[Array, "label"]
    weights: Float[Array, "label window"]
    context: _OldContext | None = None
    ceilings: Float[Array, "label"] | None = None
    levels: Float[Array, "label sequence"] | None = None
    covariance: Float[Array, "label window window"] | None = None
    evidence: Float[Array, "label window"] | None = None
    silences: Float[Array, "2 part sequence"] | None = None
    sequences: tuple[Label, ...] = ()
    inputs: tuple[Label, ...] = ()
    dated: bool = False

    @property
    def labels(self) -> tuple[Label, ...]:
        """The sorted label names."""
        return self.structure.labels


def migrate(old: OldModel) -> loglinear.Model:
    """Today's model with the same rates and edges.

    Raises:
        ValueError: If a term is impossible.
    """
    was = old.structure
    structure = loglinear.Structure(
        was.windows, was.clips, was.damped, was.labels, roles=_roles(old), context=_context(old)
    )
    fitted = old.ceilings, old.covariance, old.evidence
    return loglinear.Model(
        structure, old.biases, old.weights, *fitted, inputs=old.inputs, dated=old.dated
    )


def _roles(old: OldModel) -> Int[np.ndarray, "label window"] | None:
    parents, background = old.structure.windows.parents, old.structure.background
    if background is None and not old.inputs:
        return None
    roles = np.full(parents.shape, Role.EDGE, np.int32)
    inputs = [code for code, label in enumerate(old.labels) if label in old.inputs]
    roles[np.isin(parents, inputs)] = Role.INPUT
    roles[parents == len(old.labels)] = Role.CONTEXT
    if background is not None:
        roles[background] = Role.CONTEXT
    return roles


def _context(old: OldModel) -> Context | None:
    labels = len(old.labels)
    # Levels need a context to live in, even if it has no tables.
    terms = old.context or _OldContext(
        _OldBins(np.zeros(0), np.zeros(0), np.int32(0)),
        np.zeros((labels, 0, 2, 3), np.int32),
        np.zeros((labels, 0)),
    )
    numbers, was = terms.factors[..., 0], terms.bins
    if (wrong := (numbers < 0) | (numbers >= len(_VARIABLES))).any():
        raise ValueError(f"the variable {numbers[wrong][0]} is out of range")
    if (np.isin(np.take(_VARIABLES, numbers), _FADING) & (terms.factors[..., 1] <= -_RAMP)).any():
        raise ValueError("a factor must fade over one bin or more")
    origin = split_origins([np.nan]) if was.origin is None else was.origin
    bins = Bins(was.lags, was.stages, was.slots, _kinds(terms.factors, labels), origin)
    tables = [
        _tables(*own, bins, was.habits) for own in zip(terms.factors, terms.weights, strict=True)
    ]
    return Context(bins, *_stacked(tables), old.levels, old.silences, old.sequences).trimmed()


def _kinds(factors: Int[np.ndarray, "... 3"], labels: int) -> Int[np.ndarray, "code"]:
    """Labels that no factor tells apart share a kind. No event has the last kind to itself."""
    numbers, firsts, stops = factors.reshape(-1, 3).T
    labelled = np.isin(np.take(_VARIABLES, numbers), _LABELLED)
    codes = np.arange(labels)[:, None]
    named = (firsts[labelled] <= codes) & (codes < stops[labelled])
    kinds = np.unique(named, axis=0, return_inverse=True)[1].ravel()
    return np.append(kinds, kinds.max() + 1).astype(np.int32)


def _tables(
    factors: Int[np.ndarray, "term 2 3"], weights: Array, bins: Bins, habits: bool
) -> _Tables:
    """One label's terms, summed by their pair of variables."""
    tables: _Tables = {}
    for pair, weight in zip(factors.tolist(), weights.tolist(), strict=True):
        if not weight:
            continue
        # The first variable names the table's kind, so one that reads nothing comes second.
        pair.sort(key=lambda factor: factor[0] or len(_VARIABLES))
        (first, rows), (second, columns) = (_factor(factor, bins, habits) for factor in pair)
        if first == second:
            rows, second, columns = rows * columns, Variable.NONE, np.ones(1)
        if first == Variable.NONE:  # a constant, which is the same on every day
            first, rows = Variable.WEEKDAY, rows.repeat(bins.sizes[Variable.WEEKDAY])
        tables[first, second] = tables.get((first, second), 0) + weight * np.outer(rows, columns)
    return tables


def _factor(
    factor: list[int], bins: Bins, habits: bool
) -> tuple[Variable, Float[np.ndarray, "value"]]:
    """The variable that a factor reads, and the factor at each of its values."""
    number, a, b = factor
    variable = _VARIABLES[number]
    values = np.arange(bins.sizes[variable])
    if number == _WAVE:
        return variable, np.cos(2 * np.pi * (a * (values + 0.5) / values.size - b / 4))
    if variable in _HABITS and not habits:
        values = 0 * values
    if variable in _FADING:
        return variable, np.clip((b - values) / (_RAMP + a), 0, 1)
    if variable in _LABELLED:
        values = np.unique(bins.kinds, return_index=True)[1]  # a label of each kind
    return variable, 1.0 * ((a <= values) & (values < b))


def _stacked(tables: list[_Tables]) -> tuple[Array, Array, Array]:
    """Every label's variables, strides and values, padded to the most and the largest."""
    shape = len(tables), max(map(len, tables))
    cells = max((table.size for own in tables for table in own.values()), default=1)
    variables, strides = np.zeros((*shape, 2), np.int32), np.zeros(shape, np.int32)
    values = np.zeros((*shape, cells))
    for child, own in enumerate(tables):
        for place, (pair, table) in enumerate(own.items()):
            variables[child, place], strides[child, place] = pair, table.shape[1]
            values[child, place, : table.size] = table.ravel()
    return variables, strides, values
