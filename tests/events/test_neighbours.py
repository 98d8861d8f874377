"""Events from other libraries' objects and files. Those that jgem does not need may be absent."""

import datetime
import decimal
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import jgem
from jgem import InputError, from_frame
from tests.events.logs import assert_same, rows, seconds

DATES = np.array(["2024-01-13T10:00:00.5", "2024-01-13T09:00", "2024-01-14"], "M8[ns]")
PANDAS = pd.DataFrame(
    {"Timestamp": DATES, "Activity": pd.Categorical([*"BAB"], [*"ZBA"]), "case": [10, 9, 9]},
    index=[7, 7, 2],
)
FORMS = {
    "pandas": lambda frame: frame,
    "pandas objects": lambda frame: frame.astype(object),
    "pandas in Arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "Arrow in chunks": lambda frame: pa.concat_tables([pa.table(frame[:1]), pa.table(frame[1:])]),
    "Polars": lambda frame: pytest.importorskip("polars").from_pandas(frame),
    "lazy Polars": lambda frame: pytest.importorskip("polars").from_pandas(frame).lazy(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_kind_of_frame_gives_the_same_events(form):
    assert_same(from_frame(form(PANDAS)), jgem.from_arrays(DATES, [*"BAB"], [10, 9, 9]))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_nulls_are_missing_cells(form):
    frame = pd.DataFrame({"time": [1, None, 3, 4], "label": [5, 6, None, 7]})
    with pytest.raises(InputError, match=r"2 rows .* first in row 1"):
        from_frame(form(frame))
    assert rows(from_frame(form(frame), drop_missing=True)) == [(1, 5), (4, 7)]


def test_parquet_reads_as_its_frame(tmp_path):
    PANDAS.to_parquet(tmp_path / "log.parquet", row_group_size=2)
    assert_same(jgem.read_events(tmp_path / "log.parquet"), from_frame(PANDAS))


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([1.5, 2], pa.float32()), [1.5, 2]),
        (pa.array([decimal.Decimal("1.500"), 2]), [1.5, 2]),
        (pa.array([1500, 2000], pa.duration("ms")), [1.5, 2]),
        (pa.array([1, 2], pa.date32()), [86_400, 172_800]),
        (pa.array([1, 2], pa.timestamp("s", "Asia/Tokyo")), [1, 2]),
        (pa.array(["1", "2"], pa.string_view()), [1, 2]),
        (pa.array(["1", "2"]).dictionary_encode(), [1, 2]),
    ],
)
def test_times_of_any_type(column, expected):
    assert from_frame(pa.table({"time": column, "label": [*"AB"]})).times.tolist() == expected


def test_typed_dates_and_times_of_day_are_joined():
    frame = pd.DataFrame({0: DATES[2:], 1: [datetime.time(10, 30)], 2: ["A"]})
    assert from_frame(frame, time=[0, 1], label=2).times.tolist() == seconds("2024-01-14T10:30")


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ([1, 2], "not list"),
        (PANDAS[:0], "no events"),
        (pa.table(PANDAS[:0]), "no events"),
        (PANDAS[["case", "case"]], "case"),
        (pa.table({"time": [20240131], "label": ["A"]}), "date or a number"),
        (pa.table({"time": [[1]], "label": ["A"]}), "times must be numbers or dates"),
        (pa.table({"time": [1], "label": [["A"]]}), "labels must be text or integers"),
        (pa.table({"time": [1], "label": [None]}), "missing label"),
    ],
)
def test_a_bad_frame_is_refused(frame, message):
    with pytest.raises(InputError, match=message):
        from_frame(frame)


@pytest.mark.parametrize("lines", [False, True])
def test_easytpp_json(tmp_path, lines):
    records = [
        {"dim_process": 4, "seq_idx": 7, "time_since_start": [0.0, 1.5], "type_event": [2, 0]},
        {"dim_process": 4, "seq_idx": 3, "time_since_start": [0, 2], "type_event": [0, 0]},
    ]
    path = tmp_path / "train.json"

    def read(records):
        path.write_text(
            "\n".join(map(json.dumps, records)) if lines else json.dumps(records, indent=1)
        )
        return jgem.read_events(path)

    assert rows(read(records)) == [(0, 0, 3), (2, 0, 3), (0, 2, 7), (1.5, 0, 7)]
    assert read(records).labels == (0, 1, 2, 3)
    assert read(records * 2).sequences == (0, 1, 2, 3)
    assert rows(read([{"ts": 2, "event": "B"}, {"event": "A", "ts": 1}])) == [(1, "A"), (2, "B")]
    with pytest.raises(InputError, match="record 0 needs lists"):
        read([records[0] | {"type_event": [1]}])


