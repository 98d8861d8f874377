"""Time and memory of repeated calls. It imports nothing that a peer's environment lacks."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_WARM_SECONDS = 5
_WARM_CALLS = 5


def measure(work: Callable[[], T], compiles: bool) -> tuple[T, dict[str, float]]:
    """The result, the first call's time and peak memory, and the least time of a few calls."""
    seconds: list[float] = []
    peak = 0
    while len(seconds) <= _WARM_CALLS and sum(seconds[compiles:]) < _WARM_SECONDS:
        began = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - began)
        peak = peak or _peak_bytes()
    return result, {"cold": seconds[0], "warm": min(seconds), "peak": peak}


def _peak_bytes() -> int:
    """This process's greatest resident memory, on Linux. `getrusage` counts its parent's too."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
