"""Which edges survive when half of the log is left out."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import jax
import numpy as np

from jgem import loglinear
from jgem._display import Table, Tabular, counted
from jgem._errors import InputError
from jgem._events.events import Events, Label
from jgem._events.gaps import blanked
from jgem._events.split import block_bounds, take
from jgem._host import on_all_cores
from jgem._model import Edge, Fit
from jgem._progress import track
from jgem._pytree import Array
from jgem._verbs.inputs import as_count, as_events, as_key

_PARTS = 16  # sequences are cut into blocks of at most this share of the observed time
_MOST_RESAMPLES = 10_000


class StableEdge(NamedTuple):
    """An edge that at least one resample has.

    Attributes:
        parent: The label whose past matters.
        child: The label whose rate it moves.
        share: The share of the resamples that have the edge.
        effect: Its median log rate ratio in those.
        lowest: The least such effect.
        highest: The greatest.
    """

    parent: Label
    child: Label
    share: float
    effect: float
    lowest: float
    highest: float


@dataclass(frozen=True, repr=False, eq=False)
class Stability(Tabular):
    """How often each edge was found. It prints as a table.

    Attributes:
        edges: The edges, the most often found first.
        resamples: How many halves of the log were fitted.
        parts: How many sequences or blocks of time the halves were drawn from.
    """

    edges: tuple[StableEdge, ...]
    resamples: int
    parts: int

    @property
    def shares(self) -> dict[tuple[Label, Label], float]:
        """The share of the resamples that have each `(parent, child)`."""
        return {(edge.parent, edge.child): edge.share for edge in self.edges}

    def table(self) -> Table:
        """A row for each edge."""
        title = (
            f"{counted(len(self.edges), 'edge')} in {counted(self.resamples, 'fit')}, "
            f"each to half of {self.parts:,} sequences or blocks of time"
        )
        rows = [(str(parent), str(child), *numbers) for parent, child, *numbers in self.edges]
        return Table(StableEdge._fields, rows, title)


def stability(
    events: Events,
    learn: Callable[[Events], Fit] | None = None,
    *,
    resamples: int = 20,
    key: Array | int = 0,
    progress: bool = True,
) -> Stability:
    """Learn the graph again on random halves of the log, and count how often each edge appears.

    Halves are made of whole sequences, after long ones are cut into blocks of time. The other
    half stays as history. They come in complementary pairs, so an edge that rests on one episode
    is in at most half. Nothing is drawn twice, for a repeated coincidence would pass for evidence.
    A half in which a pair is only a link does not count for its edge.

    Args:
        events: The log.
        learn: Any function from a log to a fit. By default `loglinear.learn`.
        resamples: How many halves to fit.
        key: A JAX random key, or an integer seed.
        progress: Whether to show a progress bar if the work is long.

    Example:
        >>> import jgem
        >>> graph = jgem.tgem.structure({"B": {"A": [1]}})
        >>> truth = jgem.tgem.model(graph, {"A": 0.2, "B": [0.1, 2]})
        >>> stability(jgem.simulate(0, truth, 3000), resamples=4).shares["A", "B"]
        1.0
    """
    events, resamples = as_events(events), as_count(resamples, "resamples", _MOST_RESAMPLES)
    learner = learn or functools.partial(loglinear.learn, progress=False)
    sequences, starts, ends = block_bounds(events, _PARTS)
    parts = np.flatnonzero(ends > starts)
    if parts.size < 2:
        raise InputError("the log is too short to be cut into halves")
    rng = np.random.default_rng(np.asarray(jax.random.bits(as_key(key), (4,), np.uint32)))
    halves = [
        np.sort(half)
        for _ in range(-(-resamples // 2))
        for half in np.array_split(rng.permutation(parts), 2)
    ]

    def edges_of(half: np.ndarray) -> list[Edge]:
        sample = blanked(events, np.delete(starts, half), np.delete(ends, half))
        if events.topology is None:
            sample = take(sample, np.unique(sequences[half]))
        return learner(sample).model.edges() if sample.scored.any() else []

    found = track(on_all_cores(edges_of, halves[:resamples]), resamples, "Resampling", progress)
    return Stability(_tally(list(found)), resamples, parts.size)


def _tally(found: Sequence[list[Edge]]) -> tuple[StableEdge, ...]:
    effects = defaultdict(list)
    for edges in found:
        # A pair may have an edge from each source, and the strongest speaks for it.
        ranked = sorted(edges, key=lambda edge: edge.strength)
        for pair, effect in {(edge.parent, edge.child): edge.effect for edge in ranked}.items():
            effects[pair].append(effect)
    stable = (
        StableEdge(*pair, len(seen) / len(found), median(seen), min(seen), max(seen))
        for pair, seen in effects.items()
    )
    return tuple(sorted(stable, key=lambda edge: (-edge.share, -abs(edge.effect))))
