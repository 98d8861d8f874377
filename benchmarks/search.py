"""Time structure search beside tick's learners and a NumPy search, on Linux.

    python -m venv .venv-tick && .venv-tick/bin/pip install tick numpydoc six
    python -m benchmarks.search --tick .venv-tick/bin/python [--data FOLDER] [WORKLOAD ...]

Each method runs in a new process. All but `learn` are told the base horizon, and tick's F1 is that
of the threshold on its weights that turns out best.
"""

import argparse
import csv
import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jgem
from benchmarks.networks import HORIZON, draw, f1, pairs_of, random_network

OURS = ["tgem.learn", "tgem.search"]
NUMPY = ["NumPy, plain", "NumPy, tuned"]
TICK = [f"{name}, {threads}" for name in ("HawkesExpKern", "HawkesADM4") for threads in (1, 2)]
EVERY = OURS + NUMPY + TICK


class Workload(NamedTuple):
    """A simulated log, and the methods that are timed on it."""

    labels: int
    events: int
    methods: list[str]
    sequences: int = 1
    options: tuple[tuple[str, Any], ...] = ()


WORKLOADS = {
    "5x10k": Workload(5, 10_000, EVERY),
    "20x200k": Workload(20, 200_000, EVERY),
    "100x1M": Workload(100, 1_000_000, EVERY),
    "spread": Workload(20, 200_000, EVERY, options=(("octaves", 6),)),
    "zipf": Workload(20, 200_000, EVERY, options=(("zipf", True),)),
    "bursty": Workload(20, 200_000, EVERY, options=(("bursty", True),)),
    "short": Workload(20, 200_000, OURS + TICK, sequences=2000),
    "20x100k": Workload(20, 100_000, OURS),
    "20x1M": Workload(20, 1_000_000, OURS),
    "20x10M": Workload(20, 10_000_000, OURS),
    "20x20M": Workload(20, 20_000_000, OURS),
    "250x1M": Workload(250, 1_000_000, OURS),
}
# The folders under --data, with a time scale that suits each.
REAL = {
    "wireless-alarms": 60.0,
    "microwave-alarms": 60.0,
    "simulated-cortex": 0.01,
    "recorded-spikes": 0.1,
}


class Problem(NamedTuple):
    """A log, with its true edges between labels if they are known."""

    events: jgem.Events
    horizon: float
    truth: set[tuple[str, str]] | None
    methods: list[str]


def make_problem(name: str, seed: int, data: Path | None) -> Problem:
    """Simulate a workload, or read a real log."""
    if name in WORKLOADS:
        labels, events, methods, sequences, options = WORKLOADS[name]
        truth = random_network(labels, seed, **dict(options))
        return Problem(draw(truth, events, seed, sequences), HORIZON, pairs_of(truth), methods)
    if data is None:
        raise SystemExit(f"{name} needs --data")
    file, pairs = data / name / "truth.csv", None
    if file.exists():
        rows = csv.DictReader(file.read_text().splitlines())
        pairs = {(row["parent"], row["child"]) for row in rows}
    return Problem(jgem.read_events(data / name / "events.csv.gz"), REAL[name], pairs, OURS + TICK)


def commands(problem: Problem, folder: Path, tick: str | None) -> Iterator[tuple[str, list[str]]]:
    """Write the log for each kind of worker, and give each method's command."""
    events, ours, theirs = problem.events, folder / "log.pickle", folder / "log.npz"
    ours.write_bytes(pickle.dumps((events, problem.horizon)))
    for method in problem.methods:
        if method not in TICK:
            yield method, [sys.executable, "-m", "benchmarks.search_worker", str(ours), method]
        elif tick:
            sequences = events.sequence_codes
            np.savez(
                theirs,
                times=np.maximum(events.times - events.origins[sequences], 0),
                codes=events.codes,
                sequences=sequences,
                ends=(events.ends - events.starts + 1) * events.tick,
                labels=len(events.labels),
                horizon=problem.horizon,
            )
            yield method, [tick, "-m", "benchmarks.tick_peer", str(theirs), *method.split(", ")]


def accuracy(problem: Problem, result: dict) -> str:
    """F1 on edges between labels."""
    if problem.truth is None:
        return ""
    if "weights" in result:
        names, weights = list(map(str, problem.events.labels)), np.abs(result["weights"])
        order = np.unravel_index(np.argsort(-weights, axis=None), weights.shape)
        ranked = [(names[p], names[c]) for c, p in zip(*order, strict=True) if p != c]
        guesses = [ranked[:size] for size in range(min(len(ranked), 10 * len(problem.truth)) + 1)]
    else:
        guesses = [[(parent, child) for parent, child, _ in result["edges"] if parent != child]]
    truth = {(parent, child) for parent, child in problem.truth if parent != child}
    return f"{max(f1(guess, truth) for guess in guesses):.3f}"


def run(name: str, problem: Problem, tick: str | None, limit: float) -> None:
    """Print a row for each method."""
    searched = None
    with tempfile.TemporaryDirectory() as folder:
        for method, command in commands(problem, Path(folder), tick):
            try:
                patience = None if method in OURS else limit
                done = subprocess.run(command, capture_output=True, check=True, timeout=patience)
            except subprocess.TimeoutExpired:
                print(f"| {name} | {method} | | over {limit:g} s | | | |", flush=True)
                continue
            except subprocess.CalledProcessError as error:
                cause = error.stderr.decode().strip().splitlines()[-1:]
                print(f"| {name} | {method} | | | | | failed: {cause} |", flush=True)
                continue
            result, remark = json.loads(done.stdout.splitlines()[-1]), ""
            if method == "tgem.search":
                searched = sorted(result["edges"])
            elif method in NUMPY and searched is not None:
                same = sorted(result["edges"]) == searched
                remark = "the structure of `search`" if same else "ANOTHER STRUCTURE"
            cells = [f"{result[when]:.3g} s" for when in ("cold", "warm")]
            cells += [f"{result['peak'] / 1e9:.2f} GB", accuracy(problem, result), remark]
            print("| " + " | ".join([name, method, *cells]) + " |", flush=True)


def main() -> None:
    """Run the chosen workloads; by default all, the real logs among them if there is a folder."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=", ".join([*WORKLOADS, *REAL]))
    parser.add_argument("--tick", help="the Python of an environment that has tick")
    parser.add_argument("--data", type=Path, help="the folder of the real logs")
    parser.add_argument("--methods", nargs="+", choices=EVERY, default=EVERY)
    parser.add_argument("--limit", type=float, default=300, help="seconds, for each peer")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, {os.cpu_count()} cores")
    print("| Workload | Method, threads | Cold | Warm | Peak | F1 | |\n" + "|---" * 7 + "|")
    for name in options.workloads or [*WORKLOADS, *(REAL if options.data else ())]:
        problem = make_problem(name, options.seed, options.data)
        methods = [method for method in problem.methods if method in options.methods]
        run(name, problem._replace(methods=methods), options.tick, options.limit)


if __name__ == "__main__":
    main()
