"""A structure with its rate tables."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import jax
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jgem._errors import InputError
from jgem._events.events import Events, Label, find_label
from jgem._host import is_traced, namespace, pad
from jgem._model import Edge, RatePath
from jgem._pytree import Array, pytree, static
from jgem._windows.blocks import state_path
from jgem._windows.index import index_events
from jgem._windows.lookup import counts_at
from jgem._windows.rows import Ends
from jgem._windows.simulate import simulate_windows
from jgem._windows.stretches import whole_sequences
from jgem.tgem._effects import evidence, fitted_effect, rate_interval, stated_effect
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


@pytree
class Model:
    """A timescale graphical event model: each label's rate is looked up by its state.

    Attributes:
        structure: The windows that make up the states.
        rates: The rate in each state, zero-padded. If fitted, these are `counts / durations`.
        counts: The events seen in each state, if the model was fitted.
        durations: The time spent in each state, if the model was fitted.
        dated: Whether it was fitted to dates, so that its unit is the second.
    """

    structure: Structure
    rates: Float[Array, "label state"]
    counts: Int[Array, "label state"] | None = None
    durations: Float[Array, "label state"] | None = None
    dated: bool = static(default=False)

    @staticmethod
    def fitted(stats: Statistics, dated: bool) -> "Model":
        """The maximum-likelihood model."""
        return Model(stats.structure, stats.rates, stats.counts, stats.durations, dated)

    @property
    def labels(self) -> tuple[Label, ...]:
        """The sorted label names."""
        return self.structure.labels

    @property
    def memory(self) -> float:
        """The longest horizon."""
        return float(np.max(self.structure.windows.hi, initial=0))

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
        return Model(structure, rates, counts, durations, self.dated)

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

    def edges(self) -> list[Edge]:
        """The edges, in no order."""
        parents = np.asarray(self.structure.windows.parents)
        return [
            self._edge(child, np.flatnonzero(row == parent).tolist())
            for child, row in enumerate(parents)
            for parent in np.unique(row[row >= 0])
        ]

    def log_likelihoods(self, events: Events) -> Float[Array, "label"]:
        """Each label's log-likelihood."""
        return statistics(self.structure, events).log_likelihoods(self.predictive_rates)

    def rates_at(
        self, events: Events, sequence: Int[Array, "time"], elapsed: Int[Array, "time"]
    ) -> Float[Array, "time label"]:
        """The rates that events would see at the given times."""
        counts = counts_at(events, self.structure.in_ticks(events), sequence, elapsed)
        structure = self.structure
        return _look_up(self.predictive_rates, structure.strides, structure.threshold, counts)

    def rate_paths(self, events: Events) -> Iterator[RatePath]:
        """Each label's rate over all observed time."""
        index, sequences = index_events(events), whole_sequences(events)
        windows = self.structure.in_ticks(events)
        for child, rates in enumerate(np.asarray(self.predictive_rates)):
            ends = Ends.of(*(np.asarray(field[child]) for field in windows))
            path = state_path(index, sequences, child, ends, self.structure.threshold)
            order = np.argsort(path.starts, kind="stable")
            starts = path.starts[order]
            yield RatePath(starts, starts + path.lengths[order], rates[path.states[order]])

    def simulate(
        self, key: Array, duration: float, max_events: int, history: Events | None = None
    ) -> Events:
        """Draw one sequence of events."""
        structure = self.structure
        rule = jax.tree_util.Partial(
            _rule, self.predictive_rates, structure.strides, structure.threshold
        )
        return simulate_windows(
            key,
            structure.windows,
            self.labels,
            rule,
            duration,
            max_events,
            history,
            dated=self.dated,
        )

    def _shape(self, child: int) -> tuple[int, ...]:
        return (self.structure.threshold + 1,) * int(self.structure.used[child].sum())

    def _edge(self, child: int, slots: list[int]) -> Edge:
        shape = self._shape(child)

        def by_window(table: Array) -> np.ndarray:
            return np.asarray(table[child], float)[: np.prod(shape)].reshape(shape)

        if self.counts is None:
            effects = [stated_effect(by_window(self.rates), slot) for slot in slots]
            lost = None
        else:
            counts, durations = by_window(self.counts), by_window(self.durations)
            effects = [fitted_effect(counts, durations, slot) for slot in slots]
            lost = evidence(counts, durations, tuple(slots))
        strongest = max(effects, key=lambda effect: effect.weight)
        windows = self.structure.windows
        return Edge(
            parent=self.labels[windows.parents[child, slots[0]]],
            child=self.labels[child],
            windows=tuple(
                (float(windows.lo[child, s]), float(windows.hi[child, s])) for s in slots
            ),
            effect=strongest.size,
            interval=strongest.interval,
            evidence=lost,
            effects=tuple(effect.size for effect in effects),
            intervals=tuple(effect.interval for effect in effects if effect.interval) or None,
        )


def _look_up(table: Array, strides: Array, threshold: int, counts: Array) -> Array:
    """The rates `[..., label]` for counts `[..., label, window]`."""
    xp = namespace(table, strides, counts)
    labels, capacity = table.shape
    states = (xp.minimum(counts, threshold) * xp.broadcast_to(strides, counts.shape)).sum(axis=-1)
    first = xp.broadcast_to(xp.arange(labels, dtype=xp.int32) * capacity, states.shape)
    return xp.take(table.ravel(), first + states, mode="clip")


def _rule(
    table: Array, strides: Array, threshold: int, counts: Array, _: object
) -> tuple[Array, None]:
    return _look_up(table, strides, threshold, counts), None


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
