"""Time adelie for `benchmarks.autoregression`. It runs in adelie's own environment.

The nodes are split over single-threaded processes, one a core. adelie gets the finished design, and
the loosest of its tolerances that meets the KKT bound. Neither choice is timed.
"""

import itertools
import json
import multiprocessing
import os
import sys
import time
from typing import Any

import adelie
import numpy as np

from benchmarks.autoregression_cases import TOLERANCE, violation

# Pairs of `tol` and `irls_tol`, from the fastest to the slowest.
SETTINGS = list(itertools.product(10.0 ** -np.r_[5:13, 14, 16], [1e-5, 1e-6, 1e-7]))
SETTINGS += [(1e-16, 1e-9), (1e-18, 1e-12)]

data = np.load(sys.argv[1])
design, penalties = np.asfortranarray(data["design"]), data["penalties"]
responses = np.ascontiguousarray(data["counts"][1:].T, float)
matrix = adelie.matrix.dense(design, method="naive")


def solve(node: int, setting: tuple[float, float]) -> tuple[Any, np.ndarray]:
    """The weights, as a sparse matrix, and the biases."""
    state = adelie.grpnet(
        matrix,
        adelie.glm.poisson(responses[node]),
        lmda_path=penalties,
        tol=setting[0],
        irls_tol=setting[1],
        early_exit=False,
        progress_bar=False,
    )
    return state.betas, state.intercepts


def check(node: int, setting: tuple[float, float]) -> float:
    weights, bias = solve(node, setting)
    return violation(design, responses[node], penalties, weights.toarray(), bias)


def main() -> None:
    cores, nodes = os.cpu_count() or 1, range(len(responses))
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        if sys.argv[2] == "tune":
            batches = np.array_split(nodes, max(len(nodes) // (4 * cores), 1))
            for setting in SETTINGS:
                tasks = ([(node, setting) for node in batch] for batch in batches)
                if all(max(pool.starmap(check, task)) <= TOLERANCE for task in tasks):
                    break
            print(json.dumps(setting))
            return
        tasks, seconds = [(node, json.loads(sys.argv[2])) for node in nodes], []
        pool.starmap(solve, tasks[: 4 * cores], chunksize=1)
        while len(seconds) < 7 and sum(seconds) < 3:
            began = time.perf_counter()
            found = pool.starmap(solve, tasks)
            seconds.append(time.perf_counter() - began)
    weights = np.stack([sparse.toarray() for sparse, _ in found], axis=1)
    bias = np.stack([bias for _, bias in found], axis=1)
    np.savez(sys.argv[1], seconds=np.median(seconds), weights=weights, bias=bias)


if __name__ == "__main__":
    main()
