"""Causes, against closed forms and a plain loop over pairs of events."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jgem
from jgem import loglinear, tgem
from jgem._model import Role
from jgem._windows.windows import Windows
from tests.verbs.models import MODELS

# Each child's windows: the parent, the lags, and the multiple of the base rate that an event adds.
# Those of C on A overlap.
TERMS = {
    "B": [("A", 0, 2, 7.3), ("A", 2, 6, 1.9), ("B", 0, 3, 0.7)],
    "C": [("A", 0, 8, 1.3), ("A", 1, 3, 4.1), ("B", 0, 4, 2.9)],
}
BASES = {"A": 0.3, "B": 0.1, "C": 0.2}


def hawkes():
    rows = [[(-1, 0, 0, 0)] * 3]
    rows += [[("ABC".index(name), *rest) for name, *rest in TERMS[child]] for child in "BC"]
    parents, lo, hi, added = np.moveaxis(np.array(rows, float), -1, 0)
    windows = Windows(parents.astype(np.int32), lo, hi)
    structure = loglinear.Structure.clipped(windows, tuple(BASES), 1000)
    structure = dataclasses.replace(structure, additive=np.ones(3, bool))
    return loglinear.Model(structure, np.log(list(BASES.values())), np.log1p(added))


def posterior(events, child):
    """Each event's probability of being the parent, and lastly that of none."""
    times, places, shares = events.times, events.sequence_codes, np.zeros(len(events))
    for other in np.flatnonzero(places == places[child]):
        for parent, lo, hi, added in TERMS.get(events.labels[events.codes[child]], []):
            inside = lo < round(times[child] - times[other]) <= hi
            shares[other] += added * (inside and events.labels[events.codes[other]] == parent)
    return np.append(shares, 1) / (shares.sum() + 1)


def log(**times):
    return jgem.from_lists({"A": [], "B": [], "C": []} | times, start=0, end=100)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(1, 25), st.sampled_from("ABC"), st.integers(0, 1)), min_size=1)
)
def test_added_effects_give_the_exact_posterior(rows):
    events = jgem.from_arrays(*zip(*rows, strict=True), start=0, end=30, vocabulary=list("ABC"))
    causes = jgem.attribute(hawkes(), events)
    for child, parent in enumerate(causes.parents):
        truth = posterior(events, child)
        assert causes.probabilities[child] == pytest.approx(truth.max())
        assert truth[parent] == pytest.approx(truth.max())
        assert causes.background[child] == pytest.approx(truth[-1])
        assert causes.roots[child] == (child if parent < 0 else causes.roots[parent])


def test_multiplied_effects_share_the_excess_as_shapley_does():
    graph = tgem.structure({"C": {"A": [5], "B": [5]}})
    model = loglinear.model(graph, BASES, {"C": {"A": [np.log(6)], "B": [np.log(2)]}})
    causes = jgem.attribute(model, log(A=[1], B=[2], C=[3]))
    assert causes.parents[2] == 0
    assert causes.probabilities[2] == pytest.approx(((6 - 1) + (12 - 2)) / 2 / 12)
    assert causes.background[2] == pytest.approx(1 / 12)


def test_an_inhibitor_is_no_cause_and_hides_none():
    graph = tgem.structure({"C": {"A": [5], "B": [5]}})
    model = loglinear.model(graph, BASES, {"C": {"A": [np.log(4)], "B": [-3]}})
    causes = jgem.attribute(model, log(A=[1], B=[2, 20], C=[3, 21]))
    assert causes.parents.tolist() == [-1, -1, 0, -1, -1]
    assert causes.probabilities == pytest.approx([1, 1, 0.75, 1, 1])


@pytest.mark.parametrize(
    ("table", "parent", "probability"),
    [([[1, 8], [10, 10]], 0, 0.55), ([[0, 0], [0, 0]], -1, 1), ([[0, 0], [3, 3]], 0, 1)],
    ids=["either is enough", "impossible", "necessary"],
)
def test_rate_tables(table, parent, probability):
    model = tgem.model(tgem.structure({"C": {"A": [5], "B": [5]}}), BASES | {"C": table})
    causes = jgem.attribute(model, log(A=[1], B=[2], C=[3]))
    assert (causes.parents[2], causes.probabilities[2]) == (parent, pytest.approx(probability))


@pytest.mark.parametrize("role", Role)
def test_only_edges_and_inputs_are_causes(role):
    model = hawkes()
    structure = dataclasses.replace(model.structure, roles=np.full((3, 3), int(role)))
    causes = jgem.attribute(dataclasses.replace(model, structure=structure), log(A=[1], B=[2]))
    assert causes.parents[1] == (0 if role in (Role.EDGE, Role.INPUT) else -1)
    assert causes.background[1] == pytest.approx(1 / 8.3)


def test_incidents_come_largest_first_and_print():
    events = log(A=[10, 50, 90], B=[11, 51, 52], C=[55])
    causes = jgem.attribute(hawkes(), events)
    large, small = causes.incidents()
    assert dataclasses.astuple(large) == (2, "A", 0, 50, 4, 5, {"B": 2, "A": 1, "C": 1}, 1)
    assert (small.root, small.size, small.duration) == (0, 2, 1)
    assert causes.incidents(1) == [large]
    assert "2 incidents: 4 of 7 events" in repr(causes)
    assert "B (2), A (1), C (1)" in repr(causes)
    # The first incident is over before this part begins, but the second reaches into it.
    assert jgem.attribute(hawkes(), jgem.between(events, 53)).incidents() == [large]


def test_a_long_log_is_worked_through_in_parts():
    starts = np.arange(3000) * 20
    causes = jgem.attribute(hawkes(), jgem.from_lists({"A": starts, "B": starts + 1}))
    assert causes.roots.tolist() == np.repeat(np.arange(0, 6000, 2), 2).tolist()


def test_a_log_without_events_has_no_incident():
    causes = jgem.attribute(hawkes(), log())
    assert (causes.parents.size, causes.incidents()) == (0, [])
    assert "0 incidents" in repr(causes)


def test_a_model_of_bins_is_refused():
    with pytest.raises(jgem.InputError, match="which event caused which"):
        jgem.attribute(MODELS["par"], log(A=[1]))
