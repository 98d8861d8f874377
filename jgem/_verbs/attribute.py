"""Which earlier event caused each event, and the incidents that those chains make."""

from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
from jaxtyping import Float, Int

from jgem._display import Table, Tabular, counted, lag, moment
from jgem._errors import InputError
from jgem._events.events import Events, Label
from jgem._host import compiling_once, full_precision, on_all_cores, pad
from jgem._limits import MAX_EVENTS
from jgem._model import Fit, Model, Role
from jgem._rates.layout import Rule
from jgem._rates.model import WindowModel
from jgem._rates.shares import NO_PARENT, Bands, Shares, likeliest_parents
from jgem._verbs.inputs import as_count, on_host
from jgem._windows.timeline import Timeline

_EVENTS_A_CALL = 1024
_INCIDENTS_SHOWN = 20
_LABELS_SHOWN = 4


@dataclass(frozen=True)
class Incident:
    """An event without a parent, and all that descend from it.

    Attributes:
        root: That event's position, as in `events.times`.
        label: Its label.
        sequence: The name of its sequence.
        time: Its time, in the user's unit.
        size: The events, with the root.
        duration: The time from the root to the last of them.
        labels: How many of them have each label, the most frequent first.
        sequences: How many sequences they lie in.
    """

    root: int
    label: Label
    sequence: Label
    time: float
    size: int
    duration: float
    labels: dict[Label, int]
    sequences: int


