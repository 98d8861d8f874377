"""Numbers written as text, with either decimal mark and any usual mark between thousands."""

import pyarrow as pa

from jgem._events.cells import Cells, as_numpy
from jgem._events.compact import doubtful_layouts
from jgem._events.times import Times, from_numbers

OTHER_MARK = {".": ",", ",": "."}
MAYBE_THOUSANDS = r"[+-]?(0|[1-9]\d{0,2}(\.\d{3})?)"
LOOKS_LIKE_ONE = (
    r"[+-]?(\d[\d,']*( \d{3})*([.,]\d*)?|\.\d+|\d{1,3}(\.\d{3})+(,\d*)?)([eE][+-]?\d+)?"
)


def plain_numbers(cells: Cells) -> Times | None:
    """The cells as numbers, if they are all written as a program would write them."""
    numbers = cells.cast(pa.int64(), pa.float64())
    return None if numbers is None else from_numbers(as_numpy(numbers))


def check_not_dates(cells: Cells) -> None:
    """Refuse plain numbers that may as well be dates or times of day."""
    if layouts := doubtful_layouts(cells):
        choices = " or ".join(map(repr, layouts))
        raise cells.error(
            0, f"may be a date or a number: pass time_format={choices}, or decimal='.' for numbers"
        )


def check_not_thousands(cells: Cells, commas_likely: bool) -> None:
    """Refuse plain numbers whose points may as well set off thousands."""
    if cells.all_match(MAYBE_THOUSANDS) and (pointed := cells.match(r".*\..*")).any():
        # A program that pads 1.23 to 1.230 would also have padded 12.
        padded_unevenly = not pointed.all() and cells.match(r".*\...0").any()
        if commas_likely or padded_unevenly:
            raise _ambiguous(cells, int(pointed.argmax()))


def written_numbers(cells: Cells, decimal: str | None, commas_likely: bool) -> Times:
    """Read numbers as people write them. Only one decimal mark may fit them all."""
    fits = {mark: cells.match(_pattern(mark)) for mark in decimal or OTHER_MARK}
    marks = [mark for mark, fit in fits.items() if fit.all()]
    if not marks:
        mark = max(fits, key=lambda mark: fits[mark].sum())
        raise cells.error(int(fits[mark].argmin()), f"is not a number like 1234{mark}5")
    if len(marks) > 1 and (marked := cells.match(".*[.,].*")).any():
        if not commas_likely or cells.match(r".*\..*").any():
            raise _ambiguous(cells, int(marked.argmax()))
        marks = [","]
    bare = cells.replace(f"[{OTHER_MARK[marks[0]]}' ]", "").replace(",", ".")
    times = plain_numbers(bare)
    assert times is not None  # the pattern admits nothing else
    return times


def _pattern(mark: str) -> str:
    digits = rf"[0-9]+|[1-9]\d{{0,2}}([{OTHER_MARK[mark]}' ]\d{{3}})+"
    return rf"[+-]?(({digits})([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"


def _ambiguous(cells: Cells, at: int) -> Exception:
    return cells.error(
        at, "may have decimals or thousands, and no other row tells: pass decimal='.' or ','"
    )
