"""`jgem monitor`: score the next batch of a log, and keep the state for the one after."""

import dataclasses
import sys
from argparse import Namespace

import jgem
from jgem._cli.paths import check_outputs
from jgem._cli.reading import describe, files_read, read
from jgem._cli.report import print_json
from jgem._errors import InputError
from jgem._verbs.monitor import Monitor


def run(options: Namespace) -> None:
    """Update, print, and only then save, so that a run that fails can be repeated."""
    check_outputs({"--out": options.out}, files_read(options))
    state = jgem.load(options.saved)
    if not isinstance(state, Monitor):
        check_outputs({"--out": options.out}, options.saved)
        state = jgem.monitor(state)
    batch = read(options) if options.file else None
    try:
        state, scores = state.update(batch, options.through)
    except InputError as error:
        raise InputError(str(error).replace("until=", "--through")) from error
    if options.json:
        totals = {name: getattr(scores, name) for name in ("log_likelihood", "label_surprises")}
        print_json(vars(scores) | totals | ({} if batch is None else {"data": describe(batch)}))
    else:
        print(dataclasses.replace(scores.table(), limit=None))
    if options.out is not None:
        sys.stdout.flush()
        jgem.save(state, options.out)
