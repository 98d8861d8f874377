"""Counts without a label or an edge, against closed forms."""

import dataclasses
import math

import numpy as np
import pytest
from scipy.stats import poisson

import jgem
from jgem import par, tgem
from jgem._model import Role
from jgem._verbs.what_if import _Removal
from tests.show.models import chain, with_roles

pytestmark = pytest.mark.slow

DRAWS, DURATION = 400, 200


def mean_count(parent_rate):
    """In a chain, a Poisson parent's window of length 1 triples a rate of 0.2."""
    empty = (1 - math.exp(-parent_rate)) / parent_rate + (DURATION - 1) * math.exp(-parent_rate)
    return 0.6 * DURATION - 0.4 * empty


def near(found, truth):
    """Four standard errors of counts with at most twice Poisson's variance: 1 in 16,000."""
    return (abs(found - truth) <= 4 * np.sqrt(2 * np.array(truth) / DRAWS)).all()


@pytest.mark.parametrize(("without", "first"), [("A", 0), (("A", "B"), 60)])
def test_a_removal_runs_down_the_chain(without, first):
    result = jgem.what_if(0, chain("ABC"), DURATION, without=without, draws=DRAWS, level=0.8)
    assert near(result.expected, [first, 40, mean_count(0.2)])
    assert near(result.unchanged.expected[:2], [60, mean_count(0.3)])
    # Each end's standard error is 0.55 events, and it is rounded.
    assert (result.lower[1], result.upper[1]) == pytest.approx(poisson.interval(0.8, 40), abs=3)
    assert repr(result).splitlines()[0].startswith("Events in 200, without A")


def test_a_link_is_a_shared_cause_and_stays():
    model = with_roles(chain("ABC"), [Role.LINK, Role.EDGE])
    result = jgem.what_if(0, model, DURATION, without="A", draws=DRAWS)
    assert result.expected.tolist() == [0, *result.unchanged.expected[1:]]


GRAPH = tgem.structure({"C": {"A": [1, 2], "B": [1]}})
WEIGHTS = {"C": {"A": [1.0, 2.0], "B": [0.5]}}


@pytest.mark.parametrize("parent", ["A", "B"])
def test_a_table_reads_a_removed_edges_windows_as_empty(parent):
    table = np.arange(1.0, 9).reshape(2, 2, 2)
    model = tgem.model(GRAPH, {"A": 1, "B": 1, "C": table})
    [edge] = [edge for edge in model.edges() if edge.parent == parent]
    rates = _Removal.of(model, edge).applied_to(model).rates[2].reshape(2, 2, 2)
    assert (rates == (table[:1, :1] if parent == "A" else table[..., :1])).all()


def test_weights_of_a_removed_parent_are_zero():
    model = jgem.loglinear.model(GRAPH, dict.fromkeys("ABC", 1), WEIGHTS)
    assert _Removal.of(model, "A").applied_to(model).weights[2].tolist() == [0, 0, 0.5]
    model = dataclasses.replace(par.model([[1, 2], [3, 4.0]], [0, 0.0]), labels=("A", "B"))
    assert _Removal.of(model, [("A", "B")]).applied_to(model).weights.tolist() == [[1, 2], [0, 4]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"without": "Z"}, "not one of the labels"),
        ({"without": ("B", "A")}, "no edge 'B' -> 'A'"),
        ({"without": ("A", "B", "C")}, "a pair"),
        ({"without": []}, "must name"),
        ({"without": "A", "draws": 5}, "at least 40 draws"),
        ({"without": "A", "sequence": "x"}, "history="),
    ],
)
def test_what_cannot_be_removed_is_refused(options, message):
    with pytest.raises(jgem.InputError, match=message):
        jgem.what_if(0, chain("ABC"), 1, **options)
