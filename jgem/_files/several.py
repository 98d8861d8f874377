"""The tables of several files or sheets as one."""

import bisect
import itertools
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from jgem._errors import InputError
from jgem._events.assemble import check_size
from jgem._events.names import listed
from jgem._files.headings import folded
from jgem._files.spelling import read_names
from jgem._files.tables import Table


def concatenated(parts: Sequence[tuple[str, Table]]) -> Table:
    """Join named tables, which must have the same columns in each role, in any order.

    Their cells are parsed together, so that one layout of dates must fit them all.
    """
    if len(parts) == 1:
        return parts[0][1]
    names, tables = zip(*([part for part in parts if part[1].size] or parts), strict=True)
    first = tables[0]
    for name, table in zip(names, tables, strict=True):
        if _roles(table) != _roles(first):
            raise InputError(
                f"{names[0]} gives the columns {_used(first)}, but {name} gives {_used(table)}: "
                "name the same ones in all with time=, label= and sequence="
            )
    stops = list(itertools.accumulate(table.size for table in tables))
    check_size(stops[-1])
    is_csv = all(table.separator for table in tables)
    columns = {}
    for place, at in enumerate(first.chosen.used):
        pieces = [table.columns[table.chosen.used[place]] for table in tables]
        if at not in (*first.chosen.time, first.chosen.until) and not is_csv:
            pieces = list(map(_typed, pieces, tables))
        if at == first.chosen.sequence and first.own_sequences:
            pieces = [
                [f"{name}: {cell}" for cell in piece]
                for name, piece in zip(names, pieces, strict=True)
            ]
        columns[at] = _chained(pieces)

    def row(at: int) -> str:
        part = bisect.bisect_right(stops, at)
        return f"{tables[part].row(at - stops[part] + tables[part].size)} of {names[part]}"

    notes = [f"{name}: {note}" for name, table in parts for note in table.notes]
    joined = f"read as one log, in which a sequence of one name is one: {listed(names)}"
    separators = {table.separator for table in tables}
    return first._replace(
        columns=columns,
        row=row,
        notes=(joined, *notes[:8], *[f"and {len(notes) - 8:,} more notes"] * (len(notes) > 8)),
        separator=(";" if separators == {";"} else ",") if is_csv else None,
        labels=max((table.labels or range(0) for table in tables), key=len) or None,
    )


def _roles(table: Table) -> list[Any]:
    chosen = table.chosen
    roles: tuple = chosen.time, [chosen.label], [chosen.sequence], [chosen.lifecycle], chosen.groups
    roles += ([chosen.mark], [chosen.until])
    return [[folded(table.names[at]) for at in role if at is not None] for role in roles]


def _used(table: Table) -> str:
    return listed([table.names[at] for at in table.chosen.used])


def _typed(names: Any, table: Table) -> Any:
    """A CSV file's names as the values that they stand for, to go with those of a typed file."""
    return read_names(names.to_pylist()) if table.separator else names


def _chained(pieces: list[Any]) -> Any:
    """One Arrow column if the pieces have one type, and otherwise a list."""
    if len({getattr(piece, "type", None) for piece in pieces}) == 1 and not isinstance(
        pieces[0], list
    ):
        chunks = [chunk for piece in pieces for chunk in getattr(piece, "chunks", [piece])]
        return pa.chunked_array(chunks, pieces[0].type)
    return [
        cell
        for piece in pieces
        for cell in (piece if isinstance(piece, list) else piece.to_pylist())
    ]
