"""Check a table of covariates, and lay it on a log's timeline."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jgem._errors import InputError
from jgem._events.events import Covariates, Events
from jgem._events.gaps import ranges
from jgem._events.names import listed
from jgem._events.split import end_times
from jgem._limits import MAX_COVARIATES, MAX_EVENTS

_LEAST_SAMPLES = 8  # fewer rows are a list of changes, whose last may hold for any time
_OVERDUE = 3.0  # times the longest wait between two rows
_SLACK = 1e-3  # of a sequence's length


class Column(NamedTuple):
    """One covariate's rows: numbers, or places in `categories`."""

    values: Float[np.ndarray, "row"]
    categories: tuple[str, ...] = ()


def with_columns(
    events: Events,
    columns: Mapping[str, Column],
    times: Float[np.ndarray, "row"] | None,
    sequences: Int[np.ndarray, "row"] | None,
    row: Callable[[int], str],
) -> Events:
    """Add covariates. Without `sequences` each row holds for all, and without `times` for ever."""
    count = events.ends.size
    size = len(next(iter(columns.values())).values)
    moments = np.full(size, -np.inf) if times is None else times
    keys = (moments,) if sequences is None else (moments, sequences)
    order = np.lexsort(keys)
    values = np.stack([column.values[order] for column in columns.values()], axis=1)
    repeats = np.logical_and.reduce([key[order][1:] == key[order][:-1] for key in keys])
    for at in np.flatnonzero(repeats & (values[1:] != values[:-1]).any(axis=1)):
        raise InputError(
            f"{row(int(order[at]))} and {row(int(order[at + 1]))} of the covariates give different "
            "values for one time and sequence"
        )
    moments = moments[order]
    if sequences is None:
        first, stop = np.zeros(count, int), np.full(count, size)
    else:
        first = np.searchsorted(sequences[order], np.arange(count))
        stop = np.append(first[1:], size)
    if lacking := [events.sequence_names[at] for at in np.flatnonzero(first == stop)]:
        raise InputError(f"the covariates have no row for the sequences {listed(lacking)}")
    if times is not None:
        _check_cover(events, moments, first, stop, lambda at: row(int(order[at])))
    if sequences is None:
        first = np.maximum(np.searchsorted(moments, events.origins, "right") - 1, 0)
        stop = np.maximum(np.searchsorted(moments, end_times(events)), first + 1)
    if (stop - first).sum() > MAX_EVENTS:
        raise InputError(f"the covariates change more often than the limit of {MAX_EVENTS:,}")

    rows, owners = ranges(first, stop)
    floors, starts, ends = (field[owners] for field in (events.floors, events.starts, events.ends))
    ticks = starts + np.rint((moments[rows] - events.origins[owners]) / float(events.tick))
    ticks = np.where(rows == first[owners], floors, np.clip(ticks, floors, ends))
    ticks, rows = ticks[ticks < ends].astype(events.ticks.dtype), rows[ticks < ends]
    latest = np.diff(ticks, append=-1) != 0
    categories = tuple(column.categories for column in columns.values())
    new = Covariates(ticks[latest], values[rows[latest]], tuple(columns), categories)
    known = new if events.covariates is None else _joined(events.covariates, new)
    if len(known.names) > MAX_COVARIATES:
        raise InputError(f"there are more covariates than the limit of {MAX_COVARIATES}")
    return dataclasses.replace(events, covariates=known)


def _check_cover(
    events: Events, times: np.ndarray, first: np.ndarray, stop: np.ndarray, row: Callable
) -> None:
    """Refuse covariates that begin late or, if they are samples, that stop early."""
    waits = np.append(np.diff(times), 0)
    waits[stop - 1] = 0
    distinct, places = np.unique(first, return_inverse=True)
    longest = np.maximum.reduceat(waits, distinct)[places]
    lo, hi, owners = events.stretches
    lasts = np.array(events.starts)
    np.maximum.at(lasts, owners[lo < hi], hi[lo < hi])
    starts, sampled = events.origins, stop - first >= _LEAST_SAMPLES
    ends = starts + (lasts - events.starts) * float(events.tick)
    slack = np.maximum(_OVERDUE * longest * sampled, _SLACK * (ends - starts))
    late, early = times[first] - starts > slack, sampled & (ends - times[stop - 1] > slack)
    for at in np.flatnonzero((late | early) & (ends > starts)):
        place, word, bound = (
            (first[at], "begin", f"from {starts[at]:.15g}")
            if late[at]
            else (stop[at] - 1, "stop", f"until {ends[at]:.15g}")
        )
        who = f"sequence {events.sequence_names[at]!r}" if events.ends.size > 1 else "the log"
        raise InputError(
            f"the covariates {word} at {times[place]:.15g}, in {row(int(place))}, but {who} is "
            f"observed {bound}: add a row there, or cut the log with observed= or jgem.between"
        )


def _joined(old: Covariates, new: Covariates) -> Covariates:
    if again := sorted({*old.names} & {*new.names}):
        raise InputError(f"the events have the covariates {listed(again)} already")
    ticks = np.union1d(old.ticks, new.ticks)
    parts = [one.values[np.searchsorted(one.ticks, ticks, "right") - 1] for one in (old, new)]
    return Covariates(
        ticks, np.hstack(parts), old.names + new.names, old.categories + new.categories
    )
