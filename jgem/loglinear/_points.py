"""The values of any terms at chosen times."""

from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jgem._host import bucket, kernel, pad
from jgem._pytree import Array
from jgem._windows.index import Index
from jgem.loglinear._context import Needs, Variable, factor_tables
from jgem.loglinear._structure import window_values
from jgem.loglinear._terms import Factor, Term, Window, marks_of
from jgem.loglinear._timeline import Timeline


@kernel()
def _slots(index: Index, bounds: Int[Array, "3 time"], parent: Array, lag: Array) -> Array:
    ticks, floors, ceilings = bounds
    return index.slots(jnp.clip(ticks - 1 - lag, floors, ceilings), parent)


class Points:
    """Times at which to evaluate terms, as events there would see them. Look-ups are kept."""

    def __init__(self, timeline: Timeline, ticks: np.ndarray, sequences: np.ndarray) -> None:
        events = timeline.events
        self.timeline, self.ticks, self.sequences = timeline, ticks, sequences
        self.floors = events.floors[sequences]
        bounds = np.stack([ticks, self.floors, events.ends[sequences]])
        size = min(bucket(ticks.size, least=least) for least in (4096, 24_576))
        self._bounds = jax.device_put(pad(bounds, size, 0))
        self._slots: dict[tuple[int, int], np.ndarray] = {}
        self._windows: dict[Window, np.ndarray] = {}
        self._situations: dict[Needs, np.ndarray] = {}
        self._factors: dict[Factor, np.ndarray] = {}

    def slots(self, parent: int, lag: int) -> Int[np.ndarray, "time"]:
        """The slot in the index of the parent's latest event that is more than `lag` ticks old."""
        if (parent, lag) not in self._slots:
            self._look_up([(parent, lag)])
        return self._slots[parent, lag]

    def _look_up(self, marks: Iterable[tuple[int, int]]) -> None:
        """Start all the searches before waiting for any."""
        index, tick = self.timeline.index, self.ticks.dtype.type
        started = {
            (parent, lag): _slots(index, self._bounds, np.int32(parent), tick(lag))
            for parent, lag in set(marks).difference(self._slots)
        }
        self._slots |= {at: np.asarray(found)[: self.ticks.size] for at, found in started.items()}

    def counts(self, parent: int, lo: int, hi: int) -> Int[np.ndarray, "time"]:
        """The parent's events at lags in `(lo, hi]`. Negative lags look ahead."""
        return self.slots(parent, lo) - self.slots(parent, hi)

    def ages(self, slots: Int[np.ndarray, "time"]) -> Int[np.ndarray, "time"]:
        """The lags of the events in the given slots, or 0 for those of earlier sequences."""
        ticks = np.asarray(self.timeline.index.by_label).take(slots)
        return (self.ticks - ticks) * (ticks > self.floors)

    def situation(self, variable: Variable) -> Int[np.ndarray, "time"]:
        """One variable's values. Those of its group are worked out with it."""
        assert self.timeline.situations is not None
        if variable == Variable.NONE:
            return np.zeros(self.ticks.size, np.intp)
        needs = Needs.of(np.int32(variable))
        if needs not in self._situations:
            found = self.timeline.situations.after(needs, self.ticks - 1, self.sequences)[0]
            self._situations[needs] = found
        return self._situations[needs][:, variable].astype(np.intp)

    def values(self, terms: Sequence[Term], dtype: type = float) -> Float[np.ndarray, "term time"]:
        """What each term's weight is multiplied by."""
        self._look_up(marks_of(terms))
        values: np.ndarray = np.empty((len(terms), self.ticks.size), dtype)
        for row, term in zip(values, terms, strict=True):
            if isinstance(term, Window):
                row[:] = self._window(term, dtype)
            else:
                row[:] = self._factor(term.first, dtype) * self._factor(term.second, dtype)
        return values

    def _window(self, window: Window, dtype: type) -> np.ndarray:
        """A window's values, worked out once for each count."""
        if window not in self._windows:
            parent, lo, hi, clip, damped, _ = window
            if clip == 1:
                self._windows[window] = self.slots(parent, lo) > self.slots(parent, hi)
            else:
                counts = self.counts(parent, lo, hi)
                table = window_values(np.arange(counts.max(initial=0) + 1), clip, damped)
                self._windows[window] = table.astype(dtype).take(counts)
        return self._windows[window]

    def _factor(self, factor: Factor, dtype: type) -> Float[np.ndarray, "time"]:
        """A factor, worked out once for each value of its variable."""
        if factor not in self._factors:
            assert self.timeline.situations is not None
            seen = self.situation(factor.variable)
            slots = self.timeline.situations.dial.slots
            table = factor_tables(np.array(factor), seen.max(initial=0), slots)
            self._factors[factor] = table.astype(dtype).take(seen)
        return self._factors[factor]
