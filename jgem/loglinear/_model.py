"""A structure with its weights and its context."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._errors import InputError
from jgem._events.events import Events, Label, find_label
from jgem._host import full_precision, is_traced, namespace, on_all_cores, pad
from jgem._model import Edge, RatePath
from jgem._pytree import Array, pytree, static
from jgem._windows.index import index_events
from jgem._windows.labelwise import map_labels
from jgem._windows.lookup import counts_at
from jgem._windows.simulate import Moment, simulate_windows
from jgem._windows.stretches import whole_sequences
from jgem.loglinear._context import EVERYTHING, Bins, Context, Needs, term_values
from jgem.loglinear._likelihood import Log, Parameters, Shape, label_log_likelihood
from jgem.loglinear._pieces import Pieces
from jgem.loglinear._report import ContextTerm, context_terms, window_edges
from jgem.loglinear._sequences import breaks_silence, stage_anchors
from jgem.loglinear._situations import Dial, Recent, Situations
from jgem.loglinear._states import Course
from jgem.loglinear._structure import Graph, Structure, as_structure, window_values, with_any_label
from jgem.loglinear._timeline import Timeline


@pytree
class Model:
    """A log-linear event model. In sequence `q`, a label's log rate is

        min(bias + weights @ window values + context weights @ context values, ceiling) + levels[q].

    Attributes:
        structure: The windows.
        biases: The log rate, per unit of the user's time, when every term is zero.
        weights: Each window's weight: the log rate ratio for one event in it.
        context: The terms that depend on the clock or on the order of events, if there are any.
        ceilings: The highest log rate met in training, which new combinations of terms keep to.
        levels: How much higher the log rate is in each of `sequences`. In others it is 0.
        covariance: The covariance of `weights`, if the model was fitted.
        evidence: The log-likelihood lost without each window's edge, if that was measured.
        silences: For each of `sequences`, a span without events. A log with an event in one has
            other sequences under the same names, and gets no levels.
        sequences: The names, or else the positions, of the sequences that have `levels`.
        inputs: The labels that come from outside. Their windows are context, not edges.
        dated: Whether it was fitted to dates, so that its unit is the second.
    """

    structure: Structure
    biases: Float[Array, "label"]
    weights: Float[Array, "label window"]
    context: Context | None = None
    ceilings: Float[Array, "label"] | None = None
    levels: Float[Array, "label sequence"] | None = None
    covariance: Float[Array, "label window window"] | None = None
    evidence: Float[Array, "label window"] | None = None
    silences: Float[Array, "2 part sequence"] | None = None
    sequences: tuple[Label, ...] = static(default=())
    inputs: tuple[Label, ...] = static(default=())
    dated: bool = static(default=False)

    @property
    def labels(self) -> tuple[Label, ...]:
        """The sorted label names."""
        return self.structure.labels

    @property
    def memory(self) -> float:
        """The lag beyond which an event acts on no rate, except as one of the latest."""
        return float(np.max(self.structure.windows.hi, initial=0))

    def edges(self) -> list[Edge]:
        """The edges, in no order. Each gives the response to one lone event of its parent."""
        return window_edges(self, [label for label in self.labels if label not in self.inputs])

    def context_terms(self) -> list[ContextTerm]:
        """Everything that moves a rate and is not an edge."""
        return context_terms(self)

    def log_likelihoods(self, events: Events) -> Float[Array, "label"]:
        """Each label's log-likelihood."""
        if is_traced(self, events):
            situations = None if self._bins is None else Situations.of(self._bins, events)
            index = index_events(self._counted(events))
            log = Log(index, whole_sequences(events), situations, events.tick)
            parameters = jax.tree.map(lambda part: jnp.asarray(part, float), self._on(events))
            return map_labels(
                _score_label, log, (parameters, Shape.of(self.structure, events, self.context))
            )

        def score(pieces: Pieces, log_rates: np.ndarray) -> float:
            expected = np.exp(log_rates) @ pieces.lengths * events.tick
            return log_rates[pieces.of_events].sum() - expected

        return np.array(list(self._over_courses(events, score)))

    def rate_paths(self, events: Events) -> Iterator[RatePath]:
        """Each label's rate over all observed time."""

        def trace(pieces: Pieces, log_rates: np.ndarray) -> RatePath:
            return RatePath(pieces.starts, pieces.starts + pieces.lengths, np.exp(log_rates))

        return self._over_courses(events, trace, mapper=map)

    def rates_at(
        self, events: Events, sequence: Int[Array, "time"], elapsed: Int[Array, "time"]
    ) -> Float[Array, "time label"]:
        """The rates that events would see at the given times."""
        xp, structure = namespace(self, events, sequence, elapsed), self.structure
        counts = counts_at(self._counted(events), structure.in_ticks(events), sequence, elapsed)
        windows = window_values(counts, structure.clips[None], structure.damped[None])
        context = None
        if self.context is not None:
            now = (xp.take(events.starts, sequence) + elapsed - 1).astype(events.ticks.dtype)
            situations = Situations.of(self.context.bins, events)
            values, _ = situations.after(EVERYTHING, now, sequence)
            context = term_values(self.context.factors, values, self.context.bins.slots)
        parameters = self._on(events)
        levels = xp.take(parameters.levels, sequence, axis=1).T
        return xp.exp(parameters.log_rates(windows, context, levels))

    def simulate(
        self, key: Array, duration: float, max_events: int, history: Events | None = None
    ) -> Events:
        """Draw one sequence of events. With dates and no history, it starts at the Unix epoch."""
        structure = self.structure
        origin = None if self._bins is None else self._bins.origin
        if history is not None:
            elapsed = (history.ends - stage_anchors(origin, history))[0] * history.tick
        else:
            elapsed = 0.0 if origin is None else -origin.astype(float).sum()
        rule = jax.tree_util.Partial(
            _rule, self._on(history), structure.clips, structure.damped, self.context, elapsed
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
            reads_order=self.context is not None and Needs.of(self.context.factors[..., 0]).order,
        )

    def settled_on(self, events: Events) -> "Model":
        """The model that gives this log's rates from any part of its events."""
        if self.silences is None:
            return self
        levels = None if self._is_foreign(events) else self.levels
        return dataclasses.replace(self, levels=levels, silences=None)

    def _places(self, events: Events) -> Int[np.ndarray, "sequence"]:
        """Each sequence's place among those of training, or -1."""
        known = {str(name): place for place, name in enumerate(self.sequences)}
        count = events.ends.size
        # Unnamed sequences are taken for the training ones only if they are as many.
        names = events.sequences or range(count if count == len(known) else 0)
        return pad(np.array([known.get(str(name), -1) for name in names], int), count, -1)

    def _is_foreign(self, events: Events) -> Bool[Array, ""]:
        """Whether a log has events where training's sequences of the same names had none."""
        assert self.silences is not None
        places = self._places(events)
        return (breaks_silence(self.silences[..., places], events) & (places >= 0)).any()

    def _on(self, events: Events | None) -> Parameters:
        """The parameters, with a level for each sequence of a log."""
        labels = len(self.labels)
        levels = np.zeros((labels, 1 if events is None else events.ends.size))
        if self.levels is not None and events is not None:
            levels = pad(self.levels, len(self.sequences) + 1, 0)[:, self._places(events)]
            if self.silences is not None:
                foreign = self._is_foreign(events)
                levels = namespace(levels, foreign).where(foreign, 0, levels)
        context = np.zeros((labels, 0)) if self.context is None else self.context.weights
        ceilings = np.full(labels, np.inf) if self.ceilings is None else self.ceilings
        return Parameters(self.biases, self.weights, context, ceilings, levels)

    @property
    def _bins(self) -> Bins | None:
        return None if self.context is None else self.context.bins

    def _counted(self, events: Events) -> Events:
        return with_any_label(events) if self.structure.may_count_any else events

    def _over_courses(
        self, events: Events, use: Callable, mapper: Callable = on_all_cores
    ) -> Iterator:
        """Map `use(pieces, their log rates)` over the labels."""
        with full_precision():
            timeline = Timeline(events, self._bins, self.structure.may_count_any)
            everything = self._on(events), Shape.of(self.structure, events, self.context)

        def visit(child: int) -> object:
            parameters, shape = jax.tree.map(lambda part: np.asarray(part)[child], everything)
            terms, used = shape.terms()
            weights = np.concatenate([parameters.weights, parameters.context])[used]
            pieces, drives = Course.of(timeline, child, terms, weights)
            return use(pieces, parameters.capped(drives) + parameters.levels[pieces.sequences])

        return mapper(visit, range(len(self.labels)))


