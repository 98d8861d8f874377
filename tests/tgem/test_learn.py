import jax
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import jgem
from benchmarks.networks import draw, f1, pairs_of, random_network
from jgem import tgem
from tests.tgem.streams import EXAMPLE_3, pairs

pytestmark = pytest.mark.slow

DAY = 86400


def poisson_log(rng, events, labels=5, clock=None):
    times = rng.uniform(0, events, events)
    times = times if clock is None else np.ceil(times / clock) * clock
    return jgem.from_arrays(times, rng.integers(labels, size=events))


def pair_log(seed, ends, rates, parent_rate):
    truth = tgem.model(tgem.structure({"B": {"A": ends}}), {"A": parent_rate, "B": rates})
    return jgem.simulate(jax.random.key(seed), truth, 4000.0)


def test_a_network_with_spread_horizons_is_recovered():
    truth = random_network(6, seed=0, octaves=6)
    fit = tgem.learn(draw(truth, 15_000, seed=0))
    assert fit.converged
    assert f1(pairs_of(fit), pairs_of(truth)) >= 0.95


def test_the_result_is_the_fit_of_its_structure():
    events = jgem.simulate(jax.random.key(0), EXAMPLE_3, 2000.0)
    fit = tgem.learn(events)
    stats = tgem.statistics(fit.model.structure, events)
    np.testing.assert_array_equal(fit.model.counts, stats.counts)
    np.testing.assert_allclose(fit.model.durations, stats.durations, rtol=1e-12)
    assert ("B", "add", "A") in [step[:3] for step in fit.trace.steps()]


@pytest.mark.parametrize("seed", range(5))
def test_detailed_balance_does_not_hide_the_edge(seed):
    assert pairs(tgem.learn(jgem.simulate(jax.random.key(seed), EXAMPLE_3, 300.0))) == {("A", "B")}


def test_a_purely_delayed_effect_of_a_busy_parent_is_found():
    fit = tgem.learn(pair_log(0, [6, 7], [[0.5, 1.5]] * 2, parent_rate=1))
    [edge] = jgem.edges(fit)
    assert (edge.parent, edge.child) == ("A", "B")
    assert edge.windows[edge.effects.index(edge.effect)] == pytest.approx((6, 7), abs=0.1)


@pytest.mark.parametrize("clock", [None, 1.0])
def test_independent_labels_seldom_get_an_edge(clock):
    """At the promised 5% of runs, this fails one time in a thousand. The clock ties a third."""
    rng, runs = np.random.default_rng(0), 40
    alarms = sum(bool(pairs(tgem.learn(poisson_log(rng, 1000, clock=clock)))) for _ in range(runs))
    assert alarms <= binom.isf(1e-3, runs, 0.05)


def test_repeated_rows_count_in_the_rates_but_make_no_edge():
    rng = np.random.default_rng(0)
    events = pair_log(1, [2], [0.1, 0.5], parent_rate=0.2)
    copies = rng.geometric(0.3, len(events))
    repeated = jgem.from_arrays(np.repeat(events.times, copies), np.repeat(events.codes, copies))
    fit = tgem.learn(repeated)
    assert pairs(fit) == {(0, 1)}
    stats = tgem.statistics(fit.model.structure, repeated)
    np.testing.assert_array_equal(fit.model.counts, stats.counts)


def test_unit_origin_and_row_order_do_not_matter():
    rng = np.random.default_rng(1)
    events = pair_log(1, [2], [0.1, 0.5], parent_rate=0.2)
    times, labels = np.round(events.times, 2), events.codes
    order = rng.permutation(times.size)
    dates = pd.Timestamp("2024-03-01") + pd.to_timedelta(np.round(times * 1000), unit="ms")
    [edge] = jgem.edges(tgem.learn(jgem.from_arrays(times, labels)))
    assert edge.windows == tuple(map(tuple, np.round(edge.windows, 2)))
    for scale, rewritten in [
        (1000, times * 1000),
        (1, times + 1.7e9),
        (1, dates),
        (1 / 60, times / 60),
    ]:
        [same] = jgem.edges(tgem.learn(jgem.from_arrays(rewritten[order], labels[order])))
        np.testing.assert_allclose(same.windows, np.multiply(edge.windows, scale))
        assert same.evidence == pytest.approx(edge.evidence)


