"""A model's terms as a person reads them: edges, and context apart from them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from jgem._display import counted, lag, printable, window
from jgem._events.events import Label
from jgem._host import to_numpy
from jgem._model import QUANTILE, Edge
from jgem.loglinear._context import DAY, RAMP, Variable

if TYPE_CHECKING:
    from jgem.loglinear._model import Model

_WEEKDAYS = ("Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed")
_KINDS = {
    Variable.LAST: "last label",
    Variable.BEFORE: "last label",
    Variable.AGE: "time since any event",
    Variable.GAP: "time since any event",
    Variable.STAGE: "time since the start",
    Variable.WEEKDAY: "day of week",
    Variable.SLOT: "time of day",
    Variable.WAVE: "time of day",
    Variable.EARLIER: "pace",
    Variable.PACE: "pace",
    Variable.USUAL: "pace",
    Variable.REPEATS: "recent mix",
}
_LAGS = {
    Variable.AGE: "the last event",
    Variable.GAP: "the gap before the last label",
    Variable.EARLIER: "the gap before the last event but one",
    Variable.PACE: "the typical recent gap",
    Variable.USUAL: "the typical gap after the last label",
}
_LABELS_SHOWN = 5


@dataclass(frozen=True)
class ContextTerm:
    """Something that moves a label's rate and is not an edge.

    Attributes:
        label: The label whose rate it moves.
        kind: "overall activity", "last label", "time since any event", "pace", "recent mix", "time
            since the start", "time of day", "day of week", "sequence level" or "outside input".
        detail: When the term applies, in words.
        effect: Its log rate ratio. For sequence levels, their standard deviation.
    """

    label: Label
    kind: str
    detail: str
    effect: float


def window_edges(model: "Model", sources: Iterable[Label]) -> list[Edge]:
    """The edges out of the given labels."""
    model, wanted = to_numpy(model), set(sources)
    parents = model.structure.windows.parents
    active = model.structure.used & (parents < len(model.labels)) & (model.weights != 0)
    if model.structure.background is not None:
        active &= ~model.structure.background
    return [
        _edge(model, child, np.flatnonzero(active[child] & (row == parent)))
        for child, row in enumerate(parents)
        for parent in np.unique(row[active[child]])
        if model.labels[parent] in wanted
    ]


def _edge(model: "Model", child: int, slots: np.ndarray) -> Edge:
    """Windows may overlap, so they are cut at all their ends, and each piece sums its weights."""
    windows = model.structure.windows
    lo, hi = (np.asarray(ends[child, slots], float) for ends in (windows.lo, windows.hi))
    marks = np.unique([lo, hi])
    covers = (lo <= marks[:-1, None]) & (marks[1:, None] <= hi)
    pieces = np.flatnonzero(covers.any(axis=1))
    weights, covers = np.asarray(model.weights[child, slots], float), covers[pieces]
    effects = covers @ weights
    clearness, intervals, evidence = np.abs(effects), None, None
    if model.covariance is not None:
        covariance = np.asarray(model.covariance[child], float)[np.ix_(slots, slots)]
        errors = np.sqrt(((covers @ covariance) * covers).sum(axis=1))
        margins = QUANTILE * errors
        intervals = tuple(
            zip((effects - margins).tolist(), (effects + margins).tolist(), strict=True)
        )
        clearness = clearness / errors
        if model.evidence is None:  # Wald's approximation
            evidence = float(weights @ np.linalg.solve(covariance, weights) / 2)
        else:
            evidence = float(model.evidence[child, slots[0]])
    best = int(np.argmax(clearness))
    return Edge(
        parent=model.labels[windows.parents[child, slots[0]]],
        child=model.labels[child],
        windows=tuple(zip(marks[pieces].tolist(), marks[pieces + 1].tolist(), strict=True)),
        effect=float(effects[best]),
        interval=intervals[best] if intervals else None,
        evidence=evidence,
        effects=tuple(effects.tolist()),
        intervals=intervals,
    )


def context_terms(model: "Model") -> list[ContextTerm]:
    """All of a model's context, label by label."""
    model = to_numpy(model)
    terms = [*_window_context(model), *_products(model)]
    if model.levels is not None:
        detail = f"a level for each of {counted(len(model.sequences), 'sequence')}"
        terms += [
            ContextTerm(label, "sequence level", detail, float(levels.std()))
            for label, levels in zip(model.labels, model.levels, strict=True)
            if levels.any()
        ]
    return sorted(terms, key=lambda term: model.labels.index(term.label))


