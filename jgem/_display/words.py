"""Labels, numbers and times as short text."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from jgem._events.events import Label

_JOINERS = "\u200c\u200d"  # invisible, but part of Persian and Indic spelling, and of emoji
_LEAST_P_VALUE = 1e-4  # further out, the digits of a normal approximation mean little
_UNITS = (("d", 86_400.0), ("h", 3_600.0), ("min", 60.0), ("s", 1.0), ("ms", 1e-3), ("us", 1e-6))


def printable(text: object) -> str:
    """Text on one line, with every character that could steer a terminal written as its escape.

    Examples:
        >>> print(printable("red\\x1b[31m\\n"))
        red\\x1b[31m\\n
    """
    return "".join(
        char
        if char.isprintable() or char in _JOINERS or unicodedata.category(char) == "Zs"
        else char.encode("unicode_escape").decode()
        for char in str(text)
    )


def short_names(
    labels: Sequence[Label], width: int = 40, spell: Callable[[Label], str] = printable
) -> dict[Label, str]:
    """A printable name for each label, cut in the middle to about `width` columns.

    Names that would look alike get their label's position, so that no two are confused.
    """
    names = [shortened(spell(label), width) for label in labels]
    uses = Counter(names)
    return {
        label: name if uses[name] == 1 else f"{name} #{position}"
        for position, (label, name) in enumerate(zip(labels, names, strict=True))
    }


def shortened(text: str, width: int) -> str:
    """Text cut in the middle, if it is wider than `width` columns."""
    from rich.cells import cell_len, set_cell_size

    if cell_len(text) <= width:
        return text
    tail = set_cell_size(text[::-1], width // 3).rstrip()[::-1]
    return set_cell_size(text, width - width // 3 - 3).rstrip() + "..." + tail


def number(value: float, digits: int = 3) -> str:
    """A number to some significant digits. Whole digits are kept up to a thousand million."""
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:.0f}"
    return f"{float(f'{value:.{digits}g}'):.{digits + 1}g}"  # rounded first, so 99.99 gives 100


def ratio(effect: float) -> str:
    """The rate ratio that a log rate ratio stands for."""
    return number(math.exp(effect) if effect < 700 else math.inf)


def signed(value: float) -> str:
    """A change, to two digits and with its sign."""
    return ("+" if value > 0 else "") + number(value, 2)


def percent(share: float) -> str:
    """A share, to two digits."""
    return f"{number(100 * share, 2)}%"


def p_value(chance: float | None) -> str | None:
    """A p-value, if there is one."""
    if chance is None:
        return None
    return f"<{_LEAST_P_VALUE:g}" if chance < _LEAST_P_VALUE else number(chance, 2)


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as `1 edge` or `1,200 edges`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def lag(length: float, dated: bool, digits: int = 3) -> str:
    """A length of time: in a unit that suits it if the times were dates, or else a bare number.

    Examples:
        >>> lag(300, dated=True), lag(90, dated=True), lag(300, dated=False)
        ('5 min', '90 s', '300')
    """
    if not dated or length == 0 or not math.isfinite(length):
        return number(length, digits)
    for name, size in _UNITS:
        units = abs(length) / size
        # 90 s reads better than 1.5 min, but 1500 ms no better than 1.5 s.
        if units >= (2 if size > 1 else 1) or math.isclose(units, 1, rel_tol=1e-6):
            return f"{number(length / size, digits)} {name}"
    return f"{number(length, digits)} s"


def window(lo: float, hi: float, dated: bool) -> str:
    """The lags `(lo, hi]`, with enough digits to show how wide the window is."""
    narrowness = hi / (hi - lo) if lo < hi < math.inf else 1
    digits = 3 + min(int(math.log10(narrowness)), 12)
    return f"({lag(lo, dated, digits)}, {lag(hi, dated, digits)}]"


def moment(time: float, dated: bool) -> str:
    """A point in time: a number, or an ISO date (in UTC if the dates had a zone)."""
    if not dated:
        return f"{time:.15g}"
    return str(np.datetime64(round(time * 1e6), "us")).rstrip("0").rstrip(".")
