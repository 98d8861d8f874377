"""The kinds of number that an option may take."""

import math
from argparse import ArgumentTypeError
from contextlib import suppress


def positive(text: str) -> float:
    """A finite number above zero."""
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ArgumentTypeError(f"needs a positive number, not {text!r}")


def share(text: str) -> float:
    """A number strictly between 0 and 1."""
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise ArgumentTypeError(f"needs a number between 0 and 1, not {text!r}")


def count(text: str) -> int:
    """A whole number from 1."""
    with suppress(ArgumentTypeError):
        if number := whole(text):
            return number
    raise ArgumentTypeError(f"needs a whole number from 1 to 10^18, not {text!r}")


def whole(text: str) -> int:
    """A whole number from 0."""
    if not text.isdecimal() or len(text) > 18:
        raise ArgumentTypeError(f"needs a whole number from 0 to 10^18, not {text!r}")
    return int(text)
