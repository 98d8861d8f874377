import datetime

import jax
import numpy as np
import pytest
from scipy import stats

import jgem
from jgem._verbs import draws
from jgem._verbs import simulate as module
from tests.verbs.models import ALARM, DURATION, MODELS, Z, chain, each_model, poisson, stream


@each_model
def test_a_seed_gives_the_same_plain_events(name):
    events, again = stream(name), jgem.simulate(jax.random.key(0), MODELS[name], DURATION)
    assert isinstance(events.ticks, np.ndarray)
    assert (events.labels, events.status) == (("A", "B", "C"), 0)
    assert events.duration == pytest.approx(DURATION)
    assert 0 < events.times[0] < events.times[-1] <= DURATION
    np.testing.assert_array_equal(again.ticks, events.ticks)
    assert len(jgem.simulate(1, MODELS[name], DURATION)) != len(events)


def test_a_fit_simulates_and_refits_to_the_same_rates():
    model = MODELS["tgem"]
    fit = jgem.tgem.fit(model.structure, stream("tgem"))
    again = jgem.tgem.fit(model.structure, jgem.simulate(1, fit, DURATION)).model
    expected = fit.model.predictive_rates * again.durations
    assert (np.abs(again.counts - expected) <= 1.2 * Z * np.sqrt(expected)).all()  # nine states


def test_the_capacity_grows_and_the_sequence_stays(monkeypatch):
    monkeypatch.setattr(module, "_FIRST_CAPACITY", 4**7)
    grown = jgem.simulate(0, chain(), 20_000)
    assert 4**7 < len(grown) < 4**8
    np.testing.assert_array_equal(grown.ticks, jgem.simulate(0, chain(), 20_000, 4**8).ticks)


@each_model
def test_too_little_room_is_an_error(name):
    with pytest.raises(jgem.FitError, match="max_events"):
        jgem.simulate(0, MODELS[name], 100_000, 4**8)


def test_an_endless_simulation_is_refused(monkeypatch):
    monkeypatch.setattr(draws, "ENOUGH_TO_JUDGE", 4**8)
    with pytest.raises(jgem.FitError, match=r"would need 3e\+08 events"):
        jgem.simulate(0, poisson(1, 1, 1), 1e8)


def test_a_runaway_is_an_error():
    model = jgem.par.model(np.full((3, 3), 0.3), 0, clip=None)
    with pytest.raises(jgem.FitError, match="ran away"):
        jgem.simulate(0, model, DURATION)


def test_a_timedelta_counts_in_seconds():
    assert jgem.simulate(0, chain(), datetime.timedelta(minutes=2)).duration == 120


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, chain(), 0), "positive"),
        ((0, chain(), np.nan), "finite"),
        ((0, chain(), 5, 2.5), "whole number"),
        ((0, "model.npz", 5), "model or a fit"),
        ((chain(), 0, 5), "key or a seed"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(jgem.InputError, match=message):
        jgem.simulate(*arguments)


def test_tracing_needs_a_capacity():
    with pytest.raises(jgem.InputError, match="max_events"):
        jax.jit(lambda key: jgem.simulate(key, chain(), 5))(jax.random.key(0))


def test_many_streams_are_independent_and_narrow():
    streams = jgem.simulate_many(0, poisson(1, 2, 3), 10, 400)
    assert {(one.duration, one.ticks.dtype.name, one.status) for one in streams} == {
        (10, "int32", 0)
    }
    sizes = np.array([len(one) for one in streams])
    assert abs(sizes.mean() - 60) < Z * (60 / 400) ** 0.5
    assert abs(sizes.var() / 60 - 1) < Z * (2 / 400) ** 0.5


@each_model
def test_many_streams_follow_the_model(name):
    streams = jgem.simulate_many(0, MODELS[name], 100, 50)
    p_values = [jgem.goodness_of_fit(MODELS[name], events).p_values for events in streams]
    assert stats.kstest(np.ravel(p_values), "uniform").pvalue > ALARM


def test_many_streams_get_wide_ticks_if_they_need_them():
    streams = jgem.simulate_many(0, poisson(1e-8, 0, 0), 1e10, 3)
    assert [(one.wide, one.duration) for one in streams] == [(True, 1e10)] * 3
