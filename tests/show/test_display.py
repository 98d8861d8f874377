"""What fits and tables print."""

import dataclasses
import json
import math
from html.parser import HTMLParser
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jgem
from jgem import loglinear, tgem
from jgem._display import (
    Table,
    edge_table,
    graph_tables,
    lag,
    moment,
    number,
    printable,
    short_names,
    window,
)
from jgem._model import Role
from tests.show.models import HOSTILE, chain, mixed, with_roles


def as_fit(model, status=0):
    return tgem.Fit(model, np.float64(0), np.int32(status))


def counted_fit(status=0):
    """B has 100 events in 1,000 s without A, and 400 in 1,000 s with it."""
    graph = tgem.structure({"B": {"A": [300]}})
    counts, durations = np.array([[50, 0], [100, 400]]), np.array([[2000.0, 0], [1000, 1000]])
    model = tgem.Model(graph, counts / np.maximum(durations, 1), counts, durations, dated=True)
    return as_fit(model, status)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_a_fit_prints_its_edge_with_closed_form_figures():
    margin = 1.96 * math.sqrt(1 / 100 + 1 / 400)
    interval = f"{4 / math.exp(margin):.2f} to {4 * math.exp(margin):.2f}"
    evidence = round(100 * math.log(100 / 250) + 400 * math.log(400 / 250))
    title, _, _, row = repr(counted_fit()).splitlines()
    assert title == "1 edge among 2 labels"
    assert (
        " ".join(row.split()) == f"A B +6 2.5 min 60% (0, 5 min] excites x4 {interval} {evidence}"
    )


def test_remarks_and_an_unfinished_status_come_last():
    fit = as_fit(mixed(["1", "2", "3", "<tides>"]), jgem.Status.MAX_WINDOWS)
    *_, remark, status = repr(fit).splitlines()
    assert "<tides>" in remark
    assert "raise max_windows" in status
    assert {remark, status} <= set(Page(fit._repr_html_()).texts)


@pytest.mark.parametrize(("p_value", "shown"), [(0.00314, "0.0031"), (0, "<0.0001"), (1, "1")])
def test_a_learned_edge_shows_its_p_value(p_value, shown):
    fit = as_fit(mixed(p_value=p_value))
    _, header, _, row, *_ = repr(fit).splitlines()
    assert (header.split()[-1], row.split()[-1]) == ("p-value", shown)
    assert shown in Page(fit._repr_html_()).texts


def test_links_have_a_table_of_their_own():
    fit = as_fit(mixed(["A", "B", "C<i>", "D"]))
    edges, links = (table.splitlines() for table in repr(fit).split("\n\n"))
    assert (edges[0], len(edges)) == ("1 edge among 4 labels", 4)
    assert links[0].startswith("1 link: ")
    assert links[3].split() == ["B", "C<i>", "1", "x3"]
    assert fit._repr_html_().count("<table>") == 2
    assert "C<i>" in Page(fit._repr_html_()).texts


def test_many_links_are_cut_short():
    lines = repr(as_fit(with_roles(chain(range(14)), [Role.LINK] * 13))).splitlines()
    assert (lines[0], lines[-1]) == ("0 edges among 14 labels", "... and 3 weaker links")


def test_a_long_table_is_cut_with_a_count():
    lines = repr(edge_table(chain(range(41)))).splitlines()
    assert (len(lines), lines[-1]) == (3 + 25 + 1, "... and 15 weaker edges")
    assert repr(Table(["n"], [[n] for n in range(50)], limit=3)).endswith("2\n... and 47 more")


def rows_of(table):
    return [" ".join(line.split()) for line in repr(table).splitlines()[3:]]


def test_a_summary_of_many_windows_keeps_a_weak_inhibition():
    graph = loglinear.structure({"B": {"A": [1, 2, 4, 8, 16]}})
    weights = np.log([0.9, 30, 20, 2, 0.5])
    model = loglinear.model(graph, {"A": 1, "B": 1}, {"B": {"A": weights}})
    assert rows_of(edge_table(model)) == [
        "A B (0, 1] inhibits x0.9",
        "(1, 8] excites x2 to x30",
        "(8, 16] inhibits x0.5",
    ]
    assert repr(edge_table(model, 0)).endswith("1 weaker edge, 1 with an inhibition")
    assert jgem.edges_to_frame(model)["inhibits"].tolist() == ["(0, 1] (8, 16]"]


def test_self_loops_are_summarised_apart():
    graph = loglinear.structure({"B": {"A": [1], "B": [1, 2, 4]}})
    weights = {"B": {"A": np.log([2]), "B": np.log([0.01, 5, 3])}}
    edges, loops = graph_tables(loglinear.model(graph, {"A": 1, "B": 1}, weights))
    assert rows_of(edges) == ["A B (0, 1] excites x2"]
    assert loops.title.startswith("1 self-loop")
    assert rows_of(loops) == ["B (0, 1] inhibits x0.01", "(1, 4] excites x3 to x5"]


