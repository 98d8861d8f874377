"""How often `attribute` is right on cascades with known causes, and what it and `monitor` cost.

python -m benchmarks.causes accuracy
python -m benchmarks.causes speed
python -m benchmarks.causes monitor MODEL DATA_FOLDER NAME
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np

import jgem
from benchmarks import datasets
from jgem._events.split import end_times

_BINS, _LEAST_IN_BIN = 10, 400  # a bin's share of right answers has a standard error below 0.025
_FADED = 20  # mean delays, beyond which the true posterior ignores an event


class Case(NamedTuple):
    """A Hawkes process on a ring of devices."""

    labels: int
    crowding: float  # events without a parent on one device in a typical delay
    fixed_delays: bool = False  # uniform between half and one and a half times the mean
    linked: bool = False  # whether half of the edges cross to the neighbours


CASES = {
    "quiet": Case(10, 0.05),
    "busy": Case(10, 0.5),
    "crowded": Case(20, 3),
    "delayed": Case(10, 0.5, fixed_delays=True),
    "linked": Case(10, 0.2, linked=True),
}


@dataclass(frozen=True)
class Truth:
    """A log, with its process and each event's parent. Matrices are by parent and then child."""

    case: Case
    events: jgem.Events
    parents: np.ndarray
    offspring: np.ndarray
    delays: np.ndarray
    crosses: np.ndarray
    base: float

    def likeliest(self) -> np.ndarray:
        """The true model's answers, from its own kernels and none of jgem's."""
        events, devices = self.events, self.events.ends.size
        order = np.argsort(events.times, kind="stable")
        times, codes, places = (
            events.times[order],
            events.codes[order],
            events.sequence_codes[order],
        )
        best, answers = np.full(order.size, self.base), np.full(order.size, -1)
        for back in range(1, order.size):
            lags, pairs = times[back:] - times[:-back], (codes[:-back], codes[back:])
            if lags.min() > _FADED * self.delays.max():
                break
            apart, mean = (places[back:] - places[:-back]) % devices, self.delays[pairs]
            reach = np.where(self.crosses[pairs], np.isin(apart, (1, devices - 1)) / 2, apart == 0)
            shape = abs(lags / mean - 1) < 0.5 if self.case.fixed_delays else np.exp(-lags / mean)
            rates = self.offspring[pairs] * reach * shape / mean * (lags > 0)
            better = np.flatnonzero(rates > best[back:])
            best[back + better], answers[order[back + better]] = rates[better], order[better]
        return answers


def draw(case: Case, size: int, seed: int) -> Truth:
    """About `size` events, generation by generation. Each label has two children, and cycles."""
    rng, labels, devices = np.random.default_rng(seed), case.labels, 8 if case.linked else 1
    offspring = np.zeros((labels, labels))
    for parent in range(labels):
        children = rng.choice(np.delete(np.arange(labels), parent), 2, replace=False)
        offspring[parent, children] = 0.6 * rng.dirichlet([4, 4])
    delays = 10 ** rng.uniform(-0.5, 0.5, offspring.shape)
    crosses = (rng.random(offspring.shape) < 0.5) & case.linked
    count = int(0.4 * size)
    duration = count / devices / case.crowding
    times, codes = rng.uniform(0, duration, count), rng.integers(labels, size=count)
    places, parents = rng.integers(devices, size=count), np.full(count, -1)
    generations, before = [], 0
    while times.size:
        generations.append((times, codes, places, parents))
        born = rng.poisson(offspring[codes]).ravel()
        rows, children = np.divmod(np.repeat(np.arange(born.size), born), labels)
        pairs, shape = (codes[rows], children), rows.size
        waits = rng.uniform(0.5, 1.5, shape) if case.fixed_delays else rng.exponential(size=shape)
        moved = (places[rows] + crosses[pairs] * rng.choice([-1, 1], shape)) % devices
        later = times[rows] + waits * delays[pairs]
        parents, before, seen = before + rows, before + times.size, later < duration
        times, codes, places, parents = later[seen], children[seen], moved[seen], parents[seen]
    times, codes, places, parents = map(np.concatenate, zip(*generations, strict=True))
    events = jgem.from_arrays(times, codes, places, start=0, end=duration)
    if case.linked:
        events = jgem.with_topology(events, [(at, (at + 1) % devices) for at in range(devices)])
    # Events that share a tick are sorted by label.
    order = np.lexsort((codes, np.rint(times / events.tick), places))
    parents = np.append(np.argsort(order), -1)[parents[order]]
    return Truth(case, events, parents, offspring, delays, crosses, case.crowding / labels)


