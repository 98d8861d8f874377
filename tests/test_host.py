"""jgem as a guest in someone's process: threads, devices, random keys and the terminal."""

import dataclasses
import os
import subprocess
import sys
import threading

import jax
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import jgem
from jgem._host import on_all_cores
from tests.show.models import chain


def test_overlapping_pools_give_blas_its_threads_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before = threads()
        first, second = (on_all_cores(lambda item: item, range(2)) for _ in range(2))
        assert (next(first), next(second), list(first)) == (0, 0, [1])
        assert not before or 1 in threads()
        assert list(second) == [1]
        assert threads() == before


def test_workers_keep_to_the_callers_default_device():
    def where(_):
        return threading.get_ident(), jax.config.jax_default_device

    with jax.default_device(device := jax.devices()[-1]):
        [(thread, found)] = on_all_cores(where, [0])
    assert (thread != threading.get_ident(), found) == (True, device)


def test_an_autoregression_takes_any_kind_of_key():
    model = jgem.par.model(np.zeros((2, 2)), np.log([2.0, 50.0]), decay=0, clip=6)
    one, other = (
        jgem.par.simulate(jax.random.key(seed, impl="rbg"), model, 2000) for seed in (0, 1)
    )
    np.testing.assert_allclose(one.values.mean(axis=0), [2, 50], rtol=0.1)
    assert not np.array_equal(one.values, other.values)


def test_a_model_of_dates_refuses_times_in_an_unknown_unit():
    model, times = dataclasses.replace(chain("AB"), dated=True), {"A": [1000], "B": [1500, 9000]}
    for verb in (jgem.score, jgem.log_likelihood, jgem.goodness_of_fit):
        with pytest.raises(jgem.InputError, match=r"fitted to dates.*unit="):
            verb(model, jgem.from_lists(times))
    expected = jgem.score(chain("AB"), jgem.from_lists({"A": [1], "B": [1.5, 9]})).total
    assert jgem.score(model, jgem.from_lists(times, unit="ms")).total == pytest.approx(expected)


BAR = """
from jgem import _progress
_progress._PATIENCE = -1
print(sum(_progress.track(range(5), 5, "Counting")))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_progress_bar_on_a_terminal():
    screen, terminal = os.openpty()
    done = subprocess.run(
        [sys.executable, "-c", BAR],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm", "TTY_COMPATIBLE": "", "TTY_INTERACTIVE": ""},
    )
    os.write(terminal, b"\n")  # so that there is something to read, whatever happened
    shown = os.read(screen, 1 << 16)
    os.close(terminal)
    os.close(screen)
    assert (done.returncode, done.stdout) == (0, b"10\n"), shown
    assert b"Counting" in shown
