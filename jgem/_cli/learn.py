"""`jgem learn`: from a log to a graph."""

from argparse import Namespace

import jgem
from jgem._cli.arguments import LEARNER_FLAGS, given_among
from jgem._cli.reading import describe, files_read, read
from jgem._cli.report import check_report, report
from jgem._errors import InputError
from jgem._events.events import Events
from jgem._model import Fit

_MODEL_OF = {"search": "tgem", "width": "par"}  # options that only one model has
_NOT_IN_SEARCH = ("fdr", "horizon", "acyclic", "inputs", "context")


def run(options: Namespace) -> None:
    """Read, learn and report."""
    kind = _choose_model(options)
    check_report(options, kind, files_read(options))
    events = read(options)
    report(_learn(events, kind, options), options, kind, events, data=describe(events))


def _choose_model(options: Namespace) -> str:
    """The model that was named, or else the one that the other options need."""
    needs = {name: kind for name, kind in _MODEL_OF.items() if getattr(options, name) is not None}
    chosen = options.model or next(iter(needs.values()), "tgem" if options.rates else "loglinear")
    for name, kind in needs.items():
        if kind != chosen:
            raise InputError(f"--{name} needs a {kind} model, not a {chosen} model")
    for name in _NOT_IN_SEARCH if "search" in needs else ():
        if getattr(options, name) is not None:
            raise InputError(f"the paper's search (--search) does not take {LEARNER_FLAGS[name]}")
    return chosen


def _learn(events: Events, kind: str, options: Namespace) -> Fit:
    given = given_among(options, [*LEARNER_FLAGS, "width"])
    if options.search is not None:
        return jgem.tgem.search(events, options.search, **given)
    return getattr(jgem, kind).learn(events, **given)
