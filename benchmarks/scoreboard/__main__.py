"""Score the learners, with their defaults, on public data and on logs whose truth is known.

A line is printed as each result arrives. The first fit of a run includes compilation, so name one
part, one set and one learner to time a cold start. docs/choosing.md says where each set is
published, and how DATA is laid out.
"""

import argparse
import sys
import time
import traceback
from collections.abc import Sequence
from pathlib import Path

import jax

from benchmarks.scoreboard import confounding, graphs, intervals, prediction, recovery
from benchmarks.scoreboard.learners import LEARNERS, Settings

# Each part has the `NAMES` of its rows, and `measure(name, learner, settings)`, which yields lines.
PARTS = {
    "graphs": graphs,
    "prediction": prediction,
    "confounded": confounding,
    "effects": intervals,
    "networks": recovery,
}


def print_row(part: str, name: str, learner: str, settings: Settings) -> bool:
    """Print one row's results, and say whether it ran. A failure does not stop the other rows."""
    heading = f"{part:<10} {name:<25} {learner:<9}"
    began = time.perf_counter()
    try:
        for line in PARTS[part].measure(name, learner, settings):
            print(heading, line, flush=True)
    except Exception as error:
        traceback.print_exc(limit=-3)
        seconds = time.perf_counter() - began
        print(heading, f"FAILED after {seconds:.1f} s: {error!r}", flush=True)
        return False
    return True


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """Read the command line, and refuse what would measure nothing."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scoreboard", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with a folder for each set")
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=LEARNERS)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--only", nargs="+", metavar="NAME", help="the sets or kinds to run")
    parser.add_argument("--seeds", type=int, default=40, help="how many logs of each kind")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument(
        "--shuffles", type=int, default=0, help="more graphs, with the sequences in a new order"
    )
    options = parser.parse_args(arguments)
    if options.seeds < 1 or options.first_seed < 0:
        parser.error("--seeds must be at least 1, and --first-seed at least 0")
    known = dict.fromkeys(name for part in options.parts for name in PARTS[part].NAMES)
    if unknown := [name for name in options.only or () if name not in known]:
        parser.error(f"these parts have no {', '.join(unknown)}; choose from {', '.join(known)}")
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    """Print every chosen row. The exit status is 1 if any failed to run."""
    options = parse(arguments)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    settings = Settings(options.data, seeds, options.shuffles)
    print(f"JAX {jax.__version__} on {jax.default_backend()}, seeds {seeds[0]} to {seeds[-1]}")
    ran = [
        print_row(part, name, learner, settings)
        for part in options.parts
        for name in PARTS[part].NAMES
        if not options.only or name in options.only
        for learner in options.learners
    ]
    return 0 if all(ran) else 1


if __name__ == "__main__":
    sys.exit(main())
