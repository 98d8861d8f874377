"""Logs whose labels only look related, with or without one true edge on top.

`KINDS[name](seed, planted)` draws a `Case`. The planted edge is always A -> B. Where the
confounding has an order, B comes before A, so that it cannot pass for the planted edge.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

import jgem
from benchmarks.thinning import (
    Case,
    Effect,
    Rate,
    Trains,
    as_rows,
    as_sequence_rows,
    draw_train,
    draw_trains,
    driven,
    spike_case,
)

MINUTE, HOUR, DAY = 60, 3600, 86_400
FORTNIGHT = 14 * DAY
POLL = 5 * MINUTE
FIRST_DAY = np.datetime64("2024-03-01T00:00:00")  # a Friday
ALARMS = "ABCDE"
ALARM_RATE = 1360 / FORTNIGHT  # of each label

ALARM_EFFECT = Effect(0, MINUTE, 4)
SPIKE_EFFECT = Effect(0, 0.01, 2)
# Coarse stamps show only a window of several steps, and sparse devices only a long one.
POLLED_EFFECT = Effect(0, 3 * POLL, 3)
MINUTE_CLOCK_EFFECT = Effect(0, 5 * MINUTE, 3)
PLACE_EFFECT = Effect(0, 0.01, 3)
DEVICE_EFFECT = Effect(0, 10 * MINUTE, 4)

Random = np.random.Generator


def independent(rng: Random, effect: Effect | None) -> Case:
    """The control: five steady labels, with nothing in common."""
    return _dated(*as_rows(_steady_alarms(rng, effect)), effect)


def outage(rng: Random, effect: Effect | None) -> Case:
    """Nothing is recorded for six hours."""
    times, labels = as_rows(_steady_alarms(rng, effect))
    began = rng.uniform(2 * DAY, 12 * DAY)
    recorded = (times < began) | (times > began + 6 * HOUR)
    return _dated(times[recorded], labels[recorded], effect)


def two_exports(rng: Random, effect: Effect | None) -> Case:
    """Two weeks of recording, a year apart, in one file."""
    weeks = [as_rows(_steady_alarms(rng, effect, 7 * DAY)) for _ in range(2)]
    times = np.concatenate([weeks[0][0], weeks[1][0] + 365 * DAY])
    return _dated(times, np.concatenate([labels for _, labels in weeks]), effect)


def stray_date(rng: Random, effect: Effect | None, year: int) -> Case:
    """One more row, dated New Year's Day of a distant year. The reader may refuse it."""
    times, labels = as_rows(_steady_alarms(rng, effect))
    stray = (np.datetime64(f"{year}-01-01T00:00:00") - FIRST_DAY).astype(float)
    return _dated(np.append(times, stray), np.append(labels, rng.choice(labels)), effect)


def polled_off_clock(rng: Random, effect: Effect | None) -> Case:
    """Each row has the time of the next poll, but for one that is 17 s late."""
    polls, labels = _polled(rng, effect)
    times = polls * POLL
    times[rng.integers(times.size)] += 17
    return _dated(times, labels, effect)


def polled_late_batches(rng: Random, effect: Effect | None) -> Case:
    """The rows of each poll are stamped together, 0, 1 or 2 s late."""
    polls, labels = _polled(rng, effect)
    delays = rng.integers(3, size=polls.max() + 1)
    return _dated(polls * POLL + delays[polls], labels, effect)


def polled_nudged(rng: Random, effect: Effect | None) -> Case:
    """The rows of each poll are written in a random order, 1 ms apart."""
    polls, labels = _polled(rng, effect)
    order = np.lexsort((rng.random(polls.size), polls))
    polls, labels = polls[order], labels[order]
    places = np.arange(polls.size) - polls.searchsorted(polls)
    stamps = FIRST_DAY + (polls * POLL * 1000 + places).astype("timedelta64[ms]")
    return Case(jgem.from_arrays(stamps, labels), effect)


