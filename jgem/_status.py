"""How a computation ended. Compiled code cannot raise, so it returns one of these codes."""

from enum import IntEnum

import numpy as np
from jax.typing import ArrayLike

from jgem._errors import FitError


class Status(IntEnum):
    """Why a fit or a simulation stopped."""

    OK = 0
    MAX_WINDOWS = 1
    MAX_EVENTS = 2
    MAX_ITERATIONS = 3
    RUNAWAY = 4
    STALLED = 5
    BAD_VALUES = 6
    COARSE_TICKS = 7
    SHORT_HISTORY = 8

    @property
    def message(self) -> str:
        """What happened, and what to do next."""
        return _MESSAGES[self]


_MESSAGES = {
    Status.OK: "finished",
    Status.MAX_WINDOWS: "a label needed more windows than there was room for: raise max_windows",
    Status.MAX_EVENTS: "the simulation needed more events than there was room for: "
    "raise max_events",
    Status.MAX_ITERATIONS: "the solver ran out of iterations: raise max_iterations or the penalty",
    Status.RUNAWAY: "the process ran away, with rates growing without bound: "
    "clip the counts, or weaken the excitation",
    Status.STALLED: "the solver cannot reach the tolerance in this precision: "
    "raise the tolerance, or turn on 64-bit mode",
    Status.BAD_VALUES: "the input holds values that cannot be used: "
    "call the function outside jit to see which",
    Status.COARSE_TICKS: "32-bit ticks are too coarse for these rates or windows: "
    "simulate outside jit, turn on 64-bit mode, or shorten the duration",
    Status.SHORT_HISTORY: "a window reaches further back than the blocks of the log remember: "
    "raise history= in jgem.shard",
}


def raise_unless_ok(status: ArrayLike) -> None:
    """Turn a code, or the first failure in a batch of codes, into an exception."""
    codes = np.asarray(status)
    failed = np.flatnonzero(codes)
    if failed.size:
        where = f"{failed.size} of {codes.size} failed; in item {failed[0]}, " if codes.ndim else ""
        raise FitError(where + Status(int(codes.flat[failed[0]])).message)
