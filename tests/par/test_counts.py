"""Binning, and count matrices as input."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jgem
from jgem import par


@given(
    st.integers(0, 10**6),
    st.sampled_from([0.125, 1, 2.5, 7, 0.3141592, 40, 100]),
    st.sampled_from([0, 1.7e9]),
    st.booleans(),
)
def test_bins_agree_with_numpy_histogram(seed, width, origin, on_clock):
    rng = np.random.default_rng(seed)
    elapsed = rng.integers(0, 41, 60) if on_clock else rng.uniform(0, 40, 60)
    labels = np.arange(60) % 3
    events = jgem.from_arrays(origin + elapsed, labels, start=origin, end=origin + 40)
    counts = jgem.bin_events(events, width)
    edges = np.append(np.arange(0, 40, width), 40)
    expected = [np.histogram(elapsed[labels == label], edges)[0] for label in range(3)]
    np.testing.assert_array_equal(counts, np.transpose(expected))
    np.testing.assert_allclose(counts.exposure, np.diff(edges) / width, atol=1e-6)


def test_a_decimal_width_on_a_decimal_clock_does_not_drift():
    counts = jgem.bin_events(jgem.from_lists({"A": np.arange(30_001) / 100}), 0.1)
    assert counts.values[:, 0].tolist() == [10] * 2999 + [11]
    assert (counts.exposure == 1).all()


def test_sequences_are_trials_and_history_is_left_out():
    events = jgem.from_arrays(
        [-3, 1, 5, 104],
        list("AABA"),
        list("pppq"),
        start={"p": 0, "q": 100},
        end={"p": 5, "q": 106},
    )
    counts = jgem.bin_events(events, datetime.timedelta(seconds=2))
    assert counts.values.T.tolist() == [[1, 0, 0, 0, 0, 1], [0, 0, 1, 0, 0, 0]]
    assert counts.scored.tolist() == [0, 1, 0.5, 0, 1, 1]
    assert counts[1:].scored.tolist() == [0, 0.5, 0, 1, 1]
    assert (counts.sum(), counts.sum(axis=0).tolist(), counts.ndim) == (3, [2, 1], 2)
    assert (counts.labels, counts.width) == (("A", "B"), 2)


def test_events_that_need_64_bit_ticks_are_binned():
    events = jgem.from_lists({"A": [0, 1, 2**33, 2**33 + 1]})
    assert events.wide
    assert jgem.bin_events(events, 2**32).values.tolist() == [[2], [0], [2]]


@pytest.mark.parametrize(
    ("width", "message"), [(0, "positive"), (np.nan, "width"), (1e-15, "narrower"), (2e-4, "limit")]
)
def test_impossible_widths_are_refused(width, message):
    events = jgem.from_lists({label: [1, 10**5 - label] for label in range(5)})
    with pytest.raises(jgem.InputError, match=message):
        jgem.bin_events(events, width)


def test_a_frame_names_its_nodes_and_masked_cells_are_gaps():
    counts = par.as_counts(pd.DataFrame({"b": [1, 2, 3], "a": [4, 5, 6]}))
    assert (counts.labels, counts[0].tolist()) == (("a", "b"), [4, 1])
    masked = np.ma.masked_equal([[1, 0], [9, 0], [2, 0], [3, 0]], 9)
    assert par.as_counts(masked).scored.tolist() == [0, 0, 0, 1]


def test_small_integers_are_not_copied():
    values = np.ones((5, 2), np.uint8)
    assert par.as_counts(values).values is values


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([[0, 1], [2, -1]], "row 1, column 1 holds -1"),
        ([[0, 0.5]], "row 0, column 1 holds 0.5"),
        ([[np.inf]], "holds inf"),
        ([np.ones((3, 1)), np.array([[1], [-2]])], "trial 1, row 1, column 0"),
        (pd.DataFrame({"b": [1.5], "a": [1]}), r"column 0 \('b'\) holds 1.5"),
        ([np.ones((3, 1)), np.ones((3, 2))], "same nodes"),
        ([1, 2, 3], r"\[time, node\]"),
        ([[1, 2], [3]], "array of numbers"),
        ([["a"]], "must be numbers"),
        (np.ones((0, 2)), "empty"),
        (np.ones((2, 2001)), "limit of 2,000"),
    ],
)
def test_bad_counts_are_refused_with_their_place(values, message):
    with pytest.raises(jgem.InputError, match=message):
        par.as_counts(values)
