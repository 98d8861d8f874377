"""What `learn` does with logs that no selection of a few terms fits."""

import functools
import itertools

import numpy as np
import pytest
from scipy import signal, special, stats

import jgem
from jgem import loglinear
from jgem.loglinear._mixed import VARIANCES, Mixed
from jgem.loglinear._review import edge_probability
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


@pytest.mark.parametrize("pairs", [5, 30, 5000])
def test_an_edges_probability_is_its_share_of_all_graphs(pairs):
    evidence = np.array([9.0, 4, 2.5, 0, -3])
    graphs = np.array(list(itertools.product([0, 1], repeat=evidence.size)))
    shape = graphs.sum(axis=1) + 1, pairs - graphs.sum(axis=1) + 1
    weights = np.exp(graphs @ evidence) * special.beta(*shape) * special.betainc(*shape, 0.5)
    expected = weights @ graphs / weights.sum()
    assert edge_probability(evidence, pairs)(evidence) == pytest.approx(expected, abs=1e-3)


def cascades(true, labels, offspring):
    """Each event of a parent has so many of its child, on average, about 30 later."""
    rng = np.random.default_rng(0)
    matrix = np.zeros((labels, labels))
    matrix[tuple(np.transpose(true))] = offspring
    generations = [(rng.integers(1, 10**6, 700 * labels), np.arange(700 * labels) % labels)]
    while generations[-1][0].size:
        times, codes = generations[-1]
        born = rng.poisson(matrix[codes]).ravel()
        causes, codes = np.divmod(np.arange(born.size).repeat(born), labels)
        generations.append((times[causes] + rng.geometric(1 / 30, causes.size), codes))
    return jgem.from_arrays(*map(np.concatenate, zip(*generations, strict=True)))


@pytest.mark.parametrize(
    ("true", "labels", "offspring"),
    [
        pytest.param([*((parent, 6) for parent in range(6)), (6, 7), (6, 8)], 12, 0.6, id="hub"),
        pytest.param(
            [(p, (p + step) % 6) for p in range(6) for step in range(1, 5)], 6, 0.18, id="dense"
        ),
    ],
)
def test_overall_activity_neither_hides_causes_that_add_up_nor_makes_others_inhibit(
    true, labels, offspring
):
    found = pairs(loglinear.learn(cascades(true, labels, offspring)))
    assert {(parent, child) for parent, child in found if parent != child} == set(true)


def test_a_hidden_drive_that_outlasts_the_horizon_makes_few_edges():
    rng, false = np.random.default_rng(0), 0
    for _ in range(4):
        drive = np.exp(signal.lfilter([0.2], [1, -0.98], rng.normal(size=5000)))
        times = rng.choice(drive.size, 2400, p=drive / drive.sum()) + rng.random(2400)
        fit = loglinear.learn(jgem.from_arrays(times, rng.integers(6, size=2400)), horizon=3)
        false += sum(parent != child for parent, child in pairs(fit))
    # No model of a hidden drive is exact, so allow what testing each pair at 5% would give.
    assert false <= 0.05 * 4 * 6 * 5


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


def test_a_workflow_is_simulated_from_its_usual_first_label():
    """All 200 cases begin with A, so any other label does in under 1% of simulations."""
    drawn = [jgem.simulate(key, workflow(), 5000) for key in range(20)]
    assert sum(one.codes[0] == 0 for one in drawn) >= 17


def test_a_delayed_edge_beside_a_workflow_is_found():
    rng = np.random.default_rng(0)
    cycle = rng.geometric(1 / 200, 6000).cumsum()
    causes = rng.integers(1, cycle[-1], 100)
    trains = {"A": cycle[::2], "B": cycle[1::2], "C": causes}
    trains["D"] = causes + rng.integers(4000, 5000, causes.size)
    assert ("C", "D") in pairs(loglinear.learn(jgem.from_lists(trains)))
