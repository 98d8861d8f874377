"""How often `tgem.learn` is right, with no options, on logs whose truth is known.

python -m benchmarks.accuracy [--seed N] [--runs N] [STUDY ...]
"""

import argparse
import math
from collections.abc import Callable, Iterator

import numpy as np

import jgem
from benchmarks.networks import pairs_of
from jgem import tgem

Seeds = range
Rows = Iterator[tuple[str, str]]


def learned_pairs(events: jgem.Events) -> set[tuple[str, str]]:
    """The edges that `learn` finds."""
    return pairs_of(tgem.learn(events, progress=False))


def balance(seeds: Seeds) -> Rows:
    """The paper's Example 3, in which adding the true edge gains nothing."""
    graph = tgem.structure({"B": {"A": [1, 2]}})
    truth = tgem.model(graph, {"A": math.log(4), "B": [[6, 2], [9, 1]]})
    logs = [jgem.simulate(seed, truth, 300) for seed in seeds]
    for name, learner in {"learn": tgem.learn, "search": tgem.search}.items():
        right = sum(pairs_of(learner(events)) == {("A", "B")} for events in logs)
        yield f"Example 3 at t* = 300: `{name}` finds just A → B", f"{right} of {len(seeds)} runs"


def independent(seeds: Seeds) -> Rows:
    """Five Poisson labels. The coarse clock steps once an event, and so ties over a third."""
    for size in (1000, 100_000):
        for clock, record in {"continuous": np.asarray, "coarse clock": np.ceil}.items():
            alarms = 0
            for random in map(np.random.default_rng, seeds):
                times, labels = record(random.uniform(0, size, size)), random.integers(5, size=size)
                alarms += bool(learned_pairs(jgem.from_arrays(times, labels)))
            name = f"Any edge among 5 independent labels: {size:,} events, {clock}"
            yield name, f"{alarms} of {len(seeds)} runs"


STUDIES: dict[str, Callable[[Seeds], Rows]] = {
    study.__name__: study for study in (balance, independent)
}


def main() -> None:
    """Print a table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=", ".join(STUDIES))
    parser.add_argument("--seed", type=int, default=1000, help="the first")
    parser.add_argument("--runs", type=int, default=200, help="how many logs of each kind")
    options = parser.parse_args()
    print("| Study | Result |\n|---|---|")
    for name in options.studies or STUDIES:
        for row in STUDIES[name](range(options.seed, options.seed + options.runs)):
            print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