def test_xes_names_win_over_usual_ones():
    names = {"Timestamp": "time:timestamp", "Activity": "concept:name", "case": "case:concept:name"}
    frame = PANDAS.rename(columns=names).assign(timestamp=0, activity="other", case_id=1)
    assert_same(from_frame(frame), from_frame(PANDAS))


@pytest.mark.filterwarnings("ignore")
def test_a_log_that_pm4py_wrote_and_read(tmp_path):
    pm4py = pytest.importorskip("pm4py")
    frame = PANDAS.astype({"Activity": str, "case": str}).reset_index(drop=True)
    formatted = pm4py.format_dataframe(frame.copy(), "case", "Activity", "Timestamp")
    pm4py.write_xes(formatted, str(tmp_path / "log.xes"))
    for log in (formatted, pm4py.read_xes(str(tmp_path / "log.xes"))):
        assert_same(from_frame(log), from_frame(frame))
    assert_same(jgem.read_events(tmp_path / "log.xes"), from_frame(frame))


@pytest.mark.filterwarnings("ignore")
def test_a_pynapple_group_with_epochs():
    nap = pytest.importorskip("pynapple")
    trains = {
        3: nap.Ts(np.array([1.0, 10, 50, 110])),
        8: nap.Ts(np.array([100.0, 120.5])),
        9: nap.Ts(np.array([])),
    }
    group = nap.TsGroup(trains, time_support=nap.IntervalSet(0, 300))
    epochs = nap.IntervalSet([0, 100, 200], [10, 130, 205])
    events = jgem.from_pynapple(group, epochs)
    assert rows(events) == [(1, 3, 0), (10, 3, 0), (100, 8, 1), (110, 3, 1), (120.5, 8, 1)]
    assert (events.labels, events.duration) == ((3, 8, 9), pytest.approx(45))
    assert events.notes[0] == "dropped: spikes outside the epochs: 1"
    assert_same(events, jgem.from_pynapple(group.restrict(epochs)))
    with pytest.raises(InputError, match="IntervalSet"):
        jgem.from_pynapple(group, [0, 10])


@pytest.mark.filterwarnings("ignore")
def test_time_that_pynapple_did_not_record_is_not_silence():
    nap = pytest.importorskip("pynapple")
    support = nap.IntervalSet([0, 100], [10, 110])
    group = nap.TsGroup({0: nap.Ts(np.array([1.0, 9, 101]))}, time_support=support)
    events = jgem.from_pynapple(group, nap.IntervalSet([-50, -5, 50, 95], [-40, 20, 60, 500]))
    assert (rows(events), events.duration) == ([(1, 0, 1), (9, 0, 1), (101, 0, 3)], 20)
    assert "outside time_support: 430" in events.notes[0]
    across = jgem.from_pynapple(group, nap.IntervalSet(0, 200))
    assert (across.sequences, across.duration) == ((0, 1), 20)
    assert jgem.from_lists(group).times.tolist() == [1, 9, 101]


@pytest.mark.filterwarnings("ignore")
def test_history_restarts_in_each_epoch_of_pynapples_counts():
    nap = pytest.importorskip("pynapple")
    trains = {3: nap.Ts(np.array([0.5, 2.5, 100.5])), 8: nap.Ts(np.array([1.5, 101.2, 101.7]))}
    group = nap.TsGroup(trains, time_support=nap.IntervalSet([0, 100], [3, 102]))
    counts = jgem.par.as_counts(group.count(1.0))
    assert counts.labels == (3, 8)
    assert counts.values.tolist() == [[1, 0], [0, 1], [1, 0], [1, 0], [0, 2]]
    assert counts.fresh.tolist() == [True, False, False, True, False]


