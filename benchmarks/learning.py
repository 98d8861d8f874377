"""Time the learners on random networks, first call and warm, on JAX's default device.

Usage: python -m benchmarks.learning [--sizes 5x10000 20x200000] [--seed N] [--streams N] [--peer]

It uses only names that every release has, but for `--streams`. To set a release beside this code,
run it again with that release installed.
"""

import argparse
import functools
import time
from collections.abc import Callable

import jax
import numpy as np

import jgem
from benchmarks.effects import multiplicative, strong_wiring
from benchmarks.networks import f1, pairs_of


def timed(work: Callable[[], object], repeats: int) -> tuple[object, list[float]]:
    """The last result, and the seconds of each call."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = jax.block_until_ready(work())
        seconds.append(time.perf_counter() - began)
    return result, seconds


def fit_intensify(events: jgem.Events) -> object:
    """One Hawkes fit by the fastest peer, which is told the network's middle time scale."""
    import intensify

    labels = range(len(events.labels))
    kernels = [[intensify.ExponentialKernel(0.01, 1.0) for _ in labels] for _ in labels]
    process = intensify.MultivariateHawkes(len(labels), 0.5, kernels)
    trains = [events.times[events.codes == code] for code in labels]
    return process.fit(trains, T=float(events.duration), fit_decay=False)


def main(sizes: list[str], learners: list[str], seed: int, streams: int, peer: bool) -> None:
    """Print a line for each size and learner."""
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    wire = functools.partial(strong_wiring, octaves=2)
    for size in sizes:
        labels, events = map(int, size.split("x"))
        network = multiplicative(seed, wire, labels, events)
        for name in learners:
            learn = functools.partial(getattr(jgem, name).learn, network.events, progress=False)
            fit, (first, *warm) = timed(learn, 3)
            score = f1(pairs_of(fit), network.truth)
            print(f"{size} {name}: first {first:.1f} s, warm {min(warm):.2f} s, F1 {score:.3f}")
        if peer:
            _, seconds = timed(functools.partial(fit_intensify, network.events), 2)
            print(f"{size} intensify: {min(seconds):.2f} s")
    if streams:
        networks = [multiplicative(seed + each, wire, 5, 2000) for each in range(streams)]
        batch = jgem.stack([network.events for network in networks])
        learn_all = jax.jit(jax.vmap(functools.partial(jgem.learn, max_windows=8)))
        fits, (first, warm) = timed(lambda: learn_all(batch), 2)
        pairs = zip(jgem.unstack(fits, check=False), networks, strict=True)
        score = np.mean([f1(pairs_of(fit), network.truth) for fit, network in pairs])
        print(
            f"{streams} x 5x2000, jit(vmap): first {first:.1f} s, warm {warm:.2f} s, F1 {score:.3f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="*", default=["5x10000", "20x200000", "100x1000000"])
    parser.add_argument("--learners", nargs="+", default=["loglinear", "tgem"])
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--streams", type=int, default=0, help="also time a batch of so many")
    parser.add_argument("--peer", action="store_true", help="also time intensify, if installed")
    main(**vars(parser.parse_args()))
