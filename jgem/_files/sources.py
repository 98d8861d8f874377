"""From the paths that a user gives to plain files: patterns, pipes, compression and archives."""

import contextlib
import glob
import io
import lzma
import os
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

import pyarrow as pa
from xopen import xopen

from jgem._errors import InputError
from jgem._files.formats import ARCHIVES, format_of
from jgem._limits import EXPANSION_FLOOR, MAX_EXPANSION, MAX_FILES

STANDARD_INPUT = "-"
_BLOCK = 1 << 20
_ARCHIVE_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError)


class File(NamedTuple):
    """A file that is not compressed and can be read twice, or a folder.

    Attributes:
        path: Where it is.
        form: The suffix that tells its format.
        member: Its name in its archive, if it came from one.
    """

    path: Path
    form: str
    member: str | None = None


def find_paths(given: Any) -> list[str]:
    """The distinct paths in one path or pattern, or in a list of them."""
    many = isinstance(given, list | tuple | set | Iterator)
    found: dict[Path, str] = {}
    for entry in sorted(given, key=str) if isinstance(given, set) else given if many else [given]:
        if not isinstance(entry, str | os.PathLike):
            kind = type(entry).__name__
            raise InputError(f"expected a path, not {kind}; from_frame takes a table")
        name = os.path.expanduser(entry)  # noqa: PTH111 (Path would turn ./- into -)
        paths = [name]
        if glob.escape(name) != name and not os.path.lexists(name):
            # Unlike Path.glob, this takes an absolute pattern.
            paths = sorted(glob.glob(name, recursive=True))  # noqa: PTH207
            if not paths:
                raise InputError(f"{name}: no file has this name, or matches it as a pattern")
        found |= {Path(path).absolute(): path for path in paths}
    if not found:
        raise InputError("there are no events: the list of files is empty")
    return list(found.values())


def plain_files(name: str, scratch: Path) -> list[File]:
    """The file itself, or what it unpacks to in an empty scratch folder."""
    path, form = Path(name), format_of(name)
    if path.is_dir():
        return [File(path, "")]
    if name == STANDARD_INPUT or not path.is_file():  # a pipe can be read only once
        with contextlib.ExitStack() as stack:
            pipe = (
                sys.stdin.buffer if name == STANDARD_INPUT else stack.enter_context(path.open("rb"))
            )
            path = _Unpacker(scratch / "piped", sys.maxsize).copied(pipe)
    unpacker = _Unpacker(scratch / "unpacked", most_unpacked(path))
    path = unpacker.decompressed(path, name)
    return list(unpacker.members(path, ARCHIVES[form])) if form in ARCHIVES else [File(path, form)]


def most_unpacked(path: Path) -> int:
    """The bytes to which a file may unpack."""
    return max(MAX_EXPANSION * path.stat().st_size, EXPANSION_FLOOR)


class _Unpacker:
    """Writes streams to numbered files, up to a limit on all their bytes."""

    def __init__(self, stem: Path, limit: int) -> None:
        self.stem, self.limit = stem, limit
        self.files = self.written = 0

    def copied(self, stream: IO[bytes]) -> Path:
        self.files += 1
        path = self.stem.with_name(f"{self.stem.name}-{self.files}")
        with path.open("wb") as file:
            while block := _read_block(stream):
                self.written += file.write(block)
                if self.written > self.limit:
                    raise InputError(
                        f"it unpacks to more than the limit of {self.limit / 1e6:,.0f} MB for a "
                        "file of its size: if that is right, unpack it first"
                    )
        return path

    def decompressed(self, path: Path, name: str) -> Path:
        if name.lower().endswith(".lz4"):  # the one format of the manual that xopen lacks
            with pa.input_stream(path, "lz4") as stream:
                return self.copied(stream)
        # Without a name to go by, xopen tells the compression from the first bytes.
        with (
            io.BufferedReader(pa.OSFile(str(path))) as file,
            xopen(file, "rb", threads=0) as stream,
        ):
            return path if stream is file else self.copied(stream)

    def members(self, path: Path, kind: str) -> Iterator[File]:
        import fsspec

        try:
            with path.open("rb") as file:
                archive = fsspec.filesystem(kind, fo=file, skip_instance_cache=True)
                names = [name for name in archive.find("") if not _is_hidden(name)]
                if not 0 < len(names) <= MAX_FILES:
                    raise InputError(
                        f"the archive holds {len(names):,} files, and may hold 1 to {MAX_FILES:,}"
                    )
                for name in names:
                    with archive.open(name) as member:
                        plain = self.decompressed(self.copied(member), name)
                    yield File(plain, format_of(name), name)
        # zipfile raises RuntimeError for a password, and for a method that it lacks.
        except (*_ARCHIVE_DAMAGE, RuntimeError, KeyError) as error:
            raise InputError(f"this {kind} archive cannot be read: {error}") from None


def _read_block(stream: IO[bytes]) -> bytes:
    try:
        return stream.read(_BLOCK)
    except MemoryError:
        raise
    except Exception as error:  # each codec has errors of its own
        raise InputError(f"the file is damaged or truncated: {error}") from None


def _is_hidden(name: str) -> bool:
    """Whether a member is one of those that an operating system adds to an archive."""
    path = PurePath(name)
    return path.name.startswith(".") or path.name == "Thumbs.db" or "__MACOSX" in path.parts
