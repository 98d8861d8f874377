"""What a user knows about a log: observed time, marks, durations, a topology and covariates."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jgem
from jgem import InputError
from tests.events.logs import assert_same, rows

LOG = """time,label,device,size,cleared
1,A,north,2.5,4
3,B,hub,1,
6,A,north,3,6
7,B,south,0.5,12
9,A,hub,4,9.5
"""
WHOLE = {"start": 0, "end": 10}


def covariate_at(events, sequence, time):
    """The covariates that an event at a time would see."""
    tick = events.starts[sequence] + round((time - events.origins[sequence]) / events.tick)
    return events.covariates.values[np.searchsorted(events.covariates.ticks, tick) - 1].tolist()


intervals = st.lists(st.tuples(st.integers(0, 40), st.integers(1, 12)), min_size=1, max_size=4).map(
    lambda pairs: [(lo, lo + length) for lo, length in pairs]
)
logs = st.lists(st.tuples(st.integers(0, 50), st.sampled_from("xy")), min_size=1, max_size=20)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(logs, intervals, intervals, st.integers(0, 50), st.integers(1, 50))
def test_observed_time_is_the_union_of_its_intervals_however_it_is_cut(log, x, y, start, length):
    times, names = map(np.array, zip(*log, strict=True))
    observed = {"x": x, "y": y}
    details = {"mark": times + 0.5, "until": times + 2}
    events = jgem.from_arrays(times, ["A"] * len(log), names, observed=observed, **details)
    seen = {
        (time, name)
        for name, own in observed.items()
        for lo, hi in own
        for time in range(lo + 1, hi + 1)
    }

    def scored(part):
        np.testing.assert_allclose(part.marks, part.times + 0.5)
        np.testing.assert_allclose(part.until, part.times + 2)
        pairs = zip(rows(part), part.scored, strict=True)
        return sorted((time, name) for (time, _, name), is_scored in pairs if is_scored)

    assert len(events) == len(log)
    assert events.duration == pytest.approx(len(seen))
    assert scored(events) == sorted(row for row in log if row in seen)
    for by in ("time", "sequence"):
        train, test = jgem.split(events, 0.6, by=by)
        assert train.duration + test.duration == pytest.approx(len(seen))
        assert sorted(scored(train) + scored(test)) == scored(events)
    if inside := {row for row in seen if start < row[0] <= start + length}:
        part = jgem.between(events, start, start + length)
        assert part.duration == pytest.approx(len(inside))
        assert scored(part) == sorted(row for row in log if row in inside)


def test_marks_and_ends_are_the_same_from_every_reader(read):
    events = read(LOG, mark="size", until="cleared", **WHOLE)
    assert events.marks.tolist() == [1, 4, 2.5, 3, 0.5]
    np.testing.assert_allclose(events.until, [np.nan, 9.5, 4, 6, 12])
    frame = pd.read_csv(io.StringIO(LOG))[::-1]
    assert_same(events, jgem.from_frame(frame, mark="size", until="cleared", **WHOLE))
    columns = frame.time, frame.label, frame.device
    assert_same(
        events, jgem.from_arrays(*columns, mark=frame["size"], until=frame.cleared, **WHOLE)
    )
    listed = jgem.from_lists({"A": [3, 1], "B": [2]}, mark={"A": [7, 8], "B": [9]})
    assert listed.marks.tolist() == [8, 9, 7]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("unit", [None, "s"])
def test_an_export_keeps_marks_and_ends(read, tmp_path, name, unit):
    events = read(LOG, mark="size", until="cleared", unit=unit)
    jgem.write_events(events, tmp_path / name)
    back = jgem.read_events(tmp_path / name, mark="mark", until="until")
    assert rows(back) == rows(events) == rows(jgem.read_events(tmp_path / name))
    np.testing.assert_array_equal(back.marks, events.marks)
    np.testing.assert_allclose(back.until, events.until)


def test_a_start_and_its_completion_are_one_event_that_lasts(read):
    steps = "1,A,start", "2,A,start", "3,B,complete", "4,A,complete", "7,A,complete", "8,A,start"
    events = read("\n".join(["time,label,lifecycle", *steps]))
    assert rows(events) == [(1, "A"), (2, "A"), (3, "B"), (8, "A")]
    np.testing.assert_allclose(events.until, [4, 7, 3, np.nan])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hub,1,", "hub,,", "missing mark, first in row 3"),
        ("hub,1,", "hub,big,", "'size'.* row 3"),
        ("3,6\n", "3,5\n", "row 4 ends at 5, before its start at 6"),
    ],
)
def test_a_bad_mark_or_end_names_its_row(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(LOG.replace(old, new), mark="size", until="cleared")


def test_a_topology_from_a_list_a_frame_or_a_file(read, tmp_path):
    events, pairs = read(LOG), [("north", "hub"), ("hub", "south"), ("hub", "north")]
    frame = pd.DataFrame(pairs, columns=["from", "to"])
    frame.to_csv(tmp_path / "links.csv", sep=";", index=False)
    for links in (pairs, frame, tmp_path / "links.csv"):
        linked = jgem.with_topology(events, links)
        assert linked.topology.tolist() == [[0, 1], [0, 2]]
        assert (rows(linked), linked.duration) == (rows(events), events.duration)
    (tmp_path / "links.csv").write_text("a,b\nnorth,hub\nhub,east\n")
    with pytest.raises(InputError, match="row 3 of the topology names 'east'"):
        jgem.with_topology(events, tmp_path / "links.csv")


def test_linked_sequences_are_split_at_one_time_and_keep_each_other_as_history(read):
    events = jgem.with_topology(read(LOG), [("north", "hub")])
    train, test = jgem.split(events, 0.5)
    assert (sorted(train.times), test.times[test.scored].tolist()) == ([1, 3], [9, 6])
    train, test = jgem.split(events, 0.3, by="sequence")
    assert rows(train) == rows(test) == rows(events)
    assert (train.duration, test.duration) == (6, 5)


def test_covariates_hold_from_their_rows_on_also_in_parts_of_the_log(read, tmp_path):
    (tmp_path / "load.csv").write_text("Time;Load\n0;0,25\n6;0,75\n")
    events = jgem.with_covariates(read(LOG, **WHOLE), tmp_path / "load.csv")
    kinds = pd.DataFrame({"device": ["south", "hub", "north"], "kind": ["leaf", "core", "leaf"]})
    events = jgem.with_covariates(events, kinds)
    assert events.covariates.names == ("Load", "kind")
    assert events.covariates.categories == ((), ("core", "leaf"))
    linked = jgem.with_topology(events, [("north", "hub")])
    for part in (events, linked, jgem.split(events, 0.5)[1], jgem.between(linked, 2, 8)):
        assert [covariate_at(part, 0, time) for time in (6, 7)] == [[0.25, 0], [0.75, 0]]
        assert covariate_at(part, 2, 7) == [0.75, 1]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"time": np.arange(9) / 2, "x": range(9)}, "stop at 4, in row 8"),
        ({"time": [2, 5], "x": [1, 2]}, "begin at 2, in row 0"),
        ({"time": [0, 5], "x": [1, None]}, "'x' has no number in row 1"),
        ({"time": [0, 5], "x": ["900", "1,200"]}, "1,200 in row 1, which may have"),
        ({"time": [0, 0], "x": [1, 2]}, "row 0 and row 1"),
        ({"sequence": ["hub", "east"], "x": [1, 2]}, "row 1 of the covariates names 'east'"),
        ({"sequence": ["hub", "north"], "x": [1, 2]}, "no row for the sequences 'south'"),
    ],
)
def test_bad_covariates_name_their_row(read, columns, message):
    with pytest.raises(InputError, match=message):
        jgem.with_covariates(read(LOG, **WHOLE), columns)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_table_is_decoded_and_its_rows_are_numbered_as_a_log_s_are(read, tmp_path, encoding):
    path, text = tmp_path / "load.csv", "time;Füllung\n0;1,5\n\n6;2\n"
    path.write_text(text, encoding)
    known = jgem.with_covariates(read(LOG, **WHOLE), path).covariates
    assert (known.names, set(known.values.ravel())) == (("Füllung",), {1.5, 2})
    path.write_text(text + "soon;3\n", encoding)
    with pytest.raises(InputError, match="'soon' in row 5"):
        jgem.with_covariates(read(LOG, **WHOLE), path)


def test_covariates_need_cover_only_the_observed_time(read):
    samples = {"time": 2 + np.arange(9) / 4, "x": range(9)}
    events = jgem.with_covariates(read(LOG, observed=[(2, 4)]), samples)
    assert covariate_at(events, 0, 3) == [3]


def test_an_outage_and_a_stray_date_are_not_observed_unless_the_user_says_so():
    times = np.cumsum(np.random.default_rng(0).exponential(size=2000))
    length = times[-1] - times[0] - (times[1000] - times[999])
    times[1000:] += 5000
    for log in (times, np.append(times, 1e6), np.append(-1e6, times)):
        events = jgem.from_lists({"A": log})
        assert events.duration == pytest.approx(length, abs=0.01)
        assert sum("silence" in note for note in events.notes) == 1 + log.size - times.size
    assert jgem.from_lists({"A": times}, observed=[(0, 8000)]).duration == pytest.approx(8000)


def test_nights_weekends_and_bursts_are_no_outage():
    random = np.random.default_rng(0)
    for days in (3, 5, 12, 60):
        times = random.uniform(0, 24 * days, 500 * days)
        office = times[(times % 24 > 9) & (times % 24 < 17) & (times // 24 % 7 < 5)]
        assert jgem.from_lists({"A": office}).gaps is None
    # About 1 log in 300 is expected, so over 5 of 200 has a chance of 1 in 10,000.
    bursty = (jgem.from_lists({"A": np.cumsum(random.pareto(1.0, 500))}) for _ in range(200))
    assert sum(events.gaps_inferred for events in bursty) <= 5
