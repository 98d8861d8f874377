"""Time that was not observed: gaps that the user gave, and silences that the reader finds."""

import dataclasses
from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int

from jgem._events.events import Events, split_origins
from jgem._events.timeline import Timeline

_MOST_SILENCES = 4  # more are a habit of the log, which its context learns
_TAIL = 30  # the next longest waits, which show how heavy the tail is
_LEAST_WAITS = 100
_SUBSET = 2**14
_OUTLYING = 8.0  # mean spacings, which a Pareto tail exceeds in about 1 log of 300
_LEAST_RATIO = 3.0
_ALIKE = 1.1  # silences within this factor of each other recur, as nights do


def ranges(first: Int[np.ndarray, "range"], stop: Int[np.ndarray, "range"]) -> tuple:
    """The integers of several ranges one after another, and the range that each is from."""
    sizes = np.maximum(stop - first, 0)
    owners = np.repeat(np.arange(sizes.size), sizes)
    return np.arange(owners.size) + (first - (np.cumsum(sizes) - sizes))[owners], owners


def blanked(events: Events, lo: Int[np.ndarray, "gap"], hi: Int[np.ndarray, "gap"]) -> Events:
    """The same events, not observed on the ticks `(lo, hi]`. The intervals may overlap."""
    old = np.zeros((0, 2), np.int64) if events.gaps is None else events.gaps
    lo, hi = lo[lo < hi], hi[lo < hi]
    lo = np.sort(np.concatenate([lo, old[:, 0], events.floors]))
    hi = np.sort(np.concatenate([hi, old[:, 1], events.starts]))
    borders = np.unique(np.concatenate([lo, hi, events.ends]))
    left, right = borders[:-1], borders[1:]
    hidden = np.searchsorted(lo, left, "right") > np.searchsorted(hi, left, "right")
    owners = np.searchsorted(events.ends, right)

    # A sequence starts when it is first observed, so that no gap touches its start.
    starts = events.ends.astype(np.int64)
    np.minimum.at(starts, owners[~hidden], left[~hidden])
    hidden &= left > starts[owners]
    opens, closes = (hidden & ~np.pad(hidden, 1)[at : at + hidden.size] for at in (0, 2))
    gaps = np.stack([left[opens], right[closes]], axis=1).astype(events.ticks.dtype)
    moved = (starts - events.starts).astype(events.ticks.dtype)
    return dataclasses.replace(
        events,
        starts=events.starts + moved,
        leads=events.leads + moved,
        origin_parts=split_origins(events.origins + moved * float(events.tick)),
        gaps=gaps if gaps.size else None,
    )


def with_silences_blanked(
    events: Events, times: Float[np.ndarray, "row"], line: Timeline, show: Callable[[float], str]
) -> Events:
    """Take the silences that the rest of a log cannot explain for gaps, and note each.

    The event that ends a silence is history, like the first of a sequence. So a stray date at
    either end of the log is not scored.
    """
    sequences, notes = np.arange(events.ends.size), list(events.notes)
    for silence in _unexplained_silences(times):
        lo, hi = line.ticks_at(silence[:, None], sequences)
        if (lo < hi).any():
            notes.append(
                f"not counted as observed: the silence from {show(silence[0])} to "
                f"{show(silence[1])}, far longer than any other. observed= overrules this"
            )
            events = dataclasses.replace(
                blanked(events, lo, hi), notes=tuple(notes), gaps_inferred=True
            )
    return events


def _unexplained_silences(times: np.ndarray) -> Float[np.ndarray, "silence 2"]:
    """The waits that are outliers even for a heavy tail.

    Under a Pareto tail, `k log(wait[k] / wait[k + 1])` is exponential with one mean for every rank
    `k` (Renyi's representation), which the next ranks estimate as Hill does.
    """
    times = times if (times[1:] >= times[:-1]).all() else np.sort(times)
    waits, count = np.diff(times), _MOST_SILENCES + _TAIL + 1
    if np.count_nonzero(waits) < _LEAST_WAITS:
        return np.zeros((0, 2))
    # The longest waits of a subset bound those of all from below, and are far quicker to find.
    subset = waits[:: waits.size // _SUBSET + 1]
    places = np.flatnonzero((waits >= np.partition(subset, -count)[-count]) & (waits > 0))
    places = places[np.argsort(-waits[places], kind="stable")[:count]]
    ratios = np.divide(waits[places[:-1]], waits[places[1:]], dtype=np.float64)
    spacings = np.log(ratios) * np.arange(1, count)
    outliers = [
        rank + 1
        for rank in range(_MOST_SILENCES)
        if spacings[rank] > _OUTLYING * spacings[rank + 1 :][:_TAIL].mean()
        and ratios[rank] > _LEAST_RATIO
        and (ratios[:rank] > _ALIKE).all()
    ]
    places = np.sort(places[: max(outliers, default=0)])
    return np.stack([times[places], times[places + 1]], axis=1).astype(np.float64)
