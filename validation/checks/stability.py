"""Slides: clipping makes the autoregression stable, and the two ARMA forms agree.

One node with log λ = 0.3 X is a Markov chain, so the chance that it has run away (passed a rate of
a million) by each bin is known exactly, as is its mean count when X is clipped at 6.

The slides' form (2), log λ' = ν + A X + α log λ, is run as a recursion. Its log-likelihood must
equal jgem's for form (1) with the bias ν (1 + α + ... + αᵗ), which the slides call ν_t and do not
define. Started at its fixed point, it must equal jgem's with the constant bias ν / (1 - α).
"""

from itertools import pairwise

import jax
import numpy as np

import jgem
from jgem import par

from .. import batches
from ..check import Output, Trial
from ..evidence import Estimate, claim, control, exactly, frequency, mean, near
from ..figures import Panel, line, points
from ..processes import clipped_poisson, occupancy

WEIGHT, CLIP, STEPS = 0.3, 6, 200
FATAL = 47  # the least count whose next rate passes a million

_simulate = jax.jit(jax.vmap(lambda key, model: par.simulate(key, model, STEPS)))


def run(trial: Trial) -> Output:
    yield from explosion(trial)
    yield from arma_forms(trial)


def explosion(trial: Trial) -> Output:
    def simulate(clip: int | None) -> par.Counts:
        count = trial.pick(1024, 32768)
        models = batches.repeat(par.model([[WEIGHT]], 0, decay=0, clip=clip), count)
        return batches.in_batches(_simulate, 256, trial.keys(count), models)

    free, clipped = simulate(None), simulate(CLIP)
    bins = np.array([25, 50, 100, STEPS])
    transitions = clipped_poisson(np.exp(WEIGHT * np.arange(FATAL + 1)), FATAL)
    gone = occupancy(transitions, STEPS)[:-1, FATAL]  # a bin is lost after a fatal count
    lost, spared = (frequency(counts.exposure[:, bins - 1].T == 0) for counts in (free, clipped))
    yield claim("Unclipped: the chance of a runaway by each bin", lost, near(gone[bins - 1]))
    yield control("clipped at 6", spared, near(gone[bins - 1]))
    runaways = exactly(np.count_nonzero(clipped.status != jgem.Status.OK))
    yield claim("Clipped at 6: the number of runaways", runaways, near(0))

    rates = np.exp(WEIGHT * np.arange(CLIP + 1))
    expected = (occupancy(clipped_poisson(rates, CLIP), STEPS)[:-1] @ rates).mean()
    yield claim("Its mean count", mean(clipped.values.mean(axis=(1, 2))), near(expected))

    series = [
        points("unclipped", bins, lost),
        line("unclipped", np.arange(1, STEPS + 1), gone),
        points("clipped at 6", bins, spared, is_control=True),
    ]
    yield Panel("Weight 0.3", "bins", "chance of a runaway", series)
    shown = np.argsort(free.exposure.sum(axis=1))[len(free.status) // 2]
    paths = {
        "unclipped": free.values[shown, free.exposure[shown] > 0],
        "clipped": clipped.values[0],
    }
    series = [line(name, np.arange(len(path)), 1 + path[:, 0]) for name, path in paths.items()]
    yield Panel("A run of each", "bin", "1 + count", series, "y")


def arma_forms(trial: Trial) -> Output:
    nodes, steps, decay = 5, 40, 0.25
    counts = trial.rng.poisson(3.0, (steps, nodes))
    weights, bias = trial.rng.normal(0, 0.1, (nodes, nodes)), trial.rng.normal(0, 1, nodes)
    # The bias enters as the weight of a covariate, which lets it vary with time.
    model = par.model(weights, 0, decay, CLIP, covariate_weights=bias[:, None])

    def difference(factors: np.ndarray, log_rates: np.ndarray) -> Estimate:
        """Form (1) with the bias times `factors`, less form (2) from these first log rates."""
        total = 0.0
        for before, now in pairwise(counts):
            log_rates = bias + weights @ np.minimum(before, CLIP) + decay * log_rates
            total += now @ log_rates - np.exp(log_rates).sum()
        return exactly(par.log_likelihood(model, counts, covariates=factors) - total)

    growing, limit = np.cumsum(decay ** np.arange(steps)), np.full(steps, 1 / (1 - decay))
    rounding = near(0, 1e-8)
    yield claim("The ARMA forms agree if ν_t = ν Σ αⁱ", difference(growing, bias), rounding)
    yield claim("So they do with the bias ν/(1 - α)", difference(limit, bias * limit[0]), rounding)
    yield control("the same ν in both forms", difference(np.ones(steps), bias), rounding)
