"""What `learn` does with logs that no selection of a few terms fits."""

import functools

import numpy as np
import pytest
from scipy import stats

import jgem
from jgem import loglinear
from jgem.loglinear._mixed import VARIANCES, Mixed
from tests.loglinear.test_learn import kinds, log_of, pairs
from tests.verbs.models import Z


def test_bayes_factors_and_new_priors_are_those_of_a_normal_linear_model():
    rng = np.random.default_rng(0)
    design, block = rng.normal(size=(30, 5)), slice(1, 3)
    data = design @ rng.normal(size=5) + rng.normal(size=30)

    def posterior(variances):
        information = design.T @ design + np.diag(1 / variances)
        return Mixed(np.linalg.solve(information, design.T @ data), information, 1 / variances)

    def with_block(variance):
        return np.array([9.0, variance, variance, 0.5, 2.0])

    def marginal(variance):
        covariance = design * with_block(variance) @ design.T + np.eye(30)
        return stats.multivariate_normal.logpdf(data, cov=covariance)

    mixed = posterior(with_block(1))
    expected = [marginal(variance) - marginal(0) for variance in VARIANCES]
    np.testing.assert_allclose(mixed.log_bayes_factors([block])[0], expected, atol=1e-8)
    for got, true in zip(mixed.with_variance(block, 0.1), posterior(with_block(0.1)), strict=True):
        np.testing.assert_allclose(got, true)


def test_causes_that_add_up_do_not_make_the_other_labels_inhibit():
    """Activity can stand for a hub's six parents, if the labels that are not cancel it."""
    rng = np.random.default_rng(0)
    trains = {label: rng.integers(1, 10**6, 700) for label in range(12)}
    true = [*((parent, 6) for parent in range(6)), (6, 7), (6, 8)]
    for parent, child in true:
        causes = trains[parent].repeat(rng.poisson(0.6, trains[parent].size))
        trains[child] = np.append(trains[child], causes + rng.geometric(1 / 30, causes.size))
    found = pairs(loglinear.learn(jgem.from_lists(trains)))
    assert {(parent, child) for parent, child in found if parent != child} == set(true)


def cases(seed, count):
    """Cycles of four labels. Each case has its own mean wait, of 50 or of 400."""
    rng = np.random.default_rng(seed)
    means = rng.choice([50, 400], (count, 1))
    times = rng.geometric(1 / means, (count, 40)).cumsum(axis=1)
    events = log_of(times.ravel(), np.arange(times.size) % 4, np.arange(count).repeat(40))
    return events, -np.log(means) - np.diff(times) / means


@functools.cache
def workflow():
    return loglinear.learn(cases(0, 200)[0])


def test_a_new_cases_pace_is_learned_from_its_first_events_and_is_no_edge():
    """Knowing the mean wait gains log(225 / sqrt(50 * 400)) = 0.46 nats an event over not."""
    events, informed = cases(1, 200)
    assert "pace" in kinds(workflow())
    assert not pairs(workflow())
    # Learning the pace costs a case log 2 at best, and a fit pays for its weights too.
    assert informed.mean() - 0.1 < jgem.score(workflow(), events).per_event < informed.mean()


def test_a_workflows_model_expects_as_many_events_as_it_was_fitted_to():
    events = cases(0, 200)[0]
    expected = [
        path.rates @ (path.ends - path.starts) * events.tick
        for path in workflow().model.rate_paths(events)
    ]
    counts = np.bincount(events.codes[events.scored])
    assert expected == pytest.approx(counts, abs=Z * counts.min() ** 0.5)
