"""`jgem show`: a saved model's graph."""

from argparse import Namespace

from jgem._cli.report import check_report, report
from jgem._files.storage import kind_of, load


def run(options: Namespace) -> None:
    """Load and report."""
    model = load(options.saved)
    check_report(options, kind_of(model), options.saved)
    report(model, options, kind_of(model))
