"""Time simulation and the other verbs, beside tick and beside plain NumPy.

Usage: python -m benchmarks.simulation [batches|verbs] [--tick PYTHON] [--seed N]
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
    return max(float(subprocess.check_output(command)) for _ in range(3))


def batches(seed: int, tick: str | None) -> None:
    """Many small streams under `jit` and `vmap`. The slower peers run a share of the streams."""
    print("labels  cold s  warm s  million events a second: jgem  NumPy  tick")
    for labels in (3, 5, 10, 20):
        model = random_network(labels, seed)
        duration = duration_for(model, EVENTS_A_STREAM)
        one = partial(jgem.simulate, duration=duration, max_events=2 * EVENTS_A_STREAM)
        run = partial(
            jax.jit(jax.vmap(one, (0, None))),
            jax.random.split(jax.random.key(seed), STREAMS),
            model,
        )
        cold, *warm = timed(run, 4)
        batch = run()
        assert not np.any(batch.status)
        events = np.count_nonzero(np.asarray(batch.codes) < labels)
        [plain] = timed(partial(numpy_verbs.simulate, model, duration / 10, STREAMS, 200), 1)
        peer = tick_pace(tick, labels, EVENTS_A_STREAM, STREAMS // labels) if tick else np.nan
        paces = np.array([events / min(warm), events / 10 / plain, peer]) / 1e6
        print(f"{labels:6} {cold:7.2f} {min(warm):7.3f}", *(f"{pace:8.2f}" for pace in paces))


def verbs(seed: int, tick: str | None) -> None:
    """Each verb on 100 labels and 1,000,000 events."""
    model = random_network(100, seed)
    duration = duration_for(model, 1_000_000)
    cold, warm = timed(partial(jgem.simulate, seed, model, duration), 2)
    [plain] = timed(partial(numpy_verbs.simulate, model, duration / 200, 1, 1000), 1)
    print("verb              cold s  warm s  NumPy s")
    print(f"{'simulate':16} {cold:7.2f} {warm:7.3f} {200 * plain:8.3f} (NumPy scaled from 1/200)")
    if tick:
        print(f"tick: {1e6 / tick_pace(tick, 100, 10_000, 1):.1f} s (scaled from 1/100)")

    events = jgem.simulate(seed, model, duration)
    times = np.linspace(0, duration, 100_000)
    cases = {
        "log_likelihood": (),
        "score": (),
        "intensity": (times,),
        "explain": (len(events) // 2,),
        "goodness_of_fit": (),
        "surprises": (),
    }
    pairs = {
        name: [
            partial(verb, model, events, *arguments)
            for verb in (
                getattr(jgem, name),
                getattr(numpy_verbs, name, numpy_verbs.log_likelihood),
            )
        ]
        for name, arguments in cases.items()
    }
    pairs["forecast"] = [
        partial(jgem.forecast, seed, model, events, 2),
        partial(numpy_verbs.simulate, model, 2, 1000, 100),
    ]
    for name, (ours, theirs) in pairs.items():
        cold, *warm = timed(ours, 3)
        print(f"{name:16} {cold:7.2f} {min(warm):7.3f} {min(timed(theirs, 2)):8.3f}")
    np.testing.assert_allclose(*(run() for run in pairs["log_likelihood"]), rtol=1e-4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["batches", "verbs"])
    parser.add_argument("--tick", help="the Python of an environment that has tick")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(f"JAX {jax.__version__} on {jax.default_backend()}")
    for part in (batches, verbs):
        if options.part in (None, part.__name__):
            part(options.seed, options.tick)
