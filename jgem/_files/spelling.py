"""How names are spelled in a CSV file, which has no types and which a spreadsheet may open."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from jgem._events.events import Label

# What a spreadsheet would run as a formula, or the reader would trim or take for an integer.
UNSAFE = re.compile(r"'*[\s=+\-@\uff1d\uff0b\uff0d\uff20]|.*\s\Z|'*\d+\.0+\Z", re.DOTALL)
NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')
INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,18})(?:\.0+)?")
QUOTED_AFTER_SPACE = re.compile(r' +"(.*)" *', re.DOTALL)


def as_cell(value: str | float | None) -> str:
    """A value as a cell of a CSV file. Text that would not stay as it is gets an apostrophe."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = f"'{value}" if UNSAFE.match(value) else value
    return '"' + text.replace('"', '""') + '"' if NEEDS_QUOTES.search(text) else text


def read_names(cells: Sequence[str]) -> list[Label]:
    """The names that distinct cells stand for: integers if all are written as such, or text."""
    names = [_read_name(cell) for cell in cells]
    numbers = [INTEGER.fullmatch(name) for name in names]
    escaped = any(cell.startswith("'") for cell in cells)
    if not escaped and all(number or not name for number, name in zip(numbers, names, strict=True)):
        return [int(number[1]) if number else "" for number in numbers]
    return list(names)


def tidied(name: Any) -> Any:
    """Text without spaces at either end, and with its accents composed."""
    return unicodedata.normalize("NFC", name.strip()) if isinstance(name, str) else name


def _read_name(cell: str) -> str:
    if cell.startswith("'") and UNSAFE.match(cell[1:]):
        return cell[1:]
    if quoted := QUOTED_AFTER_SPACE.fullmatch(cell):
        cell = quoted[1].replace('""', '"')
    return tidied(cell)
