"""One small model of each kind, with the chain A -> B -> C, and a long stream from each."""

import functools

import pytest
from scipy import stats

import jgem
from jgem import loglinear, par, tgem

ALARM = 1e-4  # each statistical check's chance of a false alarm
Z = stats.norm.isf(ALARM / 2)
DURATION = 4000
LABELS = ("A", "B", "C")

CHAIN = tgem.structure({"B": {"A": [1, 2]}, "C": {"B": [0.5], "C": [1]}})
MODELS = {
    "tgem": tgem.model(CHAIN, {"A": 0.4, "B": [[0.2, 1], [3, 2]], "C": [[0.3, 0.05], [2, 0.4]]}),
    "loglinear": loglinear.model(
        CHAIN, {"A": 0.4, "B": 0.2, "C": 0.3}, {"B": {"A": [2, 0.7]}, "C": {"B": [1.5], "C": [-1]}}
    ),
    "par": par.model([[0, 0, 0], [1.2, 0, 0], [0, 1, -1]], -1.5, clip=1, labels=LABELS, width=0.5),
}
each_model = pytest.mark.parametrize("name", MODELS)


@functools.cache
def stream(name):
    return jgem.simulate(0, MODELS[name], DURATION)


def chain(a=0.4, b=(0.2, 1, 3, 2), c=(0.3, 0.05, 2, 0.4)):
    """The timescale model with other rates. It shares the compiled code."""
    return tgem.model(CHAIN, {"A": a, "B": b, "C": c})


def poisson(a, b, c):
    return chain(a, [b] * 4, [c] * 4)
