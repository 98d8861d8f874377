"""Rates, likelihood and simulation of models with every kind of term, against the oracle."""

import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

import jgem
from jgem import loglinear
from tests.loglinear import oracle
from tests.loglinear.logs import (
    END,
    HOURS,
    LABELS,
    MOST_EVENTS,
    START,
    build,
    draw,
    full_model,
    full_tgem,
    logs,
    with_context,
)
from tests.loglinear.oracle import HOUR
from tests.verbs.models import ALARM

pytestmark = pytest.mark.slow

seeds = st.integers(0, 2**16)
each_model = pytest.mark.parametrize("make", [full_model, full_tgem])
_with_slope = jax.jit(jax.value_and_grad(jgem.log_likelihood, allow_int=True))


def with_slope(model, events):
    """In 32 bits, and padded with spare events and a spare sequence."""
    with jax.enable_x64(False):
        return _with_slope(jgem.dynamic(model), events.padded(MOST_EVENTS, 4))


def on_logs(test):
    """Run a test on drawn logs, and on those that are most likely to trip it."""
    rare = draw(0, histories=(0, 0, HOURS)), draw(1, histories=(9, HOURS, 0)), build([[], [], []])
    for seed, case in enumerate(rare):
        test = example(seed=seed, case=case)(test)
    return each_model(settings(max_examples=15)(given(seed=seeds, case=logs())(test)))


@on_logs
def test_the_likelihood_is_the_oracles_on_the_host_and_in_a_trace(make, seed, case):
    model, (log, events) = make(seed), case
    expected = oracle.log_likelihood(model, log)
    assert jgem.log_likelihood(model, events) == pytest.approx(expected, rel=1e-10)
    assert with_slope(model, events)[0] == pytest.approx(expected, rel=1e-5)


@on_logs
def test_the_intensity_and_the_rate_paths_are_the_oracles(make, seed, case):
    model, (log, events) = make(seed), case
    expected = oracle.log_rates(model, log)
    names, hours = zip(*((one.name, now) for one, now in oracle.observed(log)), strict=True)
    rates = jgem.intensity(model, events, np.array(hours, "datetime64[s]"), list(names))
    np.testing.assert_allclose(np.log(rates), expected, rtol=1e-10)

    spans = zip(events.starts, events.ends, strict=True)
    begins = np.concatenate([np.arange(*span, events.grain) for span in spans])
    for path, column in zip(model.rate_paths(events), expected.T, strict=True):
        assert (path.ends - path.starts).sum() == begins.size * events.grain
        assert (path.starts[1:] >= path.ends[:-1]).all()
        for ticks in (begins + 1, begins + events.grain):  # the first and the last of each hour
            pieces = np.searchsorted(path.ends, ticks)
            assert (path.starts[pieces] < ticks).all()
            np.testing.assert_allclose(np.log(path.rates[pieces]), column, rtol=1e-10)


@pytest.mark.parametrize(
    ("make", "field"),
    [
        *((full_model, field) for field in ("biases", "weights", "ceilings", "values", "levels")),
        *((full_tgem, field) for field in ("rates", "values", "levels")),
    ],
)
def test_the_slope_is_the_oracles(make, field):
    model, (log, events) = make(0), draw(0)
    in_context = field in ("values", "levels")
    values = getattr(model.context if in_context else model, field)
    direction = values * np.random.default_rng(0).normal(size=values.shape)
    direction /= np.abs(values).max() if field != "rates" else 1

    def moved(step):
        change = {field: values + step * direction}
        if in_context:
            return with_context(model, dataclasses.replace(model.context, **change))
        return dataclasses.replace(model, **change)

    above, below = (oracle.log_likelihood(moved(step), log) for step in (1e-6, -1e-6))
    slopes = with_slope(model, events)[1]
    slope = getattr(slopes.context if in_context else slopes, field)
    assert np.sum(slope * direction) == pytest.approx((above - below) / 2e-6, abs=1e-3)


