"""The commands and their options."""

import math
import re
from argparse import Action, ArgumentParser, ArgumentTypeError
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

MODELS = ("loglinear", "tgem", "par")
READER_OPTIONS = (
    *("time", "label", "sequence", "lifecycle", "time_format", "decimal", "encoding", "sheet"),
    *("timezone", "unit", "start", "end", "resolution", "drop_missing"),
)
# The keywords that every learner takes, with their flags. One that is not given is None.
LEARNER_FLAGS = {
    "fdr": "--fdr",
    "horizon": "--horizon",
    "forbidden": "--forbid",
    "required": "--require",
    "self_loops": "--no-self-loops",
    "inputs": "--input",
    "context": "--no-context",
    "max_windows": "--max-windows",
}
_SPELLED_ALIKE = (*READER_OPTIONS, "fdr", "horizon", "max_windows", "width")
_KEYWORD = re.compile(r"(?<![\w'\"])(" + "|".join(_SPELLED_ALIKE) + r")=(True|False)?")


def with_flags(message: str) -> str:
    """A message that names options as Python does, such as `time_format=`, with flags instead."""

    def flag(keyword: re.Match[str]) -> str:
        has_value = re.match(r"[\w'\"]", message[keyword.end() :])
        prefix = "--no-" if keyword[2] == "False" else "--"
        return prefix + keyword[1].replace("_", "-") + ("=" if has_value else "")

    return _KEYWORD.sub(flag, message)


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"jgem: error: {message} (see {self.prog} --help)\n")


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version  # slow to import, and seldom needed

        print("jgem", version("jgem"))
        parser.exit()


def parser() -> ArgumentParser:
    """The parser for all commands. Each is run by the module of its name."""
    root = _Parser(
        prog="jgem",
        description="Learn from a log of timestamped events which events drive which.",
        epilog="Try `jgem demo`, then `jgem learn` on a CSV file with a time and a label column.",
    )
    root.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    demo = command("demo", "simulate a small log, learn from it, and compare with the truth")
    _add_seed(demo)
    _add_path(demo, "--out", "MODEL", "save the learned model")
    _add_report(demo)

    learn = command("learn", "learn a graph from a log")
    _add_reader(learn)
    _add_model_choice(learn)
    _add_learner_options(learn)
    _add_path(learn, "--out", "MODEL", "save the model")
    _add_report(learn)

    show = command("show", "print or draw a saved model")
    _add_model(show)
    _add_report(show)

    score = command("score", "score a log under a saved model")
    _add_model(score)
    _add_reader(score)
    score.add_argument("--check", action="store_true", help="also test the goodness of fit")
    _add_json(score)

    simulate = command("simulate", "draw a log from a saved model, as CSV")
    _add_model(simulate)
    simulate.add_argument(
        "--duration",
        type=_positive,
        metavar="T",
        help="in the model's unit (seconds for dates); by default, enough for 1,000 events",
    )
    _add_seed(simulate)
    _add_path(simulate, "--out", "FILE", "write here instead of to standard output")
    return root


def _add_model_choice(command: ArgumentParser) -> None:
    add = command.add_argument_group("the model").add_argument
    add(
        "--model",
        choices=MODELS,
        help="loglinear (default) for any number of parents, tgem (default with --rates) for few "
        "parents and any interaction, par for many labels and little data",
    )
    add(
        "--search",
        type=_positive,
        metavar="C",
        help="run the paper's search for a tgem model, with the first window (0, C]",
    )
    add("--width", type=_positive, metavar="W", help="learn a par model with bins of this width")


def _add_learner_options(command: ArgumentParser) -> None:
    group = command.add_argument_group("learning", "Times are in the log's unit.")

    def add(keyword: str, summary: str, **how: Any) -> None:
        group.add_argument(LEARNER_FLAGS[keyword], dest=keyword, help=summary, **how)

    pair = {"action": "append", "nargs": 2, "metavar": ("PARENT", "CHILD")}
    off = {"action": "store_const", "const": False}
    add("fdr", "the false discovery rate among the edges; default 0.05", type=_share, metavar="Q")
    add("horizon", "the longest lag to look at", type=_positive, metavar="LAG")
    add("forbidden", "rule out an edge; may be repeated", **pair)
    add("required", "keep an edge; may be repeated", **pair)
    add("self_loops", "no label is its own parent", **off)
    add(
        "inputs",
        "a label that comes from outside; may be repeated",
        action="append",
        metavar="LABEL",
    )
    add("context", "do not allow for the clock, sequences, activity or order", **off)
    add("max_windows", "the most windows for one label", type=_count, metavar="N")