def test_continuous_windows_scale_with_the_unit():
    events = pair_log(2, [2], [0.1, 0.5], parent_rate=0.2)
    times = events.times + np.random.default_rng(2).uniform(0, 1e-3, len(events))
    [edge] = jgem.edges(tgem.learn(jgem.from_arrays(times, events.codes)))
    [scaled] = jgem.edges(tgem.learn(jgem.from_arrays(times * 1000, events.codes)))
    np.testing.assert_allclose(scaled.windows, np.multiply(edge.windows, 1000), rtol=1e-3)


@pytest.mark.parametrize(
    ("times", "labels", "sequences"),
    [
        ([0, 1], "AB", None),
        ([1, 2, 2, 5, 9, 4], "AABACA", [0, 0, 0, 0, 0, 1]),
        ([3, 3, 3, 8, 8], "ABCAA", None),
    ],
)
def test_scraps_of_data_give_finite_fits(times, labels, sequences):
    events = jgem.from_arrays(times, list(labels), sequences)
    fit = tgem.learn(events)
    assert np.isfinite([fit.score, jgem.log_likelihood(fit.model, events)]).all()
    assert np.isfinite(fit.model.rates).all()
    assert not pairs(fit)


def test_a_last_sequence_that_ends_before_the_start_changes_nothing():
    rng = np.random.default_rng(0)
    times, codes, sequences = (rng.integers(size, size=600) for size in (5000, 2, 3))
    times[sequences == 2] //= 3
    fit, without = (
        tgem.learn(jgem.from_arrays(times[kept], codes[kept], sequences[kept], start=2500))
        for kept in (sequences < 3, sequences < 2)
    )
    assert not jgem.edges(fit)
    assert fit.score == pytest.approx(without.score)


def test_fit_simulate_and_fit_again():
    first = tgem.learn(draw(random_network(4, seed=1), 10_000, seed=1))
    again = tgem.learn(jgem.simulate(jax.random.key(2), first.model, 5000.0))
    assert pairs(again) == pairs(first) != set()


def test_constraints_and_room():
    events = jgem.simulate(jax.random.key(0), EXAMPLE_3, 1000.0)
    fit = tgem.learn(events, forbidden=[("A", "B")], required=[("B", "A")], self_loops=False)
    assert pairs(fit) == {("B", "A")}
    assert tgem.learn(events, max_windows=1).status == jgem.Status.MAX_WINDOWS


def test_a_shared_daily_rhythm_is_no_edge_but_a_planted_one_is():
    rng = np.random.default_rng(0)

    def rhythmic(size):
        times = rng.uniform(0, 30 * DAY, size)
        return times[rng.uniform(0, 5, size) < 3 + 2 * np.sin(2 * np.pi * times / DAY)]

    trains = {label: rhythmic(4000) for label in "ABCDE"}
    trains["B"] = np.append(trains["B"], trains["A"][:400] + rng.uniform(0, 60, 400))
    start = np.datetime64("2024-01-01")
    events = jgem.from_lists({k: start + v.astype("timedelta64[s]") for k, v in trains.items()})
    fit = tgem.learn(events)
    assert pairs(fit) == {("A", "B")}
    assert dict(fit.context)["time of day"] == tuple("ABCDE")
    assert len(jgem.links(tgem.learn(events, context=False))) > 3


def test_a_response_shared_by_trials_is_no_edge():
    rng = np.random.default_rng(0)
    times = np.append(rng.uniform(0, 10, 6000), rng.normal(3, 0.7, 4000).clip(0.01))
    labels, trials = rng.integers(4, size=times.size), rng.integers(200, size=times.size)
    events = jgem.from_arrays(times, labels, trials, start=0, end=10)
    assert not pairs(tgem.learn(events))
    assert pairs(tgem.learn(events, context=False))


def test_trials_need_not_be_given_their_start():
    rng = np.random.default_rng(0)
    times = np.append(rng.uniform(0, 2, 2400), rng.uniform(0.5, 0.6, 1800)).round(3)
    labels, trials = rng.integers(3, size=times.size), rng.integers(400, size=times.size)
    assert not pairs(tgem.learn(jgem.from_arrays(times, labels, trials)))


def test_a_frame_in_place_of_events_is_refused():
    with pytest.raises(jgem.InputError, match="from_frame"):
        tgem.learn(pd.DataFrame({"time": [1, 2], "label": ["A", "B"]}))
