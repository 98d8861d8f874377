"""`jgem score`: how well a saved model predicts a log."""

import dataclasses
from argparse import Namespace

import jgem
from jgem._cli.reading import describe, read
from jgem._cli.report import print_json


def run(options: Namespace) -> None:
    """Score, and test the fit if asked."""
    model = jgem.load(options.saved)
    events = read(options)
    score = jgem.score(model, events)
    check = jgem.goodness_of_fit(model, events) if options.check else None
    if not options.json:
        tables = (result.table() for result in (score, check) if result is not None)
        print(*(dataclasses.replace(table, limit=None) for table in tables), sep="\n\n")
        return
    record = {
        "log_likelihood": score.total,
        "per_event": score.per_event,
        "gain": score.gain,
        "labels": score.labels,
        "counts": score.counts,
        "log_likelihoods": score.log_likelihoods,
        "data": describe(events),
    }
    if check is not None:
        record |= {"p_value": check.p_value, "p_values": check.p_values}
    print_json(record)
