"""One pass of the window kernel over a label's timeline: for its states, or for its rate."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int, UInt64

from jgem._host import bucket, kernel, pad
from jgem._pytree import Array
from jgem._windows.blocks import StatePath, row_blocks, with_room
from jgem._windows.locate import take
from jgem._windows.rows import Ends, Rows
from jgem.loglinear._context import context_drive
from jgem.loglinear._hashes import group, multipliers
from jgem.loglinear._points import Points
from jgem.loglinear._structure import window_values
from jgem.loglinear._terms import Term, Window, factors_of, marks_of, needs_of
from jgem.loglinear._timeline import Cuts, Timeline


class States(NamedTuple):
    """A label's timeline, reduced to the distinct values of its terms."""

    design: Float[np.ndarray, "term state"]
    counts: Int[np.ndarray, "state"]
    path: StatePath
    sequences: Int[np.ndarray, "piece"]

    def exposure(self, factors: Float[np.ndarray, "sequence"] | None = None) -> np.ndarray:
        """The ticks spent in each state, with each sequence's multiplied by a factor."""
        lengths = self.path.lengths
        weighted = lengths if factors is None else lengths * factors[self.sequences]
        return np.bincount(self.path.states, weighted, self.counts.size)

    @staticmethod
    def of(timeline: Timeline, child: int, terms: Sequence[Term], dtype: type = float) -> "States":
        """Group a label's rows by a hash of their counts and their situation."""
        cuts, (ends, plan) = timeline.cuts(needs_of(terms)), _plan(timeline, terms)
        factors = jax.device_put(multipliers(plan.clips.size))
        starts, lengths, stretches, is_event, keys = _gather(
            timeline, cuts, child, ends, lambda rows: _hash(rows, plan, factors, cuts.keys)
        )
        states, examples = group(keys)
        sequences = cuts.sequences[stretches]
        design = Points(timeline, starts[examples] + 1, sequences[examples]).values(terms, dtype)
        is_time = ~is_event
        path = StatePath(*(field[is_time] for field in (starts, lengths, stretches, states)))
        counts = np.bincount(states[is_event], minlength=examples.size)
        return States(design, counts, path, sequences[is_time])


class Course(NamedTuple):
    """The weighted sum of a label's terms, on `Rows`. Its memory does not grow with the terms."""

    starts: Int[np.ndarray, "row"]
    lengths: Int[np.ndarray, "row"]
    is_event: Bool[np.ndarray, "row"]
    sequences: Int[np.ndarray, "row"]
    drives: Float[np.ndarray, "row"]

    @staticmethod
    def of(
        timeline: Timeline, child: int, terms: Sequence[Term], weights: Float[np.ndarray, "term"]
    ) -> "Course":
        """Sum the windows on each row, and the context once for each distinct situation."""
        needs, (ends, plan) = needs_of(terms), _plan(timeline, terms)
        cuts, is_window = (
            timeline.cuts(needs),
            np.array([isinstance(t, Window) for t in terms], bool),
        )
        padded = jax.device_put(pad(weights[is_window].astype(float), plan.clips.size, 0))
        starts, lengths, stretches, is_event, drives = _gather(
            timeline, cuts, child, ends, lambda rows: _drive(rows, plan, padded)
        )
        if timeline.situations is not None and any(needs):
            situations, numbers = timeline.distinct_situations(needs)
            slots, context = timeline.situations.dial.slots, weights[~is_window]
            drives += context_drive(factors_of(terms), context, situations, slots)[numbers][
                stretches
            ]
        return Course(starts, lengths, is_event, cuts.sequences[stretches], drives)

    def log_likelihood(self, log_rates: Float[np.ndarray, "row"], tick: float) -> float:
        """That of the rows' log rates, in a unit of time of which a tick is so much."""
        time = np.where(self.is_event, 0, self.lengths)
        return log_rates[self.is_event].sum() - np.exp(log_rates) @ time * tick


class _Plan(NamedTuple):
    near: Int[Array, "window"]  # each window's two places among the ends
    far: Int[Array, "window"]
    clips: Int[Array, "window"]  # 0 for a spare
    damped: Int[Array, "window"]

    def fold(self, rows: Rows, add: Callable, total: Array) -> Array:
        """Fold `add(total, window, its clipped counts)` over the windows."""

        def step(window: Array, total: Array) -> Array:
            counts = rows.slots[self.near[window]] - rows.slots[self.far[window]]
            return add(total, window, jnp.minimum(counts, self.clips[window]))

        return jax.lax.fori_loop(0, jnp.count_nonzero(self.clips), step, total)


def _plan(timeline: Timeline, terms: Sequence[Term]) -> tuple[Ends, _Plan]:
    """The windows' distinct ends, and how to count between them."""
    marks = sorted(marks_of(terms))
    parents, lags = np.array(marks, timeline.events.ticks.dtype).reshape(-1, 2).T
    ends = with_room(Ends(parents.astype(np.int32), lags, np.zeros(len(marks), bool)))
    table = [
        (marks.index((one.parent, one.lo)), marks.index((one.parent, one.hi)), one.clip, one.damped)
        for one in terms
        if isinstance(one, Window)
    ]
    size = bucket(len(table), least=ends.lags.size)
    return ends, jax.device_put(_Plan(*pad(np.array(table, np.int32).reshape(-1, 4).T, size, 0)))


def _gather(
    timeline: Timeline, cuts: Cuts, child: int, ends: Ends, reduce: Callable[[Rows], Array]
) -> list[np.ndarray]:
    """The real rows' `starts`, `lengths`, `stretches` and `is_event`, and what each reduces to."""
    blocks = [
        (rows.starts, rows.lengths, rows.stretches, rows.is_event, reduce(rows))
        for rows in row_blocks(timeline.index, cuts.stretches, child, ends)
    ]
    fields = [np.concatenate(field) for field in zip(*blocks, strict=True)]
    real = np.flatnonzero(fields[1])
    return [field[real] for field in fields]


@kernel()
def _hash(
    rows: Rows, plan: _Plan, factors: UInt64[Array, "window"], keys: UInt64[Array, "stretch"]
) -> UInt64[Array, "row"]:
    def add(total: Array, window: Array, counts: Array) -> Array:
        return total + counts.astype(np.uint64) * factors[window]

    return plan.fold(rows, add, take(keys, rows.stretches))


@kernel()
def _drive(rows: Rows, plan: _Plan, weights: Float[Array, "window"]) -> Float[Array, "row"]:
    def add(total: Array, window: Array, counts: Array) -> Array:
        values = window_values(counts, plan.clips[window], plan.damped[window] > 0)
        return total + weights[window] * values

    return plan.fold(rows, add, jnp.zeros(rows.starts.size, weights.dtype))
