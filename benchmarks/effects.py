"""Logs whose effects are known: single pairs, and random networks of several shapes."""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import jgem
from benchmarks.cascades import Cascades
from benchmarks.thinning import Case, Effect, Pair, Rate, spike_case

EXACT_LAG = 40  # in ticks
_MEAN_RATE = 0.5  # of the average label in a network
Wiring = dict[tuple[int, int], list[Effect]]


@dataclass(frozen=True)
class Network:
    """A log, its true edges, and `mean_effect(pair, lo, hi)`, the true log ratio over some lags."""

    events: jgem.Events
    truth: set[Pair]
    mean_effect: Callable[[Pair, float, float], float]


def stepped_trials(seed: int, ratio: float) -> Case:
    """Two neurons step from 5 to 40 Hz halfway through 100 trials of 2 s. A acts for 10 ms."""
    rates = dict.fromkeys("AB", Rate(40, lambda times: np.where(times < 1, 5 / 40, 1)))
    return spike_case(np.random.default_rng(seed), rates, 2, Effect(0, 0.01, ratio), trials=100)


def exact_lag(seed: int) -> Case:
    """25 events of A, far apart, each followed by a B exactly 40 ticks later."""
    parents = np.random.default_rng(seed).integers(5000, 15_000, 25).cumsum()
    trains = {"A": parents, "B": parents + EXACT_LAG}
    events = jgem.from_lists(trains, start=0, end=int(parents[-1]) + 10_000)
    return Case(events, Effect(EXACT_LAG - 1, EXACT_LAG, math.inf))


def weak_pair(seed: int) -> Case:
    """Two neurons at 5 Hz for 200 s. A multiplies B's rate by 1.3 for 20 ms."""
    rates = dict.fromkeys("AB", Rate(5))
    return spike_case(np.random.default_rng(seed), rates, 200, Effect(0, 0.02, 1.3))


