"""Times in several columns, without separators, without a year, in a zone, or from an epoch."""

import datetime

import numpy as np
import pandas as pd
import pytest

import jgem
from jgem import InputError
from tests.events.logs import assert_same, seconds, with_times

DATES = ["2023-12-30T00:04:05", "2023-12-31T09:59:59", "2024-01-13T23:04:00"]
MOMENTS = [datetime.datetime.fromisoformat(date) for date in DATES]


def written(header, layout):
    return "\n".join([f"{header},Event", *(f"{moment:{layout}},A" for moment in MOMENTS)])


@pytest.mark.parametrize(
    ("header", "layout"),
    [
        ("Date,Time", "%Y-%m-%d,%H:%M:%S"),
        ("Time,Date", "%H:%M:%S,%d.%m.%Y"),
        ("Date,Time of day", "%m/%d/%Y,%I:%M:%S %p"),
        ("Date,Hour", "%Y-%m-%d,%H:%M:%S"),
        ("Day,Time", "%Y-%m-%d,%H:%M:%S"),
        ("Date,Time", "%Y%m%d,%H%M%S"),
        ("Date,Time", "%Y-%m-%d 00:00:00,1899-12-30 %H:%M:%S"),
        ("Date,Time,Second", "%Y-%m-%d,%H:%M,%S"),
        ("Date,Hour,Minute,Second", "%Y-%m-%d,%H,%M,%S"),
        ("Sec,Min,Hour,Day,Month,Year", "%S,%M,%H,%d,%m,%Y"),
        ("Year,Month,Date,Time", "%Y,%b,%d,%H:%M:%S"),
        ("Timestamp,Year,Month,Day,Hour", "%Y-%m-%d %H:%M:%S,%Y,%m,%d,%H"),
        ("Complete Timestamp", "%Y/%m/%d %H:%M:%S.000"),
        ("Zeitpunkt", "%d.%m.%Y %H:%M:%S"),
        ("", "%Y-%m-%d %H:%M:%S"),
        ("time", "%Y%m%d%H%M%S"),
        ("time", "%Y%m%d%H%M%S000"),
        ("time", "%Y%m%d%H%M%S.000"),
        ("time", "%Y%m%dT%H%M%SZ"),
        ("time", "%Y%m%d_%H%M%S"),
        ("time", "%Y-%m-%d-%H.%M.%S.000000"),
        ("time", "%a %b %d %H:%M:%S %Y"),
    ],
)
def test_all_of_the_time_is_read(read, header, layout):
    events = read(written(header, layout))
    assert (events.dated, events.times.tolist()) == (True, seconds(*DATES))


def test_an_hour_beside_a_date(read):
    events = read(written("Date,Hour", "%Y-%m-%d,%H"))
    assert events.times.tolist() == seconds(*(date[:13] for date in DATES))


def test_typed_parts_in_a_frame():
    dates = pd.DatetimeIndex(DATES)
    days, expected = dates.normalize(), jgem.from_arrays(dates, [*"ABA"])
    for columns in (
        {"Date": days, "Time": dates.time},
        {"Date": dates.date, "Time": dates - days},
        {"Date": days, "hour": dates.hour, "minute": dates.minute, "second": dates.second},
        {"time": dates.strftime("%Y%m%d%H%M%S").astype(int)},
        {"time": dates.strftime("%Y%m%d%H%M%S").astype(float)},
    ):
        assert_same(jgem.from_frame(pd.DataFrame(columns | {"label": [*"ABA"]})), expected)
    assert_same(jgem.from_arrays(columns["time"].to_numpy(), [*"ABA"]), expected)