def _score_label(log: Log, own: tuple[Parameters, Shape]) -> Float[Array, ""]:
    return label_log_likelihood(*own, log)


def _rule(
    parameters: Parameters,
    clips: Array,
    damped: Array,
    context: Context | None,
    elapsed: Float[Array, ""],
    counts: Int[Array, "label window"],
    moment: Moment,
) -> tuple[Float[Array, "label"], Array | None]:
    values = until = None
    if context is not None:
        now, timeline = moment.now, moment.timeline
        needs = Needs.of(context.factors[..., 0])
        # Stages count from the start of the history, which may lie beyond the simulation's ticks.
        stages = jnp.maximum(context.bins.stages - elapsed, 0)
        dial = Dial.of(dataclasses.replace(context.bins, stages=stages), timeline)
        recent = Recent.in_simulation(moment, dial, context.bins.habits)
        situation, left = dial.read(needs, now, 0, now, recent)
        values, until = term_values(context.factors, situation, context.bins.slots), now + left
    windows = window_values(counts, clips, damped)
    return jnp.exp(parameters.log_rates(windows, values, parameters.levels[:, 0])), until


def model(
    structure: Structure | Graph,
    rates: Mapping[Label, float],
    weights: Mapping[Label, Mapping[Label, Sequence[float]]],
) -> Model:
    """A model with given parameters. They may be traced, to take gradients or map over models.

    Args:
        structure: The windows, from `loglinear.structure` or `tgem.structure`.
        rates: Each label's rate while all its windows are empty.
        weights: For each child and each of its parents, one log rate ratio a window.

    Examples:
        >>> from jgem import loglinear
        >>> graph = loglinear.structure({"B": {"A": [1, 2]}})
        >>> [edge] = model(graph, {"A": 1, "B": 0.2}, {"B": {"A": [1.5, -0.5]}}).edges()
        >>> edge.windows, edge.effects
        (((0.0, 1.0), (1.0, 2.0)), (1.5, -0.5))
    """
    structure = as_structure(structure)
    labels, parents = structure.labels, np.asarray(structure.windows.parents)
    xp = namespace([*rates.values(), *(list(edges.values()) for edges in weights.values())])
    bases = {find_label(labels, label): rate for label, rate in rates.items()}
    given = {
        (find_label(labels, child), find_label(labels, parent)): xp.asarray(values, float).ravel()
        for child, edges in weights.items()
        for parent, values in edges.items()
    }
    rows = []
    for child, label in enumerate(labels):
        if child not in bases:
            raise InputError(f"no rate is given for {label!r}")
        row = [xp.zeros(0)]
        for parent in sorted(
            {*parents[child][parents[child] >= 0], *(p for c, p in given if c == child)}
        ):
            row.append(given.get((child, parent), row[0]))
            windows = np.count_nonzero(parents[child] == parent)
            if row[-1].size != windows:
                raise InputError(
                    f"{labels[parent]!r} -> {label!r} needs {windows} weights, not {row[-1].size}"
                )
        rows.append(pad(xp.concatenate(row), parents.shape[1], 0))
    base, table = xp.asarray([bases[child] for child in range(len(labels))], float), xp.stack(rows)
    if xp is np and not ((base > 0).all() and np.isfinite(base).all() and np.isfinite(table).all()):
        raise InputError("rates must be positive and finite, and weights finite")
    return Model(structure, xp.log(base), table)
