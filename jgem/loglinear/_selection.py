"""A set of terms with fitted weights, and the backward step that both kinds of fit share."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float

from jgem.loglinear._terms import Prices, Term, family_of

# Each weight has a normal prior with this precision. A standard deviation of 4.5 allows any rate
# ratio met in practice, yet keeps the weight of a window that never holds an event finite.
RIDGE = 0.05
_ROUNDING = 1e-5  # of its diagonal, added to a float32 Gram matrix, keeps it positive definite
_CACHED = 2**20  # values that are scaled at a time
_SURPRISE = 2.0  # nats lost beyond Wald's forecast, past which terms are dropped one at a time


def log_prior(weights: Float[np.ndarray, "term"]) -> float:
    """The log of the weights' prior density, less a constant."""
    return -RIDGE * float(weights @ weights) / 2


def gram(rows: Float[np.ndarray, "term point"], weights: Float[np.ndarray, "point"]) -> np.ndarray:
    """The weighted products of float32 rows."""
    products, roots = np.zeros((len(rows), len(rows))), np.sqrt(weights)
    step = _CACHED // max(len(rows), 1)
    for first in range(0, roots.size, step):
        scaled = rows[:, first : first + step] * roots[first : first + step]
        products += scaled.dot(scaled.T)  # `@` would hold the GIL, if the result is small
    return products + np.diag(np.diagonal(products) * _ROUNDING)


class Estimate(NamedTuple):
    """Fitted terms. `value` is the log-likelihood plus the log of the weights' prior."""

    terms: tuple[Term, ...]
    bias: float
    weights: Float[np.ndarray, "term"]
    covariance: Float[np.ndarray, "term term"]
    value: float

    def score(self, prices: Prices) -> float:
        """The penalised log-likelihood."""
        return self.value - prices.total(self.terms)

    def without(self, places: list[int]) -> "Estimate":
        """What a fit without some terms would give, were the likelihood normal."""
        rest = np.delete(np.arange(len(self.terms)), places)
        across = self.covariance[places][:, rest]
        pulls = np.linalg.solve(self.covariance[np.ix_(places, places)], across)
        return Estimate(
            tuple(self.terms[place] for place in rest),
            self.bias,
            self.weights[rest] - self.weights[places] @ pulls,
            self.covariance[np.ix_(rest, rest)] - across.T @ pulls,
            self.value - self.worth(places),
        )

    def worth(self, places: list[int]) -> float:
        """Wald's approximation to the value lost without some terms."""
        weights = self.weights[places]
        return weights @ np.linalg.solve(self.covariance[np.ix_(places, places)], weights) / 2

    def families(self) -> dict[int | str, list[int]]:
        """The places of each family's terms."""
        places: dict[int | str, list[int]] = {}
        for place, term in enumerate(self.terms):
            places.setdefault(family_of(term), []).append(place)
        return places


# Fits terms, starting from the given weights.
Refit: TypeAlias = Callable[[tuple[Term, ...], np.ndarray], Estimate]


def prune(estimate: Estimate, refit: Refit, prices: Prices, kept: set[frozenset[Term]]) -> Estimate:
    """Drop terms, and whole families, that are not worth their price.

    Wald's approximation says what to try, and a refit decides: the approximation is far too low
    for a window that all but rules events out. What proves its worth joins `kept`, whose members
    are not tried again.
    """
    while steps := list(_wald_steps(estimate, prices, kept)):
        guess = steps[-1]
        smaller = refit(guess.terms, guess.weights)
        if len(steps) > 1 and smaller.value < guess.value - _SURPRISE:
            smaller = refit(steps[0].terms, steps[0].weights)
        if smaller.score(prices) >= estimate.score(prices):
            estimate = smaller
        else:
            kept.add(frozenset(estimate.terms).difference(steps[0].terms))
    return estimate


def _wald_steps(
    estimate: Estimate, prices: Prices, kept: set[frozenset[Term]]
) -> Iterator[Estimate]:
    """Ever smaller estimates, each without what is least worth its price."""
    while trials := [
        (surplus, places)
        for surplus, places in _removals(estimate, prices)
        if surplus < 0 and frozenset(estimate.terms[place] for place in places) not in kept
    ]:
        estimate = estimate.without(min(trials)[1])
        yield estimate


def _removals(estimate: Estimate, prices: Prices) -> Iterator[tuple[float, list[int]]]:
    """About how much more than its price each term and each family is worth."""
    worth = estimate.weights**2 / (2 * np.diagonal(estimate.covariance))
    for family, places in estimate.families().items():
        for place in places:
            yield worth[place] - prices.added(family, len(places) > 1), [place]
        if len(places) > 1 and family not in prices.granted:
            price = prices.total([estimate.terms[place] for place in places])
            yield estimate.worth(places) - price, places
