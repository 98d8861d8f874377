"""A monitor's scores, against those of the whole log."""

import dataclasses
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jgem
from jgem._context.tables import Context
from jgem._context.variables import Bins, Variable
from tests.verbs.models import MODELS
from tests.verbs.test_attribute import hawkes

pytestmark = pytest.mark.slow


def in_context():
    """The same windows, with tables that read the time since the start and the order of events."""
    rng, nowhen = np.random.default_rng(0), np.full((3, 1), np.nan, np.float32)
    bins = Bins(np.array([1.0, 4, 16]), np.array([20.0, 90]), np.int32(0), np.arange(4), nowhen)
    pairs = [("STAGE", "AGE"), ("BEFORE", "GAP"), ("PACE", "REPEATS")]
    variables = np.tile(np.int32([[Variable[name] for name in pair] for pair in pairs]), (3, 1, 1))
    tables = variables, np.full((3, 3), 16, np.int32), rng.normal(0, 0.3, (3, 3, 64))
    context = Context(bins, *tables, rng.normal(size=(3, 2)), sequences=("north", "south"))
    model = hawkes()
    return dataclasses.replace(
        model, structure=dataclasses.replace(model.structure, context=context)
    )


def draw(seed, size, end, decimals):
    """Rows in order of time. C is rare, so that its latest event is often an old one."""
    rng = np.random.default_rng(seed)
    times = np.sort(rng.uniform(1, end, size)).round(decimals)
    labels = rng.choice(list("ABC"), size, p=[0.93, 0.05, 0.02] if seed % 2 else None)
    return times, labels, rng.choice(["north", "south", "west"], size, p=[0.7, 0.28, 0.02])


def watch(model, batches):
    state, found = jgem.monitor(model), []
    for batch in batches:
        state, scores = state.update(batch)
        found.append(scores)
    return state, found


def assert_same_scores(model, whole, found, tolerance=1e-9):
    def joined(name):
        return np.concatenate([getattr(scores, name) for scores in found])

    assert joined("numbers").tolist() == list(range(len(whole)))
    keys = joined("labels").astype(str), joined("times").round(5), joined("sequences").astype(str)
    order, causes = np.lexsort(keys), jgem.attribute(model, whole)
    position = np.append(np.argsort(order), -1)
    assert position[joined("parents")[order]].tolist() == causes.parents.tolist()
    assert position[joined("roots")[order]].tolist() == causes.roots.tolist()
    assert joined("scored")[order].tolist() == whole.scored.tolist()
    np.testing.assert_allclose(joined("probabilities")[order], causes.probabilities)
    names = np.array(whole.sequence_names)[whole.sequence_codes]
    rates = jgem.intensity(model, whole, whole.times, names)[np.arange(len(whole)), whole.codes]
    np.testing.assert_allclose(np.exp(-joined("surprises")[order]), rates)
    total = sum(scores.log_likelihood for scores in found)
    assert total == pytest.approx(jgem.score(model, whole).total, rel=tolerance)


@settings(max_examples=12)
@given(st.integers(0, 999), st.sampled_from([0, 1, 15]), st.sets(st.integers(3, 29), max_size=4))
def test_parts_of_one_log_score_as_the_whole_does(seed, decimals, cuts):
    whole = jgem.from_arrays(*draw(seed, 250, 300, decimals), vocabulary=list("ABC"))
    bounds = [None, *(10 * cut for cut in sorted(cuts)), None]
    _, found = watch(in_context(), [jgem.between(whole, *pair) for pair in pairwise(bounds)])
    assert_same_scores(in_context(), whole, found)
    assert not any(scores.late for scores in found)


@settings(max_examples=12)
@given(st.integers(0, 999), st.sampled_from([0, 1, 15]), st.sets(st.integers(5, 249), max_size=5))
def test_batches_that_are_read_apart_score_as_the_whole_does(seed, decimals, cuts):
    rows = draw(seed, 250, 300, decimals)
    batches = [
        jgem.from_arrays(*(column[lo:hi] for column in rows))
        for lo, hi in pairwise([0, *sorted(cuts), None])
    ]
    whole = jgem.from_arrays(*rows, vocabulary=list("ABC"))
    # In continuous time, each batch is rounded to ticks of its own.
    assert_same_scores(in_context(), whole, watch(in_context(), batches)[1], 1e-6)


