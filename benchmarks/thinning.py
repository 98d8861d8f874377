"""Draw Poisson trains by thinning, with or without one true edge. It is plain NumPy."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import jgem

PARENT, CHILD = "A", "B"
SPIKE_CLOCK = 1e-4  # in seconds
Pair = tuple[str, str]
Trains = dict[str, np.ndarray]


class Effect(NamedTuple):
    """The child's rate is `ratio` times as high while a parent event lies at a lag in (lo, hi]."""

    lo: float
    hi: float
    ratio: float

    def mean_over(self, lo: float, hi: float) -> float:
        """The mean log rate ratio over the lags (lo, hi], counting zero outside this window."""
        return math.log(self.ratio) * max(min(hi, self.hi) - max(lo, self.lo), 0) / (hi - lo)


class Rate(NamedTuple):
    """A rate of `peak * share(times)`, where the share lies between 0 and 1."""

    peak: float
    share: Callable[[np.ndarray], np.ndarray] = np.ones_like


@dataclass(frozen=True)
class Case:
    """A log, and the effect of A on B that was planted in it, if any."""

    events: jgem.Events
    effect: Effect | None

    @property
    def truth(self) -> set[Pair]:
        """The true edges, as `(parent, child)`."""
        return {(PARENT, CHILD)} if self.effect else set()

    @property
    def window(self) -> tuple[float, float] | None:
        """The lags of the planted edge, before any rounding of the stamps."""
        return (self.effect.lo, self.effect.hi) if self.effect else None

    @property
    def log_ratio(self) -> float | None:
        """The planted edge's true log rate ratio."""
        return math.log(self.effect.ratio) if self.effect else None


def draw_train(rng: np.random.Generator, rate: Rate, duration: float) -> np.ndarray:
    """The sorted times of a Poisson process."""
    times = np.sort(rng.uniform(0, duration, rng.poisson(rate.peak * duration)))
    return times[rng.random(times.size) < rate.share(times)]


def driven(rate: Rate, parents: np.ndarray, effect: Effect) -> Rate:
    """A rate with an effect of the sorted parent events on top."""
    ceiling = max(effect.ratio, 1)

    def share(times: np.ndarray) -> np.ndarray:
        active = parents.searchsorted(times - effect.lo) > parents.searchsorted(times - effect.hi)
        return rate.share(times) * np.where(active, effect.ratio, 1) / ceiling

    return Rate(rate.peak * ceiling, share)


def draw_trains(
    rng: np.random.Generator, rates: Mapping[str, Rate], duration: float, effect: Effect | None
) -> Trains:
    """A train for each label. They are independent, but for the effect of A on B."""
    trains = {label: draw_train(rng, rate, duration) for label, rate in rates.items()}
    if effect:
        trains[CHILD] = draw_train(rng, driven(rates[CHILD], trains[PARENT], effect), duration)
    return trains


def as_rows(trains: Trains) -> tuple[np.ndarray, np.ndarray]:
    """Each event's time and label."""
    labels = np.repeat(list(trains), [train.size for train in trains.values()])
    return np.concatenate(list(trains.values())), labels


def as_sequence_rows(sequences: list[Trains]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each event's time, label and sequence."""
    times, labels = zip(*map(as_rows, sequences), strict=True)
    numbers = np.repeat(np.arange(len(sequences)), [part.size for part in times])
    return np.concatenate(times), np.concatenate(labels), numbers


def spike_case(
    rng: np.random.Generator,
    rates: Mapping[str, Rate],
    duration: float,
    effect: Effect | None,
    trials: int = 1,
) -> Case:
    """Spike trains in seconds. Each trial is a sequence that is observed from 0."""
    sequences = [draw_trains(rng, rates, duration, effect) for _ in range(trials)]
    times, labels, numbers = as_sequence_rows(sequences)
    stamps = np.minimum(np.ceil(times / SPIKE_CLOCK) * SPIKE_CLOCK, duration)
    events = jgem.from_arrays(
        stamps, labels, numbers if trials > 1 else None, start=0, end=duration
    )
    return Case(events, effect)
