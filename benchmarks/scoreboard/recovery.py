"""Edges and intervals on random networks, with self-loops left out."""

from collections.abc import Iterator

import numpy as np

from benchmarks.effects import NETWORKS
from benchmarks.networks import f1
from benchmarks.scoreboard.learners import (
    Settings,
    covers,
    directed_edges,
    leading_window,
    linked_pairs,
    timed_fit,
)
from benchmarks.scoreboard.wording import share

NAMES = tuple(NETWORKS)


def measure(name: str, learner: str, settings: Settings) -> Iterator[str]:
    """Means over the seeds. The false discovery rate is the mean share of edges that are false."""
    scores, covered = [], []
    for seed in settings.seeds:
        network = NETWORKS[name](seed)
        fit, seconds = timed_fit(learner, network.events)
        edges, truth = directed_edges(fit), network.truth
        hits = edges.keys() & truth
        scores.append(
            (
                f1(edges, truth),
                f1(edges.keys() | linked_pairs(fit), truth),
                len(hits) / len(truth),
                len(edges.keys() - truth) / max(len(edges), 1),
                seconds,
            )
        )
        covered += [
            covers(edges[pair], network.mean_effect(pair, *leading_window(edges[pair])))
            for pair in hits
        ]
    mean_f1, with_links, recall, false_rate, seconds = np.mean(scores, axis=0)
    yield (
        f"F1 {mean_f1:.3f} (least {np.min(scores, axis=0)[0]:.3f})  with links {with_links:.3f}  "
        f"recall {recall:.2f}  false discovery rate {false_rate:.1%}  "
        f"intervals cover {share(covered)}  {seconds:.1f} s a fit"
    )
