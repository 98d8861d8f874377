"""Temporary files and folders, listed so that a command that must exit at once can remove them."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_in_use: set[Path] = set()


@contextmanager
def temporary(path: Path) -> Iterator[Path]:
    """Remove whatever is at a path when the block ends."""
    _in_use.add(path)
    try:
        yield path
    finally:
        _remove(path)
        _in_use.discard(path)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder that lasts as long as the block."""
    with temporary(Path(tempfile.mkdtemp(prefix="jgem-"))) as folder:
        yield folder


def remove_temporaries() -> None:
    """Remove all that are in use."""
    for path in list(_in_use):
        _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()
