"""The learners under a caller's transformations."""

import functools

import jax
import numpy as np
import pytest

import jgem
from benchmarks.confounded import KINDS
from jgem import tgem
from tests.lowering import assert_lowers

pytestmark = pytest.mark.slow


def streams():
    return [KINDS["independent"](seed, planted).events for seed, planted in ((0, True), (1, False))]


@pytest.mark.exhaustive
def test_a_batch_gives_the_edges_of_one_call_each():
    learn = functools.partial(jgem.learn, max_windows=4)
    fits = jgem.unstack(jax.jit(jax.vmap(learn))(jgem.stack(streams())))
    assert [len(jgem.edges(fit)) for fit in fits] == [1, 0]
    [traced], [plain] = jgem.edges(fits[0]), jgem.edges(learn(streams()[0]))
    assert (traced.parent, traced.child) == (plain.parent, plain.child)
    np.testing.assert_allclose(traced.windows, plain.windows, rtol=1e-5)
    assert traced.effect == pytest.approx(plain.effect, abs=0.01)
    assert np.log(traced.p_value) == pytest.approx(np.log(plain.p_value), rel=0.05)


@pytest.mark.parametrize("learn", [jgem.learn, tgem.learn])
def test_a_learner_lowers_for_accelerators_in_32_bits(learn):
    assert_lowers(functools.partial(learn, max_windows=4), streams()[0])


def test_a_trace_needs_room_to_be_given():
    with pytest.raises(jgem.InputError, match="max_windows"):
        jax.jit(jgem.learn)(streams()[0])