@pytest.mark.parametrize(
    ("header", "layout", "options"),
    [
        ("Date,Uhrzeit", "%Y-%m-%d,%H:%M:%S", {"time": ("Date", "Uhrzeit")}),
        ("Date,Logged", "%Y-%m-%d,%Y-%m-%d %H:%M:%S", {"time": "Logged"}),
        ("Date,Hours,Min,Sec", "%Y-%m-%d,%H,%M,%S", {"time": ("Date", "Hours", "Min", "Sec")}),
        ("Date,Time,AM/PM", "%Y-%m-%d,%I:%M:%S,%p", {"time": ("Date", "Time", "AM/PM")}),
        ("Time,UTC offset", "%Y-%m-%d %H:%M:%S,+00:00", {"time": ("Time", "UTC offset")}),
        ("Time,ms", "%Y-%m-%d %H:%M:%S,0", {"time": ("Time", "ms")}),
    ],
)
def test_a_column_that_may_be_part_of_the_time_is_asked_about(read, header, layout, options):
    with pytest.raises(InputError, match=r"may hold part of the time.*time="):
        read(written(header, layout))
    assert read(written(header, layout), **options).times.tolist() == seconds(*DATES)
    alone = read(written(header, layout), time=header.split(",")[0])
    assert "may hold part of the time" in alone.notes[1]


def test_numbers_beside_a_day(read):
    with pytest.raises(InputError, match="'seconds' may hold part of the time"):
        read("Date,seconds,label\n2024-01-13,1.5,A\n")
    events = read("Year,Day,seconds,label\n2024,1,1.5,A\n")
    assert events.times.tolist() == [1.5]
    assert events.notes[1] == "not used, but may hold part of the time: 'Year', 'Day'"


def test_fractions_of_a_second(read):
    expected = seconds("2024-03-01T23:59:59.123", "2024-03-02T00:00:00.007")
    for content, options in (
        (with_times("20240301235959.123", "20240302000000.007"), {}),
        (with_times("20240301235959123", "20240302000000007"), {}),
        ("t,ms\n2024-03-01 23:59:59,123\n2024-03-02 00:00:00,7\n", {"time": ("t", "ms")}),
    ):
        assert read(content, **options).times.tolist() == pytest.approx(expected, abs=1e-6)
    with pytest.raises(InputError, match="'61' in row 2 cannot be the minute"):
        read("Date,Hour,Minute,label\n2024-01-13,1,61,A\n")


@pytest.mark.parametrize(
    ("times", "layout", "duration"),
    [
        (["095959", "100001"], "%H%M%S", 2),
        (["095959.5", "100001.0"], "%H%M%S.%f", 1.5),
        (["240131", "240201"], "%y%m%d", 86_400),
        (["31012024", "01022024"], "%d%m%Y", 86_400),
        (["240131235959", "240201000001"], "%y%m%d%H%M%S", 2),
        ([*range(11_230, 11_260), 100_000], "%H%M%S", 36_000 - 4350),
    ],
)
def test_short_stamps_may_be_numbers(read, times, layout, duration):
    with pytest.raises(InputError, match=f"date or a number.*'{layout}'"):
        read(with_times(*times))
    assert read(with_times(*times), time_format=layout).duration == duration
    assert not read(with_times(*times), decimal=".").dated


def test_one_bad_stamp_does_not_turn_the_others_into_numbers(read):
    with pytest.raises(InputError, match="row 4"):
        read(with_times("20240228120000", "20240229120000", "20240230120000"))


def test_two_digit_years_ask_for_a_layout_that_then_fits(read):
    content = "Date,Time,EventId\n081109,235959,E1\n081110,000001,E2\n"
    with pytest.raises(InputError, match="pass time_format='%y%m%d %H%M%S' or"):
        read(content)
    assert read(content, time_format="%y%m%d %H%M%S").duration == 2


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0], [2, 0, 3, 1]])
@pytest.mark.parametrize("options", [{}, {"time_format": "%b %d %H:%M:%S"}])
def test_dates_without_a_year_pass_new_year_and_a_leap_day(read, order, options):
    times = np.array(["Dec 31 23:59:59", "Jan  1 00:00:01", "Feb 29 00:00:00", "Mar  1 00:00:00"])
    events = read(with_times(*times[order]), **options)
    assert np.diff(events.times).tolist() == [2, 59 * 86_400 - 1, 86_400]
    assert "no year" in events.notes[-1]


