"""Held-out log-likelihood on public data, in nats an event."""

from collections.abc import Iterator

import jgem
from benchmarks import datasets
from benchmarks.scoreboard.learners import Settings, timed_fit

NAMES = datasets.NAMES
# These are quoted as they stand. The rest are quoted as a gain over constant rates.
ABSOLUTE = ("taxi", "mathoverflow")
PUBLISHED = {"taxi": "S2P2 0.522, NHP 0.514, Transformer Hawkes 0.372, RMTPP 0.346"}


def measure(name: str, learner: str, settings: Settings) -> Iterator[str]:
    """Learn from the training part, and score the test part."""
    dataset = datasets.load(settings.data, name)
    fit, seconds = timed_fit(learner, dataset.train, **dataset.options)
    score = jgem.score(fit, dataset.test)
    result = (
        f"nats an event {score.per_event:.3f}" if name in ABSOLUTE else f"gain {score.gain:.3f}"
    )
    published = f"  (published: {PUBLISHED[name]})" if name in PUBLISHED else ""
    yield f"{result}  on {score.counts.sum():,} events  {seconds:.1f} s{published}"
