"""Run a learner by name, and read what it found."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jgem
from benchmarks.thinning import Pair

LEARNERS = ("loglinear", "tgem", "par")


@dataclass(frozen=True)
class Settings:
    """The folder of public data, the seeds of generated logs, and how often to reorder a set."""

    data: Path
    seeds: range
    shuffles: int = 0


def timed_fit(learner: str, events: jgem.Events, **options: Any) -> tuple[jgem.Fit, float]:
    """Learn a model, in so many seconds on the clock."""
    began = time.perf_counter()
    fit = getattr(jgem, learner).learn(events, progress=False, **options)
    return fit, time.perf_counter() - began


def directed_edges(fit: jgem.Fit) -> dict[Pair, jgem.Edge]:
    """The edges between different labels, strongest first, by `(parent, child)` as text."""
    edges = [edge for edge in jgem.edges(fit) if edge.parent != edge.child]
    return {(str(edge.parent), str(edge.child)): edge for edge in edges}


def linked_pairs(fit: jgem.Fit) -> set[Pair]:
    """Each link, in both directions."""
    pairs = {(str(link.labels[0]), str(link.labels[1])) for link in jgem.links(fit)}
    return pairs | {(second, first) for first, second in pairs}


def leading_window(edge: jgem.Edge) -> tuple[float, float]:
    """The lags to which an edge's `effect` and `interval` belong."""
    return edge.windows[edge.effects.index(edge.effect)]


def covers(edge: jgem.Edge, true_effect: float) -> bool:
    """Whether an edge's interval holds a log rate ratio."""
    return edge.interval is not None and edge.interval[0] <= true_effect <= edge.interval[1]
