"""Logs whose truth is known, drawn with none of jgem's code, for the checks of its learner.

The learner compiles once for all logs of up to 22 labels and 32,768 events, so every log here is
of that size, and holds as many independent replicates as fit.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import jgem
from jgem import Edge, Events

LABELS = 22
WINDOW = 1.0  # every true effect acts on the lags (0, WINDOW]

Pair = tuple[Any, Any]  # a parent and a child


def poisson(rng: np.random.Generator, rate: float, duration: float) -> np.ndarray:
    """The sorted times of a Poisson process."""
    return np.sort(rng.uniform(0, duration, rng.poisson(rate * duration)))


def follows(times: np.ndarray, parent: np.ndarray) -> np.ndarray:
    """Whether the window before each time holds an event of the parent."""
    return np.searchsorted(parent, times) > np.searchsorted(parent, times - WINDOW)


def time_after(parent: np.ndarray, duration: float) -> float:
    """For how long the window holds an event of the parent."""
    return np.minimum(np.diff(parent, append=duration), WINDOW).sum()


def modulated(
    rng: np.random.Generator,
    rate: float,
    duration: float,
    parents: list[np.ndarray],
    effects: ArrayLike,
) -> np.ndarray:
    """A child whose log rate moves by each effect while it follows that parent, by thinning."""
    most = np.maximum(effects, 0).sum()
    offered = poisson(rng, rate * np.exp(most), duration)
    drive = np.dot(effects, [follows(offered, parent) for parent in parents])
    return offered[rng.random(offered.size) < np.exp(drive - most)]


def siblings(rng: np.random.Generator, rate: float, duration: float) -> list[np.ndarray]:
    """Two labels that a hidden cause sets off after random delays. Neither acts on the other."""
    causes, trains = poisson(rng, rate, duration), []
    for _ in range(2):
        times = np.repeat(causes, rng.poisson(1, causes.size))
        times += rng.exponential(WINDOW, times.size)
        trains.append(np.sort(np.append(times[times < duration], poisson(rng, rate, duration))))
    return trains


class Cascades(NamedTuple):
    """Events in the order of their times, with the position of each one's parent, or -1."""

    times: np.ndarray
    nodes: np.ndarray
    parents: np.ndarray


def cascades(
    rng: np.random.Generator, rates: np.ndarray, offspring: np.ndarray, duration: float
) -> Cascades:
    """A Hawkes process: an event sets off `offspring[its node, child]` others within the window."""
    nodes = np.repeat(np.arange(rates.size), rng.poisson(rates * duration))
    generations = [(rng.uniform(0, duration, nodes.size), nodes, np.full(nodes.size, -1))]
    older = 0
    while nodes.size:
        counts = rng.poisson(offspring[nodes])
        parents, nodes = (
            np.repeat(index.ravel(), counts.ravel()) for index in np.indices(counts.shape)
        )
        times = generations[-1][0][parents] + rng.uniform(0, WINDOW, nodes.size)
        generations.append((times, nodes, older + parents))
        older += len(counts)
    times, nodes, parents = map(np.concatenate, zip(*generations, strict=True))
    order = np.argsort(times)
    parents = np.where(parents < 0, -1, np.argsort(order)[parents])
    kept = order[times[order] < duration]
    return Cascades(times[kept], nodes[kept], parents[kept])


def random_network(rng: np.random.Generator, nodes: int, least: float, most: float) -> np.ndarray:
    """Offspring `[parent, child]` for two parents a node, with cycles but no pair both ways."""
    offspring = np.zeros((nodes, nodes))
    for child in range(nodes):
        steps = 1 + rng.choice((nodes - 1) // 2, 2, replace=False)
        offspring[child - steps, child] = rng.uniform(least, most, 2)
    return offspring


def pairs_of(offspring: np.ndarray) -> set[Pair]:
    """The edges of a network."""
    return {(parent, child) for parent, child in np.argwhere(offspring).tolist()}


def as_events(trains: Any, duration: float) -> Events:
    """A list of times for each of the labels 0, 1, 2, ...; or such a list for each sequence."""
    return jgem.from_lists(trains, start=0, end=duration)


def learn(events: Events, **options: Any) -> jgem.loglinear.Fit:
    """`jgem.learn`, without its progress bar."""
    return jgem.learn(events, progress=False, **options)


def edges(fit: Any) -> Mapping[Pair, Edge]:
    """A fit's edges between different labels."""
    return {(edge.parent, edge.child): edge for edge in jgem.edges(fit) if not edge.is_self_loop}
