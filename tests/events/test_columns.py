"""Columns whose names alone do not settle their roles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jgem import InputError
from tests.events.logs import rows


def table(header, *columns):
    return "\n".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))])


@pytest.mark.parametrize("name", ["id", "Node", "host_name", "User ID"])
def test_a_column_that_groups_the_events_holds_the_sequences(read, name):
    content = table(f"{name},time,event", "xxyy", [1, 2, 1, 2], "ABAB")
    assert rows(read(content)) == [(1, "A", "x"), (2, "B", "x"), (1, "A", "y"), (2, "B", "y")]
    assert "sequence=False" in read(content).notes[1]
    assert read(content, sequence=False).sequences == ()


@pytest.mark.parametrize(
    ("ids", "note"),
    [("uvwxyz", "no sequence"), ("xyxyxy", "only one label"), ("vvwxyz", "under two events")],
)
def test_an_id_of_the_row_or_of_the_label_is_no_sequence(read, ids, note):
    events = read(table("id,time,event", ids, range(6), "ABABAB"))
    assert events.sequences == ()
    assert note in events.notes[-1]


def test_a_long_column_of_ids_is_judged_by_whether_they_recur(read):
    rows, labels = np.arange(6000), np.repeat([*"AB"], 3000)
    assert read(table("id,time,event", rows, rows, labels)).sequences == ()
    assert len(read(table("id,time,event", rows % 3000, rows, labels)).sequences) == 3000


def test_two_columns_that_group_the_events_are_asked_about(read):
    content = table("id,host,user,time,event", range(4), "xxyy", "uvvu", range(4), "ABAB")
    with pytest.raises(InputError, match=r"'host', 'user' may hold the sequences.*sequence="):
        read(content)
    assert read(content, sequence="user").sequences == ("u", "v")
    assert read(content.replace("user", "device")).sequences == ("u", "v")


def test_a_log_of_one_kind_of_event_needs_no_label(read):
    content = table(",latitude,time,magnitude", [7, 9], [46.36, 47.0], [1, 2], [2.3, 2.0])
    for log in (content, "Catalogue\n" + content, "time\n1\n2\n"):
        assert rows(read(log)) == [(1, "event"), (2, "event")]


@pytest.mark.parametrize("cells", ["AB", [3, 4]])
def test_a_column_that_may_be_the_label_is_asked_about(read, cells):
    content = table(",time,what", [0, 1], [1, 2], cells)
    with pytest.raises(InputError, match=r"label=False.*the columns are '', 'time', 'what'"):
        read(content)
    assert read(content, label=False).labels == ("event",)


def test_an_event_id_is_the_label_unless_it_numbers_the_rows(read):
    assert read(table("time,EventId,Level", range(3), "XYX", "III")).labels == ("X", "Y")
    assert read(table("time,EventId,type", range(3), "XYX", "ABB")).labels == ("A", "B")
    with pytest.raises(InputError, match="label=False"):
        read(table("time,EventId", range(60), range(60)))


def test_one_error_asks_about_every_column(read):
    with pytest.raises(InputError, match=r"time=.*label=.*sequence="):
        read(table("t,ts,what,case,trial", *"12345"))


@pytest.mark.parametrize("name", ["lifecycle:transition", "Lifecycle", "status"])
def test_an_activitys_start_and_completion_are_one_event(read, name):
    steps = ["schedule", "START", "complete", "complete", "start", "complete"]
    content = table(f"case,activity,{name},time", "xxxxyy", "AAABAA", steps, range(6))
    events = read(content)
    assert rows(events) == [(1, "A", "x"), (3, "B", "x"), (4, "A", "y")]
    assert "left out 3 rows of 'complete', 'schedule'" in events.notes[-1]
    assert len(read(content, lifecycle=False)) == 6
    with pytest.raises(InputError, match="first in row 6"):
        read(content, end=3.5)


@given(st.lists(st.tuples(*map(st.sampled_from, ("xy", "AB", ["start", "complete"]))), max_size=30))
def test_a_completion_counts_just_where_no_start_is_open(read, steps):
    steps += [("z", "A", "start"), ("z", "A", "complete")]
    expected, running = [], dict.fromkeys([step[:2] for step in steps], 0)
    for time, (case, label, step) in enumerate(steps):
        if step == "start" or not running[case, label]:
            expected.append((time, label, case))
        running[case, label] = max(running[case, label] + (1 if step == "start" else -1), 0)
    lines = [",".join([*step, str(time)]) for time, step in enumerate(steps)]
    shuffled = np.random.default_rng(0).permutation(lines)
    assert sorted(rows(read("\n".join(["case,activity,lifecycle,time", *shuffled])))) == expected
