"""`jgem monitor`, whose state passes from one run to the next."""

import pytest

from tests.show.models import strict_json


def test_a_cause_is_found_in_an_earlier_run(folder, run):
    (folder / "first.csv").write_text("time,label\n10,A\n")
    (folder / "second.csv").write_text("time,label\n10.5,B\n12,new\n")
    assert "1 new event in 10" in run("monitor chain.jgem first.csv --start 0 --out state").out
    record = strict_json(run("monitor state second.csv --out state --json").out)
    assert (record["parent_labels"], record["new_labels"]) == (["A"], {"new": 1})
    assert record["probabilities"] == pytest.approx([2 / 3])
    quiet = strict_json(run("monitor state --through 22 --json").out)
    assert quiet["expected"] == pytest.approx({"A": 3, "B": 2, "C": 2})
    assert "--through" in run("monitor state", status=1).err
    assert "overwrite" in run("monitor chain.jgem first.csv --out chain.jgem", status=1).err
