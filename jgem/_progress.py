"""A progress bar for work that turns out to be long."""

import time
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from typing import TypeVar

T = TypeVar("T")

_PATIENCE = 1.0  # seconds of work before a bar appears


def track(items: Iterable[T], total: int, description: str, show: bool = True) -> Iterator[T]:
    """Yield the items, with a passing bar on standard error if a terminal or notebook is there."""
    remaining = iter(items)
    began = time.monotonic()
    done = 0
    for item in remaining:
        yield item
        done += 1
        if show and done < total and time.monotonic() - began > _PATIENCE:
            break
    else:
        return

    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    # In a notebook rich draws with ipywidgets, and warns if that is missing.
    if not (find_spec("ipywidgets") if console.is_jupyter else console.is_terminal):
        yield from remaining
        return
    with Progress(console=console, transient=True) as bar:
        yield from bar.track(remaining, total=total, completed=done, description=description)
