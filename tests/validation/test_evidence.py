"""The intervals keep their level, and the comparison fails when it should."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from validation import evidence
from validation.evidence import at_least, at_most, claim, control, exactly, near, within


@given(st.integers(1, 60), st.floats(0.001, 0.999))
def test_frequency_misses_no_more_often_than_alpha(trials, chance):
    hits = np.arange(trials + 1)
    estimate = evidence.frequency(np.arange(trials) < hits[:, None])
    missed = (chance < estimate.low) | (chance > estimate.high)
    assert stats.binom.pmf(hits, trials, chance) @ missed <= evidence.ALPHA


def test_mean_inverts_students_test():
    samples = np.random.default_rng(0).normal(size=12)
    for end in list(evidence.mean(samples))[1:]:
        assert stats.ttest_1samp(samples, end).pvalue == pytest.approx(evidence.ALPHA)


def test_mean_square_leaves_half_of_alpha_on_each_side():
    estimate = evidence.mean_square(np.full(30, 2.0))
    assert estimate.value == 4
    assert stats.chi2.sf(120 / estimate.low, 30) == pytest.approx(evidence.ALPHA / 2)
    assert stats.chi2.cdf(120 / estimate.high, 30) == pytest.approx(evidence.ALPHA / 2)


def test_log_slope_recovers_exponents():
    x = np.array([2.0, 5, 40])
    assert evidence.log_slope(x, 3 * x[:, None] ** [-0.5, 1]) == pytest.approx([-0.5, 1])


@pytest.mark.parametrize(
    ("predicted", "agrees"),
    [
        (near(1.05), True),
        (near(1.2), False),
        (near(0.8), False),
        (near(1.2, 0.15), True),
        (at_least(1.05), True),
        (at_least(1.2), False),
        (at_most(0.95), True),
        (at_most(0.8), False),
    ],
)
def test_a_control_passes_just_where_a_claim_fails(predicted, agrees):
    assert claim("", within(1, 0.1), predicted).passed == agrees
    assert control("", within(1, 0.1), predicted).passed != agrees


def test_one_bad_element_fails_a_claim_and_is_shown():
    finding = claim("", within([5.0, 0.5, 0.0], [6, 0.1, 1]), near(0))
    assert (finding.passed, finding.comparisons) == (False, 3)
    assert finding.measured == pytest.approx([0.5, 0.4, 0.6])


@pytest.mark.parametrize("test", [claim, control])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nothing_passes_on_a_value_that_is_not_finite(test, value):
    assert not test("", exactly([0, value]), at_least(0)).passed
    assert not test("", exactly([-1, value]), at_least(0)).passed


@pytest.mark.parametrize(("trials", "least", "most"), [(40, 0.6, 0.6), (300, 0.2, 0.5)])
def test_a_frequency_fails_with_the_stated_power_at_the_values_that_it_detects(trials, least, most):
    hits, predicted = np.arange(trials + 1), evidence.Prediction(least, most)
    found = [claim("", evidence.frequency(hits[:-1] < count), predicted) for count in hits]
    fails = [not finding.passed for finding in found]
    below, above = found[0].detects
    assert below < least <= most < above
    for chance in (below, above):
        assert stats.binom.pmf(hits, trials, chance) @ fails == pytest.approx(evidence.POWER)


def test_a_frequency_of_few_trials_admits_what_it_cannot_detect():
    below, above = claim("", evidence.frequency([True] * 12), at_least(0.95)).detects
    assert below < 0.3
    assert above is None
    assert claim("", evidence.frequency([True] * 3), near(0.5)).detects == [None, None]


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    ("estimate", "with_truth"),
    [
        (evidence.mean, np.add),
        (evidence.mean_square, lambda noise, truth: noise * truth**0.5),
        (lambda draws: evidence.normal(draws.mean(axis=-1), 60**-0.5), np.add),
    ],
)
def test_other_estimates_fail_with_the_stated_power(estimate, with_truth, side):
    noise = np.random.default_rng(0).normal(size=(4000, 60))
    truth = claim("", estimate(stats.zscore(noise[0], ddof=1)), near(1, 0.1)).detects[side]
    _, low, high = estimate(with_truth(noise, truth))
    # Four standard errors, for a false alarm in 1 run of 16,000.
    assert ((high < 0.9) | (low > 1.1)).mean() == pytest.approx(0.9, abs=4 * (0.09 / 4000) ** 0.5)
