"""Likelihoods, rates and simulations, against the model written out by hand."""

import dataclasses

import jax
import numpy as np
import pytest
from scipy import stats

import jgem
from jgem import Status, par
from jgem._host import aliased, full_precision
from tests.par import oracle

WEIGHTS = np.array([[0.2, -0.4, 0], [0.3, 0, 0], [0, 0.25, -0.3]])[..., None] * [1, 0.5]
MODEL = par.model(WEIGHTS, [-0.5, -1, 0], 0.5, 2, width=0.5, labels=list("ABC"))
FALSE_ALARM = 1e-4  # of each statistical check


def log_rates(counts, model=MODEL):
    memory = oracle.history(counts, model.decay, model.clip, model.lags)
    return model.bias + np.einsum("cpl,tpl->tc", model.weights, memory)


@full_precision()
def rate_paths(model, events):
    return list(model.rate_paths(events))


def assert_poisson(counts, means):
    """Under the right rates, residuals are uncorrelated with anything that was known before."""
    known = np.column_stack([np.ones(len(counts)), np.roll(counts, 1, 0), np.roll(counts, 2, 0)])
    scores = (counts - means).T @ known / np.sqrt(means.T @ known**2)
    assert np.abs(scores).max() < stats.norm.isf(FALSE_ALARM / 2 / scores.size)


@pytest.fixture(scope="module")
def log():
    """Two sequences with history and a partial bin, long enough to span several chunks."""
    rng = np.random.default_rng(0)
    parts = [np.sort(rng.integers(-320, 64 * end, 1000)) / 64 for end in (3000, 200)]
    labels = rng.choice(list("ABC"), (2, 1000))
    ends = {0: 3000.25, 1: 200.25}
    events = jgem.from_arrays(
        np.ravel(parts), labels.ravel(), np.repeat([0, 1], 1000), start=0, end=ends
    )
    return events, list(zip(parts, labels, ends.values(), strict=True))


