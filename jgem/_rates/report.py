"""A model's context as a person reads it, and intervals that allow for a search."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from jgem._context.covariates import COARSE, FINE
from jgem._context.tables import Context
from jgem._context.variables import DAY, Bins, Variable
from jgem._display import counted, lag, number, printable, window
from jgem._events.events import Label
from jgem._model import CONFIDENCE, QUANTILE, Edge, Role
from jgem._windows.windows import UNUSED

ANY_LABEL = None  # the parent of an influence that all labels share

_WEEKDAYS = ("Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed")
_KINDS = {
    Variable.STAGE: "time since the start",
    Variable.WEEKDAY: "day of week",
    Variable.SLOT: "time of day",
    Variable.AGE: "time since any event",
    Variable.LAST: "last label",
    Variable.BEFORE: "last label",
    Variable.GAP: "time since any event",
    Variable.EARLIER: "pace",
    Variable.PACE: "pace",
    Variable.USUAL: "pace",
    Variable.REPEATS: "recent mix",
    Variable.COVARIATE: "covariate",
}
_LAGS = {
    Variable.AGE: "the time since the last event",
    Variable.GAP: "the gap before the last label",
    Variable.EARLIER: "the gap before the last event but one",
    Variable.PACE: "the typical recent gap",
    Variable.USUAL: "the typical gap after the last label",
}
_LABELS_SHOWN = 5


@dataclass(frozen=True)
class ContextTerm:
    """Something that moves a label's rate and is neither an edge nor a link.

    Attributes:
        label: The label whose rate it moves.
        kind: "time of day", "day of week", "time since the start", "sequence level", "overall
            activity", "own past", "recent mix", "last label", "time since any event", "pace",
            "covariate" or "outside input".
        detail: When the term applies, in words. For a table, when it is highest.
        effect: Its log rate ratio: for a table, between its highest and its lowest cell; for
            sequence levels, their standard deviation.
    """

    label: Label
    kind: str
    detail: str
    effect: float


def parents_in_role(
    parents: np.ndarray, roles: np.ndarray | None, role: Role, active: np.ndarray | bool = True
) -> Iterator[tuple[int, np.ndarray]]:
    """Each child, with the slots of each parent that has a role. By default all are edges."""
    if roles is None:
        roles = np.where(parents == len(parents), int(Role.CONTEXT), int(Role.EDGE))
    chosen = (parents != UNUSED) & (roles == role) & active
    for child, row in enumerate(parents):
        for parent in np.unique(row[chosen[child]]):
            yield child, np.flatnonzero(chosen[child] & (row == parent))


def window_terms(inputs: list[Edge], others: list[Edge], dated: bool) -> Iterator[ContextTerm]:
    """The windows that are context."""
    for edges, given in ((inputs, "outside input"), (others, None)):
        for edge in edges:
            kinds = {ANY_LABEL: "overall activity", edge.child: "own past"}
            kind = given or kinds.get(edge.parent, "recent mix")
            parent = "any event" if edge.parent is ANY_LABEL else edge.parent
            parent = f"{parent} ({edge.source})" if edge.source else parent
            for lags, effect in zip(edge.windows, edge.effects, strict=True):
                yield ContextTerm(edge.child, kind, f"{parent} in {window(*lags, dated)}", effect)


def table_terms(
    context: Context | None, labels: tuple[Label, ...], dated: bool
) -> Iterator[ContextTerm]:
    """A term for each table, and for each label that has levels."""
    if context is None:
        return
    variables, strides, values = map(
        np.asarray, (context.variables, context.strides, context.values)
    )
    sizes = context.bins.sizes
    for at in zip(*np.nonzero(variables[..., 0]), strict=True):
        rows, columns = np.indices(sizes[variables[at]])
        table = values[at][rows * strides[at] + columns]
        peak = map(int, np.unravel_index(table.argmax(), table.shape))
        highest = zip(variables[at], peak, strict=True)
        parts = (_describe(context.bins, labels, dated, *one) for one in highest if one[0])
        kind, detail = (
            _KINDS[min(variables[at][0], Variable.COVARIATE)],
            "highest when " + " and ".join(parts),
        )
        yield ContextTerm(labels[at[0]], kind, detail, float(np.ptp(table)))
    if context.levels is not None:
        detail = f"a level for each of {counted(len(context.sequences), 'sequence')}"
        for label, levels in zip(labels, np.asarray(context.levels), strict=True):
            if levels.any():
                yield ContextTerm(label, "sequence level", detail, float(levels.std()))


def _describe(bins: Bins, labels: tuple[Label, ...], dated: bool, variable: int, value: int) -> str:
    def about(ends: np.ndarray) -> str:
        return f"about {lag(float(ends[min(value, ends.size - 1)]), dated)}" if ends.size else "any"

    if bins.covariates is not None and variable >= Variable.COVARIATE:
        at, is_coarse = divmod(variable - Variable.COVARIATE, 2)
        name, categories = bins.covariates.names[at], bins.covariates.categories[at]
        if categories:
            return f"{name} is {categories[min(value, len(categories) - 1)]}"
        fine = (2 * value + 1) * FINE // COARSE // 2 if is_coarse else value
        return f"{name} is about {number(bins.covariates.ends[at, min(fine, FINE - 2)])}"

    match variable:
        case Variable.LAST | Variable.BEFORE:
            names = [str(labels[code]) for code in np.flatnonzero(bins.kinds[:-1] == value)]
            name = names[0] if len(names) == 1 else "a rare label" if names else "no event"
            return f"{name} came {'last' if variable == Variable.LAST else 'before the last label'}"
        case Variable.REPEATS:
            return f"the last label has lately come {counted(value, 'more time')}"
        case Variable.STAGE:
            return f"the time since the start is {about(bins.stages)}"
        case Variable.WEEKDAY:
            return f"it is {_WEEKDAYS[value % 7]}"
        case Variable.SLOT:
            minutes = round(value / max(int(bins.slots), 1) * DAY / 60)
            return "it is about {:02}:{:02}".format(*divmod(minutes, 60))
        case _:
            return f"{_LAGS[Variable(variable)]} is {about(bins.lags)}"


def summarise_context(terms: Sequence[ContextTerm]) -> list[str]:
    """A line for each kind of context, with the labels that it moves."""
    lines = []
    for kind, labels in followers(terms):
        names = [printable(label) for label in labels]
        shown = ", ".join(names[:_LABELS_SHOWN]) + (", ..." if names[_LABELS_SHOWN:] else "")
        lines.append(f"Context, not edges: {kind} moves {counted(len(names), 'label')} ({shown}).")
    return lines


def followers(terms: Sequence[ContextTerm]) -> tuple[tuple[str, tuple[Label, ...]], ...]:
    """Each kind of context, with the labels that it moves."""
    moved: dict[str, dict[Label, None]] = {}
    for term in terms:
        moved.setdefault(term.kind, {})[term.label] = None
    return tuple((kind, tuple(labels)) for kind, labels in sorted(moved.items()))


def interval(effect: float, error: float, hurdle: float) -> tuple[float, float]:
    """A confidence interval for an effect that was kept for being `hurdle` standard errors large.

    Towards zero it inverts the truncated normal distribution, which undoes the winner's curse, but
    goes no further than a bound that holds for all candidates at once (Andrews et al., 2024).
    """
    excesses, margins = _truncated_margins()
    margin = np.interp(abs(effect) / error - hurdle, excesses, margins) if error > 0 else 0
    inner, outer = max(min(float(margin), hurdle), QUANTILE) * error, QUANTILE * error
    return (effect - inner, effect + outer) if effect > 0 else (effect - outer, effect + inner)


@functools.cache
def _truncated_margins() -> tuple[list[float], list[float]]:
    """How far an estimate lies above the hurdle, and how far its lower bound then lies below it."""
    normal, margins = NormalDist(), np.geomspace(6, 1e-6, 64) + QUANTILE
    tails = [normal.cdf(-margin) / ((1 - CONFIDENCE) / 2) for margin in margins]
    return [m + normal.inv_cdf(tail) for m, tail in zip(margins, tails, strict=True)], list(margins)
