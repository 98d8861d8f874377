import datetime

import numpy as np
import pytest
from scipy import stats

import jgem
from jgem._events.split import with_window
from tests.verbs.models import ALARM, MODELS, Z, chain, each_model, poisson, stream

pytestmark = pytest.mark.slow

HISTORY = jgem.from_lists({"A": [9.5]}, start=0, end=10)


def test_poisson_counts_chances_and_waits():
    rates, draws = np.array([0.1, 1, 3]), 4000
    found = jgem.forecast(0, poisson(*rates), HISTORY, 2, draws=draws, level=0.9)
    assert (np.abs(found.expected - 2 * rates) < Z * np.sqrt(2 * rates / draws)).all()
    for share, truth in [(found.chance, 1 - np.exp(-2 * rates)), (found.first, rates / 4.1)]:
        assert (np.abs(share - truth) < Z * np.sqrt(truth * (1 - truth) / draws)).all()
    slack = Z * np.sqrt(0.05 * 0.95 / draws)
    for end, tail in [(found.lower, 0.05), (found.upper, 0.95)]:
        assert (stats.poisson.ppf(tail - slack, 2 * rates) <= end).all()
        assert (end <= stats.poisson.ppf(tail + slack, 2 * rates)).all()
    assert found.next_label == "C"
    assert abs(found.next_time - 10 - np.log(2) / 4.1) < Z / 4.1 / draws**0.5
    assert "90% intervals" in repr(found)


def test_the_history_matters_and_has_a_name():
    model = chain(0, [0, 1, 4, 0], [0] * 4)  # an A at 9.5 gives B 4 until 10.5, then 1 until 11.5
    events = jgem.from_arrays([9.5, 1], ["A", "A"], ["x", "y"], start=0, end=10)
    assert abs(jgem.forecast(0, model, events, 5, sequence="x").expected[1] - 3) < Z * 0.003**0.5
    quiet = jgem.forecast(0, model, events, 5, sequence="y")
    assert (quiet.counts.sum(), quiet.next_label, quiet.next_time) == (0, None, np.inf)
    assert "nothing happens" in repr(quiet)
    with pytest.raises(jgem.InputError, match="name one"):
        jgem.forecast(0, model, events, 5)


def test_busy_futures_are_not_lost_when_room_runs_out():
    found = jgem.forecast(0, poisson(0, 0, 407), HISTORY, 10, draws=500)  # a third pass 4,096
    assert abs(found.expected[2] - 4070) < Z * (4070 / 500) ** 0.5


@each_model
def test_intervals_cover_at_their_rate(name):
    events, cases, horizon, level = stream(name), 80, 20, 0.8
    random, covered, ranks = np.random.default_rng(0), [], []
    for case in range(cases):
        start = (case + 1) * horizon
        history = with_window(events, ends=np.rint([start / events.tick]))
        found = jgem.forecast(case, MODELS[name], history, horizon, draws=99, level=level)
        coming = (start < events.times) & (events.times <= start + horizon)
        truth = np.bincount(events.codes[coming], minlength=3)
        covered.append((found.lower <= truth) & (truth <= found.upper))
        ties = (found.counts == truth).sum(axis=0) + 1
        ranks.append(((found.counts < truth).sum(axis=0) + random.random(3) * ties) / 100)
    assert np.sum(covered, axis=0).min() >= stats.binom.ppf(ALARM / 3, cases, level)
    assert stats.kstest(ranks, "uniform").pvalue.min() > ALARM / 3  # so not too wide either


def test_dates_print_as_dates():
    events = jgem.from_arrays(["2024-03-01T08:00:00", "2024-03-01T09:00:00"], ["A", "B"])
    text = repr(jgem.forecast(0, chain(), events, datetime.timedelta(minutes=2), draws=50))
    assert text.startswith("The next 2 min after 2024-03-01T09:00:00")


@pytest.mark.parametrize(
    ("options", "message"), [({"level": 95}, "between 0 and 1"), ({"draws": 10}, "at least")]
)
def test_bad_options_are_named(options, message):
    with pytest.raises(jgem.InputError, match=message):
        jgem.forecast(0, chain(), HISTORY, 1, **options)
