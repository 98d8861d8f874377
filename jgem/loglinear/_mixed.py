"""Fit many small effects at once, in blocks of weights that share a normal prior.

The search takes terms one at a time, and loses those that are each too weak to pay a price. Here
none is left out. The prior keeps them from fitting noise, and the weights are integrated out to
weigh a block.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jgem.loglinear._sample import FREE, CaseControl
from jgem.loglinear._selection import gram

VARIANCES = 2.0 ** np.arange(-16, 6.5, 0.5)  # of a block's prior: from no effect to any
_FIRST_GUESS = 1.0  # of a variance
_PASSES = 2  # of alternating between the variances and the weights
_WORTHWHILE = 1.0  # nats that a block must gain, or it is not worth its room in a model


class Mixed(NamedTuple):
    """A normal approximation to the posterior. The bias is the first weight."""

    weights: Float[np.ndarray, "weight"]
    information: Float[np.ndarray, "weight weight"]  # the prior's included
    prior: Float[np.ndarray, "weight"]  # each weight's precision

    def log_bayes_factors(self, blocks: Sequence[slice]) -> Float[np.ndarray, "block variance"]:
        """Each block's marginal likelihood at each of `VARIANCES`, over that without the block."""
        covariance, factors = np.linalg.inv(self.information), []
        for block in blocks:
            precision = np.linalg.inv(covariance[block, block])
            strengths, axes = np.linalg.eigh(precision - np.diag(self.prior[block]))
            spread = np.maximum(strengths, 0)[:, None] * VARIANCES
            scores = (precision @ self.weights[block] @ axes)[:, None]
            factors.append(
                (scores**2 * VARIANCES / (1 + spread) - np.log1p(spread)).sum(axis=0) / 2
            )
        return np.reshape(factors, (len(blocks), VARIANCES.size))

    def with_variance(self, block: slice, variance: float) -> "Mixed":
        """What another prior for one block would give, were the likelihood normal."""
        prior = self.prior.copy()
        prior[block] = 1 / variance
        information = self.information + np.diag(prior - self.prior)
        weights = np.linalg.solve(information, self.information @ self.weights)
        return Mixed(weights, information, prior)


class Design:
    """Blocks of rows on a sample. `blocks` has the places of each block's weights."""

    def __init__(
        self, sample: CaseControl, blocks: Sequence[Float[np.ndarray, "_row point"]]
    ) -> None:
        self._sample = sample
        self._sizes = [1, *map(len, blocks)]
        self.blocks = [slice(*ends) for ends in pairwise(np.cumsum(self._sizes).tolist())]
        self.rows = np.concatenate([np.ones_like(sample.is_case)[None], *blocks], dtype=np.float32)

    def fit(self, variances: Sequence[float], start: np.ndarray | None = None) -> Mixed:
        """The posterior, given the prior variance of each block's weights."""
        prior = 1 / np.repeat([1 / FREE, *variances], self._sizes)
        if start is None:  # the nearest to the rate from which the controls were drawn
            products = gram(self.rows, self.rows[0]) + np.diag(prior)
            start = np.linalg.solve(products, self.rows @ self._sample.drawn_drive)
        weights, information, _ = self._sample.maximise(self.rows, prior, start)
        return Mixed(weights, information, prior)

    def fit_variances(self, fixed: Sequence[float]) -> tuple[Mixed, list[float]]:
        """Empirical Bayes for the blocks after those whose variances are given.

        Returns the posterior and those blocks' variances, with 0 for the ones that gain nothing.
        """
        free = self.blocks[len(fixed) :]
        variances, gains = np.full(len(free), _FIRST_GUESS), np.zeros(len(free))
        start = None
        for _ in range(_PASSES):
            mixed = self.fit([*fixed, *variances], start)
            for place, block in 2 * list(enumerate(free)):  # twice, for the blocks overlap
                [factors] = mixed.log_bayes_factors([block])
                variances[place], gains[place] = _typical_variance(factors), factors.max()
                mixed = mixed.with_variance(block, variances[place])
            start = mixed.weights
        return mixed, (variances * (gains > _WORTHWHILE)).tolist()


def _typical_variance(factors: Float[np.ndarray, "variance"]) -> float:
    """The posterior's geometric mean, for a flat prior on the standard deviation (Gelman, 2006).

    The likeliest variance is often 0 when the data say little, which is too sure.
    """
    posterior = np.exp(factors - factors.max()) * np.sqrt(VARIANCES)
    return float(np.exp(np.average(np.log(VARIANCES), weights=posterior)))
