"""Which edges and base rates differ between two logs."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from jgem._display import Table, Tabular, counted, p_value, ratio, window
from jgem._errors import InputError
from jgem._events.events import Events, Label, as_events
from jgem._events.names import sorted_names
from jgem._events.pool import on_clock, pooled
from jgem._events.split import end_times
from jgem._host import full_precision, is_traced, on_all_cores, to_numpy
from jgem._model import Fit, Model, Role, as_model
from jgem._progress import track
from jgem._rates.model import WindowModel
from jgem._rates.report import parents_in_role
from jgem._search.options import Request, check_options
from jgem._status import raise_unless_ok
from jgem._verbs.inputs import matched
from jgem.loglinear._contrast import contrasts
from jgem.loglinear._learn import learn
from jgem.loglinear._refit import Side
from jgem.loglinear._structure import as_structure

_WITH_A_MODEL = {"context", "settings", "progress"}  # the options that still matter


@dataclass(frozen=True)
class Change:
    """An edge or a base rate in two logs.

    Attributes:
        parent: The edge's parent; None for the child's base rate.
        child: The label whose rate it is.
        p_value: How often chance would give so clear a difference, in any of the edge's windows.
        before: The edge's log rate ratio in `window` in the first log, or the log of the base rate.
        after: The same in the second log.
        window: The lags `(lo, hi]` at which the edge differs most clearly.
        source: As `Edge.source`.
    """

    parent: Label | None
    child: Label
    p_value: float
    before: float
    after: float
    window: tuple[float, float] | None = None
    source: str | None = None


class Changes(Tabular, list[Change]):
    """A list of the changes that were found, the surest first. It prints as a table.

    Attributes:
        tested: Every edge and base rate that was compared, changed or not, in the same order.
        fdr: The false discovery rate.
        dated: Whether lags and rates are in seconds.
    """

    def __init__(self, tested: Iterable[Change], fdr: float, dated: bool) -> None:
        from scipy.stats import false_discovery_control

        self.tested, self.fdr, self.dated = sorted(tested, key=lambda one: one.p_value), fdr, dated
        found = false_discovery_control([one.p_value for one in self.tested]) <= fdr
        super().__init__(self.tested[: np.count_nonzero(found)])

    def table(self) -> Table:
        """A row for each change."""
        rows = [
            (
                "(base rate)"
                if one.parent is None
                else f"{one.parent}{f' ({one.source})' if one.source else ''}",
                str(one.child),
                one.window and window(*one.window, self.dated),
                *(("x" if one.window else "") + ratio(side) for side in (one.before, one.after)),
                p_value(one.p_value),
            )
            for one in self
        ]
        rates = sum(one.parent is None for one in self.tested)
        title = (
            f"{counted(len(self), 'change')} among {counted(len(self.tested) - rates, 'edge')} and "
            f"{counted(rates, 'base rate')}, at a false discovery rate of {self.fdr:g}"
        )
        unit = "second" if self.dated else "unit of time"
        note = f"An edge multiplies its child's rate. A base rate is in events per {unit}."
        header = "parent", "child", "lags", "before", "after", "p"
        return Table(header, rows, title, [note] if rows else [])


def changes(
    before: Events,
    after: Events,
    fdr: float = 0.05,
    *,
    model: Model | Fit | None = None,
    **options: Any,
) -> Changes:
    """Test which edges and base rates differ between two logs, periods or conditions.

    The graph is learned from both logs together. Each log then gets its own weights and its own
    context, so a stronger stimulus or a shifted daily rhythm is no change in an edge.
    docs/changes.md has the method and its limits.

    Args:
        before: A log, such as a period from `jgem.between`.
        after: Another, in the same unit of time. Its labels and its clock may differ.
        fdr: The false discovery rate among the changes.
        model: A `loglinear` or `tgem` model whose edges to compare, instead of learning them. It
            should not have been learned from just one of the two logs.
        **options: The other options of `jgem.learn`, such as `horizon=` or `inputs=`.

    Example:
        >>> import jgem
        >>> graph = jgem.loglinear.structure({"B": {"A": [1]}})
        >>> old, new = (
        ...     jgem.loglinear.model(graph, {"A": 0.2, "B": 0.2}, {"B": {"A": [weight]}})
        ...     for weight in (2, 1)
        ... )
        >>> change = changes(jgem.simulate(0, old, 5000), jgem.simulate(1, new, 5000), model=old)[0]
        >>> change.parent, change.child, round(change.before), round(change.after)
        ('A', 'B', 2, 1)
    """
    if is_traced(before, after, model):
        raise InputError("call changes outside jit and vmap")
    with full_precision():
        logs = [_observed(before, "before"), _observed(after, "after")]
        if logs[0].dated != logs[1].dated:
            raise InputError("one log has dates and the other has numbers: read those with unit=")
        shared: Any = {name: options[name] for name in options.keys() & _WITH_A_MODEL}
        request = check_options(logs[0], shared | {"fdr": fdr})
        # A coarse clock hides the shortest lags, so both logs must hide the same ones.
        resolution = max(log.resolution or 0 for log in logs)
        logs = [on_clock(log, resolution) for log in logs]
        if model is None:
            names = {str(label): label for log in logs for label in log.labels}
            logs = [log.relabelled(sorted_names(names.values())) for log in logs]
            graph = learn(pooled(logs, resolution), **options).model
        else:
            graph = _windowed(model, options)
            logs = [matched(graph, log) for log in logs]
        return Changes(_compared(graph, logs, request), request.fdr, logs[0].dated)


def _observed(events: Events, name: str) -> Events:
    events = to_numpy(as_events(events))
    raise_unless_ok(events.status)
    if not events.scored.any():
        raise InputError(f"there is nothing to compare: the log {name!r} has no observed events")
    return events


def _windowed(model: Model | Fit, options: dict[str, Any]) -> Any:
    if not isinstance(graph := as_model(model), WindowModel):
        raise InputError("changes compares windows: pass a loglinear or tgem model, or none")
    if unused := options.keys() - _WITH_A_MODEL:
        raise InputError(f"{min(unused)}= has no use with model=, whose graph is not learned again")
    return to_numpy(graph)


def _are_periods(logs: list[Events]) -> bool:
    """Whether one log was observed wholly before the other."""
    firsts = [log.origins[log.ends > log.starts].min() for log in logs]
    lasts = [end_times(log)[log.ends > log.starts].max() - log.grain * log.tick for log in logs]
    return bool(max(firsts) >= min(lasts))


def _compared(graph: Any, logs: list[Events], request: Request) -> Iterator[Change]:
    structure = as_structure(graph.structure)
    windows, labels = structure.windows, structure.labels
    start = getattr(graph, "weights", np.zeros(windows.parents.shape))
    # Two periods are compared for the sequences at hand, and two conditions for any like them.
    sides = [Side.of(structure, start, log, by_sequence=not _are_periods(logs)) for log in logs]
    price = float(request.settings.context_price) if request.context else math.inf
    edges: list[list[np.ndarray]] = [[] for _ in labels]
    for child, slots in parents_in_role(windows.parents, structure.roles, Role.EDGE):
        edges[child].append(slots)

    def compare(child: int) -> list[Change]:
        found = []
        for test in contrasts([side.refit(child, price) for side in sides], edges[child]):
            change = Change(None, labels[child], test.p_value, test.before, test.after)
            if test.slot is not None:
                parent, source = graph.parent_of(int(windows.parents[child, test.slot]))
                lags = float(windows.lo[child, test.slot]), float(windows.hi[child, test.slot])
                change = dataclasses.replace(change, parent=parent, source=source, window=lags)
            found.append(change)
        return found

    seen = np.unique(np.concatenate([log.codes[log.scored] for log in logs])).tolist()
    # The first label goes alone, or each thread would compile the same kernels.
    yield from compare(seen.pop())
    for found in track(on_all_cores(compare, seen), len(seen), "Comparing", request.progress):
        yield from found
