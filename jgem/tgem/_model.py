"""A structure with its rate tables."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jgem._errors import InputError
from jgem._events.events import Events, Label, find_label
from jgem._host import bucket, is_traced, namespace, pad, to_numpy
from jgem._model import Edge, Role
from jgem._pytree import Array, static, trainable
from jgem._rates.model import WindowModel
from jgem._rates.report import parents_in_role
from jgem._rates.units import PlainUnits, window_units
from jgem._windows.locate import take
from jgem.tgem._effects import added_events, evidence, fitted_effect, rate_interval, stated_effect
from jgem.tgem._statistics import Statistics, statistics
from jgem.tgem._structure import Structure

_PRIOR_EVENTS = 0.5  # how many events, at the label's mean rate, each state is lent for prediction


class TableRow(NamedTuple):
    """One state of a label. A model that was not fitted has only `state` and `rate`."""

    state: tuple[int, ...]  # the clipped count in each window
    events: int | None
    duration: float | None
    rate: float
    interval: tuple[float, float] | None


@trainable("rates", rank=2)
class Model(WindowModel):
    """A timescale graphical event model: each label's rate is looked up by its state.

    Attributes:
        structure: The windows that make up the states.
        rates: The rate in each state, zero-padded. If fitted, these are `counts / durations`.
        counts: The events seen in each state, if the model was fitted.
        durations: The time spent in each state, if the model was fitted. If the structure has a
            context, each instant is weighted by its factor, which also multiplies the rate.
        dispersions: How many times Poisson's variance each window's effect has, if it was learned.
        p_values: The p-value of each window's parent as an edge, likewise.
        hurdles: The standard errors that each label's effects needed to be found, likewise.
        dated: Whether it was fitted to dates, so that its unit is the second.
    """

    structure: Structure
    rates: Float[Array, "label state"]
    counts: Int[Array, "label state"] | None = None
    durations: Float[Array, "label state"] | None = None
    dated: bool = static(default=False)
    dispersions: Float[Array, "label window"] | None = None
    p_values: Float[Array, "label window"] | None = None
    hurdles: Float[Array, "label"] | None = None

    @staticmethod
    def fitted(stats: Statistics, dated: bool) -> "Model":
        """The maximum-likelihood model."""
        return Model(stats.structure, stats.rates, stats.counts, stats.durations, dated)

    @property
    def response(self) -> "Response":
        """Every label's table."""
        thresholds = np.full(len(self.labels), self.structure.threshold, np.int32)
        return Response(self.predictive_rates, self.structure.strides, thresholds)

    @property
    def predictive_rates(self) -> Float[Array, "label state"]:
        """The rates that scores and simulations use.

        New data visits states in which training saw no event, so a fitted rate is shrunk towards
        its label's mean `m`, to `(n + 1/2) / (d + 1/(2 m))`. Rates given by hand are used as is.
        """
        if self.counts is None or self.durations is None:
            return self.rates
        events = namespace(self).maximum(self.counts.sum(axis=-1, keepdims=True), _PRIOR_EVENTS)
        prior_time = _PRIOR_EVENTS * self.durations.sum(axis=-1, keepdims=True) / events
        return (self.rates * self.durations + _PRIOR_EVENTS) / (self.durations + prior_time)

    def trimmed(self) -> "Model":
        """The same model without spare slots, on the host."""
        structure = self.structure.trimmed()
        rates, counts, durations = jax.tree.map(
            lambda table: table[:, : structure.capacity], (self.rates, self.counts, self.durations)
        )
        structure = replace(structure, context=self.context and self.context.trimmed())
        dispersions, p_values = jax.tree.map(
            lambda field: field[:, : structure.used.shape[1]], (self.dispersions, self.p_values)
        )
        tables = rates, counts, durations
        return Model(structure, *tables, self.dated, dispersions, p_values, self.hurdles)

    def table(self, label: Label) -> list[TableRow]:
        """A label's rate table, with 95% intervals."""
        child = find_label(self.labels, label)
        rows = []
        for place, state in enumerate(np.ndindex(self._shape(child))):
            row = TableRow(state, None, None, float(self.rates[child, place]), None)
            if self.counts is not None and self.durations is not None:
                events, time = int(self.counts[child, place]), float(self.durations[child, place])
                row = TableRow(state, events, time, row.rate, rate_interval(events, time))
            rows.append(row)
        return rows

    def influences(self, role: Role) -> list[Edge]:
        """What each parent does to each child, through the windows that have this role."""
        parents, roles = to_numpy((self.structure.windows.parents, self.structure.roles))
        found = parents_in_role(parents, roles, role)
        rates = self.predictive_rates
        sizes = np.zeros(0) if self.counts is None else np.sum(self.counts, axis=1)
        return [self._edge(child, slots.tolist(), rates, sizes) for child, slots in found]

    def log_likelihoods(self, events: Events) -> Float[Array, "label"]:
        """Each label's log-likelihood. Without a context, the paper's statistics are enough."""
        if not self.structure.is_bare:
            return WindowModel.log_likelihoods(self, events)
        return statistics(self.structure, events).log_likelihoods(self.predictive_rates)

    def _shape(self, child: int) -> tuple[int, ...]:
        return (self.structure.threshold + 1,) * int(self.structure.used[child].sum())

    def _edge(self, child: int, slots: list[int], predicted: Array, sizes: np.ndarray) -> Edge:
        shape = self._shape(child)

        def by_window(table: Array) -> np.ndarray:
            return np.asarray(table[child], float)[: np.prod(shape)].reshape(shape)

        windows = self.structure.windows
        lags = tuple((float(windows.lo[child, s]), float(windows.hi[child, s])) for s in slots)
        units: PlainUnits = {}
        if self.counts is None:
            effects = [stated_effect(by_window(self.rates), slot) for slot in slots]
            lost = None
        else:
            counts, durations = by_window(self.counts), by_window(self.durations)
            hurdle = 0.0 if self.hurdles is None else float(self.hurdles[child])
            dispersions = (
                np.ones(len(shape)) if self.dispersions is None else self.dispersions[child]
            )
            effects = [
                fitted_effect(counts, durations, slot, float(dispersions[slot]), hurdle)
                for slot in slots
            ]
            lost = evidence(counts, durations, tuple(slots))
            rates = by_window(predicted)
            added = added_events(rates, durations, slots)
            portions = np.array([added_events(rates, durations, [slot]) for slot in slots])
            units = window_units(self.structure, child, slots, sizes, added, portions)
        strongest = max(effects, key=lambda effect: effect.weight)
        parent, source = self.parent_of(int(windows.parents[child, slots[0]]))
        return Edge(
            parent=parent,
            source=source,
            child=self.labels[child],
            windows=lags,
            effect=strongest.size,
            interval=strongest.interval,
            evidence=lost,
            effects=tuple(effect.size for effect in effects),
            intervals=tuple(effect.interval for effect in effects if effect.interval) or None,
            p_value=None if self.p_values is None else float(self.p_values[child, slots[0]]),
            **units,
        )


