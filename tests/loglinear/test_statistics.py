"""The sufficient statistics, against the oracle's likelihood of the log itself."""

import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import jgem
from jgem import loglinear
from tests.loglinear import oracle
from tests.loglinear.logs import HOURS, build, draw, full_model, full_tgem, logs
from tests.lowering import assert_lowers

MODEL, (LOG, EVENTS) = full_model(0), draw(0)


def restructured(model, **changes):
    return dataclasses.replace(model, structure=dataclasses.replace(model.structure, **changes))


@pytest.fixture(scope="module")
def stats():
    return loglinear.statistics(MODEL, EVENTS)


@settings(max_examples=3)
@given(seed=st.integers(0, 2**16), case=logs())
@example(seed=1, case=build([[], [], []]))
@example(seed=2, case=draw(1, histories=(9, HOURS, 0)))
def test_the_likelihood_is_the_oracles(seed, case):
    model, (log, events) = full_model(seed), case
    found = jgem.log_likelihood(model, loglinear.statistics(model.structure, events))
    assert found == pytest.approx(oracle.log_likelihood(model, log), rel=1e-10)


def test_they_serve_other_weights_other_additive_labels_and_no_ceilings(stats):
    other = restructured(MODEL, additive=np.array([True, False, True]))
    other = dataclasses.replace(other, weights=-2 * MODEL.weights, ceilings=np.full(3, np.inf))
    expected = oracle.log_likelihood(other, LOG)
    for model in (other, dataclasses.replace(other, ceilings=None)):
        assert stats.log_likelihood(model) == pytest.approx(expected, rel=1e-10)


def test_the_slope_is_the_oracles_where_ceilings_bind(stats):
    free = dataclasses.replace(MODEL, ceilings=None)
    assert abs(stats.log_likelihood(free) - stats.log_likelihood(MODEL)) > 1
    rng = np.random.default_rng(0)
    direction = jax.tree.map(lambda leaf: leaf * rng.normal(size=leaf.shape), MODEL)
    above, below = (
        oracle.log_likelihood(jax.tree.map(lambda a, b, h=h: a + h * b, MODEL, direction), LOG)
        for h in (1e-7, -1e-7)
    )
    slopes = jax.jit(jax.grad(jgem.log_likelihood))(MODEL, stats)
    along = np.sum(slopes.biases * direction.biases) + np.sum(slopes.weights * direction.weights)
    assert along == pytest.approx((above - below) / 2e-7, rel=1e-4)


def test_a_long_log_has_as_few_rows_as_a_short_one():
    times = 2 * np.arange(30_000)  # enough for several visits to the host
    events = jgem.from_lists({"A": times + 1, "B": times + 1.25}, start=0, end=60_001)
    graph = loglinear.structure({"B": {"A": [0.25, 0.5, 0.75, 1.25, 1.5]}})
    stats = loglinear.statistics(graph, events)
    rows = stats.exposures > 0
    assert stats.events[rows].tolist() == [30_000, 0, 0, 0, 0, 0, 30_000]
    assert stats.exposures[rows] == pytest.approx([60_001, 15_001, 7500, 15_000, 7500, 7500, 7500])


def test_the_gradient_lowers_for_accelerators(stats):
    models = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), MODEL)
    assert_lowers(jax.vmap(jax.grad(jgem.log_likelihood), (0, None)), models, stats)


def test_what_they_cannot_score_is_refused(stats):
    context = dataclasses.replace(MODEL.context, values=2 * MODEL.context.values)
    for model, cause in [
        (restructured(MODEL, clips=MODEL.structure.clips + 1), "other windows"),
        (restructured(MODEL, context=context), "another context"),
        (full_tgem(0), "only a log-linear model"),
        (jax.tree.map(lambda leaf: leaf[None], MODEL), "batch"),
    ]:
        with pytest.raises(jgem.InputError, match=cause):
            jgem.log_likelihood(model, stats)
    with pytest.raises(jgem.InputError, match="outside jit"):
        jax.jit(loglinear.statistics)(MODEL, EVENTS)
    with pytest.raises(jgem.InputError, match="first argument"):
        loglinear.statistics(EVENTS, MODEL)
