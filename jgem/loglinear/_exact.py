"""Exact fits of one label's terms, from the counts and durations of its states."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jgem._host import bucket, kernel, pad, to_numpy
from jgem._poisson import Penalty, Solution, information, solve
from jgem._pytree import Array
from jgem._status import Status
from jgem.loglinear._selection import RIDGE, ROUNDING, Estimate, log_prior, prune
from jgem.loglinear._terms import Prices, Term
from jgem.loglinear._timeline import States

TOLERANCE = 1e-2  # of the gradient, in standard errors of a count
_LEVEL_ROUNDS = 3  # of alternating between the weights and the sequences' levels
_CONCENTRATIONS = 2.0 ** np.arange(-6, 15)  # the shapes tried for the levels' gamma prior


def solve_states(
    design: Float[Array, "state term"],
    counts: Array,
    exposure: Array,
    penalty: Penalty,
    start: Array,
) -> tuple[Solution, Float[Array, "term term"]]:
    """The shared solver's solution, and the information about the weights there."""
    tolerance = TOLERANCE * (1 + counts.sum()) ** 0.5
    solution = solve(design, counts, exposure, penalty, start, tolerance=tolerance)
    return solution, information(design, exposure, solution.weights, solution.bias)


_solve_states = kernel()(solve_states)


def solve_padded(
    design: Float[np.ndarray, "term state"],
    counts: np.ndarray,
    exposure: np.ndarray,
    penalty: Penalty,
    start: np.ndarray,
) -> tuple[Solution, Float[np.ndarray, "term term"]]:
    """`solve_states` on the host, in one of a few shapes. It keeps the design's precision."""
    terms, states = design.shape
    rows, columns = bucket(states, least=1024, base=4), padded_terms(terms)
    table = np.zeros((rows, columns), design.dtype)
    table[:states, :terms] = design.T
    counts, exposure = (pad(vector.astype(table.dtype), rows, 0) for vector in (counts, exposure))
    start = pad(start.astype(table.dtype), columns, 0)
    solution, matrix = to_numpy(_solve_states(table, counts, exposure, penalty, start))
    return dataclasses.replace(solution, weights=solution.weights[:terms]), matrix[:terms, :terms]


def padded_terms(terms: int) -> int:
    """The length of the solver's axis of terms."""
    return bucket(terms, least=16)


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
        self.states, self.levels, self.status = states, levels, Status.OK
        self._rows = {term: row for row, term in enumerate(terms)}
        self._exposure = states.exposure(levels and levels.factors)
        self.estimate = self._refit(terms, start)
        if sequence_counts is not None:
            self._settle_levels(sequence_counts, prices)
        self.estimate = prune(self.estimate, self._refit, prices, set())
        self.log_rates = self._log_rates()
        self.score = self.estimate.score(prices)
        if sequence_counts is not None and self.levels is not None:
            # The value holds the likelihood at the fitted levels; the score integrates them out.
            expected = self._expected(sequence_counts.size)
            self.score += expected @ (self.levels.factors - 1)
            self.score += Levels.fit(sequence_counts, expected).gain - _price(prices, expected.size)

    @property
    def design(self) -> Float[np.ndarray, "term state"]:
        """The values of the terms that remain."""
        return self._design(self.estimate.terms)

    def evidence(self, places: list[int]) -> float:
        """The log-likelihood lost without some terms, once the others are refitted."""
        guess = self.estimate.without(places)
        smaller = self._refit(guess.terms, guess.weights)
        with_them, without = (fit.value - log_prior(fit.weights) for fit in (self.estimate, smaller))
        return with_them - without

    def _design(self, terms: tuple[Term, ...]) -> np.ndarray:
        return self.states.design[[self._rows[term] for term in terms]]

    def _log_rates(self) -> Float[np.ndarray, "state"]:
        return self.estimate.bias + self.estimate.weights @ self.design

    def _refit(self, terms: tuple[Term, ...], start: np.ndarray) -> Estimate:
        counts = self.states.counts
        if not terms:  # a label that never fired is lent half an event, so its rate is not zero
            events, time = counts.sum(), self._exposure.sum()
            bias = math.log(max(events, 0.5) / time)
            return Estimate(
                (), bias, start, np.zeros((0, 0)), events * bias - time * math.exp(bias)
            )
        # Single precision finds the weights, in half the time. Their value needs double.
        design, penalty = self._design(terms), Penalty(ridge=RIDGE)
        solution, matrix = solve_padded(design, counts, self._exposure, penalty, start)
        self.status = max(self.status, Status(int(solution.status)))
        weights, bias = solution.weights.astype(float), float(solution.bias)
        log_rates = bias + (solution.weights @ design).astype(float)
        value = counts @ log_rates - self._exposure @ np.exp(log_rates)
        covariance = np.linalg.inv(matrix + np.diag(RIDGE + ROUNDING * np.diagonal(matrix)))
        return Estimate(terms, bias, weights, covariance.astype(float), value + log_prior(weights))

    def _expected(self, sequences: int) -> Float[np.ndarray, "sequence"]:
        path = self.states.path
        expected = np.exp(self._log_rates())[path.states] * path.lengths
        return np.bincount(self.states.sequences, expected, sequences)

    def _settle_levels(self, counts: Int[np.ndarray, "sequence"], prices: Prices) -> None:
        """Expectation maximisation, for as long as the levels are worth their price."""
        for _ in range(_LEVEL_ROUNDS):
            levels = Levels.fit(counts, self._expected(counts.size))
            worthwhile = levels.gain > _price(prices, counts.size)
            if not worthwhile and self.levels is None:
                return
            before, self.levels = self.levels, levels if worthwhile else None
            self._exposure = self.states.exposure(self.levels and self.levels.factors)
            self.estimate = self._refit(self.estimate.terms, self.estimate.weights)
            if before is not None and levels.gain < before.gain + prices.term:
                return


def _price(prices: Prices, sequences: int) -> float:
    """Levels say nothing of a new sequence, so each must earn a nat over terms that would."""
    return prices.added("level", present=False) + sequences