class Response(NamedTuple):
    """One label's table, or every label's along a leading axis."""

    table: Float[Array, "*label state"]
    strides: Int[Array, "*label window"]
    threshold: Int[Array, "*label"]

    def states(self, counts: Int[Array, "window time"]) -> Int[Array, "time"]:
        """One label's states."""
        digits = jax.numpy.minimum(counts, self.threshold)
        return (digits * self.strides[:, None]).sum(axis=0, dtype=np.int32)

    def log_rates(self, counts: Int[Array, "window time"], context: Array) -> Float[Array, "time"]:
        """One label's log rates, given the sum of its context tables."""
        return jax.numpy.log(take(self.table, self.states(counts))) + context

    def rates(self, counts: Int[Array, "window time"], context: Array) -> Float[Array, "time"]:
        """The rates themselves. Without a context they are the table's, to the last bit."""
        return take(self.table, self.states(counts)) * jax.numpy.exp(context)

    def resized(self, slots: int) -> "Response":
        """One label's, with so many slots for windows, and one of a few sizes of table."""
        states = bucket(int(self.strides.max(initial=1) * (self.threshold + 1)), 256, base=16)
        strides = pad(self.strides[:slots], slots, 0)
        return self._replace(table=pad(self.table[:states], states, 0), strides=strides)


def model(structure: Structure, rates: Mapping[Label, ArrayLike]) -> Model:
    """A model with given rates.

    Args:
        structure: The windows.
        rates: For each label, a table with one axis a window, or the same flattened; a number if
            the label has no parent. They may be traced, to take gradients or to map over models.

    Examples:
        >>> from jgem import tgem
        >>> graph = tgem.structure({"B": {"A": [1, 2]}})
        >>> model(graph, {"A": 1.386, "B": [[6, 2], [9, 1]]}).rates[1]
        array([6., 2., 9., 1.])
    """
    xp = namespace(list(rates.values()))
    given = {find_label(structure.labels, label): table for label, table in rates.items()}
    rows = []
    for child, label in enumerate(structure.labels):
        if child not in given:
            raise InputError(f"no rates are given for {label!r}")
        table = xp.asarray(given[child], dtype=float)
        shape = (structure.threshold + 1,) * int(structure.used[child].sum())
        if table.shape not in (shape, (np.prod(shape),)):
            raise InputError(f"the rates of {label!r} need the shape {shape}, not {table.shape}")
        if not is_traced(table) and not (np.isfinite(table) & (table >= 0)).all():
            raise InputError(f"the rates of {label!r} must be finite and not negative")
        rows.append(pad(table.ravel(), structure.capacity, 0))
    return Model(structure, xp.stack(rows))
