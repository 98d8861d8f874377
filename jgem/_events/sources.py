"""Further streams of parent events, which a topology, marks and durations give each sequence."""

import dataclasses
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

from jgem._errors import InputError
from jgem._events.events import Events, Label, never
from jgem._events.topology import count_heard, heard_from
from jgem._limits import MAX_HEARD
from jgem._pytree import Array, pytree, static

NEIGHBOURS, TWO_HOPS, LASTING, END, MARK = "neighbours", "two hops", "lasting", "end", "mark"
IDLE = ""  # a kind that no window reads, and that keeps its place in the numbering
HOPS = {NEIGHBOURS: 1, TWO_HOPS: 2}
NEEDS = {  # what each kind is made from, and how a user gives it
    **dict.fromkeys(HOPS, ("topology", "jgem.with_topology")),
    **dict.fromkeys((LASTING, END), ("spans", "until=")),
    MARK: ("marks", "mark="),
}

_TAILS = 1 / 2, 1 / 8, 1 / 32, 1 / 128  # the shares of a label's events that pass its thresholds
_LEAST_MARKED = 5  # events that pass a threshold
_QUANTILES = 1024  # of marks and durations, from which simulations draw


@pytree
class Sources:
    """The kinds of stream that a model's windows may read, besides the labels' own events.

    Among `L` labels, the parent `L + 1 + kind * L + label` is that label's stream of that kind. It
    holds the events one or two hops away, their ends, or those with a high mark. The thresholds on
    marks are nested, so an event's effect is a step function of its mark. A `LASTING` stream holds
    the moments at which the label comes to have an event in progress and ceases to, in turn.

    Attributes:
        thresholds: The least mark of an event in each stream. Only `MARK` streams read it.
        marks: Evenly spaced quantiles of each label's marks in training.
        spans: Those of its durations, in the user's unit; infinite for an event that never ended.
        topology: The pairs of `sequences` that were linked in training, by position.
        names: Each kind's name.
        sequences: The names of training's sequences, if they were linked.
    """

    thresholds: Float[Array, "kind label"]
    marks: Float[Array, "label quantile"] | None = None
    spans: Float[Array, "label span"] | None = None
    topology: Int[Array, "pair 2"] | None = None
    names: tuple[str, ...] = static(default=())
    sequences: tuple[Label, ...] = static(default=())

    @staticmethod
    def of(events: Events) -> "Sources | None":
        """All the kinds that a log can give."""
        names: list[str] = []
        marks = spans = None
        if events.topology is not None and len(events.topology):
            names += [
                name
                for name, hops in HOPS.items()
                if count_heard(events, events.topology, hops) <= MAX_HEARD
            ]
        if events.spans is not None:
            names += [LASTING, END]
            has_ended = events.spans < never(events.spans.dtype)
            spans = _quantiles(np.where(has_ended, events.spans * events.tick, np.inf), events)
        thresholds = np.zeros((len(names), len(events.labels)))
        if events.marks is not None:
            marks = _quantiles(events.marks, events)
            thresholds = np.vstack([thresholds, _thresholds(marks, events)])
            names += [MARK] * (len(thresholds) - len(names))
        linked = events.sequence_names if events.topology is not None else ()
        sources = Sources(thresholds, marks, spans, events.topology, tuple(names), linked)
        return sources if names else None

    @property
    def usual_spans(self) -> Float[np.ndarray, "kind label"]:
        """The median duration behind each `LASTING` stream, and 0 for any other stream."""
        if self.spans is None:
            return np.zeros(self.thresholds.shape)
        known = np.ma.masked_array(self.spans, (self.spans <= 0) | np.isinf(self.spans))
        return np.outer(np.equal(self.names, LASTING), np.ma.median(known, axis=1).filled(0))

    def keeping(self, parents: Int[np.ndarray, "*shape"]) -> "Sources | None":
        """Without the kinds that none of these parents reads, so that a log need not give them."""
        labels = self.thresholds.shape[1]
        read = set(((parents[parents > labels] - 1) // labels - 1).tolist())
        names = tuple(name if kind in read else IDLE for kind, name in enumerate(self.names))
        return dataclasses.replace(self, names=names) if read else None

    def describe(self, parent: int) -> tuple[int, str]:
        """The label that a stream is made from, and its kind in words."""
        kind, label = divmod(parent - 1, self.thresholds.shape[1])
        name = self.names[kind - 1]
        return label, f"mark >= {self.thresholds[kind - 1, label]:.6g}" if name == MARK else name

    def streams(self, events: Events) -> tuple[Int[np.ndarray, "copy"], ...]:
        """The ticks, the parents and the original events of all the streams, in no order."""
        parts = [(events.ticks[:0], events.codes[:0], np.zeros(0, int))]
        labels = len(events.labels)
        for kind, name in enumerate(self.names):
            if name != IDLE:
                ticks, originals = self._stream(kind, events)
                parents = events.codes[originals] + np.int32((kind + 1) * labels + 1)
                parts.append((ticks.astype(events.ticks.dtype), parents, originals))
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def _stream(self, kind: int, events: Events) -> tuple[np.ndarray, ...]:
        field, remedy = NEEDS[name := self.names[kind]]
        if getattr(events, field) is None:
            raise InputError(
                f"the model has windows on {name!r}, which these events cannot give: "
                f"use {remedy}, as for the log that it was learned from"
            )
        if name in HOPS:
            return heard_from(events, HOPS[name])
        if name == MARK:
            chosen = np.flatnonzero(events.marks >= self.thresholds[kind, events.codes])
            return events.ticks[chosen], chosen
        ends, limits = events.ticks + events.spans, events.ends[events.sequence_codes]
        if name == END:
            chosen = np.flatnonzero(ends <= limits)
            return ends[chosen], chosen
        parts = zip(*_spells(events, np.minimum(ends, limits)), strict=True)
        return tuple(map(np.concatenate, parts))


def _by_label(events: Events) -> list[Int[np.ndarray, "event"]]:
    sizes = np.bincount(events.codes, minlength=len(events.labels))
    return np.split(np.argsort(events.codes, kind="stable"), np.cumsum(sizes)[:-1])


def _spells(events: Events, ends: Int[np.ndarray, "event"]) -> Iterator[tuple[np.ndarray, ...]]:
    """For each label, the borders of the union of its events, and the event that began each."""
    for own in _by_label(events):
        own = own[ends[own] > events.ticks[own]]
        starts, reached = events.ticks[own], np.maximum.accumulate(ends[own])
        opens = starts > np.pad(reached, (1, 0))[:-1]
        yield starts[opens], own[opens]
        yield reached[np.roll(opens, -1)], own[opens]


def _quantiles(values: np.ndarray, events: Events) -> Float[np.ndarray, "label quantile"]:
    shares = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    own_values = (np.sort(values[own]) if own.size else np.zeros(1) for own in _by_label(events))
    return np.array([own[(shares * own.size).astype(int)] for own in own_values], float)


def _thresholds(quantiles: np.ndarray, events: Events) -> Float[np.ndarray, "kind label"]:
    """Rising thresholds for each label, and infinity where its marks are too few or too alike."""
    sizes = np.bincount(events.codes, minlength=len(events.labels))
    below, rows = quantiles[:, 0], []
    for tail in _TAILS:
        above = np.where(quantiles > below[:, None], quantiles, np.inf).min(axis=1)
        below = np.maximum(quantiles[:, int((1 - tail) * _QUANTILES)], above)
        passing = sizes * (quantiles >= below[:, None]).mean(axis=1)
        rows.append(np.where(passing >= _LEAST_MARKED, below, np.inf))
    return np.array(rows)[np.isfinite(rows).any(axis=1)]
