"""Read a log from one file or several."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Unpack

from jgem._errors import InputError
from jgem._events.assemble import Options, check_size
from jgem._events.events import Events
from jgem._files import formats
from jgem._files.columns import Wanted
from jgem._files.converted import read_workbook, read_xes
from jgem._files.decoding import as_utf8, not_text
from jgem._files.delimited import read_delimited
from jgem._files.json_logs import looks_like_json, read_json
from jgem._files.several import concatenated
from jgem._files.sources import File, find_paths, plain_files
from jgem._files.tables import Table, from_table
from jgem._scratch import scratch_folder


class _Request(NamedTuple):
    wanted: Wanted
    encoding: str | None
    sheet: str | Sequence[str] | None


def read_events(
    path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    time: str | Sequence[str] | None = None,
    label: str | bool | None = None,
    sequence: str | bool | None = None,
    lifecycle: str | bool | None = None,
    mark: str | None = None,
    until: str | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | Sequence[str] | None = None,
    **options: Unpack[Options],
) -> Events:
    """Read a log with a row for each event: CSV, JSON, a workbook, XES, Parquet or Feather.

    Columns with usual names are found, and `Events.notes` says which were used.

    Args:
        path: A file, which may be compressed or an archive; a folder of Parquet files; a pattern
            such as `"logs/*.csv"`; `"-"` for standard input; or a list of these, as one log.
        time: The column of times, or those that hold its parts, such as `("Date", "Time")`.
        label: The column that gives the kind of each event, or False if all are of one kind.
        sequence: The column of trials, cases or devices, or False to ignore any.
        lifecycle: The column that tells an activity's start from its completion, so that the two
            rows give one event that lasts; or False to keep every row.
        mark: A column of numbers, such as magnitudes, on which an event's effect may depend.
        until: The column of times at which events ended. An empty cell means that one has not.
        time_format: The `strptime` layout of dates, if it cannot be found or is ambiguous.
        decimal: The decimal mark of numbers, `"."` or `","`, if it is ambiguous.
        encoding: The encoding of text, if it is neither Unicode nor Western Windows text.
        sheet: The sheet or sheets of a workbook, if more than one could hold the log.
        **options: `start`, `end`, `observed`, `resolution`, `drop_missing`, `timezone` and `unit`
            as in `from_arrays`, and `labels` for all the labels if some never occur.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     log = pathlib.Path(folder, "log.csv")
        ...     _ = log.write_text("Time;Event\\n0,5;door\\n2;alarm\\n")
        ...     read_events(log, start=0, end=10).times.tolist()
        [0.5, 2.0]
    """
    names = find_paths(path)
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, UnicodeError):
        raise InputError(f"encoding={encoding!r} is not a known encoding") from None
    request = _Request(Wanted(time, label, sequence, lifecycle, mark, until), encoding, sheet)
    parts: list[tuple[str, Table]] = []
    rows = 0
    for name in names:
        for part in _tables(name, request):
            parts.append(part)
            check_size(rows := rows + part[1].size)
    table = concatenated(parts)
    with _errors_of(names[0] if len(names) == 1 else f"{names[0]} and the other files"):
        return from_table(table, time_format, decimal, **options)


def _tables(name: str, request: _Request) -> Iterator[tuple[str, Table]]:
    """Each table in a file, with its name for messages."""
    with scratch_folder() as scratch:
        with _errors_of(name):
            files = plain_files(name, scratch)
        for file in files:
            place = name if file.member is None else f"{name}/{file.member}"
            with _errors_of(place), scratch_folder() as own:
                sheets = _read(file, request, own)
            for sheet, table in sheets.items():
                yield f"{place} [{sheet}]" if sheet else place, table


def _read(file: File, request: _Request, scratch: Path) -> dict[str, Table]:
    """A workbook's tables by sheet, or any other file's one table under an empty name."""
    path, form, wanted = file.path, file.form, request.wanted
    if form in formats.WORKBOOKS:
        return read_workbook(path, wanted, request.sheet, scratch)
    if form in formats.XES:
        return {"": read_xes(path, wanted, scratch)}
    if form in formats.PARQUET + formats.FEATHER or path.is_dir():
        from jgem._files.columnar import read_columnar

        return {
            "": read_columnar(path, "Feather" if form in formats.FEATHER else "Parquet", wanted)
        }
    if form in formats.ARCHIVES:
        raise InputError("an archive within an archive is not read: unpack it first")
    if form in formats.UNSUPPORTED:
        raise InputError(f"{form} files are not read: save it as CSV, or load it for from_frame")
    path, notes = as_utf8(path, request.encoding, scratch / "text")
    is_json = form in formats.JSON or looks_like_json(path)
    table = (read_json if is_json else read_delimited)(path, wanted)
    return {"": table._replace(notes=(*notes, *table.notes))}


@contextmanager
def _errors_of(name: str) -> Iterator[None]:
    """Turn what goes wrong with a file into an `InputError` that begins with its name."""
    try:
        yield
    except UnicodeError:
        raise InputError(f"{name}: {not_text('utf-8')}") from None
    except OSError as error:
        raise InputError(f"{name}: {os.strerror(error.errno) if error.errno else error}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
