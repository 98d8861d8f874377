"""Directed edges on public data against the known graph, with self-loops left out."""

from collections.abc import Iterator

import numpy as np

import jgem
from benchmarks import datasets
from benchmarks.networks import f1
from benchmarks.scoreboard.learners import Settings, directed_edges, linked_pairs, timed_fit
from benchmarks.thinning import Pair

NAMES = datasets.WITH_TRUTH
PUBLISHED = {
    "wireless-alarms": "Topological Hawkes 0.577",
    "microwave-alarms": "CausalNET 0.488",
    "simulated-cortex": "GLMCC 0.80",
}


def measure(name: str, learner: str, settings: Settings) -> Iterator[str]:
    """Learn from the whole log, and then again for each new order of its devices."""
    dataset = datasets.load(settings.data, name)
    fit, seconds = timed_fit(learner, dataset.events, **dataset.options)
    published = f"  (published F1: {PUBLISHED[name]})" if name in PUBLISHED else ""
    yield f"{graph_scores(fit, dataset.truth)}  {seconds:.1f} s{published}"
    if name in datasets.SHARED_WINDOW and len(dataset.events.sequences) > 1:
        for seed in range(settings.shuffles):
            fit, seconds = timed_fit(learner, shuffled(dataset.events, seed), **dataset.options)
            yield f"{graph_scores(fit, dataset.truth)}  {seconds:.1f} s  (shuffle {seed})"


def graph_scores(fit: jgem.Fit, truth: set[Pair]) -> str:
    """Precision, recall and F1 of the edges, and F1 with each link counted both ways too."""
    found = set(directed_edges(fit))
    hits = len(found & truth)
    return (
        f"edges {len(found):>3}  true {hits:>3}  precision {hits / max(len(found), 1):.2f}  "
        f"recall {hits / len(truth):.2f}  F1 {f1(found, truth):.3f}  "
        f"with links {f1(found | linked_pairs(fit), truth):.3f}"
    )


def shuffled(events: jgem.Events, seed: int) -> jgem.Events:
    """The same sequences in another order, so that a learner's control times fall elsewhere."""
    names = np.random.default_rng(seed).permutation(len(events.sequences))[events.sequence_codes]
    labels = np.array(events.labels)[events.codes]
    return jgem.from_arrays(events.times, labels, names, start="first", end="last")
