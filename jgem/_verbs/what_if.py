"""What would happen without some labels or edges, through the whole cascade."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jgem import loglinear, par, tgem
from jgem._display import Table, Tabular, counted, lag, percent
from jgem._errors import InputError
from jgem._events.events import Events, Label, find_label
from jgem._events.times import as_duration
from jgem._host import full_precision, is_traced, to_numpy
from jgem._model import CONFIDENCE, Edge, Fit, Model, Role, as_model
from jgem._pytree import Array
from jgem._rates.report import parents_in_role
from jgem._verbs.draws import MAX_DRAWS, draw_many, to_continue
from jgem._verbs.inputs import as_count, as_key, on_host

_CAUSAL = Role.EDGE, Role.INPUT


class Counts(NamedTuple):
    """Each label's events in many simulations: their mean, and an interval with both its ends."""

    expected: Float[np.ndarray, "label"]
    lower: Int[np.ndarray, "label"]
    upper: Int[np.ndarray, "label"]


@dataclass(frozen=True, repr=False, eq=False)
class WhatIf(Tabular):
    """Counts of events without some labels or edges, beside those of the unchanged model.

    Attributes:
        labels: The model's labels.
        expected: Each label's mean count after the removal.
        lower: The lower end of the interval for that count, which includes both its ends.
        upper: Its upper end.
        unchanged: The same three, for the model as it is.
        errors: The standard error, from simulating, of `expected - unchanged.expected`.
        removed: What was removed, in words.
        draws: The number of simulations of each model.
        duration: Their length.
        level: The intervals' probability.
        dated: Whether `duration` is in seconds.
        notes: What the model cannot tell about this removal.
    """

    labels: tuple[Label, ...]
    expected: Float[np.ndarray, "label"]
    lower: Int[np.ndarray, "label"]
    upper: Int[np.ndarray, "label"]
    unchanged: Counts
    errors: Float[np.ndarray, "label"]
    removed: tuple[str, ...]
    draws: int
    duration: float
    level: float
    dated: bool
    notes: tuple[str, ...]

    def table(self) -> Table:
        """A row for each label, the most changed first."""
        usual, change = self.unchanged.expected, self.expected - self.unchanged.expected
        columns = *self.unchanged, self.expected, self.lower, self.upper
        clear = (np.abs(change) > 3 * self.errors) & (usual > 0)
        rows = [
            (
                str(self.labels[at]),
                *(column[at] for column in columns),
                "+" * int(change[at] > 0) + percent(change[at] / usual[at]) if clear[at] else None,
            )
            for at in np.argsort(-np.abs(change), kind="stable")
        ]
        title = f"Events in {lag(self.duration, self.dated)}, without {', '.join(self.removed)}"
        note = (
            f"{100 * self.level:.4g}% intervals from {counted(self.draws, 'simulation')}. "
            "A change that is within their noise is left blank."
        )
        header = "label", "as it is", "from", "to", "without", "from", "to", "change"
        return Table(header, rows, title, [note, *self.notes])


def what_if(
    key: Array | int,
    model: Model | Fit,
    duration: Any,
    *,
    without: Any,
    history: Events | None = None,
    sequence: Label | None = None,
    draws: int = 1000,
    level: float = CONFIDENCE,
) -> WhatIf:
    """Simulate a model with and without some labels or edges, and count the events.

    Only edges carry a removal on. Links and context stand for shared causes, which stay. The
    intervals allow for the randomness of the process, and take the model as true.

    Args:
        key: A JAX random key, or an integer seed.
        model: A model or a fit.
        duration: How long to simulate, in the user's unit or as a timedelta.
        without: A label, a tuple `(parent, child)` or an `Edge`; or a list of these.
        history: A log to continue. A removed label's events in it cease to act.
        sequence: The name of the sequence to continue, if there are several.
        draws: The number of simulations of each model.
        level: The intervals' probability.

    Example:
        >>> import jgem
        >>> model = jgem.tgem.model(jgem.tgem.structure({"B": {"A": [1]}}), {"A": 1, "B": [0, 5]})
        >>> what_if(0, model, 10, without="A", draws=50).expected.tolist()
        [0.0, 0.0]
    """
    if is_traced(key, model, duration, history):
        raise InputError("call what_if outside jit and vmap")
    duration, draws = as_duration(duration), as_count(draws, "draws", MAX_DRAWS)
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, not {level!r}")
    # One more draw falls below the k-th smallest of n with probability at most k / (n + 1).
    if not (outside := int((draws + 1) * (1 - level) / 2 + 1e-9)):
        raise InputError(f"level={level} needs at least {int(np.ceil(2 / (1 - level)))} draws")
    if history is None and sequence is not None:
        raise InputError("sequence= names a sequence of history=, which is not given")
    with full_precision():
        model, chosen = to_numpy(as_model(model)), None
        if history is not None:
            model, history = on_host(model, history)
            history, chosen = to_continue(model, history, sequence)
        removal = _Removal.of(model, without)
        usual, changed = (
            np.array(draw_many(as_key(key), one, duration, history, draws, _count, chosen))
            for one in (model, removal.applied_to(model))
        )
    changed *= ~removal.labels

    def summary(counts: np.ndarray) -> Counts:
        return Counts(counts.mean(axis=0), *np.sort(counts, axis=0)[[outside - 1, -outside]])

    errors = (changed - usual).std(axis=0, ddof=1) / draws**0.5
    context = getattr(model, "context", None)
    note = "Some rates follow the order of events, which is context: that influence is not removed."
    notes = (note,) if context is not None and context.reads_order else ()
    settings = removal.words, draws, duration, level, model.dated, notes
    expected, lower, upper = summary(changed)
    return WhatIf(model.labels, expected, lower, upper, summary(usual), errors, *settings)