def _window_context(model: "Model") -> Iterator[ContextTerm]:
    for edge in window_edges(model, model.inputs):
        for lags, effect in zip(edge.windows, edge.effects, strict=True):
            detail = f"{edge.parent} in {window(*lags, model.dated)}"
            yield ContextTerm(edge.child, "outside input", detail, effect)
    windows = model.structure.windows
    counts_all, background = windows.parents == len(model.labels), model.structure.background
    for at in zip(
        *np.nonzero(counts_all if background is None else counts_all | background), strict=True
    ):
        kind, what = "overall activity", "all events"
        if not counts_all[at]:
            kind, what = "recent mix", str(model.labels[windows.parents[at]])
        detail = f"each doubling of {what} in {window(windows.lo[at], windows.hi[at], model.dated)}"
        yield ContextTerm(model.labels[at[0]], kind, detail, float(model.weights[at]))


def _products(model: "Model") -> Iterator[ContextTerm]:
    if model.context is None:
        return
    factors = model.context.factors
    for at in zip(*np.nonzero(factors[..., 0, 0]), strict=True):
        detail = ", and ".join(_describe(model, *factor) for factor in factors[at] if factor[0])
        kind, effect = _KINDS[factors[at][0, 0]], float(model.context.weights[at])
        yield ContextTerm(model.labels[at[0]], kind, detail, effect)


def _describe(model: "Model", variable: int, a: int, b: int) -> str:
    assert model.context is not None
    bins = model.context.bins
    match variable:
        case Variable.LAST if a == len(model.labels):
            return "no event has come yet"
        case Variable.LAST:
            return f"{model.labels[a]} came last"
        case Variable.BEFORE:
            return f"{model.labels[a]} came before the last label"
        case Variable.REPEATS:
            return f"the last label has lately come at most about {b - (RAMP + a) // 2} more times"
        case _ if variable in _LAGS:
            halfway = bins.lags[np.clip(b - (RAMP + a) // 2, 0, bins.lags.size - 1)]
            return f"{_LAGS[Variable(variable)]} is within about {lag(halfway, model.dated)}"
        case Variable.STAGE:
            ends = [0.0, *bins.stages, np.inf]
            return f"{window(ends[a], ends[b], model.dated)} after the start"
        case Variable.WEEKDAY:
            return "on " + " ".join(_WEEKDAYS[a:b])
        case Variable.SLOT:
            return f"from {_clock_time(a / bins.slots)} to {_clock_time(b / bins.slots)}"
        case _:
            return f"a wave of period {lag(DAY / a, True)} that peaks at {_clock_time(b / 4 / a)}"


def _clock_time(share_of_day: float) -> str:
    return "{:02}:{:02}".format(*divmod(round(share_of_day * DAY / 60), 60))


def summarise_context(terms: Sequence[ContextTerm]) -> list[str]:
    """A line for each kind of context, with the labels that it moves."""
    moved: dict[str, dict[Label, None]] = {}
    for term in terms:
        moved.setdefault(term.kind, {})[term.label] = None
    lines = []
    for kind, labels in sorted(moved.items()):
        names = [printable(label) for label in labels]
        shown = ", ".join(names[:_LABELS_SHOWN]) + (", ..." if names[_LABELS_SHOWN:] else "")
        lines.append(f"Context, not edges: {kind} moves {counted(len(names), 'label')} ({shown}).")
    return lines
