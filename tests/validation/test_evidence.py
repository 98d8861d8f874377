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
    for end in evidence.mean(samples)[1:]:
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
