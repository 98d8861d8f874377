"""The covariates that a simulation goes through: those of training again, or a history's last."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jgem._context.covariates import CovariateBins
from jgem._events.events import Covariates, Events
from jgem._events.gaps import ranges
from jgem._host import bucket, pad
from jgem._network.steps import NEVER, Cycles


class Paths(NamedTuple):
    """Several cycles of rows, of which each sequence follows one."""

    cycles: Cycles
    bounds: Int[np.ndarray, "border"]  # of each cycle's rows
    rows: Covariates  # whose ticks count from the start of their cycle

    @staticmethod
    def replayed(bins: CovariateBins, timeline: Events) -> "Paths":
        """A cycle for each sequence of training that the model kept."""
        replay = bins.replay
        ticks = timeline.to_ticks(replay.times)
        lengths = np.maximum(timeline.to_ticks(replay.lengths), 1)[replay.sequences]
        is_last = np.diff(replay.sequences, append=-1) != 0
        holds = np.where(is_last, np.maximum(lengths, ticks + 1), np.roll(ticks, -1)) - ticks
        owners, ticks, values, holds = (
            field[holds > 0] for field in (replay.sequences, ticks, replay.values, holds)
        )
        bounds = np.searchsorted(owners, np.arange(replay.lengths.size + 1))
        successors = np.arange(1, owners.size + 1)
        successors[bounds[1:] - 1] = bounds[:-1]
        holds[successors == np.arange(owners.size)] = NEVER
        rows = Covariates(ticks, values, bins.names, bins.categories)
        return Paths(Cycles(bins.rows(values), holds, successors), bounds, rows)

    @staticmethod
    def held(bins: CovariateBins, history: Events) -> "Paths":
        """For each sequence of a history, its last row for ever."""
        values, known = bins.values_in(history), history.covariates
        assert known is not None
        last, places = np.searchsorted(known.ticks, history.ends) - 1, np.arange(history.ends.size)
        rows = Covariates(0 * places, known.values[last], known.names, known.categories)
        cycles = Cycles(bins.rows(values[last]), np.full(places.size, NEVER), places)
        return Paths(cycles, np.append(places, places.size), rows)

    def padded_cycles(self) -> Cycles:
        """The cycles in one of a few sizes, so that similar ones compile once."""
        size = bucket(self.cycles.holds.size, 1024, base=8)
        return Cycles._make(pad(field.T, size, 0).T for field in self.cycles)

    def first_rows(self, places: Int[np.ndarray, "sequence"]) -> Int[np.ndarray, "sequence"]:
        """Where some sequences begin. If there are more of them than cycles, they share."""
        return self.bounds[places % (self.bounds.size - 1)]

    def along(self, timeline: Events, places: Int[np.ndarray, "sequence"]) -> Covariates:
        """The cycles of these places, laid on the sequences of a log."""
        first, lengths = self.first_rows(places), timeline.ends - timeline.starts
        sizes = self.bounds[np.searchsorted(self.bounds, first) + 1] - first
        periods = (self.rows.ticks + self.cycles.holds)[first + sizes - 1]
        numbers, owners = ranges(0 * sizes, sizes * -(-lengths // periods))
        laps, rows = np.divmod(numbers, sizes[owners])
        rows += first[owners]
        ticks = self.rows.ticks[rows] + laps * periods[owners]
        kept = ticks < lengths[owners]
        ticks = np.where(ticks > 0, ticks + timeline.starts[owners], timeline.floors[owners])
        values = self.rows.values[rows[kept]]
        return Covariates(ticks[kept], values, self.rows.names, self.rows.categories)
