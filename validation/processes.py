"""Processes whose long-run behaviour is known in closed form. Nothing here measures anything."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import signal, stats

from jgem import tgem

from . import batches

# The paper's Example 3: the rate of A, then those of B in the states 00, 01, 10 and 11.
EXAMPLE_3 = np.array([np.log(4), 6, 2, 9, 1])


def example_3(parameters: np.ndarray = EXAMPLE_3) -> tgem.Model:
    """A is a Poisson process, and B looks at it on (0, 1] and (1, 2]. C never occurs."""
    rates = {"A": parameters[0], "B": parameters[1:], "C": 0}
    return batches.model({"B": {"A": [1, 2]}}, rates)


def example_3_shares(parameters: np.ndarray = EXAMPLE_3) -> np.ndarray:
    """The share of time in each of B's states. Disjoint windows on A are independent."""
    empty = np.exp(-parameters[0])
    return np.outer([empty, 1 - empty], [empty, 1 - empty]).ravel()


def refractory(own: ArrayLike = (2, 0.5), child: ArrayLike = (0.6, 2.0)) -> tgem.Model:
    """A and its child B have one rate at rest and another within 1 of an A. C is independent."""
    return batches.model({"A": {"A": [1]}, "B": {"A": [1]}}, {"A": own, "B": child, "C": 0.3})


def refractory_shares(model: tgem.Model) -> np.ndarray:
    """The share of time at rest and within 1 of an A: A is a renewal process."""
    rested, busy = model.rates[0, :2]
    time_per_gap = np.array([np.exp(-busy) / rested, -np.expm1(-busy) / busy])
    return time_per_gap / time_per_gap.sum()


def likelihood_gap(shares: np.ndarray, rates: np.ndarray, groups: ArrayLike) -> float:
    """The log-likelihood lost per unit of time by giving each group of states one rate.

    It is `sum(share * rate * log(rate / pooled))`, where `pooled` is the duration-weighted mean.
    """
    groups = np.asarray(groups)
    pooled = np.bincount(groups, shares * rates) / np.bincount(groups, shares)
    return float(shares * rates @ np.log(rates / pooled[groups]))


def tail_bound(mean: ArrayLike, deviations: ArrayLike) -> np.ndarray:
    """Lemma 4, corrected: how often a Poisson count is over so many deviations from its mean."""
    return 2 * stats.norm.sf(deviations) + 0.4 / np.sqrt(mean)


def clipped_poisson(rates: ArrayLike, clip: int) -> np.ndarray:
    """The probabilities that `min(X, clip)` is 0, 1, ..., `clip`, on a new last axis."""
    law = stats.poisson(np.asarray(rates)[..., None])
    return np.concatenate([law.pmf(np.arange(clip)), law.sf(clip - 1)], axis=-1)


def clipped_moments(rates: ArrayLike, clip: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of `min(X, clip)` for a Poisson count."""
    values, chances = np.arange(clip + 1), clipped_poisson(rates, clip)
    mean = chances @ values
    return mean, (chances * (values - mean[..., None]) ** 2).sum(axis=-1)


def memory(counts: np.ndarray, decay: float, clip: float) -> np.ndarray:
    """The slides' `g[t] = sum(decay ** i * min(X[t - i], clip))`, along `[..., time, node]`."""
    return signal.lfilter([1.0], [1, -decay], np.minimum(counts, clip), axis=-2)


def occupancy(transitions: np.ndarray, steps: int) -> np.ndarray:
    """A Markov chain's distribution after 0, 1, ..., `steps` steps from its state 0."""
    laws = [np.eye(len(transitions))[0]]
    for _ in range(steps):
        laws.append(laws[-1] @ transitions)
    return np.array(laws)
