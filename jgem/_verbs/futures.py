"""Continue many cases at once, by the first-reaction method.

Each round lays the open futures end to end as one log, takes each label's rate through a silence,
and inverts its integral. The earliest label fires. A case has few events and many changes of rate
between them, so this is much quicker than stepping from change to change.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._context.tables import Factors
from jgem._errors import InputError
from jgem._events.events import Events, never
from jgem._events.gaps import ranges
from jgem._events.split import take, with_window
from jgem._host import bucket, on_all_cores, pad
from jgem._model import RatePath
from jgem._progress import track
from jgem._rates.likelihood import rate_path

_AT_ONCE = 2048  # sequences in one log
_FIRST_LOOK = 64  # a future first looks ahead by this part of the horizon
_GROWTH = 3  # and then by so many times its silence


class Futures(NamedTuple):
    """How each future went. Times are in ticks from the end of its case's observed time."""

    waits: Int[np.ndarray, "future"]  # for the first event
    firsts: Int[np.ndarray, "future"]  # its label, or the number of labels if there is none
    lasts: Int[np.ndarray, "future"]  # the time of the last event
    ended: Bool[np.ndarray, "future"]
    ran_away: Bool[np.ndarray, "future"]


def continue_cases(
    random: np.random.Generator,
    model: Any,
    events: Events,
    cases: Int[np.ndarray, "future"],
    duration: float,
) -> Futures:
    """Draw a future of each of the sorted `cases`, given that it is open. Use full precision."""
    context, labels, count = model.context, len(model.labels), cases.size
    places, levels = context.places_of(events)[cases], np.zeros((labels, 1))
    if context.levels is not None:
        levels = context.levels
    places = np.where(places < 0, random.integers(levels.shape[1], size=count), places)
    bare = dataclasses.replace(context, levels=None, silences=None, sequences=())
    model = dataclasses.replace(model, structure=dataclasses.replace(model.structure, context=bare))
    events = dataclasses.replace(events.retyped(np.int64), gaps=None, sequences=())
    horizon = int(events.to_ticks(np.float64(duration)))
    room = never(events.ticks.dtype) // 2 // (horizon + int((events.ends - events.floors).max()))
    if not horizon or not room:
        raise InputError(f"a duration of {duration:g} does not suit these events' resolution=")

    stops = np.searchsorted(events.ticks, np.asarray(events.ends), "right")
    has_events = stops > np.append(0, stops[:-1])
    previous = np.where(has_events, pad(events.codes, len(events) + 1, 0)[stops - 1], labels)[cases]
    now, waits, lasts, sizes = np.zeros((4, count), np.int64)
    firsts, ended = np.full(count, labels), np.zeros(count, bool)
    drawn = np.zeros((3, 0), np.int64)  # the new events' futures, ticks and labels, sorted
    most = 2 * context.cases.largest

    def react(job: tuple[np.ndarray, np.ndarray, np.ndarray]) -> Int[np.ndarray, "2 future"]:
        futures, stops, chances = job
        # Futures that have not begun are alike within a case, and share one sequence.
        kinds = futures if now[futures].any() else cases[futures]
        _, heads, owners = np.unique(kinds, return_index=True, return_inverse=True)
        log = _silence(events, cases, drawn, futures[heads], now[futures[heads]], stops[heads])
        return _first_reactions(model, log, owners, chances)

    going, looks = np.arange(count), np.full(count, horizon)
    size = min(_AT_ONCE, room)
    while going.size:
        stops = np.minimum(now[going] + looks, horizon)
        cuts = np.arange(size, going.size, size)
        if not now[going].any():
            cuts = np.searchsorted(cases, np.arange(size, events.ends.size, size))
        jobs = [
            (
                own,
                ends,
                random.exponential(size=(labels, own.size)) / np.exp(levels[:, places[own]]),
            )
            for own, ends in zip(np.split(going, cuts), np.split(stops, cuts), strict=True)
        ]
        passed, codes = np.hstack(list(track(on_all_cores(react, jobs), len(jobs), "Simulating")))
        now[going] += passed
        fired, codes = going[codes < labels], codes[codes < labels]
        opens = sizes[fired] == 0
        waits[fired[opens]], firsts[fired[opens]] = now[fired[opens]], codes[opens]
        ended[fired] = random.random(fired.size) < context.cases.endings[codes, previous[fired]]
        previous[fired], lasts[fired], sizes[fired] = codes, now[fired], sizes[fired] + 1

        is_going = ~ended & (now < horizon) & (sizes < most)
        drawn = np.hstack([drawn, [fired, now[fired], codes]])
        drawn = drawn[:, is_going[drawn[0]]]
        drawn, going = drawn[:, np.argsort(drawn[0], kind="stable")], np.flatnonzero(is_going)
        looks = horizon // _FIRST_LOOK + 1 + _GROWTH * (now - lasts)[going]
    return Futures(waits, firsts, lasts, ended, ~ended & (sizes == most))


def _silence(
    events: Events,
    cases: Int[np.ndarray, "future"],
    drawn: Int[np.ndarray, "3 event"],
    futures: Int[np.ndarray, "chosen"],
    starts: Int[np.ndarray, "chosen"],
    stops: Int[np.ndarray, "chosen"],
) -> Events:
    """Some futures as one log, observed on `(starts, stops]`, with all their events as history."""
    log = take(events, cases[futures])
    log = with_window(log, log.ends + starts, log.ends + stops)
    rows, owners = ranges(*np.searchsorted(drawn[0], [futures, futures + 1]))
    ticks = (log.starts - starts)[owners] + drawn[1, rows]
    at = np.searchsorted(log.ticks, ticks)
    return dataclasses.replace(
        log, ticks=np.insert(log.ticks, at, ticks), codes=np.insert(log.codes, at, drawn[2, rows])
    )


def _first_reactions(
    model: Any,
    log: Events,
    owners: Int[np.ndarray, "future"],
    hazards: Float[np.ndarray, "label future"],
) -> Int[np.ndarray, "2 future"]:
    """The ticks until a label has spent its hazard, and that label; or the length, and none."""
    times = np.full((len(hazards) + 1, owners.size), np.inf)
    times[-1] = (log.ends - log.starts)[owners]
    for label, path in enumerate(_rate_paths(model, log)):
        rates = path.rates * float(log.tick)
        # No hazard outlasts the clip, and a huge term would round away those that follow it.
        expected = np.minimum(rates * (path.ends - path.starts), hazards[label].max() + 1)
        sums = np.append(0.0, np.cumsum(expected))
        first, stop = np.searchsorted(path.starts, [log.starts, log.ends])[:, owners]
        targets = sums[first] + hazards[label]
        pieces = np.searchsorted(sums, targets, "right") - 1
        fires = pieces < stop
        pieces = pieces[fires]
        begun = path.starts[pieces] - log.starts[owners[fires]]
        times[label, fires] = begun + (targets[fires] - sums[pieces]) / rates[pieces]
    passed = np.maximum(np.ceil(times.min(axis=0)), 1).astype(np.int64)
    return np.stack([passed, times.argmin(axis=0)])


def _rate_paths(model: Any, log: Events) -> Iterator[RatePath]:
    """As `model.rate_paths`, with fewer spare tables, which would take most of the time here."""
    timeline, rules = model.laid_out(log)
    for rule in map(rules.of_label, range(len(model.labels))):
        *tables, levels = rule.factors
        used = bucket(int(rule.factors.variables.any(axis=-1).sum()), 3, base=3)
        factors = Factors._make([*(field[:used] for field in tables), levels])
        yield rate_path(timeline, rule._replace(factors=factors))
