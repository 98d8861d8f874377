"""Explanations that reach to neighbours, durations and marks."""

import math

import numpy as np
import pytest

import jgem
from tests.loglinear.test_knowledge import DEVICES, LENGTH, as_events, models

pytestmark = pytest.mark.slow

# Each is a device, a time, a label's code, a mark and a duration.
ROWS = [
    *(("q", 5, 1, 1, math.inf), ("q", 12, 1, 1, 8), ("q", 10, 1, 1, 9)),
    *(("p", 16, 0, 1, 0), ("r", 15, 0, 1, 0), ("r", 19, 0, 1, 0), ("s", 17, 0, 1, 0)),
    *(("q", 13, 0, 4, 4), ("q", 14, 0, 2, 0)),
]


def log(rows):
    return as_events(rows, dict.fromkeys(DEVICES, ((0, LENGTH),)), list(range(LENGTH)))


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("A", {"A (neighbours)": [15, 16], "B (lasting)": [5, 12], "A (mark >= 3)": [13]}),
        ("B", {"A (two hops)": [17], "A (end)": [13]}),
    ],
)
def test_each_cause_names_its_source_and_the_events_behind_it(label, expected):
    for model in models(log(ROWS)):
        told = jgem.explain(model, log(ROWS), label=label, at=20, sequence="q")
        assert {cause.name: cause.times.tolist() for cause in told.causes} == expected
        for cause in told.causes:
            rest = log([row for row in ROWS if row[1] not in cause.times])
            without = jgem.intensity(model, rest, 20, "q")[0, model.labels.index(label)]
            np.testing.assert_allclose(cause.rate_without, without)
            assert cause.name in str(told)
