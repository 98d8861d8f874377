"""Learn random networks in which every label has many parents, beside tick.

Usage: python -m benchmarks.many_parents [--tick PYTHON] [--learners NAME ...] [--seed N]
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

import jgem
from benchmarks.networks import HORIZON, draw, f1, pairs_of
from jgem import loglinear

LEARNERS = ("HawkesExpKern", "HawkesADM4")
_RATE = 0.5  # of a label, roughly, in events a base horizon


def dense_network(labels: int, parents: int, seed: int) -> loglinear.Model:
    """Mixed signs, rate ratios of 1.5 to 2.5, and four in ten edges with two windows."""
    rng = np.random.default_rng(seed)
    shapes = [[HORIZON], [HORIZON / 2, HORIZON], [HORIZON, 2 * HORIZON]]
    timescales, weights, rates = {}, {}, {}
    for child in range(labels):
        chosen = rng.choice(np.delete(np.arange(labels), child), parents, replace=False).tolist()
        timescales[child] = {parent: shapes[rng.choice(3, p=[0.6, 0.2, 0.2])] for parent in chosen}
        weights[child] = {
            parent: np.log(rng.uniform(1.5, 2.5, len(ends))) * rng.choice([-1, 1], len(ends))
            for parent, ends in timescales[child].items()
        }
        on = 1 - np.exp(-_RATE * HORIZON)  # about the share of time that a window is on
        ratios = np.exp(np.concatenate(list(weights[child].values())))
        rates[child] = _RATE / np.prod(1 - on + on * ratios)
    return loglinear.model(loglinear.structure(timescales, range(labels)), rates, weights)


def run_tick(python: str, learner: str, events: jgem.Events) -> tuple[float, np.ndarray]:
    """tick's time on all cores, and its weights as `[child, parent]`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.npz")
        log = {"times": events.times, "codes": events.codes, "sequences": events.sequence_codes}
        np.savez(path, **log, ends=[events.duration], labels=len(events.labels), horizon=HORIZON)
        command = [python, "-m", "benchmarks.tick_peer", path, learner, str(os.cpu_count())]
        result = json.loads(subprocess.check_output(command).splitlines()[-1])
    return result["warm"], np.array(result["weights"])


def best_f1(weights: np.ndarray, true: set[tuple[str, str]]) -> float:
    """The F1 of the largest weights, with the threshold that suits the truth best."""
    children, parents = np.unravel_index(np.argsort(-np.abs(weights), axis=None), weights.shape)
    hits = np.cumsum([(str(p), str(c)) in true for p, c in zip(parents, children, strict=True)])
    return float(np.max(2 * hits / (np.arange(1, hits.size + 1) + len(true))))


def main(
    labels: int, parents: int, events: int, seed: int, tick: str | None, learners: list[str]
) -> None:
    """Print the time and F1 of each learner."""
    truth = dense_network(labels, parents, seed)
    log, true = draw(truth, events, seed), pairs_of(truth)
    print(f"JAX {jax.__version__} on {jax.default_backend()}: {log}, {len(true)} edges")
    for run in ("first call", "second call"):
        began = time.perf_counter()
        fit = loglinear.learn(log)
        seconds = time.perf_counter() - began
        print(f"loglinear.learn, {run}: {seconds:.1f} s, F1 {f1(pairs_of(fit), true):.3f}")
    for learner in learners if tick else ():
        seconds, weights = run_tick(tick, learner, log)
        print(f"tick's {learner}: {seconds:.1f} s, F1 {best_f1(weights, true):.3f} at best")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", type=int, default=50)
    parser.add_argument("--parents", type=int, default=8)
    parser.add_argument("--events", type=int, default=500_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tick", help="the Python of an environment that has tick")
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=LEARNERS)
    main(**vars(parser.parse_args()))
