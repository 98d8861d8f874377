"""Small fitted models, shared by the tests of everything that shows or keeps one."""

import functools
from itertools import pairwise

import numpy as np

import jgem
from jgem import tgem

# Labels that a spreadsheet, a browser, matplotlib, rich or a terminal would act on.
HOSTILE = ("$x_{$", "<b>&", "=1+1", "[red]", "_under", "esc\x1b[2J\nline", "警報")


def chain(labels, windows=(1.0,)):
    """Each label triples the rate of the next, in each window."""
    graph = tgem.structure(
        {child: {parent: list(windows)} for parent, child in pairwise(labels)},
        labels,
    )
    table = functools.reduce(np.multiply.outer, [np.array([1.0, 3.0])] * len(windows)) * 0.2
    return tgem.model(graph, dict.fromkeys(labels[1:], table) | {labels[0]: 0.3})


@functools.cache
def log():
    """A excites B, and C goes its own way."""
    graph = tgem.structure({"B": {"A": [1.0]}}, labels="ABC")
    drawn = jgem.simulate(0, tgem.model(graph, {"A": 0.3, "B": [0.2, 1.6], "C": 0.3}), 1500)
    labels = np.array(drawn.labels)[drawn.codes]
    return jgem.from_arrays(drawn.times.round(3), labels, start=0, end=1500)


@functools.cache
def fitted(kind):
    return getattr(jgem, kind).learn(log())
