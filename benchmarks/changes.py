"""How often `jgem.changes` is wrong, and how near `jgem.what_if` comes to the truth.

python -m benchmarks.changes [--runs N] [--data FOLDER] [STUDY ...]
"""

import argparse
from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np

import jgem
from benchmarks import datasets
from benchmarks.cascades import Cascades
from benchmarks.thinning import Effect, Rate, spike_case
from jgem import loglinear
from jgem._events.split import take

GRAPH = loglinear.structure({"B": {"A": [1]}, "C": {"B": [0.5, 2]}, "D": {"A": [2], "D": [0.5]}})


def network(strength: float = 1) -> loglinear.Model:
    """Four labels. A multiplies B's rate by 4 times `strength`."""
    weights = {
        "B": {"A": [np.log(4 * strength)]},
        "C": {"B": [1.2, 0.6]},
        "D": {"A": [-1.0], "D": [0.8]},
    }
    return loglinear.model(GRAPH, dict.fromkeys("ABCD", 0.2), weights)


def networks(seed: int, strength: float) -> list[jgem.Events]:
    """Two logs of about 3,000 events."""
    models = network(), network(strength)
    return [jgem.simulate(2 * seed + side, one, 2500) for side, one in enumerate(models)]


def trials(seed: int, strength: float) -> list[jgem.Events]:
    """Twice 40 trials of 4 s. A stimulus lifts two neurons from 5 Hz to 15, or to 40 Hz.

    A multiplies B's rate by 3 for 10 ms, and in the second log by 3 times `strength`.
    """
    rng, logs = np.random.default_rng(seed), []
    for peak, ratio in ((15, 3), (40, 3 * strength)):
        shape = partial(lambda low, times: np.where(abs(times - 2) < 0.5, 1, low), 5 / peak)
        rates = dict.fromkeys("AB", Rate(peak, shape))
        logs.append(spike_case(rng, rates, 4, Effect(0, 0.01, ratio), trials=40).events)
    return logs


def halves(events: jgem.Events, seed: int) -> list[jgem.Events]:
    """Random halves of a log's sequences."""
    order = np.random.default_rng(seed).permutation(events.ends.size)
    return [take(events, np.sort(half)) for half in np.array_split(order, 2)]


def hawkes_periods(seed: int) -> list[jgem.Events]:
    """The two halves in time of a Hawkes process on devices, with a hidden drive."""
    events = Cascades.draw(seed, 0.6, 0.15).events()
    middle = (events.times.min() + events.times.max()) / 2
    return [jgem.between(events, end=middle), jgem.between(events, start=middle)]


PAIRS: dict[str, Callable[[int], list[jgem.Events]]] = {
    "same": partial(networks, strength=1),
    "halved": partial(networks, strength=0.5),
    "stimulus": partial(trials, strength=1),
    "stimulus-halved": partial(trials, strength=0.5),
    "hawkes-periods": hawkes_periods,
}


def count_alarms(name: str, draw: Callable, runs: int, model: jgem.Fit | None = None) -> None:
    """Print how many pairs of logs had any change, and which changes those were."""
    results = [jgem.changes(*draw(seed), model=model, progress=False) for seed in range(runs)]
    found = Counter((one.parent, one.child) for result in results for one in result)
    p_values = np.array([one.p_value for result in results for one in result.tested])
    print(
        f"{name}: a change in {sum(map(bool, results))} of {runs} pairs; "
        f"{np.mean(p_values < 0.05):.1%} of {p_values.size} p-values are below 0.05; "
        f"{found.most_common(6)}",
        flush=True,
    )


def check_what_if(runs: int) -> None:
    """Remove A from a learned model, and compare with the true model in which A never occurs."""
    graph = loglinear.structure({"C": {"B": [0.5, 2]}, "D": {"D": [0.5]}})
    truth = loglinear.model(
        graph, dict.fromkeys("BCD", 0.2), {"C": {"B": [1.2, 0.6]}, "D": {"D": [0.8]}}
    )
    logs = jgem.simulate_many(0, truth, 200, 2000)
    counts = np.array([np.bincount(log.codes, minlength=3) for log in logs])
    learned = [jgem.learn(jgem.simulate(seed, network(), 20_000)) for seed in range(min(runs, 5))]
    for name, models in (("the true model", [network()]), ("learned models", learned)):
        found = [jgem.what_if(1, model, 200, without="A") for model in models]
        errors = [one.expected[1:] / counts.mean(axis=0) - 1 for one in found]
        covered = [(one.lower[1:] <= counts) & (counts <= one.upper[1:]) for one in found]
        print(
            f"what-if, from {name}: means are off by at most {np.abs(errors).max():.1%}; "
            f"95% intervals cover {np.mean(covered):.1%}"
        )


def main() -> None:
    """Run the studies that are named, or all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=[*PAIRS, "what-if", "wireless"])
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--data", help="the folder of public data, for the wireless alarms")
    options = parser.parse_args()
    for name in options.studies:
        if name == "what-if":
            check_what_if(options.runs)
        elif name != "wireless":
            count_alarms(name, PAIRS[name], options.runs)
        elif options.data:
            # Any two halves pool to the whole log, so its graph is learned once.
            events = datasets.load(options.data, "wireless-alarms").events
            count_alarms(name, partial(halves, events), options.runs, jgem.learn(events))


if __name__ == "__main__":
    main()
