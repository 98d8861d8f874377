"""The commands and their options."""

import re
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn

from jgem._cli import values
from jgem._cli.verb import PAIRS, Verb
from jgem._cli.verbs import VERBS

MODELS = ("loglinear", "tgem", "par")
READER_OPTIONS = (
    *("time", "label", "sequence", "lifecycle", "time_format", "decimal", "encoding", "sheet"),
    *("timezone", "unit", "start", "end", "resolution", "drop_missing"),
    *("observed", "mark", "until"),
)
# The keywords that every learner takes, with their flags. One that is not given is None.
LEARNER_FLAGS = {
    "fdr": "--fdr",
    "horizon": "--horizon",
    "forbidden": "--forbid",
    "required": "--require",
    "self_loops": "--no-self-loops",
    "acyclic": "--acyclic",
    "inputs": "--input",
    "context": "--no-context",
    "max_windows": "--max-windows",
}
_SPELLED_ALIKE = (*READER_OPTIONS, "fdr", "horizon", "max_windows", "width")
_FLAGS = {keyword: "--" + keyword.replace("_", "-") for keyword in _SPELLED_ALIKE}
_KEYWORD = re.compile(r"(?<![\w'\"-])(\w+)=(True|False)?")


def with_flags(message: str, flags: Mapping[str, str] = _FLAGS) -> str:
    """A message that names options as Python does, such as `time_format=`, with flags instead."""

    def flag(keyword: re.Match[str]) -> str:
        if keyword[1] not in flags:
            return keyword[0]
        has_value = re.match(r"[\w'\"]", message[keyword.end() :])
        prefix = "--no-" if keyword[2] == "False" else "--"
        return prefix + flags[keyword[1]].removeprefix("--") + ("=" if has_value else "")

    message = re.sub(r"jgem\.with_(topology|covariates)\b", r"--\1", message)
    return _KEYWORD.sub(flag, message)


def given_among(options: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The options that the user gave. The rest are left to the library's defaults."""
    return {name: value for name in names if (value := getattr(options, name)) is not None}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"jgem: error: {message} (see {self.prog} --help)\n")


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version  # slow to import, and seldom needed

        print("jgem", version("jgem"))
        parser.exit()


def parser() -> ArgumentParser:
    """The parser for all commands. Each is run by the module of its name, or by `answer`."""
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
    _add_page(demo)
    _add_report(demo)

    learn = command("learn", "learn a graph from a log")
    _add_reader(learn)
    _add_model_choice(learn)
    _add_learner_options(learn)
    _add_path(learn, "--out", "MODEL", "save the model")
    _add_page(learn)
    _add_report(learn)

    show = command("show", "print or draw a saved model")
    _add_model(show)
    _add_report(show)

    score = command("score", "score a log under a saved model")
    _add_model(score)
    _add_reader(score)
    score.add_argument("--check", action="store_true", help="also test the goodness of fit")
    _add_json(score)

    page = command("report", "write one self-contained HTML page about a saved model and a log")
    page.set_defaults(command="page", json=False)
    _add_model(page)
    _add_reader(page)
    page.add_argument("--out", type=Path, required=True, metavar="FILE", help="the page")

    simulate = command("simulate", "draw a log from a saved model, as CSV")
    _add_model(simulate)
    simulate.add_argument(
        "--duration",
        type=values.positive,
        metavar="T",
        help="in the model's unit (seconds for dates); by default, enough for 1,000 events",
    )
    _add_seed(simulate)
    _add_path(simulate, "--out", "FILE", "write here instead of to standard output")

    monitor = command("monitor", "score the next batch of a log, and give each event's cause")
    monitor.add_argument("saved", type=Path, metavar="STATE", help="a model, or a file from --out")
    _add_reader(monitor, files="*")
    monitor.add_argument("--through", metavar="TIME", help="also score silence up to this time")
    _add_path(monitor, "--out", "STATE", "save the state for the next batch")
    _add_json(monitor)

    validate = command("validate", "test this installation's statistical promises, by simulation")
    validate.set_defaults(refuse=validate.error)
    validate.add_argument("checks", nargs="*", metavar="CHECK", help="by default, all")
    validate.add_argument("--full", action="store_true", help="use many more replicates")
    _add_seed(validate)
    _add_path(validate, "--out", "FOLDER", "where the report goes; default validation-report")
    validate.set_defaults(out=Path("validation-report"))

    for verb in VERBS:
        _add_verb(command(verb.name, verb.summary), verb)
    return root


