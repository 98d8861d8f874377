"""EasyTPP's JSON, which has a record for each sequence."""

from typing import Any

import numpy as np

from jgem._errors import InputError
from jgem._events.assemble import check_label_count, check_size
from jgem._files.columns import Columns, Wanted
from jgem._files.tables import Table

TIMES, GAPS, TYPES, INDEX = "time_since_start", "time_since_last_event", "type_event", "seq_idx"
# The two lists are often rounded apart, to a few decimals or to float32.
_OF_A_GAP, _OF_THE_LAST_TIME = 1e-2, 1e-3


def is_easytpp(record: dict[str, Any]) -> bool:
    """Whether a record is one of EasyTPP's sequences."""
    return isinstance(record.get(TIMES, record.get(GAPS)), list)


def read_easytpp(records: list[dict[str, Any]], wanted: Wanted) -> Table:
    """The events of all sequences. `time=` chooses between their times and their gaps."""
    if wanted.mark is not None or wanted.until is not None:
        raise InputError("EasyTPP's JSON has no column for mark= or until=")
    source = wanted.times[0] if wanted.time else TIMES if TIMES in records[0] else GAPS
    if source not in (TIMES, GAPS):
        raise InputError(f"in EasyTPP's JSON, time= is {TIMES!r} or {GAPS!r}, not {source!r}")
    # An index that repeats, as in files that were joined, must not merge two sequences.
    names = [record.get(INDEX) for record in records]
    if None in names or len(set(map(str, names))) < len(names):
        names = list(range(len(records)))
    times: list[Any] = []
    kinds: list[Any] = []
    groups: list[Any] = []
    for at, (name, record) in enumerate(zip(names, records, strict=True)):
        moments, types = record.get(source), record.get(TYPES)
        if not (
            isinstance(moments, list) and isinstance(types, list) and len(moments) == len(types)
        ):
            raise InputError(f"record {at} needs lists {source} and {TYPES} of one length")
        if source == GAPS:
            moments = np.cumsum(_numbers(record, GAPS, at)).tolist()
        elif not wanted.time and GAPS in record:
            _check_gaps(_numbers(record, TIMES, at), _numbers(record, GAPS, at), at)
        times += moments
        kinds += types
        groups += [name] * len(types)
    check_size(len(times))
    count = records[0].get("dim_process")
    if isinstance(count, int):
        check_label_count(count, None)
    return Table(
        (source, TYPES, INDEX),
        Columns((0,), 1, 2),
        dict(enumerate((times, kinds, groups))),
        lambda at: f"sequence {groups[at]!r}",
        labels=range(count) if isinstance(count, int) else None,
        own_sequences=True,
    )


def _numbers(record: dict[str, Any], key: str, at: int) -> np.ndarray:
    try:
        numbers = np.array(record[key], float).reshape(len(record[TYPES]))
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"record {at} needs a number in {key} for each of {TYPES}") from None
    return np.clip(numbers, -1e100, 1e100)  # so that sums stay finite, to be refused with their row


def _check_gaps(times: np.ndarray, gaps: np.ndarray, at: int) -> None:
    slack = _OF_A_GAP * np.abs(gaps[1:]) + _OF_THE_LAST_TIME * np.abs(times).max(initial=0)
    if (apart := np.abs(np.diff(times) - gaps[1:]) > slack).any():
        event = int(apart.argmax()) + 1
        raise InputError(
            f"the times and the gaps disagree, first in record {at}: its event {event} comes "
            f"{times[event] - times[event - 1]:g} after the last, but has a gap of "
            f"{gaps[event]:g}. Choose with time={TIMES!r} or time={GAPS!r}"
        )
