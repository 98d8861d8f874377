"""Streams and models for the tests of timescale models."""

import math
from fractions import Fraction

from hypothesis import strategies as st

import jgem
from jgem import tgem

LABELS = ("A", "B", "C")
EXAMPLE_3 = tgem.model(
    tgem.structure({"B": {"A": [1, 2]}}), {"A": math.log(4), "B": [[6, 2], [9, 1]]}
)


@st.composite
def sequences(draw):
    """A few whole times, so that ties and events on window ends are the rule."""
    origin = draw(st.sampled_from([0, 7, 1000]))
    times = st.integers(origin, origin + 24)
    events = draw(st.lists(st.tuples(times, st.sampled_from(LABELS)), min_size=1, max_size=20))
    start = origin + draw(st.integers(-2, 10))
    return start, max(start + 1, max(events)[0]) + draw(st.integers(0, 3)), events


streams = st.lists(sequences(), min_size=1, max_size=3)
lags = st.sets(st.integers(1, 24).map(lambda n: Fraction(n, 2)), min_size=1, max_size=2).map(sorted)
timescales = st.dictionaries(
    st.sampled_from(LABELS), st.dictionaries(st.sampled_from(LABELS), lags, max_size=2)
)


def to_events(stream):
    rows = [
        (time, label, name) for name, (*_, events) in enumerate(stream) for time, label in events
    ]
    return jgem.from_arrays(
        *map(list, zip(*rows, strict=True)),
        start={name: sequence[0] for name, sequence in enumerate(stream)},
        end={name: sequence[1] for name, sequence in enumerate(stream)},
        resolution=1,
        vocabulary=LABELS,
    )


def pairs(model):
    return {(edge.parent, edge.child) for edge in jgem.edges(model)}
