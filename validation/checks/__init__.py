"""One module a check. Its docstring gives the method, and its `run` yields the evidence."""

from importlib import import_module

from ..check import Check

_PROMISES = (
    "p_values",
    "discoveries",
    "coverage",
    "power",
    "drive",
    "topology",
    "attribution",
    "changes",
)
THEOREMS = (
    "simulator",
    "approximation",
    "rates",
    "prediction",
    "shares",
    "concentration",
    "conditioning",
    "minimal",
    "selection",
    "recovery",
    "balance",
    "imbalance",
    "stability",
    "deviation",
    "eigenvalue",
    "sparse",
)

CHECKS = {name: Check.of(import_module(f"{__name__}.{name}")) for name in _PROMISES + THEOREMS}
