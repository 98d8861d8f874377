"""Workloads and the accuracy check for `benchmarks.autoregression`, in plain NumPy float64.

adelie's environment imports this module too, so it does not use jgem.
"""

from typing import NamedTuple

import numpy as np

TOLERANCE = 1e-6


class Case(NamedTuple):
    """A network with three weights a row, of either sign and of size 0.15 to 0.3."""

    nodes: int
    steps: int
    mean: float = 0.6
    decay: float = 0.25
    clip: float = 6


CASES = {
    "50x2000": Case(50, 2_000),
    "200x20000": Case(200, 20_000),
    "500x400": Case(500, 400),
    "sparse": Case(50, 20_000, mean=0.01),
    "clipped": Case(50, 2_000, mean=2, clip=1),
    "slow": Case(50, 2_000, decay=0.9),
}


def simulate(case: Case, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The counts, the design that predicts `counts[1:]`, and the true weights."""
    rng = np.random.default_rng(seed)
    weights = np.zeros((case.nodes, case.nodes))
    for row in weights:
        row[rng.choice(case.nodes, 3, replace=False)] = rng.uniform(0.15, 0.3, 3)
    # A longer memory gets smaller weights, so that one event's summed effect stays the same.
    weights *= rng.choice([-1, 1], weights.shape) * (1 - case.decay) / 0.75
    typical = np.minimum(rng.poisson(case.mean, 100_000), case.clip).mean() / (1 - case.decay)
    bias = np.log(case.mean) - typical * weights.sum(axis=1)
    counts = np.zeros((case.steps + 1, case.nodes), np.int32)
    history = np.zeros((case.steps + 2, case.nodes))
    for time in range(case.steps + 1):
        counts[time] = rng.poisson(np.exp(bias + weights @ history[time]))
        history[time + 1] = case.decay * history[time] + np.minimum(counts[time], case.clip)
    return counts, history[1:-1], weights


def penalties(counts: np.ndarray, design: np.ndarray) -> dict[str, np.ndarray]:
    """One penalty of the size that theory suggests, and a path down to a quarter of it."""
    steps, nodes = design.shape
    one = 2 * np.sqrt(np.log(nodes) / steps * counts.mean() * design.var(axis=0).mean())
    largest = np.abs((counts[1:] - counts[1:].mean(axis=0)).T @ design).max() / steps
    return {"one": np.array([one]), "path": np.geomspace(largest, one / 4, 30)}


def violation(
    design: np.ndarray,
    counts: np.ndarray,
    penalty: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
) -> float:
    """The largest KKT violation of one node along a path. `weights` is [penalty, parent]."""
    residuals = np.exp(bias[:, None] + weights @ design.T) - counts
    gradient = residuals @ design / len(design)
    at_zero = np.maximum(np.abs(gradient) - penalty[:, None], 0)
    elsewhere = np.abs(gradient + penalty[:, None] * np.sign(weights))
    largest = np.where(weights == 0, at_zero, elsewhere).max()
    return float(np.maximum(largest, np.abs(residuals.mean(axis=1)).max()))