def test_a_growing_log_may_be_given_again():
    rows = np.array([1, 2, 2, 2, 2, 5.0]), np.array(list("AABBBC"))
    batches = [jgem.from_arrays(*(column[:stop] for column in rows)) for stop in (3, 4, 6, 6)]
    _, found = watch(in_context(), batches)
    assert [scores.times.size for scores in found] == [3, 1, 2, 0]
    assert_same_scores(in_context(), batches[-1], found)


def test_the_state_does_not_grow():
    times = np.arange(1, 301)
    batches = (
        jgem.from_arrays(times + 300 * at, np.resize(list("ABC"), 300), times % 2)
        for at in range(8)
    )
    state, sizes = jgem.monitor(in_context()), []
    for batch in batches:
        state, _ = state.update(batch)
        sizes.append(state.backlog.rows.times.size)
    assert min(sizes) == max(sizes) < 50
    assert state.forget([0]).backlog.rows.times.size == sizes[0] // 2
    with pytest.raises(jgem.InputError, match="no sequences 'east'"):
        state.forget("east")


def test_new_labels_late_events_and_silence_are_reported():
    first, _ = jgem.monitor(hawkes()).update(jgem.from_lists({"A": [10]}, start=0))
    _, scores = first.update(jgem.from_lists({"B": [9, 11], "\x1bnew": [12, 13]}))
    assert (scores.new_labels, scores.late) == ({"\x1bnew": 2}, 1)
    assert (scores.parents.tolist(), scores.parent_times.tolist()) == ([0], [10])
    assert "new labels" in repr(scores)
    assert "\x1b" not in repr(scores)
    empty = jgem.from_lists({"A": []}, start=10, end=110)
    for _, quiet in (first.update(until=110), first.update(empty)):
        expected = {"A": 30, "B": 10 + 0.1 * (14.6 + 7.6), "C": 20 + 0.2 * (10.4 + 8.2)}
        assert quiet.expected == pytest.approx(expected)
        assert quiet.label_surprises == pytest.approx(expected)
        assert "0 new events in 100" in repr(quiet)


def test_time_that_no_batch_observed_is_not_scored():
    state, _ = jgem.monitor(hawkes()).update(jgem.from_lists({"A": [5]}, start=0, end=10))
    _, scores = state.update(jgem.from_lists({"A": [55]}, start=50, end=60))
    assert (scores.duration, scores.expected["A"]) == pytest.approx((10, 3))


def test_a_saved_monitor_carries_on(tmp_path):
    whole, path = jgem.from_arrays(*draw(0, 250, 300, 0)), tmp_path / "state.jgem"
    jgem.save(jgem.monitor(in_context()), path)
    found = []
    for batch in (jgem.between(whole, end=150), jgem.between(whole, 150)):
        state, scores = jgem.load(path).update(batch)
        jgem.save(state, path)
        found.append(scores)
    assert_same_scores(in_context(), whole, found)

    rows = dataclasses.replace(state.backlog.rows, codes=state.backlog.rows.codes + 3)
    jgem.save(
        dataclasses.replace(state, backlog=dataclasses.replace(state.backlog, rows=rows)), path
    )
    with pytest.raises(jgem.InputError, match="damaged"):
        jgem.load(path)


def test_what_cannot_be_watched_is_refused():
    with pytest.raises(jgem.InputError, match="monitor needs a model from"):
        jgem.monitor(MODELS["par"])
    with pytest.raises(jgem.InputError, match="give a batch"):
        jgem.monitor(hawkes()).update(until=5)
    state, _ = jgem.monitor(hawkes()).update(jgem.from_lists({"A": [5]}))
    with pytest.raises(jgem.InputError, match="earlier ones had numbers"):
        state.update(jgem.from_arrays(["2024-03-01"], ["A"]))
    with pytest.raises(jgem.InputError, match="expected Events"):
        state.update("log.csv")
