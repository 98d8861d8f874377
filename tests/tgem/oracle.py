"""The paper's definitions, slowly and plainly, in exact fractions. It shares no code with jgem.

A stream is a list of sequences `(start, end, [(time, label), ...])`. A label's timescales are a
mapping from parent to the upper ends of its windows.
"""

import math
from fractions import Fraction
from itertools import pairwise


def windows_of(timescales):
    return [(p, lo, hi) for p in sorted(timescales) for lo, hi in pairwise([0, *timescales[p]])]


def state_at(time, events, windows, threshold):
    state = 0
    for parent, lo, hi in windows:
        count = sum(label == parent and lo < time - when <= hi for when, label in events)
        state = state * (threshold + 1) + min(count, threshold)
    return state


def statistics(stream, child, timescales, threshold):
    windows = windows_of(timescales)
    counts = [0] * (threshold + 1) ** len(windows)
    durations = [Fraction(0)] * len(counts)
    for start, end, events in stream:
        for time, label in events:
            if label == child and time > start:
                counts[state_at(time, events, windows, threshold)] += 1
        changes = {
            t + lag for t, label in events for p, *lags in windows if p == label for lag in lags
        }
        for left, right in pairwise(sorted({start, end, *(t for t in changes if start < t < end)})):
            durations[state_at(right, events, windows, threshold)] += right - left
    return counts, durations


def score(stream, child, timescales, threshold, horizon):
    counts, durations = statistics(stream, child, timescales, threshold)
    fit = sum(n * math.log(n / d) - n for n, d in zip(counts, durations, strict=True) if n)
    return fit - len(counts) * math.log(sum(durations) / horizon)


def refinements(ends, horizon, clock=None):
    """The timescales that one add, split or extend leads to."""
    if not ends:
        return [(horizon,)]
    middles = [Fraction(lo + hi) / 2 for lo, hi in pairwise([0, *ends])]
    splits = [tuple(sorted([*ends, m])) for m in middles if clock is None or m % clock == 0]
    return [*splits, (*ends, 2 * ends[-1])]


def is_recursive(ends, horizon):
    """Whether some run of operators reaches a timescale from nothing."""
    return not ends or bool(coarsenings(ends, horizon))


def coarsenings(ends, horizon):
    """The recursive timescales from which one operator leads to this one."""
    shorter = [ends[:i] + ends[i + 1 :] for i in range(len(ends))]
    return [s for s in shorter if ends in refinements(s, horizon) and is_recursive(s, horizon)]


def climb(stream, child, timescales, threshold, horizon, moves):
    best = score(stream, child, timescales, threshold, horizon)
    while True:
        winner = None
        for parent, ends in moves(timescales):
            candidate = {p: e for p, e in (timescales | {parent: ends}).items() if e}
            value = score(stream, child, candidate, threshold, horizon)
            if value > best + 1e-9:
                best, winner = value, candidate
        if winner is None:
            return timescales
        timescales = winner


def search(stream, labels, threshold, horizon, clock=None):
    """Each label's best refinement while one gains, then its best coarsening."""

    def forward(timescales):
        parents = [p for p in labels if p not in timescales] + sorted(timescales)
        return [(p, e) for p in parents for e in refinements(timescales.get(p, ()), horizon, clock)]

    def backward(timescales):
        return [(p, e) for p in sorted(timescales) for e in coarsenings(timescales[p], horizon)]

    found = {}
    for child in labels:
        grown = climb(stream, child, {}, threshold, horizon, forward)
        found[child] = climb(stream, child, grown, threshold, horizon, backward)
    return found
