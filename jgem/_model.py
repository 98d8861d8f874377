"""What the three models have in common: the contract that every verb is written against."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from statistics import NormalDist
from typing import Generic, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
from jaxtyping import Float, Int

from jgem._errors import InputError
from jgem._events.events import Events, Label
from jgem._host import aliased
from jgem._pytree import Array, pytree, whole
from jgem._status import Status

CONFIDENCE = 0.95  # of every interval that a fit reports
QUANTILE = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)  # standard errors on each side
LAST_EVENTS = 16  # of a sequence, which may act on a rate however old they are


class Role(IntEnum):
    """What a parent's influence is reported as. All of them count in a model's rates."""

    EDGE = 0
    LINK = 1  # it predicts, but shows no onset in either direction
    CONTEXT = 2  # overall activity, a shared cause seen in the label's own past, an edge's echo
    INPUT = 3  # its parent comes from outside


@dataclass(frozen=True)
class Edge:
    """One label's influence on another's rate.

    Attributes:
        parent: The label whose past matters.
        child: The label whose rate it moves.
        windows: The lags `(lo, hi]` over which it matters, in the user's unit.
        effect: The signed log rate ratio of the window with the most evidence.
        interval: A 95% confidence interval for `effect`; None if the model was not fitted.
        evidence: The log-likelihood, in nats, lost without the edge; None if not fitted.
        effects: The log rate ratio of each window.
        intervals: The interval of each of `effects`; None if not fitted.
        p_value: How often chance or a shared cause would give so clear an onset; None unless the
            edge was learned.
        source: How the parent acts, such as "neighbours"; None for its plain events in the child's
            own sequence. A pair may have an edge for each source.
        extra: The child events that each parent event adds directly, on average; negative if it
            prevents them. This and the next two are None if the model was not fitted.
        delay: The median lag of the events that it adds, or on balance prevents.
        share: The share of the child's events that would not occur without the edge. If negative,
            the share of those that would occur which it prevents.
    """

    parent: Label
    child: Label
    windows: tuple[tuple[float, float], ...]
    effect: float
    interval: tuple[float, float] | None
    evidence: float | None
    effects: tuple[float, ...]
    intervals: tuple[tuple[float, float], ...] | None
    p_value: float | None = None
    source: str | None = None
    extra: float | None = None
    delay: float | None = None
    share: float | None = None

    @property
    def is_self_loop(self) -> bool:
        """Whether it is a label's response to its own plain events."""
        return self.parent == self.child and self.source is None

    @property
    def signs(self) -> tuple[int, ...]:
        """For each window, 1 if it clearly excites, -1 if it clearly inhibits, and otherwise 0."""
        bounds = self.intervals or zip(self.effects, self.effects, strict=True)
        return tuple(int(low > 0) - int(high < 0) for low, high in bounds)

    @property
    def strength(self) -> tuple[float, float]:
        """A key that ranks edges: by evidence, and then by the size of the effect."""
        return self.evidence or 0.0, abs(self.effect)


@dataclass(frozen=True)
class Link:
    """Two labels that go together with no direction shown: a shared cause, or mutual drive.

    Attributes:
        labels: The pair, in the order of the model's labels.
        reach: The longest lag over which either helps to predict the other, in the user's unit.
        effect: The signed log rate ratio of the clearest window, in the stronger direction.
        evidence: The log-likelihood, in nats, lost without the link; None if not fitted.
    """

    labels: tuple[Label, Label]
    reach: float
    effect: float
    evidence: float | None

    @property
    def strength(self) -> tuple[float, float]:
        """A key that ranks links, as `Edge.strength` does edges."""
        return self.evidence or 0.0, abs(self.effect)


def links_among(influences: Iterable[Edge]) -> list[Link]:
    """Join the two directions of each pair."""
    pairs: dict[tuple[Label, Label], list[Edge]] = {}
    for one in influences:
        first, second = sorted([one.parent, one.child])
        pairs.setdefault((first, second), []).append(one)
    return [
        Link(
            labels=pair,
            reach=max(one.windows[-1][1] for one in both),
            effect=max(both, key=lambda one: one.strength).effect,
            evidence=None if both[0].evidence is None else sum(one.evidence or 0 for one in both),
        )
        for pair, both in pairs.items()
    ]


