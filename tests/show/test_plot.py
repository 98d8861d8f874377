"""The pictures show what the model says. A missing glyph or a failed layout is a warning."""

import dataclasses
import io
import math
import unicodedata

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.text import Text
from matplotlib.transforms import Bbox

import jgem
from jgem import loglinear, par, plot, tgem
from jgem._model import Role
from jgem.plot._arrows import acting_lags, draw_arrows
from jgem.plot._layers import lay_out
from jgem.plot._order import causal_order
from jgem.plot._style import BOTH, EXCITES, INHIBITS, LINK_MEANING, LINKED
from jgem.tgem._fit import Trace
from tests.show.models import HOSTILE, chain, fitted, log, mixed, with_roles


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def rendered(ax):
    """Draw the figure, and return all its text."""
    ax.figure.savefig(io.BytesIO(), dpi=30)
    return [text.get_text() for text in ax.figure.findobj(Text)]


def signed_model():
    graph = tgem.structure({"B": {"A": [2]}, "C": {"B": [3]}, "A": {"A": [1, 4]}})
    return tgem.model(graph, {"A": np.outer([1, 0.5], [1, 2]), "B": [1, 9], "C": [1, 0.25]})


def test_arrows_show_sign_strength_windows_and_direction():
    ax = pyplot.subplots()[1]
    assert plot.graph(signed_model(), ax) is ax
    arrows = {to_hex(arrow.get_edgecolor()): arrow for arrow in ax.patches}
    widths = [arrows[colour].get_linewidth() for colour in (EXCITES, INHIBITS, BOTH)]
    assert widths[0] > widths[1] > widths[2]
    assert "(0, 3] \N{MULTIPLICATION SIGN}0.25" in rendered(ax)

    places = {text.get_text(): text.get_position() for text in ax.texts}
    tail = arrows[EXCITES].get_path().vertices[0]
    assert min("ABC", key=lambda label: math.dist(places[label], tail)) == "A"


def test_captions_of_opposite_arrows_do_not_overlap():
    pairs = {"A": "BD", "B": "AC", "C": "BD", "D": "AC"}
    graph = tgem.structure({child: dict.fromkeys(pairs[child], (10, 20)) for child in pairs})
    ax = plot.graph(tgem.model(graph, dict.fromkeys(pairs, np.arange(1.0, 17))))
    rendered(ax)
    boxes = [text.get_window_extent() for text in ax.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 12


def test_lines_do_not_cross_where_they_need_not():
    lines = lay_out(np.full(9, 20 + 10j), [(0, 1), (0, 4), (0, 2), (3, 4)]).lines
    ends = np.array([line.vertices[[0, -1], 1] for line in lines])
    assert np.argsort(ends[:, 0]).tolist() == np.argsort(ends[:, 1]).tolist()


def model_of(pairs, labels):
    parents = {child: {p: [1] for p, c in pairs if c == child} for _, child in pairs}
    weights = {child: {parent: [1.0] for parent in own} for child, own in parents.items()}
    return loglinear.model(loglinear.structure(parents, labels), dict.fromkeys(labels, 1), weights)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sets(st.tuples(*[st.integers(0, 7)] * 2), max_size=14))
def test_only_an_edge_on_a_cycle_points_backwards_and_no_boxes_overlap(pairs):
    edges = model_of(pairs, range(8)).edges()
    order, graph = causal_order(range(8), edges, []), nx.DiGraph(list(pairs))
    assert sorted(order) == list(range(8))
    for parent, child in pairs:
        assert order.index(parent) < order.index(child) or nx.has_path(graph, child, parent)

    lines = [tuple(sorted(map(order.index, pair))) for pair in pairs if pair[0] != pair[1]]
    sizes = np.array([40 + 9 * at + 20j for at in range(8)] + [30 + 10j] * len(lines))
    layout = lay_out(sizes, lines)
    boxes = [
        Bbox([(at.real, at.imag) for at in (centre - size / 2, centre + size / 2)])
        for centre, size in zip(layout.centres, sizes, strict=True)
    ]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)
    for caption, (line, ends) in enumerate(zip(layout.lines, lines, strict=True), start=8):
        met = [at for at, box in enumerate(boxes) if line.intersects_bbox(box.padded(0.1), False)]
        assert met == [*ends, caption]


def test_causes_come_first_whatever_their_names():
    model = model_of([("z", "m"), ("m", "a"), ("z", "a")], "amz")
    places = {text.get_text(): text.get_position()[0] for text in plot.graph(model).texts}
    assert places["z"] < places["m"] < places["a"]
    assert [tick.get_text() for tick in plot.graph(model, kind="matrix").get_yticklabels()] == [
        *"zma"
    ]