def _count(batch: Events, rows: np.ndarray) -> list[np.ndarray]:
    labels = len(batch.labels)
    return [np.bincount(batch.codes[row], minlength=labels)[:labels] for row in rows]


class _Removal(NamedTuple):
    """The labels whose events are not counted, and the edges that cease to act.

    A removed label is still simulated, since it may stand for a hidden cause of other labels.
    """

    labels: Bool[np.ndarray, "label"]
    edges: set[tuple[Label, Label, str | None]]  # the parent, the child and the source
    words: tuple[str, ...]

    @staticmethod
    def of(model: Any, without: Any) -> "_Removal":
        if not isinstance(model, loglinear.Model | tgem.Model | par.Model):
            raise InputError(f"what_if cannot remove edges from a {type(model).__name__}")
        items = list(without) if isinstance(without, list | set | frozenset) else [without]
        if not items:
            raise InputError("without= must name a label or an edge to remove")
        known = {(e.parent, e.child, e.source) for role in _CAUSAL for e in model.influences(role)}
        labels, edges, words = np.zeros(len(model.labels), bool), set(), []
        for item in items:
            if not isinstance(item, Edge | tuple | list):
                labels[place := find_label(model.labels, item)] = True
                edges |= {one for one in known if one[0] == model.labels[place] != one[1]}
                words.append(str(item))
                continue
            pair = (item.parent, item.child) if isinstance(item, Edge) else item
            if len(pair) != 2:
                raise InputError(f"an edge is a pair (parent, child), not {item!r}")
            parent, child = (model.labels[find_label(model.labels, name)] for name in pair)
            found = {one for one in known if one[:2] == (parent, child)}
            found = {one for one in found if one[2] == getattr(item, "source", one[2])}
            if not found:
                raise InputError(
                    f"the model has no edge {parent!r} -> {child!r}; to remove both labels, "
                    "give them as a list"
                )
            edges |= found
            words.append(f"{parent} -> {child}")
        return _Removal(labels, edges, tuple(words))

    def applied_to(self, model: Any) -> Any:
        """The model in which these edges' windows act as if they were always empty."""
        labels = model.labels
        if isinstance(model, par.Model):
            weights = np.array(model.weights)
            for parent, child, _ in self.edges:
                weights[labels.index(child), labels.index(parent)] = 0
            return dataclasses.replace(model, weights=weights)
        parents = model.structure.windows.parents
        cut = np.zeros(parents.shape, bool)
        for role in _CAUSAL:
            for at, slots in parents_in_role(parents, model.structure.roles, role):
                parent, source = model.parent_of(int(parents[at, slots[0]]))
                cut[at, slots] = (parent, labels[at], source) in self.edges
        if isinstance(model, loglinear.Model):
            return dataclasses.replace(model, weights=np.where(cut, 0, model.weights))
        rates, base = np.array(model.predictive_rates), model.structure.threshold + 1
        states = np.arange(rates.shape[1])
        for at, slot in np.argwhere(cut):
            stride = model.structure.strides[at, slot]
            rates[at] = rates[at, states - states // stride % base * stride]
        return tgem.Model(model.structure, rates, dated=model.dated)
