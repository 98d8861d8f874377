"""Read the chosen columns of a CSV file as text, losing no row without a word."""

import csv
import functools
import re
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jgem._errors import InputError
from jgem._events.assemble import check_size
from jgem._events.cells import as_numpy
from jgem._files.columns import HEAD_ROWS, Wanted
from jgem._files.header import Header, find_header
from jgem._files.headings import folded
from jgem._files.tables import Table

HEAD = 100_000  # characters in which the header must lie; under the csv module's limit on a cell
BLOCK = 1 << 22  # bytes parsed at a time, and so the most in a row
COMMENT = "# "  # without the space, #1 is a name
_UNIT = re.compile(r"-*|\[\D*\]|\(\D*\)|[mun]?s|sec|seconds|min|h|days|UTC")


def header_of(path: Path, wanted: Wanted, separator: str | None) -> tuple[Header, list[Header]]:
    """A file's header, and the first rows below it."""
    with _text(path) as file:
        head = file.read(HEAD).removeprefix("\ufeff")
    header, below = find_header(head, wanted, separator)
    if "\0" in "".join(header.names):
        raise InputError(
            "this is not a table of text: give the file the ending of its format, such as "
            ".parquet or .xlsx, or pass encoding= if it is UTF-16 without a byte-order mark"
        )
    return header, below[: -1 if len(head) == HEAD else None]  # the last may have been cut


def read_delimited(path: Path, wanted: Wanted, separator: str | None = None) -> Table:
    """Read a file in UTF-8. Rows are numbered as in a spreadsheet."""
    header, below = header_of(path, wanted, separator)
    units = [row.rows for row in below[:1] if all(map(_UNIT.fullmatch, row.names))]
    rows = [row.names for row in below[len(units) :] if row.names != header.names]
    rows = [row for row in rows if not row[0].startswith(COMMENT)][:HEAD_ROWS]
    chosen = wanted.choose(header.names, lambda at: [row[at] for row in rows if at < len(row)])
    body = _Body(header, chosen.used)
    try:
        with pa.OSFile(str(path)) as stream:
            body.read(stream)
    except pa.ArrowInvalid as error:
        _check_quotes(path, header)
        raise InputError(body.problem or f"this is not a CSV file: {error}"[:200]) from None
    if body.has_line_breaks:
        _check_quotes(path, header)
    table, numbers = body.finish()
    # In the column of times, the word can be nothing else. In any other, it may be a name.
    if has_total := body.ends_in_total and body.used[0] == 0 and _is_total(table, len(table) - 1):
        table, numbers = table[:-1], numbers[:-1]
    elif body.ends_in_total:
        raise InputError(f"row {numbers[-1]} holds totals, not an event: delete it")
    if has_units := bool(units) and list(numbers[:1]) == units:
        table, numbers = table[1:], numbers[1:]
    counts = {
        "skipped rows above the header": header.rows - 1,
        "skipped rows of units": int(has_units),
        "skipped rows of totals": int(has_total),
        "skipped rows of comment": body.comments,
        "skipped rows that repeat the header": body.headers,
        "rows with fewer cells than the header, taken to lack the last": body.short,
    }
    return Table(
        header.names,
        chosen,
        dict(zip(body.used, table.columns, strict=True)),
        lambda at: f"row {numbers[at]}",
        tuple(f"{what}: {count:,}" for what, count in counts.items() if count),
        header.separator,
    )


