"""Learning with nothing to tune, and clustering. Most share one shape, and so one compilation."""

import jax
import numpy as np
import pytest
from scipy import stats

import jgem
from jgem import par
from jgem.par._width import choose_width
from tests.par import oracle
from tests.poisson import oracle as poisson

pytestmark = pytest.mark.slow

NODES, STEPS = 6, 3000
WEIGHTS = oracle.network(0, NODES)
COUNTS = oracle.draw(1, WEIGHTS, STEPS)
# Under a false discovery rate of 1%, this many false edges have a chance below 1 in 1,000.
TOO_MANY = 3


def test_the_graph_is_the_true_one_with_maximum_likelihood_weights_and_errors():
    model = par.learn(COUNTS, decay=0.25, clip=6).model
    kept, true = model.weights != 0, WEIGHTS != 0
    assert kept[abs(WEIGHTS) > 0.15].all()
    assert (kept & ~true).sum() < TOO_MANY
    design, responses = oracle.regression([COUNTS])
    shares = np.full(STEPS - 1, 1 / (STEPS - 1))
    for node, support in enumerate(kept):
        weights, bias = poisson.lasso(design[:, support], responses[:, node] * shares, shares, 0)
        np.testing.assert_allclose(model.weights[node, support], weights, atol=1e-4)
        assert model.bias[node] == pytest.approx(bias, abs=1e-3)
        rows = np.column_stack([design[:, support], np.ones(STEPS - 1)])
        means = np.exp(rows @ [*weights, bias])
        dispersion = max(np.sum((responses[:, node] - means) ** 2) / means.sum(), 1)
        errors = np.sqrt(dispersion * np.diagonal(np.linalg.inv(rows.T * means @ rows)))
        np.testing.assert_allclose(model.errors[node, support], errors[:-1], rtol=1e-3)
    edge = jgem.edges(model)[0]
    error = model.errors[edge.child, edge.parent]
    assert edge.interval == pytest.approx(stats.norm.interval(0.95, edge.effect, error))
    assert edge.evidence == pytest.approx((edge.effect / error) ** 2 / 2, rel=0.25)


@pytest.mark.parametrize(("decay", "clip"), [(0, 1), (0.8, 1), (0.8, 6)])
def test_the_decay_and_the_clip_are_learned(decay, clip):
    weights = 2 * (1 - decay) * -abs(WEIGHTS)
    model = par.learn(oracle.draw(2, weights, STEPS, decay, clip, mean=1)).model
    assert model.decay == pytest.approx(decay, abs=0.1)
    assert (model.clip == 1) == (clip == 1)


@pytest.mark.parametrize("shape", [np.inf, 0.3])
def test_independent_counts_have_almost_no_edges_even_if_they_are_bursty(shape):
    rng = np.random.default_rng(3)
    bursts = rng.gamma(shape, 1 / shape, COUNTS.shape) if shape < np.inf else 1
    counts = rng.poisson(bursts * np.geomspace(0.01, 5, NODES), COUNTS.shape)
    assert len(jgem.edges(par.learn(counts))) < TOO_MANY


def test_nodes_that_are_silent_overall_or_in_one_fold_do_no_harm():
    counts = oracle.draw(4, np.pad(abs(WEIGHTS[:3, :3]), (0, 3)), STEPS)
    counts[:, 3], counts[:2400, 4], counts[2000:, 5] = 0, 0, 0
    fit = par.learn(counts)
    assert not fit.model.weights[3].any()
    assert not fit.model.weights[:, 3].any()
    assert fit.model.weights[:3, :3][WEIGHTS[:3, :3] != 0].all()
    assert np.isfinite(par.log_likelihood(fit, COUNTS))


def test_no_events_at_all_give_a_finite_model():
    fit = par.learn(0 * COUNTS)
    assert not jgem.edges(fit)
    assert np.exp(fit.model.bias) == pytest.approx(0.5 / (STEPS - 1))


