"""Files as people save them: read rightly, or refused with the cause."""

import datetime
import gzip
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jgem
from jgem import InputError
from jgem._files import delimited
from tests.events.logs import CLEAN, ROWS, assert_same, rows, seconds, with_times


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        "\ufeffReport\n" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("A\n", "A,,\n"),
        CLEAN.replace("\n", "\n\n  \n,\n"),
        "# " + CLEAN.replace(",", " "),
        "# " + CLEAN,
        CLEAN.replace("label\n", "label\n[s],-\n"),
        CLEAN.replace("label\n", "label\nms\n"),
        CLEAN + "Total,3\n",
        CLEAN + "# restarted, see ticket\n",
        CLEAN.replace("\n2", "\n# restarted\n# 7,B\n2"),
        "label,time\nA,0.5\n# B,2\nB,2\nA,1200.25\n",
        CLEAN.replace("\n2", "\ntime,label\n2"),
        '\ufeff"time","label"\n0.5,A\n\ufeff"time","label"\n2,B\n1200.25,A\n',
        ",time,label\n0,0.5,A\n1,2,B\n2,1200.25,A\n",
        'Alarms by time, type\n\n# Exported: 2024\n"two\nlines",\n'.replace("by time,", "by")
        + CLEAN,
        "Time, type\n" + CLEAN.replace(",", ";"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "time;label\n0,5;A\n2;B\n1.200,25;A\n",
        "time;label\n0,5;A\n2;B\n1\u00a0200,25;A\n",
        'time,label\n"0.5", "A"\n\uff12,B\n"1,200.25",A\n',
        "Event Type ,Time (s),note\nA,1.20025E+03,x\nB,2\nA,.5,\n",
        'time,"a\nb",label\n0.5,"x, ""y""\nz",A\n2,,B\n1200.25,5" disk,A\n',
    ],
)
def test_a_rewritten_file_reads_as_the_clean_one(read, content):
    assert rows(read(content)) == ROWS


def test_notes_say_what_was_used_and_skipped(read):
    notes = read(
        "Title\nTimestamp,Activity,Case ID\n1,a,x\n# remark\n2,A,x\n3,,x\n", drop_missing=True
    ).notes
    assert notes == (
        "columns: time 'Timestamp' (numbers, in their own unit), label 'Activity', "
        "sequence 'Case ID'",
        "skipped rows above the header: 1",
        "skipped rows of comment: 1",
        "kept apart, although only case, spacing or punctuation differs: 'A', 'a'",
        "dropped: 1 row has a missing label, first in row 6",
    )


def test_names_stay_text_unless_all_are_integers(read):
    names = ["#1", "007", "7", "NA", "None", "nan"]
    events = read("label,case,time\n" + "".join(f"{name},{name},1\n" for name in names))
    assert events.labels == events.sequences == tuple(names)
    assert read("time,label\n1,10\n2,9.0\n3,-1\n4,9\n").labels == (-1, 9, 10)
    assert read("time,label\n1,1.1\n2,1.10\n").labels == ("1.1", "1.10")
    assert read("time,label\n1,\u00e9\n2,e\u0301\n").labels == ("\u00e9",)


def test_the_user_can_name_or_ignore_columns(read):
    content = "time,when,label,what,device\n1,5,A,X,d\n"
    assert rows(read(content)) == [(1, "A", "d")]
    assert rows(read(content, time="WHEN", label="what", sequence=False)) == [(5, "X")]
    assert rows(read(content, label="device")) == [(1, "d")]


@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y-%m-%d %H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y-%m-%d %H:%M:%S,000",
        "%Y/%m/%d %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%y %H:%M:%S",
        "%d/%m/%Y %H:%M:%S",
        "%d.%m.%Y, %H:%M:%S",
        "%d %b %Y %H:%M:%S",
        "%B %d, %Y %I:%M:%S\u202f%p",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%a, %d %b %Y %H:%M:%S GMT",
    ],
)
def test_the_layout_of_dates_is_found(read, layout):
    dates = ["2023-05-06T00:04:05", "2023-06-28T12:00:00", "2023-06-28T23:04:00"]
    events = read(with_times(*(datetime.datetime.fromisoformat(d).strftime(layout) for d in dates)))
    assert (events.dated, events.times.tolist()) == (True, seconds(*dates))


def test_rows_may_leave_out_seconds_or_midnight(read):
    events = read(with_times("1/13/2024", "1/13/2024 9:05", "1/13/2024 9:05:01.5"))
    assert events.times.tolist() == seconds(
        "2024-01-13", "2024-01-13T09:05", "2024-01-13T09:05:01.5"
    )


