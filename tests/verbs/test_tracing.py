"""`simulate` and `log_likelihood` under the caller's transformations, and on other devices."""

import dataclasses

import jax
import numpy as np
import pytest

import jgem
from tests.lowering import assert_lowers
from tests.verbs.models import MODELS, each_model, stream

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
