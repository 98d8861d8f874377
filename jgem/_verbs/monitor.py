"""Score a log as it arrives, batch by batch, in constant memory."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._display import Table, Tabular, counted, lag, moment, number
from jgem._errors import InputError
from jgem._events.backlog import Backlog, Joined, join, places_among, silence
from jgem._events.events import Events, Label, as_events
from jgem._events.names import listed, sorted_names
from jgem._events.sources import HOPS
from jgem._events.split import user_times
from jgem._host import full_precision, is_traced, to_numpy
from jgem._model import LAST_EVENTS, Fit, Model, as_model
from jgem._rates.layout import each_label
from jgem._rates.model import WindowModel
from jgem._rates.shares import NO_PARENT, Shares, expected_count
from jgem._verbs.attribute import find_causes, require_windows, roots_of
from jgem._verbs.inputs import on_host

_EVENTS_SHOWN = 3


@dataclass(frozen=True, repr=False, eq=False)
class Scores(Tabular):
    """What a monitor makes of one batch. It prints as a table of labels.

    The arrays of events hold those that are new, by sequence and then by time.

    Attributes:
        numbers: Each event's number. A monitor counts from 0 through all its batches.
        times: Its time, in the user's unit.
        labels: Its label.
        sequences: The name of its sequence.
        scored: Whether it counts in the log-likelihood, as opposed to being history.
        surprises: Minus the log of the rate at which it occurred, in nats.
        parents: The number of its likeliest parent, or -1 for none.
        probabilities: The probability that this parent, or "none", is right.
        roots: The number of the event at which its chain of parents begins.
        parent_labels: The parent's label, or None.
        parent_times: The parent's time, or NaN.
        counts: The scored events of each of the model's labels.
        expected: The integral of each label's rate over the time that the batch adds.
        duration: That time, over all sequences.
        new_labels: The events of each label that the model lacks. They are otherwise ignored.
        late: The events that were ignored because their time had been scored already.
        dated: Whether times are dates, in seconds from the Unix epoch.
    """

    numbers: Int[np.ndarray, "event"]
    times: Float[np.ndarray, "event"]
    labels: np.ndarray
    sequences: np.ndarray
    scored: Bool[np.ndarray, "event"]
    surprises: Float[np.ndarray, "event"]
    parents: Int[np.ndarray, "event"]
    probabilities: Float[np.ndarray, "event"]
    roots: Int[np.ndarray, "event"]
    parent_labels: np.ndarray
    parent_times: Float[np.ndarray, "event"]
    counts: dict[Label, int]
    expected: dict[Label, float]
    duration: float
    new_labels: dict[Label, int]
    late: int
    dated: bool

    @property
    def log_likelihood(self) -> float:
        """The batch's part of the whole log's log-likelihood."""
        return -float(self.surprises[self.scored].sum()) - sum(self.expected.values())

    @property
    def label_surprises(self) -> dict[Label, float]:
        """For each label's count `n`, where `m` was expected: `n log(n / m) - n + m`, in nats."""
        from scipy.special import kl_div

        return {name: float(kl_div(n, self.expected[name])) for name, n in self.counts.items()}

    def table(self) -> Table:
        """A row for each label, the most surprising first."""
        ranked = sorted(self.label_surprises.items(), key=lambda pair: -pair[1])
        rows = [(str(name), self.counts[name], self.expected[name], nats) for name, nats in ranked]
        title = (
            f"{counted(self.times.size, 'new event')} in {lag(self.duration, self.dated)}: "
            f"log-likelihood {self.log_likelihood:,.1f} nats"
        )
        notes = [
            f"Unlikely: {self.labels[at]} at {moment(self.times[at], self.dated)}"
            + f" in {self.sequences[at]}" * (self.sequences[at] != 0)
            + f", {number(self.surprises[at])} nats."
            for at in np.argsort(-self.surprises, kind="stable")[:_EVENTS_SHOWN]
        ]
        if self.new_labels:
            size = counted(sum(self.new_labels.values()), "event")
            notes.append(f"Not scored: {size} of the new labels {listed([*self.new_labels])}.")
        if self.late:
            notes.append(f"Not scored: {counted(self.late, 'event')} in time scored before.")
        return Table(("label", "events", "expected", "nats"), rows, title, notes)


