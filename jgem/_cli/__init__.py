"""The `jgem` command. JAX is imported only once a command runs, so `--help` is immediate."""

import contextlib
import importlib
import io
import os
import sys
from collections.abc import Sequence

from jgem._cli.arguments import parser, with_flags
from jgem._cli.cache import keep_compiled_code
from jgem._cli.interrupt import exit_on_interrupt
from jgem._errors import FitError, InputError


def program() -> int:
    """Run the command that this process was started for."""
    return main(owns_process=True)


def main(arguments: Sequence[str] | None = None, *, owns_process: bool = False) -> int:
    """Run a command, and return its exit status. Only a process's owner may set up JAX's cache."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a label may lie outside the terminal's encoding
            stream.reconfigure(errors="backslashreplace")
    options = parser().parse_args(arguments)
    try:
        with exit_on_interrupt():
            if owns_process:
                keep_compiled_code()
            importlib.import_module(f"jgem._cli.{options.command}").run(options)
        sys.stdout.flush()
    except (InputError, FitError) as error:
        return _fail(with_flags(str(error)))
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        return _fail("there is not enough memory")
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except Exception as error:
        if os.environ.get("JGEM_TRACEBACK"):
            raise
        return _fail(f"unexpected {error!r}; set JGEM_TRACEBACK=1 to see where")
    return 0


def _fail(message: str, status: int = 1) -> int:
    from jgem._display import printable

    print(f"jgem: error: {printable(message)}", file=sys.stderr)
    return status