def by_hand(sequences, model=MODEL):
    """The log-likelihood of each label, and each sequence's rates from time -5 on."""
    total, rates = np.zeros(3), []
    for times, labels, end in sequences:
        edges = np.arange(-5, end + 20, 0.5)
        counts = np.transpose([np.histogram(times[labels == name], edges)[0] for name in "ABC"])
        rates.append(np.exp(log_rates(counts, model)[:-1]) / 0.5)
        total -= np.diff(np.clip(edges, 0, end)) @ rates[-1]
        for code, name in enumerate("ABC"):
            own = times[(labels == name) & (times > 0)]
            total[code] += np.log(rates[-1][((own + 5) // 0.5).astype(int), code]).sum()
    return total, rates


def test_the_likelihood_of_events_on_the_host_and_under_jit(log):
    events, sequences = log
    expected, _ = by_hand(sequences)
    np.testing.assert_allclose(MODEL.log_likelihoods(events), expected, rtol=1e-10)
    value, slopes = jax.jit(jax.value_and_grad(jgem.log_likelihood))(MODEL, events)
    assert value == pytest.approx(expected.sum(), rel=1e-5)
    rng = np.random.default_rng(1)
    for name in ("weights", "bias", "decay"):
        step = 1e-6 * rng.normal(size=np.shape(getattr(MODEL, name)))
        moved = dataclasses.replace(MODEL, **{name: getattr(MODEL, name) + step})
        change = by_hand(sequences, moved)[0].sum() - expected.sum()
        assert np.sum(getattr(slopes, name) * step) == pytest.approx(change, rel=1e-3)


def test_rates_before_during_and_after_a_sequence(log):
    events, sequences = log
    total, rates = by_hand(sequences)
    times = np.array([-4.9, 0, 0.49, 0.5, 77.3, 199.9, 200.4, 201.2, 203.1, 215])
    for sequence in range(2):
        at = np.full(times.size, sequence), np.round(times / events.tick).astype(events.ticks.dtype)
        expected = rates[sequence][((times + 5) // 0.5).astype(int)]
        np.testing.assert_allclose(MODEL.rates_at(events, *at), expected, rtol=1e-10)
    step = events.grain * events.tick
    for code, (starts, ends, values) in enumerate(rate_paths(MODEL, events)):
        own = events.ticks[(events.codes == code) & events.scored]
        area = values @ (ends - starts) * events.tick
        assert (ends - starts).sum() * events.tick == pytest.approx(events.duration)
        found = np.log(values[np.searchsorted(ends, own)]).sum() - area
        # The pieces are the bins moved back by a clock step, which shows at the sequences' ends.
        shift = sum(
            each[int(2 * end) + 10] - each[10]
            for each, (*_, end) in zip(rates, sequences, strict=True)
        )
        assert found == pytest.approx(total[code] - shift[code] * step, abs=1e-7)


@pytest.mark.parametrize("start", [0, -0.25])
def test_on_a_clock_each_event_has_the_rate_of_its_bin_throughout_its_step(start):
    rng = np.random.default_rng(2)
    times, labels = rng.integers(1, 200, 600), rng.choice(list("ABC"), 600)
    events = jgem.from_arrays(times, labels, start=start, end=200, resolution=1)
    model = dataclasses.replace(MODEL, width=np.float64(2))
    expected = model.rates_at(events, np.zeros(600, np.int32), events.ticks - events.starts)
    for code, (_, ends, values) in enumerate(rate_paths(model, events)):
        for ticks in (events.ticks, events.ticks - events.step + 1):
            np.testing.assert_allclose(values[np.searchsorted(ends, ticks)], expected[:, code])


def test_without_weights_the_likelihood_is_that_of_a_constant_rate():
    events = jgem.from_lists({"A": [1, 2, 2, 9]}, start=0, end=10)
    model = par.model([[0]], np.log(0.7 * 3), width=3, labels=["A"])
    assert jgem.log_likelihood(model, events) == pytest.approx(4 * np.log(0.7) - 7)


def test_simulated_counts_have_the_rates_and_the_likelihood_of_the_model():
    counts = par.simulate(0, MODEL, 20_000)
    values = np.asarray(counts)
    eta = log_rates(values)[:-1]
    assert_poisson(values, np.exp(eta))
    loss = (np.exp(eta) - values * eta)[1:].sum()
    expected = -loss - values[1:].sum() * np.log(0.5)
    assert par.log_likelihood(MODEL, counts) == pytest.approx(expected)
    shuffled = par.as_counts(values[:, ::-1], labels=list("CBA"), width=0.5)
    assert par.log_likelihood(MODEL, shuffled) == pytest.approx(expected)
    size = np.abs(WEIGHTS).sum()
    assert par.objective(MODEL, values, 0.1) == pytest.approx(loss / 19_999 + 0.1 * size)


def test_the_objective_has_the_gradient_of_the_mean_loss():
    counts = oracle.draw(0, oracle.network(0, 3), 100)
    with full_precision():
        slopes = jax.jit(jax.grad(par.objective))(aliased(MODEL), counts)
    expected = oracle.gradient(MODEL, *oracle.regression([counts], 0.5, 2, lags=2))
    np.testing.assert_allclose(np.reshape(slopes.weights, (3, 6)), expected, atol=1e-12)
    moved = dataclasses.replace(MODEL, decay=MODEL.decay + 1e-7)
    change = par.objective(moved, counts) - par.objective(MODEL, counts)
    assert float(slopes.decay) == pytest.approx(change / 1e-7, rel=1e-4)


def test_covariates_drive_the_simulation_and_cannot_be_left_out():
    model = par.model([[0.0]], 0.0, covariate_weights=[[1.0]])
    counts = par.simulate(0, model, 500, covariates=np.sin(np.arange(500)))
    assert_poisson(np.asarray(counts), np.exp(counts.covariates))
    with pytest.raises(jgem.InputError, match="takes 1 covariates"):
        par.log_likelihood(model, np.asarray(counts))
    with pytest.raises(jgem.InputError, match="needs covariates"):
        jgem.simulate(0, model, 10)


def test_simulated_events_have_the_rates_and_are_even_within_bins():
    events = jgem.simulate(0, MODEL, 8000.1)
    counts = jgem.bin_events(events, 0.5)
    assert events.duration == pytest.approx(8000.1)
    assert_poisson(counts.values, np.exp(log_rates(counts)[:-1]) * counts.exposure[:, None])
    assert stats.kstest(events.times % 0.5 / 0.5, "uniform").pvalue > FALSE_ALARM
    short = MODEL.simulate(jax.random.key(0), 8000.1, 3000).trimmed()
    assert short.status == Status.MAX_EVENTS
    np.testing.assert_array_equal(short.ticks, events.ticks[: len(short)])
    assert short.ticks[-1] <= short.ends[0] < events.ticks[len(short)]


def test_a_simulation_continues_its_history_under_vmap():
    history = jgem.from_lists({"A": [9.2, 9.6, 9.7, 10], "B": [9.1], "C": [1]}, start=0, end=10)
    draw = jax.vmap(lambda key, past: MODEL.simulate(key, 0.5, 16, past), (0, None))
    runs = jax.jit(draw)(jax.random.split(jax.random.key(0), 300), history)
    totals = np.bincount(np.ravel(runs.codes))[:3]
    means = 300 * np.exp(log_rates([[1, 1, 0], [3, 0, 0]])[-1])
    assert np.abs((totals - means) / np.sqrt(means)).max() < stats.norm.isf(FALSE_ALARM / 6)
    assert (runs.origins == 10).all()


def test_a_runaway_is_an_error_or_a_status_and_never_a_wrong_count():
    wild = par.model([[0.3]], 0.0, decay=0, clip=None)
    with pytest.raises(jgem.FitError, match="ran away"):
        par.simulate(0, wild, 5000)
    with pytest.raises(jgem.FitError, match="ran away"):
        jgem.simulate(0, wild, 5000)
    run = jax.jit(jax.vmap(lambda clip: par.simulate(0, par.model([[0.3]], 0.0, 0, clip), 5000)))
    runs = run(np.array([np.inf, 6]))
    assert runs.status.tolist() == [Status.RUNAWAY, Status.OK]
    assert 0 <= runs.values.min() <= runs.values.max() < 2e6


def test_edges_name_parent_and_child_whatever_the_order_of_the_labels():
    (edge,) = jgem.edges(par.model([[0, -0.4], [0, 0]], 0, 0.2, width=3, labels=["y", "x"]))
    assert (edge.parent, edge.child, edge.effect, edge.windows) == ("x", "y", -0.4, ((0, 6),))


def test_counts_with_other_nodes_or_bins_are_refused():
    with pytest.raises(jgem.InputError, match="'D'"):
        par.log_likelihood(MODEL, par.as_counts(np.ones((4, 3)), labels=list("ABD"), width=0.5))
    with pytest.raises(jgem.InputError, match="bins of 1"):
        par.log_likelihood(MODEL, par.as_counts(np.ones((4, 3))))


def test_counts_at_low_and_high_rates_have_the_poisson_distribution():
    rates = np.array([0.003, 0.7, 15.9, 16.1, 900])
    values = par.simulate(0, par.model(np.zeros((5, 5)), np.log(rates)), 20_000).values
    # Spread evenly over its share of the distribution function, a count is uniform.
    within = np.random.default_rng(0).random(values.shape) * stats.poisson.pmf(values, rates)
    uniform = stats.poisson.cdf(values - 1, rates) + within
    assert stats.kstest(uniform, "uniform").pvalue.min() > FALSE_ALARM / rates.size
