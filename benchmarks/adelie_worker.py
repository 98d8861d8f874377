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

import adelie
import numpy as np

from benchmarks.autoregression_cases import TOLERANCE, violation

# Pairs of `tol` and `irls_tol`, from the fastest to the slowest.
SETTINGS = list(
    itertools.product([1e-7, 1e-8, 1e-9, 1e-10, 1e-12, 1e-14, 1e-16], [1e-5, 1e-6, 1e-7])
)
SETTINGS += [(1e-16, 1e-9), (1e-18, 1e-12)]

data = np.load(sys.argv[1])
design, penalties = np.asfortranarray(data["design"]), data["penalties"]
responses = np.ascontiguousarray(data["counts"][1:].T, float)
matrix = adelie.matrix.dense(design, method="naive")


def solve(node: int, setting: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    state = adelie.grpnet(
        matrix,
        adelie.glm.poisson(responses[node]),
        lmda_path=penalties,
        tol=setting[0],
        irls_tol=setting[1],
        early_exit=False,
        progress_bar=False,
    )
    return state.betas.toarray(), state.intercepts


def check(node: int, setting: tuple[float, float]) -> float:
    return violation(design, responses[node], penalties, *solve(node, setting))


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
    weights, bias = (np.stack(part, axis=1) for part in zip(*found, strict=True))
    np.savez(sys.argv[1], seconds=np.median(seconds), weights=weights, bias=bias)


if __name__ == "__main__":
    main()
