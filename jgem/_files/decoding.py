"""Text files in any encoding, as UTF-8."""

import codecs
import re
import shutil
from pathlib import Path

from jgem._errors import InputError

_BLOCK = 1 << 16
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}")


def as_utf8(path: Path, encoding: str | None, copy: Path) -> tuple[Path, tuple[str, ...]]:
    """The file itself if it is in UTF-8, or else a copy; and a note if its encoding is a guess."""
    given, encoding = encoding, encoding or _find_encoding(path)
    note = "read as Western Windows text, cp1252: if names look wrong, pass encoding="
    notes = (note,) if encoding == "cp1252" and not given else ()
    if codecs.lookup(encoding).name == "utf-8":
        return path, notes
    # Arrow would transcode on a thread of its own, which can hang Python's exit after an error.
    with (
        path.open(encoding=encoding, newline="") as text,
        copy.open("w", encoding="utf-8", newline="") as file,
    ):
        try:
            shutil.copyfileobj(text, file)
        except UnicodeError:
            raise not_text(encoding) from None
    return copy, notes


def not_text(encoding: str) -> InputError:
    """The error for bytes that an encoding does not allow."""
    return InputError(f"this is not {encoding} text: save it as UTF-8, or pass encoding=")


def _find_encoding(path: Path) -> str:
    """The encoding of the first block that is not plain ASCII."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_BLOCK), b"")
        if (sample := next((block for block in blocks if not block.isascii()), None)) is None:
            return "utf-8"
        while sample[-1] > 0x7F and len(sample) < _BLOCK + 4096 and (rest := file.read(4)):
            sample += rest  # so that it does not end within a character

    import charset_normalizer

    # A log's few names are too little to tell a language by. Judged on them, some valid UTF-8
    # passes for cp1252, so the library is given no text to weigh: the first that decodes wins.
    match = charset_normalizer.from_bytes(
        sample, steps=1, chunk_size=1, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None or (match.encoding == "cp1252" and _NOT_WESTERN.search(sample)):
        raise InputError(
            "this is neither Unicode nor Western Windows text: save it as UTF-8, or pass "
            "encoding=, such as 'cp1251' or 'shift_jis'"
        )
    return match.encoding