def test_one_late_row_settles_the_order_of_day_and_month(read):
    events = read(
        with_times(*(f"01/02/2024 {at // 100}:{at % 60:02}" for at in range(2400)), "13/02/2024")
    )
    assert events.times[[0, -1]].tolist() == seconds("2024-02-01", "2024-02-13")


def test_date_and_time_in_two_columns(read):
    content = "Date,Time,Event\n2017-05-16,23:59:59.500,A\n2017-05-17,00:00:01,B\n2017-05-18,,B\n"
    events = read(content, time=("Date", "Time"), drop_missing=True)
    assert (len(events), events.duration) == (2, 1.5)


@pytest.mark.parametrize("day", ["2024-03-31T", "31/03/2024 "])
def test_summer_time_gives_true_elapsed_time(read, day):
    assert read(with_times(f"{day}01:30:00+01:00", f"{day}03:30:00+02:00")).duration == 3600


@pytest.mark.parametrize(
    ("times", "options", "message", "expected"),
    [
        (["01/02/2024", "01/03/2024"], {"time_format": "%d/%m/%Y"}, "time_format=", 29 * 86_400),
        (["20240131", "20240201"], {"time_format": "%Y%m%d"}, "date or a number", 86_400),
        (["20240131", "20240201"], {"decimal": "."}, "date or a number", 70),
        (["1,500", "2,750"], {"decimal": ","}, "decimal=", 1.25),
        (["1,500", "2,750"], {"decimal": "."}, "decimal=", 1250),
        (["900", "1.200"], {"decimal": ","}, "decimal=", 300),
        (["10:00:00", "10:00:30"], {"time_format": "%H:%M:%S"}, "has no date", 30),
    ],
)
def test_ambiguous_times_need_an_option(read, times, options, message, expected):
    with pytest.raises(InputError, match=message):
        read(with_times(*times))
    assert read(with_times(*times), **options).duration == pytest.approx(expected)


def test_semicolons_make_commas_decimal_and_points_doubtful(read):
    assert read("time;label\n1,500;A\n2,750;A\n").times.tolist() == [1.5, 2.75]
    assert read("time,label\n1.500,A\n2.750,A\n").times.tolist() == [1.5, 2.75]
    with pytest.raises(InputError, match="decimals or thousands"):
        read("time;label\n1.500;A\n2.750;A\n")


def test_serial_dates_are_read_as_days_and_noted(read):
    days = 45_000 + np.random.default_rng(0).integers(0, 10**6, 200) / 86_400
    assert "in days" in read(with_times(*days.round(6))).notes[-1]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "file is empty"),
        ("time,label\n", {}, "no events"),
        ("time,label", {}, "no events"),
        ("1,A\n2,B\n", {}, "the columns are '1', 'A'"),
        ("Alarm time log\nx,y\n1 2,A\n", {}, "the columns are 'x', 'y'"),
        ("time,timestamp,label\n1,2,A\n", {}, "'time', 'timestamp' could each be the time"),
        ("time,label,label\n1,A,B\n", {"label": "label"}, "could each be the label"),
        (CLEAN, {"sequence": "case"}, "sequence='case' is not a column"),
        (CLEAN, {"encoding": "klingon"}, "not a known encoding"),
        (CLEAN, {"decimal": ";"}, "decimal= must be"),
        (CLEAN, {"time_format": "%Q"}, "cannot be used"),
        (CLEAN, {"time_format": "%Y"}, "'0.5' in row 2 does not fit"),
        (CLEAN, {"end": "100"}, "after end=100, first in row 4"),
        (CLEAN + "\n,B\nNA,B\n", {}, "2 rows have a missing time.* row 6"),
        ("time,label,note\n1,A,\n,,lost\n", {}, "missing time.* row 3"),
        (CLEAN + "9\n", {}, "missing label, first in row 5"),
        (CLEAN + "inf,B\n", {}, "row 5 is infinite"),
        (CLEAN + "#DIV/0!,B\n", {}, "'#DIV/0!' in row 5 is not a number"),
        (CLEAN + "label,time\nB,7\n", {}, "'label' in row 5"),
        ("2024-01-13 10:00\n2024-01-13 11:00\n", {}, "first row holds an event"),
        ("Title\n\n" + CLEAN + "3,5,B\n", {}, "row 7 has 3 cells but the header has 2"),
        (CLEAN + '3,"B\n4,A\n', {}, "quote in row 5"),
        ('time,label,note\n1,A,"x\n2,B,y\n3,A,"z\n4,A,\n', {}, "quote in row 2"),
        ("label,time\nA,1\nB,2\nA,4\nTotal,7\n", {}, "row 5 holds totals"),
        (with_times("1.5", "2,5"), {}, "row 3 is not a number"),
        (with_times("13/01/2024", "01/13/2024"), {}, "is not a date like"),
        (with_times("2024-02-28", "2024-02-30"), {}, "'2024-02-30' in row 3"),
        (with_times("2024-02-28", "now"), {"time_format": "%Y-%m-%d"}, "'now' in row 3"),
        (with_times("2024-01-13 10:00Z", "2024-01-13 11:00"), {}, "row 3 is not a date like"),
        (with_times("2024-01-13 10:00 EST"), {}, "known layout"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], {"name": "log.csv.gz"}, "[Tt]runcated"),
        (CLEAN, {"name": "log.parquet"}, "Parquet file cannot be read"),
        (CLEAN, {"name": "log.json"}, "not JSON"),
        (CLEAN, {"name": "log.xlsx"}, "workbook cannot be read"),
        (CLEAN, {"name": "log.npy"}, "save it as CSV"),
        (CLEAN, {"name": "log.zip"}, "archive cannot be read"),
        (CLEAN.encode("utf-16-le"), {}, "not a table of text"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match=path.name):
            jgem.read_events(path)