def test_years_are_counted_from_the_order_of_rows(read):
    dates = pd.date_range("2021-02-20", "2023-06-01", freq="173h")
    content = [f"{date:%b,%d,%H:%M:%S},A" for date in dates]
    events = read("\n".join(["Month,Date,Time,Event", *content]))
    assert set(np.diff(events.times)) == {173 * 3600}
    with pytest.raises(InputError, match=r"no year.*not in order"):
        read("\n".join(["Month,Date,Time,Event", *sorted(content)]))


@pytest.mark.parametrize(("unit", "scale"), [("s", 1), ("ms", 10**3), ("us", 10**6), ("ns", 10**9)])
def test_epoch_numbers_become_dates(read, unit, scale):
    numbers = [int(second) * scale for second in seconds(*DATES)]
    assert f"unit={unit!r}" in read(with_times(*numbers)).notes[-1]
    expected = read(with_times(*(date + "Z" for date in DATES)), start="2023-12-29")
    for events in (
        read(with_times(*numbers), unit=unit, start="2023-12-29"),
        jgem.from_lists({"A": numbers}, unit=unit, start=int(seconds("2023-12-29")[0]) * scale),
    ):
        assert (events.dated, events.zoned, events.duration) == (True, True, expected.duration)
        assert events.times.tolist() == seconds(*DATES)


def test_serial_dates_become_dates(read):
    events = read(with_times(45_292.5, 45_293.0000115741), unit="excel")
    assert events.times.tolist() == seconds("2024-01-01T12:00", "2024-01-02T00:00:01")


def test_local_times_give_true_elapsed_time(read):
    spring = ["2024-03-31 01:30", "2024-03-31 03:30"]
    events = read(with_times(*spring), timezone="Europe/Berlin", end="2024-03-31 04:00")
    assert events.times.tolist() == seconds("2024-03-31T00:30", "2024-03-31T01:30")
    assert (events.zoned, events.duration) == (True, 5400)
    assert jgem.from_arrays(spring, [*"AA"], timezone="-05:00").duration == 7200


@pytest.mark.parametrize("step", [1, -1])
def test_the_order_of_rows_settles_the_repeated_hour(read, step):
    true = pd.date_range("2024-10-26 22:00", periods=20, freq="25min", tz="UTC")
    local = true.tz_convert("Europe/Berlin").tz_localize(None)[::step]
    events = read(with_times(*local), timezone="Europe/Berlin")
    assert events.times.tolist() == [date.timestamp() for date in true]


@pytest.mark.parametrize(
    ("time", "message"),
    [("2024-03-31 02:30", "does not exist"), ("2024-10-27 02:30", "occurs twice")],
)
def test_a_local_time_that_is_no_single_instant_is_named(read, time, message):
    content = with_times("2024-01-01 00:00", time, "2024-12-01 00:00")
    with pytest.raises(InputError, match=f"row 3 {message}.*drop_missing"):
        read(content, timezone="Europe/Berlin")
    assert len(read(content, timezone="Europe/Berlin", drop_missing=True)) == 2


@pytest.mark.parametrize(
    ("time", "options", "message"),
    [
        ("1700000000000", {"unit": "s"}, "outside the years"),
        ("5", {"unit": "fortnights"}, "unit= must be one of"),
        ("2024-01-13", {"unit": "s"}, "plain numbers"),
        ("5", {"timezone": "UTC"}, "pass unit="),
        ("2024-01-13", {"timezone": "Mars/Olympus"}, "not a time zone"),
        ("Jan 13 10:00", {"timezone": "UTC"}, "needs the year"),
    ],
)
def test_a_unit_or_a_zone_that_does_not_fit_is_refused(read, time, options, message):
    with pytest.raises(InputError, match=message):
        read(with_times(time), **options)
