"""Why a label's rate was what it was at one moment."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jgem._display import Table, Tabular, lag, moment, number, window
from jgem._errors import InputError
from jgem._events.events import Events, Label, find_label
from jgem._events.sources import LASTING
from jgem._host import full_precision, on_all_cores
from jgem._model import Binned, Edge, Fit, Model, Role
from jgem._verbs.inputs import on_host
from jgem._verbs.moments import locate, reaching, recent, times_of

_LAGS_SHOWN = 3
_NOTABLE = 0.1  # the share of a rate that is worth a line under the table

# For a parent, one of its windows and its source, the positions of the events in it.
_Held = dict[tuple[Label, tuple[float, float], str | None], tuple[int, ...]]
# For a parent and a source, the ticks at which it acts, and the positions of the events that do.
_Streams = dict[tuple[Label, str | None], tuple[Int[np.ndarray, "copy"], Int[np.ndarray, "copy"]]]


@dataclass(frozen=True, eq=False)
class Cause:
    """The events of one parent in one window.

    Attributes:
        parent: Their label.
        window: The lags `(lo, hi]`.
        times: When they occurred, in the user's unit.
        rate_without: The rate had they not occurred.
        ratio: The actual rate over that one.
        source: That of their edge, such as "neighbours"; None for the sequence's own events.
    """

    parent: Label
    window: tuple[float, float]
    times: Float[np.ndarray, "event"]
    rate_without: float
    ratio: float
    source: str | None = None

    @property
    def name(self) -> str:
        """The parent, with any source."""
        return f"{self.parent} ({self.source})" if self.source else str(self.parent)


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Tabular):
    """A label's rate at one time, and the events behind it.

    Attributes:
        label: The label.
        time: The time, in the user's unit.
        rate: Its rate then.
        baseline: The rate without any of the causes.
        causes: The edges' windows that held an event, the one that moved the rate most first.
            Where parents interact, their ratios need not multiply to `rate / baseline`.
        dated: Whether times are dates, in seconds from the Unix epoch.
        rate_without_past: The rate without any earlier event. It differs from `baseline` where
            events act other than along edges: through links, by their order, as activity, or as
            outside inputs.
        linked: Like `causes`, for the windows of links. Their events help to predict the label,
            but are not shown to drive it, so `baseline` keeps them.
    """

    label: Label
    time: float
    rate: float
    baseline: float
    causes: tuple[Cause, ...]
    dated: bool
    rate_without_past: float
    linked: tuple[Cause, ...] = ()

    def table(self) -> Table:
        """A row for each cause, and a line under them for each window of a link."""
        rows = [
            (
                cause.name,
                "while it lasts" if cause.source == LASTING else window(*cause.window, self.dated),
                *(cause.times.size, self._ages(cause), cause.rate_without, cause.ratio),
            )
            for cause in self.causes
        ]
        rate = number(self.rate) + " a second" * self.dated
        title = f"{self.label} at {moment(self.time, self.dated)}: rate {rate}"
        note = f"Without all of these the rate would be {number(self.baseline)}."
        header = "parent", "window", "events", "how long before", "rate without", "rate ratio"
        notes = [note if rows else "No parent event was in its windows."]
        notes += [
            f"Linked, not shown to be a cause: {one.name}, {self._ages(one)} before, "
            f"with a rate ratio of {number(one.ratio)}."
            for one in self.linked
        ]
        if not math.isclose(self.rate_without_past, self.baseline, rel_tol=_NOTABLE):
            without = number(self.rate_without_past)
            notes.append(f"Other earlier events matter too: with none, it would be {without}.")
        return Table(header, rows, title, notes)

    def _ages(self, cause: Cause) -> str:
        ages = [lag(self.time - time, self.dated) for time in cause.times[::-1][:_LAGS_SHOWN]]
        return ", ".join(ages + ["..."] * (cause.times.size > _LAGS_SHOWN))


def explain(
    model: Model | Fit,
    events: Events,
    index: int | None = None,
    *,
    label: Label | None = None,
    at: Any = None,
    sequence: Label | None = None,
) -> Explanation:
    """Find the parent events in one event's windows, and how far they moved its rate.

    Args:
        model: A model or a fit.
        events: The log.
        index: The event's position, as in `events.times`. Or give `label` and `at` instead.
        label: The label to explain.
        at: A time or a date, at which no event need have occurred.
        sequence: The name of the sequence that `at` belongs to, if there are several.

    Example:
        >>> import jgem
        >>> model = jgem.tgem.model(jgem.tgem.structure({"B": {"A": [1]}}), {"A": 1, "B": [0.5, 2]})
        >>> events = jgem.from_lists({"A": [10], "B": [10.5]}, start=0, end=20)
        >>> [(cause.parent, cause.ratio) for cause in explain(model, events, -1).causes]
        [('A', 4.0)]
    """
    with full_precision():
        model, events = on_host(model, events)
        child, position, elapsed = _subject(events, index, label, at, sequence)
        events, elapsed = reaching(events, elapsed)
        tick = int(events.starts[position[0]]) + int(elapsed[0])
        events = recent(events, position[0], tick, model.memory)
        streams = _streams(model, events)

        def rate_without(dropped: Sequence[int]) -> float:
            rest = events.selected(np.delete(np.arange(len(events)), list(dropped)))
            return float(model.rates_at(rest, position, elapsed)[0, child])

        def held_by(influences: list[Edge]) -> _Held:
            return {
                (one.parent, lags, one.source): inside
                for one in influences
                if one.child == model.labels[child]
                for lags in one.windows
                if (inside := _in_window(model, events, streams, position[0], tick, one, lags))
            }

        by_edges = held_by(model.edges())
        # A link has no direction, but the model's windows for it have. Not every model lists them.
        by_links = held_by(model.influences(Role.LINK) if hasattr(model, "influences") else [])
    overall = (), tuple(range(len(events))), sum(by_edges.values(), ())
    distinct = list(dict.fromkeys([*overall, *by_edges.values(), *by_links.values()]))
    rates = dict(zip(distinct, on_all_cores(rate_without, distinct), strict=True))
    rate, bare, baseline = (rates[dropped] for dropped in overall)

    def ranked(held: _Held) -> tuple[Cause, ...]:
        found = []
        for (parent, lags, source), inside in held.items():
            ticks, without = events.ticks[list(inside)], rates[inside]
            times = np.sort(times_of(events, np.searchsorted(events.ends, ticks), ticks))
            found.append(Cause(parent, lags, times, without, _ratio(rate, without), source))
        return tuple(sorted(found, key=lambda cause: min(cause.ratio, _ratio(1, cause.ratio))))

    subject = model.labels[child], float(times_of(events, position[0], tick))
    causes, linked = ranked(by_edges), ranked(by_links)
    return Explanation(*subject, rate, baseline, causes, events.dated, bare, linked)


def _subject(
    events: Events, index: int | None, label: Label | None, at: Any, sequence: Label | None
) -> tuple[int, np.ndarray, np.ndarray]:
    """The label's code, and the sequence and the elapsed ticks as arrays of one."""
    if index is not None and label is None and at is None and sequence is None:
        if not isinstance(index, int | np.integer) or not -len(events) <= index < len(events):
            raise InputError(f"index must pick one of the {len(events):,} events, not {index!r}")
        position = np.searchsorted(events.ends, events.ticks[[index]])
        return int(events.codes[index]), position, events.ticks[index] - events.starts[position]
    if index is not None or label is None or at is None or np.size(at) != 1:
        raise InputError("give either an event's index, or label= and one time as at=")
    return find_label(events.labels, label), *locate(events, at, sequence)


