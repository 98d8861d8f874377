"""One module a check. Its docstring gives the method, and its `run` yields the evidence."""

from importlib import import_module

from validation.check import Check

_IN_ORDER = (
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

CHECKS = {name: Check.of(import_module(f"{__name__}.{name}")) for name in _IN_ORDER}
