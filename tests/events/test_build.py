"""Events from arrays and lists: ticks, windows, ties, and what is refused."""

import datetime

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jgem
from jgem import InputError, from_arrays, from_lists
from jgem._limits import MAX_EVENTS, MAX_LABELS
from tests.events.logs import assert_same, rows, seconds

LOGS = st.lists(
    st.tuples(st.integers(0, 60), st.sampled_from("ABC"), st.integers(0, 2)),
    min_size=1,
    max_size=40,
)


def build(log, **options):
    return from_arrays(*map(list, zip(*log, strict=True)), **options)


@given(LOGS, st.integers(-5, 30), st.integers(60, 70))
def test_events_hold_exactly_what_went_in(log, start, end):
    events = build(log, start=start, end=end)
    assert rows(events) == sorted(log, key=lambda row: (row[2], row[0], row[1]))
    assert events.scored.tolist() == [time > start for time, *_ in rows(events)]
    assert events.duration == pytest.approx((end - start) * len(events.sequences))
    assert (np.diff(events.ticks) >= 0).all()
    assert (events.ticks > events.floors[events.sequence_codes]).all()


@given(LOGS, st.randoms(use_true_random=False), st.sampled_from([1, 1.0, 0.25, -1.0]))
def test_row_order_leaves_no_trace(log, random, unit):
    log = [(time * unit, *rest) for time, *rest in log]
    assert_same(build(log), build(sorted(log)))
    assert_same(build(log), build(sorted(log, key=lambda row: (-row[2], row[0]))))
    assert_same(build(log), build(random.sample(log, len(log))))


@given(
    st.integers(0, 2**32),
    st.sampled_from([1e-6, 1e-3, 1 / 3600, 1 / 30_000, 0.05, 60, 1000]),
    st.sampled_from([0, -12_345, 1_700_000_000]),
)
def test_unit_and_origin_change_only_the_tick(seed, unit, origin):
    random = np.random.default_rng(seed)
    steps, labels = random.integers(0, 3000, 400), random.integers(0, 3, 400)
    plain, moved = from_arrays(steps, labels), from_arrays((steps + origin) * unit, labels)
    np.testing.assert_array_equal(moved.ticks, plain.ticks)
    np.testing.assert_array_equal(moved.codes, plain.codes)
    assert moved.resolution == pytest.approx(unit, rel=1e-9)


@pytest.mark.parametrize("rate", [1, 60, 1000, 3600, 20_000, 30_000, 44_100, 86_400])
@pytest.mark.parametrize("decimals", [7, 10, None])
def test_the_clock_is_found_through_printed_decimals_and_offsets(rate, decimals):
    random = np.random.default_rng(rate)
    sequences = random.integers(0, 4, 3000)
    times = random.integers(0, 200_000, 3000) / rate + random.random(4)[sequences]
    times = times if decimals is None else times.round(decimals)
    assert from_arrays(times, sequences, sequences).resolution == pytest.approx(1 / rate, rel=1e-7)


@given(st.integers(0, 2**32), st.integers(2, 300), st.sampled_from([1e-3, 1, 1e4]))
def test_continuous_times_have_no_clock_and_keep_their_gaps(seed, count, scale):
    times = np.random.default_rng(seed).exponential(scale, count).cumsum()
    events = from_arrays(times, np.zeros(count, int), start=0)
    assert events.resolution is None
    np.testing.assert_allclose(events.times, times, rtol=0, atol=times[-1] * 2e-9)


def test_one_event_off_a_coarse_clock_is_not_rounded_to_it():
    times = np.arange(50_000) * 60.0
    times[31_234] += 7
    events = from_arrays(times, np.zeros(times.size, int))
    assert events.resolution == 1
    np.testing.assert_allclose(events.times, times, rtol=1e-15)


def test_a_given_resolution_rounds_and_zero_means_continuous():
    assert rows(from_arrays([0, 1.04, 2.26], [*"ABA"], resolution="1/10"))[2] == (2.3, "A")
    assert from_arrays([0, 1, 2], [*"ABA"], resolution=0).resolution is None


