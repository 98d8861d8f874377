"""`jgem validate`: run the validation suite on this installation."""

from argparse import Namespace
from importlib import import_module
from importlib.util import find_spec


def run(options: Namespace) -> None:
    """Exit with status 1 unless every check passes."""
    # A wheel holds the suite inside the package. In a checkout it is the folder beside it.
    package = "jgem._validation" if find_spec("jgem._validation") else "validation"
    suite = import_module(f"{package}.command")
    for name in options.checks:
        if name not in suite.CHECKS:
            options.refuse(f"no check is called {name!r}: try {', '.join(suite.CHECKS)}")
    if not suite.validate(options.checks, options.seed, options.full, options.out):
        raise SystemExit(1)
