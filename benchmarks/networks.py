"""Random networks with known edges, and logs drawn from them."""

import functools
from collections.abc import Iterable

import jax
import numpy as np

import jgem
from jgem import tgem

HORIZON = 1.0  # the base horizon, which peers are told
_RATE = 0.5  # of the average label, in events a base horizon


def random_network(
    labels: int, seed: int, *, octaves: int = 0, zipf: bool = False, bursty: bool = False
) -> tgem.Model:
    """Two parents a label, mixed signs, rate ratios of 2.5 to 4, two windows on 40% of edges.

    Args:
        labels: How many labels.
        seed: Chooses the network.
        octaves: Horizons are spread over a factor of `2 ** octaves` around the base horizon.
        zipf: Whether the labels' counts follow Zipf's law. If not, they are about even.
        bursty: Whether each label also keeps itself going, at 60 times a low resting rate.
    """
    rng = np.random.default_rng(seed)
    bases = 1 / np.arange(1, labels + 1) if zipf else np.ones(labels)
    bases *= _RATE / bases.mean() / (20 if bursty else 1)
    timescales, rates = {}, {}
    for child in range(labels):
        others = np.delete(np.arange(labels), child)
        edges, ratios = {}, {}
        for parent in rng.choice(others, 2, replace=False).tolist():
            horizon = HORIZON * 2.0 ** (rng.integers(octaves + 1) - octaves // 2)
            two = [[horizon / 2, horizon], [horizon, 2 * horizon]][rng.integers(2)]
            edges[parent] = two if rng.random() < 0.4 else [horizon]
            size = len(edges[parent])
            ratios[parent] = rng.uniform(2.5, 4, size) ** rng.choice([-1, 1], size)
        if bursty:
            edges[child], ratios[child] = [HORIZON], [60]
        factors = [[1, ratio] for parent in sorted(edges) for ratio in ratios[parent]]
        table = functools.reduce(np.multiply.outer, factors, np.array(bases[child]))
        # Bursts must end, so the rate within one is capped at a few events a window.
        timescales[child], rates[child] = edges, np.minimum(table, 3) if bursty else table
    graph = tgem.structure(timescales, range(labels))
    return tgem.model(graph, rates if bursty else _calibrated(graph, rates, bases))


def _calibrated(graph: tgem.Structure, rates: dict, targets: np.ndarray) -> dict:
    """Scale each label's table until its long-run rate is near its target."""
    for turn in range(8):
        pilot = jgem.simulate(jax.random.key(turn), tgem.model(graph, rates), 200 / _RATE)
        times = tgem.statistics(graph, pilot).durations / pilot.duration
        means = (times * tgem.model(graph, rates).rates).sum(axis=1)
        steps = np.sqrt(targets / means)  # half steps, or feedback makes them swing
        rates = {child: table * steps[child] for child, table in rates.items()}
    return rates


def duration_for(model: jgem.Model, events: int) -> float:
    """About how long a model takes to give this many events."""
    pilot = 20_000 / (_RATE * len(model.labels))
    return pilot * events / len(jgem.simulate(jax.random.key(0), model, pilot))


def draw(model: jgem.Model, events: int, seed: int, sequences: int = 1) -> jgem.Events:
    """A log of about this many events, in sequences of equal length."""
    duration = duration_for(model, events) / sequences
    parts = draw_streams(model, duration, seed, sequences)
    if sequences == 1:
        return parts[0]
    return jgem.from_arrays(
        np.concatenate([part.times for part in parts]),
        np.concatenate([part.codes for part in parts]),
        np.repeat(np.arange(sequences), list(map(len, parts))),
        start=0,
        end=duration,
    )


def draw_streams(model: jgem.Model, duration: float, seed: int, number: int) -> list[jgem.Events]:
    """Independent logs of one length."""
    keys = jax.random.split(jax.random.key(seed), number)
    return [jgem.simulate(key, model, duration) for key in keys]


def pairs_of(model: jgem.Model | jgem.Fit) -> set[tuple[str, str]]:
    """A model's edges as `(parent, child)`."""
    return {(str(edge.parent), str(edge.child)) for edge in jgem.edges(model)}


def f1(found: Iterable[tuple[str, str]], true: Iterable[tuple[str, str]]) -> float:
    """The harmonic mean of precision and recall over directed edges."""
    found, true = set(found), set(true)
    return 2 * len(found & true) / max(len(found) + len(true), 1)
