"""Pictures and the page, for models that read a topology, marks, durations and covariates."""

import dataclasses
import re

import numpy as np
import pytest
from matplotlib.figure import Figure

import jgem
from jgem import plot, tgem
from jgem._report.page import _responses
from jgem.tgem._fit import Trace
from tests.loglinear.test_knowledge import DEVICES, LEAST_MARK, LENGTH, WARDS, as_events, models

# Device, time, label, mark and duration. The devices form a chain, from p to s.
ROWS = [
    *[("q", 10, 0, 5, 6), ("q", 12, 0, 1, 1), ("p", 14, 0, 1, 0), ("q", 18, 1, 1, 0)],
    *[("q", 25, 1, 1, 0), ("s", 13, 1, 1, 0), ("s", 8, 1, 1, 0)],
]


@pytest.fixture(scope="module")
def events():
    observed = dict.fromkeys(DEVICES, ((0, LENGTH),)) | {"r": ((0, 20), (30, LENGTH))}
    return as_events(ROWS, observed, list(range(LENGTH)))


@pytest.fixture(scope="module")
def model(events):
    return next(models(events))


def axes():
    return Figure().add_subplot()


@pytest.mark.parametrize(
    ("parent", "source", "child", "expected"),
    [  # the stream's events, and the pairs with the child before, at the same time, and after
        ("A", "neighbours", "A", (5, 2, 0, 2)),
        ("A", "two hops", "B", (3, 2, 0, 2)),
        ("A", "end", "B", (3, 0, 0, 3)),  # the lags are 2, 5 and 9; and 12 is too far
        ("A", "lasting", "B", (1, 0, 0, 0)),
        ("A", f"mark >= {LEAST_MARK}", "A", (1, 0, 0, 1)),
    ],
)
def test_raw_counts_come_from_the_edges_own_stream(model, events, parent, source, child, expected):
    edges = {(edge.parent, edge.source, edge.child): edge for edge in model.edges()}
    [[*_, found]] = _responses(model, events, [edges[parent, source, child]])
    before, after = found.counts.sum(axis=1)
    assert (found.parents, before, found.ties, after) == expected


def test_each_picture_says_how_a_parent_acts(model, events):
    ax = plot.effect(model, "A", "B", axes(), source="end")
    assert "ended" in ax.get_xlabel()
    assert all(source in ax.get_title() for source in ("(end)", "two hops", "lasting"))
    ax = plot.effect(model, "A", "B", axes(), source="lasting")
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["start", "end"]
    assert len(plot.graph(model, axes(), kind="matrix").lines[0].get_xdata()) == 4

    _, table = models(events)
    windows, origins = table.structure.windows, np.array([[1, 0, 1, 0], [0, 0, 0, 1]])
    trace = Trace(np.ones((2, 4), int), origins, windows.lo, windows.hi, windows.hi, table.labels)
    ticks = plot.trace(tgem.Fit(table, 0.0, 0, trace), axes()).get_yticklabels()
    assert [tick.get_text().partition("] ")[2] for tick in ticks] == [
        *("", "(neighbours)", "(lasting)", f"(mark >= {LEAST_MARK})"),
        *("(two hops)", "(lasting)", "(end)", "(end)"),
    ]


def test_a_raster_covers_the_gaps_of_its_own_sequence(events):
    [gap] = plot.raster(events, None, axes(), sequence="r").patches
    assert (gap.get_x(), gap.get_width()) == (20, 10)
    assert not plot.raster(events, None, axes(), sequence="q").patches


def test_a_covariate_is_a_curve_bars_or_a_map(model):
    response = model.covariate_response("A", "load")
    curve = plot.covariate(model, "A", "load", ax=Figure()).lines[0]
    np.testing.assert_allclose(curve.get_data(), [*response.axes, np.exp(response.effects)])

    response = model.covariate_response("B", "ward")
    ax = plot.covariate(model, "B", "ward", ax=Figure())
    assert [tick.get_text() for tick in ax.get_xticklabels()] == list(response.axes[0])
    tops = [bar.get_y() + bar.get_height() for bar in ax.patches]
    np.testing.assert_allclose(tops, np.exp(response.effects))

    ax = plot.covariate(model, "B", "load", "ward", Figure())
    cells = model.covariate_response("B", "ward", "load").effects
    np.testing.assert_allclose(ax.collections[0].get_array(), cells)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("load", "ward")
    assert {tick.get_text() for tick in ax.get_yticklabels()} == {*WARDS.values()}


def test_a_covariates_names_stay_text(model):
    bins, formula = model.context.bins, "$x_{$"
    named = dataclasses.replace(
        bins.covariates, names=("load", formula), categories=((), (formula, "a", "b"))
    )
    context = dataclasses.replace(model.context, bins=dataclasses.replace(bins, covariates=named))
    structure = dataclasses.replace(model.structure, context=context)
    ax = plot.covariate(dataclasses.replace(model, structure=structure), "B", formula, ax=Figure())
    ax.figure.draw_without_rendering()
    assert ax.get_xlabel() == ax.get_xticklabels()[0].get_text() == formula


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_page_has_each_source_and_each_table_of_covariates(model, events, tmp_path):
    jgem.write_report(model, events, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.count("rate against a covariate") == 2
    assert page.count("<figure") == len(model.edges()) == 8
    assert re.findall("<button>(.*?)</button>", page)[:3] == ["parent", "through", "child"]
