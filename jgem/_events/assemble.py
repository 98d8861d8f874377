"""Check columns of times and names, and make `Events` of them. Every reader ends here."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypedDict

import numpy as np

from jgem._errors import InputError
from jgem._events.events import Events, Label, never, split_origins
from jgem._events.gaps import blanked, with_silences_blanked
from jgem._events.names import MISSING, Coded, as_name, listed, recoded, sorted_names, used_names
from jgem._events.order import sort_rows, sort_ties
from jgem._events.timeline import Timeline, lay_out
from jgem._events.times import LARGEST, Times, as_fraction
from jgem._events.zones import from_epoch, in_zone
from jgem._limits import MAX_EVENTS, MAX_LABELS
from jgem._status import Status


class Source(NamedTuple):
    """Where the columns came from, for messages."""

    row: Callable[[int], str] = "row {}".format
    label_column: str | None = None
    notes: tuple[str, ...] = ()


class Details(NamedTuple):
    """The other columns that a row may have."""

    marks: np.ndarray | None = None
    until: Times | None = None


class Options(TypedDict, total=False):
    """What every constructor takes. `from_arrays` documents them."""

    start: Any
    end: Any
    observed: Any
    resolution: Any
    drop_missing: bool
    labels: Iterable[Label] | None
    timezone: Any
    unit: str | None


def check_size(events: int) -> None:
    """Refuse more events than the limit."""
    if events > MAX_EVENTS:
        raise InputError(f"there are more events than the limit of {MAX_EVENTS:,}")


def check_label_count(count: int, column: str | None) -> None:
    """Refuse more labels than the limit."""
    if count > MAX_LABELS:
        raise InputError(
            f"{f'column {column!r} has' if column else 'there are'} {count:,} distinct labels, "
            f"more than the limit of {MAX_LABELS:,}: labels name kinds of event, not single events"
        )


def assemble(
    times: Times,
    kinds: Coded,
    groups: Coded | None,
    source: Source,
    details: Details = Details(),  # noqa: B008
    *,
    start: Any = None,
    end: Any = None,
    observed: Any = None,
    resolution: Any = None,
    drop_missing: bool = False,
    labels: Iterable[Label] | None = None,
    timezone: Any = None,
    unit: str | None = None,
) -> Events:
    """Build events from each row's time, label (`kinds`) and sequence (`groups`)."""
    kinds = used_names(kinds)
    check_label_count(len(kinds.values), source.label_column)
    groups = None if groups is None else used_names(groups)

    def on_one_clock(times: Times) -> Times:
        times = times if unit is None else from_epoch(times, unit, source.row)
        return times if timezone is None else in_zone(times, timezone, source.row, drop_missing)

    times = on_one_clock(times)
    values, notes = times.values, [*source.notes, *times.notes]
    others = {} if details.marks is None else {"marks": details.marks}
    if details.until is not None:
        others["spans"] = _spans(times, on_one_clock(details.until), source)
    is_told = observed is not None or not any(map(_is_open, (start, end)))

    rows = None  # the row that each value came from, once they differ
    if complaint := _find_missing(values, kinds, groups, details.marks, source):
        message, empty = complaint
        if not drop_missing:
            raise InputError(f"{message}: pass drop_missing=True to drop such rows")
        notes.append(f"dropped: {message}")
        rows = np.flatnonzero(~empty)
        values, kinds = values[rows], used_names(kinds._replace(codes=kinds.codes[rows]))
        groups = groups and used_names(groups._replace(codes=groups.codes[rows]))
        others = {name: column[rows] for name, column in others.items()}
    if not values.size and (labels is None or not is_told):
        raise InputError("there are no events" + "".join(f"; {note}" for note in notes))
    if labels is not None:
        kinds = _widened(kinds, labels)

    if observed is not None and (start is not None or end is not None):
        raise InputError("observed= takes the place of start= and end=: give one or the other")
    names = _sequence_names(groups, start, end, observed)
    if groups is not None and len(names) > len(groups.values):
        notes.append(
            f"{len(names) - len(groups.values):,} sequences are observed but have no events"
        )
    sequence = None if groups is None else recoded(groups, names).codes
    sizes = np.array([values.size]) if sequence is None else np.bincount(sequence, None, len(names))
    times = times._replace(values=values)
    starts, ends = _bounds(start, "start", names, times), _bounds(end, "end", names, times)
    if ends is not None:
        _check_ends(times, ends, sequence, rows, source)

    if others:
        order = np.lexsort((values,) if sequence is None else (values, sequence))
        values, codes = values[order], kinds.codes[order]
        others = {name: column[order] for name, column in others.items()}
    else:
        values, codes = sort_rows(values, kinds.codes, sequence)
    if observed is not None:
        intervals = _intervals(observed, names, times)
        starts, ends = (np.array([own[at, at] for own in intervals]) for at in (0, -1))
        ends[sizes > 0] = np.maximum(ends[sizes > 0], values[np.cumsum(sizes)[sizes > 0] - 1])
    starts, ends = _windows(values, sizes, starts, ends, names, times)
    if resolution is not None:
        resolution = float(as_fraction(resolution, "resolution=") * times.scale)
        if resolution < 0:
            raise InputError("resolution= must be positive, or 0 for continuous time")
    line = lay_out(values, sizes, starts, ends, resolution)
    events = Events(
        ticks=line.ticks,
        codes=codes if others else sort_ties(line.ticks, codes),
        starts=line.starts,
        ends=line.ends,
        leads=np.zeros_like(line.starts),
        origin_parts=split_origins(times.in_user_units(line.origins)),
        tick=np.float64(line.tick / times.scale),
        step=line.ticks.dtype.type(line.step),
        status=np.int32(Status.OK),
        labels=tuple(kinds.values),
        sequences=names,
        dated=times.dated,
        zoned=times.zone is not None,
        zone=None if timezone is None else str(timezone),
        wide=line.ticks.dtype == np.int64,
        notes=tuple(notes),
    )
    if others:
        events = _with_details(events, others, line.tick)
    if observed is not None:
        return _observed_on(events, intervals, line)
    return events if is_told else with_silences_blanked(events, times.values, line, times.show)