@dataclass(frozen=True, repr=False, eq=False)
class Monitor:
    """A model, and as much of a log as its rates still depend on. Start one with `jgem.monitor`."""

    model: Any
    backlog: Backlog

    def __repr__(self) -> str:
        backlog = self.backlog
        return (
            f"Monitor({counted(int(backlog.count), 'event')} seen, {backlog.rows.times.size:,} "
            f"kept, {counted(len(backlog.sequences), 'sequence')})"
        )

    def update(self, batch: Events | None = None, until: Any = None) -> tuple["Monitor", Scores]:
        """Score what a batch adds, and give the next state. This one is unchanged.

        Args:
            batch: The next events, or None if there were none. Its sequences are matched by name.
                Unless it was given a start, each is watched from where the last batch left it.
                Without a topology, it has the latest that was given, or else that of training.
            until: A time or a date up to which every known sequence was watched. By default, each
                is scored to its end in the batch, and one that the batch lacks waits.
        """
        labels = self.model.labels
        if batch is None and (until is None or np.isnan(self.backlog.reached).all()):
            raise InputError("give a batch of events or, once there has been one, a time as until=")
        if is_traced(batch):
            raise InputError("update a monitor outside jit and vmap")
        with full_precision():
            batch = silence(self.backlog, labels) if batch is None else as_events(to_numpy(batch))
            if until is not None:
                until = float(user_times(batch, [until], "until=")[0])
            joined = join(self._linked_for(batch), batch, labels, until)
            settled, events = on_host(self.model, joined.events)
            model = require_windows(settled, "monitor")
            timeline, rules = model.laid_out(events)
            causes = find_causes(model, events, timeline, rules, joined.fresh)
            expected = each_label(expected_count, timeline, rules, events.tick)
        rows = joined.backlog.rows
        parents = np.full(len(events), NO_PARENT)
        parents[joined.fresh] = causes.parents
        rows = dataclasses.replace(rows, roots=rows.roots[roots_of(parents)])
        joined = joined._replace(backlog=dataclasses.replace(joined.backlog, rows=rows))
        backlog = dataclasses.replace(joined.backlog, rows=rows[_needed(model, joined.backlog)])
        # Once the sequences have proved not to be those of training, they get no levels again.
        is_foreign = model.context is not None and model.context.levels is None
        state = Monitor(model if is_foreign else self.model, backlog)
        return state, _scores(joined, causes, expected)

    def _linked_for(self, batch: Events) -> Backlog:
        """The backlog, with training's topology if the model reads one and none has been given."""
        backlog, sources = self.backlog, self.model.structure.sources
        is_given = backlog.topology is not None or batch.topology is not None
        if is_given or sources is None or HOPS.keys().isdisjoint(sources.names):
            return backlog
        if set(map(str, sources.sequences)).isdisjoint(map(str, batch.sequence_names)):
            return backlog
        backlog = backlog.renamed(sorted_names((*backlog.sequences, *sources.sequences)))
        links = places_among(backlog.sequences, sources.sequences)[sources.topology]
        return dataclasses.replace(backlog, topology=links)

    def forget(self, sequences: Iterable[Label]) -> "Monitor":
        """The state without some sequences, such as cases that have closed."""
        names = self.backlog.sequences
        if not (given := [sequences] if isinstance(sequences, str | int) else list(sequences)):
            return self
        gone = {str(name) for name in given}
        if unknown := sorted(gone - set(map(str, names))):
            raise InputError(f"the monitor has no sequences {listed(unknown)}")
        kept = tuple(name for name in names if str(name) not in gone)
        return Monitor(self.model, self.backlog.renamed(kept))


def monitor(model: Model | Fit) -> Monitor:
    """Start to score a log that arrives in batches. `jgem.save` and `jgem.load` keep the state.

    Args:
        model: A log-linear or timescale model, or a fit.

    Example:
        >>> import jgem
        >>> model = jgem.tgem.model(jgem.tgem.structure({"B": {"A": [5]}}), {"A": 1, "B": [0.5, 2]})
        >>> state, _ = monitor(model).update(jgem.from_lists({"A": [10]}, start=0))
        >>> state, scores = state.update(jgem.from_lists({"B": [12], "C": [13]}))
        >>> scores.parent_labels.tolist(), round(scores.expected["B"], 6), scores.new_labels
        (['A'], 6.0, {'C': 1})
    """
    if is_traced(model):
        raise InputError("start a monitor outside jit and vmap")
    return Monitor(require_windows(to_numpy(as_model(model)), "monitor"), Backlog.empty())


def _needed(model: WindowModel, backlog: Backlog) -> Bool[np.ndarray, "row"]:
    """Which of some sorted events can still act on a rate, as `Model.memory` defines that."""
    rows = backlog.rows
    oldest = backlog.reached[rows.places] - model.memory - 2 * backlog.resolution
    oldest -= 8 * np.spacing(np.abs(oldest))
    needed = rows.times >= oldest
    if getattr(model.structure, "sources", None) is not None:
        needed |= ~(rows.endings < oldest)
    if model.context is not None and model.context.reads_order:
        older = np.flatnonzero(rows.times < oldest)[::-1]
        places = -rows.places[older]
        needed[older[np.arange(older.size) - np.searchsorted(places, places) < LAST_EVENTS]] = True
        kinds = places * len(model.labels) + rows.codes[older]
        needed[older[np.unique(kinds, return_index=True)[1]]] = True
    return needed


def _scores(joined: Joined, causes: Shares, expected: Float[np.ndarray, "label"]) -> Scores:
    events, rows = joined.events, joined.backlog.rows
    new, parents, has_parent = rows[joined.fresh], rows[causes.parents], causes.parents >= 0
    labels = np.array(events.labels, object)
    counts = np.bincount(new.codes[joined.scored], minlength=labels.size)
    with np.errstate(divide="ignore"):
        surprises = 0 - np.log(causes.rates)
    return Scores(
        numbers=new.numbers,
        times=new.times,
        labels=labels[new.codes],
        sequences=np.array(joined.backlog.sequences, object)[new.places],
        scored=joined.scored,
        surprises=surprises,
        parents=np.where(has_parent, parents.numbers, NO_PARENT),
        probabilities=causes.probabilities,
        roots=new.roots,
        parent_labels=np.where(has_parent, labels[parents.codes], np.array(None)),
        parent_times=np.where(has_parent, parents.times, np.nan),
        counts=dict(zip(events.labels, counts.tolist(), strict=True)),
        expected=dict(zip(events.labels, expected.tolist(), strict=True)),
        duration=float(events.duration),
        new_labels=joined.new_labels,
        late=joined.late,
        dated=events.dated,
    )
