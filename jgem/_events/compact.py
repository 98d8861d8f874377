"""Dates and times of day written without separators, which also parse as numbers."""

import re

from jgem._events.cells import Cells

_MONTH, _DAY, _SIXTY = r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])", r"[0-5]\d"
_HOUR = r"([01]\d|2[0-3])"
DATE = rf"(19|20)\d\d{_MONTH}{_DAY}"
# No count of seconds, or of their thousandths, since 1970 has this form.
STAMP = rf"{DATE}[T _-]?{_HOUR}{_SIXTY}({_SIXTY}\.?\d{{0,9}}|\.0+)?Z?"

# These may as well be numbers. Each comes with its layout.
_DOUBTFUL = {
    DATE: "%Y%m%d",
    DATE + _HOUR: "%Y%m%d%H",
    rf"\d\d{_MONTH}{_DAY}": "%y%m%d",
    rf"{_HOUR}{_SIXTY}{_SIXTY}": "%H%M%S",
    rf"{_HOUR}{_SIXTY}{_SIXTY}\.\d+": "%H%M%S.%f",
    rf"{_DAY}{_MONTH}(19|20)\d\d": "%d%m%Y",
    rf"{_MONTH}{_DAY}(19|20)\d\d": "%m%d%Y",
    rf"\d\d{_MONTH}{_DAY}{_HOUR}{_SIXTY}{_SIXTY}": "%y%m%d%H%M%S",
}
# So may these, which have lost a leading zero in a spreadsheet or fit round numbers. Chance
# explains a few of them, so it takes many distinct ones to raise a doubt.
_DOUBTFUL_IF_MANY = {
    rf"(\d|{_HOUR}){_SIXTY}{_SIXTY}": "%H%M%S",
    rf"([1-9]|{_DAY}){_MONTH}\d\d": "%d%m%y",
    rf"([1-9]|{_MONTH}){_DAY}\d\d": "%m%d%y",
}
_MANY = 20


def are_stamps(cells: Cells) -> bool:
    """Whether the cells are like 20240301134601. One bad cell does not turn them into numbers."""
    return bool(cells.head().match(STAMP).mean() > 0.5)


def spelled_out(cells: Cells) -> Cells:
    """Compact stamps in ISO 8601's extended form."""
    cells = cells.replace(r"^(\d{8}[T _-]?\d{4})(?:\.0+)?(Z?)$", r"\100\2")
    parts = r"^(\d{4})(\d\d)(\d\d)[T _-]?(\d\d)(\d\d)(\d\d)\.?"
    return cells.replace(parts, r"\1-\2-\3 \4:\5:\6.").replace(r"\.(Z?)$", r"\1")


def doubtful_layouts(cells: Cells) -> list[str]:
    """The layouts of dates or times of day that fit all of some numbers."""
    head = set(cells.head().text.to_pylist())
    forms = [*_DOUBTFUL.items(), *(_DOUBTFUL_IF_MANY.items() if len(head) >= _MANY else ())]
    fitting = (
        layout
        for pattern, layout in forms
        if all(re.fullmatch(pattern, cell) for cell in head) and cells.all_match(pattern)
    )
    return list(dict.fromkeys(fitting))
