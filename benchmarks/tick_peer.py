"""Fit one of tick's Hawkes learners. This runs in tick's own environment, without jgem.

Usage: python -m benchmarks.tick_peer LOG.npz LEARNER THREADS. It prints its findings as JSON.
"""

import json
import sys
from itertools import pairwise

import numpy as np
from tick.hawkes import HawkesADM4, HawkesExpKern

from benchmarks.timing import measure


def main(path: str, name: str, threads: str) -> None:
    """Time a fit with tick's default settings, given the true time scale."""
    log = np.load(path)
    times, codes, sequences = log["times"], log["codes"], log["sequences"]
    bounds = np.searchsorted(sequences, np.arange(len(log["ends"]) + 1))
    trains = [
        [times[lo:hi][codes[lo:hi] == label] for label in range(log["labels"])]
        for lo, hi in pairwise(bounds)
    ]
    decay = 1 / float(log["horizon"])

    def fit() -> np.ndarray:
        if name == "HawkesADM4":
            learner = HawkesADM4(decay, n_threads=int(threads))
            learner.fit(trains, end_times=log["ends"])
        else:
            learner = HawkesExpKern(decay)
            # The learner has no option for threads, but the model that it wraps has.
            learner._model_obj.n_threads = int(threads)
            learner.fit(trains)
        return learner.adjacency

    weights, figures = measure(fit, compiles=False)
    print(json.dumps(figures | {"weights": weights.tolist()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
