"""Time tick's Hawkes simulator. This runs in tick's own environment, without jgem.

Usage: python tick_simulation.py LABELS EVENTS STREAMS. It prints the most events a second.
"""

import sys
import time

import numpy as np
from tick.hawkes import SimuHawkesExpKernels

RATE, WEIGHT, PARENTS = 0.5, 0.2, 2


def main(labels: int, events: int, streams: int) -> None:
    """Two parents a label, as in jgem's networks. Building the simulators is not timed."""
    random = np.random.default_rng(0)
    weights = np.zeros((labels, labels))
    for row in weights:
        row[random.choice(labels, PARENTS, replace=False)] = WEIGHT
    options = {
        "baseline": np.full(labels, RATE * (1 - PARENTS * WEIGHT)),
        "end_time": events / (RATE * labels),
        "verbose": False,
    }
    paces = []
    for _ in range(3):
        runs = [SimuHawkesExpKernels(weights, 1.0, seed=seed, **options) for seed in range(streams)]
        began = time.perf_counter()
        for run in runs:
            run.simulate()
        paces.append(sum(run.n_total_jumps for run in runs) / (time.perf_counter() - began))
    print(max(paces))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
