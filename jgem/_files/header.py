"""Find the separator and the row of column names at the top of a CSV file."""

import csv
import io
import itertools
from collections import Counter
from typing import NamedTuple

from jgem._errors import InputError
from jgem._files.columns import Wanted

SEPARATORS = ",;\t|"
ROWS = 100  # in which the header must lie


class Header(NamedTuple):
    """The column names, their row counted from 1, and the lines of text above it."""

    names: list[str]
    separator: str
    rows: int
    lines_above: int


def find_header(text: str, wanted: Wanted) -> Header:
    """The first row that names the wanted columns, or else the likeliest, to list in an error."""
    tables = [_rows(text, separator) for separator in SEPARATORS]
    if max(map(_usual_width, tables)) == 1:
        tables.append(_rows(text, " "))
    for rows in tables:
        # A title may hold the same words and a comma, but then the rows below it have none.
        for at, row in enumerate(rows):
            if len(row.names) > 1 and wanted.is_header(row.names) and _usual_width(rows[at:]) > 1:
                return row
    if not tables[0]:
        raise InputError("there are no events: the file is empty")
    rows = max(tables, key=_usual_width)
    return next((row for row in rows if _width(row) >= _usual_width(rows)), tables[0][0])


def _rows(text: str, separator: str) -> list[Header]:
    """Each of the first rows that is not blank, as if it were the header."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows, lines = [], 0
    for number, cells in enumerate(itertools.islice(reader, ROWS), 1):
        if any(names := [cell.strip() for cell in cells]):
            if separator == " " and names[0] == "#":  # as numpy.savetxt writes a header
                del names[0]
            rows.append(Header(names, separator, number, lines))
        lines = reader.line_num
    return rows


def _width(row: Header) -> int:
    return sum(map(bool, row.names))


def _usual_width(rows: list[Header]) -> int:
    widths = Counter(len(row.names) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)
