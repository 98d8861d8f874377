"""What is computed on a mesh and on one device alike, and the processes that compute it."""

import pickle
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np

import jgem
from jgem import tgem

DEALT = np.array([5, 3, 8, 1, 2**40, 7])  # more than the devices, and no multiple of them
CHAIN = tgem.model(
    tgem.structure({"B": {"A": [0.5, 1]}, "C": {"B": [1, 2]}}),
    {"A": 0.4, "B": [[0.2, 0.2], [3, 3]], "C": [[2, 0.5], [0.2, 0.1]]},
)
END, HISTORY, HEARTBEAT = 1200.0, 8.0, 10


def draw_rows():
    """Times on a clock of 1/8, so that many events tie or fall on the ends of windows."""
    events = jgem.simulate(jax.random.key(0), CHAIN, END)
    return np.ceil(events.times * 8) / 8, np.array(CHAIN.labels)[events.codes]


def block(rows, start=0.0, end=END, history=HISTORY, resolution=1 / 8):
    """What a process would read of a log: its own stretch of time, and the history of that."""
    times, labels = rows
    kept = (times > start - history) & (times <= end)
    return jgem.from_arrays(times[kept], labels[kept], start=start, end=end, resolution=resolution)


def trials(rows, chosen=range(12)):
    """The log as sequences of 100 time units. Label C occurs only in the last five."""
    times, labels = rows
    trial = np.ceil(times / 100).astype(int) - 1
    kept = np.isin(trial, chosen) & ((labels != "C") | (trial >= 7))
    times = times - 100 * trial
    return jgem.from_arrays(times[kept], labels[kept], trial[kept], start=0, end=100)


def assert_same_fit(fit, expected, rtol=1e-12):
    assert fit.converged
    assert jgem.edges(expected)
    assert fit.model.structure == expected.model.structure
    np.testing.assert_array_equal(fit.model.counts, expected.model.counts)
    np.testing.assert_allclose(fit.model.rates, expected.model.rates, rtol=rtol)
    np.testing.assert_allclose(fit.score, expected.score, rtol=rtol)


@contextmanager
def workers(job, folder, processes, given):
    """Run a function of `worker.py` on four CPU devices, which the processes share."""
    (folder / "given").write_bytes(pickle.dumps(given))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-W", "error", "-m", "tests.mesh.worker", job, str(folder)]
    started = [
        subprocess.Popen(
            [*command, *map(str, (processes, rank, port))], cwd=Path(__file__).parents[2]
        )
        for rank in range(processes)
    ]
    try:
        yield started
    finally:
        for worker in started:
            worker.kill()
            worker.wait()


def results(job, folder, processes, given):
    """What the function returned in each process."""
    with workers(job, folder, processes, given) as started:
        assert [worker.wait(600) for worker in started] == [0] * processes
    return [pickle.loads((folder / f"result{rank}").read_bytes()) for rank in range(processes)]
