"""`jgem report`: a web page about a saved model and a log."""

from argparse import Namespace

import jgem
from jgem._cli.paths import check_outputs
from jgem._cli.reading import files_read, read
from jgem._cli.report import title_of


def run(options: Namespace) -> None:
    """Load, read and write."""
    for source in (options.saved, files_read(options)):
        check_outputs({"--out": options.out}, source)
    jgem.write_report(jgem.load(options.saved), read(options), options.out, title=title_of(options))
