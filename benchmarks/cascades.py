"""Logs that no jgem model fits exactly: additive cascades on devices, under a hidden drive."""

from dataclasses import dataclass
from typing import Self

import numpy as np

import jgem
from benchmarks.thinning import Pair

LABELS, DEVICES, DURATION = 16, 30, 2e6
_ROOTS = 20_000  # events without a parent
_EPISODES, _EPISODE_LENGTH = 1500, 3000
_PROBES = 2000  # times at which the true rate is taken, for a mean effect


@dataclass(frozen=True)
class Cascades:
    """A Hawkes process with exponential delays of 3 to 300 s. It may have cycles.

    Attributes:
        offspring: The mean number of children of an event, by parent and child.
        delays: Their mean delay, likewise.
        roots: The mean number of events without a parent, by device and label.
        driven: The share of those that come in hidden episodes.
        openings: When each device's episodes begin.
        times: Each event's time, before it is rounded.
        codes: Each event's label.
        devices: Each event's device.
    """

    offspring: np.ndarray
    delays: np.ndarray
    roots: np.ndarray
    driven: float
    openings: np.ndarray
    times: np.ndarray
    codes: np.ndarray
    devices: np.ndarray

    @classmethod
    def draw(cls, seed: int, driven: float, density: float) -> Self:
        """Draw a network in which a share `density` of the pairs are edges, and its events."""
        rng = np.random.default_rng(seed)
        offspring = (rng.random((LABELS, LABELS)) < density) * rng.uniform(0.3, 1, (LABELS, LABELS))
        np.fill_diagonal(offspring, 0)
        offspring *= 0.6 / np.abs(np.linalg.eigvals(offspring)).max(initial=1)
        delays = 3 * 100 ** rng.random(offspring.shape)

        levels = rng.gamma(1, size=(DEVICES, LABELS)) * rng.gamma(2, size=LABELS)
        cells = rng.choice(levels.size, _ROOTS, p=levels.ravel() / levels.sum())
        devices, codes = np.divmod(cells, LABELS)
        openings = rng.uniform(0, DURATION, (DEVICES, _EPISODES // DEVICES))
        within = openings[devices, rng.integers(openings.shape[1], size=_ROOTS)]
        within += rng.exponential(_EPISODE_LENGTH, _ROOTS)
        times = np.where(rng.random(_ROOTS) < driven, within, rng.uniform(0, DURATION, _ROOTS))

        generations = []
        while times.size:
            generations.append((times, codes, devices))
            born = rng.poisson(offspring[codes]).ravel()
            parents, children = np.divmod(np.repeat(np.arange(born.size), born), LABELS)
            times = times[parents] + rng.exponential(delays[codes[parents], children])
            codes, devices = children, devices[parents]
        times, codes, devices = map(np.concatenate, zip(*generations, strict=True))
        seen = times < DURATION
        roots = _ROOTS * levels / levels.sum()
        return cls(
            offspring, delays, roots, driven, openings, times[seen], codes[seen], devices[seen]
        )

    def events(self) -> jgem.Events:
        """The log, stamped to the second."""
        stamps = np.ceil(self.times)
        return jgem.from_arrays(stamps, self.codes, self.devices, start=0, end=DURATION)

    def edges(self) -> set[Pair]:
        """The true edges."""
        return {(str(parent), str(child)) for parent, child in np.argwhere(self.offspring)}

    def mean_effect(self, pair: Pair, lo: float, hi: float) -> float:
        """The log rate ratio that an added effect amounts to over the lags (lo, hi].

        Over the time when the window holds a parent event, it compares the child's true rate with
        that rate less what those parent events add. It is a Monte Carlo estimate.
        """
        parent, child = map(int, pair)
        rng = np.random.default_rng(0)
        anchors = rng.choice(np.flatnonzero(self.codes == parent), _PROBES)
        # Whole-second lags in (lo, hi] stand for true lags that are half a second longer.
        lo, hi = lo + 0.5, hi + 0.5
        probes = self.times[anchors] + rng.uniform(lo, hi, _PROBES)
        with_parent = without_parent = 0.0
        for device in np.unique(self.devices[anchors]):
            at = probes[self.devices[anchors] == device, None]
            acting = (self.devices == device) & (self.offspring[self.codes, child] > 0)
            codes, lags = self.codes[acting], at - self.times[acting]
            added = self.offspring[codes, child] * _density(lags, self.delays[codes, child])
            inside = (codes == parent) & (lags > lo) & (lags <= hi)
            episodes = _density(at - self.openings[device], _EPISODE_LENGTH).mean(axis=1)
            roots = self.roots[device, child] * (
                (1 - self.driven) / DURATION + self.driven * episodes
            )
            # A time in the windows of several parent events is probed that many times as often.
            weights = 1 / np.maximum(inside.sum(axis=1), 1)
            with_parent += weights @ (roots + added.sum(axis=1))
            without_parent += weights @ (roots + added.sum(axis=1, where=~inside))
        return float(np.log(with_parent / without_parent))


def _density(lags: np.ndarray, mean: np.ndarray | float) -> np.ndarray:
    """The density of an exponential delay."""
    return (lags > 0) * np.exp(-np.abs(lags) / mean) / mean
