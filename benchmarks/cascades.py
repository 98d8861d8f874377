"""Learn logs that no jgem model fits exactly: additive cascades on devices, under a hidden drive.

Usage: python -m benchmarks.cascades [--models NAME ...] [--seeds N ...]
"""

import argparse
import time
from collections.abc import Sequence

import numpy as np

import jgem
from benchmarks.networks import f1, pairs_of
from jgem._display import Table

LABELS, DEVICES, DURATION = 16, 30, 2e6
_ROOTS = 20_000  # events without a parent
_EPISODES, _EPISODE_LENGTH = 1500, 3000
# The share of those roots that come in hidden episodes, and the share of pairs that are edges.
CASES = {"plain": (0, 0.15), "hidden drive": (0.6, 0.15), "hidden drive, dense": (0.6, 0.3)}


def cascades(seed: int, driven: float, density: float) -> tuple[jgem.Events, set[tuple[str, str]]]:
    """A Hawkes process with exponential delays of 3 to 300 s, and its edges. It may have cycles."""
    rng = np.random.default_rng(seed)
    offspring = (rng.random((LABELS, LABELS)) < density) * rng.uniform(0.3, 1, (LABELS, LABELS))
    np.fill_diagonal(offspring, 0)
    offspring *= 0.6 / np.abs(np.linalg.eigvals(offspring)).max(initial=1)
    delays = 3 * 100 ** rng.random(offspring.shape)

    levels = rng.gamma(1, size=(DEVICES, LABELS)) * rng.gamma(2, size=LABELS)
    cells = rng.choice(levels.size, _ROOTS, p=levels.ravel() / levels.sum())
    devices, codes = np.divmod(cells, LABELS)
    openings = rng.uniform(0, DURATION, (DEVICES, _EPISODES // DEVICES))
    within = openings[devices, rng.integers(openings.shape[1], size=_ROOTS)]
    within += rng.exponential(_EPISODE_LENGTH, _ROOTS)
    times = np.where(rng.random(_ROOTS) < driven, within, rng.uniform(0, DURATION, _ROOTS))

    generations = []
    while times.size:
        generations.append((times, codes, devices))
        born = rng.poisson(offspring[codes]).ravel()
        parents, children = np.divmod(np.repeat(np.arange(born.size), born), LABELS)
        times = times[parents] + rng.exponential(delays[codes[parents], children])
        codes, devices = children, devices[parents]
    times, codes, devices = map(np.concatenate, zip(*generations, strict=True))
    seen = times < DURATION
    log = jgem.from_arrays(np.ceil(times[seen]), codes[seen], devices[seen], start=0, end=DURATION)
    return log, {(str(parent), str(child)) for parent, child in np.argwhere(offspring)}


def main(models: Sequence[str], seeds: Sequence[int]) -> None:
    """Print the means over the seeds, with self-loops left out."""
    rows = []
    for case, shares in CASES.items():
        for model in models:
            scores = []
            for seed in seeds:
                log, true = cascades(seed, *shares)
                began = time.perf_counter()
                fit = getattr(jgem, model).learn(log)
                seconds = time.perf_counter() - began
                found = {(parent, child) for parent, child in pairs_of(fit) if parent != child}
                scores.append((len(true), len(found - true), f1(found, true), seconds))
            rows.append((case, model, *np.mean(scores, axis=0).tolist()))
    print(Table(["case", "model", "true edges", "false edges", "F1", "seconds"], rows, "Cascades"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["loglinear", "tgem"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    main(**vars(parser.parse_args()))
