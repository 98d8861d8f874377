"""The kernel's rows for host code, which loops over their blocks itself."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from jgem._host import bucket, kernel, pad
from jgem._windows.index import Index
from jgem._windows.rows import CACHED, Ends, Rows, in_time_order, make_rows, source_sizes
from jgem._windows.states import row_states
from jgem._windows.stretches import Stretches
from jgem._windows.windows import UNUSED

_make_rows = kernel(static_argnames="size")(make_rows)
_row_states = kernel(static_argnames="threshold")(row_states)


class StatePath(NamedTuple):
    """A label's state on intervals that tile observed time, in no order."""

    starts: Int[np.ndarray, "piece"]
    lengths: Int[np.ndarray, "piece"]
    stretches: Int[np.ndarray, "piece"]
    states: Int[np.ndarray, "piece"]


def with_room(ends: Ends) -> Ends:
    """Give concrete ends one of a few sizes, so that structures share compilations."""
    used = int(ends.size)
    size = bucket(used, least=16)
    fields = zip(ends, (UNUSED, 0, 0), strict=True)
    return Ends(*(pad(field[:used], size, fill) for field, fill in fields))


def row_blocks(index: Index, stretches: Stretches, child: int, ends: Ends) -> Iterator[Rows]:
    """A label's rows, in blocks of any order. One compilation serves every label and structure."""
    sizes = source_sizes(index, stretches, child, ends)
    # Blocks are larger here than in a compiled loop, because each costs a call from Python.
    size = 2048 if index.by_label.size < 2**15 else 8192
    firsts = np.arange(0, sizes.sum(), size)
    for first in in_time_order(firsts, sizes) if index.by_label.size > CACHED else firsts:
        yield _make_rows(index, stretches, np.int32(child), ends, np.int32(first), size=size)


def state_path(
    index: Index, stretches: Stretches, child: int, ends: Ends, threshold: int
) -> StatePath:
    """A label's state over all observed time."""
    ends = with_room(ends)
    return join_blocks(
        (rows, _row_states(rows, ends, threshold))
        for rows in row_blocks(index, stretches, child, ends)
    )


def join_blocks(blocks: Iterable[tuple[Rows, jax.Array]]) -> StatePath:
    """Gather the rows that stand for time from blocks and their states."""
    pieces = []
    for rows, states in blocks:
        kept = np.flatnonzero((np.asarray(rows.lengths) > 0) & ~np.asarray(rows.is_event))
        fields = (rows.starts, rows.lengths, rows.stretches, states)
        pieces.append([np.asarray(field)[kept] for field in fields])
    return StatePath(*map(np.concatenate, zip(*pieces, strict=True)))