def test_each_source_of_a_pair_is_printed_and_exported():
    [own] = jgem.edges(chain("AB"))
    edges = [own, dataclasses.replace(own, source="neighbours", effect=0.5)]
    model = SimpleNamespace(labels=("A", "B"), dated=False, edges=lambda: edges, log_likelihoods=0)
    assert rows_of(edge_table(model))[1].startswith("A neighbours B")
    arrow = jgem.to_networkx(model)["A"]["B"]
    assert arrow["effect"] == own.effect
    assert [row["source"] for row in json.loads(arrow["others"])] == ["neighbours"]


def test_batched_traced_and_abstract_fits_print():
    fits = counted_fit(), counted_fit(), counted_fit(jgem.Status.MAX_WINDOWS)
    batch = jax.tree.map(lambda *leaves: np.stack(leaves), *fits)
    assert "A batch of 3 fits" in repr(batch)
    assert "1  a label needed more windows" in repr(batch)
    seen = []
    shapes = jax.eval_shape(lambda fit: seen.append(repr(fit)) or fit, fits[0])
    for text in (seen[0], repr(shapes), jax.tree.map(np.shape, fits[0])._repr_html_()):
        assert "traced or abstract" in text


def test_a_rate_table_has_counts_durations_and_exact_intervals():
    title, *_, off, on = repr(tgem.rate_table(counted_fit(), "B")).splitlines()
    assert title.startswith("Rate of B per minute")
    # Garwood's limits are 81.4 to 121.6 for a count of 100, and 361.8 to 441.2 for 400.
    assert " ".join(off.split()) == "0 6 4.88 to 7.3 100 16.7 min"
    assert " ".join(on.split()) == "1+ 24 21.7 to 26.5 400 16.7 min"


def test_hostile_labels_stay_text():
    model = chain(HOSTILE)
    for table in (edge_table(model), tgem.rate_table(model, "<b>&")):
        page = Page(table._repr_html_())
        assert page.tags <= {"div", "p", "b", "br", "table", "thead", "tbody", "tr", "th", "td"}
        assert any("<b>&" in text for text in page.texts)
        assert "mathjax_ignore" in table._repr_html_()
        assert all(line.isprintable() for line in repr(table).split("\n"))
    assert r"esc\x1b[2J\nline" in repr(edge_table(model))


def test_wide_characters_keep_columns_aligned():
    lines = repr(Table(["name", "n"], [["警報警報", 1], ["a", 1000]])).splitlines()
    assert lines[2:] == ["警報警報      1", "a         1,000"]


@given(st.text(st.characters()))
def test_printable_text_is_one_line_that_any_file_can_hold(text):
    shown = printable(text)
    assert len(shown.splitlines()) <= 1
    assert not set(shown) & set("\x1b\x9b\x07\x08\u202e")
    assert shown.encode().decode() == shown


@given(st.lists(st.text("ab\n\\n警", min_size=1, max_size=30), unique=True))
def test_short_names_are_short_and_distinct(labels):
    names = short_names(labels, width=10).values()
    assert len(set(names)) == len(labels)
    assert all(len(name.split(" #")[0]) <= 10 for name in names)


@given(st.floats(allow_nan=False, min_value=-1e300, max_value=1e300))
def test_a_number_is_right_to_three_digits(value):
    assert float(number(value)) == pytest.approx(value, rel=5.1e-3, abs=0)


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (lag(0.004, True), "4 ms"),
        (lag(1.5, True), "1.5 s"),
        (lag(3600, True), "1 h"),
        (lag(5400, True), "90 min"),
        (lag(604_800, True), "7 d"),
        (lag(86_400, False), "86400"),
        (window(1000, 1000.25, False), "(1000, 1000.25]"),
        (moment(1_700_000_000, True), "2023-11-14T22:13:20"),
        (moment(0.25, True), "1970-01-01T00:00:00.25"),
    ],
)
def test_times_are_in_human_units(shown, expected):
    assert shown == expected


def test_a_very_long_label_is_shortened_in_every_table():
    labels = ["x" * 2500 + middle + "x" * 2500 for middle in "AB"]
    model = chain(labels)
    events = jgem.from_lists(dict(zip(labels, [[1, 5, 7], [1.5, 5.5, 9]], strict=True)), start=0)
    tables = jgem.score(model, events), jgem.goodness_of_fit(model, events)
    for table in (*tables, jgem.explain(model, events, 1)):
        assert max(map(len, repr(table).splitlines())) <= 400
        assert len(table._repr_html_()) < 2500
    assert len({line.split("  ")[0] for line in repr(tables[0]).splitlines()[-2:]}) == 2
