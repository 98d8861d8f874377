"""The recent part of a log that arrives in batches, and how each batch continues it.

Each batch has a timeline of its own, so the backlog holds times in the user's unit, and is laid
on ticks anew together with the next batch.
"""

import dataclasses
import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._errors import InputError
from jgem._events.clock import find_clock
from jgem._events.events import Covariates, Events, Label, never, split_origins
from jgem._events.gaps import blanked
from jgem._events.names import listed, sorted_names
from jgem._events.split import end_times
from jgem._events.timeline import SUBDIVISIONS, WIDE
from jgem._events.topology import with_links
from jgem._pytree import Array, pytree, static
from jgem._status import Status

UNNUMBERED = -1
_ROUNDINGS = 8  # last bits by which two float64 forms of one time may differ


@pytree
class Rows:
    """Some events, in no order.

    Attributes:
        times: When each occurred, in the user's unit.
        codes: Its label's place among the model's.
        places: Its sequence's place among the backlog's.
        marks: Its mark, or 0 if the log has none.
        endings: When it ended, NaN if it has not, or its own time if the log does not say.
        numbers: How many events were taken in before it.
        roots: The number of its root cause.
    """

    times: Float[Array, "row"]
    codes: Int[Array, "row"]
    places: Int[Array, "row"]
    marks: Float[Array, "row"]
    endings: Float[Array, "row"]
    numbers: Int[Array, "row"]
    roots: Int[Array, "row"]

    def __getitem__(self, chosen: Any) -> "Rows":
        return Rows(*(field[chosen] for field in vars(self).values()))

    def followed_by(self, other: "Rows") -> "Rows":
        """These rows, and then some others."""
        return Rows(*map(np.append, vars(self).values(), vars(other).values()))


@pytree
class Backlog:
    """What is kept of the batches so far.

    Attributes:
        rows: The events that are kept.
        beginnings: When each sequence began, or NaN if it is only known by name.
        reached: The time up to which each has been scored, or NaN likewise.
        topology: The pairs of sequences that are linked.
        count: The events taken in so far.
        resolution: The step of the recording clock, or the tick if time is continuous.
        step: The ticks in that step, or 0 if time is continuous.
        sequences: The sequences' sorted names.
        kind: Words for what every batch must agree in.
    """

    rows: Rows
    beginnings: Float[Array, "stream"]
    reached: Float[Array, "stream"]
    topology: Int[Array, "link 2"] | None
    count: Int[Array, ""]
    resolution: Float[Array, ""]
    step: Int[Array, ""]
    sequences: tuple[Label, ...] = static(default=())
    kind: tuple[str, ...] = static(default=())

    @staticmethod
    def empty() -> "Backlog":
        """The backlog before any batch."""
        reals, whole = np.zeros(0), np.zeros(0, np.int64)
        rows = Rows(reals, whole, whole, reals, reals, whole, whole)
        return Backlog(rows, reals, reals, None, np.int64(0), np.float64(0), np.int64(0))

    def check(self, labels: int) -> None:
        """Raise `ValueError` unless some batches could have left this backlog."""
        rows, count = self.rows, len(self.sequences)
        links = np.zeros(0) if self.topology is None else self.topology
        bounds = (
            (rows.codes, labels),
            (rows.places, count),
            (links, count),
            (self.step, WIDE),
            (rows.numbers, self.count),
            (rows.roots, self.count),
        )
        finite = rows.times, rows.marks, self.resolution
        if (
            self.reached.size != count
            or self.sequences != sorted_names(self.sequences)
            or any(((values < 0) | (values >= stop)).any() for values, stop in bounds)
            or not all(np.isfinite(values).all() for values in finite)
            or np.isinf([self.beginnings, self.reached]).any()
            or np.isnan(self.reached[rows.places]).any()
            or (count and self.resolution <= 0)
        ):
            raise ValueError("the monitor's history is not one that a log could leave")

    def renamed(self, names: tuple[Label, ...]) -> "Backlog":
        """The same backlog among more sequences, or fewer, in their order."""
        if names == self.sequences:
            return self
        moved = places_among(names, self.sequences)
        clocks = np.full((2, len(names) + 1), np.nan)
        clocks[:, moved] = self.beginnings, self.reached
        rows = dataclasses.replace(self.rows, places=moved[self.rows.places])
        links = None if self.topology is None else moved[self.topology]
        return dataclasses.replace(
            self,
            rows=rows[rows.places >= 0],
            beginnings=clocks[0, :-1],
            reached=clocks[1, :-1],
            topology=None if links is None else links[(links >= 0).all(axis=1)],
            sequences=names,
        )


