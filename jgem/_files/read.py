"""Read a log from a file."""

import io
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, Unpack

import pyarrow as pa

from jgem._errors import InputError
from jgem._events.assemble import Options, check_size
from jgem._events.events import Events
from jgem._files.columns import Wanted
from jgem._files.delimited import read_delimited
from jgem._files.neighbours import read_json
from jgem._files.tables import Table, from_table

COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")
PARQUET = (".parquet", ".pq")
JSON = (".json", ".jsonl", ".ndjson")
UNSUPPORTED = (".xlsx", ".xls", ".ods", ".xes", ".zip", ".xz", ".pkl", ".npy", ".npz", ".nwb")


def read_events(
    path: str | os.PathLike[str],
    *,
    time: str | tuple[str, str] | list[str] | None = None,
    label: str | None = None,
    sequence: str | bool | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    **options: Unpack[Options],
) -> Events:
    """Read a log with a row for each event: CSV, Parquet, or JSON such as EasyTPP's.

    Columns with usual names are found, and `Events.notes` says which were used.

    Args:
        path: The file. CSV and JSON may be compressed, as `.gz`, `.bz2`, `.zst` or `.lz4`.
        time: The column of times, or the two that hold the date and the time of day.
        label: The column that gives the kind of each event.
        sequence: The column of trials, cases or devices, or False to ignore any.
        time_format: The `strptime` layout of dates, if it cannot be found or is ambiguous.
        decimal: The decimal mark of numbers, `"."` or `","`, if it is ambiguous.
        encoding: The encoding of text, if it is not UTF-8.
        **options: `start`, `end`, `resolution` and `drop_missing` as in `from_arrays`, and
            `labels` for all the labels if some never occur.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     log = pathlib.Path(folder, "log.csv")
        ...     _ = log.write_text("Time;Event\\n0,5;door\\n2;alarm\\n")
        ...     read_events(log, start=0, end=10).times.tolist()
        [0.5, 2.0]
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected a path, not {type(path).__name__}; from_frame takes a table")
    file, wanted, encoding = (
        Path(path).expanduser(),
        Wanted(time, label, sequence),
        encoding or "utf-8",
    )
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"encoding={encoding!r} is not a known encoding") from None
    try:
        table, vocabulary = _read(file, wanted, encoding)
        if options.get("labels") is None:
            options["labels"] = vocabulary
        return from_table(table, time_format, decimal, **options)
    except UnicodeError:
        problem = f"this is not {encoding} text: save it as UTF-8, or pass encoding="
    except OSError as error:
        problem = os.strerror(error.errno) if error.errno else str(error)
    except InputError as error:
        problem = str(error)
    raise InputError(f"{path}: {problem}")


def format_of(path: Path) -> str:
    """The suffix that tells a file's format, under any that tells its compression."""
    return (path.with_suffix("") if path.suffix in COMPRESSED else path).suffix.lower()


def _read(path: Path, wanted: Wanted, encoding: str) -> tuple[Table, range | None]:
    """The table, and all its labels if the file states them."""
    form = format_of(path)
    if form in UNSUPPORTED:
        raise InputError(f"{form} files are not read: save it as CSV, or load it for from_frame")
    source = path if path.is_file() else pa.py_buffer(path.read_bytes())  # a pipe is read once
    if form in PARQUET:
        with pa.input_stream(source) as stream:
            return _read_parquet(stream, wanted), None
    with io.TextIOWrapper(pa.input_stream(source), encoding, newline="") as text:
        if form in JSON:
            return read_json(text.read().removeprefix("\ufeff"), wanted)
        if encoding == "utf-8":
            return read_delimited(source, wanted), None
        # Arrow would transcode on a thread of its own, which can hang Python's exit after an error.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            copy = Path(folder, "log.csv")
            with copy.open("w", encoding="utf-8", newline="") as file:
                shutil.copyfileobj(text, file)
            return read_delimited(copy, wanted), None


def _read_parquet(stream: Any, wanted: Wanted) -> Table:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(stream)
        check_size(file.metadata.num_rows)
        names = file.schema_arrow.names
        chosen = wanted.choose(names)
        table = file.read([names[at] for at in chosen.used])
    except pa.ArrowException as error:
        raise InputError(f"this Parquet file cannot be read: {error}") from None
    return Table(names, chosen, {at: table[names[at]] for at in chosen.used})
