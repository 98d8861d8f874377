"""Arrow arrays of cells, and the ways between them and NumPy.

Arrow imports pandas, which takes longer than reading a small log, as soon as it converts a Python
value or calls `to_numpy`. So the path of a clean file does neither.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jgem._errors import InputError

Column: TypeAlias = pa.Array | pa.ChunkedArray

SAMPLE = 500


def as_numpy(array: Column) -> np.ndarray:
    """Numbers or booleans, none of them null, as a read-only NumPy array."""
    if pa.types.is_boolean(array.type):
        return as_numpy(array.cast(pa.uint8())).view(bool)
    return np.from_dlpack(whole(array))


def whole(column: Column) -> pa.Array:
    """A column in one piece."""
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


class Cells(NamedTuple):
    """Times written as text, with a description of the row that each came from."""

    text: Column
    row: Callable[[int], str]

    def quoted(self, at: int) -> str:
        """One cell and its row, for a message."""
        return f"{self.text[at].as_py()[:60]!r} in {self.row(at)}"

    def error(self, at: int, problem: str) -> InputError:
        """An error about one cell."""
        return InputError(f"the time {self.quoted(at)} {problem}")

    def match(self, pattern: str) -> np.ndarray:
        """Which cells match a regular expression from end to end."""
        return as_numpy(pc.match_substring_regex(self.text, f"^(?:{pattern})$"))

    def head(self) -> "Cells":
        """The first cells, on which a wrong guess costs little."""
        return self._replace(text=self.text[:SAMPLE])

    def all_match(self, pattern: str) -> bool:
        """Whether every cell matches."""
        return bool(self.head().match(pattern).all() and self.match(pattern).all())

    def select(self, rows: np.ndarray) -> "Cells":
        """The cells at some positions."""
        return Cells(self.text.take(rows), lambda at: self.row(int(rows[at])))

    def replace(self, pattern: str, replacement: str) -> "Cells":
        """The cells with every match of a regular expression replaced."""
        return self._replace(text=pc.replace_substring_regex(self.text, pattern, replacement))

    def cast(self, *types: pa.DataType) -> Column | None:
        """The cells as the first of the types that can hold them all."""
        for kind in types:
            try:
                self.head().text.cast(kind)  # Arrow does not stop at the first failure
                return self.text.cast(kind)
            except pa.ArrowInvalid:
                continue
        return None
