"""Rates, likelihood and simulation of a model with every kind of term, against the oracle."""

import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import jgem
from jgem import loglinear
from tests.loglinear import oracle
from tests.loglinear.logs import END, LABELS, START, draw, full_model
from tests.loglinear.oracle import HOUR
from tests.verbs.models import ALARM

seeds = st.integers(0, 2**16)
with_slope = jax.jit(jax.value_and_grad(jgem.log_likelihood, allow_int=True))


@settings(max_examples=8)
@given(seeds)
def test_the_likelihood_is_the_oracles_on_the_host_and_in_a_trace(seed):
    model, (logs, events) = full_model(seed), draw(seed)
    expected = oracle.log_likelihood(model, logs, START, END)
    assert jgem.log_likelihood(model, events) == pytest.approx(expected, rel=1e-10)
    assert with_slope(model, events)[0] == pytest.approx(expected, rel=1e-5)


def test_the_slope_in_the_context_weights_is_the_oracles():
    model, (logs, events) = full_model(0), draw(0)
    weights = model.context.weights

    def scaled(factor):
        context = dataclasses.replace(model.context, weights=weights * factor)
        return oracle.log_likelihood(dataclasses.replace(model, context=context), logs, START, END)

    slope = with_slope(model, events)[1].context.weights
    expected = (scaled(1 + 1e-6) - scaled(1 - 1e-6)) / 2e-6
    assert np.sum(slope * weights) == pytest.approx(expected, abs=1e-3)


@settings(max_examples=5)
@given(seeds)
def test_the_intensity_is_the_oracles(seed):
    model, (logs, events) = full_model(seed), draw(seed)
    hours = np.arange(START + HOUR, END + 1, HOUR)
    expected = [
        [oracle.log_rate(model, child, 1, logs[1], START, now) for child in range(3)]
        for now in hours.tolist()
    ]
    rates = jgem.intensity(model, events, hours.astype("datetime64[s]"), "q")
    np.testing.assert_allclose(np.log(rates), expected, rtol=1e-10)


def test_a_new_sequence_has_no_level():
    model, (_, events) = full_model(0), draw(0)
    strangers = dataclasses.replace(events, sequences=("x", "y"))
    flat = dataclasses.replace(model, levels=0 * model.levels)
    assert jgem.log_likelihood(model, strangers) == jgem.log_likelihood(flat, events)


def test_simulated_events_follow_the_models_own_rates():
    model = full_model(0)
    events = jgem.simulate(0, model, 20_000 * HOUR)
    assert jgem.goodness_of_fit(model, events).p_values.min() > ALARM / 3
    without_context = dataclasses.replace(model, context=None)
    assert jgem.goodness_of_fit(without_context, events).p_values.min() < ALARM


def test_a_short_simulation_sees_the_order_of_a_history_far_older_than_its_windows():
    """The first event's label is drawn in proportion to the rates at the end of the history."""
    model, ([log, _], _) = full_model(0), draw(0)
    model = dataclasses.replace(model, weights=0 * model.weights, ceilings=None, levels=None)
    windows = model.structure.windows
    windows = dataclasses.replace(windows, lo=windows.lo / HOUR, hi=windows.hi / HOUR)
    structure = dataclasses.replace(model.structure, windows=windows)
    model = dataclasses.replace(model, structure=structure, biases=np.full(3, np.log(0.1)))
    times, codes = np.transpose([event for event in log if event[0] <= END - 10 * HOUR])
    end = np.datetime64(END + 60, "s")
    history = jgem.from_arrays(times.astype("datetime64[s]"), np.array(LABELS)[codes], end=end)
    rates = jgem.intensity(model, history, [end + np.timedelta64(1, "s")])[0]
    drawn = (jgem.simulate(key, model, 30, history=history) for key in range(600))
    firsts = np.bincount([one.codes[0] for one in drawn if len(one)])
    assert stats.chisquare(firsts, rates / rates.sum() * firsts.sum()).pvalue > ALARM


def test_overlapping_windows_add_up_in_an_edge_and_context_is_reported_apart():
    model = full_model(0)
    edges = {(edge.parent, edge.child): edge for edge in jgem.edges(model)}
    assert set(edges) == {("A", "A"), ("B", "A"), ("A", "B")}
    assert edges["A", "B"].windows == ((0, 2 * HOUR), (2 * HOUR, 6 * HOUR))
    assert edges["A", "B"].effects == pytest.approx([model.weights[1].sum(), model.weights[1, 1]])
    details = {(term.label, term.kind): term.detail for term in model.context_terms()}
    assert details["B", "time of day"] == "from 06:00 to 14:00, and on Thu Fri"
    kinds = {"overall activity", "last label", "time since the start", "sequence level", "pace"}
    assert details["C", "recent mix"].startswith("each doubling of B in (0, 8")
    assert {kind for label, kind in details if label == "A"} == kinds


def test_a_saved_model_gives_the_same_likelihood(tmp_path):
    model, (_, events) = full_model(0), draw(0)
    jgem.save(model, tmp_path / "model.json")
    loaded = jgem.load(tmp_path / "model.json")
    assert jgem.log_likelihood(loaded, events) == jgem.log_likelihood(model, events)


@pytest.mark.parametrize(
    ("rates", "weights", "message"),
    [
        ({"A": 1, "B": 1}, {"B": {"A": [1, 1]}}, "no rate is given for 'C'"),
        (dict.fromkeys(LABELS, 1), {"B": {"A": [1]}}, "needs 2 weights, not 1"),
        (dict.fromkeys(LABELS, 1), {"B": {"A": [1, 1], "C": [1]}}, "needs 0 weights"),
        (dict.fromkeys(LABELS, 0), {"B": {"A": [1, 1]}}, "positive and finite"),
        (dict.fromkeys(LABELS, 1), {"B": {"Z": [1, 1]}}, "'Z' is not one of the labels"),
    ],
)
def test_bad_parameters_are_refused(rates, weights, message):
    with pytest.raises(jgem.InputError, match=message):
        loglinear.model(loglinear.structure({"B": {"A": [1, 2]}}, LABELS), rates, weights)
