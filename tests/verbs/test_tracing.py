"""`simulate` and `log_likelihood` under the caller's transformations, and on other devices."""

import dataclasses

import jax
import numpy as np
import pytest

import jgem
from jgem._events.events import as_events
from jgem._host import traceable
from jgem._model import as_model
from tests.lowering import assert_lowers
from tests.verbs.models import MODELS, each_model, stream

pytestmark = pytest.mark.slow

KEYS = jax.random.split(jax.random.key(0), 4)
PARAMETERS = {"tgem": "rates", "loglinear": "weights", "par": "weights"}


def likelihood(name, values, events):
    model = dataclasses.replace(MODELS[name], **{PARAMETERS[name]: values})
    return jgem.log_likelihood(model, events)


with_slope = jax.value_and_grad(likelihood, argnums=1)


@each_model
def test_both_lower_for_accelerators_in_32_bits(name):
    def study(key, values):
        past = jgem.simulate(key, MODELS[name], 20.0, 128)
        future = jgem.simulate(key, MODELS[name], 5.0, 64, history=past)
        return future.ticks, with_slope(name, values, past)

    assert_lowers(jax.vmap(study, (0, None)), KEYS, getattr(MODELS[name], PARAMETERS[name]))


@each_model
def test_the_traced_likelihood_and_its_slope_match_the_hosts(name):
    values, events = getattr(MODELS[name], PARAMETERS[name]), stream(name)
    value, slope = jax.jit(with_slope, static_argnums=0)(name, values, events)
    below, middle, above = (likelihood(name, values * (1 + h), events) for h in (-1e-6, 0, 1e-6))
    assert value == pytest.approx(middle, rel=1e-5)
    assert np.sum(slope * values) == pytest.approx((above - below) / 2e-6, abs=0.05)


def closed_over(tree):
    """A 32-bit trace, for whose life JAX keeps its 32-bit copies of the arrays."""
    with jax.enable_x64(False):
        return jax.make_jaxpr(lambda: [jax.numpy.abs(leaf) for leaf in jax.tree.leaves(tree)])()


def test_a_model_that_a_32_bit_trace_holds_is_still_scored_in_64_bits():
    # No other test has 11 labels, for only the first call with a new shape met those copies.
    model = jgem.par.model(np.zeros((11, 11)), np.log(0.3), width=0.1)
    events = jgem.from_lists({0: [0.25, 1.5]}, start=0, end=2)
    _alive = closed_over(model)
    assert jgem.log_likelihood(model, events) == pytest.approx(2 * np.log(3) - 66, rel=1e-12)


@pytest.mark.parametrize("gate", [as_model, as_events, traceable(lambda tree: tree)])
def test_what_enters_the_host_layer_keeps_its_64_bits(gate):
    tree = stream("tgem") if gate is as_events else MODELS["par"]
    tree = jax.tree.map(np.array, jgem.dynamic(tree))
    _alive = closed_over(tree)
    with jax.enable_x64(True):
        given = [jax.numpy.asarray(leaf).dtype for leaf in jax.tree.leaves(gate(tree))]
    assert given == [leaf.dtype for leaf in jax.tree.leaves(tree)]
