"""Effects and their intervals, on inputs whose right answer is known."""

from collections.abc import Iterator

import jgem
from benchmarks import datasets
from benchmarks.effects import EXACT_LAG, PAIRS
from benchmarks.scoreboard.learners import (
    Settings,
    covers,
    directed_edges,
    leading_window,
    timed_fit,
)
from benchmarks.scoreboard.wording import median_ratio, ratio, share
from benchmarks.thinning import CHILD, PARENT, Case

NAMES = (*PAIRS, "wireless-alarms", "lathe-hydraulic")
_WIRELESS_PAIR, _WIRELESS_LAG = ("7", "6"), 7


def measure(name: str, learner: str, settings: Settings) -> Iterator[str]:
    """The lines of one input."""
    if name == "wireless-alarms":
        yield _wireless_intervals(learner, datasets.load(settings.data, name))
    elif name == "lathe-hydraulic":
        fit, seconds = timed_fit(learner, datasets.load(settings.data, name).events)
        yield f"a fit with {len(directed_edges(fit))} edges  {seconds:.1f} s"
    else:
        cases = [PAIRS[name](seed) for seed in settings.seeds]
        fits = [timed_fit(learner, case.events)[0] for case in cases]
        yield _empty_windows(fits) if name == "exact-lag" else _coverage(cases, fits)
        # A binned model has no structure of windows to refit.
        if name.startswith("stepped") and learner != "par":
            refits = [
                jgem.loglinear.fit(fit.model.structure, case.events)
                for case, fit in zip(cases, fits, strict=True)
            ]
            yield f"{_coverage(cases, refits)}  (refit by loglinear.fit)"


def _coverage(cases: list[Case], fits: list[jgem.Fit]) -> str:
    """How often the edge is found, and then how often its sign and its interval are right."""
    edges = [directed_edges(fit).get((PARENT, CHILD)) for fit in fits]
    found = [(case, edge) for case, edge in zip(cases, edges, strict=True) if edge]
    signed = [edge.effect * case.log_ratio > 0 for case, edge in found]
    covered = [covers(edge, case.effect.mean_over(*leading_window(edge))) for case, edge in found]
    return (
        f"found {share([edge is not None for edge in edges])}  right sign {share(signed)}  "
        f"median {median_ratio([edge.effect for _, edge in found])} "
        f"for {ratio(cases[0].log_ratio)}  intervals cover {share(covered)}"
    )


def _empty_windows(fits: list[jgem.Fit]) -> str:
    """How often the exact lag is called excitation, and how often a window that holds no event."""
    at_lag, empty = [], []
    for fit in fits:
        edge = directed_edges(fit).get((PARENT, CHILD))
        windows = zip(edge.windows, edge.effects, strict=True) if edge else ()
        holds_lag = [lo < EXACT_LAG <= hi for (lo, hi), effect in windows if effect > 0]
        at_lag.append(any(holds_lag))
        empty.append(not all(holds_lag))
    return f"excites at lag {EXACT_LAG} {share(at_lag)}  excites in an empty window {share(empty)}"


def _wireless_intervals(learner: str, dataset: datasets.Dataset) -> str:
    """Whether one window's interval from the whole log overlaps that from its first 80%."""
    intervals, parts = [], []
    for part, events in {"whole": dataset.events, "first 80%": dataset.train}.items():
        edge = directed_edges(timed_fit(learner, events)[0]).get(_WIRELESS_PAIR)
        windows = zip(edge.windows, edge.effects, edge.intervals, strict=True) if edge else ()
        for (lo, hi), effect, (low, high) in windows:
            if lo < _WIRELESS_LAG <= hi:
                intervals.append((low, high))
                parts.append(
                    f"{part} ({lo:g}, {hi:g}] {ratio(effect)} ({ratio(low)} to {ratio(high)})"
                )
                break
        else:
            parts.append(f"{part} has no such window")
    if len(intervals) == 2:
        lows, highs = zip(*intervals, strict=True)
        parts.append("they overlap" if max(lows) <= min(highs) else "they do NOT overlap")
    return f"{' -> '.join(_WIRELESS_PAIR)} at {_WIRELESS_LAG} s: {'; '.join(parts)}"
