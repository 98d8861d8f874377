"""Events in the forms of neighbouring libraries: pynapple's groups and EasyTPP's JSON."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from jgem._errors import InputError
from jgem._events.assemble import Source, assemble, check_label_count, check_size
from jgem._events.events import Events
from jgem._events.names import Coded
from jgem._events.times import Times
from jgem._files.columns import Columns, Wanted
from jgem._files.tables import Table

EASYTPP = ("time_since_start", "type_event", "seq_idx")
SPACE = re.compile(r"\s*")


def from_pynapple(group: Any, epochs: Any = None, *, resolution: Any = None) -> Events:
    """Build events from a pynapple `TsGroup`, in seconds. Its keys are the labels.

    Args:
        group: The spike trains. A unit that never fires is kept.
        epochs: An `IntervalSet`, by default the group's `time_support`. Each interval becomes a
            sequence, named by its position. Spikes outside them are dropped, and `notes` says so.
        resolution: As in `from_arrays`.
    """
    if not (hasattr(group, "time_support") and hasattr(group, "keys")):
        raise InputError(f"expected a pynapple TsGroup, not {type(group).__name__}")
    epochs = group.time_support if epochs is None else epochs
    if not (hasattr(epochs, "intersect") and hasattr(epochs, "start")):
        raise InputError(f"epochs must be a pynapple IntervalSet, not {type(epochs).__name__}")
    units, starts, ends = list(group.keys()), np.asarray(epochs.start), np.asarray(epochs.end)
    if not units or not starts.size:
        raise InputError("there are no events: the group has no units, or there are no epochs")
    trains = [np.asarray(group[unit].t) for unit in units]
    sizes = [train.size for train in trains]
    check_size(sum(sizes))
    times, codes = np.concatenate(trains), np.repeat(np.arange(len(units)), sizes)
    epoch = np.searchsorted(starts, times, side="right") - 1
    inside = (epoch >= 0) & (times <= ends[epoch])
    outside = np.count_nonzero(~inside)
    return assemble(
        Times(times[inside]),
        Coded(codes[inside], units),
        Coded(epoch[inside], range(starts.size)),
        Source(notes=(f"dropped: spikes outside the epochs: {outside:,}",) if outside else ()),
        start=dict(enumerate(starts)),
        end=dict(enumerate(ends)),
        resolution=resolution,
        labels=units,
    )


def read_json(text: str, wanted: Wanted) -> tuple[Table, range | None]:
    """Read an array or lines of objects: one for each event, or EasyTPP's for each sequence.

    Returns the table, and all its labels if the file states them.
    """
    try:
        records = list(_records(text))
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not JSON: {error}") from None
    if not records:
        raise InputError("there are no events")
    if not all(isinstance(record, dict) for record in records):
        raise InputError("the JSON must hold an object for each event, or for each sequence")
    if isinstance(records[0].get(EASYTPP[0]), list):
        return _easytpp(records)
    check_size(len(records))
    names = list(dict.fromkeys(name for record in records for name in record))
    chosen = wanted.choose(names)
    columns = {at: [record.get(names[at]) for record in records] for at in chosen.used}
    return Table(names, chosen, columns, "record {}".format), None


def _records(text: str) -> Iterator[Any]:
    decoder, at = json.JSONDecoder(), 0
    while (space := SPACE.match(text, at)) and space.end() < len(text):
        value, at = decoder.raw_decode(text, space.end())
        yield from value if isinstance(value, list) else [value]


def _easytpp(records: list[dict[str, Any]]) -> tuple[Table, range | None]:
    # An index that repeats, as in files that were joined, must not merge two sequences.
    names = [record.get(EASYTPP[2]) for record in records]
    if None in names or len(set(map(str, names))) < len(names):
        names = list(range(len(records)))
    times, kinds, groups = [], [], []
    for at, (name, record) in enumerate(zip(names, records, strict=True)):
        moments, types = record.get(EASYTPP[0]), record.get(EASYTPP[1])
        if not (isinstance(moments, list) and isinstance(types, list)) or len(moments) != len(
            types
        ):
            raise InputError(f"record {at} needs lists {EASYTPP[0]} and {EASYTPP[1]} of one length")
        times += moments
        kinds += types
        groups += [name] * len(types)
    check_size(len(times))
    count = records[0].get("dim_process")
    if isinstance(count, int):
        check_label_count(count, None)
    table = Table(
        EASYTPP,
        Columns((0,), 1, 2),
        dict(enumerate((times, kinds, groups))),
        lambda at: f"sequence {groups[at]!r}",
    )
    return table, range(count) if isinstance(count, int) else None
