"""Logs with a row for an activity's start, and another for its completion."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from jgem._events.names import Coded, as_name, listed, used_names

_STARTS = {"start", "started", "begin"}
_COMPLETIONS = {"complete", "completed", "end", "ended", "finish", "finished", "stop", "stopped"}
_ABORTIONS = {"ate_abort", "pi_abort", "abort", "aborted"}


def has_starts_and_ends(transitions: Iterable[Any]) -> bool:
    """Whether some values mark starts, and others completions."""
    words = set(map(_word, transitions))
    return bool(words & _STARTS and words & _COMPLETIONS)


def one_row_each(
    times: Float[np.ndarray, "row"], transitions: Coded, *keys: Coded
) -> tuple[Bool[np.ndarray, "row"], Float[np.ndarray, "row"], str]:
    """Which rows stand for the activities, when each ended, and a note on the other rows.

    Both rows as events would make each activity seem to cause itself. So an activity is its start,
    or its completion if no start of the same label and sequence (`keys`) is open then. Open
    activities end in the order in which they began.
    """
    words = [*map(_word, transitions.values), ""]  # the last is for a missing cell

    def marked(known: set[str]) -> np.ndarray:
        return np.array([word in known for word in words])[transitions.codes]

    starts, completes = marked(_STARTS), marked(_COMPLETIONS | {""})  # XES's default is complete
    steps = starts.astype(np.int64) - (completes | marked(_ABORTIONS))
    codes = [used_names(key).codes for key in keys]
    order = np.lexsort((~starts, times, *codes))
    fresh = np.logical_or.reduce([np.diff(key[order], prepend=-2) != 0 for key in codes])
    # The count of open activities reaches a new low just where an end has no start. Each group is
    # set below all earlier ones, so that one running minimum serves them all.
    counts = np.cumsum(steps[order] - fresh * (times.size + 1))
    lows = np.minimum.accumulate(np.minimum(counts, np.where(fresh, counts - steps[order], counts)))
    before = np.where(fresh, counts - steps[order], np.roll(lows, 1))
    unmatched = np.empty(times.size, bool)
    unmatched[order] = counts < before

    groups = np.cumsum(fresh)
    opening = np.flatnonzero(starts[order])
    closing = np.flatnonzero((steps < 0)[order] & ~unmatched[order])
    ranks = np.arange(closing.size) - np.searchsorted(groups[closing], groups[closing])
    partners = opening[np.searchsorted(groups[opening], groups[closing]) + ranks]
    until = np.where(starts, np.nan, times)
    until[order[partners]] = times[order[closing]]

    # A row with an empty cell is kept, to be reported like any other.
    incomplete = np.logical_or.reduce([np.isnan(times), *(key < 0 for key in codes)])
    kept = starts | (completes & unmatched) | incomplete
    dropped = sorted({words[code] for code in np.unique(transitions.codes[~kept]).tolist()})
    note = (
        "each activity is one event, from its start to its end: left out "
        f"{np.count_nonzero(~kept):,} rows of {listed(dropped)}, which lifecycle=False keeps"
    )
    return kept, until, note


def _word(value: Any) -> str:
    return str(as_name(value) or "").strip().casefold()