class RatePath(NamedTuple):
    """A rate that is constant on each `(starts, ends]`: sorted ticks that tile observed time."""

    starts: Int[np.ndarray, "piece"]
    ends: Int[np.ndarray, "piece"]
    rates: Float[np.ndarray, "piece"]


class Model(Protocol):
    """A pytree that gives each label a rate from the past.

    The verbs check their input and match the events' labels to the model's before they call these
    methods, in full precision unless they are traced. Rates are per unit of the user's time, and
    are those for prediction: positive and finite if the model was fitted.
    """

    @property
    def labels(self) -> tuple[Label, ...]:
        """The sorted label names."""

    @property
    def dated(self) -> bool:
        """Whether the model was fitted to dates, so that its unit is the second."""

    @property
    def memory(self) -> float:
        """The lag beyond which an event acts on no rate, unless it is its label's latest, or among
        the `LAST_EVENTS`.
        """

    def edges(self) -> list[Edge]:
        """The edges, in any order."""

    def links(self) -> list[Link]:
        """The links, in any order."""

    def log_likelihoods(self, events: Events) -> Float[Array, "label"]:
        """Each label's log-likelihood in nats. Traceable, and differentiable in the parameters."""

    def rates_at(
        self, events: Events, sequence: Int[Array, "time"], elapsed: Int[Array, "time"]
    ) -> Float[Array, "time label"]:
        """The rates that events would see `elapsed` ticks after the start of their sequences.

        The times may lie before a sequence's start or after its end.
        """

    def rate_paths(self, events: Events) -> Iterator[RatePath]:
        """Each label's rate over all observed time, one label after another."""

    def simulate(
        self, key: Array, duration: float, max_events: int, history: Events | None = None
    ) -> Events:
        """Draw one sequence of new events, padded to `max_events`, with a status. Traceable.

        It is observed on `(0, duration]`, or for `duration` from the end of `history`, a single
        sequence whose events act on the rates but are not returned.
        """


@runtime_checkable
class Binned(Protocol):
    """A model whose windows are whole bins before the present one."""

    def window_edges(
        self, events: Events, sequence: int, elapsed: int, lags: tuple[float, float]
    ) -> Int[np.ndarray, "2"]:
        """A window's first tick and the tick after its last, from the start of the sequence."""


@runtime_checkable
class Discerning(Protocol):
    """A model that tells from a whole log whether its sequences are those of training."""

    def settled_on(self, events: Events) -> Model:
        """The model that gives this log's rates from any part of its events."""


M = TypeVar("M", bound=Model)


@pytree
class Fit(Generic[M]):
    """A fitted model. It prints as a table of its edges.

    Attributes:
        model: The model.
        score: The penalised log-likelihood that the fit maximised.
        status: A `Status` code.
    """

    model: M = whole()
    score: Float[Array, ""]
    status: Int[Array, ""]

    @property
    def converged(self) -> Array:
        """Whether the fit ran to its end."""
        return self.status == int(Status.OK)

    def remarks(self) -> list[str]:
        """Lines to print under the edges, such as context terms or chosen settings."""
        return []

    def __repr__(self) -> str:
        from jgem._display import fit_as_text

        return fit_as_text(self)

    def _repr_html_(self) -> str:
        from jgem._display import fit_as_html

        return fit_as_html(self)


def ranked_links(model: Model) -> list[Link]:
    """A model's links, strongest first. A model that can have none need not have the method."""
    found = model.links() if hasattr(model, "links") else []
    return sorted(found, key=lambda link: link.strength, reverse=True)


def as_model(model: Model | Fit) -> Model:
    """The model itself, or the one that a fit holds."""
    found = model.model if isinstance(model, Fit) else model
    if not hasattr(found, "log_likelihoods"):
        raise InputError(f"expected a model or a fit, not {type(model).__name__}")
    return aliased(found)
