"""The solver against closed forms, SciPy and the optimality conditions."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jgem import Status
from jgem._host import traceable
from jgem._poisson import Penalty, solve
from tests.poisson import oracle

ROWS, FEATURES = 400, 12
GROUPS = np.arange(FEATURES) // 4
compiled = traceable(jax.jit(solve))


def run(design, counts, exposure, l1=0.0, ridge=0.0, lower=-np.inf, upper=np.inf, **options):
    """Every call has the same shapes, and so shares one compilation."""
    fields = (l1, ridge, lower, upper, options.get("group", 0.0))
    penalty = Penalty(*(np.full(FEATURES, field, float) for field in fields), GROUPS)
    limits = {"tolerance": 1e-7, "max_iterations": options.get("max_iterations", 100)}
    return compiled(design, counts.astype(float), exposure, penalty, **limits)


def problem(seed, spread=1.0):
    """Nested windows, which are nearly collinear, and exposures over five orders of magnitude."""
    rng = np.random.default_rng(seed)
    ages = rng.random((ROWS, 3, 1))
    design = (ages < [0.3, 0.33, 0.36, 0.7]).reshape(ROWS, FEATURES).astype(float)
    weights = spread * rng.normal(size=FEATURES) * (rng.random(FEATURES) < 0.4)
    exposure = 10 ** rng.uniform(-3, 2, ROWS)
    rates = np.exp(design @ weights)
    return design, rng.poisson(exposure * rates / np.average(rates, weights=exposure)), exposure


def test_one_binary_feature_gives_the_rate_ratio_and_its_variance():
    design, counts, exposure = problem(0)
    design[:, 1:] = 0
    on = design[:, 0] > 0
    rate_on, rate_off = (counts[side].sum() / exposure[side].sum() for side in (on, ~on))
    found = run(design, counts, exposure)
    assert found.weights[0] == pytest.approx(np.log(rate_on / rate_off), abs=1e-8)
    assert found.bias == pytest.approx(np.log(rate_off), abs=1e-8)
    eta = np.log(np.where(on, rate_on, rate_off))
    assert found.loss == pytest.approx(counts.sum() - counts @ eta)


@pytest.mark.parametrize("ridge", [0.0, 30.0])
def test_factors_signs_and_masks_agree_with_scipy(ridge):
    design, counts, exposure = problem(1)
    l1 = np.linspace(0, 8, FEATURES)
    positive, negative = np.arange(FEATURES) % 3 > 0, np.arange(FEATURES) % 4 > 0
    bounds = np.where(negative, -np.inf, 0), np.where(positive, np.inf, 0)
    found = run(design, counts, exposure, l1, ridge, *bounds)
    weights, bias = oracle.lasso(design, counts, exposure, l1, ridge, positive, negative)
    np.testing.assert_allclose(found.weights, weights, atol=1e-5)
    np.testing.assert_array_equal(found.weights == 0, weights == 0)
    assert found.bias == pytest.approx(bias, abs=1e-5)


@given(st.integers(0, 10**6), st.sampled_from([0.0, 1e-3, 1.0, 30.0]), st.sampled_from([1.0, 6.0]))
def test_the_lasso_meets_the_kkt_conditions(seed, l1, spread):
    design, counts, exposure = problem(seed, spread)
    found = run(design, counts, exposure, l1)
    assert found.status == Status.OK
    assert oracle.lasso_violation(design, counts, exposure, found.weights, found.bias, l1) < 1.1e-7


@given(st.integers(0, 10**6), st.sampled_from([0.1, 10.0, 100.0]), st.sampled_from([1.0, 6.0]))
def test_the_group_lasso_meets_the_kkt_conditions(seed, strength, spread):
    design, counts, exposure = problem(seed, spread)
    found = run(design, counts, exposure, group=strength)
    assert found.status == Status.OK
    gradient, _ = oracle.gradients(design, counts, exposure, found.weights, found.bias)
    for weights, slope in zip(found.weights.reshape(3, 4), gradient.reshape(3, 4), strict=True):
        if weights.any():
            pull = strength * weights / np.linalg.norm(weights)
            np.testing.assert_allclose(slope, -pull, atol=2e-7)
        else:
            assert np.linalg.norm(slope) <= strength + 1e-6


def test_padding_constant_and_repeated_columns_are_harmless():
    design, counts, exposure = problem(2)
    design[:, 0], design[:, 1] = 3.0, design[:, 2]
    exposure[-50:], design[-50:] = 0, 1e9
    found = run(design, counts, exposure)
    assert found.status == Status.OK
    assert found.weights[0] == 0
    real = design[:-50], counts[:-50], exposure[:-50]
    assert oracle.lasso_violation(*real, found.weights, found.bias, 0) < 1e-6


def test_no_events_give_no_weights_and_a_finite_bias():
    design, counts, exposure = problem(3)
    found = run(design, 0 * counts, exposure)
    assert found.status == Status.OK
    assert not found.weights.any()
    assert -50 < found.bias < -20


def test_each_failure_has_its_status():
    design, counts, exposure = problem(4)
    assert run(design, counts, exposure, max_iterations=1).status == Status.MAX_ITERATIONS
    design[3, 3] = np.nan
    assert run(design, counts, exposure).status == Status.BAD_VALUES


def test_float32_under_vmap_reaches_a_fair_tolerance_and_owns_up_to_an_unfair_one():
    design, counts, exposure = problem(5)

    def single(tolerance):
        return solve(design, counts, exposure.astype(np.float32), Penalty(2.0), tolerance=tolerance)

    found = jax.jit(jax.vmap(single))(np.array([1e-2, 1e-9]))
    assert found.weights.dtype == np.float32
    assert found.status.tolist() == [Status.OK, Status.STALLED]
    exact = run(design, counts, exposure, 2.0).weights
    np.testing.assert_allclose(found.weights, [exact, exact], atol=1e-3)
