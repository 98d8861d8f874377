"""Measurements with intervals, predictions with allowances, and the one test that compares them.

A claim stands if its interval meets its predicted range. Each interval misses the truth with
probability `ALPHA`, so by Bonferroni's inequality a run of up to `MAX_COMPARISONS` raises a false
alarm with probability at most `FALSE_ALARM_RATE`. Arrays are compared element by element.

So wide an interval makes a claim easy to meet with few replicates. Each claim therefore also gives
the true values nearest to its range at which it would fail with probability `POWER`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

FALSE_ALARM_RATE = 0.01
MAX_COMPARISONS = 1000
ALPHA = FALSE_ALARM_RATE / MAX_COMPARISONS
POWER = 0.9
_STRETCH = 1 + stats.norm.ppf(POWER) / stats.norm.isf(ALPHA / 2)  # for a normal error

Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Estimate:
    """A measured value and its interval. It unpacks as those three.

    `detects` takes the ends of a predicted range and the interval's margin. It gives the true
    values below and above the range that are rejected with probability `POWER`, or NaN if none is.
    """

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    detects: Callable[[np.ndarray, np.ndarray, np.ndarray], Pair] | None = None

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.value, self.low, self.high))

    def at(self, *index: Any) -> "Estimate":
        """The part of an array of estimates that an index selects."""
        return replace(self, value=self.value[index], low=self.low[index], high=self.high[index])


class Prediction(NamedTuple):
    """The range in which theory puts a value."""

    low: ArrayLike
    high: ArrayLike


def near(value: ArrayLike, allowance: ArrayLike = 0.0) -> Prediction:
    """A value, give or take what a limit theorem or rounding leaves open."""
    value, allowance = np.asarray(value), np.asarray(allowance)
    return Prediction(value - allowance, value + allowance)


def at_least(value: ArrayLike) -> Prediction:
    """A lower bound."""
    return Prediction(value, np.inf)


def at_most(value: ArrayLike) -> Prediction:
    """An upper bound."""
    return Prediction(-np.inf, value)


def exactly(value: ArrayLike) -> Estimate:
    """A value that owes nothing to chance."""
    return within(value, 0.0)


def within(value: ArrayLike, margin: ArrayLike, stretch: float = _STRETCH) -> Estimate:
    """A value with a known margin at the level `ALPHA`, which detects `stretch` such margins."""
    value = np.asarray(value, float)

    def detects(least: np.ndarray, most: np.ndarray, margin: np.ndarray) -> Pair:
        return least - stretch * margin, most + stretch * margin

    return Estimate(value, value - margin, value + margin, detects)


def normal(value: ArrayLike, standard_error: ArrayLike) -> Estimate:
    """A normal statistic whose standard error is known."""
    return within(value, stats.norm.isf(ALPHA / 2) * np.asarray(standard_error))


def mean(samples: ArrayLike) -> Estimate:
    """Student's interval, over independent and roughly normal replicates on the last axis."""
    samples = np.asarray(samples, float)
    freedom = samples.shape[-1] - 1
    reach = stats.t.isf(ALPHA / 2, freedom)
    stretch = special.nctdtrinc(freedom, 1 - POWER, reach) / reach  # from the noncentral t
    return within(samples.mean(axis=-1), reach * stats.sem(samples, axis=-1), stretch)


def mean_square(samples: ArrayLike) -> Estimate:
    """The chi-squared interval, over independent centred normal replicates on the last axis."""
    samples = np.asarray(samples, float)
    total, count = np.square(samples).sum(axis=-1), samples.shape[-1]
    law = stats.chi2(count)
    small, large = law.ppf(ALPHA / 2), law.isf(ALPHA / 2)

    def detects(least: np.ndarray, most: np.ndarray, _: np.ndarray) -> Pair:
        return least * small / law.ppf(POWER), most * large / law.isf(POWER)

    return Estimate(total / count, total / large, total / small, detects)


def frequency(outcomes: ArrayLike) -> Estimate:
    """Clopper and Pearson's exact interval, over independent outcomes on the last axis."""
    outcomes = np.asarray(outcomes, bool)
    hits, misses, count = outcomes.sum(axis=-1), (~outcomes).sum(axis=-1), outcomes.shape[-1]

    def detects(least: np.ndarray, most: np.ndarray, _: np.ndarray) -> Pair:
        # The claim fails at `few` hits or fewer, and at `many` or more.
        few = stats.binom.ppf(ALPHA / 2, count, least) - 1
        many = stats.binom.isf(ALPHA / 2, count, most) + 1
        below = stats.beta.isf(POWER, few + 1, count - few)
        return below, stats.beta.ppf(POWER, many, count - many + 1)

    return Estimate(
        hits / (hits + misses),
        np.where(hits > 0, stats.beta.ppf(ALPHA / 2, hits, misses + 1), 0),
        np.where(misses > 0, stats.beta.isf(ALPHA / 2, hits + 1, misses), 1),
        detects,
    )


def log_slope(x: ArrayLike, y: ArrayLike) -> np.ndarray:
    """The least-squares exponent in `y ~ x ** slope`, along the first axis of `y`."""
    x, y = np.log(np.asarray(x)), np.log(np.asarray(y))
    centred = x - x.mean()
    return np.tensordot(centred, y, 1) / (centred @ centred)


@dataclass(frozen=True)
class Finding:
    """The outcome of one test. Of several comparisons it shows the one that agrees least.

    Attributes:
        statement: What is claimed, or for a control what is wrong on purpose.
        is_control: Whether the test ought to reject.
        passed: Whether it did as it ought to.
        predicted: The ends of the predicted range; None where it is open.
        measured: The value and the ends of its interval; None where not finite.
        detects: The nearest true values, below and above the range, that the test rejects with
            probability `POWER`; None where there is none.
        comparisons: How many values were compared.
    """

    statement: str
    is_control: bool
    passed: bool
    predicted: list[float | None]
    measured: list[float | None]
    detects: list[float | None]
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
    if measured.detects is None:
        raise ValueError(f"the power is not known for {statement!r}")
    columns = np.array([column.ravel() for column in np.broadcast_arrays(*measured, *predicted)])
    value, low, high, least, most = columns
    # A NaN neither supports a claim nor rejects a control.
    unusable = np.isnan(columns).any(axis=0) | np.isinf(value)
    rejected = (high < least) | (low > most)
    with np.errstate(invalid="ignore"):
        distance = np.maximum(least - value, value - most)
        reach = np.where(value < least, high - value, value - low)
        strain = distance / np.maximum(reach, 1e-12)
        detected = np.array(measured.detects(least, most, high - value))
    # A comparison that could not have failed is the last to be shown.
    shown = np.lexsort((strain, np.isfinite(detected).any(axis=0), rejected, unusable))[-1]
    return Finding(
        statement,
        is_control,
        passed=bool(not unusable.any() and rejected.any() == is_control),
        predicted=finite(columns[3:, shown]),
        measured=finite(columns[:3, shown]),
        detects=finite(detected[:, shown]),
        comparisons=value.size,
    )
