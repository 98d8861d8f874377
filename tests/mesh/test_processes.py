"""Two processes on 127.0.0.1, with two CPU devices each."""

import signal

import numpy as np
import pytest

import jgem
from jgem import par, tgem
from tests.mesh import cases
from tests.mesh.cases import CHAIN, assert_same_fit
from tests.par import oracle

pytestmark = [pytest.mark.slow, pytest.mark.exhaustive]

COUNTS = oracle.draw(1, oracle.network(0, 6), 460)


@pytest.fixture(scope="module")
def rows():
    return cases.draw_rows()


@pytest.fixture(scope="module")
def streams(rows):
    """Five, which four devices cannot share evenly."""
    return [cases.block(rows, start, start + 240.0) for start in range(0, 1200, 240)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("processes")


@pytest.fixture(scope="module")
def both(rows, streams, folder):
    return cases.results("in_two_processes", folder, 2, (rows, COUNTS, jgem.stack(streams)))


def test_blocks_of_time_give_the_search_of_the_whole_log(rows, both, folder):
    expected = tgem.search(cases.block(rows))
    for found in both:
        assert_same_fit(found["search"], expected)
        assert [s[:4] for s in found["search"].trace.steps()] == [
            s[:4] for s in expected.trace.steps()
        ]
    np.testing.assert_allclose(jgem.load(folder / "model.jgem").rates, expected.model.rates)


def test_sequences_give_the_fit_of_the_whole_log_though_a_share_lacks_a_label(rows, both):
    assert cases.trials(rows, range(7)).labels == ("A", "B")
    for found in both:
        assert_same_fit(found["trials"], tgem.fit(CHAIN.structure, cases.trials(rows)))


def test_a_batch_gives_the_results_of_single_calls(streams, both):
    for found in both:
        for fit, events in zip(found["batch"], streams, strict=True):
            assert_same_fit(fit, tgem.fit(CHAIN.structure, events), rtol=1e-5)


def test_the_autoregression_gives_the_weights_of_one_device(both):
    expected = par.fit(COUNTS, 0.01).model.weights
    assert expected.any()
    for found in both:
        np.testing.assert_array_equal(found["weights"] == 0, expected == 0)
        np.testing.assert_allclose(found["weights"], expected, atol=5e-6)


def test_work_that_is_dealt_out_comes_back_in_order_from_every_device(both):
    for found in both:
        items, devices = found["dealt"]
        assert items.tolist() == cases.DEALT.tolist()
        assert len(set(devices[:4])) == 4


def test_learning_gives_the_fit_of_one_device(rows, tmp_path):
    expected = jgem.learn(cases.block(rows))
    assert jgem.edges(expected)
    for fit in cases.results("learning", tmp_path, 2, rows):
        assert (fit.score, jgem.edges(fit)) == (expected.score, jgem.edges(expected))


@pytest.mark.parametrize(
    "words",
    [
        "both observe",
        "no process observes",
        "events of its history",
        "needs history=",
        "same history=",
        "same resolution=",
        "raise history=",
        "same whole log",
    ],
)
def test_shares_that_do_not_fit_together_are_refused_by_both(both, words):
    assert all(words in found[words] for found in both)


@pytest.mark.parametrize("victim", [0, 1])
def test_when_one_dies_the_other_fails_and_writes_nothing(rows, victim, tmp_path):
    with cases.workers("one_dies", tmp_path, 2, (rows, victim, signal.SIGKILL)) as started:
        assert started[victim].wait(600) == -signal.SIGKILL
        assert started[1 - victim].wait(60) != 0
    assert [path.name for path in tmp_path.iterdir()] == ["given"]
