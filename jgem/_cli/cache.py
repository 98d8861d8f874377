"""Keep compiled code between runs, in JAX's persistent cache in the user's cache folder."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

_MOST_BYTES = 500 * 10**6
_ENTRIES = "*-cache"  # JAX names an entry by its function, then a hash, then this ending
_FAILURE = re.compile(r"Error (reading|writing) persistent compilation cache entry for '([^']*)'")


def keep_compiled_code() -> None:
    """Turn the cache on, unless the user has set it up or its folder cannot be written.

    Call it before JAX is imported, which is when JAX reads these variables.
    """
    is_off = os.environ.get("JAX_ENABLE_COMPILATION_CACHE", "").lower() in ("0", "false")
    if is_off or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    import platformdirs

    try:
        folder = platformdirs.user_cache_path("jgem", appauthor=False) / "compiled"
        # The entries are run as code, so nobody else may write them.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # the latter if the user has no home
        return
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        return
    trim(folder, _MOST_BYTES)
    _recover_quietly(folder)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def trim(folder: Path, most_bytes: int) -> None:
    """Delete the entries that were used longest ago, until the rest fit.

    JAX's own limit needs a file lock, and in JAX 0.10 one interrupted write stops all later ones.
    """
    with suppress(OSError):  # another run may be trimming too
        entries = [(path, path.stat()) for path in folder.glob(_ENTRIES)]
        entries.sort(key=lambda entry: max(entry[1].st_atime, entry[1].st_mtime), reverse=True)
        for path, status in entries:
            most_bytes -= status.st_size
            if most_bytes < 0:
                path.unlink()


def _recover_quietly(folder: Path) -> None:
    """Hide JAX's warnings about the cache, and delete a function's entries if one is unreadable.

    Ctrl-C or a full disk can leave half an entry. JAX then compiles anew, but never replaces it.
    """
    show_others = warnings.showwarning

    def show(message: Warning | str, *details: Any, **more: Any) -> None:
        failure = _FAILURE.match(str(message))
        if failure is None:
            show_others(message, *details, **more)
        elif failure[1] == "reading":
            with suppress(OSError):
                for path in folder.glob(_ENTRIES):
                    if path.name.startswith(f"{failure[2]}-"):
                        path.unlink()

    warnings.filterwarnings("always", _FAILURE.pattern)
    warnings.showwarning = show
