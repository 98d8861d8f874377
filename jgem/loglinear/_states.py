"""A label's pieces of time, reduced to its states or to its rate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jgem.loglinear._context import context_drive
from jgem.loglinear._hashes import group, multipliers
from jgem.loglinear._pieces import Pieces, cut_pieces
from jgem.loglinear._points import Points
from jgem.loglinear._terms import Product, Term, Window, factors_of, needs_of
from jgem.loglinear._timeline import Timeline


class States(NamedTuple):
    """A label's timeline, reduced to the distinct values of its terms."""

    design: Float[np.ndarray, "term state"]
    counts: Int[np.ndarray, "state"]
    pieces: Pieces
    of_pieces: Int[np.ndarray, "piece"]

    def exposure(self, factors: Float[np.ndarray, "sequence"] | None = None) -> np.ndarray:
        """The ticks spent in each state, with each sequence's multiplied by a factor."""
        lengths = self.pieces.lengths
        weighted = lengths if factors is None else lengths * factors[self.pieces.sequences]
        return np.bincount(self.of_pieces, weighted, self.counts.size)

    @staticmethod
    def of(timeline: Timeline, child: int, terms: Sequence[Term], dtype: type = float) -> "States":
        """Group a label's pieces by a hash of their counts and their situation."""
        pieces, windows = cut_pieces(timeline, child, terms)
        jumps = np.zeros(pieces.starts.size + 1, np.uint64)
        for steps, factor in zip(windows, multipliers(len(windows), "windows"), strict=True):
            changes = np.diff(steps.counts, prepend=0).astype(np.uint64)
            np.add.at(jumps, steps.places, changes * factor)
        situations = timeline.cuts(needs_of(terms)).keys[pieces.stretches]
        states, examples = group(jumps[:-1].cumsum() + situations)

        # How many examples lie before each piece, so that steps can be read at the examples alone.
        passed = np.arange(examples.size + 1).repeat(
            np.diff(examples, prepend=-1, append=states.size)
        )
        design: np.ndarray = np.empty((len(terms), examples.size), dtype)
        is_window = _are_windows(terms)
        for row, steps in zip(np.flatnonzero(is_window), windows, strict=True):
            design[row] = steps._replace(places=passed[steps.places]).values(examples.size, dtype)
        if products := [term for term in terms if isinstance(term, Product)]:
            points = Points(timeline, pieces.starts[examples] + 1, pieces.sequences[examples])
            design[~is_window] = points.values(products, dtype)
        counts = np.bincount(states[pieces.of_events], minlength=examples.size)
        return States(design, counts, pieces, states)


class Course(NamedTuple):
    """The weighted sum of a label's terms on each piece, without the room of a design."""

    pieces: Pieces
    drives: Float[np.ndarray, "piece"]

    @staticmethod
    def of(
        timeline: Timeline, child: int, terms: Sequence[Term], weights: Float[np.ndarray, "term"]
    ) -> "Course":
        """Sum the windows on each piece, and the context once for each distinct situation."""
        (pieces, windows), is_window = cut_pieces(timeline, child, terms), _are_windows(terms)
        drives = np.zeros(pieces.starts.size)
        for steps, weight in zip(windows, weights[is_window], strict=True):
            drives += weight * steps.values(drives.size)
        if timeline.situations is not None and any(needs := needs_of(terms)):
            situations, numbers = timeline.distinct_situations(needs)
            slots, context = timeline.situations.dial.slots, weights[~is_window]
            each = context_drive(factors_of(terms), context, situations, slots)
            drives += each[numbers][pieces.stretches]
        return Course(pieces, drives)


def _are_windows(terms: Sequence[Term]) -> np.ndarray:
    return np.array([isinstance(term, Window) for term in terms], bool)
