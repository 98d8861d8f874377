"""The methods of the `Model` protocol that do not depend on how windows make a rate."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jgem._context.responses import CovariateResponse, covariate_response
from jgem._context.tables import Context
from jgem._errors import InputError
from jgem._events.events import Events, Label, find_label
from jgem._host import bucket, full_precision, is_traced, namespace, pad
from jgem._model import Edge, Link, RatePath, Role, links_among
from jgem._pytree import Array
from jgem._rates import likelihood, simulation
from jgem._rates.layout import Rule, each_label, lay_out
from jgem._rates.report import ANY_LABEL, ContextTerm, table_terms, window_terms
from jgem._windows.timeline import Timeline

ONLY_ON_HOST = (
    "a model that reads a topology, marks, durations or covariates is simulated only by "
    "jgem.simulate and its like, outside jit and vmap"
)


class WindowModel:
    """A base for a model with a `structure` (labels, windows, roles, context) and a `response`."""

    structure: Any
    dated: bool

    @property
    def response(self) -> Any:
        """Every label's `Response`."""
        raise NotImplementedError

    def influences(self, role: Role) -> list[Edge]:
        """What each parent does to each child, through the windows that have this role."""
        raise NotImplementedError

    @property
    def labels(self) -> tuple[Label, ...]:
        """The sorted label names."""
        return self.structure.labels

    @property
    def context(self) -> Context | None:
        """The tables and levels, if there are any."""
        return self.structure.context

    @property
    def memory(self) -> float:
        """The lag beyond which an event acts on no rate, except as one of the latest."""
        return float(np.max(self.structure.windows.hi, initial=0))

    @property
    def reads_extras(self) -> bool:
        """Whether the rates depend on a topology, marks, durations or covariates."""
        covariates = self.context and self.context.bins.covariates
        return self.structure.sources is not None or covariates is not None

    def parent_of(self, parent: int) -> tuple[Any, str | None]:
        """A window's parent as a label, or None for any label, and its source in words."""
        if parent <= len(self.labels):
            return (*self.labels, ANY_LABEL)[parent], None
        label, source = self.structure.sources.describe(parent)
        return self.labels[label], source

    def covariate_response(
        self, label: Label, name: str, other: str | None = None
    ) -> CovariateResponse:
        """How a label's rate depends on a covariate, or on two together."""
        names = (name,) if other is None else (name, other)
        return covariate_response(self.context, find_label(self.labels, label), names)

    def edges(self) -> list[Edge]:
        """The edges, in no order."""
        return self.influences(Role.EDGE)

    def links(self) -> list[Link]:
        """The pairs that go together with no direction shown, in no order."""
        return links_among(self.influences(Role.LINK))

    def context_terms(self) -> list[ContextTerm]:
        """Everything that moves a rate and is neither an edge nor a link."""
        terms = [
            *window_terms(self.influences(Role.INPUT), self.influences(Role.CONTEXT), self.dated),
            *table_terms(self.context, self.labels, self.dated),
        ]
        places = {label: place for place, label in enumerate(self.labels)}
        return sorted(terms, key=lambda term: places[term.label])

    def log_likelihoods(self, events: Events) -> Float[Array, "label"]:
        """Each label's log-likelihood."""
        return each_label(likelihood.log_likelihood, *self.laid_out(events), events.tick)

    def rate_paths(self, events: Events) -> Iterator[RatePath]:
        """Each label's rate over all observed time."""
        with full_precision():
            timeline, rules = self.laid_out(events)
        for child in range(len(self.labels)):
            with full_precision():
                path = likelihood.rate_path(timeline, rules.of_label(child))
            yield path

    def rates_at(
        self, events: Events, sequence: Int[Array, "time"], elapsed: Int[Array, "time"]
    ) -> Float[Array, "time label"]:
        """The rates that events would see at the given times."""
        xp, count = namespace(self, events, sequence, elapsed), len(elapsed)
        timeline, rules = self.laid_out(events)
        now = (xp.take(events.starts, sequence) + elapsed - 1).astype(timeline.last.dtype)
        size = count if xp is not np else bucket(count, 256, base=4)
        times = pad(now, size, 0), pad(xp.asarray(sequence, np.int32), size, 0)
        return each_label(likelihood.rates_at, timeline, rules, *times).T[:count]

    def simulate(
        self, key: Array, duration: float, max_events: int, history: Events | None = None
    ) -> Events:
        """Draw one sequence of events. One that training did not see borrows a level by the key."""
        if self.reads_extras:
            raise InputError(ONLY_ON_HOST)
        return simulation.simulate(self, key, duration, max_events, history)

    def settled_on(self, events: Events) -> Self:
        """The model that gives this log's rates from any part of its events."""
        if self.context is None:
            return self
        structure = dataclasses.replace(self.structure, context=self.context.settled_on(events))
        return dataclasses.replace(self, structure=structure)  # type: ignore[type-var]

    def laid_out(self, events: Events, index: Timeline | None = None) -> tuple[Timeline, Rule]:
        """The log's index, and each label's rule on it."""
        timeline, rules = lay_out(self.structure, self.response, events, index)
        return timeline, jax.tree.map(jnp.asarray, rules) if is_traced(timeline, rules) else rules
