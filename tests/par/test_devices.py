"""Lowering for accelerators, and nodes spread over devices."""

import subprocess
import sys

import jax
import numpy as np
import pytest

from jgem import par
from tests.lowering import assert_lowers
from tests.par import oracle

pytestmark = [pytest.mark.slow, pytest.mark.exhaustive]

WEIGHTS = oracle.network(0, 6)
COUNTS = oracle.draw(1, WEIGHTS, 460)
MODEL = par.model(WEIGHTS, -0.5)
KEY = np.zeros(2, np.uint32)


def on_events(key, model):
    events = model.simulate(key, 10.0, 64)
    slopes = jax.grad(lambda model: model.log_likelihoods(events).sum())(model)
    return slopes, model.rates_at(events, np.zeros(1, np.int32), events.ends)


TRACEABLE = {
    "as_counts": (par.as_counts, COUNTS.astype(np.float32)),
    "model": (par.model, WEIGHTS, 0.0, 0.5, 3.0),
    "fit": (lambda counts: par.fit(counts, 0.1, lags=2, norm="group", signs=1), COUNTS),
    "path": (par.path, np.ones((5000, 50), np.uint8), np.array([0.1, 0.01])),
    "nuclear": (lambda counts: par.fit(counts, 0.1, norm="nuclear"), COUNTS),
    "largest_penalty": (par.largest_penalty, COUNTS),
    "log_likelihood": (par.log_likelihood, MODEL, COUNTS),
    "objective": (jax.grad(par.objective), MODEL, COUNTS, 0.1),
    "simulate": (lambda key, model: par.simulate(key, model, 50), KEY, MODEL),
    "events": (on_events, KEY, MODEL),
}


@pytest.mark.parametrize("name", TRACEABLE)
def test_each_traceable_function_lowers_in_32_bits_with_exact_products(name):
    assert_lowers(*TRACEABLE[name])


ON_A_MESH = """
import sys
import jax, numpy as np
jax.config.update("jax_num_cpu_devices", 4)
from jgem import par
mesh = jax.make_mesh((2, 2), ("x", "y"))
with np.load(sys.argv[1]) as given:
    fit = jax.jit(lambda counts: par.fit(counts, 0.01, factors=given["factors"], mesh=mesh))
    np.save(sys.argv[2], fit(given["counts"]).model.weights)
"""


def test_four_devices_give_the_weights_of_one_under_jit(tmp_path, pytestconfig):
    files, factors = (tmp_path / "problem.npz", tmp_path / "fit.npy"), np.arange(1.0, 7)[:, None]
    np.savez(files[0], counts=COUNTS, factors=factors)
    subprocess.run([sys.executable, "-c", ON_A_MESH, *files], cwd=pytestconfig.rootpath, check=True)
    weights, expected = np.load(files[1]), par.fit(COUNTS, 0.01, factors=factors).model.weights
    assert expected.any(axis=1).sum() > 3
    np.testing.assert_array_equal(weights == 0, expected == 0)
    np.testing.assert_allclose(weights, expected, atol=5e-6)