class Joined(NamedTuple):
    """A backlog with one more batch."""

    backlog: Backlog  # whose rows are those of `events`
    events: Events  # observed on the time that the batch adds
    fresh: Int[np.ndarray, "fresh"]  # the positions of the events that it adds
    scored: Bool[np.ndarray, "fresh"]
    new_labels: dict[Label, int]
    late: int


def places_among(names: tuple[Label, ...], sought: tuple[Label, ...]) -> Int[np.ndarray, "sought"]:
    """Each name's place, or -1."""
    known = {str(name): place for place, name in enumerate(names)}
    return np.array([known.get(str(name), -1) for name in sought], np.int64)


def join(backlog: Backlog, batch: Events, labels: tuple[Label, ...], until: float | None) -> Joined:
    """Continue a backlog with a batch, and perhaps with silence up to some time."""
    backlog = _prepared(backlog, batch)
    at, own = places_among(backlog.sequences, batch.sequence_names), batch.sequence_codes
    times, origins, tick = batch.times, batch.origins, float(batch.tick)
    slack = _noise(origins, end_times(batch)) + 0.75 * tick
    firsts = np.full(at.size, np.inf)
    np.minimum.at(firsts, own, times)
    # A reader that is given no start takes an event for it, but the watch did not pause till then.
    carries_on = np.minimum(abs(origins - firsts), abs(origins - firsts.min())) <= slack
    carries_on &= batch.leads == 0

    rows = Rows(
        times,
        places_among(labels, batch.labels)[batch.codes],
        at[own],
        np.zeros(len(batch)) if batch.marks is None else batch.marks,
        times if batch.until is None else batch.until,
        *np.full((2, len(batch)), UNNUMBERED),
    )
    reached, has_run = backlog.reached[at], (backlog.reached > backlog.beginnings + slack)[at]
    early, tied = times < reached[own] - slack, abs(times - reached[own]) <= slack
    # A batch may begin within the last one's final step, or it may repeat that step as history.
    doubtful = tied & ~(carries_on & has_run & (firsts >= reached - slack))[own]
    seen = early | _repeated(backlog, rows, doubtful, slack)
    scored = np.where(tied, has_run[own], batch.scored | (carries_on & ~np.isnan(reached))[own])
    unknown = Counter(batch.codes[(rows.codes < 0) & ~seen].tolist())
    taken = ~seen & (rows.codes >= 0)

    backlog, starts, ends, pauses = _advanced(backlog, batch, at, carries_on, until)
    rows = _ended(backlog.rows, rows[seen], slack).followed_by(rows[taken])
    backlog, events, order = _laid_out(backlog, rows, batch, labels, starts, ends)
    events = _with_extras(events, backlog, batch, at, pauses)
    rows = backlog.rows
    fresh = np.flatnonzero(rows.numbers == UNNUMBERED)
    rows.numbers[fresh] = rows.roots[fresh] = backlog.count + np.arange(fresh.size)
    return Joined(
        dataclasses.replace(backlog, count=backlog.count + fresh.size),
        events,
        fresh,
        scored[taken][order[fresh] - (order.size - fresh.size)],
        {batch.labels[code]: size for code, size in unknown.most_common()},
        int(np.count_nonzero(early & (batch.scored | carries_on[own]))),
    )


def silence(backlog: Backlog, labels: tuple[Label, ...]) -> Events:
    """A batch like the others, which adds no event and no time."""
    none = dataclasses.replace(backlog, rows=backlog.rows[:0])
    times = np.where(np.isnan(backlog.reached), np.nanmax(backlog.reached), backlog.reached)
    return _on_ticks(none, labels, times, times)[0]


def _kind_of(batch: Events) -> tuple[str, ...]:
    words = {
        "numbers as times": not batch.dated,
        "dates without a zone": batch.dated and not batch.zoned,
        "dates with a zone": batch.zoned,
        "named sequences": bool(batch.sequences),
        "marks": batch.marks is not None,
        "durations": batch.spans is not None,
    }
    return tuple(word for word, holds in words.items() if holds)


def _prepared(backlog: Backlog, batch: Events) -> Backlog:
    """The backlog with a place for the batch's sequences, and with its topology, if it has one."""
    kind = _kind_of(batch)
    differences = set(kind) ^ set(backlog.kind)
    if backlog.kind and differences - ({"marks", "durations"} if not len(batch) else set()):
        raise InputError(
            f"this batch has {', '.join(kind)}, but the earlier ones had "
            f"{', '.join(backlog.kind)}: read them all with the same options"
        )
    backlog = backlog.renamed(sorted_names((*backlog.sequences, *batch.sequence_names)))
    links = backlog.topology
    if batch.topology is not None:
        links = places_among(backlog.sequences, batch.sequence_names)[batch.topology]
    return dataclasses.replace(backlog, topology=links, kind=backlog.kind or kind)