def _is_open(bound: Any) -> bool:
    """Whether a `start` or an `end` is left to the events themselves."""
    return bound is None or (isinstance(bound, str) and bound in ("first", "last"))


def _spans(times: Times, until: Times, source: Source) -> np.ndarray:
    """How long each event lasts, in the unit of the values; NaN if it has not ended."""
    if np.isnan(until.values).all():
        return until.values
    if until.dated != times.dated or (until.zone is None) != (times.zone is None):
        raise InputError("until= and the times must both be numbers, or dates of one kind")
    apart = Fraction(until.base * times.scale, until.scale) - times.base
    spans = until.values.astype(np.float64) * (times.scale / until.scale) + float(apart)
    spans -= times.values
    if (backwards := spans < -4 * np.spacing(np.abs(times.values))).any():
        at = int(backwards.argmax())
        raise InputError(
            f"the event in {source.row(at)} ends at {until.show(until.values[at])}, "
            f"before its start at {times.show(times.values[at])}"
        )
    return np.maximum(spans, 0)


def _with_details(events: Events, columns: dict[str, Any], tick: float) -> Events:
    """Add marks and spans, and order simultaneous events so that row order leaves no trace."""
    if "spans" in columns:
        # An event that outlasts the whole timeline has not ended, as far as the log can tell.
        spans, dtype = np.rint(columns["spans"] / tick), events.ticks.dtype
        has_ended = spans < never(dtype) // 2 + events.ends[-1] // 2
        spans = np.where(has_ended, spans, 0).astype(dtype)
        columns = columns | {"spans": np.where(has_ended, spans, dtype.type(never(dtype)))}
    events = dataclasses.replace(events, **columns)
    return events.selected(np.lexsort((*columns.values(), events.codes, events.ticks)))


