"""Run any of the commands in `verbs.py`."""

import dataclasses
from argparse import Namespace
from typing import Any

import jgem
from jgem._cli.arguments import LEARNER_FLAGS, given_among, with_flags
from jgem._cli.paths import check_outputs
from jgem._cli.reading import describe, files_read, read
from jgem._cli.report import print_json
from jgem._cli.verb import Option, Verb
from jgem._errors import InputError


def run(options: Namespace) -> None:
    """Load, read, call the verb, and print its result."""
    verb: Verb = options.verb
    given = given_among(options, [option.flag for option in verb.options])
    used = [(option, given[option.flag]) for option in verb.options if option.flag in given]
    _check_paths(options, used)

    model = [jgem.load(options.saved)] if verb.model else []
    log = [read(options)] if verb.log else []
    keywords = given_among(options, LEARNER_FLAGS) if verb.learns else {}
    for option, value in used:
        if option.role == "log":
            value = read(Namespace(**vars(options) | {"file": value}))
        keywords[option.keyword] = value
    try:
        result = verb.call(*model, *log, **keywords)
    except InputError as error:
        flags = {option.keyword: option.flag for option in verb.options}
        raise InputError(with_flags(str(error), flags)) from error

    if options.json:
        print_json(verb.record(result) | ({"data": describe(*log)} if log else {}))
    elif options.top is None:
        print(verb.table(result))
    else:
        print(dataclasses.replace(verb.table(result), limit=options.top or None))


def _check_paths(options: Namespace, used: list[tuple[Option, Any]]) -> None:
    outputs = {option.flag: value for option, value in used if option.role == "output"}
    sources = [getattr(options, "saved", None), files_read(options) if options.verb.log else None]
    sources += [value for option, value in used if option.role == "log"]
    for source in sources if outputs else ():
        check_outputs(outputs, source, tables=outputs)
