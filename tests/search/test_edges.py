"""What every learner must report as an edge, a link or neither, on logs whose truth is known."""

import math

import numpy as np
import pytest
from scipy import stats

import jgem
from benchmarks.confounded import KINDS
from benchmarks.effects import NETWORKS, PAIRS
from jgem import loglinear, par, tgem
from jgem._model import Role
from jgem._rates.report import interval
from jgem._search.verdicts import pair_roles

pytestmark = pytest.mark.slow

both_learners = pytest.mark.parametrize(
    "learn", [jgem.learn, tgem.learn], ids=["loglinear", "tgem"]
)
ALARM = 1e-3  # the chance that a statistical test here fails on correct code
# These share one compilation.
SMALL_KINDS = [kind for kind in KINDS if kind not in ("daily-rhythm", "place-cells")]


def between_labels(fit):
    return {(edge.parent, edge.child) for edge in jgem.edges(fit) if edge.parent != edge.child}


def the_edge(fit):
    [edge] = [edge for edge in jgem.edges(fit) if (edge.parent, edge.child) == ("A", "B")]
    return edge


@both_learners
def test_labels_that_only_look_related_seldom_get_an_edge(learn):
    fooled = [kind for kind in SMALL_KINDS if between_labels(learn(KINDS[kind](0, False).events))]
    assert len(fooled) <= stats.binom.isf(ALARM, len(SMALL_KINDS), 0.05), fooled


@both_learners
@pytest.mark.parametrize(
    "kind", ["outage", "stray-9999", "device-levels", "office-hours-epoch", "trial-onset"]
)
def test_an_edge_on_top_of_a_shared_cause_is_found_with_its_effect(learn, kind):
    case = KINDS[kind](0, True)
    edge = the_edge(learn(case.events))
    error = np.ptp(edge.interval) / (2 * 1.96)
    assert abs(edge.effect - case.log_ratio) < stats.norm.isf(ALARM / 2) * error
    assert edge.p_value < 0.05


@pytest.mark.parametrize("learn", [jgem.learn, tgem.learn, par.learn])
def test_children_of_a_hidden_cause_are_a_link_that_still_predicts(learn):
    rng = np.random.default_rng(0)
    hidden = rng.uniform(0, 3000, 1500)
    trains = {label: (hidden + rng.exponential(0.1, hidden.size)).round(2) for label in "AB"}
    train, test = jgem.split(jgem.from_lists(trains))
    fit = learn(train)
    assert not between_labels(fit)
    assert [link.labels for link in jgem.links(fit)] == [("A", "B")]
    assert jgem.score(fit, test).gain > 0.1


def test_labels_that_drive_each_other_after_a_gap_are_two_edges():
    graph = loglinear.structure({"A": {"B": [0.2, 0.3]}, "B": {"A": [0.2, 0.3]}})
    weights = {"A": {"B": [0, 2]}, "B": {"A": [0, 2]}}
    events = jgem.simulate(0, loglinear.model(graph, {"A": 0.3, "B": 0.3}, weights), 8000)
    assert between_labels(jgem.learn(events)) == {("A", "B"), ("B", "A")}


@both_learners
@pytest.mark.parametrize("shape", ["mutual", "spread-scales"])
def test_a_random_network_is_recovered(learn, shape):
    network = NETWORKS[shape](0)
    found = {(str(parent), str(child)) for parent, child in between_labels(learn(network.events))}
    assert 2 * len(found & network.truth) / (len(found) + len(network.truth)) >= 0.9


@pytest.mark.parametrize("module", [loglinear, tgem])
@pytest.mark.parametrize("name", ["stepped-half", "stepped-double"])
def test_an_effect_is_measured_given_the_context_and_a_refit_keeps_it(module, name):
    case = PAIRS[name](0)
    fit = module.learn(case.events)
    for one in (fit, module.fit(fit.model.structure, case.events)):
        edge = the_edge(one)
        error = np.ptp(edge.interval) / (2 * 1.96)
        assert abs(edge.effect - case.log_ratio) < stats.norm.isf(ALARM / 2) * error
        assert error < 0.1


@both_learners
def test_the_wait_before_an_exact_lag_is_not_excitation(learn):
    edge = the_edge(learn(PAIRS["exact-lag"](0).events))
    exciting = [
        lags for lags, (low, _) in zip(edge.windows, edge.intervals, strict=True) if low > 0
    ]
    assert exciting == [(39, 40)]


def test_intervals_cover_an_effect_that_was_kept_for_being_large():
    rng, hurdle = np.random.default_rng(0), 4.0
    for truth in (3.0, 4.0, 8.0):
        kept = stats.truncnorm.rvs(hurdle - truth, np.inf, truth, size=2000, random_state=rng)
        covered = sum(low <= truth <= high for low, high in (interval(z, 1, hurdle) for z in kept))
        assert covered >= stats.binom.ppf(ALARM, kept.size, 0.95)
    assert interval(-30.0, 2.0, hurdle) == pytest.approx(stats.norm.interval(0.95, -30, 2))


def test_edges_are_those_of_benjamini_and_hochberg():
    p_values = np.random.default_rng(0).random((9, 9)) ** 6
    others, nothing = ~np.eye(9, dtype=bool), np.zeros((9, 9), bool)
    roles = pair_roles(p_values, others, nothing, nothing[0], 0.1)
    expected = stats.false_discovery_control(p_values[others]) <= 0.1
    np.testing.assert_array_equal(roles[others] == Role.EDGE, expected)
    assert not ((roles == Role.LINK) & (roles.T == Role.EDGE)).any()


@both_learners
def test_a_stricter_rate_turns_edges_into_links(learn):
    events = KINDS["independent"](0, True).events
    p_value = the_edge(learn(events)).p_value
    strict = learn(events, fdr=p_value)
    assert not jgem.edges(strict)
    assert [link.labels for link in jgem.links(strict)] == [("A", "B")]


@both_learners
def test_every_learner_keeps_to_the_constraints(learn):
    events = KINDS["independent"](0, True).events
    assert between_labels(learn(events, forbidden=[("A", "B")], required=[("C", "D")])) == {
        ("C", "D")
    }
    assert not jgem.edges(learn(events, inputs="A"))
    assert learn(events, horizon=20).model.memory <= 20


@pytest.mark.parametrize("learn", [jgem.learn, tgem.learn, par.learn])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fdr": 0}, "between 0 and 1"),
        ({"max_windows": 0}, "leaves no room"),
        ({"inputs": "B", "required": [("A", "B")]}, "is an input"),
        ({"forbidden": [("A", "B")], "required": [("A", "B")]}, "both required and forbidden"),
    ],
)
def test_bad_options_are_refused(learn, options, message):
    with pytest.raises(jgem.InputError, match=message):
        learn(KINDS["independent"](0, False).events, **options)


def test_the_score_is_the_objective_in_the_docstring():
    events = KINDS["independent"](0, True).events
    fit = jgem.learn(events, context=False)
    windows, weights = fit.model.structure.used.sum(axis=1), fit.model.weights
    parents = [np.unique(row[row >= 0]).size for row in fit.model.structure.windows.parents]
    # A hurdle is the root of twice the price of a parent with one window.
    price = fit.model.hurdles**2 / 2 - math.log(5)
    penalty = price @ windows + math.log(5) * sum(parents) + 0.02 * (weights**2).sum() / 2
    assert windows.sum()
    assert fit.score == pytest.approx(jgem.log_likelihood(fit, events) - penalty, abs=1e-3)
