"""The fit of given windows, against a general optimiser and the optimality conditions."""

import dataclasses

import jax
import numpy as np
import pytest

import jgem
from jgem import loglinear, tgem
from jgem._host import full_precision
from jgem.loglinear._scorer import RIDGE
from jgem.loglinear._structure import as_structure
from jgem.tgem._fit import fit_in_context
from tests.loglinear import oracle
from tests.loglinear.logs import HOURS, LABELS, build, draw, full_model, full_tgem
from tests.loglinear.oracle import HOUR
from tests.lowering import assert_lowers

pytestmark = pytest.mark.slow

WINDOWS = {"B": {"A": [2 * HOUR, 5 * HOUR], "C": [HOUR, 3 * HOUR]}, "C": {"C": [4 * HOUR]}}
STRUCTURE = loglinear.structure(WINDOWS, LABELS, threshold=2)
LOG, EVENTS = draw(0, size=120)


@pytest.mark.parametrize("penalty", [0, 3, 1000])
def test_the_lasso_reaches_the_optimisers_optimum(penalty):
    fit, total = loglinear.fit(STRUCTURE, EVENTS, penalty), 0
    for child in range(3):
        rows = oracle.regression(STRUCTURE, child, LOG)
        bias, weights, value = oracle.optimum(*rows, penalty)
        np.testing.assert_allclose(fit.model.weights[child], weights, atol=2e-3)
        np.testing.assert_array_equal(fit.model.weights[child] == 0, weights == 0)
        assert fit.model.biases[child] == pytest.approx(bias, abs=2e-3)
        total += value
    assert fit.converged
    assert fit.score == pytest.approx(total, abs=1e-3)


def test_the_group_penalty_keeps_or_drops_an_edges_windows_together():
    design, counts, _ = oracle.regression(STRUCTURE, 1, LOG)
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


@pytest.mark.parametrize("penalty", [0, 2])
def test_a_refit_keeps_the_context_and_reaches_the_optimum_in_it(penalty):
    """B's excitations add, and the log is one in which it does follow A."""
    given = dataclasses.replace(full_model(0), inputs=("C",))
    rows = [[((time - one.began) // HOUR, code) for time, code in one.rows[::2]] for one in LOG]
    echoes = [[(at + 1, 1) for at, code in own if code == 0 and at < HOURS] for own in rows]
    log, events = build([own + more for own, more in zip(rows, echoes, strict=True)], (0, 7, 0))
    fit, structure, total = loglinear.fit(given, events, penalty), given.structure, 0
    for child, additive in enumerate(structure.additive):
        rows = oracle.regression(structure, child, log)
        bias, weights, value = oracle.optimum(*rows, penalty, RIDGE, additive)
        np.testing.assert_allclose(fit.model.weights[child], weights, atol=2e-3)
        assert fit.model.biases[child] == pytest.approx(bias, abs=2e-3)
        total += value
    assert fit.converged
    assert fit.model.weights[1].max() > 0.5
    assert fit.score == pytest.approx(total, abs=1e-3)
    np.testing.assert_array_equal(fit.model.context.values, given.context.values)
    np.testing.assert_array_equal(fit.model.structure.roles, structure.roles)
    assert fit.model.inputs == given.inputs


def test_a_timescale_fit_in_a_context_has_the_oracles_rates_and_score():
    structure, total = full_tgem(0).structure, 0
    fit = tgem.fit(structure, EVENTS, horizon=HOUR)
    for child, size in enumerate(structure.sizes):
        states = np.array([oracle.state(structure, child, *hour) for hour in oracle.observed(LOG)])
        counts = oracle.event_counts(LOG, child)
        offset = oracle.offsets(structure.context, child, LOG)
        seen, time = (np.bincount(states, one, size) for one in (counts, HOUR * np.exp(offset)))
        np.testing.assert_array_equal(fit.model.counts[child, :size], seen)
        np.testing.assert_allclose(fit.model.durations[child, :size], time, rtol=1e-10)
        total += oracle.poisson(counts, np.log(np.maximum(seen / time, 1e-300))[states] + offset)
    price = structure.sizes.sum() * np.log(len(oracle.observed(LOG)))
    assert fit.score == pytest.approx(total - price, rel=1e-10)
    traced = jax.jit(tgem.fit)(structure, EVENTS)
    np.testing.assert_allclose(traced.model.rates, fit.model.rates, rtol=1e-5)


@pytest.mark.parametrize("module", [loglinear, tgem])
def test_a_lone_parents_evidence_is_the_likelihood_lost_without_it(module):
    """A has two windows on B, in a context."""
    structure = dataclasses.replace(full_tgem(0).structure, roles=None)
    edge = next(edge for edge in jgem.edges(module.fit(structure, EVENTS)) if edge.child == "A")
    design, counts, offset = oracle.regression(as_structure(structure), 0, LOG)
    without = oracle.optimum(0 * design, counts, offset)[2]
    if module is tgem:
        states = [oracle.state(structure, 0, *hour) for hour in oracle.observed(LOG)]
        design = np.eye(structure.capacity)[states]
    lost = oracle.optimum(design, counts, offset)[2] - without
    assert edge.evidence == pytest.approx(lost, abs=1e-3)
    if module is tgem:
        with full_precision():
            exposure = fit_in_context(structure, EVENTS)[1]
        assert exposure.evidence[0, :2] == pytest.approx([lost] * 2, abs=1e-3)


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
    "timescale fit": lambda model, events: tgem.fit(full_tgem(0).structure, events),
}


@pytest.mark.parametrize("name", TRACEABLE)
def test_it_lowers_for_accelerators(name):
    leaves, tree = jax.tree.flatten((jgem.dynamic(full_model(0)), EVENTS))
    assert_lowers(lambda leaves: jax.tree.leaves(TRACEABLE[name](*tree.unflatten(leaves))), leaves)


@pytest.mark.parametrize("penalty", [-1, np.nan, [1, 2]])
def test_a_bad_penalty_is_refused(penalty):
    with pytest.raises(jgem.InputError, match="penalty must be"):
        loglinear.fit(STRUCTURE, EVENTS, penalty)
