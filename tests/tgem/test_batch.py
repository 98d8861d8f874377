import jax
import numpy as np
import pytest

import jgem
from benchmarks.networks import draw, draw_streams, random_network
from jgem import tgem

pytestmark = pytest.mark.slow

TRUTH = random_network(3, seed=0)


def search(events, max_windows=5):
    return tgem.search(events, horizon=1.0, max_windows=max_windows)


@pytest.mark.parametrize("route", ["cpu", "default"])
def test_a_batch_of_uneven_streams_gives_the_results_of_single_calls(route, monkeypatch):
    """The default route is the one that accelerators take."""
    streams = draw_streams(TRUTH, 600.0, seed=0, number=3)
    times, codes = streams[0].times, streams[0].codes
    streams.append(jgem.from_arrays(np.round(times, 1), codes, times // 200))
    streams.append(jgem.from_arrays(times[codes < 2] + 1.7e9, codes[codes < 2]))
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda **routes: routes[route]())
    fits = jgem.unstack(jax.jit(jax.vmap(lambda events: search(events)))(jgem.stack(streams)))
    alone = jgem.fit_each(lambda events: search(events.relabelled(TRUTH.labels)), streams)
    for batched, single in zip(fits, alone, strict=True):
        assert batched.model.structure == single.model.structure
        assert jgem.edges(single)
        np.testing.assert_array_equal(batched.model.counts, single.model.counts)
        np.testing.assert_allclose(batched.model.rates, single.model.rates, rtol=1e-5)


def test_stack_and_unstack_return_the_streams():
    streams = [
        jgem.from_lists({"A": [1.7e9 + 0.25, 1.7e9 + 3]}),
        jgem.from_arrays([1, 2, 5, 7, 7], list("BABAB"), [0, 0, 1, 1, 2]),
        jgem.from_lists({"C": [0, 1, 10**12]}, resolution=1),
    ]
    for stream, back in zip(streams, jgem.unstack(jgem.stack(streams)), strict=True):
        np.testing.assert_array_equal(back.times, stream.times)
        assert [back.labels[c] for c in back.codes] == [stream.labels[c] for c in stream.codes]
        assert (back.duration, back.ends.size) == (stream.duration, stream.ends.size)


def test_a_capacity_that_runs_out_is_reported():
    def replicate(key, duration):
        return tgem.fit(TRUTH.structure, jgem.simulate(key, TRUTH, duration, max_events=256))

    keys = jax.random.split(jax.random.key(0), 2)
    fits = jax.jit(jax.vmap(replicate))(keys, np.array([50.0, 5000.0]))
    with pytest.raises(jgem.FitError, match=r"1 of 2 failed; in item 1.*max_events"):
        jgem.unstack(fits)
    assert [bool(fit.converged) for fit in jgem.unstack(fits, check=False)] == [True, False]

    streams = draw_streams(TRUTH, 600.0, seed=0, number=1)
    with pytest.raises(jgem.FitError, match="max_windows"):
        jgem.fit_each(lambda events: search(events, max_windows=1), streams)


def test_a_batch_is_not_mistaken_for_a_log():
    batch = jgem.stack(draw_streams(TRUTH, 50.0, seed=0, number=2))
    for verb in (tgem.learn, search, lambda events: tgem.fit(TRUTH.structure, events)):
        with pytest.raises(jgem.InputError, match="batch"):
            verb(batch)


def test_a_second_log_of_similar_size_compiles_nothing():
    compiled = []

    def note(event, *_, **__):
        if event == "/jax/core/compile/backend_compile_duration":
            compiled.append(event)

    def fit_all(events):
        return (
            tgem.learn(events),
            tgem.search(events),
            tgem.fit(tgem.learn(events).model.structure, events),
        )

    first = draw(random_network(4, seed=1), 9000, seed=1)
    other = draw(random_network(5, seed=2), 11_000, seed=2)
    other = jgem.from_arrays(np.round(other.times, 3), np.array(list("vwxyz"))[other.codes])
    fit_all(first)
    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        fit_all(other)
        assert not compiled
        jax.jit(lambda x: x + 1)(0)
        assert compiled, "the listener sees compilations"
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
