"""Group equal rows of small integers by their hashes."""

import numpy as np
from jaxtyping import UInt64


def multipliers(size: int, purpose: str) -> UInt64[np.ndarray, "size"]:
    """Random odd numbers. A sum of small integers times these is a 64-bit hash of the integers.

    Each purpose has numbers of its own, so that hashes for different purposes may be added.
    """
    random = np.random.default_rng(list(purpose.encode()))
    return random.integers(2**64, size=size, dtype=np.uint64) | np.uint64(1)


def group(keys: UInt64[np.ndarray, "item"]) -> tuple[np.ndarray, np.ndarray]:
    """Number items so that equal numbers mean equal hashes, and name one of each, in order.

    A table without probing does it, many times faster than a sort. Items that lose their cell to
    another hash go round again.
    """
    items = np.arange(keys.size, dtype=np.int32)
    leaders, waiting = items.copy(), items
    mixer = multipliers(1, "cells")[0]
    while waiting.size:
        bits = waiting.size.bit_length()
        keys = keys * mixer
        cells = (keys >> np.uint64(64 - bits)).astype(np.intp)
        table = np.empty(1 << bits, np.int32)
        table[cells] = items[: waiting.size]
        winners = table[cells]
        leaders[waiting] = waiting[winners]
        lost = np.flatnonzero(keys[winners] != keys)
        waiting, keys = waiting[lost], keys[lost]
    chosen = np.flatnonzero(leaders == items)
    numbers = np.empty(items.size, np.int32)
    numbers[chosen] = items[: chosen.size]
    return numbers[leaders], chosen
