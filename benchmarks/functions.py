"""Time every public function and command, cold and warm, at three sizes.

Usage: python -m benchmarks.functions [--sizes small usual large] [--only REGEX] [--seed N]

A function is cold when nothing has been compiled, and warm on the best of the calls that follow.
A command is a new process: cold with JAX's compilation cache empty, and warm with it full.
"""

import argparse
import inspect
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax

import jgem
from benchmarks.function_cases import Case, Workload, cases
from benchmarks.simulation import timed

SIZES = {"small": (5, 1_000), "usual": (20, 100_000), "large": (20, 1_000_000)}  # labels, events
_LONG = 0.5  # seconds: a call that takes longer is timed warm only once


def time_function(case: Case) -> list[float]:
    """The seconds cold and warm, and those of the plain version if there is one."""
    calls = case.prepare()
    jax.clear_caches()
    seconds = timed(calls[0], 1)
    for call in calls:
        [first] = timed(call, 1)
        seconds.append(min([first, *timed(call, 2 * (first < _LONG))]))
    return seconds


def time_command(arguments: list[object]) -> list[float]:
    """The seconds cold and warm, start-up included."""
    command = [sys.executable, "-m", "jgem", *map(str, arguments)]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {
            "JAX_COMPILATION_CACHE_DIR": cache,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        run = partial(subprocess.run, command, check=True, capture_output=True, env=environment)
        return timed(run, 2)


def rows(work: Workload, only: str) -> Iterator[tuple[str, list[float]]]:
    """The name and the seconds of each function and command that matches."""
    for case in cases(work):
        if re.search(only, case.name):
            yield case.name, time_function(case)
    commands = {
        "demo": list,
        "learn": lambda: [work.csv],
        "learn --model loglinear": lambda: [work.csv],
        "learn --model par": lambda: [work.csv],
        "show": lambda: [work.saved("tgem")],
        "score": lambda: [work.saved("tgem"), work.csv],
        "simulate": lambda: [work.saved("tgem"), "--duration", work.duration],
    }
    for words, arguments in commands.items():
        if re.search(only, f"jgem {words}"):
            yield f"jgem {words}", time_command([*words.split(), *arguments()])


def public_functions() -> set[str]:
    """The names that the table should have."""
    modules = {"": jgem} | {
        f"{name}.": module
        for name in jgem.__all__
        if inspect.ismodule(module := getattr(jgem, name))
    }
    return {
        prefix + name
        for prefix, module in modules.items()
        for name in module.__all__
        if callable(member := getattr(module, name)) and not inspect.isclass(member)
    }


def main(sizes: list[str], only: str, seed: int) -> None:
    """Print a Markdown table, with each row's progress on standard error."""
    table: dict[str, list[str]] = {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            for name, seconds in rows(Workload(*SIZES[size], seed, Path(folder)), only):
                cells = [f"{1000 * value:,.{int(value < 0.01)}f}" for value in seconds]
                table.setdefault(name, []).append(" / ".join(cells))
                print(size, name, *cells, file=sys.stderr)
    print(f"JAX {jax.__version__} on {jax.default_backend()}. Milliseconds: cold / warm / plain.\n")
    header = [f"{SIZES[size][0]} labels, {SIZES[size][1]:,} events" for size in sizes]
    for cells in (["Function", *header], ["---"] * (1 + len(sizes))):
        print("|", " | ".join(cells), "|")
    for name, cells in table.items():
        print("|", " | ".join([f"`{name}`", *cells]), "|")
    if not only and (missing := public_functions() - {name.split()[0] for name in table}):
        print("\nNot timed:", ", ".join(sorted(missing)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--only", default="", help="time only the names that match this pattern")
    parser.add_argument("--seed", type=int, default=0)
    os.environ.setdefault("MPLBACKEND", "Agg")
    main(**vars(parser.parse_args()))
