"""Causes that act from other devices, by a mark, by an end or while they last."""

import dataclasses
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import jgem
from jgem._events.sources import END, LASTING, MARK, NEIGHBOURS, TWO_HOPS
from tests.loglinear.test_knowledge import DEVICES, LENGTH, as_events, logs, models
from tests.verbs.test_monitor import assert_same_scores, watch

pytestmark = pytest.mark.slow


def log(rows):
    return as_events(rows, dict.fromkeys(DEVICES, ((0, LENGTH),)), list(range(LENGTH)))


def exciting(events):
    """A model in which every event in a window multiplies the rate by 4."""
    model = next(models(events))
    return dataclasses.replace(model, weights=np.full_like(model.weights, np.log(4)))


# Each row is a device, a time, a label's code, a mark and a duration. The last is the child, the
# first is its parent, and those between are like it but do not act.
@pytest.mark.parametrize(
    "rows",
    [
        [("r", 15, 0, 1, 0), ("s", 17, 0, 1, 0), ("p", 19, 0, 1, 0), ("q", 20, 0, 1, 0)],
        [("s", 17, 0, 1, 0), ("r", 18, 0, 1, 0), ("p", 18, 0, 1, 0), ("q", 20, 1, 1, 0)],
        [("q", 5, 1, 1, 15), ("q", 2, 1, 1, 6), ("q", 9, 1, 1, 2), ("q", 20, 0, 1, 0)],
        [("q", 3, 0, 1, 14), ("q", 9, 0, 1, 2), ("r", 3, 0, 1, 15), ("q", 20, 1, 1, 0)],
        [("q", 13, 0, 4, 0), ("q", 15, 0, 2, 0), ("s", 16, 0, 5, 0), ("q", 20, 0, 1, 0)],
    ],
    ids=[NEIGHBOURS, TWO_HOPS, LASTING, END, MARK],
)
def test_each_source_leads_back_to_its_event(rows):
    events = log(rows)
    causes = jgem.attribute(exciting(events), events)
    where = list(zip(np.array(DEVICES)[events.sequence_codes], events.times, strict=True))
    parent, child = where.index(rows[0][:2]), where.index(rows[-1][:2])
    assert causes.parents[child] == parent
    assert causes.probabilities[child] == pytest.approx(3 / 4)


def test_an_incident_crosses_devices():
    events = log([("s", 5, 0, 1, 0), ("r", 10, 0, 1, 0), ("q", 15, 0, 1, 0), ("q", 35, 0, 1, 0)])
    (incident,) = jgem.attribute(exciting(events), events).incidents()
    assert (incident.sequence, incident.size, incident.sequences) == ("s", 3, 3)


@settings(max_examples=10, phases=[Phase.generate])
@given(logs, st.sets(st.integers(1, LENGTH - 1), min_size=1, max_size=3))
def test_a_monitor_scores_all_sources_covariates_and_gaps_as_the_whole_log_does(drawn, cuts):
    rows, observed, loads = drawn
    observed = {name: [*own, (LENGTH - 1, LENGTH)] for name, own in observed.items()}
    observed[DEVICES[0]] = [(0, LENGTH)]
    whole = as_events(list({row[:3]: row for row in rows}.values()), observed, loads)
    batches = [jgem.between(whole, *pair) for pair in pairwise([None, *sorted(cuts), None])]
    assert_same_scores(exciting(whole), whole, watch(exciting(whole), batches)[1])


def test_a_monitor_knows_the_topology_of_training(tmp_path):
    model, path, found = exciting(log([("p", 1, 0, 1, 0)])), tmp_path / "state.jgem", []
    structure = dataclasses.replace(model.structure, context=None)
    jgem.save(jgem.monitor(dataclasses.replace(model, structure=structure)), path)
    for device, time in ("s", 5), ("r", 10), ("q", 15):
        batch = jgem.from_arrays([time], ["A"], [device], mark=[1], until=[time], end=time + 1)
        state, scores = jgem.load(path).update(batch)
        jgem.save(state, path)
        found += scores.parents.tolist()
    assert found == [-1, 0, 1]
