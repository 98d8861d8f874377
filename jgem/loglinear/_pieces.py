"""Observed time, cut wherever one of a label's terms changes.

The window kernel looks up every count on every row, which suits compiled code. On the host it is
quicker to find each window's own few changes first, and then merge them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jgem.loglinear._structure import window_values
from jgem.loglinear._terms import Term, Window, needs_of
from jgem.loglinear._timeline import Timeline


class Steps(NamedTuple):
    """A window's clipped count, which is 0 at first, and takes each new value from a place on."""

    window: Window
    places: Int[np.ndarray, "step"]
    counts: Int[np.ndarray, "step"]

    def values(self, size: int, dtype: type = float) -> Float[np.ndarray, "place"]:
        """What the window's weight is multiplied by, at each of so many places."""
        counts = np.arange(self.counts.max(initial=0) + 1)
        table = window_values(counts, self.window.clip, self.window.damped).astype(dtype)
        spans = np.diff(self.places, prepend=0, append=size)
        return table.take(np.pad(self.counts, (1, 0))).repeat(spans)


class Pieces(NamedTuple):
    """Intervals `(starts, starts + lengths]` that tile observed time, in order."""

    starts: Int[np.ndarray, "piece"]
    lengths: Int[np.ndarray, "piece"]
    stretches: Int[np.ndarray, "piece"]  # among the timeline's cuts
    sequences: Int[np.ndarray, "piece"]
    of_events: Int[np.ndarray, "event"]  # the piece of each of the label's scored events


def cut_pieces(timeline: Timeline, child: int, terms: Sequence[Term]) -> tuple[Pieces, list[Steps]]:
    """The pieces on which a label's terms are constant, and each window's steps among them."""
    cuts = timeline.cuts(needs_of(terms))
    windows = [term for term in terms if isinstance(term, Window)]
    changes = [_changes(timeline, window) for window in windows]
    moments = np.sort(np.concatenate([cuts.starts, *(ticks for ticks, _ in changes)]))
    moments = moments[np.diff(moments, prepend=-1) > 0]

    firsts, stops = np.searchsorted(moments, [cuts.starts, cuts.ends])
    stretches = np.arange(firsts.size, dtype=np.int32).repeat(stops - firsts)
    unobserved = np.cumsum(firsts - np.append(0, stops[:-1]))
    starts = moments[np.arange(stretches.size) + unobserved[stretches]]
    ends = np.minimum(np.append(starts[1:], cuts.ends[-1:]), cuts.ends[stretches])

    of_events = np.searchsorted(starts, timeline.of_label(child).scored) - 1
    pieces = Pieces(starts, ends - starts, stretches, cuts.sequences[stretches], of_events)
    return pieces, [
        Steps(window, np.searchsorted(starts, ticks), counts)
        for window, (ticks, counts) in zip(windows, changes, strict=True)
    ]


def _changes(timeline: Timeline, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """The ticks after which a window's clipped count changes, and its new values."""
    ticks, ends, _ = timeline.of_label(window.parent)
    # An event enters and then leaves, at the latest when its sequence ends.
    moments = np.concatenate([np.minimum(ticks + lag, ends) for lag in (window.lo, window.hi)])
    order = np.argsort(moments, kind="stable")  # which merges sorted runs in linear time
    counts = np.minimum(np.cumsum(2 * (order < ticks.size) - 1), window.clip)
    changed = np.flatnonzero(np.diff(counts, prepend=0))
    return moments[order[changed]], counts[changed].astype(np.int32)