def _intervals(observed: Any, names: tuple[Label, ...], times: Times) -> list[np.ndarray]:
    """Each sequence's observed intervals, in order and in the unit of the values."""

    def placed(pairs: Any, what: str) -> np.ndarray:
        try:
            pairs = [(lo, hi) for lo, hi in getattr(pairs, "values", pairs)]
        except (TypeError, ValueError):
            pairs = []
        if not pairs:
            raise InputError(f"{what} must be a list of one or more pairs (start, end)")
        places = np.array([[times.place(moment, what) for moment in pair] for pair in pairs])
        for at in np.flatnonzero(places[:, 1] < places[:, 0]):
            raise InputError(f"interval {at} of {what} ends before it starts: {pairs[at]!r}")
        # Sorting each side by itself leaves the union of the intervals as it is.
        return np.sort(places, axis=0)

    if not _is_mapping(observed):
        return [placed(observed, "observed=")] * max(len(names), 1)
    given = {str(as_name(key)): value for key, value in observed.items()}
    if lacking := [name for name in names if str(name) not in given]:
        raise InputError(f"observed= has no entry for the sequences {listed(lacking)}")
    return [placed(given[str(name)], f"observed[{name!r}]") for name in names]


def _observed_on(events: Events, intervals: list[np.ndarray], line: Timeline) -> Events:
    owners = np.repeat(np.arange(len(intervals)), [len(own) for own in intervals])
    lo, hi = line.ticks_at(np.concatenate(intervals).T, owners)
    is_last = np.diff(owners, append=-1) != 0
    return blanked(events, hi, np.where(is_last, events.ends[owners], np.roll(lo, -1)))


def _find_missing(
    values: np.ndarray, kinds: Coded, groups: Coded | None, marks: np.ndarray | None, source: Source
) -> tuple[str, np.ndarray] | None:
    """A description and a mask of the rows with an empty cell, if there are any."""
    if (huge := (values > LARGEST) | (values < -LARGEST)).any():
        at = int(huge.argmax())
        size = "infinite" if np.isinf(values[at]) else f"beyond {LARGEST:g} in size"
        raise InputError(f"the time in {source.row(at)} is {size}")
    masks = {"time (empty or NaN)": np.isnan(values), "label": kinds.codes == MISSING}
    if groups is not None:
        masks["sequence"] = groups.codes == MISSING
    if marks is not None:
        masks["mark"] = ~(np.abs(marks) <= LARGEST)
    masks = {what: mask for what, mask in masks.items() if mask.any()}
    if not masks:
        return None
    empty = np.logical_or.reduce(list(masks.values()))
    count, first = np.count_nonzero(empty), source.row(int(empty.argmax()))
    rows = "1 row has" if count == 1 else f"{count:,} rows have"
    return f"{rows} a missing {' or '.join(masks)}, first in {first}", empty


def _widened(kinds: Coded, labels: Iterable[Label]) -> Coded:
    """Code the labels into the user's vocabulary."""
    given = [as_name(label) for label in labels]
    if isinstance(labels, str) or not given or None in given:
        raise InputError("labels= must be a list of names, none of them empty")
    names = sorted_names(name for name in given if name is not None)
    check_label_count(len(names), None)
    known = set(map(str, names))
    if unknown := [name for name in kinds.values if str(name) not in known]:
        raise InputError(f"the events have labels that labels= lacks: {listed(unknown)}")
    return recoded(kinds, names)


def is_list(bound: Any) -> bool:
    """Whether a `start` or an `end` has a value for each sequence, in their order."""
    return isinstance(bound, list | tuple) or (
        getattr(bound, "ndim", 0) == 1 and not _is_mapping(bound)
    )


def by_name(bound: Any, what: str, names: Sequence[Any]) -> dict[Any, Any]:
    """A list of starts or of ends as a mapping from the sequences' names."""
    if len(bound) != len(names):
        raise InputError(f"{what}= has {len(bound):,} entries for {len(names):,} sequences")
    return dict(zip(names, bound, strict=True))


