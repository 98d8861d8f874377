"""How often forecast intervals cover, and how often the fit check rejects, on simulated logs.

Usage: python -m benchmarks.prediction [--runs N] [--seed N]
"""

import argparse
from collections.abc import Iterable
from dataclasses import replace

import jax
import numpy as np

import jgem
from benchmarks.networks import HORIZON, draw, random_network
from jgem import loglinear, par, tgem

LABELS, DURATION, DRAWS = 5, 400 * HORIZON, 199
LEVELS = 0.8, 0.95


def true_models(seed: int) -> dict[str, jgem.Model]:
    """A random network, and the other two kinds of model fitted to a log from it."""
    network = random_network(LABELS, seed)
    events = draw(network, 50_000, seed)
    return {
        "tgem": network,
        "loglinear": loglinear.fit(network.structure, events).model,
        "par": par.fit(jgem.bin_events(events, HORIZON), 0.01).model,
    }


def coverage(model: jgem.Model, streams: list[jgem.Events]) -> list[float]:
    """At each level, the share of counts in the streams' second halves that were foreseen."""
    covered = []
    for seed, events in enumerate(streams):
        past, future = jgem.split(events, 0.5)
        truth = np.bincount(future.codes[future.scored], minlength=LABELS)
        found = jgem.forecast(seed, model, past, future.duration, draws=DRAWS)
        intervals = (replace(found, level=level) for level in LEVELS)
        covered.append([(one.lower <= truth) & (truth <= one.upper) for one in intervals])
    return np.mean(covered, axis=(0, 2)).tolist()


def rejected(pairs: Iterable[tuple[jgem.Model, jgem.Events]]) -> float:
    """The share of pairs in which the check rejects the model at the 5% level."""
    checks = (jgem.goodness_of_fit(*pair, seed=seed) for seed, pair in enumerate(pairs))
    return float(np.mean([check.p_value < 0.05 for check in checks]))


def constant(rates: Iterable[float]) -> tgem.Model:
    """The model without edges."""
    return tgem.model(tgem.structure({}, range(LABELS)), dict(enumerate(rates)))


def on_coarse_clock(random: np.random.Generator, rates: np.ndarray, steps: int) -> jgem.Events:
    """Independent Poisson streams, recorded in whole units."""
    counts = random.poisson(rates, (steps, LABELS))
    times, codes = np.repeat(np.indices(counts.shape).reshape(2, -1), counts.ravel(), axis=1)
    return jgem.from_arrays(times + 1, codes, start=0, end=steps, resolution=1)


def main(runs: int, seed: int) -> None:
    """Print a row for each kind of model, and one for a coarse clock."""
    print(f"JAX {jax.__version__} on {jax.default_backend()}, {runs} logs a row.")
    print("model       80% covers  95% covers  true rejected  empty rejected")
    for name, model in true_models(seed).items():
        streams = jgem.simulate_many(seed + runs, model, DURATION, runs)
        low, high = coverage(model, streams)
        true = rejected((model, events) for events in streams)
        empty = rejected(
            (constant(np.bincount(events.codes) / DURATION), events) for events in streams
        )
        print(f"{name:10} {low:11.1%} {high:11.1%} {true:14.1%} {empty:15.1%}", flush=True)
    random, rates = np.random.default_rng(seed), np.geomspace(0.1, 3, LABELS)
    coarse = rejected((constant(rates), on_coarse_clock(random, rates, 200)) for _ in range(runs))
    print(f"{'coarse clock':34} {coarse:14.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