def _repeated(backlog: Backlog, rows: Rows, doubtful: np.ndarray, slack: float) -> np.ndarray:
    """Which of some events in their sequences' last step have been taken in already."""
    old = backlog.rows[backlog.rows.times >= backlog.reached[backlog.rows.places] - slack]
    left, repeated = Counter(zip(old.places, old.codes, strict=True)), doubtful.copy()
    for row in np.flatnonzero(doubtful & (rows.codes >= 0)):
        left[key := (rows.places[row], rows.codes[row])] -= 1
        repeated[row] = left[key] >= 0
    return repeated


def _ended(kept: Rows, again: Rows, slack: float) -> Rows:
    """The kept events, with the ends of those that had none and have now been given again."""
    endings = kept.endings.copy()
    if (waiting := np.flatnonzero(np.isnan(endings))).size:
        again = again[np.argsort(again.times, kind="stable")]
    for row in waiting:
        near = again[slice(*np.searchsorted(again.times, kept.times[row] + [-slack, slack]))]
        same = near.endings[(near.places == kept.places[row]) & (near.codes == kept.codes[row])]
        endings[row] = same.max() if same.size else np.nan
    return dataclasses.replace(kept, endings=endings)


def _advanced(
    backlog: Backlog, batch: Events, at: np.ndarray, carries_on: np.ndarray, until: float | None
) -> tuple[Backlog, np.ndarray, np.ndarray, np.ndarray]:
    """Move the sequences on. Also: each one's new window, and when it ceases to be watched."""
    has_begun = (batch.ends > batch.starts) | np.isin(np.arange(at.size), batch.sequence_codes)
    lo, hi = (np.where(has_begun, bound, np.nan) for bound in (batch.origins, end_times(batch)))
    starts, ends, beginnings = (
        field.copy() for field in (backlog.reached, backlog.reached, backlog.beginnings)
    )
    is_new = np.isnan(starts[at])
    beginnings[at[is_new]] = (lo - batch.leads * float(batch.tick))[is_new]
    starts[at] = np.where(carries_on & ~is_new, starts[at], np.fmax(starts[at], lo))
    ends[at] = np.fmax(ends[at], hi)
    latest, pauses = (
        np.fmax.reduce(ends, initial=end_times(batch).min()),
        np.full(ends.size, np.inf),
    )
    if until is not None:
        ends = np.maximum(ends, until)
    if backlog.topology is not None:
        # Linked sequences move on together, or each would hold back its neighbours' history.
        told = at[~carries_on & ~np.isnan(ends[at])]
        pauses[told] = ends[told]
        ends = np.maximum(ends, np.fmax.reduce(ends, initial=latest))
    backlog = dataclasses.replace(backlog, beginnings=beginnings, reached=ends)
    starts, ends = (np.where(np.isnan(bound), latest, bound) for bound in (starts, ends))
    return backlog, starts, ends, pauses


def _noise(*times: np.ndarray) -> float:
    return _ROUNDINGS * float(np.spacing(max(abs(each).max(initial=0) for each in times)))


def _laid_out(
    backlog: Backlog,
    rows: Rows,
    batch: Events,
    labels: tuple[Label, ...],
    starts: np.ndarray,
    ends: np.ndarray,
) -> tuple[Backlog, Events, np.ndarray]:
    """Choose a clock that suits both old and new rows, and sort them as `Events` are sorted."""
    anchors = _anchors(rows, starts)
    earliest = np.minimum(anchors, starts)
    span = float((ends - (earliest if backlog.topology is None else earliest.min())).sum()) or 1.0
    elapsed, noise = rows.times - anchors[rows.places], _noise(rows.times, starts)
    known = (float(batch.tick) * batch.grain, batch.step), (backlog.resolution, backlog.step)
    for unit, step in sorted(known, key=lambda clock: (not clock[1], round(clock[0], 15))):
        has_room = span * max(step, 1) < WIDE * unit
        if has_room and (abs(elapsed - np.rint(elapsed / unit) * unit) <= noise).all():
            break
    else:
        order = np.lexsort((rows.times, rows.places))
        unit = find_clock(rows.times[order], elapsed[order]) if order.size else 0.0
        step = max((parts for parts in SUBDIVISIONS if span * parts < WIDE * unit), default=0)
        unit = unit if step else 2.0 ** math.frexp(4 * span / WIDE)[1]
    backlog = dataclasses.replace(
        backlog, rows=rows, resolution=np.float64(unit), step=np.int64(step)
    )
    events, order = _on_ticks(backlog, labels, starts, ends)
    return dataclasses.replace(backlog, rows=rows[order]), events, order