def test_nanoseconds_since_the_epoch_stay_apart():
    events = from_arrays(1_700_000_000_000_000_000 + np.array([0, 1, 3]), [*"ABC"])
    assert (np.diff(events.ticks) // events.step).tolist() == [1, 2]


def test_wide_ticks_are_refused_where_jit_would_cut_them():
    events = from_arrays([0, 1, 2**40], [*"ABA"])
    assert (events.wide, events.ticks.dtype) == (True, np.int64)
    with jax.enable_x64(False), pytest.raises(InputError, match="64-bit"):
        jax.jit(lambda traced: traced.checked().ticks)(events)


def test_each_sequence_has_its_own_window():
    windows = {"start": {"a": 0, "b": 100}, "end": pd.Series({"a": 10, "b": 130})}
    events = from_arrays([3, 101, 120], [*"ABA"], [*"abb"], **windows)
    assert (events.duration, events.origins.tolist()) == (40, [0, 100])
    assert from_arrays([3, 101, 120], [*"ABA"], [*"abb"]).duration == 19


def test_first_and_last_give_all_sequences_one_window():
    events = from_arrays([3, 101, 120], [*"ABA"], [*"abb"], start="first", end="last")
    assert (events.duration, events.scored.tolist()) == (2 * 117, [False, True, True])


DATES = ["2024-03-31T00:30:00", "2024-03-31T01:30:00.250"]


@pytest.mark.parametrize(
    "times",
    [
        DATES,
        np.array(DATES, "S"),
        np.array(DATES, "M8[ns]"),
        [datetime.datetime.fromisoformat(date) for date in DATES],
        pd.Series(np.array(DATES, "M8[ms]")),
    ],
)
@pytest.mark.parametrize(
    "start", ["2024-03-31", datetime.date(2024, 3, 31), np.datetime64("2024-03-31T00")]
)
def test_dates_count_in_seconds(times, start):
    events = from_arrays(times, [*"AB"], start=start)
    assert (events.dated, events.duration) == (True, pytest.approx(5400.25))
    assert events.times.tolist() == seconds(*DATES)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "+01:00"])
def test_a_start_without_a_zone_is_in_the_zone_of_the_times(zone):
    times = pd.Series(pd.to_datetime(DATES, format="ISO8601", utc=True)).dt.tz_convert(zone)
    events = from_arrays(times, [*"AB"], start="2024-03-31 01:00")
    assert events.origins.tolist() == seconds("2024-03-31T00:00")


def test_durations_count_in_seconds_and_are_not_dates():
    lags = [datetime.timedelta(minutes=1), datetime.timedelta(milliseconds=1500)]
    events = from_arrays(lags, [*"AB"], start=0, end=datetime.timedelta(hours=1))
    assert (rows(events), events.dated, events.duration) == ([(1.5, "B"), (60, "A")], False, 3600)


def test_lists_keep_silent_labels_and_empty_trials():
    events = from_lists([[[1.0, 2.0], [], [1.5]], [[], [], []], [[], [], [4.0]]], start=0, end=5)
    assert (events.labels, events.sequences, events.duration) == ((0, 1, 2), (0, 1, 2), 15)
    assert rows(events) == [(1, 0, 0), (1.5, 2, 0), (2, 0, 0), (4, 2, 2)]
    named = from_lists({"left": {"A": [1]}, "right": {"B": [2, 3]}})
    assert rows(named) == [(1, "A", "left"), (2, "B", "right"), (3, "B", "right")]