class _Body:
    """The rows from the header on, which is row 0.

    Arrow parses those of the header's width, and hands over the others.
    """

    def __init__(self, header: Header, used: list[int]) -> None:
        self.header, self.used = header, used
        self.schema = pa.schema([(str(at), pa.string()) for at in range(len(header.names))])
        self.batches: list[pa.RecordBatch] = []
        self.filled = [np.zeros(0, bool)]  # for each batch, which rows are not blank
        self.odd: list[int] = []  # the numbers of the rows of another width
        self.mended: dict[int, list[str]] = {}  # the used cells of those that hold an event
        self.comments = self.headers = self.short = 0
        self.ends_in_total = False
        self.has_line_breaks = False
        self.problem = ""

    def read(self, stream: Any) -> None:
        """Parse a block at a time, and keep only the used columns."""
        reader = pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                column_names=self.schema.names,
                skip_rows=self.header.lines_above,
                block_size=BLOCK,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=self._mend,
            ),
            pyarrow.csv.ConvertOptions(column_types=self.schema),
        )
        count = -1
        for batch in reader:
            filled = self._are_events(batch)
            count += int(np.count_nonzero(filled))
            check_size(count + len(self.mended))
            self.has_line_breaks |= any(map(_has_line_break, batch.columns))
            if filled.any():
                self.ends_in_total = _is_total(batch, filled.size - 1 - int(filled[::-1].argmax()))
            self.batches.append(batch.select(self.used))
            self.filled.append(filled)

    def finish(self) -> tuple[pa.Table, range | np.ndarray]:
        """The rows that are not blank, in order, and the number of each."""
        schema = pa.schema([self.schema.field(at) for at in self.used])
        table, filled = pa.Table.from_batches(self.batches, schema), np.concatenate(self.filled)
        if filled.all() and not self.odd:
            return table[1:], range(self.header.rows + 1, self.header.rows + filled.size)
        numbers = np.delete(np.arange(filled.size + len(self.odd)), self.odd)[filled]
        table = table.filter(filled)
        if self.mended:
            cells = [list(column) for column in zip(*self.mended.values(), strict=True)]
            numbers = np.concatenate([numbers, list(self.mended)])
            order = np.argsort(numbers, kind="stable")
            table = pa.concat_tables([table, pa.table(cells, schema=schema)]).take(order)
            numbers = numbers[order]
        return table[1:], numbers[1:] + self.header.rows

    def _are_events(self, batch: pa.RecordBatch) -> np.ndarray:
        """Which rows are not blank, comments, or the header again, as in files that were joined."""
        # Nearly always a row begins with no "#" and its time with a digit, which is quick to see.
        times = _first_bytes(batch.column(self.used[0]))
        starts = _first_bytes(batch.column(0)) if self.used[0] else times
        events = (times >= ord("0")) & (times <= ord("9")) & (starts != ord("#"))
        if not self.batches and self.odd[:1] != [0]:
            events[:1] = True  # the header itself, which `finish` counts on
        if (others := np.flatnonzero(~events)).size:
            rest = batch.take(others)
            filled = functools.reduce(np.logical_or, map(_is_filled, rest.columns))
            events[others] = filled & ~self._is_aside(rest)
        return events

    def _is_aside(self, batch: pa.RecordBatch) -> np.ndarray:
        """Which rows are comments or repeat the header. They are counted."""
        names, headers = self.header.names, np.zeros(len(batch), bool)
        comments = as_numpy(pc.starts_with(batch.column(0), COMMENT))
        if (at := next((at for at in self.used if names[at]), None)) is not None:
            # After a byte-order mark, a quote is part of the cell.
            for ending in (names[at], f'{names[at]}"'):
                headers |= as_numpy(pc.ends_with(batch.column(at), ending))
        for row in np.flatnonzero(headers).tolist():
            cells = (column[row].as_py() for column in batch.columns)
            headers[row] = list(map(folded, cells)) == list(map(folded, names))
        self.headers += int(np.count_nonzero(headers))
        self.comments += int(np.count_nonzero(comments & ~headers))
        return comments | headers

    def _mend(self, row: Any) -> str:
        """Keep a row that only lacks cells at its end, or has empty ones to spare."""
        width, number = len(self.schema), row.number - 1 - self.header.lines_above
        self.odd.append(number)
        if number == 0:
            self.mended[0] = [""] * len(self.used)
            return "skip"
        if row.text.startswith(COMMENT):
            self.comments += 1
            return "skip"
        try:
            [cells] = csv.reader(
                [row.text], delimiter=self.header.separator, skipinitialspace=True, strict=True
            )
        except (csv.Error, ValueError):
            return "error"
        if "".join(cells[width:]).strip():
            self.problem = (
                f"row {number + self.header.rows} has {len(cells)} cells but the header has "
                f"{width}; a cell that holds {self.header.separator!r} needs quotes"
            )
            return "error"
        if "".join(cells).strip():
            self.short += len(cells) < width
            self.mended[number] = [cells[at] if at < len(cells) else "" for at in self.used]
        return "skip"


def _bytes(column: pa.Array) -> np.ndarray:
    return np.frombuffer(column.buffers()[2] or b"\xff", np.uint8)


def _first_bytes(column: pa.Array) -> np.ndarray:
    """The first byte of each cell, or 0 if it is empty."""
    offsets = np.frombuffer(column.buffers()[1], np.int32, len(column) + 1)
    return _bytes(column).take(offsets[:-1], mode="clip") * (offsets[1:] > offsets[:-1])


def _has_line_break(column: pa.Array) -> bool:
    data = _bytes(column)
    return bool(data.min() <= ord("\r") and np.isin(data, list(b"\r\n")).any())


def _is_filled(column: pa.Array) -> np.ndarray:
    return (as_numpy(pc.binary_length(column)) > 0) & ~as_numpy(pc.ascii_is_space(column))


def _is_total(batch: pa.RecordBatch | pa.Table, last: int) -> bool:
    """Whether the last row begins with the word that spreadsheets use, and no other row does."""
    column = batch.column(0)
    word = column[last].as_py()
    named = word.strip(" :").casefold() in ("total", "totals", "grand total", "sum")
    return named and last > 1 and pc.sum(pc.equal(column, word)).as_py() == 1


def _text(path: Path) -> TextIO:
    return path.open(encoding="utf-8", newline="")


def _check_quotes(path: Path, header: Header) -> None:
    """Refuse a stray quote, which Arrow would let swallow the rows after it."""
    with _text(path) as file:
        for _ in range(header.lines_above):
            file.readline()
        number = header.rows
        try:
            for _ in csv.reader(file, delimiter=header.separator, strict=True):
                number += 1
        except csv.Error as error:
            raise InputError(f"a quote in row {number} is not closed: {error}") from None
