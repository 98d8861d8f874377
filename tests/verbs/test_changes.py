"""What differs between two logs, against counts that can be made by hand."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2

import jgem
from jgem import tgem
from jgem._events.pool import on_clock, pooled
from jgem._verbs import changes as module

pytestmark = pytest.mark.slow

MODEL = tgem.model(tgem.structure({"B": {"A": [1]}}, "ABC"), {"A": 1, "B": [1, 1], "C": 1})
PARENTS = np.arange(0.5, 3000, 10)


def log(seed, ratio, base=1.0, **others):
    """A comes every 10, and multiplies the base rate of B for one unit of time."""
    rng = np.random.default_rng(seed)
    times = rng.uniform(0, 3000, rng.poisson(3000 * base * max(ratio, 1)))
    rates = np.where((times - 0.5) % 10 < 1, ratio, 1) / max(ratio, 1)
    trains = {"A": PARENTS, "B": times[rng.random(times.size) < rates], **others}
    return jgem.from_lists(trains, start=0, end=3000)


def counts(events):
    inside = (events.times[events.codes == 1] - 0.5) % 10 < 1
    return np.array([inside.sum(), (~inside).sum()])


def found(changes):
    return [(one.parent, one.child) for one in changes]


def test_effects_and_p_value_are_those_of_a_two_by_two_table():
    logs = log(0, 4), log(1, 3)
    tested = jgem.changes(*logs, model=MODEL, context=False).tested
    [edge], table = [one for one in tested if one.parent], np.array(list(map(counts, logs)))
    effects = np.log(9 * table[:, 0] / table[:, 1])
    assert (edge.before, edge.after) == pytest.approx(effects, abs=0.005)
    assert edge.window == (0, 1)
    [base] = [one for one in tested if (one.parent, one.child) == (None, "B")]
    assert np.exp([base.before, base.after]) == pytest.approx(table[:, 1] / 2700, rel=0.005)
    # The variance between 128 blocks is never less than Woolf's, and hardly ever 1.7 times it.
    woolf = np.diff(effects)[0] ** 2 / (1 / table).sum()
    assert woolf / 1.7 < chi2.isf(edge.p_value, 1) < 1.05 * woolf


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (log(1, 4), []),
        (log(1, 2), [("A", "B")]),
        (log(1, 0), [("A", "B")]),
        (log(1, 4, base=1.5), [(None, "B")]),
        (log(1, 4, C=np.arange(1, 3000, 30)), [(None, "C")]),
    ],
    ids=["same", "halved", "silenced", "busier", "new label"],
)
def test_only_what_changed_is_found(after, expected):
    assert found(jgem.changes(log(0, 4), after, 0.001, model=MODEL)) == expected


def test_a_stronger_stimulus_is_no_change_unless_the_context_is_left_out():
    def trials(seed, peak):
        rng, size = np.random.default_rng(seed), round(0.1 * peak * 30 * 400)
        times, kept = rng.uniform(0, 200, size), rng.random(size)
        times = times[kept < np.where(abs(times - 100) < 25, 1, 1 / peak)]
        labels, groups = rng.choice(["A", "B"], times.size), rng.integers(30, size=times.size)
        return jgem.from_arrays(times, labels, groups, start=0, end=200)

    logs = trials(0, 2), trials(1, 10)
    assert jgem.changes(*logs, 0.001, model=MODEL) == []
    assert ("A", "B") in found(jgem.changes(*logs, 0.001, model=MODEL, context=False))


def test_the_graph_is_learned_from_both_logs_on_the_coarser_clock(monkeypatch):
    def learn(events, horizon):
        assert (events.labels, events.resolution, horizon) == (("A", "B", "C"), 0.5, 3)
        assert (events.ends.size, events.duration) == (2, pytest.approx(6000))
        return tgem.Fit(MODEL, np.float64(0), np.int32(0))

    monkeypatch.setattr(module, "learn", learn)
    result = jgem.changes(log(0, 8), on_clock(log(1, 2, C=[7]), 0.5), horizon=3)
    assert found(result)[0] == ("A", "B")
    assert "(0, 1]" in repr(result).splitlines()[3]


rows = st.lists(st.tuples(st.integers(1, 40), st.sampled_from("AB"), st.sampled_from("pq")))


@settings(max_examples=25)
@given(rows, rows, st.integers(1, 39))
def test_pooling_keeps_events_history_and_knowledge(first, second, cut):
    def build(rows, scale):
        times, labels, devices = zip(*rows, (1, "A", "p"), (2, "B", "q"), strict=True)
        times = scale * np.array(times)
        known = {"mark": times, "until": times + scale, "resolution": scale}
        events = jgem.from_arrays(times, labels, devices, start=0, end=40 * scale, **known)
        return jgem.between(jgem.with_topology(events, [("p", "q")]), cut * scale)

    logs = build(first, 1), build(second, 3)
    both = pooled(logs, 1)
    for name in ("times", "codes", "scored", "marks", "until"):
        expected = np.concatenate([getattr(one, name) for one in logs])
        np.testing.assert_allclose(getattr(both, name), expected, atol=1e-9)
    assert both.duration == pytest.approx(sum(one.duration for one in logs))
    assert both.topology.tolist() == [[0, 1], [2, 3]]


def test_a_coarser_clock_keeps_covariates_in_place():
    events = jgem.from_lists({"A": [1, 2.01, 8.99]}, start=0, end=10)
    coarse = on_clock(jgem.with_covariates(events, {"time": [0, 4], "load": [1, 2]}), 1)
    assert coarse.times == pytest.approx([1, 2, 9])
    assert (coarse.covariates.ticks[1] - coarse.starts[0]) * coarse.tick == pytest.approx(4)


@pytest.mark.parametrize(
    ("after", "options", "message"),
    [
        (dataclasses.replace(log(1, 1), dated=True), {}, "one log has dates"),
        (jgem.between(log(1, 1, base=0), 2995), {}, "'after' has no observed events"),
        (log(1, 1), {"fdr": 2}, "fdr must lie"),
        (log(1, 1), {"model": MODEL, "horizon": 1}, "horizon= has no use"),
        (log(1, 1), {"model": jgem.par.model([[0.0]], [0.0])}, "compares windows"),
        ("log.csv", {}, "expected Events"),
    ],
)
def test_what_cannot_be_compared_is_refused(after, options, message):
    with pytest.raises(jgem.InputError, match=message):
        jgem.changes(log(0, 1), after, **options)
