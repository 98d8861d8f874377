"""Slides: the restricted eigenvalue, and κ.

The slides do not define κ. Here it is what it has to bound: the least Var(min(X, K)) for a Poisson
X, over the rates that the model can reach. It is small when strong inhibition silences a node, and
when strong excitation keeps it above the clip.

Each of two nodes has the weight w/2 on both, and no bias. The least eigenvalue of E[g gᵀ] then
belongs to their difference, and with α = 0 it equals the mean clipped variance, which a Markov
chain on the sum of the two clipped counts gives exactly. It must be at least κ, with α = 0 and with
α = 0.25.
"""

import numpy as np

from jgem import par

from .. import batches, networks
from ..check import Output, Trial
from ..evidence import Estimate, at_least, claim, control, mean, near
from ..figures import Panel, line, points
from ..processes import clipped_moments, clipped_poisson, memory, occupancy

WEIGHTS, CLIPS = (-0.4, -0.2, 0, 0.2, 0.4), (2, 4, 6)


def run(trial: Trial) -> Output:
    steps = networks.lengths(trial)[-1] + 1

    def eigenvalues(decay: float) -> Estimate:
        return mean([least_moments(trial, clip, decay, steps) for clip in CLIPS])

    plain, decayed = eigenvalues(0), eigenvalues(networks.DECAY)
    exact = np.array([[mean_variance(w, k, steps) for w in WEIGHTS] for k in CLIPS])
    floors = [[[kappa(w, k, a) for w in WEIGHTS] for k in CLIPS] for a in (0, networks.DECAY)]
    yield claim("The least eigenvalue is the mean clipped variance", plain, near(exact))
    yield claim("It is at least κ", plain, at_least(floors[0]))
    yield claim("So it is with α = 0.25", decayed, at_least(floors[1]))
    least_rate = np.exp(np.minimum(np.outer(CLIPS, WEIGHTS), 0))
    yield control("the least rate as the bound, as without a clip", plain, at_least(least_rate))

    grid, series = np.linspace(WEIGHTS[0], WEIGHTS[-1], 41), []
    for row, clip in enumerate(CLIPS):
        series.append(points(f"K = {clip}", WEIGHTS, plain.at(row)))
        series.append(line(f"K = {clip}", grid, [mean_variance(w, clip, steps) for w in grid]))
    yield Panel("The least eigenvalue, α = 0", "row sum w of the weights", "eigenvalue", series)
    series = [line(f"K = {clip}", grid, [kappa(w, clip, 0) for w in grid]) for clip in CLIPS]
    yield Panel("Its bound κ", "row sum w of the weights", "least clipped variance", series)


def least_moments(trial: Trial, clip: int, decay: float, steps: int) -> np.ndarray:
    """Independent pairs' mean squares along their pooled least eigenvector: [weight, pair]."""
    # One network holds five pairs with each weight.
    weights = np.kron(np.diag(np.tile(WEIGHTS, 5)), np.full((2, 2), 0.5))
    models = batches.repeat(par.model(weights, 0, decay, clip), trial.pick(8, 24))
    g = memory(batches.simulate_counts(trial, models, steps), decay, clip)
    pairs = g.mT.reshape(-1, len(WEIGHTS), 2, steps)
    moments = pairs @ pairs.mT / steps
    directions = np.linalg.eigh(moments.mean(axis=0)).eigenvectors[..., 0]
    return np.einsum("pwij,wi,wj->wp", moments, directions, directions)


def mean_variance(weight: float, clip: int, steps: int) -> float:
    """The variance of a clipped count given the past, averaged over the first bins."""
    rates = np.exp(weight / 2 * np.arange(2 * clip + 1))
    transitions = np.array([np.convolve(law, law) for law in clipped_poisson(rates, clip)])
    return (occupancy(transitions, steps)[:-1] @ clipped_moments(rates, clip)[1]).mean()


def kappa(weight: float, clip: int, decay: float) -> float:
    return clipped_moments(np.exp(np.linspace(0, weight * clip / (1 - decay))), clip)[1].min()
