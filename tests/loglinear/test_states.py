"""A label's states and rate on the host, against a walk over every tick."""

import collections

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import jgem
from jgem._events.split import with_window
from jgem._host import full_precision
from jgem.loglinear._context import Variable
from jgem.loglinear._points import Points
from jgem.loglinear._states import Course, States
from jgem.loglinear._survey import survey_log
from jgem.loglinear._terms import Factor, Product, Window
from jgem.loglinear._timeline import Timeline

END = 24
rows = st.lists(st.tuples(st.integers(1, END), st.integers(0, 1), st.integers(0, 2)), max_size=40)
windows = st.lists(
    st.tuples(
        st.integers(0, 2), st.integers(0, 9), st.integers(0, 30), st.integers(1, 4), st.booleans()
    ),
    max_size=4,
)


@settings(max_examples=60)
@given(rows, windows, st.lists(st.integers(0, END), min_size=2, max_size=2))
@full_precision()
def test_states_and_drives_are_those_of_each_step_of_the_clock(rows, windows, histories):
    """Parent 2 is any label. The last two sequences have history, which may be all of them."""
    rows = [*rows, (1, 0, 0), (2, 1, 1), (END, 0, 2)]
    events = jgem.from_arrays(*np.transpose(rows), start=0, end=END, resolution=1)
    step, starts = events.grain, np.array([0, *histories])
    events = with_window(events, starts=events.starts + starts * step)

    def values(now, sequence):
        for parent, lo, width, clip, damped in windows:
            lags = [now - time for time, code, q in rows if q == sequence and parent in (code, 2)]
            count = min(sum(lo < lag <= lo + width for lag in lags), clip)
            yield np.log2(1 + count) if damped else float(count)

    observed = [(now, q) for q, start in enumerate(starts) for now in range(start + 1, END + 1)]
    scored = sorted((q, now) for now, code, q in rows if code == 0 and now > starts[q])
    seen = [tuple(values(now, q)) for q, now in scored]
    # A window with whole ends is constant within a step, so its middle stands for it.
    spent = collections.Counter(tuple(values(now - 0.5, q)) for now, q in observed)

    terms = [Window(p, lo * step, (lo + width) * step, *rest) for p, lo, width, *rest in windows]
    timeline = Timeline(events, None, any_label=True)
    states = States.of(timeline, 0, terms)
    distinct = list(map(tuple, states.design.T))
    assert dict(zip(distinct, states.exposure() / step, strict=True)) == spent
    assert states.counts.tolist() == [seen.count(state) for state in distinct]

    weights = np.arange(1.0, len(terms) + 1)
    pieces, drives = Course.of(timeline, 0, terms, weights)
    np.testing.assert_allclose(drives[pieces.of_events], [weights @ one for one in seen])
    np.testing.assert_allclose(drives, weights @ states.design[:, states.of_pieces])


@full_precision()
def test_windows_and_context_keep_their_states_apart_however_many_the_windows():
    rng, labels = np.random.default_rng(0), len(Variable) + 2
    events = jgem.from_arrays(rng.uniform(0, 1000, 3000), rng.integers(labels, size=3000))
    timeline = survey_log(events, np.zeros(labels, bool), None, context=True).timeline
    ticks = timeline.of_label(0).scored
    points = Points(timeline, ticks, np.zeros(ticks.size, np.int32))
    terms = [Product(Factor(Variable.STAGE, 10, 20))]
    for parent in range(labels):
        terms.append(Window(parent, 0, int(events.to_ticks(1.0))))
        states = States.of(timeline, 0, terms)
        at_events = states.design[:, states.of_pieces[states.pieces.of_events]]
        np.testing.assert_array_equal(at_events, points.values(terms))
