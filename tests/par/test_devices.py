"""Lowering for accelerators, and nodes spread over devices and processes."""

import re
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

from jgem import par
from tests.par import oracle

WEIGHTS = oracle.network(0, 6)
COUNTS = oracle.draw(1, WEIGHTS, 460)
MODEL = par.model(WEIGHTS, -0.5)
KEY = np.zeros(2, np.uint32)


def lowered(function, *arguments):
    with jax.enable_x64(False):
        export = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])
        return export(*arguments).mlir_module()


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
    text = lowered(*TRACEABLE[name])
    assert not re.search(r"f64|callback", text)
    # Lists of axes are always i64, and JAX's own random bits are counted in ui64 on every backend.
    assert not re.search(r"%\S+ = .*(->|:) tensor<(\d+x)*i64> loc", text)
    for line in re.findall(r"stablehlo\.dot_general.*", text):
        assert "precision = [HIGHEST, HIGHEST]" in line


ON_A_MESH = """
import sys
import jax, numpy as np
file, processes, rank, port = sys.argv[1], *map(int, sys.argv[2:])
jax.config.update("jax_num_cpu_devices", 4 // processes)
if processes > 1:
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address, processes, rank, coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )
from jgem import par
mesh = jax.make_mesh((2, 2), ("x", "y"))
with np.load(file) as given:
    counts, factors = given["counts"], given["factors"]
def fit(counts):
    return par.fit(counts, 0.01, factors=factors, mesh=mesh).model.weights
np.save(f"{file}.{rank}.npy", fit(counts) if processes > 1 else jax.jit(fit)(counts))
"""


@pytest.mark.parametrize("processes", [1, 2])
def test_four_devices_give_the_weights_of_one(processes, tmp_path, pytestconfig):
    """In one process the fit is under `jit`; in two it is on the host."""
    file, factors = tmp_path / "problem.npz", np.arange(1.0, 7)[:, None]
    np.savez(file, counts=COUNTS, factors=factors)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-c", ON_A_MESH, str(file), str(processes)]
    workers = [
        subprocess.Popen([*command, str(rank), str(port)], cwd=pytestconfig.rootpath)
        for rank in range(processes)
    ]
    try:
        expected = par.fit(COUNTS, 0.01, factors=factors).model.weights
        assert [worker.wait(300) for worker in workers] == [0] * processes
    finally:
        for worker in workers:
            worker.kill()
    assert expected.any(axis=1).sum() > 3
    for rank in range(processes):
        weights = np.load(f"{file}.{rank}.npy")
        np.testing.assert_array_equal(weights == 0, expected == 0)
        np.testing.assert_allclose(weights, expected, atol=5e-6)