def test_a_caption_gives_the_lags_that_act_and_the_source():
    graph = loglinear.structure({"B": {"A": [5, 9]}})
    [edge] = loglinear.model(graph, {"A": 1, "B": 1}, {"B": {"A": [0, math.log(2)]}}).edges()
    edges = [edge, dataclasses.replace(edge, source="neighbours")]
    caption = "(5, 9] \N{MULTIPLICATION SIGN}2"
    texts = [text.get_text() for text in draw_arrows(None, edges, [], "AB", False).texts]
    assert texts == [f"{caption}\nneighbours: {caption}", "A", "B"]
    edges[1] = dataclasses.replace(edge, source="lasting", effect=-1, effects=(-1,))
    texts = [text.get_text() for text in draw_arrows(None, edges, [], "AB", False).texts]
    assert texts == [caption, "while it lasts \N{MULTIPLICATION SIGN}0.368", "A", "B"]
    windows = (0, 1), (1, 2), (2, 3), (3, 4)
    mixed = dataclasses.replace(edge, windows=windows, effects=(0, 1, edge.effect, -1))
    assert acting_lags(mixed, dated=False) == "(1, 3] \N{HORIZONTAL ELLIPSIS}"


@pytest.mark.parametrize("ends", [[1, 1.1, 1.2, 1.3, 25], [1e-3, 2e-3, 50, 5e4, 6e4, 9e6]])
def test_an_effects_ticks_do_not_overprint(ends):
    graph = loglinear.structure({"B": {"A": ends}})
    model = loglinear.model(graph, {"A": 1, "B": 1}, {"B": {"A": np.ones(len(ends))}})
    ax = plot.effect(dataclasses.replace(model, dated=True), "A", "B", pyplot.subplots(1, 2)[1][0])
    rendered(ax)
    boxes = [tick.get_window_extent() for tick in ax.get_xticklabels()]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)
    assert {0, ends[-1]} <= set(ax.get_xticks()) <= {0, *ends}


def test_an_edge_from_a_name_written_right_to_left_keeps_its_direction():
    title = plot.effect(chain(["\u05d0\u05d1", "x"]), "\u05d0\u05d1", "x").get_title()
    assert unicodedata.bidirectional(title[0]) == "L"  # the first letter sets the line's direction


def test_a_matrix_has_a_row_for_each_child():
    effects = plot.graph(signed_model(), kind="matrix").images[0].get_array()
    assert effects.count() == 3
    assert (effects[1, 0], effects[2, 1]) == pytest.approx((math.log(9), math.log(0.25)))


def test_a_link_is_a_dashed_grey_line_and_context_is_not_drawn():
    ax = plot.graph(mixed())
    [line], [arrow] = ax.lines, ax.patches
    assert (line.get_linestyle(), line.get_color()) == ("--", LINKED)
    assert to_hex(arrow.get_edgecolor()) == EXCITES
    places = {text.get_text(): text.get_position() for text in ax.texts}
    ends = [
        min("ABCD", key=lambda name: math.dist(places[name], end))
        for end in line.get_xydata()[[0, -1]]
    ]
    assert sorted(ends) == ["B", "C"]
    assert LINK_MEANING in rendered(ax)
    assert LINK_MEANING not in rendered(plot.graph(chain("AB")))


def test_a_matrix_marks_both_cells_of_a_link():
    ax = plot.graph(mixed(), kind="matrix")
    assert ax.images[0].get_array().count() == 1
    assert sorted(ax.lines[0].get_xydata().tolist()) == [[1, 2], [2, 1]]
    assert LINK_MEANING in rendered(ax)


def test_labels_with_only_links_are_kept_and_cut_links_are_counted():
    ax = plot.graph(with_roles(chain(range(30)), [Role.LINK] * 29), top=4)
    assert len(ax.lines) == 4
    assert ax.get_title("left") == "No edges. Not drawn: 25 weaker links, 25 lone labels"


def test_a_large_graph_is_a_matrix_unless_it_is_cut():
    model = chain(range(40))
    assert plot.graph(model).images[0].get_array().count() == 39
    ax = plot.graph(model, top=12)
    assert len(ax.patches) == 12
    assert ax.get_title("left").startswith("Not drawn: 27 weaker edges, ")


@pytest.mark.parametrize("labels", [1, 30])
def test_a_graph_without_edges_says_so(labels):
    model = tgem.model(tgem.structure({}, range(labels)), dict.fromkeys(range(labels), 1))
    assert "No edges" in rendered(plot.graph(model))


def test_an_infinite_effect_can_be_drawn():
    model = tgem.model(tgem.structure({"A": {"A": [1]}}), {"A": [1, 0]})
    for ax in (plot.graph(model), plot.graph(model, kind="matrix"), plot.effect(model, "A", "A")):
        assert any("A" in text for text in rendered(ax))


def test_hostile_labels_are_drawn_as_text():
    model = chain(HOSTILE)
    events = jgem.from_lists({label: [at, at + 9] for at, label in enumerate(HOSTILE)})
    pictures = plot.graph(model), plot.graph(model, kind="matrix"), plot.raster(events)
    for ax in pictures:  # as a formula, the first label would raise
        assert {*HOSTILE[:5], r"esc\x1b[2J\nline"} <= set(rendered(ax))
    assert any(HOSTILE[0] in text for text in rendered(plot.effect(model, *HOSTILE[:2])))


