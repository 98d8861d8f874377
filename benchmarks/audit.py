"""Does `jgem.audit` on one log predict what the learner does on new logs of the same kind?

    python -m benchmarks.audit [KIND ...] [--audits N] [--runs N] [--fdr Q] [--no-context] [--pair]

For each kind of `confounded.py`, a few logs without an edge are audited. Their false edges are set
against those in new logs. Then each audit's weakest ratio for A -> B goes to the generator, which
should give logs in which that edge is found 80% of the time.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import binomtest, sem

import jgem
from benchmarks import confounded
from benchmarks.thinning import CHILD, PARENT, Case, Effect, Pair

# Each generator, and the longest lag of its planted edge.
KINDS: dict[str, tuple[Callable[..., Case], float]] = {
    "outage": (confounded.outage, confounded.ALARM_EFFECT.hi),
    "polled-off-clock": (confounded.polled_off_clock, confounded.POLLED_EFFECT.hi),
    "mixed-clocks": (confounded.mixed_clocks, confounded.MINUTE_CLOCK_EFFECT.hi),
    "device-levels": (confounded.device_levels, confounded.DEVICE_EFFECT.hi),
    "office-hours": (partial(confounded.office_hours, dated=True), confounded.ALARM_EFFECT.hi),
    "rhythm-8hz": (confounded.rhythm, confounded.SPIKE_EFFECT.hi),
    "common-input": (confounded.common_input, confounded.SPIKE_EFFECT.hi),
    "slow-drift": (confounded.slow_drift, confounded.SPIKE_EFFECT.hi),
    "trial-onset": (confounded.trial_onset, confounded.SPIKE_EFFECT.hi),
}
_NEW = 1000  # the first seed of the new logs


def edges_of(case: Case, options: dict[str, Any]) -> set[Pair]:
    """The edges between different labels that the learner finds."""
    edges = jgem.edges(jgem.learn(case.events, progress=False, **options))
    return {(edge.parent, edge.child) for edge in edges if edge.parent != edge.child}


def measure(name: str, audits: int, runs: int, options: dict[str, Any], pair: bool) -> str:
    """One kind's predictions, beside what new logs give."""
    generator, lag = KINDS[name]

    def draw(seed: int, ratio: float | None = None) -> Case:
        return generator(np.random.default_rng(seed), ratio and Effect(0, lag, ratio))

    planting = {"windows": lag, "pairs": [(PARENT, CHILD)] if pair else None}
    results = [
        jgem.audit(draw(seed).events, key=seed, progress=False, **planting, **options)
        for seed in range(audits)
    ]
    false = [len(edges_of(draw(_NEW + run), options)) for run in range(runs)]
    predicted = np.mean([result.false_edges for result in results])
    line = (
        f"{name:15} false edges a log: predicted {predicted:.2f}, "
        f"measured {np.mean(false):.2f} ± {sem(false):.2f}"
    )
    ratios = [r.weakest[r.labels.index(PARENT), r.labels.index(CHILD), 0] for r in results]
    if not (ratios := [ratio for ratio in ratios if np.isfinite(ratio)]):
        return f"{line}  no audit gave a weakest ratio"
    found = sum(
        (PARENT, CHILD) in edges_of(draw(2 * _NEW + run, ratios[run % len(ratios)]), options)
        for run in range(runs)
    )
    low, high = binomtest(found, runs).proportion_ci()
    return (
        f"{line}  weakest ratios {', '.join(f'{ratio:.2f}' for ratio in ratios)}: "
        f"found {found} of {runs} ({low:.0%} to {high:.0%})"
    )


def main() -> None:
    """Print a line for each kind."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--audits", type=int, default=3)
    parser.add_argument("--runs", type=int, default=21)
    parser.add_argument("--fdr", type=float, default=0.05)
    parser.add_argument("--no-context", dest="context", action="store_false")
    parser.add_argument("--pair", action="store_true", help="plant only A -> B")
    given = parser.parse_args()
    for name in given.kinds or KINDS:
        options = {"fdr": given.fdr, "context": given.context}
        print(measure(name, given.audits, given.runs, options, given.pair), flush=True)


if __name__ == "__main__":
    main()
