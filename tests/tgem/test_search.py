import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jgem
from jgem import tgem
from tests.tgem import oracle
from tests.tgem.streams import EXAMPLE_3, LABELS, pairs, to_events

CHAIN = tgem.model(
    tgem.structure({"B": {"A": [0.5, 1]}, "C": {"B": [1, 2]}}),
    {"A": 0.4, "B": [[0.2, 0.2], [3, 3]], "C": [[2, 0.5], [0.2, 0.1]]},
)


@pytest.fixture(scope="module")
def chain():
    return jgem.simulate(jax.random.key(0), CHAIN, 2000.0)


def echoing_stream(seed):
    """Short sequences in which events are followed by bursts, so that searches take many steps."""
    rng = np.random.default_rng(seed)
    echoes = [(*rng.choice(LABELS, 2), rng.integers(1, 9), rng.integers(1, 4)) for _ in range(3)]
    stream = []
    for _ in range(rng.integers(1, 3)):
        events = [(int(rng.integers(150)), str(rng.choice(LABELS))) for _ in range(16)]
        for parent, child, lag, size in echoes:
            causes = [time for time, label in events[:16] if label == parent]
            events += [
                (int(t + lag + rng.integers(2)), str(child)) for t in causes for _ in range(size)
            ]
        stream.append((5, 160, events))
    return stream


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 2), st.sampled_from([2, 4]))
def test_search_equals_the_oracle_and_is_recursive(seed, threshold, horizon):
    stream = echoing_stream(seed)
    fit = tgem.search(to_events(stream), horizon, threshold=threshold)
    expected = oracle.search(stream, LABELS, threshold, horizon, clock=1)
    assert fit.model.structure == tgem.structure(expected, LABELS, threshold)
    scores = [oracle.score(stream, child, expected[child], threshold, horizon) for child in LABELS]
    assert fit.score == pytest.approx(sum(scores))
    for edges in fit.model.structure.timescales.values():
        assert all(oracle.is_recursive(tuple(ends), horizon) for ends in edges.values())


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_backward_search_equals_the_oracle_from_any_rtgem(seed):
    rng = np.random.default_rng(seed)
    stream, start = echoing_stream(seed), {}
    for _ in range(5):
        parent = LABELS[rng.integers(2)]
        options = oracle.refinements(start.get(parent, ()), 4)
        start[parent] = options[rng.integers(len(options))]

    def moves(timescales):
        return [(p, e) for p in sorted(timescales) for e in oracle.coarsenings(timescales[p], 4)]

    fit = tgem.backward_search(tgem.structure({"B": start}, LABELS), to_events(stream), 4)
    expected = oracle.climb(stream, "B", start, 1, 4, moves)
    assert fit.model.structure == tgem.structure({"B": expected}, LABELS)


def test_the_trace_replays_to_the_result_with_its_gains(chain):
    fit = tgem.search(chain, 1.0)
    assert fit.model.structure == CHAIN.structure
    graph = tgem.structure({}, LABELS)
    for step in fit.trace.steps():
        operator = {"add": tgem.add_edge, "split": tgem.split_window, "extend": tgem.extend}
        refined = operator[step.operation](graph, step.parent, step.child)
        assert step.gain == pytest.approx(tgem.bic(refined, chain) - tgem.bic(graph, chain))
        graph = refined
    assert graph == CHAIN.structure


def test_forbidden_and_required_edges(chain):
    fit = tgem.search(chain, forbidden=[("A", "B")], required=[("C", "A")], self_loops=False)
    assert ("A", "B") not in pairs(fit)
    assert ("C", "A") in pairs(fit)
    assert all(parent != child for parent, child in pairs(fit))
    with pytest.raises(jgem.InputError, match="both required and forbidden"):
        tgem.search(chain, required=[("A", "A")], self_loops=False)


def test_detailed_balance_blocks_the_search_without_self_loops():
    events = jgem.simulate(jax.random.key(0), EXAMPLE_3, 300.0)
    assert not pairs(tgem.search(events, self_loops=False))


def test_a_lack_of_room_sets_the_status(chain):
    assert tgem.search(chain, max_windows=1).status == jgem.Status.MAX_WINDOWS
    with pytest.raises(jgem.InputError, match="needs max_windows"):
        jax.jit(tgem.search)(chain)


@pytest.mark.parametrize("horizon", [0, -1, float("nan"), 5000])
def test_a_useless_horizon_is_refused(chain, horizon):
    with pytest.raises(jgem.InputError, match="horizon"):
        tgem.search(chain, horizon)


def test_arguments_of_the_wrong_kind_are_refused(chain):
    for function in (tgem.statistics, tgem.fit, tgem.bic, tgem.backward_search):
        with pytest.raises(jgem.InputError, match="must be a Structure"):
            function(chain, CHAIN.structure)
        with pytest.raises(jgem.InputError, match="expected Events"):
            function(CHAIN.structure, "log.csv")
    with pytest.raises(jgem.InputError, match="expected Events"):
        tgem.search("log.csv")


def test_a_horizon_may_be_a_timedelta(chain):
    assert tgem.search(chain, np.timedelta64(1000, "ms")).model.structure == CHAIN.structure


def test_the_unit_does_not_matter(chain):
    labels = np.array(LABELS)[chain.codes]
    in_hours = jgem.from_arrays(chain.times / 3600, labels, start=0, end=2000 / 3600)
    found = tgem.search(in_hours, 1 / 3600).model.structure
    np.testing.assert_allclose(found.windows.hi * 3600, CHAIN.structure.windows.hi)
