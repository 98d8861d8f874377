"""What a sequence's last few events say of its ways: how fast it moves, and what it repeats."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Int

from jgem._host import namespace
from jgem._pytree import Array

NO_WAIT = -1  # before a sequence's first event


def habits(
    last: Int[Array, "*time"], steps: Iterable[tuple[Array, Array]], none: int
) -> Int[Array, "*time 4"]:
    """The values of `EARLIER`, `PACE`, `USUAL` and `REPEATS`.

    Args:
        last: The label of the latest event.
        steps: For each event before it, newest first: its label, and the bin of the wait that
            followed it. Those from the first `NO_WAIT` on belong to other sequences.
        none: The bin that stands for no wait to go by.
    """
    xp = namespace(last)
    known = xp.ones_like(last, bool)
    earlier = waits = seen = usual = repeats = xp.zeros_like(last, np.int32)
    for back, (code, wait) in enumerate(steps):
        known = known & (wait != NO_WAIT)
        same = known & (code == last)
        waits, seen = waits + wait * known, seen + known
        usual, repeats = usual + wait * same, repeats + same
        if back == 1:
            earlier = xp.where(known, wait, none)

    def mean(total: Array, count: Array) -> Array:
        return xp.where(count > 0, total // xp.maximum(count, 1), none)

    return xp.stack([earlier, mean(waits, seen), mean(usual, repeats), repeats], axis=-1)
