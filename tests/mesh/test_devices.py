"""One log on four CPU devices of one process."""

import jax
import numpy as np
import pytest

import jgem
from jgem import tgem
from tests.mesh import cases
from tests.mesh.cases import CHAIN, assert_same_fit

pytestmark = [pytest.mark.slow, pytest.mark.exhaustive]


@pytest.fixture(scope="module")
def rows():
    return cases.draw_rows()


@pytest.fixture(scope="module")
def found(rows, tmp_path_factory):
    return cases.results("on_four_devices", tmp_path_factory.mktemp("devices"), 1, rows)[0]


def test_each_device_holds_about_a_quarter(rows, found):
    assert len(found["held"]) == 4
    assert max(found["held"]) < 0.3 * len(rows[0])


def test_a_search_under_jit_equals_that_on_one_device(rows, found):
    assert_same_fit(found["search"], tgem.search(cases.block(rows)), rtol=1e-5)


def test_blocks_of_time_and_whole_sequences_give_the_fit_of_one_device(rows, found):
    assert_same_fit(found["in context"][0], tgem.fit(CHAIN.structure, cases.block(rows)))
    assert_same_fit(found["trials"], tgem.fit(CHAIN.structure, cases.trials(rows)))


def test_a_batch_may_lie_on_the_callers_own_mesh(found):
    assert found["placed"].tolist() == list(range(1, 9))
    assert found["in context"][1].tolist() == list(range(1, 6))


def test_a_window_crosses_a_cut_exactly_in_64_bits(found):
    np.testing.assert_array_equal(found["wide"].counts[1], [1, 1])
    np.testing.assert_allclose(found["wide"].durations[1], [4e12 - 1, 1], rtol=1e-14)


def test_too_short_a_history_never_gives_a_result(found):
    assert found["forgetful search"] == found["forgetful fit"].status == jgem.Status.SHORT_HISTORY
    assert np.isnan(found["forgetful fit"].score)
    assert "raise history=" in found["forgetful on the host"]
    assert "give history=" in found["uncut"]


def test_bad_arguments_are_refused(rows):
    mesh, events = jax.make_mesh((1,), ("x",)), cases.block(rows)
    for call, message in [
        (lambda: jgem.shard(events, jax.devices()), "must be a jax.sharding.Mesh"),
        (lambda: jgem.shard(rows, mesh), "expected Events"),
        (lambda: jgem.shard(events, mesh, history=-1), "history must be positive"),
        (lambda: jax.jit(lambda events: jgem.shard(events, mesh))(events), "outside jit"),
        (lambda: tgem.learn(jgem.shard(events, mesh)), "not Shards"),
        (lambda: jgem.vmap_on(mesh, tgem.search)(events), "takes a batch"),
    ]:
        with pytest.raises(jgem.InputError, match=message):
            call()
