"""Time `par.fit` and `par.path` beside adelie, at the same KKT violation.

    python -m venv .venv-adelie && .venv-adelie/bin/pip install adelie
    python -m benchmarks.autoregression .venv-adelie/bin/python

adelie pins NumPy 1, hence its own environment. jgem is timed from the counts to NumPy results, and
adelie from the finished design. Both use every core. Warm times are medians of up to seven runs.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from benchmarks.autoregression_cases import CASES, TOLERANCE, Case, penalties, simulate, violation
from jgem import par

COLUMNS = ["Case", "Fit", "jgem, first", "jgem", "adelie", "Ratio"]
COLUMNS += ["KKT, jgem", "KKT, adelie", "Weights differ"]


class Run(NamedTuple):
    seconds: float
    weights: np.ndarray  # [penalty, child, parent]
    bias: np.ndarray


def run_jgem(case: Case, counts: np.ndarray, strengths: np.ndarray) -> tuple[float, Run]:
    """The time of the first call, which compiles, and the warm run."""
    seconds: list[float] = []
    while len(seconds) < 8 and sum(seconds[1:]) < 3:
        began = time.perf_counter()
        model = par.path(counts, strengths, case.decay, case.clip, TOLERANCE).model
        seconds.append(time.perf_counter() - began)
    return seconds[0], Run(float(np.median(seconds[1:])), model.weights, model.bias)


def run_adelie(python: str, setting: list[float] | None, **problem: np.ndarray) -> tuple[list, Run]:
    """adelie's tolerances, which are searched for unless given, and its warm run."""
    single = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    single["OMP_PROC_BIND"] = "FALSE"  # or importing adelie pins all its processes to one core
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "problem.npz"
        np.savez(file, **problem)

        def call(argument: str) -> bytes:
            command = [python, "-m", "benchmarks.adelie_worker", str(file), argument]
            return subprocess.check_output(command, env=os.environ | single)

        setting = setting or json.loads(call("tune"))
        call(json.dumps(setting))
        with np.load(file) as found:
            return setting, Run(float(found["seconds"]), found["weights"], found["bias"])


def worst_violation(
    counts: np.ndarray, design: np.ndarray, strengths: np.ndarray, run: Run
) -> float:
    return max(
        violation(design, counts[1:, node], strengths, run.weights[:, node], run.bias[:, node])
        for node in range(counts.shape[1])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python", help="the interpreter of an environment that has adelie")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--settings", type=Path, help="a JSON file that keeps adelie's tolerances")
    options = parser.parse_args()
    saved = options.settings and options.settings.exists()
    settings = json.loads(options.settings.read_text()) if saved else {}

    print(f"jgem on {jax.devices()[0].device_kind}, adelie on {os.cpu_count()} cores")
    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * len(COLUMNS) + "|")
    for name in options.cases:
        counts, design, _ = simulate(CASES[name], options.seed)
        for kind, strengths in penalties(counts, design).items():
            cell = f"{name} {kind} {options.seed}"
            first, ours = run_jgem(CASES[name], counts, strengths)
            settings[cell], theirs = run_adelie(
                options.python,
                settings.get(cell),
                counts=counts,
                design=design,
                penalties=strengths,
            )
            cells = [
                *(f"{seconds:.3g} s" for seconds in (first, ours.seconds, theirs.seconds)),
                f"{theirs.seconds / ours.seconds:.1f}x",
                *(
                    f"{worst_violation(counts, design, strengths, run):.0e}"
                    for run in (ours, theirs)
                ),
                f"{np.abs(ours.weights - theirs.weights).max():.0e}",
            ]
            print("| " + " | ".join([name, kind, *cells]) + " |", flush=True)
            if options.settings:
                options.settings.write_text(json.dumps(settings))


if __name__ == "__main__":
    main()