def test_a_new_sequence_has_no_level_nor_has_an_old_name_in_another_log():
    model, (_, events) = full_model(0), draw(0)
    context = model.context
    flat = with_context(model, dataclasses.replace(context, levels=0 * context.levels))
    expected = jgem.log_likelihood(flat, events)
    strangers = dataclasses.replace(events, sequences=("x", "y", "z"))
    assert jgem.log_likelihood(model, strangers) == expected

    silences = context.silences.copy()
    silences[0, 0] = START
    elsewhere = with_context(model, dataclasses.replace(context, silences=silences))
    assert jgem.log_likelihood(elsewhere, events) == expected != jgem.log_likelihood(model, events)


@each_model
@pytest.mark.parametrize("seed", [0, 1])
def test_simulated_events_follow_the_models_own_rates(make, seed):
    model = make(seed)
    events = jgem.simulate(0, model, 20_000 * HOUR)
    # The new sequence has borrowed the levels of one of the two that the model knows.
    named = (dataclasses.replace(events, sequences=(name,)) for name in model.context.sequences)
    trusting = with_context(model, dataclasses.replace(model.context, silences=None))
    other, own = sorted(jgem.goodness_of_fit(trusting, one).p_values.min() for one in named)
    assert other < ALARM / 3 < own
    assert jgem.goodness_of_fit(with_context(model, None), events).p_values.min() < ALARM


def test_a_short_simulation_sees_the_order_of_a_history_far_older_than_its_windows():
    """The first event's label is drawn in proportion to the rates at the end of the history."""
    model, ([sequence, *_], _) = full_model(0), draw(0)
    model = dataclasses.replace(model, weights=0 * model.weights, ceilings=None)
    windows = model.structure.windows
    windows = dataclasses.replace(windows, lo=windows.lo / HOUR, hi=windows.hi / HOUR)
    structure = dataclasses.replace(model.structure, windows=windows)
    model = dataclasses.replace(model, structure=structure, biases=np.full(3, np.log(0.1)))
    times, codes = np.transpose([row for row in sequence.rows if row[0] <= END - 10 * HOUR])
    end = np.datetime64(END + 60, "s")
    history = jgem.from_arrays(times.astype("datetime64[s]"), np.array(LABELS)[codes], end=end)
    rates = jgem.intensity(model, history, [end + np.timedelta64(1, "s")])[0]
    drawn = (jgem.simulate(key, model, 30, history=history) for key in range(600))
    firsts = np.bincount([one.codes[0] for one in drawn if len(one)])
    assert stats.chisquare(firsts, rates / rates.sum() * firsts.sum()).pvalue > ALARM


def test_an_edges_effects_are_the_response_to_one_lone_event():
    """B's two windows on A overlap, and add or multiply."""
    model = with_context(dataclasses.replace(full_model(0), ceilings=None), None)
    _, events = build([[(10, 0)], [], []])
    times = (START + HOUR * np.array([10, 11, 15])).astype("datetime64[s]")
    for additive in (model.structure.additive, None):
        structure = dataclasses.replace(model.structure, additive=additive)
        model = dataclasses.replace(model, structure=structure)
        [edge] = [edge for edge in jgem.edges(model) if edge.child == "B"]
        rest, *responses = np.log(jgem.intensity(model, events, times, "p")[:, 1])
        assert edge.windows == ((0, 2 * HOUR), (2 * HOUR, 6 * HOUR))
        assert edge.effects == pytest.approx(responses - rest)


def test_edges_links_and_context_are_reported_apart():
    model = full_model(0)
    pairs = {(edge.parent, edge.child) for edge in jgem.edges(model)}
    assert pairs == {("A", "A"), ("B", "A"), ("A", "B")}
    assert [(link.labels, link.reach) for link in jgem.links(model)] == [(("B", "C"), HOUR)]
    kinds = {"overall activity", "last label", "time since the start", "sequence level", "pace"}
    assert {term.kind for term in model.context_terms() if term.label == "A"} == kinds


def test_a_table_is_described_by_the_cells_that_can_be_read():
    model = full_model(0)
    values = 0 * model.context.values
    values[0, 1, :4] = -3, -1, -2, -4  # A's four stages, with spare cells after them
    values[1, 0, 3 * 7 + 1] = 2
    terms = with_context(model, dataclasses.replace(model.context, values=values)).context_terms()
    terms = {(term.label, term.kind): term for term in terms}
    assert terms["A", "time since the start"].effect == 3
    assert terms["B", "time of day"].detail == "highest when it is about 06:00 and it is Fri"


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