def mixed_clocks(rng: Random, effect: Effect | None) -> Case:
    """A and B are stamped to the minute, and the rest to the second."""
    times, labels = as_rows(_steady_alarms(rng, effect))
    coarse = np.isin(labels, ["A", "B"])
    return _dated(np.where(coarse, times // MINUTE * MINUTE, times), labels, effect)


def summer_time(rng: Random, effect: Effect | None) -> Case:
    """A busy week in local time, whose clocks go from 02:00 to 03:00 on 31 March."""
    rates = dict.fromkeys(ALARMS, Rate(1 / 120))
    times, labels = as_rows(draw_trains(rng, rates, 7 * DAY, effect))
    times += 27 * DAY + HOUR
    return _dated(times + HOUR * (times >= 30 * DAY + 2 * HOUR), labels, effect)


def device_levels(rng: Random, effect: Effect | None) -> Case:
    """Forty devices, each with a log-normal level that all its labels share."""
    levels = rng.lognormal(0, 0.8, 40)
    levels *= 3070 / FORTNIGHT / levels.sum()
    devices = [
        draw_trains(rng, dict.fromkeys(ALARMS, Rate(level)), FORTNIGHT, effect) for level in levels
    ]
    times, labels, numbers = as_sequence_rows(devices)
    return Case(jgem.from_arrays(_dates(times), labels, numbers), effect)


def office_hours(rng: Random, effect: Effect | None, dated: bool) -> Case:
    """Events come only from nine to five on weekdays, for 26 days."""

    def is_open(times: np.ndarray) -> np.ndarray:
        hours, weekdays = times % DAY / HOUR, (times // DAY + 4) % 7
        return (hours >= 9) & (hours < 17) & (weekdays < 5)

    rates = dict.fromkeys(ALARMS, Rate(1 / 272, is_open))
    times, labels = as_rows(draw_trains(rng, rates, 26 * DAY, effect))
    stamps = _dates(times) if dated else _dates(times).astype(np.int64)
    return Case(jgem.from_arrays(stamps, labels), effect)


def daily_rhythm(rng: Random, effect: Effect | None) -> Case:
    """Ten labels whose daily peak is five times the trough: 50,000 events over 60 days."""
    rate = Rate(5000 * 5 / 3 / (60 * DAY), lambda times: 0.6 + 0.4 * np.sin(math.tau * times / DAY))
    trains = draw_trains(rng, dict.fromkeys("ABCDEFGHIJ", rate), 60 * DAY, effect)
    return _dated(*as_rows(trains), effect)


def late_start(rng: Random, effect: Effect | None) -> Case:
    """A and B are first logged after seven days."""
    rates = dict.fromkeys(ALARMS, Rate(ALARM_RATE))
    rates["A"] = rates["B"] = Rate(ALARM_RATE, lambda times: times > 7 * DAY)
    return _dated(*as_rows(draw_trains(rng, rates, FORTNIGHT, effect)), effect)


def giving_way(rng: Random, effect: Effect | None) -> Case:
    """B gives way to A after seven days.

    Labels that never meet can show no edge, so with a planted one they overlap for four days.
    """
    margin = 2 * DAY if effect else 0
    rates = dict.fromkeys(ALARMS, Rate(ALARM_RATE))
    rates["A"] = Rate(ALARM_RATE, lambda times: times > 7 * DAY - margin)
    rates["B"] = Rate(ALARM_RATE, lambda times: times < 7 * DAY + margin)
    return _dated(*as_rows(draw_trains(rng, rates, FORTNIGHT, effect)), effect)


def cron(rng: Random, effect: Effect | None, jitter: float) -> Case:
    """B runs every five minutes, and A at 5 s past each hour, each up to `jitter` seconds late.

    The effect of a purely periodic parent cannot be told from the clock. So with a planted edge
    both jobs also run at random times, and A multiplies the rate of B's unscheduled runs.
    """
    schedules = {"A": np.arange(5, FORTNIGHT, HOUR), "B": np.arange(0, FORTNIGHT, 5 * MINUTE)}
    trains = {job: due + rng.uniform(0, jitter, due.size) for job, due in schedules.items()}
    if effect:
        unscheduled = Rate(ALARM_RATE)
        trains["A"] = np.sort(np.append(trains["A"], draw_train(rng, unscheduled, FORTNIGHT)))
        rate = driven(unscheduled, trains["A"], effect)
        trains["B"] = np.append(trains["B"], draw_train(rng, rate, FORTNIGHT))
    return _dated(*as_rows(trains), effect)


def rhythm(rng: Random, effect: Effect | None) -> Case:
    """Four neurons locked to an 8 Hz rhythm for 300 s, each at a phase of its own."""
    return spike_case(rng, _oscillating(rng, 8), 300, effect)


def common_input(rng: Random, effect: Effect | None) -> Case:
    """Three neurons at 5 Hz for 600 s. Each hidden event adds 40 Hz, which decays in 20 ms."""
    hidden, decay = draw_train(rng, Rate(2), 600), 0.02
    hidden = np.append(-1.0, hidden)
    # The drive just after each hidden event includes what is left of the earlier ones.
    drives = 40 * np.exp(np.logaddexp.accumulate(hidden / decay) - hidden / decay)
    peak = 5 + drives.max()

    def share(times: np.ndarray) -> np.ndarray:
        latest = hidden.searchsorted(times) - 1
        return (5 + drives[latest] * np.exp((hidden[latest] - times) / decay)) / peak

    return spike_case(rng, dict.fromkeys("ABC", Rate(peak, share)), 600, effect)


def slow_drift(rng: Random, effect: Effect | None) -> Case:
    """Three neurons near 5 Hz for 600 s, whose shared log rate drifts between knots 20 s apart."""
    knots = np.linspace(0, 600, 31)
    levels = rng.normal(0, 0.7, knots.size)
    rate = Rate(
        5 * math.exp(levels.max()),
        lambda times: np.exp(np.interp(times, knots, levels) - levels.max()),
    )
    return spike_case(rng, dict.fromkeys("ABC", rate), 600, effect)


def trial_onset(rng: Random, effect: Effect | None) -> Case:
    """Four neurons at 10 Hz in 200 trials of 1 s, each with a 100 Hz bump of deviation 5 ms."""

    def share(times: np.ndarray, latency: float) -> np.ndarray:
        return (10 + 100 * np.exp(-0.5 * ((times - latency) / 0.005) ** 2)) / 110

    latencies = {"D": 0.2, "C": 0.21, "B": 0.22, "A": 0.23}
    rates = {label: Rate(110, partial(share, latency=at)) for label, at in latencies.items()}
    return spike_case(rng, rates, 1, effect, trials=200)


def trial_rhythm(rng: Random, effect: Effect | None) -> Case:
    """Four neurons in 200 trials of 1 s, whose 4 Hz response is locked to the trial."""
    return spike_case(rng, _oscillating(rng, 4), 1, effect, trials=200)


def _steady_alarms(rng: Random, effect: Effect | None, duration: float = FORTNIGHT) -> Trains:
    return draw_trains(rng, dict.fromkeys(ALARMS, Rate(ALARM_RATE)), duration, effect)


def _polled(rng: Random, effect: Effect | None) -> tuple[np.ndarray, np.ndarray]:
    """The number of the poll that first sees each event, and the event's label."""
    times, labels = as_rows(_steady_alarms(rng, effect))
    return np.ceil(times / POLL).astype(np.int64), labels


def _oscillating(rng: Random, frequency: float) -> dict[str, Rate]:
    """Four rates that swing between 2 and 18 Hz, each at a random phase."""

    def share(times: np.ndarray, phase: float) -> np.ndarray:
        return (10 + 8 * np.cos(math.tau * (frequency * times - phase))) / 18

    return {label: Rate(18, partial(share, phase=rng.random())) for label in "ABCD"}


def _dates(seconds: np.ndarray) -> np.ndarray:
    return FIRST_DAY + np.floor(seconds).astype(np.int64).astype("timedelta64[s]")


def place_cells(rng: Random, effect: Effect | None) -> Case:
    """Eight cells with overlapping fields, on a track run at an uneven pace. Position is given."""
    duration, frames = 600, np.arange(0, 600, 1 / 30)
    paces = np.interp(frames, np.arange(duration), rng.uniform(0.3, 1.7, duration))
    places = 50 - 50 * np.cos(np.cumsum(paces) / 30 * 2 * np.pi / 12)

    def field(centre: float) -> Rate:
        def share(times: np.ndarray) -> np.ndarray:
            return 0.02 + 0.98 * np.exp(
                -(((np.interp(times, frames, places) - centre) / 8) ** 2) / 2
            )

        return Rate(15, share)

    rates = dict(zip("BACDEFGH", map(field, np.linspace(10, 90, 8)), strict=True))
    events = spike_case(rng, rates, duration, effect).events
    return Case(jgem.with_covariates(events, {"time": frames, "position": places}), effect)


def _dated(seconds: np.ndarray, labels: np.ndarray, effect: Effect | None) -> Case:
    """A log stamped to the second, with no window given, as a file would be read."""
    return Case(jgem.from_arrays(_dates(seconds), labels), effect)


def _kind(
    draw: Callable[..., Case], effect: Effect, **variant: float
) -> Callable[[int, bool], Case]:
    def generate(seed: int, planted: bool) -> Case:
        return draw(np.random.default_rng(seed), effect if planted else None, **variant)

    return generate


KINDS: dict[str, Callable[[int, bool], Case]] = {
    "independent": _kind(independent, ALARM_EFFECT),
    "outage": _kind(outage, ALARM_EFFECT),
    "two-exports": _kind(two_exports, ALARM_EFFECT),
    "stray-1970": _kind(stray_date, ALARM_EFFECT, year=1970),
    "stray-2042": _kind(stray_date, ALARM_EFFECT, year=2042),
    "stray-9999": _kind(stray_date, ALARM_EFFECT, year=9999),
    "polled-off-clock": _kind(polled_off_clock, POLLED_EFFECT),
    "polled-late-batches": _kind(polled_late_batches, POLLED_EFFECT),
    "polled-nudged": _kind(polled_nudged, POLLED_EFFECT),
    "mixed-clocks": _kind(mixed_clocks, MINUTE_CLOCK_EFFECT),
    "summer-time": _kind(summer_time, ALARM_EFFECT),
    "device-levels": _kind(device_levels, DEVICE_EFFECT),
    "office-hours-dates": _kind(office_hours, ALARM_EFFECT, dated=True),
    "office-hours-epoch": _kind(office_hours, ALARM_EFFECT, dated=False),
    "daily-rhythm": _kind(daily_rhythm, ALARM_EFFECT),
    "late-start": _kind(late_start, ALARM_EFFECT),
    "giving-way": _kind(giving_way, ALARM_EFFECT),
    "cron": _kind(cron, ALARM_EFFECT, jitter=0),
    "cron-jitter": _kind(cron, ALARM_EFFECT, jitter=10),
    "rhythm-8hz": _kind(rhythm, SPIKE_EFFECT),
    "common-input": _kind(common_input, SPIKE_EFFECT),
    "slow-drift": _kind(slow_drift, SPIKE_EFFECT),
    "trial-onset": _kind(trial_onset, SPIKE_EFFECT),
    "trial-4hz": _kind(trial_rhythm, SPIKE_EFFECT),
    "place-cells": _kind(place_cells, PLACE_EFFECT),
}
