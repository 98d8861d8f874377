"""The penalised fit of given windows, against a general optimiser and the optimality conditions."""

import dataclasses

import jax
import numpy as np
import pytest

import jgem
from jgem import loglinear
from tests.loglinear import oracle
from tests.loglinear.logs import END, LABELS, START, draw, full_model
from tests.loglinear.oracle import HOUR
from tests.lowering import assert_lowers

WINDOWS = {"B": {"A": [2 * HOUR, 5 * HOUR], "C": [HOUR, 3 * HOUR]}, "C": {"C": [4 * HOUR]}}
STRUCTURE = loglinear.structure(WINDOWS, LABELS, threshold=2)
LOGS, EVENTS = draw(0, size=120)


@pytest.mark.parametrize("penalty", [0, 3, 1000])
def test_the_lasso_reaches_the_optimisers_optimum(penalty):
    fit, total = loglinear.fit(STRUCTURE, EVENTS, penalty), 0
    for child in range(3):
        rows = oracle.regression(STRUCTURE, child, LOGS, START, END)
        bias, weights, value = oracle.lasso(*rows, penalty)
        np.testing.assert_allclose(fit.model.weights[child], weights, atol=2e-3)
        np.testing.assert_array_equal(fit.model.weights[child] == 0, weights == 0)
        assert fit.model.biases[child] == pytest.approx(bias, abs=2e-3)
        total += value
    assert fit.converged
    assert fit.score == pytest.approx(total, abs=1e-3)


def test_the_group_penalty_keeps_or_drops_an_edges_windows_together():
    design, counts = oracle.regression(STRUCTURE, 1, LOGS, START, END)
    pulls = np.linalg.norm((design.T @ (counts - counts.mean())).reshape(2, 2), axis=1)
    penalty = pulls.mean()  # between the pulls of the two edges, so that just one stays
    model = loglinear.fit(STRUCTURE, EVENTS, penalty, group=True).model
    expected = HOUR * np.exp(model.biases[1] + design @ model.weights[1])
    slopes, weights = (design.T @ (counts - expected)).reshape(2, 2), model.weights[1].reshape(2, 2)
    weak, strong = np.argsort(pulls)
    assert not weights[weak].any()
    assert np.linalg.norm(slopes[weak]) < penalty
    direction = weights[strong] / np.linalg.norm(weights[strong])
    np.testing.assert_allclose(slopes[strong], penalty * direction, atol=0.02)


def test_one_window_has_the_textbook_rate_ratio_and_interval():
    events = jgem.from_lists({"A": [2, 6], "B": [2.5, 3, 6.5, 7, 9]}, start=0, end=10)
    [edge] = jgem.edges(loglinear.fit(loglinear.structure({"B": {"A": [1]}}), events))
    effect, error = np.log((4 / 2) / (1 / 8)), np.sqrt(1 / 4 + 1 / 1)
    assert edge.interval == pytest.approx([effect - 1.96 * error, effect + 1.96 * error], abs=0.01)


def test_a_batch_under_jit_and_vmap_gives_the_hosts_fits():
    logs, penalties = [EVENTS, draw(1, size=100)[1]], np.array([0.0, 3.0])
    fit_all = jax.jit(jax.vmap(lambda events, penalty: loglinear.fit(STRUCTURE, events, penalty)))
    fits = jgem.unstack(fit_all(jgem.stack(logs), penalties))
    for found, events, penalty in zip(fits, logs, penalties, strict=True):
        expected = loglinear.fit(STRUCTURE, events, penalty)
        np.testing.assert_allclose(found.model.weights, expected.model.weights, atol=5e-3)
        np.testing.assert_allclose(found.model.covariance, expected.model.covariance, atol=2e-3)
        assert found.score == pytest.approx(expected.score, rel=1e-5)


def _simulate(model, events):
    past = jgem.simulate(jax.random.key(0), model, 50.0 * HOUR, 64)
    return past, jgem.simulate(jax.random.key(1), model, 5.0 * HOUR, 16, history=past)


TRACEABLE = {
    "fit": lambda model, events: loglinear.fit(model.structure, events, 1.0),
    "group fit": lambda model, events: loglinear.fit(STRUCTURE, events, 1.0, group=True),
    "likelihood": lambda model, events: jax.value_and_grad(
        lambda weights: jgem.log_likelihood(dataclasses.replace(model, weights=weights), events)
    )(model.weights),
    "simulate": _simulate,
}


@pytest.mark.parametrize("name", TRACEABLE)
def test_it_lowers_for_accelerators(name):
    leaves, tree = jax.tree.flatten((full_model(0), EVENTS))
    assert_lowers(lambda leaves: jax.tree.leaves(TRACEABLE[name](*tree.unflatten(leaves))), leaves)


@pytest.mark.parametrize("penalty", [-1, np.nan, [1, 2]])
def test_a_bad_penalty_is_refused(penalty):
    with pytest.raises(jgem.InputError, match="penalty must be"):
        loglinear.fit(STRUCTURE, EVENTS, penalty)
