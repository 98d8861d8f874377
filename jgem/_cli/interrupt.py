"""Ctrl-C ends a command at once."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from jgem._scratch import remove_temporaries

_SHOW_CURSOR = b"\x1b[?25h\n"  # which a progress bar hides


@contextmanager
def exit_on_interrupt() -> Iterator[None]:
    """Exit with status 130 on Ctrl-C, without raising `KeyboardInterrupt`.

    Python discards that exception if it arises in a callback, as it often does while JAX is being
    imported. And an orderly exit can crash while other threads are still in compiled code.
    """
    is_ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if is_ours:
        signal.signal(signal.SIGINT, _exit)
    try:
        yield
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _exit(*_: object) -> NoReturn:
    remove_temporaries()
    with suppress(OSError):
        os.write(2, _SHOW_CURSOR * os.isatty(2) + b"jgem: error: interrupted\n")
    os._exit(130)