def _is_mapping(bound: Any) -> bool:
    # A pandas Series is no Mapping, and a frame of intervals has `items` too.
    return isinstance(bound, Mapping) or (hasattr(bound, "items") and not hasattr(bound, "columns"))


def _sequence_names(groups: Coded | None, *bounds: Any) -> tuple[Label, ...]:
    """The sequences that have events, and those that only have a window."""
    mappings = [bound for bound in bounds if _is_mapping(bound)]
    if groups is None:
        if mappings:
            raise InputError(
                "start=, end= or observed= is a mapping by sequence, but there are no sequences"
            )
        return ()
    if not mappings and groups.values:
        return tuple(groups.values)
    names = {str(name): name for name in groups.values}
    for key, _ in (item for mapping in mappings for item in mapping.items()):
        if (name := as_name(key)) is not None:
            names.setdefault(str(name), name)
    if not names:
        raise InputError("there are no events")
    return sorted_names(names.values())


def _bounds(bound: Any, what: str, names: tuple[Label, ...], times: Times) -> np.ndarray | None:
    """The user's `start` or `end` for each sequence, in the unit of the values."""
    if bound is None:
        return None
    if is_list(bound):
        names = names or (0,)
        bound = by_name(bound, what, names)
    if not _is_mapping(bound):
        return np.full(max(len(names), 1), times.place(bound, f"{what}="))
    given = {str(as_name(key)): value for key, value in bound.items()}
    if lacking := [name for name in names if str(name) not in given]:
        raise InputError(f"{what}= has no entry for the sequences {listed(lacking)}")
    places: dict[str, float] = {}  # a date is slow to parse, and "first" to find
    for name in names:
        if (key := repr(moment := given[str(name)])) not in places:
            places[key] = times.place(moment, f"{what}[{name!r}]")
    return np.array([places[repr(given[str(name)])] for name in names])


def _check_ends(
    times: Times,
    ends: np.ndarray,
    sequence: np.ndarray | None,
    rows: np.ndarray | None,
    source: Source,
) -> None:
    """Refuse events that are later than their sequence's end by more than rounding."""
    limits = ends + 2 * np.spacing(np.abs(ends).astype(times.values.dtype))
    late = times.values > (limits if sequence is None else limits[sequence])
    if late.any():
        first = int(late.argmax())
        end = ends[0 if sequence is None else sequence[first]]
        raise InputError(
            f"{np.count_nonzero(late):,} of the events lie after end={times.show(end)}, first in "
            f"{source.row(first if rows is None else int(rows[first]))} "
            f"at {times.show(times.values[first])}"
        )


def _windows(
    values: np.ndarray,
    sizes: np.ndarray,
    starts: np.ndarray | None,
    ends: np.ndarray | None,
    names: tuple[Label, ...],
    times: Times,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill in the default windows: from each sequence's first event to its last."""
    if (starts is None or ends is None) and not sizes.all():
        empty = [name for name, size in zip(names, sizes, strict=True) if not size]
        raise InputError(f"the sequences {listed(empty)} have no events: give both start= and end=")
    stops = np.cumsum(sizes)
    if starts is None:
        starts = values[stops - sizes].astype(np.float64)
        ends = None if ends is None else np.maximum(ends, starts)  # they differ only by rounding
    else:
        # A start of 0.1 is the time of an event at float32(0.1), which is a little later.
        rounded = starts.astype(values.dtype)
        starts = (
            np.where(np.isin(rounded, values), rounded, starts) if rounded.itemsize < 8 else starts
        )
    if ends is None:
        lasts = values[stops - 1].astype(np.float64)
        if (lasts < starts).all():
            raise InputError(f"every event lies before start={times.show(starts[0])}")
        ends = np.maximum(lasts, starts)
    if (backwards := ends < starts).any():
        at = int(backwards.argmax())
        raise InputError(
            f"end={times.show(ends[at])} is before start={times.show(starts[at])}"
            + (f" in sequence {names[at]!r}" if names else "")
        )
    return starts, ends
