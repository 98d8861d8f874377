"""A model's context: for each label, tables of log factors, and a level for each sequence."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._context.binning import choose_bins
from jgem._context.cases import Cases, find_cases
from jgem._context.sequences import breaks_silence
from jgem._context.variables import ORDER, Bins, Variable
from jgem._events.events import Events, Label
from jgem._host import is_traced, namespace, pad
from jgem._pytree import Array, pytree, static
from jgem._windows.locate import take


class Factors(NamedTuple):
    """The context of one label, or of all along a leading axis, on the sequences of one log."""

    variables: Int[Array, "*label table 2"]
    strides: Int[Array, "*label table"]
    values: Float[Array, "*label table cell"]
    levels: Float[Array, "*label sequence"]

    @staticmethod
    def none(labels: int, sequences: int) -> "Factors":
        """No context."""
        variables = np.zeros((labels, 0, 2), np.int32)
        return Factors(
            variables, variables[..., 0], np.zeros((labels, 0, 1)), np.zeros((labels, sequences))
        )

    @property
    def needs(self) -> Bool[Array, "variable"]:
        """Which variables are read. The last stands for any covariate."""
        xp = namespace(self)
        return (
            xp.minimum(self.variables.reshape(-1, 1), int(Variable.COVARIATE))
            == xp.arange(len(Variable), dtype=np.int32)[None]
        ).any(axis=0)

    def levels_of(self, sequences: Int[Array, "time"]) -> Float[Array, "time"]:
        """One label's levels in some sequences."""
        return self.levels.at[sequences].get(mode="clip")

    def at(self, situations: Int[Array, "variable time"] | None) -> Float[Array, "time"] | float:
        """The sum of one label's tables in some situations."""
        tables, cells = self.values.shape
        if situations is None or not tables:
            return 0.0
        first, second = (take(situations, self.variables[:, side]) for side in range(2))
        places = (
            (np.arange(tables, dtype=np.int32) * cells)[:, None]
            + first * self.strides[:, None]
            + second
        )
        return take(self.values.ravel(), places).sum(axis=0)


@pytree
class Context:
    """What adds to each label's log rate, besides its windows.

    A table reads two variables, and its cell for the values `a` and `b` is `a * stride + b`. A
    label's spare tables come last, read `Variable.NONE` twice, and hold zeros.

    Attributes:
        bins: The bins that the variables count in.
        variables: Each table's two variables.
        strides: Each table's stride.
        values: Each cell's log factor.
        levels: The log factor in each of `sequences`. In any other it is 0, but a simulation of one
            borrows the levels of one of these.
        silences: For each of `sequences`, a span without events. A log with an event in one has
            other sequences under the same names, and gets no levels.
        sequences: The names, or else the positions, of the sequences that have `levels`.
        reads_order: Whether any table may read the order of events.
        cases: How sequences open and end, if they are cases.
    """

    bins: Bins
    variables: Int[Array, "label table 2"]
    strides: Int[Array, "label table"]
    values: Float[Array, "label table cell"]
    levels: Float[Array, "label sequence"] | None = None
    silences: Float[Array, "2 part sequence"] | None = None
    sequences: tuple[Label, ...] = static(default=())
    reads_order: bool = static(default=True)
    cases: Cases | None = None

    def on(self, events: Events | None) -> Factors:
        """The tables, with a level for each sequence of a log."""
        levels = np.zeros((self.values.shape[0], 1 if events is None else events.ends.size))
        if self.levels is not None and events is not None:
            levels = pad(self.levels, len(self.sequences) + 1, 0)[:, self._places(events)]
            foreign = self._is_foreign(events)
            levels = namespace(levels, foreign).where(foreign, 0, levels)
        return Factors(self.variables, self.strides, self.values, levels)

    def places_of(self, events: Events) -> Int[Array, "sequence"]:
        """Each sequence's column of `levels`, or -1 if training did not see it."""
        foreign = self._is_foreign(events)
        return namespace(foreign).where(foreign, -1, self._places(events))

    def for_simulation(self, key: Array, place: Int[Array, ""]) -> Factors:
        """The tables, with the levels in one column, or else in one that is drawn at random.

        A whole column is drawn, because a sequence that is busy in one label often is in others.
        """
        factors = self.on(None)
        if self.levels is None:
            return factors
        drawn = jax.random.randint(key, (), 0, len(self.sequences), np.int32)
        column = jax.numpy.where(place < 0, drawn, place)
        return factors._replace(levels=jax.numpy.asarray(self.levels)[:, column, None])

    def settled_on(self, events: Events) -> "Context":
        """The context that gives this log's rates from any part of its events."""
        if self.levels is None:
            return self
        if self._is_foreign(events):  # no name may match, but the levels can still be drawn from
            return dataclasses.replace(self, silences=None, sequences=("",) * len(self.sequences))
        return dataclasses.replace(self, silences=None)

    def trimmed(self) -> "Context | None":
        """The same context without spare tables, on the host; None if nothing is left."""
        tables = int(np.asarray(self.variables).any(axis=-1).sum(axis=-1).max())
        has_levels = self.levels is not None and bool(np.any(self.levels))
        if not tables and not has_levels and self.cases is None:
            return None
        kept = (field[:, :tables] for field in (self.variables, self.strides, self.values))
        bins = self.bins
        if not np.any(self.variables >= Variable.COVARIATE):
            bins = dataclasses.replace(bins, covariates=None)
        context = Context(
            bins, *kept, *((self.levels, self.silences, self.sequences) if has_levels else ())
        )
        reads_order = bool(np.isin(self.variables, ORDER).any())
        return dataclasses.replace(context, reads_order=reads_order, cases=self.cases)

    def _places(self, events: Events) -> Int[np.ndarray, "sequence"]:
        """Each sequence's place among those of training, or -1."""
        known = {str(name): place for place, name in enumerate(self.sequences)}
        count = events.ends.size
        # Unnamed sequences are taken for the training ones only if they are as many.
        names = events.sequences or range(count if count == len(known) else 0)
        return pad(np.array([known.get(str(name), -1) for name in names], int), count, -1)

    def _is_foreign(self, events: Events) -> Bool[Array, ""]:
        """Whether a log has events where training's sequences of the same names had none."""
        if self.silences is None:
            return np.False_
        places = self._places(events)
        return (breaks_silence(self.silences[..., places], events) & (places >= 0)).any()


def with_cases(context: Context | None, events: Events) -> Context | None:
    """The context of a log, with how its sequences open and end if they are cases."""
    if is_traced(context, events) or (cases := find_cases(events)) is None:
        return context
    if context is None:
        tables = Factors.none(len(events.labels), 0)[:3]
        context = Context(choose_bins(events), *tables, reads_order=False)
    return dataclasses.replace(context, cases=cases)
