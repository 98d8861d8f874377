"""Timescale models in 32 bits: what lowers for accelerators, and what survives rounding."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jgem
from jgem import tgem
from tests.lowering import assert_lowers
from tests.tgem.streams import EXAMPLE_3

pytestmark = pytest.mark.slow

GRAPH = EXAMPLE_3.structure
EVENTS = jgem.from_arrays([1, 2, 4, 7], list("ABAB"), [0, 0, 1, 1], start=0, end=10)


def projection(fine, coarse, events):
    return tgem.project(tgem.statistics(fine, events), coarse)


def slope(rates):
    return jax.grad(lambda b: tgem.model(GRAPH, {"A": 1.0, "B": b}).predictive_rates.sum())(rates)


TRACEABLE = {
    "statistics, project": (projection, GRAPH, tgem.structure({"B": {"A": [2]}}), EVENTS),
    "fit, bic": (lambda *given: (tgem.fit(*given), tgem.bic(*given)), GRAPH, EVENTS, 1.0),
    "model": (slope, np.ones(4)),
    "search, in a batch": (
        jax.vmap(lambda events: tgem.search(events, max_windows=3)),
        jgem.stack([EVENTS, EVENTS]),
    ),
    "forward_search": (
        lambda events, horizon: tgem.forward_search(events, horizon, threshold=2, max_windows=2),
        EVENTS,
        1.0,
    ),
    "backward_search": (tgem.backward_search, GRAPH, EVENTS),
}


@pytest.mark.parametrize("name", TRACEABLE)
def test_each_traceable_function_lowers(name):
    assert_lowers(*TRACEABLE[name])


def test_work_on_a_mesh_lowers():
    mesh = jax.make_mesh((1,), ("x",))
    shards = jgem.shard(EVENTS, mesh, history=4)
    assert_lowers(lambda log: (tgem.search(log, max_windows=3), tgem.fit(GRAPH, log)), shards)
    assert_lowers(jgem.vmap_on(mesh, lambda log: tgem.fit(GRAPH, log)), jgem.stack([EVENTS]))


def in_64_bits(values):
    with jax.enable_x64(True):
        return values.astype(np.float64) + 1


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (in_64_bits, "f64"),
        (lambda x: jax.pure_callback(np.sin, x, x), "callback|backend cpu"),
        (lambda x: x @ x, "dot"),
    ],
)
def test_the_check_of_lowering_can_fail(function, fault):
    with pytest.raises((AssertionError, NotImplementedError, ValueError), match=fault):
        assert_lowers(function, jnp.ones((2, 2), np.float32))


@pytest.mark.exhaustive
def test_32_bits_give_the_64_bit_search_at_ten_million_events():
    """B follows A faintly, and the gain of that edge is right far below the rounding of scores."""
    rng, size, steps = np.random.default_rng(0), 5_000_000, 10**9
    causes = np.cumsum(rng.geometric(size / steps, size))
    effects = np.cumsum(rng.geometric(size / steps, size))
    echoes = causes[::200] + rng.integers(1, 101, size // 200)
    events = jgem.from_lists({"A": causes, "B": np.sort(np.append(effects, echoes))}, resolution=1)
    assert len(events) >= 10_000_000
    with jax.enable_x64(False):
        narrow = jax.jit(lambda events: tgem.search(events, 100.0, max_windows=2))(events)
    wide = tgem.search(events, 100.0, max_windows=2)

    assert (narrow.score.dtype, wide.score.dtype) == (np.float32, np.float64)
    assert narrow.model.structure == wide.model.structure == tgem.structure({"B": {"A": [100]}})
    np.testing.assert_array_equal(narrow.trimmed().model.counts, wide.model.counts)
    np.testing.assert_allclose(narrow.trimmed().model.rates, wide.model.rates, rtol=1e-6)
    np.testing.assert_allclose(narrow.score, wide.score, rtol=1e-6)
    np.testing.assert_allclose(narrow.trace.gains, wide.trace.gains, atol=0.01)
    assert np.spacing(abs(narrow.score)) > 1