def test_an_id_column_is_refused_by_name(read):
    content = "time,id\n" + "".join(f"{row},e{row}\n" for row in range(40_000))
    with pytest.raises(InputError, match=r"column 'id' has 40,000 .* limit of 2,000"):
        read(content, label="id")


def test_reading_stops_at_the_limit_on_events(read, monkeypatch):
    monkeypatch.setattr("jgem._events.assemble.MAX_EVENTS", 3)
    monkeypatch.setattr(delimited, "BLOCK", 64)
    assert rows(read(CLEAN)) == ROWS
    with pytest.raises(InputError, match="limit of 3"):
        read(CLEAN + "1,A\n" * 100 + "a,row,that,is,never,reached\n")


@given(
    st.lists(
        st.sampled_from(["{},A,", "{},B", "{},C,,,", '{},D,"x\ny"', "", " ", ",,"]), max_size=60
    )
)
def test_rows_keep_their_numbers_across_blocks_and_oddities(read, forms):
    lines = ["Title", "time,label,note", *(form.format(at) for at, form in enumerate(forms))]
    expected = [(at, form[3]) for at, form in enumerate(forms) if "{" in form]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK", 64)
        events = read("\n".join([*lines, "98,,", "99,E,"]), drop_missing=True)
    assert rows(events) == [*expected, (99, "E")]
    assert events.notes[-1].endswith(f"row {len(lines) + 1}")


@given(st.text('timelab0129,;:/-."\n\r #\0é', max_size=40), st.sampled_from(["", "time,label\n"]))
def test_any_text_gives_events_or_an_input_error(read, text, header):
    try:
        events = read(header + text)
    except InputError:
        return
    assert np.isfinite(events.times).all()


def test_units_dates_and_row_order_give_the_same_ticks(read):
    random = np.random.default_rng(0)
    steps, labels = random.integers(0, 10**5, 500), random.choice([*"ABC"], 500)
    forms = (
        steps / 100,
        steps * 10,
        1.7e9 + steps / 100,
        np.datetime64("2024-01-01", "ms") + steps.astype("m8[ms]") * 10,
    )
    for times in forms:
        lines = [f"{times[at]},{labels[at]}" for at in random.permutation(500)]
        events, plain = read("\n".join(["time,label", *lines])), jgem.from_arrays(steps, labels)
        np.testing.assert_array_equal((events.ticks, events.codes), (plain.ticks, plain.codes))
    assert_same(events, jgem.from_arrays(times, labels))


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdin")
def test_pipes_work_and_a_clean_log_does_not_import_pandas():
    code = (
        "import sys, jgem\n"
        "jgem.write_events(jgem.read_events('/dev/stdin', start='2024-01-01'), '/dev/stdout')\n"
        "assert 'pandas' not in sys.modules"
    )
    log = "time,label\n2024-01-02T10:00:00,A\n2024-01-03T10:00:00,B\n"
    done = subprocess.run([sys.executable, "-c", code], input=log, capture_output=True, text=True)
    assert (done.stderr, done.stdout) == ("", log)
