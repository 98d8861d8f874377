"""Fits against SciPy and the optimality conditions. Most share one shape, to compile once."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jgem
from jgem import par
from tests.par import oracle
from tests.poisson import oracle as poisson

pytestmark = pytest.mark.slow

NODES, STEPS = 6, 460
COUNTS = oracle.draw(1, oracle.network(0, NODES), STEPS)
DESIGN, RESPONSES = oracle.regression([COUNTS])
SHARES = np.full(STEPS - 1, 1 / (STEPS - 1))


def scipy_fit(node, *penalty, design=DESIGN):
    return poisson.lasso(design, RESPONSES[:, node] * SHARES, SHARES, *penalty)


def assert_optimal(trials, penalty, decay=0.25, clip=6, given=None):
    fit = par.fit(trials if given is None else given, penalty, decay=decay, clip=clip)
    assert fit.converged
    assert oracle.violation(fit.model, *oracle.regression(trials, decay, clip), penalty) <= 1e-6
    return fit


def test_each_row_is_what_scipy_finds_for_that_row_alone():
    fit = assert_optimal([COUNTS], 0.03)
    weights, bias = map(
        np.array, zip(*(scipy_fit(node, 0.03) for node in range(NODES)), strict=True)
    )
    np.testing.assert_allclose(fit.model.weights, weights, atol=1e-5)
    np.testing.assert_allclose(fit.model.bias, bias, atol=1e-5)
    np.testing.assert_array_equal(fit.model.weights == 0, weights == 0)
    assert fit.score == pytest.approx(-(STEPS - 1) * par.objective(fit, COUNTS, 0.03), rel=1e-6)


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from([0, 1e-4, 0.02, 10]),
    st.sampled_from([0, 0.25, 0.95]),
    st.sampled_from([1, 6, None]),
)
@pytest.mark.exhaustive
def test_bursty_counts_of_any_size_meet_the_kkt_conditions(seed, penalty, decay, clip):
    rng = np.random.default_rng(seed)
    rates = 10 ** rng.uniform(-2, rng.uniform(-1, 1.5), NODES) * rng.lognormal(size=(STEPS, 1))
    assert_optimal([rng.poisson(rates).astype(np.int32)], penalty, decay, clip)


def test_a_path_in_any_order_holds_the_separate_fits():
    largest = par.largest_penalty(COUNTS)
    penalties = largest * np.array([1, 0.99, 0.1, 2, 0.01])
    fits = par.path(COUNTS, penalties)
    assert np.count_nonzero(fits.model.weights, axis=(1, 2))[[0, 1, 3]].tolist() == [0, 1, 0]
    for fit, penalty in zip(jgem.unstack(fits), penalties, strict=True):
        assert fit.penalty == penalty
        assert oracle.violation(fit.model, DESIGN, RESPONSES, penalty) <= 1e-6


def test_many_nodes_and_few_bins():
    counts = oracle.draw(2, oracle.network(2, 270), 120)
    assert_optimal([counts], 0.25)
    assert_optimal([counts], 0.1)


def test_many_bins_where_rows_with_few_weights_take_short_cuts():
    weights = oracle.network(3, 48)
    weights[:2] = np.random.default_rng(3).normal(0, 0.08, (2, 48))
    counts = oracle.draw(3, weights, 4200)
    fits = par.path(counts, [0.1, 0.05, 0.01])
    sizes = np.count_nonzero(fits.model.weights, axis=2)
    assert np.median(sizes[1]) <= 3 < 10 < min(sizes[1].max(), np.median(sizes[2]))
    for fit in jgem.unstack(fits):
        assert oracle.violation(fit.model, *oracle.regression([counts]), fit.penalty) <= 1e-6


def test_one_row_fitted_alone_is_as_in_the_joint_fit():
    alone = par.fit(COUNTS, 0.03, mask=np.arange(NODES)[:, None] == 2).model.weights
    assert np.flatnonzero(alone.any(axis=1)).tolist() == [2]
    np.testing.assert_allclose(alone[2], par.fit(COUNTS, 0.03).model.weights[2], atol=2e-6)


def test_a_hundred_million_small_counts_need_little_more_than_a_float32_design():
    counts = jax.ShapeDtypeStruct((500_000, 200), np.uint8)
    with jax.enable_x64(False):
        compiled = jax.jit(par.largest_penalty).lower(counts).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 1e9


def test_jit_and_vmap_give_the_host_result_or_a_status():
    batch = np.stack([COUNTS, COUNTS, COUNTS]).astype(np.float32)
    batch[1, 50:55], batch[2, 7, 2] = np.nan, 0.5
    fits = jax.jit(jax.vmap(lambda counts: par.fit(counts, 0.02)))(batch)
    assert fits.model.weights.dtype == np.float32
    assert fits.status.tolist() == [0, 0, jgem.Status.BAD_VALUES]
    for item in range(2):
        expected = par.fit(batch[item], 0.02).model.weights
        np.testing.assert_allclose(fits.model.weights[item], expected, atol=2e-5)


def test_factors_mask_signs_ridge_and_covariates_agree_with_scipy():
    rng = np.random.default_rng(3)
    factors, covariate = rng.choice([0, 1, 3], (NODES, NODES)), rng.normal(size=STEPS)
    mask, signs = rng.random((NODES, NODES)) < 0.8, rng.integers(-1, 2, NODES)
    options = {"factors": factors, "mask": mask, "signs": signs, "covariates": covariate}
    model = par.fit(COUNTS, 0.01, ridge=0.2, **options).model
    for node in range(NODES):
        sides = (np.append(mask[node] & side, True) for side in (signs >= 0, signs <= 0))
        penalty = np.append(0.01 * factors[node], 0), np.append(np.full(NODES, 0.2), 0)
        design = np.column_stack([DESIGN, covariate[1:]])
        weights, _ = scipy_fit(node, *penalty, *sides, design=design)
        found = np.append(model.weights[node], model.covariate_weights[node])
        np.testing.assert_allclose(found, weights, atol=1e-5)


def test_the_group_penalty_keeps_or_drops_all_lags_of_a_parent():
    model = par.fit(COUNTS, 0.06, lags=2, norm="group").model
    gradient = oracle.gradient(model, *oracle.regression([COUNTS], lags=2)).reshape(NODES, NODES, 2)
    kept = model.weights.all(axis=2)
    assert 0 < kept.sum() == model.weights.any(axis=2).sum() < NODES**2
    directions = model.weights[kept] / np.linalg.norm(model.weights[kept], axis=1, keepdims=True)
    np.testing.assert_allclose(gradient[kept], -0.06 * directions, atol=1e-6)
    assert np.linalg.norm(gradient[~kept], axis=1).max() <= 0.06


def test_the_nuclear_norm_meets_its_optimality_conditions_at_a_low_rank():
    fit = par.fit(COUNTS, 0.12, norm="nuclear")
    left, values, right = np.linalg.svd(fit.model.weights)
    rank = np.count_nonzero(values > 1e-12)
    assert 0 < rank < NODES
    pull = -left.T @ oracle.gradient(fit.model, DESIGN, RESPONSES) @ right.T
    np.testing.assert_allclose(pull[:rank], 0.12 * np.eye(NODES)[:rank], atol=1e-5)
    assert np.linalg.norm(pull, 2) <= 0.12 + 1e-5
    expected = par.log_likelihood(fit, COUNTS) - (STEPS - 1) * 0.12 * values.sum()
    assert fit.score == pytest.approx(expected)


@pytest.mark.parametrize("penalty", [0, 0.01])
def test_a_silent_node_has_no_edges(penalty):
    counts = COUNTS.copy()
    counts[:, 2] = 0
    model = assert_optimal([counts], penalty).model
    assert not model.weights[2].any()
    assert not model.weights[:, 2].any()
    assert np.isfinite(par.log_likelihood(model, COUNTS))


@pytest.mark.parametrize("decay", [0, 0.25])
@pytest.mark.parametrize("penalty", [0, 0.01])
def test_extreme_and_degenerate_counts_converge(decay, penalty):
    uneven = np.random.default_rng(4).poisson([2000, 300, 5, 0.5, 0.5, 1], (STEPS, NODES))
    assert_optimal([uneven.astype(np.int32)], penalty, decay, clip=None)
    spiked = COUNTS.copy()
    spiked[100, 0] = spiked[300, 1] = 5000
    assert_optimal([spiked], penalty, decay, clip=None)
    degenerate = COUNTS.copy()
    degenerate[:, 0] += 20
    degenerate[:, 2] = degenerate[:, 1]
    assert_optimal([degenerate], penalty, decay)


def test_rare_events_in_float32_get_the_float64_answer():
    counts = np.random.default_rng(5).poisson(0.002, (200_000, 4)).astype(np.float32)
    narrow = jax.jit(lambda counts: par.fit(counts, 1e-6))(counts)
    exact = par.fit(counts, 1e-6, tolerance=1e-13).model.weights
    assert narrow.converged
    assert np.abs(exact).max() > 0.1
    np.testing.assert_allclose(narrow.model.weights, exact, atol=5e-4)


def test_history_restarts_in_each_trial_and_after_a_gap():
    assert_optimal(np.split(COUNTS, np.cumsum([1, 2, 7, 50])), 0.01, decay=0.9)
    gapped = COUNTS.astype(np.float32)
    gapped[200:205] = np.nan
    assert_optimal([COUNTS[:200], COUNTS[205:]], 0.01, decay=0.9, given=gapped)


def test_running_out_of_iterations_is_an_error():
    with pytest.raises(jgem.FitError, match="ran out of iterations"):
        par.fit(COUNTS, 0.001, max_iterations=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": -1}, "penalty must be finite"),
        ({"penalty": [1, 2]}, "one number"),
        ({"decay": 1}, "below 1"),
        ({"clip": 0}, "clip must be positive"),
        ({"tolerance": 0}, "tolerance"),
        ({"lags": 0}, "lags"),
        ({"mask": np.ones((2, 2))}, "mask must have shape"),
        ({"signs": 2}, "signs must be one of"),
        ({"norm": "l2"}, "norm must be"),
        ({"norm": "nuclear", "signs": 1}, "takes no signs"),
        ({"norm": "group", "groups": [1]}, "each of the 6 parents"),
        ({"covariates": np.ones(3)}, "460 rows"),
        ({"mesh": 4}, "must be a jax.sharding.Mesh"),
        ({"lag": 2}, "unknown option 'lag'"),
        ({"counts": COUNTS[:1]}, "two or more"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(jgem.InputError, match=message):
        par.fit(**{"counts": COUNTS, "penalty": 0.1, **options})
