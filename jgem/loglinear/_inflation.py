"""How much stronger than chance the links between unrelated labels look in this log."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float, Int

from jgem._events.events import Events

_NULL_MEDIAN = 0.2275  # of half a chi-squared variable with one degree of freedom
_SPREAD = 2.33  # the standard error of the log of that median, times the root of the sample's size
_CAUTION = 3  # standard errors taken off, for there are many time scales
_TOLERATED = 1.5  # an inflation for which the price of an edge has room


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


def is_inflated(residuals: Iterable[Float[np.ndarray, "rung"]]) -> bool:
    """Whether the pairs that are not edges gain clearly more than by chance, at some time scale.

    What a model leaves out links every pair of labels a little, and the median of their test
    statistics measures it (Devlin and Roeder, 1999). Gains are in nats; NaN marks too few events.
    """
    for gains in np.transpose(list(residuals)):
        if (gains := gains[~np.isnan(gains)]).size:
            margin = np.exp(-_CAUTION * _SPREAD / np.sqrt(gains.size))
            if np.median(gains) / _NULL_MEDIAN * margin > _TOLERATED:
                return True
    return False