def calibration(probabilities: np.ndarray, right: np.ndarray) -> tuple[float, float]:
    """How far probabilities miss the share of right answers: on average, and in the worst bin."""
    bins = np.minimum(probabilities * _BINS, _BINS - 1).astype(int)
    sizes, misses = np.bincount(bins), abs(np.bincount(bins, probabilities - right))
    full = sizes >= _LEAST_IN_BIN
    return misses.sum() / sizes.sum(), (misses[full] / sizes[full]).max()


def accuracy(names: list[str], seeds: int, settings: jgem.Settings) -> None:
    """Learn, attribute, and compare with the true model."""
    print("| Case | Seed | Right | True model | Ratio | Mean miss | Worst bin |")
    for name in names or CASES:
        for seed in range(seeds):
            truth = draw(CASES[name], 30_000, seed)
            fit = jgem.learn(truth.events, settings=settings, progress=False)
            causes = jgem.attribute(fit, truth.events)
            right, best = causes.parents == truth.parents, truth.likeliest() == truth.parents
            figures = right.mean(), best.mean(), right.mean() / best.mean()
            figures += calibration(causes.probabilities, right)
            print("", name, seed, *(f"{one:.3f}" for one in figures), "", sep=" | ", flush=True)


def speed() -> None:
    """The CPU time of a second call on a million events."""

    def timed(work: Callable[[], Any]) -> tuple[Any, float]:
        work()
        began = time.process_time()
        return work(), time.process_time() - began

    events = draw(Case(20, 0.5), 1_000_000, 0).events
    fit, learning = timed(lambda: jgem.learn(events, progress=False))
    _, attributing = timed(lambda: repr(jgem.attribute(fit, events)))
    print(f"{len(events):,} events: learn {learning:.1f} CPU s, attribute {attributing:.1f} CPU s")


def monitor(model: Any, events: jgem.Events, batches: int) -> None:
    """Score a log in batches and at once, and watch the size of the state."""
    cuts = np.quantile(events.times[events.scored], np.arange(1, batches) / batches)
    cuts = np.unique(events.times[np.abs(events.times - cuts[:, None]).argmin(axis=1)])
    state, found, sizes = jgem.monitor(model), [], []
    for start, end in pairwise([None, *cuts[cuts < end_times(events).max()], None]):
        state, scores = state.update(jgem.between(events, start, end))
        found.append(scores)
        sizes.append(sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(state.backlog)))
    places = {name: place for place, name in enumerate(events.sequence_names)}
    order = np.argsort([places[name] for one in found for name in one.sequences], kind="stable")
    parents, probabilities = (
        np.concatenate([getattr(one, name) for one in found])[order]
        for name in ("parents", "probabilities")
    )
    causes, total = jgem.attribute(model, events), jgem.score(model, events).total
    others = np.count_nonzero(np.append(np.argsort(order), -1)[parents] != causes.parents)
    print(f"{len(found)} batches, {len(events):,} events, {others} with another parent")
    print(f"probabilities differ by {abs(probabilities - causes.probabilities).max():.1e}")
    print(f"log-likelihood differs by {sum(one.log_likelihood for one in found) / total - 1:.1e}")
    print("most bytes of history, by quarter:", *(part.max() for part in np.array_split(sizes, 4)))


def main() -> None:
    """Run one of the measurements."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("accuracy", "speed", "monitor"))
    parser.add_argument("names", nargs="*", help="cases; or a saved model, a folder and a data set")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--window-price", type=float, default=jgem.Settings().window_price)
    parser.add_argument("--batches", type=int, default=40)
    options = parser.parse_args()
    if options.what == "accuracy":
        accuracy(options.names, options.seeds, jgem.Settings(window_price=options.window_price))
    elif options.what == "speed":
        speed()
    else:
        saved, folder, name = options.names
        monitor(jgem.load(saved), datasets.load(folder, name).events, options.batches)


if __name__ == "__main__":
    main()
