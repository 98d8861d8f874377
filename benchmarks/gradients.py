"""The cost of one gradient of a learned model's likelihood, from the log and from its statistics.

Usage: python -m benchmarks.gradients DATA_FOLDER [--set NAME] [--model FILE]

The gradients are compiled and warm, in 32 bits unless the log's ticks need 64.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jgem
from benchmarks import datasets


def timed(work: Callable[[], Any], calls: int) -> tuple[Any, str]:
    """The result, and the median time of some calls after a first."""
    result, seconds = jax.block_until_ready(work()), []
    for _ in range(calls):
        began = np.array([time.perf_counter(), time.process_time()])
        jax.block_until_ready(work())
        seconds.append([time.perf_counter(), time.process_time()] - began)
    wall, cpu = 1000 * np.median(seconds, axis=0)
    return result, f"{wall:,.1f} ms ({cpu:,.1f} ms of CPU)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--set", default="simulated-cortex")
    parser.add_argument("--model", help="a saved log-linear model of that set, to skip learning")
    options = parser.parse_args()
    events = datasets.load(options.folder, options.set).events
    model = jgem.load(options.model) if options.model else jgem.learn(events).model
    print(f"{events}, {model.structure.used.sum()} windows")

    stats, cost = timed(lambda: jgem.loglinear.statistics(model, events), 1)
    rows, cells = np.count_nonzero(stats.exposures), stats.cells.rows.size
    print(f"Reduction to {rows:,} rows in {cells:,} cells: {cost}")
    exact = jgem.log_likelihood(model, events)
    print(f"Log-likelihood {exact:,.3f}, off by {jgem.log_likelihood(model, stats) - exact:.1e}")

    gradient = jax.jit(jax.grad(jgem.log_likelihood))
    with jax.enable_x64(events.wide):
        quick, cost = timed(lambda: gradient(model, stats), 30)
        print(f"Gradient from the statistics: {cost}")
        slow, cost = timed(lambda: gradient(model, events), 1)
        print(f"Gradient from the log: {cost}")
    quick, slow = (np.asarray(slopes.weights) for slopes in (quick, slow))
    print(f"They differ by {abs(quick - slow).max():.1e}; the largest is {abs(slow).max():.1e}")


if __name__ == "__main__":
    main()
