"""Fit one of tick's Hawkes learners. This runs in tick's own environment, without jgem.

Usage: python tick_peer.py LOG.npz LEARNER THREADS. It prints the time, memory and weights as JSON.
"""

import json
import resource
import sys
import time
from itertools import pairwise

import numpy as np
from tick.hawkes import HawkesADM4, HawkesExpKern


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
    began = time.perf_counter()
    if name == "HawkesExpKern":
        learner = HawkesExpKern(decay)
        # The learner has no option for threads, but the model that it wraps has.
        learner._model_obj.n_threads = int(threads)
        learner.fit(trains)
    else:
        learner = HawkesADM4(decay, n_threads=int(threads))
        learner.fit(trains, end_times=log["ends"])
    seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps({"seconds": seconds, "peak": peak, "weights": learner.adjacency.tolist()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
