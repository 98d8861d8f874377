"""The clipped autoregressions on which the slides' bounds are tested."""

import numpy as np

from jgem import par

from .check import Trial
from .processes import clipped_moments, memory

NODES, DECAY = 50, 0.25  # the slides' own; they give no other setting
WEIGHT, RATE, CLIP = 0.3, 2.0, 3  # about one count in seven is above the clip


def lengths(trial: Trial) -> np.ndarray:
    """The numbers of scored bins T."""
    return np.array(trial.pick([250, 500, 1000], [250, 500, 1000, 2000]))


def network(signs: np.ndarray) -> par.Model:
    """Weights with these signs, and the biases that keep each node's rate near `RATE`."""
    weights = WEIGHT * signs
    mean_input = clipped_moments(RATE, CLIP)[0] / (1 - DECAY)
    return par.model(weights, np.log(RATE) - weights.sum(axis=1) * mean_input, DECAY, CLIP)


def inputs_and_rates(model: par.Model, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The input `g` and the true rates of each bin but the first, worked out without jgem."""
    g = memory(counts[..., :-1, :], DECAY, CLIP)
    return g, np.exp(model.bias + g @ model.weights.T)
