import dataclasses
import math

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jgem
from jgem import tgem
from tests.tgem import oracle
from tests.tgem.streams import EXAMPLE_3, LABELS, streams, timescales, to_events


@settings(max_examples=150)
@given(streams, timescales, st.integers(1, 3))
def test_statistics_equal_the_oracle(stream, timescales, threshold):
    stats = tgem.statistics(tgem.structure(timescales, LABELS, threshold), to_events(stream))
    for row, child in enumerate(LABELS):
        counts, durations = oracle.statistics(stream, child, timescales.get(child, {}), threshold)
        spare = [0] * (stats.counts.shape[1] - len(counts))
        np.testing.assert_array_equal(stats.counts[row], counts + spare)
        np.testing.assert_allclose(stats.durations[row], np.array(durations + spare, float))


def test_a_burst_among_sparse_events_equals_the_oracle():
    rng = np.random.default_rng(0)
    times = np.concatenate([rng.integers(0, 10**8, 40), rng.integers(5000, 5300, 200)])
    stream = [(0, 10**8, list(zip(times.tolist(), rng.choice(LABELS, 240).tolist(), strict=True)))]
    edges = {"A": [3, 40], "C": [10**6]}
    stats = tgem.statistics(tgem.structure({"B": edges}, LABELS), to_events(stream))
    counts, durations = oracle.statistics(stream, "B", edges, 1)
    np.testing.assert_array_equal(stats.counts[1], counts)
    np.testing.assert_allclose(stats.durations[1], np.array(durations, float))


@settings(max_examples=30)
@given(streams, st.integers(1, 2))
def test_projections_are_the_coarser_statistics(stream, threshold):
    events = to_events(stream)
    fine = tgem.structure({"B": {"A": [1, 2, 5], "B": [3]}, "C": {"A": [4]}}, LABELS, 2)
    coarse = tgem.structure({"B": {"A": [2, 5]}}, LABELS, threshold)
    projected = tgem.project(tgem.statistics(fine, events), coarse)
    direct = tgem.statistics(coarse, events)
    np.testing.assert_array_equal(projected.counts, direct.counts)
    np.testing.assert_allclose(projected.durations, direct.durations)


def test_only_a_coarsening_is_a_projection():
    stats = tgem.statistics(EXAMPLE_3.structure, jgem.from_lists({"A": [1, 2], "B": [3]}))
    with pytest.raises(jgem.InputError, match="not a coarsening"):
        tgem.project(stats, tgem.structure({"B": {"A": [1.5]}}))


def test_history_does_not_cross_sequences():
    events = jgem.from_arrays(
        [9, 101], ["A", "B"], [0, 1], start={0: 0, 1: 100}, end={0: 10, 1: 130}
    )
    stats = tgem.statistics(tgem.structure({"B": {"A": [500]}}), events)
    np.testing.assert_array_equal(stats.counts[1], [1, 0])
    np.testing.assert_allclose(stats.durations[1], [39, 1])


def test_fit_bic_and_gradient_have_their_closed_forms():
    events = jgem.from_lists({"A": [2, 6], "B": [2.5, 3, 5, 7]}, start=0, end=10)
    graph = tgem.structure({"B": {"A": [1]}})
    fit = tgem.fit(graph, events)
    np.testing.assert_allclose(fit.model.rates, [[0.2, 0], [1 / 8, 3 / 2]])
    best = 2 * math.log(0.2) + math.log(1 / 8) + 3 * math.log(3 / 2) - 6
    assert fit.score == pytest.approx(best - 3 * math.log(10))
    assert tgem.bic(graph, events, horizon=2) == pytest.approx(best - 3 * math.log(5))

    def likelihood(rates):
        return jgem.log_likelihood(tgem.model(graph, {"A": 1.0, "B": rates}), events)

    np.testing.assert_allclose(jax.grad(likelihood)(np.array([0.5, 2.0])), [-6, -0.5], rtol=1e-6)


def test_traced_statistics_equal_the_host_ones():
    events = jgem.simulate(jax.random.key(0), EXAMPLE_3, 100.0)
    traced = jax.jit(tgem.statistics)(EXAMPLE_3.structure, events)
    host = tgem.statistics(EXAMPLE_3.structure, events)
    np.testing.assert_array_equal(traced.counts, host.counts)
    np.testing.assert_allclose(traced.durations, host.durations, rtol=1e-6)


def test_wide_ticks_are_exact_on_the_host_and_never_cut_under_jit():
    events = jgem.from_lists({"A": [10**12], "B": [10**12 + 1, 3 * 10**12]}, start=0, resolution=1)
    graph = tgem.structure({"B": {"A": [1]}})
    assert events.wide
    np.testing.assert_allclose(
        tgem.statistics(graph, events).durations[1], [3e12 - 1, 1], rtol=1e-14
    )
    with jax.enable_x64(False):
        with pytest.raises(jgem.InputError, match="64-bit"):
            jax.jit(tgem.statistics)(graph, events)
        with pytest.raises(jgem.InputError, match="64-bit"):
            jax.jit(lambda graph: tgem.statistics(graph, events))(graph)


def test_a_state_that_training_never_visited_scores_finitely():
    graph = tgem.structure({"B": {"A": [1]}})
    train = jgem.from_arrays([1, 5], ["B", "B"], start=0, end=10, vocabulary=["A", "B"])
    test = jgem.from_lists({"A": [2], "B": [2.5]}, start=0, end=10)
    model = tgem.fit(graph, train).model
    assert np.isfinite(jgem.log_likelihood(model, test))
    assert jgem.log_likelihood(dataclasses.replace(model, counts=None), test) == -np.inf
