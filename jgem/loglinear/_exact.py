"""Exact fits of one label's terms, from the counts and durations of its states."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jgem._status import Status
from jgem.loglinear._regression import Point, Regression
from jgem.loglinear._selection import Estimate, log_prior, prune
from jgem.loglinear._states import States
from jgem.loglinear._terms import Prices, Term

_LEVEL_ROUNDS = 4  # of alternating between the weights and the sequences' levels
_CONCENTRATIONS = 2.0 ** np.arange(-6, 15)  # the shapes tried for the levels' gamma prior
_EVIDENCE_ERROR = 0.01  # a step that gains less than this share of an edge's evidence is the last


class Levels(NamedTuple):
    """A factor on a label's rate in each sequence, with a gamma prior of mean 1.

    The prior shrinks the factors of short sequences, and integrating them out gives a likelihood
    that pays for them. `gain` is by how much it beats the likelihood without factors.
    """

    factors: Float[np.ndarray, "sequence"]
    gain: float

    @staticmethod
    def fit(
        counts: Int[np.ndarray, "sequence"], expected: Float[np.ndarray, "sequence"]
    ) -> "Levels":
        """Estimate the prior's shape and then the factors, from counts expected without them."""
        from scipy.special import gammaln

        shape = _CONCENTRATIONS[:, None]
        marginal = gammaln(counts + shape) - gammaln(shape) - counts * np.log(shape)
        gains = (marginal - (counts + shape) * np.log1p(expected / shape) + expected).sum(axis=1)
        best = _CONCENTRATIONS[np.argmax(gains)]
        return Levels((counts + best) / (expected + best), float(gains.max()))

    def surplus(self, prices: Prices) -> float:
        """The gain less the price. Levels say nothing of a new sequence, so each costs a nat."""
        return self.gain - prices.added("level", present=False) - self.factors.size


class Exact:
    """A label's terms fitted to its states, less those that are not worth their price.

    Attributes:
        estimate: The terms that remain. The bias is per tick.
        levels: The sequences' factors, if they are worth their price.
        log_rates: The log rate of each state, before any level.
        score: The penalised log-likelihood.
    """

    def __init__(
        self,
        states: States,
        terms: tuple[Term, ...],
        start: np.ndarray,
        prices: Prices,
        sequence_counts: Int[np.ndarray, "sequence"] | None,
        levels: Levels | None,
    ) -> None:
        self.states, self.levels = states, levels
        self._rows = {term: row for row, term in enumerate(terms)}
        exposure = states.exposure(levels and levels.factors)
        self._regression = Regression(states.design, states.counts, exposure)
        everything = np.arange(len(terms))
        point = self._regression.maximise(start, everything)
        if sequence_counts is not None:
            point = self._settle_levels(point, sequence_counts, prices)
        fitted = self._regression.estimate(terms, point, everything)
        self.estimate = prune(fitted, self._refit, prices, set())
        point = self._regression.at(self._place(self.estimate.terms, self.estimate.weights)[0])
        self.log_rates = self._log_rates(point)
        self.score = self.estimate.score(prices)
        if sequence_counts is not None and self.levels is not None:
            # The value holds the likelihood at the fitted levels; the score integrates them out.
            expected = self._expected(self.log_rates, sequence_counts.size)
            self.score += expected @ (self.levels.factors - 1)
            self.score += Levels.fit(sequence_counts, expected).surplus(prices)

    @property
    def status(self) -> Status:
        """Whether every fit ran to its end."""
        return self._regression.status

    def values(self, term: Term) -> Float[np.ndarray, "state"]:
        """What a term's weight is multiplied by."""
        return self.states.design[self._rows[term]]

    def evidence(self, places: list[int]) -> float:
        """The log-likelihood lost without some terms, once the others are refitted."""
        full, guess = self.estimate, self.estimate.without(places)
        enough = _EVIDENCE_ERROR * min(full.worth(places), self._regression.events)
        smaller = self._regression.maximise(*self._place(guess.terms, guess.weights), enough)
        return full.value - log_prior(full.weights) - smaller.value + log_prior(smaller.weights)

    def _place(self, terms: tuple[Term, ...], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Some terms' weights among those of all, and their places."""
        places = np.array([self._rows[term] for term in terms], int)
        return np.bincount(places, weights, len(self._rows)).astype(float), places

    def _refit(self, terms: tuple[Term, ...], start: np.ndarray) -> Estimate:
        start, free = self._place(terms, start)
        return self._regression.estimate(terms, self._regression.maximise(start, free), free)

    def _log_rates(self, point: Point) -> Float[np.ndarray, "state"]:
        return point.bias + (point.weights.astype(np.float32) @ self.states.design).astype(float)

    def _expected(self, log_rates: np.ndarray, sequences: int) -> Float[np.ndarray, "sequence"]:
        pieces = self.states.pieces
        expected = np.exp(log_rates)[self.states.of_pieces] * pieces.lengths
        return np.bincount(pieces.sequences, expected, sequences)

    def _settle_levels(
        self, point: Point, counts: Int[np.ndarray, "sequence"], prices: Prices
    ) -> Point:
        """Expectation maximisation, for as long as the levels are worth their price."""
        for _ in range(_LEVEL_ROUNDS):
            levels = Levels.fit(counts, self._expected(self._log_rates(point), counts.size))
            worthwhile = levels.surplus(prices) > 0
            if not worthwhile and self.levels is None:
                break
            before, self.levels = self.levels, levels if worthwhile else None
            self._regression.exposure = self.states.exposure(self.levels and self.levels.factors)
            point = self._regression.maximise(point.weights, np.arange(point.weights.size))
            if before is not None and abs(levels.gain - before.gain) < prices.term:
                break
        return point
