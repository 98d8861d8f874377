"""Test whether one label's weights and base rate are the same in two logs.

Both are score tests, whose variance is the greater of the model's and that between blocks. A Wald
test would miss the clearest changes: a window that its child never follows has a huge variance.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jgem._windows.windows import UNUSED
from jgem.loglinear._refit import Refit, Sums
from jgem.loglinear._scorer import RIDGE

_FAINT = 1e-9  # of the information, which only keeps the equations regular


class Contrast(NamedTuple):
    """A test's result, with the slot that differs most clearly and its value in each log."""

    p_value: float
    before: float
    after: float
    slot: int | None = None


class _Step(NamedTuple):
    """Newton's step from some weights, as the sum of each block's pull, and its covariance."""

    sums: Sums
    pulls: Float[np.ndarray, "block window"]
    covariance: Float[np.ndarray, "window window"]

    @staticmethod
    def at(fit: Refit, weights: Float[np.ndarray, "window"]) -> "_Step":
        sums = fit.sums(weights)
        ridge = np.pad(np.where(fit.rule.windows.parents != UNUSED, RIDGE, 1), (1, 0))
        ridge += _FAINT * np.diagonal(sums.information)
        inverse = np.linalg.inv(sums.information + np.diag(ridge))
        scores = sums.scores - RIDGE * np.pad(weights, (1, 0)) / len(sums.scores)
        return _Step(sums, (scores @ inverse)[:, 1:], inverse[1:, 1:])


def contrasts(fits: Sequence[Refit], parents: Sequence[Int[np.ndarray, "slot"]]) -> list[Contrast]:
    """The test of the base rate, and then one for the slots of each parent."""
    steps = [_Step.at(fit, fit.rule.response.weights) for fit in fits]
    return [_of_base_rate(steps), *(_of_parent(fits, steps, slots) for slots in parents)]


def _of_parent(fits: Sequence[Refit], steps: list[_Step], slots: np.ndarray) -> Contrast:
    """From the weights that suit both logs, would each log step to the same place?"""
    own, pair = np.array([fit.rule.response.weights for fit in fits]), np.ix_(slots, slots)
    precisions = np.linalg.inv([step.covariance[pair] for step in steps])
    shared = own.copy()
    pulled = np.einsum("sij,sj->i", precisions, own[:, slots])
    shared[:, slots] = np.linalg.solve(precisions.sum(axis=0), pulled)
    first, second = map(_Step.at, fits, shared)
    pulls = np.vstack([-first.pulls, second.pulls])[:, slots]
    covariance = (first.covariance + second.covariance)[pair]
    variances = np.maximum((pulls**2).sum(axis=0), np.diagonal(covariance))
    slot = int(slots[np.argmax(pulls.sum(axis=0) ** 2 / variances)])
    return Contrast(_p_value(pulls, covariance), float(own[0, slot]), float(own[1, slot]), slot)


def _of_base_rate(steps: list[_Step]) -> Contrast:
    """The mean rate with empty windows must differ, and in the same way at rest.

    So a stimulus that has only grown stronger is no change (an intersection-union test).
    """
    p_values, differences, fitted = [], [], []
    for part in range(2):
        counts, times, rates, dispersions = map(
            np.array, zip(*(_background(step, part) for step in steps), strict=True)
        )
        spans, shared = times.sum(axis=1), rates @ times.sum(axis=1) / times.sum()
        pulls = ((counts - shared * times) * ([-1, 1] / spans)[:, None]).reshape(-1, 1)
        p_values.append(_p_value(pulls, np.full((1, 1), shared * (dispersions / spans).sum())))
        differences.append(pulls.sum())
        fitted.append(np.log(rates).tolist())
    return Contrast(max(p_values) if np.prod(differences) > 0 else 1.0, *fitted[0])


def _background(step: _Step, part: int) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Each block's events without a parent, and its time; their rate; their variance over mean."""
    background, expected, observed, time = step.sums.totals[:, part].T
    total, information = background.sum(), step.sums.information
    share = total / expected.sum()
    # Whatever the weights gain, the background loses.
    slopes = step.sums.trends[part] + total * information[0, 1:] / information[0, 0]
    counts = background + share * (observed - expected) - step.pulls @ slopes
    return counts, time, total / time.sum(), share + slopes @ step.covariance @ slopes / total


def _p_value(pulls: Float[np.ndarray, "block n"], covariance: Float[np.ndarray, "n n"]) -> float:
    """The chi-squared test that the blocks' pulls have mean zero, with a floor on each variance."""
    from scipy.special import chdtrc

    whitened = np.linalg.solve(np.linalg.cholesky(covariance), pulls.T)
    variances, axes = np.linalg.eigh(whitened @ whitened.T)
    statistic = ((whitened.sum(axis=1) @ axes) ** 2 / np.maximum(variances, 1)).sum()
    return float(chdtrc(len(covariance), statistic))
