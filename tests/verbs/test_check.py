import numpy as np
import pytest
from scipy import stats

import jgem
from jgem import tgem
from jgem._events.split import with_window
from jgem._verbs.moments import recent
from tests.verbs.models import ALARM, DURATION, LABELS, MODELS, chain, each_model, poisson, stream


def assert_uniform(p_values):
    assert stats.kstest(np.ravel(p_values), "uniform").pvalue > ALARM


def log_of(times, codes, *sequences, **options):
    return jgem.from_arrays(times, np.array(LABELS)[codes], *sequences, **options)


@each_model
def test_the_true_model_gets_uniform_p_values(name):
    events = stream(name)
    cuts = np.rint(np.arange(0, DURATION + 1, 100)[:, None] / events.tick)
    parts = (with_window(events, *cuts[at : at + 2]) for at in range(len(cuts) - 1))
    # Without their old history the parts are of one size, and share compilations.
    parts = (recent(part, [0, 0], [*part.starts, *part.ends], 20) for part in parts)
    assert_uniform([jgem.goodness_of_fit(MODELS[name], part).p_values for part in parts])


@each_model
def test_the_empty_model_is_rejected_where_it_is_wrong(name):
    events = stream(name)
    check = jgem.goodness_of_fit(poisson(*np.bincount(events.codes) / DURATION), events)
    assert check.p_values[0] > ALARM
    assert check.p_values[1] < 1e-6
    assert "is rejected" in repr(check)
    assert jgem.goodness_of_fit(MODELS[name], events).p_value > ALARM


def test_a_missing_edge_is_seen_although_the_child_alone_is_poisson():
    random = np.random.default_rng(0)
    causes = random.uniform(0, 1000, 500)
    trains = {"A": causes, "B": (causes + random.exponential(0.3, 500)) % 1000}
    events = jgem.from_lists(trains | {"C": random.uniform(0, 1000, 500)}, start=0, end=1000)
    p_values = jgem.goodness_of_fit(poisson(0.5, 0.5, 0.5), events).p_values
    assert p_values[1] < 1e-6 < ALARM < p_values[2]


@pytest.mark.parametrize(("sequences", "length"), [(1, 100), (100, 1), (50, 2)])
def test_ties_and_short_sequences_keep_it_valid(sequences, length):
    rates, random, p_values = np.array([0.3, 1, 4]), np.random.default_rng(0), []
    for _ in range(50):
        counts = random.poisson(rates, (sequences, length, 3))
        sequence, time, code = np.repeat(np.indices(counts.shape).reshape(3, -1), counts.ravel(), 1)
        events = log_of(time + 1, code, sequence, start=0, end=length, resolution=1)
        p_values.append(jgem.goodness_of_fit(poisson(*rates), events).p_values)
    assert_uniform(p_values)


def test_a_fit_on_a_coarse_clock_is_accepted():
    random = np.random.default_rng(0)
    a = random.poisson(0.5, 3000)
    counts = np.stack([a, random.poisson(np.where(np.append(0, a[:-1]), 3, 0.2)), a * 0 + 1], 1)
    time, code = np.repeat(np.indices(counts.shape).reshape(2, -1), counts.ravel(), 1)
    train, test = jgem.split(log_of(time, code), 0.8)
    p_values = jgem.goodness_of_fit(tgem.fit(chain().structure, train), test).p_values
    assert p_values[:2].min() > ALARM
    assert p_values[2] < 1e-6  # C is a metronome


def test_missing_and_impossible_events_are_rejected():
    events = stream("tgem")
    halved = (events.codes > 0) | (events.times < DURATION / 2)
    stopped = log_of(events.times[halved], events.codes[halved], start=0, end=DURATION)
    assert jgem.goodness_of_fit(chain(a=0.2), stopped).p_values[0] < 1e-6  # the count is right
    lone = jgem.from_lists({"B": [5.0]}, start=0, end=100)
    p_values = jgem.goodness_of_fit(chain(1, [0, 1, 1, 1], [0] * 4), lone).p_values
    assert p_values.tolist() == [pytest.approx(np.exp(-100), rel=1e-6, abs=0), 0, 1]


def test_no_observed_time_is_an_error():
    events = stream("tgem")
    with pytest.raises(jgem.InputError, match="no observed time"):
        jgem.goodness_of_fit(chain(), with_window(events, starts=events.ends))


@each_model
def test_a_stream_from_the_model_holds_no_surprise(name):
    found = jgem.surprises(MODELS[name], stream(name))
    assert len(found) == 10
    assert found[0].p_value > ALARM
    assert [s.surprise for s in found] == sorted((s.surprise for s in found), reverse=True)


@each_model
def test_a_burst_and_a_silence_are_found(name):
    events = stream(name)
    kept = (events.codes != 1) | (np.abs(events.times - 3060) > 60)
    times = np.append(events.times[kept], np.linspace(1000, 1002, 25))
    events = log_of(times, np.append(events.codes[kept], [0] * 25), start=0, end=DURATION)
    burst, silence = sorted(jgem.surprises(MODELS[name], events, 2), key=lambda found: found.start)
    assert (burst.label, silence.label) == ("A", "B")
    np.testing.assert_allclose([burst.start, burst.end], [1000, 1002], atol=1)
    np.testing.assert_allclose([silence.start, silence.end], [3000, 3120], atol=30)
    for found in (burst, silence):
        inside = (found.start < events.times) & (events.times <= found.end)
        assert found.observed == (events.codes[inside] == LABELS.index(found.label)).sum()
        assert found.p_value < 1e-6
    assert burst.expected / (burst.end - burst.start) == pytest.approx(
        jgem.intensity(MODELS[name], events, 1001)[0, 0]
    )


def test_one_event_without_its_cause_is_found_in_its_sequence():
    model = chain(0.1, [1e-9, 2e-9, 1, 1], [0] * 4)
    times, labels = [1, 1.5, 3, 3.5, 8], list("ABABB")
    events = jgem.from_arrays(times, labels, ["x", "x", "y", "y", "y"], start=0, end=10)
    found = jgem.surprises(model, events, 1)
    assert [(s.label, s.sequence, s.start, s.end, s.observed) for s in found] == [
        ("B", "y", 5, 8, 1)
    ]
    assert found[0].expected == pytest.approx(3e-9)
    assert "sequence" in repr(found)


@pytest.mark.parametrize("resolution", [0, 1])
def test_each_surprise_holds_what_it_says_among_ties_and_sequences(resolution):
    random, rates = np.random.default_rng(0), np.array([2, 0.3, 1e-3])
    times, codes, sequences = (random.integers(size, size=90) for size in (21, 2, 4))
    events = log_of(times, codes, sequences, start=0, end=20, resolution=resolution)
    found = jgem.surprises(poisson(*rates), events, 30)
    assert len(found) > 8
    for one in found:
        code = LABELS.index(one.label)
        own = times[(codes == code) & (sequences == one.sequence)]
        assert one.observed == np.sum((round(one.start, 4) < own) & (own <= round(one.end, 4)))
        assert one.expected == pytest.approx(rates[code] * (one.end - one.start))
