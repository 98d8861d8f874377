"""Check where results will go before the work that makes them."""

import os
from collections.abc import Container, Mapping, Sequence
from pathlib import Path

from jgem._errors import InputError
from jgem._files.export import written_format
from jgem._files.sources import find_paths

Source = Path | Sequence[str] | None  # what a command reads: a model, or the files of a log

_PICTURES = (".png", ".svg", ".pdf")


def check_outputs(
    outputs: Mapping[str, Path | None],
    source: Source = None,
    tables: Container[str] = ("--edges", "--links"),
) -> None:
    """Refuse a path, given by its flag, that cannot be written or that holds something else.

    The flags in `tables` name files of rows, whose ending gives their format.
    """
    taken = [("the input", Path(name)) for name in find_paths(source)] if source else []
    for flag, path in outputs.items():
        if path is None:
            continue
        folder = path.resolve().parent
        if path.is_dir():
            raise InputError(f"{flag} {path} is a folder: name a file")
        if not folder.is_dir():
            raise InputError(f"{flag} {path}: the folder {path.parent} does not exist")
        # A file is replaced by way of its folder, and a device such as /dev/null is written to.
        needed = [path] if path.exists() else []
        needed += [folder] if path.is_file() or not path.exists() else []
        if not all(os.access(place, os.W_OK) for place in needed):
            raise InputError(f"{flag} {path}: there is no permission to write there")
        if flag == "--plot" and path.suffix.lower() not in _PICTURES:
            raise InputError(f"--plot {path} must end in one of {', '.join(_PICTURES)}")
        if flag in tables:
            written_format(path)
        for owner, other in taken:
            if _same_file(path, other):
                raise InputError(f"{flag} {path} would overwrite {owner}")
        taken.append((f"the file of {flag}", path))


def _same_file(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return one.resolve() == other.resolve()
