"""How much stronger than chance the links between unrelated labels look in this log.

No model of real data is exact, and what it leaves out links every pair of labels a little. Most
pairs are not edges, so the median of their test statistics measures this, and an edge must stand
out from it. This is genomic control (Devlin and Roeder, 1999), applied at each time scale.
"""

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jgem._events.events import Events
from jgem.loglinear._selection import Estimate
from jgem.loglinear._terms import Window

_NULL_MEDIAN = 0.2275  # of half a chi-squared variable with one degree of freedom
_SPREAD = 2.33  # the standard error of the log of that median, times the root of the sample's size
_CAUTION = 2  # standard errors taken off, so that an exact model is hardly ever inflated


def dispersion(ticks: Int[np.ndarray, "event"], events: Events) -> float:
    """The variance of a label's count in one step of the clock, over a Poisson count's.

    Rows that repeat one incident are one piece of evidence, and would otherwise make an edge of
    any coincidence.
    """
    if not ticks.size:
        return 1.0
    _, copies = np.unique(ticks, return_counts=True)
    by_chance = ticks.size * (events.resolution or 0) / events.duration
    return max(float(copies @ copies / ticks.size - by_chance), 1)


class Inflation(NamedTuple):
    """A factor of 1 or more on the price of an edge, at each of some increasing lags."""

    lags: Int[np.ndarray, "rung"]
    factors: Float[np.ndarray, "rung"]

    @staticmethod
    def of(
        rungs: Int[np.ndarray, "rung"], residuals: Sequence[Float[np.ndarray, "pair rung"]]
    ) -> "Inflation":
        """Pool the gains in nats of the pairs that are not edges. NaN marks too few events."""
        factors = np.ones(rungs.size)
        for rung, gains in enumerate(np.concatenate(residuals).T):
            if (gains := gains[~np.isnan(gains)]).size:
                margin = np.exp(-_CAUTION * _SPREAD / np.sqrt(gains.size))
                factors[rung] = max(np.median(gains) / _NULL_MEDIAN * margin, 1)
        return Inflation(rungs[::-1], factors[::-1])

    def on_edges(self, estimate: Estimate, parents: Container[int]) -> dict[int, float]:
        """The factor for each of a label's edges: that at the end of its clearest window."""
        clearness = estimate.weights**2 / np.diagonal(estimate.covariance)
        terms = (estimate.terms[place] for place in np.argsort(clearness))
        return {
            term.parent: float(np.interp(term.hi, self.lags, self.factors))
            for term in terms
            if isinstance(term, Window) and term.parent in parents
        }
