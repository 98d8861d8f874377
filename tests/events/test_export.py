"""Edges and events out, and back in."""

import csv
import io
import json
import math
import unicodedata

import networkx
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import jgem
from jgem import tgem
from tests.events.logs import assert_same, rows
from tests.show.models import mixed

NAMES = st.one_of(st.text("'=+-@\t\r\n\" ,;#10.aé", min_size=1, max_size=5), st.text(min_size=1))
NAMES = NAMES.filter(lambda name: name.strip() and unicodedata.is_normalized("NFC", name))
MODEL = tgem.model(
    tgem.structure({"B": {"=1+1": [1, 2.5]}}, labels=("=1+1", "B", "alone")),
    {"=1+1": 1, "B": [[1, 2], [4, 8]], "alone": 1},
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("exports")


@given(st.lists(NAMES, min_size=1, max_size=5))
@example(["=1+1", "'=1+1", "'", "\t=1", "a\rb", " x ", "NA", "# y", "@SUM(A1)"])
@example(["1.0", "2.0"])
def test_any_name_stays_text_in_a_spreadsheet_and_comes_back(folder, names):
    events = jgem.from_arrays(np.arange(len(names)), names, names)
    stream = io.StringIO()
    jgem.write_events(events, stream)
    cells = [cell for row in csv.reader(io.StringIO(stream.getvalue(), newline="")) for cell in row]
    assert not any(cell.lstrip()[0] in "=+-@" for cell in cells)
    jgem.write_events(events, folder / "log.csv")
    found = sorted(rows(jgem.read_events(folder / "log.csv")))
    assert [(str(label), str(case)) for _, label, case in found] == [(name, name) for name in names]


STEPS = np.random.default_rng(0).integers(0, 10**6, 300)


@pytest.mark.parametrize("name", ["log.csv", "log.tsv", "log.csv.gz", "log.parquet"])
@pytest.mark.parametrize(
    "times",
    [
        STEPS - 500,
        STEPS / 1000,
        1_700_000_000 + STEPS / 1000,
        np.datetime64("2024-01-01", "s") + STEPS.astype("m8[s]"),
        np.datetime64("1960-01-01", "ms") + STEPS.astype("m8[ms]") * 1001,
        np.datetime64("2024-01-01T00:00:00.123456", "us") + STEPS.astype("m8[us]"),
    ],
)
def test_events_come_back_to_the_bit(folder, name, times):
    events = jgem.from_arrays(times, STEPS % 12 - 1, STEPS % 5)
    jgem.write_events(events, folder / name)
    assert_same(jgem.read_events(folder / name), events)


def test_nanosecond_gaps_survive_a_frame():
    dates = np.datetime64("2024-01-01", "ns") + np.array([0, 1, 1003], "m8[ns]")
    frame = jgem.events_to_frame(jgem.from_arrays(dates, [*"ABA"]))
    assert list(frame.columns) == ["time", "label"]
    np.testing.assert_array_equal(frame["time"], dates)


def test_padding_is_not_exported_and_a_batch_is_refused():
    events = jgem.from_lists({"A": [0.1, 0.3], "B": [0.2]}, start=0)
    assert jgem.events_to_frame(events.padded(8, 4)).to_numpy().tolist() == [
        [0.1, "A"],
        [0.2, "B"],
        [0.3, "A"],
    ]
    with pytest.raises(jgem.InputError, match="batch"):
        jgem.events_to_frame(jgem.stack([events, events]))


def test_edges_as_a_frame_and_as_csv(folder):
    frame = jgem.edges_to_frame(MODEL, by_window=True)
    assert frame.iloc[:, :4].to_numpy().tolist() == [["=1+1", "B", 0, 1], ["=1+1", "B", 1, 2.5]]
    np.testing.assert_allclose(frame["effect"], np.log([4, 2]))
    jgem.write_edges(MODEL, folder / "edges.csv")
    [row] = pd.read_csv(folder / "edges.csv").to_dict("records")
    assert (row["parent"], row["child"], row["windows"]) == ("'=1+1", "B", "(0, 1] (1, 2.5]")
    assert row["effect"] == pytest.approx(math.log(4))


def test_a_fit_exports_its_intervals_and_an_empty_graph_its_columns():
    fit = tgem.fit(MODEL.structure, jgem.simulate(0, MODEL, 200))
    [edge], [row] = jgem.edges(fit), jgem.edges_to_frame(fit).to_dict("records")
    assert (row["effect_low"], row["effect_high"], row["evidence"]) == (
        *edge.interval,
        edge.evidence,
    )
    empty = jgem.edges_to_frame(tgem.model(tgem.structure({}, labels=("A",)), {"A": 1}))
    assert (len(empty), list(empty.columns)) == (0, list(row))


def test_control_characters_do_not_break_graphml(folder):
    labels = ("a\x00", "a\\x00", "b\x1b\n")
    graph = tgem.structure({labels[2]: {labels[0]: [1]}}, labels=labels)
    model = tgem.model(graph, dict(zip(labels, [1, 1, [1, 2]], strict=True)))
    networkx.write_graphml(jgem.to_networkx(model), folder / "graph.graphml")
    found = networkx.read_graphml(folder / "graph.graphml")
    assert (len(found), list(found.edges)) == (3, [("a\\x00 #0", "b\\x1b\n")])


def test_arrows_run_from_parent_to_child(folder):
    networkx.write_graphml(jgem.to_networkx(MODEL), folder / "graph.graphml")
    graph = networkx.read_graphml(folder / "graph.graphml")
    assert (list(graph.nodes), list(graph.edges)) == (["=1+1", "B", "alone"], [("=1+1", "B")])
    assert graph["=1+1"]["B"]["weight"] == pytest.approx(math.log(4))


@pytest.mark.parametrize("by_window", [False, True])
def test_the_p_value_follows_the_evidence(by_window):
    learned, given = (jgem.edges_to_frame(one, by_window=by_window) for one in (mixed(), MODEL))
    assert list(learned.columns[6 + by_window :][:2]) == ["evidence", "p_value"]
    assert learned[["parent", "child", "p_value"]].to_numpy().tolist() == [["A", "B", 0.003]]
    assert given["p_value"].isna().all()


def test_links_as_a_frame_and_in_files(folder):
    model = mixed(["1", "=2", "C", "D"])
    frame, empty = jgem.links_to_frame(model), jgem.links_to_frame(MODEL)
    assert list(frame.columns) == ["label", "other_label", "reach", "effect", "evidence"]
    assert frame.iloc[:, :4].to_numpy().tolist() == [["=2", "C", 1, pytest.approx(math.log(3))]]
    assert (len(empty), list(empty.columns)) == (0, list(frame.columns))
    jgem.write_links(model, folder / "links.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(folder / "links.parquet"), frame)
    jgem.write_links(model, folder / "links.csv")
    assert pd.read_csv(folder / "links.csv")["label"].tolist() == ["'=2"]


def test_a_link_is_no_arrow_and_survives_graphml(folder):
    model = mixed(["A", "B", "C\x00", "D"])
    networkx.write_graphml(jgem.to_networkx(model), folder / "graph.graphml")
    graph = networkx.read_graphml(folder / "graph.graphml")
    assert list(graph.edges(data="p_value")) == [("A", "B", 0.003)]
    [link] = json.loads(graph.graph["links"])
    assert (link["label"], link["other_label"], link["reach"]) == ("B", "C\\x00", 1)
    assert link["other_label"] in graph
