"""Write a file so that it is never seen, or left, half written."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jgem._scratch import temporary


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which takes the place of `path` on success.

    A link keeps its target and a file its permissions. A device or a pipe, which must not be
    replaced, is yielded itself.
    """
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():
        yield target
        return
    target = target.resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}{''.join(target.suffixes[-2:])[-32:]}")
    with temporary(draft):
        try:
            draft.touch(exist_ok=False)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(target)
