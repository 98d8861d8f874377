"""The paper's statistics and search on logs with gaps.

To the oracle, each observed interval is a sequence that has all earlier events as its history.
"""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jgem
from jgem import tgem
from tests.tgem import oracle
from tests.tgem.streams import EXAMPLE_3, LABELS, timescales
from tests.tgem.test_search import echoing_stream


def with_gaps(seed):
    """One log as events and as the oracle's stream. Some gaps are shorter than a window."""
    rng, logs = np.random.default_rng(seed), [log for *_, log in echoing_stream(seed)]
    observed = {}
    for name in range(len(logs)):
        cuts = np.sort(rng.choice(np.arange(10, 150, 5), 3, replace=False))
        borders = [5, *np.stack([cuts, cuts + rng.integers(1, 5, 3)], 1).ravel().tolist(), 152]
        observed[name] = list(zip(borders[::2], borders[1::2], strict=True))
    rows = [(*event, name) for name, log in enumerate(logs) for event in log]
    columns = map(list, zip(*rows, strict=True))
    events = jgem.from_arrays(*columns, observed=observed, resolution=1, vocabulary=LABELS)
    return events, [
        (lo, hi, [event for event in log if event[0] <= hi])
        for name, log in enumerate(logs)
        for lo, hi in observed[name]
    ]


def assert_as_the_oracle(stats, stream, timescales, threshold):
    for row, child in enumerate(LABELS):
        counts, durations = oracle.statistics(stream, child, timescales.get(child, {}), threshold)
        np.testing.assert_array_equal(stats.counts[row, : len(counts)], counts)
        found = stats.durations[row, : len(counts)]
        np.testing.assert_allclose(found, np.array(durations, float), rtol=1e-6)


@settings(max_examples=20)
@given(st.integers(0, 10**6), timescales)
def test_statistics_equal_the_oracle(seed, timescales):
    events, stream = with_gaps(seed)
    stats = tgem.statistics(tgem.structure(timescales, LABELS), events)
    assert_as_the_oracle(stats, stream, timescales, 1)


@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_search_equals_the_oracle(seed):
    events, stream = with_gaps(seed)
    fit, expected = tgem.search(events, 4), oracle.search(stream, LABELS, 1, 4, clock=1)
    assert fit.model.structure == tgem.structure(expected, LABELS)
    first = max(
        oracle.score(stream, "A", {parent: (4,)}, 1, 4) - oracle.score(stream, "A", {}, 1, 4)
        for parent in LABELS
    )
    assert fit.trace.gains[0, 0] == pytest.approx(max(first, 0))


def test_batches_and_shards_keep_gaps():
    (events, stream), edges = with_gaps(0), {"B": {"A": [2, 8]}}
    graph, whole = tgem.structure(edges, LABELS), jgem.from_lists({"A": [1, 4], "B": [2]})
    batch = jgem.stack([events, whole])
    first, second = jgem.unstack(jax.jit(jax.vmap(lambda log: tgem.statistics(graph, log)))(batch))
    assert_as_the_oracle(first, stream, edges, 1)
    assert second.durations[1].tolist() == [0, 1, 2, 0]
    assert [log.gaps is None for log in jgem.unstack(batch)] == [False, True]
    shards = jgem.shard(events, jax.make_mesh((1,), ("x",)), history=8)
    assert_as_the_oracle(tgem.statistics(graph, shards), stream, edges, 1)


def test_what_cannot_be_used_is_refused_but_for_durations():
    trains = {"A": [1, 4], "B": [2]}
    marked, mesh = jgem.from_lists(trains, mark=trains), jax.make_mesh((1,), ("x",))
    for call in (tgem.search, lambda log: jgem.stack([log]), lambda log: jgem.shard(log, mesh)):
        with pytest.raises(jgem.InputError, match="cannot use marks"):
            call(marked)
    assert jgem.stack([jgem.from_lists(trains, until=trains)]).extras == ()
    assert tgem.statistics(EXAMPLE_3.structure, marked).durations[1].tolist() == [1, 1, 1, 0]