def _anchors(rows: Rows, starts: np.ndarray) -> Float[np.ndarray, "sequence"]:
    """A time on each sequence's clock: that of its first event, if it has any."""
    firsts = np.full(starts.size, np.inf)
    np.minimum.at(firsts, rows.places, rows.times)
    return np.where(np.isinf(firsts), starts, firsts)


def _on_ticks(
    backlog: Backlog, labels: tuple[Label, ...], starts: np.ndarray, ends: np.ndarray
) -> tuple[Events, np.ndarray]:
    """A backlog's rows as events in some windows, and the row that each event is."""
    rows, kind, grain = backlog.rows, backlog.kind, max(int(backlog.step), 1)
    anchors, tick = _anchors(rows, starts), backlog.resolution / grain

    def count(lengths: np.ndarray, unit: float = tick) -> np.ndarray:
        return np.rint(np.nan_to_num(lengths) / unit).astype(np.int64)

    ticks = count(rows.times - anchors[rows.places], backlog.resolution) * grain
    low, high = count(starts - anchors), count(ends - anchors)
    np.maximum.at(high, rows.places, ticks)
    shifts = np.cumsum(high - np.minimum(low, -1)) - high
    lasting = np.where(np.isnan(rows.endings), np.inf, rows.endings - rows.times)
    forever = never(np.dtype(np.int64))
    spans = np.minimum(count(np.minimum(lasting, 1.5 * forever * tick)), forever)
    events = Events(
        ticks=ticks + shifts[rows.places],
        codes=rows.codes.astype(np.int32),
        starts=low + shifts,
        ends=high + shifts,
        leads=count(starts - backlog.beginnings),
        origin_parts=split_origins(anchors + low * tick),
        tick=tick,
        step=backlog.step,
        status=np.int32(Status.OK),
        labels=labels,
        sequences=backlog.sequences if "named sequences" in kind else (),
        dated="numbers as times" not in kind,
        zoned="dates with a zone" in kind,
        wide=True,
        marks=rows.marks if "marks" in kind else None,
        spans=spans if "durations" in kind else None,
    )
    order = np.lexsort((rows.marks, spans, events.codes, events.ticks))
    return events.selected(order), order


def _with_extras(
    events: Events, backlog: Backlog, batch: Events, at: np.ndarray, pauses: np.ndarray
) -> Events:
    """Carry the batch's gaps and covariates over to the joint timeline, and set the topology."""
    floors, origins, tick = events.floors, events.origins, float(events.tick)

    def placed(times: np.ndarray, places: np.ndarray) -> np.ndarray:
        ticks = events.starts[places] + np.rint((times - origins[places]) / tick)
        return np.clip(ticks, floors[places], events.ends[places]).astype(np.int64)

    def moved(ticks: np.ndarray, owners: np.ndarray) -> np.ndarray:
        elapsed = (ticks - batch.starts[owners]) * float(batch.tick)
        return placed(batch.origins[owners] + elapsed, at[owners])

    gaps = np.zeros((2, 0), np.int64) if batch.gaps is None else batch.gaps.T
    lo, hi = moved(gaps, np.searchsorted(batch.ends, gaps[1]))
    lo, hi = np.append(lo, placed(pauses, np.arange(pauses.size))), np.append(hi, events.ends)
    laid = blanked(events, lo, hi) if (lo < hi).any() else events
    if (known := batch.covariates) is not None:
        absent = np.setdiff1d(np.arange(floors.size), at)
        if lacking := [backlog.sequences[q] for q in absent if laid.ends[q] > laid.starts[q]]:
            raise InputError(f"this batch has no covariates for the sequences {listed(lacking)}")
        owners = np.searchsorted(batch.ends, np.asarray(known.ticks), side="right")
        ticks = moved(known.ticks, owners)
        ticks = np.where(np.diff(owners, prepend=-1) != 0, floors[at[owners]], ticks)
        inside = ticks < events.ends[at[owners]]
        ticks = np.append(ticks[inside], floors[absent])
        values = np.pad(known.values[inside], ((0, absent.size), (0, 0)))
        # Of the rows that fall on one tick, the last holds.
        ticks, rows = np.unique(ticks[::-1], return_index=True)
        known = Covariates(ticks, values[::-1][rows], known.names, known.categories)
        laid = dataclasses.replace(laid, covariates=known)
    return laid if backlog.topology is None else with_links(laid, backlog.topology.astype(np.int32))