@dataclass(frozen=True, repr=False, eq=False)
class Attribution(Tabular):
    """Each event's cause, in arrays along `events.times`. It prints as its largest incidents.

    Attributes:
        events: The log, with the model's labels.
        parents: The position of the likeliest parent, or -1 if it is likelier that no edge acted.
        probabilities: The probability that this parent, or "none", is right.
        roots: The position of the event at which the chain of parents begins, perhaps its own.
        background: The probability that the event has no parent.
    """

    events: Events
    parents: Int[np.ndarray, "event"]
    probabilities: Float[np.ndarray, "event"]
    roots: Int[np.ndarray, "event"]
    background: Float[np.ndarray, "event"]

    def incidents(self, count: int | None = None) -> list[Incident]:
        """The incidents of two events or more, the largest first: all, or the first `count`.

        Those that lie wholly in the log's history are left out.
        """
        chosen = self._ranked[: None if count is None else as_count(count, "count", MAX_EVENTS)]
        events, ranks = self.events, np.full(self.roots.size, -1)
        ranks[chosen] = np.arange(chosen.size)
        members = np.flatnonzero(ranks[self.roots] >= 0)
        owners, times, places = ranks[self.roots[members]], events.times, events.sequence_codes
        lasts = times[chosen]
        np.maximum.at(lasts, owners, times[members])
        visits = np.unique(owners * events.ends.size + places[members]) // events.ends.size
        cells, sizes = np.unique(
            owners * len(events.labels) + events.codes[members], return_counts=True
        )
        order = np.argsort(-sizes, kind="stable")
        labels: list[dict[Label, int]] = [{} for _ in chosen]
        for cell, size in zip(cells[order].tolist(), sizes[order].tolist(), strict=True):
            labels[cell // len(events.labels)][events.labels[cell % len(events.labels)]] = size
        names = events.sequence_names
        columns = (
            chosen.tolist(),
            [events.labels[code] for code in events.codes[chosen]],
            [names[place] for place in places[chosen]],
            times[chosen].tolist(),
            np.bincount(owners).tolist(),
            (lasts - times[chosen]).tolist(),
            labels,
            np.bincount(visits).tolist(),
        )
        return [Incident(*row) for row in zip(*columns, strict=True)]

    def table(self, count: int = _INCIDENTS_SHOWN) -> Table:
        """A row for each of the `count` largest incidents."""
        events, dated, found = self.events, self.events.dated, self.incidents(count)
        columns: dict[str, list] = {
            "first cause": [str(one.label) for one in found],
            "sequence": [str(one.sequence) for one in found],
            "at": [moment(one.time, dated) for one in found],
            "events": [one.size for one in found],
            "sequences": [one.sequences for one in found],
            "lasting": [lag(one.duration, dated) for one in found],
            "labels": [_tally(one.labels) for one in found],
        }
        if events.ends.size == 1:
            del columns["sequence"]
        if events.topology is None:
            del columns["sequences"]
        title = (
            f"{counted(self._ranked.size, 'incident')}: {np.count_nonzero(self.parents >= 0):,} of "
            f"{counted(self.parents.size, 'event')} have a likely parent"
        )
        hidden = self._ranked.size - len(found)
        notes = [f"... and {hidden:,} more"] * (hidden > 0)
        return Table(list(columns), list(zip(*columns.values(), strict=True)), title, notes, None)

    @cached_property
    def _ranked(self) -> Int[np.ndarray, "incident"]:
        sizes = np.bincount(self.roots)
        roots = np.flatnonzero((sizes > 1) & (np.bincount(self.roots, self.events.scored) > 0))
        return roots[np.argsort(-sizes[roots], kind="stable")]


def _tally(labels: dict[Label, int]) -> str:
    shown = [f"{label} ({size:,})" for label, size in labels.items()][:_LABELS_SHOWN]
    return ", ".join(shown + [f"{len(labels) - len(shown):,} more"] * (len(labels) > len(shown)))


def attribute(model: Model | Fit, events: Events) -> Attribution:
    """Give every event its likeliest parent event, the probability of that, and its root.

    An earlier event's probability is its share of the rate at which the later one occurred. Only
    edges and outside inputs are causes. What a link adds counts neither for a parent nor for none.

    Args:
        model: A log-linear or timescale model, or a fit.
        events: The log. Its history is attributed too, from what came before it.

    Example:
        >>> import jgem
        >>> model = jgem.tgem.model(jgem.tgem.structure({"B": {"A": [1]}}), {"A": 1, "B": [0.5, 2]})
        >>> causes = attribute(model, jgem.from_lists({"A": [10], "B": [10.5, 15]}, start=0))
        >>> causes.parents.tolist(), causes.probabilities.tolist(), causes.roots.tolist()
        ([-1, 0, -1], [1.0, 0.75, 1.0], [0, 0, 2])
    """
    with full_precision():
        model, events = on_host(model, events)
        windowed = require_windows(model, "attribute")
        found = find_causes(windowed, events, *windowed.laid_out(events), np.arange(len(events)))
    roots = roots_of(found.parents)
    return Attribution(events, found.parents, found.probabilities, roots, found.background)


def require_windows(model: Model, verb: str) -> WindowModel:
    """Refuse a model in which single events have no windows of their own."""
    if not isinstance(model, WindowModel):
        raise InputError(
            f"{verb} needs a model from jgem.learn, loglinear or tgem: one of binned counts, "
            "such as par's, does not say which event caused which"
        )
    return model


def find_causes(
    model: WindowModel,
    events: Events,
    timeline: Timeline,
    rules: Rule,
    chosen: Int[np.ndarray, "chosen"],
) -> Shares:
    """The causes of the events at some positions of a log that has been laid out."""
    originals = jax.device_put(_originals(model, events, timeline))
    now = (events.ticks[chosen] - 1).astype(timeline.last.dtype)
    sequences, causal = events.sequence_codes[chosen], _causal(model)
    calls, lasts = [], np.append(np.asarray(timeline.spans) > 0, False)
    ongoing = _ongoing(events) if lasts.any() else []
    for child, own in enumerate(_by_code(events.codes[chosen])):
        if own.size:
            rule = rules.of_label(child)
            slots = rule.windows.parents.size
            bands = Bands.of(
                rule.windows, timeline.any_label, pad(causal[child, :slots], slots, False)
            )
            parts = np.split(own, range(_EVENTS_A_CALL, own.size, _EVENTS_A_CALL))
            calls += [(rule, bands, part) for part in parts]
    work = compiling_once(likeliest_parents)

    def run(call: tuple) -> Shares:
        rule, bands, part = call
        times = [pad(field[part], _EVENTS_A_CALL, 0) for field in (now, sequences)]
        parents = bands.windows.parents
        in_progress = np.full((parents.size, _EVENTS_A_CALL), NO_PARENT, np.int32)
        for band in np.flatnonzero(lasts[parents]):
            own, reached = ongoing[parents[band] % len(events.labels)]
            in_progress[band] = own[np.searchsorted(reached, times[0], side="right")]
        return work(timeline, rule, bands, originals, in_progress, *times)

    whole = Shares(np.empty(chosen.size, np.int64), *np.empty((3, chosen.size)))
    for (*_, part), found in zip(calls, on_all_cores(run, calls), strict=True):
        for field, values in zip(whole, found, strict=True):
            field[part] = values[: part.size]
    return whole


def roots_of(parents: Int[np.ndarray, "event"]) -> Int[np.ndarray, "event"]:
    """Follow each chain of parents to its start, by pointer jumping."""
    roots = np.where(parents == NO_PARENT, np.arange(parents.size), parents)
    for _ in range(parents.size.bit_length()):
        roots, before = roots[roots], roots
        if np.array_equal(roots, before):
            break
    return roots


def _causal(model: WindowModel) -> np.ndarray:
    """Which windows are those of edges or of outside inputs."""
    if model.structure.roles is None:
        return np.ones(model.structure.windows.parents.shape, bool)
    return np.isin(model.structure.roles, (Role.EDGE, Role.INPUT))


def _originals(model: WindowModel, events: Events, timeline: Timeline) -> Int[np.ndarray, "slot"]:
    """The event in each slot of the index."""
    members = _by_code(events.codes, len(events.labels))
    if (sources := model.structure.sources) is not None:
        ticks, parents, copied = sources.streams(events)
        order = np.argsort(ticks, kind="stable")
        streams = _by_code(parents[order] - 1)[len(members) :]
        members += [copied[order[own]] for own in streams]
    originals = np.full(timeline.index.by_label.size, NO_PARENT, np.int32)
    for guard, own in zip(np.asarray(timeline.index.guards), members, strict=False):
        originals[guard + 1 :][: own.size] = own
    return originals


def _ongoing(events: Events) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each label's events and then `NO_PARENT`, and the running maximum of their ends.

    If any of them is in progress at some time, the oldest is the first whose maximum reaches it.
    """
    ends = np.minimum(events.ticks + events.spans, events.ends[events.sequence_codes])
    return [
        (np.pad(own, (0, 1), constant_values=NO_PARENT), np.maximum.accumulate(ends[own]))
        for own in _by_code(events.codes, len(events.labels))
    ]


def _by_code(codes: Int[np.ndarray, "event"], count: int = 0) -> list[np.ndarray]:
    """The positions of each code's events, in order, for at least `count` codes."""
    narrow = codes.astype(np.min_scalar_type(codes.max(initial=0)))
    order = np.argsort(narrow, kind="stable")  # which NumPy does in linear time for 16 bits
    return np.split(order, np.cumsum(np.bincount(codes, minlength=count))[:-1])