def _streams(model: Any, events: Events) -> _Streams:
    """The streams that a model reads besides the labels' own events."""
    if (sources := getattr(getattr(model, "structure", None), "sources", None)) is None:
        return {}
    ticks, parents, originals = sources.streams(events)
    return {
        model.parent_of(parent): (ticks[parents == parent], originals[parents == parent])
        for parent in np.unique(model.structure.windows.parents).tolist()
        if parent > len(model.labels)
    }


def _in_window(
    model: Model,
    events: Events,
    streams: _Streams,
    sequence: int,
    tick: int,
    edge: Edge,
    lags: tuple[float, float],
) -> tuple[int, ...]:
    """The positions of the events that an edge's window holds, looking back from a tick."""
    if isinstance(model, Binned):
        start = int(events.starts[sequence])
        edges = start + model.window_edges(events, sequence, tick - start, lags)
    else:
        edges = tick - events.to_ticks(np.array(lags[::-1])).astype(np.int64)
    bounds = np.clip(edges - 1, events.floors[sequence], events.ends[sequence])
    if edge.source in (None, LASTING):
        originals = np.flatnonzero(events.codes == events.labels.index(edge.parent))
        ticks = events.ticks[originals]
    else:
        ticks, originals = streams[edge.parent, edge.source]
    if edge.source == LASTING:
        assert events.spans is not None
        began = (ticks > events.floors[sequence]) & (ticks < tick)
        inside = began & (
            np.minimum(ticks + events.spans[originals], events.ends[sequence]) >= tick
        )
    else:
        inside = (ticks > bounds[0]) & (ticks <= bounds[1])
    return tuple(originals[inside].tolist())


def _ratio(rate: float, other: float) -> float:
    return rate / other if other else (math.inf if rate else 1.0)
