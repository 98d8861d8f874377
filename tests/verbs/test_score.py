import dataclasses
import datetime

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jgem
from jgem import tgem
from jgem._verbs import score as module
from tests.verbs.models import MODELS, chain, each_model, poisson, stream

STEP = chain(1, [0.1, 0.1, 1, 1])  # B's rate is 1 within (0, 1] of an A, else 0.1


@each_model
def test_the_likelihood_is_log_rates_less_their_integral(name):
    model, events = MODELS[name], stream(name)
    at_events = jgem.intensity(model, events, events.times)[np.arange(len(events)), events.codes]
    integrals = jgem.goodness_of_fit(model, events).expected
    expected = np.bincount(events.codes, np.log(at_events)) - integrals
    score = jgem.score(model, events)
    np.testing.assert_allclose(score.log_likelihoods, expected, rtol=1e-6)
    assert float(score) == pytest.approx(jgem.log_likelihood(model, events))
    assert score.per_event == pytest.approx(expected.sum() / len(events))
    assert score.gain > 0


def test_held_out_scores_leave_history_out():
    events = jgem.from_lists({"B": [1, 2, 9], "A": [3, 8.5, 9.5]}, start=0, end=10)
    score = jgem.score(poisson(2, 0.5, 1), jgem.split(events, 0.8)[1])
    assert score.counts.tolist() == [2, 1, 0]
    assert score.per_label == pytest.approx({"A": 2 * np.log(2) - 4, "B": np.log(0.5) - 1, "C": -2})
    assert score.baselines == pytest.approx([-2, np.log(0.5) - 1, 0])
    assert "3 events" in repr(score)


def test_a_state_unseen_in_training_scores_finitely():
    train = jgem.from_lists({"A": [1], "B": [5], "C": [8]}, start=0, end=10)
    assert np.isfinite(jgem.score(tgem.fit(STEP.structure, train), stream("tgem")).total)


def test_labels_are_matched_by_name():
    events = jgem.from_lists({"C": [1.0]}, start=0, end=2)
    assert jgem.log_likelihood(poisson(1, 2, 3), events) == pytest.approx(np.log(3) - 12)
    with pytest.raises(jgem.InputError, match="'D'"):
        jgem.score(STEP, jgem.from_lists({"A": [1], "D": [2]}))


def test_host_verbs_refuse_to_be_traced():
    with pytest.raises(jgem.InputError, match="outside jit"):
        jax.jit(lambda events: jgem.score(STEP, events))(stream("tgem"))
    with pytest.raises(jgem.InputError, match="expected Events"):
        jgem.score(STEP, [1.0, 2.0])


@settings(max_examples=25)
@given(st.sampled_from([0, 0.1, -77.7, 1.7e9]), st.sampled_from([1e-3, 0.3, 1, 60]), st.booleans())
def test_windows_are_open_below_and_closed_above(origin, unit, continuous):
    windows = STEP.structure.windows
    windows = dataclasses.replace(windows, lo=windows.lo * unit, hi=windows.hi * unit)
    model = dataclasses.replace(
        STEP, structure=dataclasses.replace(STEP.structure, windows=windows)
    )
    times = {"A": [origin + 10 * unit], "C": origin + np.array([2, 3, 17]) * unit}
    events = jgem.from_lists(times, start=origin, end=origin + 20 * unit, resolution=unit)
    at = np.array([11.5, 10, 10.5, 11, 10.01, 11.01, -5, 1e12])
    if continuous:
        events, at = dataclasses.replace(events, step=0 * events.step), np.where(at == 11, 10.9, at)
        at[1] = 9.9
    rates = jgem.intensity(model, events, origin + at * unit)[:, 1]
    assert rates.tolist() == [0.1, 0.1, 1, 1, 1, 0.1, 0.1, 0.1]


@each_model
def test_intensity_is_the_same_in_parts_and_in_any_order(name, monkeypatch):
    model, events = MODELS[name], stream(name)
    at = np.random.default_rng(0).uniform(-10, 4010, 60)
    whole = jgem.intensity(model, events, [-20, *at, 5000])[1:-1]
    monkeypatch.setattr(module, "_EVENTS_A_PART", 100)
    np.testing.assert_allclose(jgem.intensity(model, events, at), whole)


def test_intensity_takes_dates():
    day = "2024-03-01T00:00:"
    events = jgem.from_arrays([day + "00", day + "10", day + "20"], ["C", "A", "C"])
    at = [day + "10.000", day + "10.500", day + "11.000", day + "11.500"]
    for form in (
        at,
        np.array(at, "datetime64[ns]"),
        list(map(datetime.datetime.fromisoformat, at)),
    ):
        assert jgem.intensity(STEP, events, form)[:, 1].tolist() == [0.1, 1, 1, 0.1]
    with pytest.raises(jgem.InputError, match="dates"):
        jgem.intensity(STEP, stream("tgem"), at)


def test_intensity_keeps_sequences_apart():
    events = jgem.from_arrays([10, 10], ["A", "C"], ["x", "y"], start=0, end=10)
    rates = jgem.intensity(STEP, events, [10.5, 10.5, 0.5], ["x", "y", "y"])
    assert rates[:, 1].tolist() == [1, 0.1, 0.1]
    assert jgem.intensity(STEP, events, 10.5, "x").shape == (1, 3)
    assert jgem.intensity(STEP, events, [], "x").shape == (0, 3)
    for at, sequence, message in [(1, None, "name one"), (1, "z", "'z'"), (np.nan, "x", "finite")]:
        with pytest.raises(jgem.InputError, match=message):
            jgem.intensity(STEP, events, at, sequence)


def test_an_autoregression_scores_counts():
    model, counts = jgem.par.model(np.zeros((3, 3)), np.log(2)), np.ones((5, 3))
    assert jgem.log_likelihood(model, counts) == pytest.approx(12 * (np.log(2) - 2))


def test_a_structure_is_not_taken_for_a_model():
    with pytest.raises(jgem.InputError, match="model or a fit"):
        jgem.edges(STEP.structure)