def test_bursts_that_level_off_give_a_model_whose_simulations_stay_near_the_recording():
    rng = np.random.default_rng(7)
    counts = rng.poisson(0.02, COUNTS.shape)
    for time in range(4, STEPS):
        counts[time, :3] += rng.poisson(0.3 * counts[time - 4 : time, :3].any(axis=0))
    plain, fit = (par.learn(counts, decay=0.8, clip=2, stable=each) for each in (False, True))

    def excess(fit, seed):
        run = jax.jit(par.simulate, static_argnums=2)(jax.random.key(seed), fit.model, STEPS)
        return np.inf if run.status else max(run.values.sum(axis=0) / counts.sum(axis=0))

    assert np.median([excess(plain, seed) for seed in range(9)]) > 10
    assert np.median([excess(fit, seed) for seed in range(9)]) < 2
    assert "weakened" in repr(fit)
    np.testing.assert_array_equal(fit.model.weights != 0, plain.model.weights != 0)
    np.testing.assert_array_equal(fit.model.weights[3:], plain.model.weights[3:])
    assert (abs(fit.model.weights - plain.model.weights) <= fit.model.errors).all()
    design, responses = oracle.regression([counts], 0.8, 2)
    rates = np.exp(fit.model.bias + design @ fit.model.weights.T)
    np.testing.assert_allclose(rates.sum(axis=0), responses.sum(axis=0), rtol=1e-6)


def followers(delay, unit=1.0):
    """B echoes every other A within `delay`; C is on its own."""
    rng = np.random.default_rng(5)
    a, c = rng.uniform(0, 1000, (2, 500))
    b = a[::2] + rng.uniform(0, delay, 250)
    return jgem.from_lists({"A": a * unit, "B": b * unit, "C": c * unit}, start=0, end=1010 * unit)


@pytest.mark.parametrize("delay", [0.4, 1.6])
def test_the_width_resolves_the_delay_in_any_unit(delay):
    width = choose_width(followers(delay))
    assert delay / 8 < width < delay
    assert choose_width(followers(delay, 1000)) == pytest.approx(1000 * width)


def test_short_sequences_get_several_bins_each():
    rng = np.random.default_rng(8)
    times, labels = rng.random(1600), rng.integers(0, 8, 1600)
    events = jgem.from_arrays(times, labels, np.arange(1600) // 4, start=0, end=1)
    assert choose_width(events) <= 1 / 8


def test_events_with_64_bit_ticks_are_binned_and_keep_their_names():
    width, names = 2**22, list("ABCDEF")
    trains = [np.repeat(np.arange(STEPS) * width + 1, column) for column in COUNTS.T]
    log = dict(zip(names, trains, strict=True))
    events = jgem.from_lists(log, start=0, end=STEPS * width, resolution=1)
    assert events.wide
    fit = par.learn(events, width=width, decay=0.25, clip=6)
    expected = par.learn(COUNTS, decay=0.25, clip=6).model.weights
    np.testing.assert_allclose(fit.model.weights, expected, atol=1e-6)
    assert fit.model.labels == tuple(names)
    assert f"bins of {width:g}" in repr(fit)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: par.learn(COUNTS[:4]), "at least 4 bins"),
        (lambda: par.learn(jgem.from_lists({"A": [1]}, start=1, end=1)), "nothing to learn"),
        (lambda: par.learn(COUNTS, decay=1), "below 1"),
        (lambda: jax.jit(par.learn)(COUNTS), "use fit or path"),
        (lambda: par.clusters(par.model(np.eye(3), 0), 2), "only 0 nodes"),
        (lambda: par.clusters(COUNTS, 2), "expected a model"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(jgem.InputError, match=message):
        call()


def test_clusters_are_the_planted_groups_without_the_isolated_node():
    rng = np.random.default_rng(6)
    planted = rng.permutation(np.repeat([0, 1, 2, 3], [12, 9, 6, 1]))
    together = planted[:, None] == planted
    linked = rng.random(together.shape) < np.where(together, 0.6, 0.03)
    weights = linked * rng.choice([-0.2, 0.2], together.shape) * np.outer(planted < 3, planted < 3)
    expected = tuple(tuple(np.flatnonzero(planted == group).tolist()) for group in range(3))
    assert par.clusters(par.model(weights, 0), 3) == expected
