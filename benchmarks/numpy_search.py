"""The baseline: the paper's search in vectorised NumPy, with new statistics for each candidate.

It handles one sequence of continuous times, at threshold 1. Statistics come in two forms: the plain
one, and one that is tuned for a threshold of 1.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np

Timescales = dict[int, tuple[float, ...]]  # parent -> upper window ends, in base horizons
Moves = Callable[[Timescales], Iterator[tuple[int, tuple[float, ...]]]]
Windows = list[tuple[np.ndarray, float, float]]  # the parent's times, and the lags
# The moments at which a label's state changes, sorted and from 0, and the state after each.
Path = Callable[[Windows], tuple[np.ndarray, np.ndarray]]


def plain_path(windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """List every moment at which an event reaches a window's end, and count each window there."""
    crossings = [(parent + lo, parent + hi) for parent, lo, hi in windows]
    moments = np.unique(np.concatenate([[0], *(side for pair in crossings for side in pair)]))
    states = np.zeros(moments.size, int)
    for bit, pair in enumerate(crossings):
        entered, left = (np.searchsorted(side, moments, side="right") for side in pair)
        states += (entered > left) << bit
    return moments, states


def tuned_path(windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """Merge a window's overlapping spells, which leaves fewer changes and no search."""
    changes, jumps = [np.zeros(1)], [np.zeros(1, int)]
    for bit, (parent, lo, hi) in enumerate(windows):
        apart = np.diff(parent, prepend=-np.inf, append=np.inf) > hi - lo
        on, off = parent[apart[:-1]] + lo, parent[apart[1:]] + hi
        changes += [on, off]
        jumps += [np.full(on.size, 1 << bit), np.full(off.size, -1 << bit)]
    moments = np.concatenate(changes)
    order = np.argsort(moments, kind="stable")
    return moments[order], np.concatenate(jumps)[order].cumsum()


def search(
    times: list[np.ndarray], duration: float, horizon: float, path: Path = tuned_path
) -> dict[int, dict[int, list[float]]]:
    """Each label's windows, from each label's sorted times in `(0, duration]`."""
    times = [own / horizon for own in times]
    duration /= horizon

    def refinements(edges: Timescales) -> Iterator[tuple[int, tuple[float, ...]]]:
        yield from ((parent, (1.0,)) for parent in range(len(times)) if parent not in edges)
        for parent, ends in sorted(edges.items()):
            for lo, hi in pairwise((0, *ends)):
                yield parent, tuple(sorted((*ends, (lo + hi) / 2)))
            yield parent, (*ends, 2 * ends[-1])

    found = {}
    for child in range(len(times)):
        score = partial(_score, times, child, duration, path)
        edges = _climb(score, _climb(score, {}, refinements), _coarsenings)
        found[child] = {parent: [end * horizon for end in ends] for parent, ends in edges.items()}
    return found


def _coarsenings(edges: Timescales) -> Iterator[tuple[int, tuple[float, ...]]]:
    for parent, ends in sorted(edges.items()):
        lags = (0, *ends)
        for lo, middle, hi in zip(lags, lags[1:], lags[2:], strict=False):
            if 2 * middle == lo + hi and lo % (hi - lo) == 0 and (lo > 0 or hi <= 1):
                yield parent, tuple(end for end in ends if end != middle)
        if ends == (1.0,) or (lags[-2] >= 1 and lags[-1] == 2 * lags[-2]):
            yield parent, ends[:-1]


def _climb(score: Callable[[Timescales], float], edges: Timescales, moves: Moves) -> Timescales:
    best = score(edges)
    while True:
        candidates = [
            {p: e for p, e in (edges | {parent: ends}).items() if e}
            for parent, ends in moves(edges)
        ]
        scores = list(map(score, candidates))
        if not scores or max(scores) <= best:
            return edges
        best, edges = max(scores), candidates[int(np.argmax(scores))]


def _score(
    times: list[np.ndarray], child: int, duration: float, path: Path, edges: Timescales
) -> float:
    windows = [(times[p], lo, hi) for p, ends in edges.items() for lo, hi in pairwise((0, *ends))]
    moments, states = path(windows)
    size = 1 << len(windows)
    durations = np.bincount(states, np.diff(np.minimum(moments, duration), append=duration), size)
    counts = np.bincount(states[np.searchsorted(moments, times[child]) - 1], minlength=size)
    seen = counts > 0
    return counts[seen] @ np.log(counts[seen] / durations[seen]) - size * math.log(duration)