def _add_verb(command: ArgumentParser, verb: Verb) -> None:
    command.set_defaults(command="answer", verb=verb)
    if verb.model:
        _add_model(command)
    if verb.log:
        _add_reader(command)
    if verb.learns:
        _add_learner_options(command)
    for option in verb.options:
        # The flag is the option's key, since its keyword may also be one of the reader's.
        command.add_argument(option.flag, dest=option.flag, help=option.summary, **option.how)
    summary = "print N rows; 0 prints all"
    command.add_argument("--top", type=values.whole, metavar="N", help=summary)
    _add_json(command)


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
        type=values.positive,
        metavar="C",
        help="run the paper's search for a tgem model, with the first window (0, C]",
    )
    add(
        "--width",
        type=values.positive,
        metavar="W",
        help="learn a par model with bins of this width",
    )


def _add_learner_options(command: ArgumentParser) -> None:
    group = command.add_argument_group("learning", "Times are in the log's unit.")

    def add(keyword: str, summary: str, **how: Any) -> None:
        group.add_argument(LEARNER_FLAGS[keyword], dest=keyword, help=summary, **how)

    off = {"action": "store_const", "const": False}
    add(
        "fdr",
        "the false discovery rate among the edges; default 0.05",
        type=values.share,
        metavar="Q",
    )
    add("horizon", "the longest lag to look at", type=values.positive, metavar="LAG")
    add("forbidden", "rule out an edge; may be repeated", **PAIRS)
    add("required", "keep an edge; may be repeated", **PAIRS)
    add("self_loops", "no label is its own parent", **off)
    add("acyclic", "no path of edges leads back to its start", action="store_const", const=True)
    add(
        "inputs",
        "a label that comes from outside; may be repeated",
        action="append",
        metavar="LABEL",
    )
    add("context", "do not allow for the clock, sequences, activity or order", **off)
    add("max_windows", "the most windows for one label", type=values.count, metavar="N")


def _add_reader(command: ArgumentParser, files: str = "+") -> None:
    command.add_argument(
        "file",
        nargs=files,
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
    add("--mark", metavar="COLUMN", help="a number on each event, such as its magnitude")
    add("--until", metavar="COLUMN", help="when each event ended")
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
    add(
        "--observed",
        action="append",
        nargs=2,
        metavar=("START", "END"),
        help="an interval that was observed, in place of those two; may be repeated",
    )
    add("--resolution", metavar="STEP", help="the clock's step, or 0 for none")
    add("--drop-missing", action="store_true", help="drop rows with an empty cell, and count them")
    add("--topology", metavar="FILE", help="a table whose first two columns link sequences")
    add(
        "--covariates",
        action="append",
        metavar="FILE",
        help="a table of values by time, by sequence or by both; may be repeated",
    )


def _add_report(command: ArgumentParser) -> None:
    _add_path(command, "--plot", "FILE", "draw the graph, as .png, .svg or .pdf")
    _add_path(command, "--edges", "FILE", "write all edges as CSV")
    _add_path(command, "--links", "FILE", "write all links, which have no direction, as CSV")
    command.add_argument(
        "--top",
        type=values.whole,
        metavar="N",
        help="print N edges (default 25); 0 prints all edges and links",
    )
    command.add_argument("--rates", action="store_true", help="add each label's rate table (tgem)")
    _add_json(command)


def _add_page(command: ArgumentParser) -> None:
    _add_path(command, "--report", "FILE", "write one self-contained HTML page about it all")


def _add_model(command: ArgumentParser) -> None:
    command.add_argument("saved", type=Path, metavar="MODEL", help="a file from `learn --out`")


def _add_path(command: ArgumentParser, flag: str, name: str, summary: str) -> None:
    command.add_argument(flag, type=Path, metavar=name, help=summary)


def _add_json(command: ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="print one JSON object instead")


def _add_seed(command: ArgumentParser) -> None:
    command.add_argument("--seed", type=values.whole, default=0, metavar="N", help="default 0")
