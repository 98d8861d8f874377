"""Small fitted models, shared by the tests of everything that shows or keeps one."""

import dataclasses
import functools
import json
from itertools import pairwise

import numpy as np
import pytest

import jgem
from jgem import tgem
from jgem._model import Role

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


def with_roles(model, roles, p_value=0.003):
    """A chain as if it had been learned, with the role of each label's parent after the first."""
    shape = model.structure.windows.parents.shape
    column = np.array([Role.EDGE, *roles], np.int8)[:, None]
    structure = dataclasses.replace(model.structure, roles=np.broadcast_to(column, shape))
    return dataclasses.replace(model, structure=structure, p_values=np.full(shape, p_value))


def mixed(labels="ABCD", **options):
    """An edge from A to B, a link between B and C, and C as the context of D."""
    return with_roles(chain(labels), [Role.EDGE, Role.LINK, Role.CONTEXT], **options)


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


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)
