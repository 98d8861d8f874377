"""Time batches of simulations, beside tick and beside plain NumPy.

Usage: python -m benchmarks.simulation [--tick PYTHON] [--seed N]
"""

import argparse
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import numpy as np

import jgem
from benchmarks import numpy_verbs
from benchmarks.networks import duration_for, random_network

STREAMS, EVENTS_A_STREAM = 1000, 1000


def timed(work: Callable[[], object], repeats: int) -> list[float]:
    """The seconds that each of some calls takes."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        jax.block_until_ready(work())
        seconds.append(time.perf_counter() - began)
    return seconds


def tick_pace(python: str, labels: int, events: int, streams: int) -> float:
    """tick's events a second, the best of three."""
    script = Path(__file__).with_name("tick_simulation.py")
    command = [python, str(script), *map(str, (labels, events, streams))]
    return float(subprocess.check_output(command))


def main(seed: int, tick: str | None) -> None:
    """The slower peers run a share of the streams."""
    print(f"JAX {jax.__version__} on {jax.default_backend()}. Million events a second, warm:")
    print("labels  jit of vmap  simulate_many  NumPy   tick")
    for labels in (3, 5, 10, 20):
        model = random_network(labels, seed)
        duration = duration_for(model, EVENTS_A_STREAM)
        one = partial(jgem.simulate, duration=duration, max_events=2 * EVENTS_A_STREAM)
        keys = jax.random.split(jax.random.key(seed), STREAMS)
        mapped = partial(jax.jit(jax.vmap(one, (0, None))), keys, model)
        many = partial(jgem.simulate_many, seed, model, duration, STREAMS)
        events = sum(map(len, many()))
        assert not np.any(mapped().status)
        ours = [events / min(timed(run, 2)) / 1e6 for run in (mapped, many)]
        [plain] = timed(partial(numpy_verbs.simulate_many, seed, model, duration / 20, STREAMS), 1)
        share = max(STREAMS // labels**2, 5)
        peer = tick_pace(tick, labels, EVENTS_A_STREAM, share) / 1e6 if tick else np.nan
        print(
            f"{labels:6} {ours[0]:12.2f} {ours[1]:14.2f} {events / 20e6 / plain:6.2f} {peer:6.2f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tick", help="the Python of an environment that has tick")
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
