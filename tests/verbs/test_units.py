"""An edge's extra events, delay and share, against what can be counted by hand."""

import dataclasses
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jgem
from jgem import loglinear, par, tgem
from jgem._events.sources import LASTING, MARK, Sources
from jgem._rates.units import plain_units


def regular_log(first, second):
    """A comes every 10. B has so many events in (0, 1] and (1, 3] after it, and 7 in the rest."""
    parents = np.arange(1, 1000, 10.0)
    parts = [(0, 1, first), (1, 3, second), (3, 10, 7)]
    lags = np.concatenate([np.linspace(lo, hi, n + 2)[1:-1] for lo, hi, n in parts])
    children = (parents[:, None] + lags).ravel().round(3)
    return jgem.from_lists({"A": parents, "B": children}, start=1 - 1e-3, end=1001)


def additive_fit(graph, events):
    structure = loglinear.structure({"B": {"A": [1, 3]}})
    return loglinear.fit(dataclasses.replace(structure, additive=np.ones(2, bool)), events)


@pytest.mark.parametrize("fit", [tgem.fit, loglinear.fit, additive_fit])
@pytest.mark.parametrize(
    ("first", "second", "extra", "delay", "share"),
    [(3, 8, 8, 1 + 2 * 2 / 6, 8 / 18), (1, 1, -1, 2, -1 / 10), (0, 6, 3, 2, 3 / 13)],
    ids=["excites", "inhibits", "refractory"],
)
def test_a_fit_counts_the_events_above_the_base_rate(fit, first, second, extra, delay, share):
    [edge] = jgem.edges(fit(tgem.structure({"B": {"A": [1, 3]}}), regular_log(first, second)))
    # A table lends each state half an event, of the hundreds that it has.
    assert (edge.extra, edge.delay, edge.share) == pytest.approx((extra, delay, share), rel=0.01)


@pytest.mark.parametrize(("kind", "extra", "delay"), [(MARK, 2, 0.5), (LASTING, 1, None)])
def test_a_source_counts_the_events_that_it_is_made_of(kind, extra, delay):
    """Every other A has a high mark, lasts for 1, and adds two events to the one that B has."""
    parents, background = np.arange(0, 1000, 10.0), np.arange(0.5, 1000)
    children = np.concatenate([background, parents[::2] + 0.2, parents[::2] + 0.7])
    times, high = np.append(parents, children), np.pad(parents % 20 == 0, (0, children.size))
    labels = np.repeat(["A", "B"], [parents.size, children.size])
    events = jgem.from_arrays(
        times, labels, start=-0.1, end=1000, mark=high * 1, until=times + high
    )
    sources, graph = Sources.of(events), tgem.structure({"B": {"A": [1]}})
    parents = np.where(graph.used, 3 + 2 * sources.names.index(kind), graph.windows.parents)
    windows = dataclasses.replace(graph.windows, parents=parents)
    [edge] = jgem.edges(
        loglinear.fit(dataclasses.replace(graph, windows=windows, sources=sources), events)
    )
    assert (edge.extra, edge.share) == pytest.approx((extra, 1 / 11), rel=0.01)
    assert edge.delay == pytest.approx(delay)


def test_a_model_given_by_hand_has_no_plain_units():
    [edge] = jgem.edges(tgem.model(tgem.structure({"B": {"A": [1]}}), {"A": 1, "B": [1, 3]}))
    assert (edge.extra, edge.delay, edge.share) == (None, None, None)


@pytest.mark.parametrize("clip", [None, 1])
def test_an_autoregression_adds_what_a_plain_recursion_does(clip):
    bins, weight, decay, base = 400_000, 0.5, 0.5, 0.2
    parents = np.random.default_rng(0).poisson(0.3, bins)
    kernel = weight * decay ** np.arange(40)
    rates = base * np.exp(np.convolve(np.minimum(parents, clip or np.inf), kernel)[:bins])
    model = par.model([[0, 0], [weight, 0]], np.log([0.3, base]), decay, clip, width=2)
    [edge] = dataclasses.replace(model, means=np.array([parents.mean(), rates.mean()])).edges()
    # Four standard errors, which chance exceeds once in 16,000.
    error = 4 * rates.reshape(400, -1).mean(axis=1).std() / math.sqrt(400)
    assert edge.extra == pytest.approx((rates.mean() - base) / 0.3, abs=error / 0.3)
    assert edge.share == pytest.approx(1 - base / rates.mean(), abs=error / rates.mean())
    assert 1 < edge.delay < 2  # the first bin holds just over half of the effect


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(-5, 5)), min_size=1, max_size=6))
def test_the_delay_halves_the_events_that_go_the_way_of_the_whole(pieces):
    widths, portions = np.array(pieces, float).T
    ends = np.cumsum(widths)
    units = plain_units(portions.sum(), 10, 40, np.stack([ends - widths, ends], 1), portions)
    assert abs(units["share"]) < 1
    if portions.sum():
        kept = np.maximum(np.sign(portions.sum()) * portions, 0)
        before = np.clip((units["delay"] - ends + widths) / widths, 0, 1) @ kept
        assert before == pytest.approx(kept.sum() / 2)
