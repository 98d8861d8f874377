"""`jgem learn`: from a log to a graph."""

from argparse import Namespace

import jgem
from jgem._cli.reading import describe, read
from jgem._cli.report import check_report, report
from jgem._events.events import Events
from jgem._model import Fit


def run(options: Namespace) -> None:
    """Read, learn and report."""
    check_report(options, options.model, options.file)
    events = read(options)
    fit = _learn(events, options.model, options.horizon)
    report(fit, options, options.model, data=describe(events))


def _learn(events: Events, kind: str, horizon: float | None) -> Fit:
    if kind == "loglinear":
        return jgem.loglinear.learn(events, horizon=horizon)
    if kind == "par":
        return jgem.par.learn(events, width=horizon)
    return jgem.tgem.learn(events) if horizon is None else jgem.tgem.search(events, horizon)
