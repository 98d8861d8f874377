"""How a verb's command is declared. `verbs.py` lists them, and `answer.py` runs them."""

from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import Any, Literal, NamedTuple


class Option(NamedTuple):
    """A flag that becomes a keyword of the call, if it is given.

    Attributes:
        flag: Such as `--count`.
        summary: Its line in `--help`.
        keyword: The name that the call takes it by.
        how: Further arguments for `ArgumentParser.add_argument`.
        role: A `"log"` is read with the reader's flags, and passed as events. An `"output"` is the
            path of a table to write, which is checked before the work.
    """

    flag: str
    summary: str
    keyword: str
    how: dict[str, Any]
    role: Literal["value", "log", "output"] = "value"


# How argparse reads an option that names an edge, and may be repeated.
PAIRS: dict[str, Any] = {"action": "append", "nargs": 2, "metavar": ("PARENT", "CHILD")}


def option(
    flag: str,
    metavar: str,
    summary: str,
    keyword: str | None = None,
    role: Literal["value", "log", "output"] = "value",
    **how: Any,
) -> Option:
    """An `Option`, whose keyword is by default spelled like its flag."""
    keyword = keyword or flag.removeprefix("--").replace("-", "_")
    return Option(flag, summary, keyword, {"metavar": metavar, **how}, role)


class Verb(NamedTuple):
    """A command that makes one call, and prints the result as a table or as JSON.

    Attributes:
        name: The command's name.
        summary: Its line in `--help`.
        call: Takes the model and the events, if the command has them, and then the options that
            were given. It must reach the library lazily, so that `--help` does not import JAX.
        record: Gives the result's JSON object. Arrays, dataclasses and named tuples may be in it.
        options: The command's own flags.
        model: Whether the first argument is a saved model.
        log: Whether the next are the files of a log, with the reader's flags.
        learns: Whether it takes the learners' flags too, such as `--fdr`.
        table: Gives the result's table.
    """

    name: str
    summary: str
    call: Callable[..., Any]
    record: Callable[[Any], dict[str, Any]]
    options: Sequence[Option] = ()
    model: bool = True
    log: bool = True
    learns: bool = False
    table: Callable[[Any], Any] = methodcaller("table")


def fields(*names: str) -> Callable[[Any], dict[str, Any]]:
    """A `Verb.record` that holds these attributes of the result."""
    return lambda result: {name: getattr(result, name) for name in names}