@pytest.mark.filterwarnings("ignore")
def test_neos_trains_and_bounds_keep_their_units():
    neo, units = pytest.importorskip("neo"), pytest.importorskip("quantities")
    trains = {
        "A": neo.SpikeTrain([0.25, 1.5], units="s", t_stop=2),
        "B": neo.SpikeTrain([257, 1503], units="ms", t_stop=2000),
    }
    plain = {"A": [0.25, 1.5], "B": [0.257, 1.503]}
    assert_same(jgem.from_lists(trains), jgem.from_lists(plain, start=0, end=2))
    assert_same(
        jgem.from_lists([trains] * 2, start=100 * units.ms, end=[0.05 * units.min, 4 * units.s]),
        jgem.from_lists([plain] * 2, start=0.1, end=[3, 4]),
    )
    assert jgem.from_arrays([1 * units.s, 5 * units.ms], [*"AB"]).times.tolist() == [0.005, 1]
    with pytest.raises(InputError, match="end= needs a unit"):
        jgem.from_lists(trains, end=2000)
    with pytest.raises(InputError, match="some have none"):
        jgem.from_lists(trains | {"C": [300]})
    with pytest.raises(InputError, match="not a unit of time"):
        jgem.from_lists({"A": [1, 2] * units.mV})


@pytest.mark.parametrize("shape", [(-1, 1), (1, -1)])
def test_vectors_as_matlab_saves_them(shape):
    trains = {"A": np.array([1.0, 4, 6]), "B": np.array([2.0, 5])}
    matrices = {label: train.reshape(shape) for label, train in trains.items()}
    assert_same(jgem.from_lists(matrices), jgem.from_lists(trains))
    times, labels = np.array([1, 2, 4]), np.array([7, 8, 7])
    found = jgem.from_arrays(times.reshape(shape), labels.reshape(shape))
    assert_same(found, jgem.from_arrays(times, labels))


def test_a_list_gives_each_run_its_own_end():
    runs = {"late": {"A": [1]}, "early": {"A": [2]}, "silent": {"A": []}}
    events = jgem.from_lists(runs, start=0, end=[10, 20, 5])
    assert events.sequences == ("early", "late", "silent")
    assert ((events.ends - events.starts) * events.tick).tolist() == [20, 10, 5]
    assert jgem.from_arrays([1, 2], [*"AA"], [5, 3], start=0, end=np.array([2, 1])).duration == 3
    with pytest.raises(InputError, match="2 entries for 3 sequences"):
        jgem.from_lists(runs, start=0, end=[10, 20])


@pytest.mark.parametrize("name", [None, "Timestamp", "when"])
def test_times_in_a_frames_index(name):
    frame = PANDAS.set_index("Timestamp").rename_axis(name)
    assert_same(from_frame(frame), from_frame(PANDAS))
    assert_same(from_frame(frame.set_index("case", append=True)), from_frame(PANDAS))
    assert_same(from_frame(PANDAS.set_index(DATES[::-1]).rename_axis("time")), from_frame(PANDAS))


def test_easytpps_gaps_must_agree_with_its_times(read):
    record = {"time_since_start": [0, 0.1, 0.3], "type_event": [0, 1, 0]}
    agreeing = json.dumps(record | {"time_since_last_event": [0, 0.1, 0.2001]})
    assert read(agreeing, "train.json").times.tolist() == [0, 0.1, 0.3]
    content = json.dumps(record | {"time_since_last_event": [0, 1, 2]})
    with pytest.raises(InputError, match=r"disagree, first in record 0.*time='time_since_last"):
        read(content, "train.json")
    assert read(content, "train.json", time="time_since_last_event").times.tolist() == [0, 1, 3]
    assert read(content, "train.json", time="time_since_start").times.tolist() == [0, 0.1, 0.3]


@pytest.mark.filterwarnings("ignore")
def test_realisations_that_tick_simulated():
    hawkes = pytest.importorskip("tick.hawkes")
    runs = []
    for seed in (1, 2):
        process = hawkes.SimuHawkesExpKernels(
            np.eye(2) / 2, 1.0, [1, 2], 20, seed=seed, verbose=False
        )
        process.simulate()
        runs.append(process.timestamps)
    events = jgem.from_lists(runs, start=0, end=20)
    assert (events.duration, len(jgem.from_lists(runs[0]))) == (40, sum(map(len, runs[0])))
    chosen = (events.sequence_codes == 1) & (events.codes == 0)
    np.testing.assert_allclose(events.times[chosen], runs[1][0], atol=1e-7)
