"""How names are spelled in a CSV file, which has no types and which a spreadsheet may open."""

import re
import unicodedata
from collections.abc import Sequence

from jgem._events.events import Label

# What a spreadsheet would run as a formula, or the reader would trim, after any apostrophes.
UNSAFE = re.compile(r"'*[\s=+\-@\uff1d\uff0b\uff0d\uff20]|.*\s\Z", re.DOTALL)
INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,18})(?:\.0+)?")
QUOTED_AFTER_SPACE = re.compile(r' +"(.*)" *', re.DOTALL)


def escape(name: Label) -> Label:
    """Put an apostrophe before a name that would not stay the text it is."""
    return f"'{name}" if isinstance(name, str) and UNSAFE.match(name) else name


def read_names(cells: Sequence[str]) -> list[Label]:
    """The names that distinct cells stand for: integers if all are written as such, or text."""
    names = [_read_name(cell) for cell in cells]
    numbers = [INTEGER.fullmatch(name) for name in names]
    if all(number or not name for number, name in zip(numbers, names, strict=True)):
        return [int(number[1]) if number else "" for number in numbers]
    return list(names)


def _read_name(cell: str) -> str:
    if cell.startswith("'") and UNSAFE.match(cell[1:]):
        return cell[1:]
    if quoted := QUOTED_AFTER_SPACE.fullmatch(cell):
        cell = quoted[1].replace('""', '"')
    return unicodedata.normalize("NFC", cell.strip())