def strong_wiring(rng: np.random.Generator, labels: int, octaves: int = 0) -> Wiring:
    """Two parents a label, mixed signs, ratios of 2.5 to 4, and two windows on 40% of edges.

    The horizons are spread over a factor of `2 ** octaves` around 1.
    """
    wiring = {}
    for pair in _random_pairs(rng, labels, parents=2):
        horizon = 2.0 ** int(rng.integers(octaves + 1) - octaves // 2)
        two = [[0, horizon / 2, horizon], [0, horizon, 2 * horizon]][rng.integers(2)]
        ends = two if rng.random() < 0.4 else [0, horizon]
        wiring[pair] = [
            Effect(ends[place], ends[place + 1], _signed_ratio(rng, 2.5, 4))
            for place in range(len(ends) - 1)
        ]
    return wiring


def mutual_wiring(rng: np.random.Generator, labels: int) -> Wiring:
    """Pairs that excite each other over different windows, and one other parent for each label.

    One way acts at once. The other lasts four times as long, or begins when the first has ended.
    """
    wiring = {
        pair: [Effect(0, 1, _signed_ratio(rng, 2.5, 4))]
        for pair in _random_pairs(rng, labels, parents=1)
    }
    for first, second in rng.permutation(labels).reshape(-1, 2).tolist():
        short = float(rng.choice([0.125, 0.25]))
        wiring[first, second] = [Effect(0, short, rng.uniform(2.5, 4))]
        wiring[second, first] = [
            Effect(short * int(rng.integers(2)), 4 * short, rng.uniform(2.5, 4))
        ]
    return wiring


def weak_wiring(rng: np.random.Generator, labels: int) -> Wiring:
    """Two parents a label, with effects near the limit of detection at 2,000 events a label."""
    pairs = _random_pairs(rng, labels, parents=2)
    return {pair: [Effect(0, 0.25, _signed_ratio(rng, 1.3, 1.6))] for pair in pairs}


def multiplicative(
    seed: int,
    wire: Callable[[np.random.Generator, int], Wiring],
    labels: int = 10,
    size: int = 20_000,
    zipf: bool = False,
) -> Network:
    """A network whose windows multiply rates. The labels' counts are even, or follow Zipf's law."""
    rng = np.random.default_rng(seed)
    wiring = wire(rng, labels)
    targets = 1 / np.arange(1, labels + 1) if zipf else np.ones(labels)
    targets *= _MEAN_RATE / targets.mean()
    # Each resting rate is set so that the label would meet its target if its parents were Poisson.
    resting = targets.copy()
    for (parent, child), effects in wiring.items():
        for lo, hi, ratio in effects:
            resting[child] /= 1 + (ratio - 1) * -math.expm1(-targets[parent] * (hi - lo))
    times, codes = _simulate(rng, resting.tolist(), wiring, size)
    named = {(str(parent), str(child)): effects for (parent, child), effects in wiring.items()}

    def mean_effect(pair: Pair, lo: float, hi: float) -> float:
        return sum(effect.mean_over(lo, hi) for effect in named[pair])

    return Network(jgem.from_arrays(times, codes, start=0), set(named), mean_effect)


def additive(seed: int, driven: float, density: float) -> Network:
    """A Hawkes process on devices, which no jgem model fits exactly."""
    drawn = Cascades.draw(seed, driven, density)
    return Network(drawn.events(), drawn.edges(), drawn.mean_effect)


def _random_pairs(rng: np.random.Generator, labels: int, parents: int) -> list[tuple[int, int]]:
    return [
        (parent, child)
        for child in range(labels)
        for parent in rng.choice(np.delete(np.arange(labels), child), parents, False).tolist()
    ]


def _signed_ratio(rng: np.random.Generator, least: float, most: float) -> float:
    return rng.uniform(least, most) ** int(rng.choice([-1, 1]))


def _simulate(
    rng: np.random.Generator, resting: list[float], wiring: Wiring, size: int
) -> tuple[list[float], list[int]]:
    """Draw exactly, by Gillespie's method, with a heap of the times when windows open and close."""
    windows = [(*pair, *effect) for pair, effects in wiring.items() for effect in effects]
    outgoing: list[list[tuple[int, float, float]]] = [[] for _ in resting]
    for window, (parent, _, lo, hi, _) in enumerate(windows):
        outgoing[parent].append((window, lo, hi))
    rates, occupants = list(resting), [0] * len(windows)
    changes = [(math.inf, 0, 0)]
    now, times, codes = 0.0, [], []
    draws = zip(rng.exponential(size=size).tolist(), rng.random(size).tolist(), strict=True)
    for hazard, pick in draws:
        total = sum(rates)
        while now + hazard / total > changes[0][0]:
            when, window, step = heapq.heappop(changes)
            hazard, now = hazard - (when - now) * total, when
            occupants[window] += step
            # A rate moves only when a window gains its first event or loses its last.
            if occupants[window] == (step > 0):
                _, child, _, _, ratio = windows[window]
                rates[child] *= ratio**step
                total = sum(rates)
        now += hazard / total
        label, left = 0, pick * total - rates[0]
        while left > 0 and label < len(rates) - 1:
            label += 1
            left -= rates[label]
        times.append(now)
        codes.append(label)
        for window, lo, hi in outgoing[label]:
            heapq.heappush(changes, (now + lo, window, 1))
            heapq.heappush(changes, (now + hi, window, -1))
    return times, codes


PAIRS: dict[str, Callable[[int], Case]] = {
    "stepped-half": partial(stepped_trials, ratio=0.5),
    "stepped-double": partial(stepped_trials, ratio=2),
    "exact-lag": exact_lag,
    "weak-pair": weak_pair,
}
NETWORKS: dict[str, Callable[[int], Network]] = {
    "one-scale": partial(multiplicative, wire=strong_wiring),
    "spread-scales": partial(multiplicative, wire=partial(strong_wiring, octaves=4)),
    "zipf": partial(multiplicative, wire=strong_wiring, zipf=True),
    "mutual": partial(multiplicative, wire=mutual_wiring),
    "weak-edges": partial(multiplicative, wire=weak_wiring),
    "large": partial(
        multiplicative, wire=partial(strong_wiring, octaves=6), labels=20, size=200_000
    ),
    "hawkes": partial(additive, driven=0, density=0.15),
    "hawkes-hidden-drive": partial(additive, driven=0.6, density=0.15),
    "hawkes-hidden-drive-dense": partial(additive, driven=0.6, density=0.3),
}
