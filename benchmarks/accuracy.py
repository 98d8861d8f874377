"""How often `tgem.learn` is right, with no options, on logs whose truth is known.

python -m benchmarks.accuracy [--seed N] [--runs N] [STUDY ...]
"""

import argparse
import math
from collections.abc import Callable, Iterator

import numpy as np

import jgem
from benchmarks.networks import draw, f1, pairs_of, random_network
from jgem import tgem

DAY = 86_400
Seeds = range
Rows = Iterator[tuple[str, str]]


def learned_pairs(events: jgem.Events) -> set[tuple[str, str]]:
    """The edges that `learn` finds."""
    return pairs_of(tgem.learn(events, progress=False))


def networks(seeds: Seeds) -> Rows:
    """Random networks whose horizons are spread over a factor of 64."""
    scores = []
    for seed in seeds[::20]:
        truth = random_network(20, seed, octaves=6)
        scores.append(f1(learned_pairs(draw(truth, 200_000, seed)), pairs_of(truth)))
    summary = f"mean {np.mean(scores):.3f}, least {min(scores):.3f}, of {len(scores)} networks"
    yield "Edge F1 at 20 labels and 200,000 events", summary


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


def rhythm(seeds: Seeds) -> Rows:
    """Ten labels whose daily peak is five times the trough: 50,000 events over 60 days."""
    for planted in (set(), {("0", "1"), ("2", "3"), ("4", "5")}):
        found = [learned_pairs(rhythmic_log(seed, planted)) for seed in seeds[::10]]
        false = max(sum(parent != child for parent, child in pairs - planted) for pairs in found)
        summary = f"at most {false} false edges between labels, in {len(found)} runs"
        if planted:
            summary += f"; all planted ones in {sum(pairs >= planted for pairs in found)}"
        yield f"A shared daily rhythm, with {len(planted)} edges planted", summary


def rhythmic_log(seed: int, planted: set[tuple[str, str]]) -> jgem.Events:
    """Ten labels that share a daily rhythm, with some edges on top."""
    random, trains = np.random.default_rng(seed), {}
    for label in map(str, range(10)):
        times = random.uniform(0, 60 * DAY, 5000 * 5 // 3)
        trains[label] = times[
            random.uniform(0, 5, times.size) < 3 + 2 * np.sin(math.tau * times / DAY)
        ]
    for parent, child in sorted(planted):  # a tenth of a parent's events bring one within a minute
        echoes = trains[parent][::10]
        trains[child] = np.append(trains[child], echoes + random.uniform(0, 60, echoes.size))
    start = np.datetime64("2024-01-01")
    return jgem.from_lists({k: start + v.astype("timedelta64[s]") for k, v in trains.items()})


STUDIES: dict[str, Callable[[Seeds], Rows]] = {
    study.__name__: study for study in (networks, balance, independent, rhythm)
}


def main() -> None:
    """Print a table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=", ".join(STUDIES))
    parser.add_argument("--seed", type=int, default=1000, help="the first")
    parser.add_argument("--runs", type=int, default=200, help="the larger studies take fewer")
    options = parser.parse_args()
    print("| Study | Result |\n|---|---|")
    for name in options.studies or STUDIES:
        for row in STUDIES[name](range(options.seed, options.seed + options.runs)):
            print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
