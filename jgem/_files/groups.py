"""Whether a column such as `id`, `host` or `user` holds the sequences."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jgem._errors import InputError
from jgem._events.names import MISSING, Coded, listed


def find_sequences(columns: Mapping[Any, Coded], kinds: Coded) -> tuple[Any, list[str]]:
    """The name of the one column that groups events of several labels, or None; and notes."""
    fitting, notes = [], []
    for name, column in columns.items():
        filled = column.codes != MISSING
        codes, rows = column.codes[filled].astype(np.int64), np.count_nonzero(filled)
        count = np.count_nonzero(np.bincount(codes))
        if count in (1, rows):  # a constant, or the rows' own numbers
            continue
        label_of = np.zeros(len(column.values), np.int32)
        label_of[codes] = kinds.codes[filled]
        if 2 * count > rows:
            reason = "its values have under two events each"
        elif len(kinds.values) > 1 and (label_of[codes] == kinds.codes[filled]).all():
            reason = "each of its values has only one label"
        else:
            fitting.append(name)
            continue
        notes.append(f"{name!r} is not the sequence, as {reason}: sequence= can choose it")
    if len(fitting) > 1 or any(_has_gaps(columns[name]) for name in fitting):
        raise InputError(
            f"{listed(fitting)} may hold the sequences, which history never crosses: choose with "
            "sequence=, or pass sequence=False for one sequence"
        )
    if fitting:
        notes.append(f"{fitting[0]!r} is taken to hold sequences: sequence=False merges them")
    return next(iter(fitting), None), notes


def _has_gaps(column: Coded) -> bool:
    return "" in column.values or None in column.values or bool((column.codes == MISSING).any())
