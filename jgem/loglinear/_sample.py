"""Try many terms quickly, by telling a label's events from control times.

Controls are spread in proportion to the fitted rate. The log odds that a point is an event are
then the true log rate less the fitted one, so logistic regression estimates the same weights as
the exact likelihood does (Baddeley et al., 2014), from a few points an event and for any terms.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
from jaxtyping import Float

from jgem.loglinear._points import Points
from jgem.loglinear._selection import RIDGE, Estimate, gram
from jgem.loglinear._terms import Prices, Term, Window, family_of

FREE = 1e-3  # the precision of the prior of a bias

_SHORTLIST = 24  # of the candidates, those whose joint effect is worked out
_HOPELESS = 2.0  # a chi-squared score below this is what chance gives
_CHUNK = 32  # candidates whose values are held at once
_NEWTON_STEPS = 50
_CLOSE_ENOUGH = 0.002  # nats from the optimum for each weight, whose noise is worth half a nat
_LONGEST_STEP = 4.0  # of a weight
_LEAST_VARIANCE = 0.25  # of a score: that of one point. A normal approximation needs no less.


class CaseControl:
    """A label's events, followed by its controls, and the fit from which those were drawn.

    Attributes:
        drawn_drive: The log of the controls' rate at each point, less the fit's bias and levels.
            By default the controls follow the fit.
    """

    def __init__(
        self,
        points: Points,
        cases: int,
        fitted: Estimate,
        drawn_drive: Float[np.ndarray, "point"] | None = None,
    ) -> None:
        self.points, self.cases, self.fitted = points, cases, fitted
        self.efficiency = 1 - cases / points.ticks.size  # its share of the exact evidence
        self.is_case = (np.arange(points.ticks.size) < cases).astype(np.float32)
        if drawn_drive is None:
            drawn_drive = fitted.weights.astype(np.float32) @ self.values(fitted.terms)
        self.drawn_drive = drawn_drive
        self._offset = math.log(cases / (points.ticks.size - cases)) - self.drawn_drive

    def values(self, terms: Sequence[Term]) -> Float[np.ndarray, "term point"]:
        """The terms' values."""
        return self.points.values(terms, np.float32)

    def log_odds(self, estimate: Estimate) -> Float[np.ndarray, "point"]:
        """The fitted log odds that each point is an event."""
        drive = estimate.weights.astype(np.float32) @ self.values(estimate.terms)
        return self._offset + np.float32(estimate.bias) + drive

    def residuals(self, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
        """Each point's part in the gradient and in the curvature."""
        return self._residuals(self.log_odds(estimate))

    def fit(
        self, terms: tuple[Term, ...], start: np.ndarray, precisions: Mapping[Term, float] = {}
    ) -> Estimate:
        """Fit terms, from the given weights. Their priors' precisions are by default `RIDGE`."""
        design = self._with_ones(terms)
        # The bias starts where it leaves the events' mean log odds as the controls were drawn for.
        cases = slice(self.cases)
        drift = self.drawn_drive[cases] - start.astype(np.float32) @ design[1:, cases]
        start = np.append(drift.mean(), start)
        weights, hessian, value = self.maximise(design, _prior(terms, precisions), start)
        return Estimate(terms, weights[0], weights[1:], np.linalg.inv(hessian)[1:, 1:], value)

    def extend(self, estimate: Estimate, new: Sequence[Term]) -> Estimate:
        """Fit more terms."""
        return self.fit((*estimate.terms, *new), np.append(estimate.weights, np.zeros(len(new))))

    def maximise(
        self, design: Float[np.ndarray, "row point"], prior: np.ndarray, weights: np.ndarray
    ) -> tuple[Float[np.ndarray, "row"], Float[np.ndarray, "row row"], float]:
        """Newton's method, with halving, given each weight's prior precision and its start.

        Returns the weights, the information about them, and the log posterior.
        """

        def evaluate(weights: np.ndarray) -> tuple[np.ndarray, float]:
            log_odds = self._offset + weights.astype(np.float32) @ design
            fit = log_odds[: self.cases].sum(dtype=float) - _softplus(log_odds).sum(dtype=float)
            return log_odds, fit - prior @ weights**2 / 2

        log_odds, value = evaluate(weights)
        enough = _CLOSE_ENOUGH * max(weights.size, 10)
        for _ in range(_NEWTON_STEPS):
            residual, curvature = self._residuals(log_odds)
            hessian = gram(design, curvature) + np.diag(prior)
            gradient = design.dot(residual) - prior * weights
            step = np.linalg.solve(hessian, gradient)
            promised = gradient @ step / 2
            step *= min(_LONGEST_STEP / max(np.abs(step).max(), 1e-9), 1)
            while promised > enough and (trial := evaluate(weights + step))[1] <= value:
                step, promised = step / 2, promised / 2
            if promised <= enough:
                break
            weights, (log_odds, value) = weights + step, trial
        return weights, hessian, value

    def best_additions(
        self, estimate: Estimate, candidates: Sequence[Term], prices: Prices
    ) -> tuple[list[Term], list[Term]]:
        """Forward selection by score tests, each allowing for the terms taken before it.

        Returns the terms to add, and those not worth another test on this sample.
        """
        if not candidates:
            return [], []
        residual, curvature = self.residuals(estimate)
        present, prior = self._with_ones(estimate.terms), _prior(estimate.terms, {})
        factor = np.linalg.cholesky(gram(present, curvature) + np.diag(prior))
        unmet = present.dot(residual) - prior * np.append(0, estimate.weights)
        against = np.vstack([residual, present * curvature])
        chunks = (
            self.values(candidates[at : at + _CHUNK]) for at in range(0, len(candidates), _CHUNK)
        )
        sums = np.hstack(
            [np.vstack([np.dot(rows**2, curvature), against.dot(rows.T)]) for rows in chunks]
        )
        explained = np.linalg.solve(factor, sums[2:])
        scores = sums[1] - np.linalg.solve(factor, unmet) @ explained
        variances = sums[0] - np.square(explained).sum(axis=0)

        families = set(map(family_of, estimate.terms))

        def surplus(places: np.ndarray, scores: np.ndarray, variances: np.ndarray) -> np.ndarray:
            own = [family_of(candidates[place]) for place in places]
            cost = [prices.added(family, family in families) for family in own]
            return scores**2 / (2 * (np.maximum(variances, 0) + _LEAST_VARIANCE)) - cost

        places = np.arange(len(candidates))
        surpluses = surplus(places, scores, variances)
        hopeless = list(compress(candidates, scores**2 < _HOPELESS * variances))
        places = np.argsort(-surpluses, kind="stable")[: min(_SHORTLIST, np.sum(surpluses > 0))]
        scores, explained = scores[places], explained[:, places]
        shortlist = self.values([candidates[place] for place in places.tolist()])
        covariance = gram(shortlist, curvature) - explained.T @ explained
        chosen: list[Term] = []
        for _ in places:
            surpluses = surplus(places, scores, np.diagonal(covariance))
            best = int(np.argmax(surpluses))
            if surpluses[best] <= 0:
                break
            chosen.append(candidates[places[best]])
            families.add(family_of(chosen[-1]))
            share = covariance[best] / max(covariance[best, best], _LEAST_VARIANCE)
            scores = scores - share * scores[best]
            covariance = covariance - np.outer(share, covariance[best])
            scores[best] = 0
        return chosen, hopeless

    def gains_if_on(self, log_odds: np.ndarray, window: Window, weight: float) -> np.ndarray:
        """How much likelier each point is with a window on than with it off."""
        off = log_odds - np.float32(weight) * self.values([window])[0]
        odds, ratio = np.exp(np.clip(off, -30, 30)), np.float32(math.exp(min(weight, 30)))
        return self.is_case * np.float32(weight) - np.log((1 + odds * ratio) / (1 + odds))

    def _with_ones(self, terms: Sequence[Term]) -> np.ndarray:
        return np.concatenate([np.ones_like(self.is_case)[None], self.values(terms)])

    def _residuals(self, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chance = 1 / (1 + np.exp(-np.clip(log_odds, -30, 30)))
        return self.is_case - chance, chance * (1 - chance)


def _prior(terms: Sequence[Term], precisions: Mapping[Term, float]) -> np.ndarray:
    """The precision of the bias and of each weight."""
    return np.array([FREE, *(precisions.get(term, RIDGE) for term in terms)])


def _softplus(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, 0) + np.log(1 + np.exp(-np.minimum(np.abs(values), 30)))
