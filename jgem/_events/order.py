"""Sort events by sequence, time and label, doing only the work that their order calls for."""

import numpy as np

from jgem._limits import MAX_LABELS


def sort_rows(
    times: np.ndarray, codes: np.ndarray, sequence: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The times and their codes, sorted by sequence and then by time."""
    falls = times[1:] < times[:-1]
    if sequence is None or not times.size:
        return _sort_all(times, codes, None) if falls.any() else (times, codes)
    last = int(sequence.max())
    narrow = sequence.astype(np.min_scalar_type(last))  # NumPy radix-sorts up to 16 bits
    changes = narrow[1:] != narrow[:-1]
    if falls.any() and (np.count_nonzero(changes) > last or (falls & ~changes).any()):
        return _sort_all(times, codes, narrow)
    if not (narrow[1:] < narrow[:-1]).any():
        return times, codes
    order = np.argsort(narrow, kind="stable")
    return times.take(order), codes.take(order)


def _sort_all(
    times: np.ndarray, codes: np.ndarray, sequence: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Sort rows that are in no order.

    Whole times are packed with the rest into one integer, which is several times quicker to sort
    than a permutation is to find and follow.
    """
    code_bits, time_bits = int(codes.max()).bit_length(), int(times.max()).bit_length()
    sequence_bits = 0 if sequence is None else int(sequence.max()).bit_length()
    fits = code_bits + time_bits + sequence_bits < 64 and times.min() >= 0
    if fits and np.array_equal(keys := times.astype(np.int64), times):
        if sequence is not None:
            keys |= np.left_shift(sequence, time_bits, dtype=np.int64)
        keys <<= code_bits
        keys |= codes
        keys.sort()
        codes = keys.astype(np.int32) & ((1 << code_bits) - 1)
        keys >>= code_bits
        keys &= (1 << time_bits) - 1
        return keys.astype(times.dtype), codes
    order = np.argsort(times)
    if sequence is not None:
        order = order[np.argsort(sequence[order], kind="stable")]
    return times[order], codes[order]


def sort_ties(ticks: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Order the codes of simultaneous events, so that row order leaves no trace."""
    tied = ticks[1:] == ticks[:-1]
    if not (tied & (codes[1:] < codes[:-1])).any():
        return codes
    at = np.flatnonzero(np.r_[tied, False] | np.r_[False, tied])
    keys = np.cumsum(np.r_[True, ~tied][at]) * MAX_LABELS + codes[at]
    keys.sort()
    codes = codes.copy()
    codes[at] = keys % MAX_LABELS
    return codes