@pytest.mark.parametrize("kind", ["tgem", "loglinear", "par"])
def test_an_effect_is_drawn_inside_its_interval(kind):
    edge = jgem.edges(fitted(kind))[0]
    ax = plot.effect(fitted(kind), edge.parent, edge.child)
    rendered(ax)
    lines = np.array(ax.collections[0].get_segments())
    np.testing.assert_allclose(lines[:, :, 0], edge.windows)
    np.testing.assert_allclose(np.log(lines[:, 0, 1]), edge.effects)
    bands = [(bar.get_y(), bar.get_y() + bar.get_height()) for bar in ax.patches]
    np.testing.assert_allclose(np.log(bands), edge.intervals)


@pytest.mark.parametrize("kind", ["tgem", "loglinear", "par"])
def test_any_model_has_a_graph_and_a_raster(kind):
    fit = fitted(kind)
    assert len(plot.graph(fit).patches) == len(jgem.edges(fit))
    rates = jgem.intensity(fit, log(), np.linspace(0.001, 20, 4000))
    peaks = [float(text.get_text()) for text in plot.raster(log(), fit, duration=20).texts[:3]]
    assert peaks == pytest.approx(rates.max(axis=0), rel=0.01)


def test_a_raster_shows_one_sequence_with_its_own_rates():
    trials = {"quiet": {"A": [1], "B": [2]}, "busy": {"A": [103, 107], "B": [103.5]}}
    events = jgem.from_lists(trials, start={"quiet": 0, "busy": 100}, end={"quiet": 5, "busy": 110})
    ax = plot.raster(events, chain("AB"))
    assert {"Sequence busy", "time since 100", "0.6"} <= set(rendered(ax))
    marks, _, _, rate = ax.collections
    assert [segment[0, 0] for segment in marks.get_segments()] == pytest.approx([3, 7])
    outline = rate.get_paths()[0].vertices
    peaks = outline[outline[:, 1] == outline[:, 1].min(), 0]
    assert np.unique(peaks) == pytest.approx([3, 4, 7, 8])


def test_a_trace_has_a_bar_for_each_step():
    fit = fitted("tgem")
    gains = [bar.get_width() for bar in plot.trace(fit).patches]
    assert sorted(gains) == sorted(step.gain for step in fit.trace.steps()) != []


def test_a_trace_tells_links_and_context_from_edges():
    model, ones = mixed(), np.ones((4, 1))
    windows = model.structure.windows
    adds = (windows.parents >= 0).astype(np.int32)
    trace = Trace(adds, windows.parents, windows.lo, windows.hi, ones, model.labels)
    ticks = plot.trace(tgem.Fit(model, 0.0, 0, trace)).get_yticklabels()
    assert [tick.get_text().partition("]")[2] for tick in ticks] == ["", " (link)", " (context)"]


def test_a_path_names_the_first_weight_to_leave_zero():
    leader = np.random.default_rng(0).poisson(1.0, 1000)
    follower = np.random.default_rng(1).poisson(np.exp(0.4 * np.roll(leader, 1)))
    fits = par.path(np.stack([leader, follower], 1), [2, 0.3, 0.01], decay=0)
    ax = plot.path(fits)
    assert ax.get_legend().get_texts()[0].get_text().replace("\u200e", "") == "0 → 1"
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), fits.model.weights[:, 1, 0])
    assert "weights that are not zero" in rendered(ax)


def test_a_fit_check_draws_the_scaled_distance():
    check = jgem.goodness_of_fit(chain("ABC"), log())
    worst = check.p_values.argmin()
    ax = plot.fit_check(check)
    rendered(ax)
    distance = check.distances[worst] * math.sqrt(check.uniforms[worst].size)
    assert np.abs(ax.lines[0].get_ydata()).max() == pytest.approx(distance, abs=0.15)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.graph(chain("AB"), kind="pie"), "kind must be"),
        (lambda: plot.effect(chain("AB"), "B", "A"), "no edge from 'B' to 'A'"),
        (lambda: plot.effect(chain("AB"), "A", "B", source="end"), "with the source 'end'"),
        (lambda: plot.graph(chain(range(400)), kind="arrows"), "too many to draw"),
        (lambda: plot.effect(mixed(), "B", "C"), "they are a link"),
        (lambda: plot.covariate(chain("AB"), "A", "load"), "on no covariate"),
        (lambda: plot.covariate(chain("AB"), "A", "load", "load"), "a second covariate"),
        (lambda: plot.raster(log(), sequence="x"), "no sequence 'x'"),
        (lambda: plot.raster(log(), start=1e9), "start counts from"),
        (lambda: plot.trace(chain("AB")), "tgem search"),
        (lambda: plot.path(chain("AB")), "par.path"),
        (lambda: plot.fit_check(chain("AB")), "goodness_of_fit"),
    ],
)
def test_bad_arguments_are_named(draw, message):
    with pytest.raises(jgem.InputError, match=message):
        draw()
