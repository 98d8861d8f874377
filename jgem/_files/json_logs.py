"""Read JSON: records in an array, in lines or under a key, and the forms that pandas writes."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jgem._errors import InputError
from jgem._events.assemble import check_size
from jgem._events.names import listed
from jgem._files.columns import HEAD_ROWS, Wanted
from jgem._files.easytpp import is_easytpp, read_easytpp
from jgem._files.tables import Table
from jgem._limits import MAX_JSON_BYTES

_BETWEEN = re.compile(r"[\s\ufeff]*(//.*\s*)*")
_OPENING = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
_DEEPEST = 8  # keys that are nested further are not columns


def looks_like_json(path: Path) -> bool:
    """Whether a text file opens an object, as JSON lines that are named `.log` do."""
    with path.open("rb") as file:
        return bool(_OPENING.match(file.read(4096)))


def read_json(path: Path, wanted: Wanted) -> Table:
    """Read a file in UTF-8. A nested key is a column such as `device.id`."""
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(
            f"the JSON is larger than the limit of {MAX_JSON_BYTES / 1e6:,.0f} MB: "
            "split it into several files, or convert it to CSV or Parquet"
        )
    text = path.read_text(encoding="utf-8")
    try:
        records = list(_values(text))
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not JSON: {error}") from None
    if len(records) == 1 and isinstance(records[0], dict) and not is_easytpp(records[0]):
        records = _unwrapped(records[0], wanted)
    if not records:
        raise InputError("there are no events")
    if not all(isinstance(record, dict) for record in records):
        raise InputError("the JSON must hold an object for each event, or for each sequence")
    if is_easytpp(records[0]):
        return read_easytpp(records, wanted)
    check_size(len(records))
    records = list(map(_flat, records))
    names = list(dict.fromkeys(name for record in records for name in record))

    def column(at: int, rows: int | None = None) -> list[Any]:
        return [record.get(names[at]) for record in records[:rows]]

    chosen = wanted.choose(names, lambda at: column(at, HEAD_ROWS))
    columns = {at: column(at) for at in chosen.used}
    return Table(names, chosen, columns, "record {}".format, is_text=True)


def _values(text: str) -> Iterator[Any]:
    decoder, at = json.JSONDecoder(), 0
    while (space := _BETWEEN.match(text, at)) and space.end() < len(text):
        value, at = decoder.raw_decode(text, space.end())
        yield from value if isinstance(value, list) else [value]


def _unwrapped(document: dict[str, Any], wanted: Wanted) -> list[Any]:
    """The records in a file that is one object."""
    names, rows = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list):  # pandas' orient="split"
        if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
            raise InputError("each row of 'data' must be a list as long as 'columns'")
        return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    if "schema" in document and isinstance(rows, list):  # pandas' orient="table"
        return rows
    lists = {
        key: value
        for key, value in _flat(document).items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    }
    logs = [
        key
        for key, (first, *_) in lists.items()
        if is_easytpp(first) or wanted.finds("time", list(_flat(first)))
    ] or list(lists)
    if len(logs) > 1:
        raise InputError(f"the keys {listed(logs)} each hold records: save the log by itself")
    if logs:
        return lists[logs[0]]

    values = list(document.values())
    if values and all(isinstance(value, dict) for value in values):
        if all(key.isdecimal() for key in document):  # pandas' orient="index"
            return values
        if all(value.keys() == values[0].keys() for value in values):  # pandas' default
            return [{name: document[name][row] for name in document} for row in values[0]]
    columns = {name: value for name, value in document.items() if isinstance(value, list)}
    if wanted.finds("time", list(columns)):
        if len(set(map(len, columns.values()))) > 1:
            raise InputError(f"the lists {listed(list(columns))} must be of one length")
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return [document]


def _flat(record: dict[str, Any], depth: int = 1) -> dict[str, Any]:
    if depth == _DEEPEST or dict not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{name}": cell for name, cell in _flat(value, depth + 1).items()}
        else:
            flat[key] = value
    return flat
