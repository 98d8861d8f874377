"""Measurements with intervals, predictions with allowances, and the one test that compares them.

A claim stands if its interval meets its predicted range. Each interval misses the truth with
probability `ALPHA`, so by Bonferroni's inequality a run of up to `MAX_COMPARISONS` raises a false
alarm with probability at most `FALSE_ALARM_RATE`. Arrays are compared element by element.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

FALSE_ALARM_RATE = 0.01
MAX_COMPARISONS = 1000
ALPHA = FALSE_ALARM_RATE / MAX_COMPARISONS


class Estimate(NamedTuple):
    """A measured value and its interval."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def at(self, *index: Any) -> "Estimate":
        """The part of an array of estimates that an index selects."""
        return Estimate(self.value[index], self.low[index], self.high[index])


class Prediction(NamedTuple):
    """The range in which theory puts a value."""

    low: ArrayLike
    high: ArrayLike


def near(value: ArrayLike, allowance: ArrayLike = 0.0) -> Prediction:
    """A value, give or take what a limit theorem or rounding leaves open."""
    return Prediction(np.subtract(value, allowance), np.add(value, allowance))


def at_least(value: ArrayLike) -> Prediction:
    """A lower bound."""
    return Prediction(value, np.inf)


def at_most(value: ArrayLike) -> Prediction:
    """An upper bound."""
    return Prediction(-np.inf, value)


def exactly(value: ArrayLike) -> Estimate:
    """A value that owes nothing to chance."""
    return within(value, 0.0)


def within(value: ArrayLike, margin: ArrayLike) -> Estimate:
    """A value with a known margin at the level `ALPHA`."""
    value = np.asarray(value, float)
    return Estimate(value, value - margin, value + margin)


def normal(value: ArrayLike, standard_error: ArrayLike) -> Estimate:
    """A normal statistic whose standard error is known."""
    return within(value, stats.norm.isf(ALPHA / 2) * np.asarray(standard_error))


def mean(samples: ArrayLike) -> Estimate:
    """Student's interval, over independent and roughly normal replicates on the last axis."""
    samples = np.asarray(samples, float)
    reach = stats.t.isf(ALPHA / 2, samples.shape[-1] - 1)
    return within(samples.mean(axis=-1), reach * stats.sem(samples, axis=-1))


def mean_square(samples: ArrayLike) -> Estimate:
    """The chi-squared interval, over independent centred normal replicates on the last axis."""
    samples = np.asarray(samples, float)
    total, count = np.square(samples).sum(axis=-1), samples.shape[-1]
    law = stats.chi2(count)
    return Estimate(total / count, total / law.isf(ALPHA / 2), total / law.ppf(ALPHA / 2))


def frequency(outcomes: ArrayLike) -> Estimate:
    """Clopper and Pearson's exact interval, over independent outcomes on the last axis."""
    outcomes = np.asarray(outcomes, bool)
    hits, misses = outcomes.sum(axis=-1), (~outcomes).sum(axis=-1)
    return Estimate(
        hits / (hits + misses),
        np.where(hits > 0, stats.beta.ppf(ALPHA / 2, hits, misses + 1), 0),
        np.where(misses > 0, stats.beta.isf(ALPHA / 2, hits + 1, misses), 1),
    )


def log_slope(x: ArrayLike, y: ArrayLike) -> np.ndarray:
    """The least-squares exponent in `y ~ x ** slope`, along the first axis of `y`."""
    centred = np.log(x) - np.log(x).mean()
    return np.tensordot(centred, np.log(y), 1) / (centred @ centred)


@dataclass(frozen=True)
class Finding:
    """The outcome of one test. Of several comparisons it shows the one that agrees least.

    Attributes:
        statement: What is claimed, or for a control what is wrong on purpose.
        is_control: Whether the test ought to reject.
        passed: Whether it did as it ought to.
        predicted: The ends of the predicted range; None where it is open.
        measured: The value and the ends of its interval; None where not finite.
        comparisons: How many values were compared.
    """

    statement: str
    is_control: bool
    passed: bool
    predicted: list[float | None]
    measured: list[float | None]
    comparisons: int


def claim(statement: str, measured: Estimate, predicted: Prediction) -> Finding:
    """Pass if every interval meets its predicted range."""
    return _compare(statement, measured, predicted, is_control=False)


def control(statement: str, measured: Estimate, predicted: Prediction) -> Finding:
    """The same test on something known to be wrong: pass if an interval misses its range."""
    return _compare(statement, measured, predicted, is_control=True)


def finite(values: ArrayLike) -> list[float | None]:
    """Plain numbers for JSON, which has no infinity."""
    return [float(value) if np.isfinite(value) else None for value in np.ravel(values)]


def _compare(
    statement: str, measured: Estimate, predicted: Prediction, is_control: bool
) -> Finding:
    columns = np.array([column.ravel() for column in np.broadcast_arrays(*measured, *predicted)])
    value, low, high, least, most = columns
    # A NaN neither supports a claim nor rejects a control.
    unusable = np.isnan(columns).any(axis=0) | np.isinf(value)
    rejected = (high < least) | (low > most)
    with np.errstate(invalid="ignore"):
        distance = np.maximum(least - value, value - most)
        reach = np.where(value < least, high - value, value - low)
        strain = distance / np.maximum(reach, 1e-12)
    shown = np.lexsort((strain, rejected, unusable))[-1]
    return Finding(
        statement,
        is_control,
        passed=bool(not unusable.any() and rejected.any() == is_control),
        predicted=finite(columns[3:, shown]),
        measured=finite(columns[:3, shown]),
        comparisons=value.size,
    )