def test_missing_cells_are_dropped_only_on_request_and_counted():
    times, labels = [1, None, 3, 4], ["A", "B", float("nan"), "A"]
    with pytest.raises(InputError, match=r"2 rows have a missing time.*label, first in row 1"):
        from_arrays(times, labels)
    events = from_arrays(times, labels, drop_missing=True)
    assert (rows(events), events.labels) == ([(1, "A"), (4, "A")], ("A",))
    assert "dropped: 2 rows" in events.notes[0]


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        ([1, np.nan], {}, "missing time.* row 1"),
        ([np.inf, 1], {}, "row 0 is infinite"),
        ([1, 1e300], {}, "row 1 is beyond"),
        (np.ma.array([1, 2], mask=[0, 1]), {}, "missing time.* row 1"),
        ([1, 9], {"end": 5}, "after end=5, first in row 1 at 9"),
        ([1, 2], {"start": 3}, "every event lies before start=3"),
        ([1, 2], {"start": 9, "end": 5}, "end=5 is before start=9"),
        ([1, 2], {"start": "2024-01-01"}, "must be a number"),
        ([1, 2], {"start": np.nan}, "finite"),
        ([1, 2], {"start": {"a": 0}}, "no sequences"),
        ([1, 2], {"resolution": -1}, "must be positive"),
        ([1, 2], {"resolution": 1e-30}, "too fine"),
        ([1, 2], {"vocabulary": ["A"]}, "lacks: 'B'"),
        ([1, 2, 3], {}, "3 times but 2 labels"),
        ([[1, 2], [3]], {}, "one-dimensional"),
        ([True, False], {}, "numbers or dates"),
        (["1", "soon"], {}, "'soon' in row 1"),
        (DATES, {"start": "20240101"}, "a date like"),
        (DATES, {"start": "2024-01-01T00:00Z"}, "times have none"),
        ([f"{date}+01:00" for date in DATES], {"start": "2024-01-01"}, "needs one too"),
    ],
)
def test_bad_input_is_refused_with_its_cause(times, options, message):
    with pytest.raises(InputError, match=message):
        from_arrays(times, [*"AB"], **options)


@pytest.mark.parametrize("trains", [{"A": [1, [2]]}, {"A": 1}, [[[[1, 2], [3, 4]]]], "AB"])
def test_lists_of_another_shape_are_refused(trains):
    with pytest.raises(InputError, match="list"):
        from_lists(trains)


def test_no_events_and_too_many_are_refused():
    with pytest.raises(InputError, match="no events"):
        from_arrays([], [])
    endless = np.broadcast_to(0.0, MAX_EVENTS + 1)  # takes no memory
    with pytest.raises(InputError, match=f"limit of {MAX_EVENTS:,}"):
        from_arrays(endless, endless)
    with pytest.raises(InputError, match=f"limit of {MAX_EVENTS:,}"):
        from_lists({"A": endless})
    with pytest.raises(InputError, match=f"limit of {MAX_LABELS:,}"):
        from_arrays(np.arange(MAX_LABELS + 1), np.arange(MAX_LABELS + 1))


@given(LOGS, st.floats(0.01, 0.99))
def test_a_split_in_time_scores_each_event_once(log, fraction):
    events = build(log, start=-1, end=61)
    train, test = jgem.split(events, fraction)
    assert rows(test) == rows(events)
    assert [row for row, new in zip(rows(test), test.scored, strict=True) if not new] == rows(train)
    assert train.duration + test.duration == pytest.approx(events.duration)
    assert (
        0
        <= fraction * events.duration - train.duration + 1e-6
        <= 1.001 * events.ends.size * (events.resolution)
    )


def test_wide_events_are_split_whatever_the_flag():
    train, test = jgem.split(from_arrays([0, 1, 2**40], [*"ABA"]), 0.5)
    assert (train.duration, test.times[test.scored].tolist()) == (2**39, [2**40])


def test_a_split_by_sequence_keeps_all_labels():
    train, test = jgem.split(
        from_arrays([1, 2, 3], [*"ABC"], [*"xyz"], start=0), 0.6, by="sequence"
    )
    assert (rows(train), rows(test)) == ([(1, "A", "x"), (2, "B", "y")], [(3, "C", "z")])
    assert train.labels == test.labels == ("A", "B", "C")


def test_padding_has_no_times():
    events = jgem.from_lists({"A": [1, 4], "B": [2]}).padded(8, 2)
    assert events.times.tolist() == [1, 2, 4]
    assert events.scored.tolist() == [False, True, True]


def test_a_later_date_needs_a_zone_just_if_the_log_had_one():
    model = jgem.tgem.model(jgem.tgem.structure({"A": {"A": [60]}}), {"A": [1, 2]})
    events = jgem.from_arrays(["2024-01-20 10:00-06:00", "2024-01-20 12:00-06:00"], ["A", "A"])
    assert jgem.intensity(model, events, ["2024-01-20 16:00:30Z"]).tolist() == [[2]]
    with pytest.raises(jgem.InputError, match="those of at= have none"):
        jgem.intensity(model, events, ["2024-01-20 10:00:30"])
