"""The commands that put one question to a model or a log."""

import math

import numpy as np
import pytest

import jgem
from jgem._verbs.compare import Comparison
from tests.show.models import chain, log, mixed, strict_json

WINDOW = "--start 0 --end 20"


@pytest.fixture(autouse=True)
def _short_log(folder):
    """Under the chain, B's rate is 0.6 for a second after A, and otherwise 0.2."""
    (folder / "short.csv").write_text("time,label\n10,A\n10.5,B\n15,C\n")
    (folder / "two.csv").write_text("time,label,case\n10,A,x\n10.5,B,x\n15,C,y\n")


def test_explain_takes_an_event_or_a_label_and_a_time(run):
    for subject in ("--index 1", "--of B --at 10.5"):
        record = strict_json(run(f"explain chain.jgem short.csv {WINDOW} {subject} --json").out)
        [cause] = record["causes"]
        assert (record["label"], cause["parent"], cause["times"]) == ("B", "A", [10])
        assert (record["rate"], cause["ratio"]) == pytest.approx((0.6, 3))
    assert "B at 10.5: rate 0.6" in run(f"explain chain.jgem short.csv {WINDOW} --index 1").out


def test_intensity_gives_a_column_for_each_time(run):
    command = f"intensity chain.jgem two.csv {WINDOW} --at 10.2 --at 11.2 --in x"
    record = strict_json(run(f"{command} --json").out)
    np.testing.assert_allclose(record["rates"], [[0.3, 0.6, 0.2], [0.3, 0.2, 0.6]], rtol=1e-6)
    assert run(command).out.splitlines()[-2].split() == ["B", "0.6", "0.2"]
    assert run(command, "--top", "1").out.endswith("... and 2 more\n")


def test_attribute_gives_each_events_cause_and_the_incidents(run):
    record = strict_json(run(f"attribute chain.jgem two.csv {WINDOW} --json").out)
    each, [incident] = record["events"], record["incidents"]
    assert (each["labels"], each["sequences"], each["parents"]) == ([*"ABC"], [*"xxy"], [-1, 0, -1])
    assert each["probabilities"] == pytest.approx([1, 2 / 3, 1])
    assert (incident["label"], incident["labels"]) == ("A", {"A": 1, "B": 1})
    assert "A (1), B (1)" in run(f"attribute chain.jgem two.csv {WINDOW} --count 1").out


def test_check_counts_what_the_model_expected(run):
    record = strict_json(run(f"check chain.jgem short.csv {WINDOW} --json").out)
    assert record["expected"] == pytest.approx([6, 4.4, 4.4])
    assert (record["counts"], record["data"]["events"]) == ([1, 1, 1], 3)
    assert "is rejected" in run("check chain.jgem log.csv").out


def test_surprises_finds_a_silence(run):
    record = strict_json(
        run("surprises chain.jgem short.csv --start 0 --end 999 --count 1 --json").out
    )
    [worst] = record["stretches"]
    assert (worst["label"], worst["end"], worst["observed"] < 2) == ("A", 999, True)


def test_stability_passes_the_learners_options(run, monkeypatch):
    seen = []

    def learn(_, **keywords):
        seen.append(keywords)
        return jgem.tgem.Fit(mixed(), np.float64(0), np.int32(0))

    monkeypatch.setattr(jgem, "learn", learn)
    [edge] = strict_json(run("stability log.csv --resamples 2 --fdr 0.2 --json").out)["edges"]
    assert (edge["parent"], edge["child"], edge["share"]) == ("A", "B", 1)
    assert edge["effect"] == pytest.approx(math.log(3))
    assert seen == [{"progress": False, "fdr": 0.2}] * 2


def test_compare_names_the_best_model(run, monkeypatch):
    def compare(events, fraction, by):
        assert (len(events), fraction, by) == (len(log()), 0.5, "sequence")
        fit = jgem.tgem.Fit(chain("ABC"), np.float64(0), np.int32(0))
        parts = fit, jgem.score(fit, events), 2.0
        return Comparison(*({"constant": part} for part in parts), {"par": "too many bins"})

    monkeypatch.setattr(jgem, "compare", compare)
    record = strict_json(run("compare log.csv --fraction 0.5 --by sequence --json").out)
    assert (record["best"], record["refusals"]) == ("constant", {"par": "too many bins"})
    assert [record["models"][0][key] for key in ("gain", "edges", "seconds")] == [0, 2, 2]


def test_changes_takes_a_second_log_or_a_time(run):
    record = strict_json(run("changes log.csv --after log.csv --graph chain.jgem --json").out)
    assert record["changes"] == []
    assert [one["p_value"] for one in record["tested"]] == pytest.approx([1] * 5)
    assert "2 edges and 3 base rates" in run("changes log.csv --at 500 --graph chain.jgem").out


def test_what_if_removes_labels_and_edges(run):
    command = "what-if chain.jgem --duration 200 --draws 400 --without A --without-edge B C"
    record = strict_json(run(f"{command} --json").out)
    # Both counts are Poisson, so this is five standard errors.
    assert record["expected"] == pytest.approx([0, 40, 40], abs=1.6)
    assert record["unchanged"]["expected"][0] == pytest.approx(60, abs=2)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("changes short.csv", "--after"),
        ("what-if chain.jgem --duration 1", "--without-edge"),
        ("explain chain.jgem short.csv", "or --of and one time as --at"),
        ("intensity chain.jgem two.csv --at 1", "as in --in='x'"),
        ("intensity chain.jgem short.csv --at soon", "'soon'"),
    ],
)
def test_a_verbs_refusal_names_its_own_flags(run, command, message):
    assert message in run(command, status=1).err
