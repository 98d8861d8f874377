"""A log-linear model's windows as a person reads them."""

from typing import Any

import numpy as np

from jgem._host import to_numpy
from jgem._model import Edge, Role
from jgem._rates.report import interval, parents_in_role
from jgem._rates.units import PlainUnits, window_units


def influences(model: Any, role: Role) -> list[Edge]:
    """Each gives the child's response to one lone event of its parent."""
    model = to_numpy(model)
    structure = model.structure
    found = parents_in_role(structure.windows.parents, structure.roles, role, model.weights != 0)
    return [_influence(model, child, slots) for child, slots in found]


def _influence(model: Any, child: int, slots: np.ndarray) -> Edge:
    """Windows may overlap, so they are cut at all their ends, and each piece has its own effect."""
    windows, first = model.structure.windows, (child, slots[0])
    lo, hi = (np.asarray(ends[child, slots], float) for ends in (windows.lo, windows.hi))
    marks = np.unique([lo, hi])
    covers = (lo <= marks[:-1, None]) & (marks[1:, None] <= hi)
    pieces = np.flatnonzero(covers.any(axis=1))
    weights, own = np.asarray(model.weights[child], float), covers[pieces]
    covers = np.zeros((pieces.size, weights.size), bool)
    covers[:, slots] = own
    additive = model.structure.additive is not None and model.structure.additive[child]
    # Excitations that add are summed as rates, and `slopes` are the effects' in the weights.
    adds, others = additive & (weights > 0), np.zeros(covers.shape)
    if model.overlaps is not None:  # the event then adds to what other events usually give
        others = covers @ model.overlaps[child] / own.sum(axis=1, keepdims=True)
    before, after = (
        1 + values @ (adds * np.expm1(weights))[:, None] for values in (others, others + covers)
    )
    effects = np.log(after / before)[:, 0] + (covers & ~adds) @ weights
    slopes = np.where(adds, np.exp(weights) * ((others + covers) / after - others / before), covers)
    clearness, intervals, evidence = np.abs(effects), None, None
    if model.covariance is not None:
        covariance = np.asarray(model.covariance[child], float)
        errors = np.sqrt(((slopes @ covariance) * slopes).sum(axis=1))
        hurdle = 0.0 if model.hurdles is None else float(model.hurdles[child])
        intervals = tuple(
            interval(*one, hurdle) for one in zip(effects.tolist(), errors.tolist(), strict=True)
        )
        clearness = clearness / errors
        if model.evidence is None:  # Wald's approximation
            inverse = np.linalg.inv(covariance[np.ix_(slots, slots)])
            evidence = float(weights[slots] @ inverse @ weights[slots] / 2)
        else:
            evidence = float(model.evidence[first])
    best = int(np.argmax(clearness))
    parent, source = model.parent_of(int(windows.parents[first]))
    return Edge(
        parent=parent,
        source=source,
        child=model.labels[child],
        windows=tuple(zip(marks[pieces].tolist(), marks[pieces + 1].tolist(), strict=True)),
        effect=float(effects[best]),
        interval=intervals[best] if intervals else None,
        evidence=evidence,
        effects=tuple(effects.tolist()),
        intervals=intervals,
        p_value=None if model.p_values is None else float(model.p_values[first]),
        **_units(model, child, slots),
    )


def _units(model: Any, child: int, slots: np.ndarray) -> PlainUnits:
    if model.sizes is None or model.extras is None or model.portions is None:
        return {}
    added, portions = model.extras[child, slots[0]], model.portions[child, slots]
    return window_units(model.structure, child, slots, model.sizes, added, portions)
