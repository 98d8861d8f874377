"""Find the separator and the row of column names at the top of a CSV file."""

import csv
import io
import itertools
import statistics
from collections import Counter
from typing import NamedTuple

from jgem._errors import InputError
from jgem._files.columns import Wanted

SEPARATORS = ",;\t|"
ROWS = 200  # in which the header must lie, and by which the columns are judged


class Header(NamedTuple):
    """The column names, their row counted from 1, and the lines of text above it."""

    names: list[str]
    separator: str
    rows: int
    lines_above: int


def find_header(text: str, wanted: Wanted, separator: str | None) -> tuple[Header, list[Header]]:
    """The first row that names the wanted columns, or else the likeliest; and the rows below."""
    tables = [_rows(text, mark) for mark in separator or SEPARATORS]
    if not separator and max(map(_usual_width, tables)) == 1:
        tables.append(_rows(text, " "))
    if not tables[0]:
        raise InputError("there are no events: the file is empty")
    for rows in tables:
        for at, row in enumerate(rows):
            # A title may hold the same words and a comma, but then the rows below it have none.
            if (
                len(row.names) > 1
                and wanted.finds("time", row.names)
                and wanted.finds("label", row.names)
                and _usual_width(rows[at:]) > 1
            ):
                return row, rows[at + 1 :]
    rows = max(tables, key=_usual_width)
    wide = [at for at, row in enumerate(rows) if _spans_table(row, rows)]
    timed = (at for at in wide if wanted.finds("time", rows[at].names))
    at = next(timed, wide[0] if wide else 0)
    return rows[at], rows[at + 1 :]


def _rows(text: str, separator: str) -> list[Header]:
    """Each of the first rows that is not blank, as if it were the header."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows, lines = [], 0
    for number, cells in enumerate(itertools.islice(reader, ROWS), 1):
        if any(names := [cell.strip() for cell in cells]):
            if (
                separator == " " and names[0] == "#" and names[1:]
            ):  # as numpy.savetxt writes a header
                del names[0]
            rows.append(Header(names, separator, number, lines))
        lines = reader.line_num
    return rows


def _spans_table(row: Header, rows: list[Header]) -> bool:
    """Whether a row fills as many cells as most do. A frame's index has no name, and counts too."""
    usual = statistics.mode(sum(map(bool, other.names)) for other in rows)
    return sum(map(bool, row.names)) + (not row.names[0]) >= usual


def _usual_width(rows: list[Header]) -> int:
    widths = Counter(len(row.names) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)