def _add_reader(command: ArgumentParser) -> None:
    command.add_argument(
        "file",
        nargs="+",
        metavar="FILE",
        help="CSV, JSON, a workbook, XES, Parquet or Feather, perhaps compressed; "
        "several or a pattern are one log, and - is standard input",
    )
    add = command.add_argument_group(
        "reading the log", "Columns with usual names are found. Dates count in seconds."
    ).add_argument
    add("--time", action="append", metavar="COLUMN", help="repeat it for a date and a time")
    add("--label", metavar="COLUMN", help="the kind of each event")
    add("--no-label", dest="label", action="store_const", const=False, help="all are of one kind")
    add("--sequence", metavar="COLUMN", help="the trial, case or device of each event")
    add("--no-sequence", dest="sequence", action="store_const", const=False, help="ignore any")
    add("--lifecycle", metavar="COLUMN", help="tells an activity's start from its completion")
    add("--no-lifecycle", dest="lifecycle", action="store_const", const=False, help="keep both")
    add("--timezone", metavar="ZONE", help="the zone of local times, such as Europe/Berlin")
    add("--unit", metavar="UNIT", help="what numbers count from 1970: s, ms, us or ns; or excel")
    add("--time-format", metavar="FORMAT", help="such as '%%d/%%m/%%Y %%H:%%M'")
    add(
        "--decimal",
        choices=(".", ","),
        metavar="MARK",
        help="the decimal mark, if the file leaves it open",
    )
    add("--encoding", metavar="NAME", help="such as cp1251, if it is not found")
    add("--sheet", action="append", metavar="NAME", help="the sheet of a workbook; may be repeated")
    add(
        "--start",
        metavar="TIME",
        help="when observation began, or 'first' for the log's first event; "
        "by default, each sequence's own first",
    )
    add("--end", metavar="TIME", help="when it ended, or 'last'; by default, each one's own last")
    add("--resolution", metavar="STEP", help="the clock's step, or 0 for none")
    add("--drop-missing", action="store_true", help="drop rows with an empty cell, and count them")


def _add_report(command: ArgumentParser) -> None:
    _add_path(command, "--plot", "FILE", "draw the graph, as .png, .svg or .pdf")
    _add_path(command, "--edges", "FILE", "write all edges as CSV")
    _add_path(command, "--links", "FILE", "write all links, which have no direction, as CSV")
    command.add_argument(
        "--top",
        type=_whole,
        metavar="N",
        help="print N edges (default 25); 0 prints all edges and links",
    )
    command.add_argument("--rates", action="store_true", help="add each label's rate table (tgem)")
    _add_json(command)


def _add_model(command: ArgumentParser) -> None:
    command.add_argument("saved", type=Path, metavar="MODEL", help="a file from `learn --out`")


def _add_path(command: ArgumentParser, flag: str, name: str, summary: str) -> None:
    command.add_argument(flag, type=Path, metavar=name, help=summary)


def _add_json(command: ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="print one JSON object instead")


def _add_seed(command: ArgumentParser) -> None:
    command.add_argument("--seed", type=_whole, default=0, metavar="N", help="default 0")


def _positive(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ArgumentTypeError(f"needs a positive number, not {text!r}")


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise ArgumentTypeError(f"needs a number between 0 and 1, not {text!r}")


def _count(text: str) -> int:
    with suppress(ArgumentTypeError):
        if count := _whole(text):
            return count
    raise ArgumentTypeError(f"needs a whole number from 1 to 10^18, not {text!r}")


def _whole(text: str) -> int:
    if not text.isdecimal() or len(text) > 18:
        raise ArgumentTypeError(f"needs a whole number from 0 to 10^18, not {text!r}")
    return int(text)
