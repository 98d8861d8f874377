"""Slides: the deviation bound.

The score is the gradient of par.objective at the true weights: the mean over T bins of g ε. Fifty
nodes form ten rings of five, so that the first M of them are a network too. The largest of the M²
entries must behave as it does when each ε is replaced by a normal of the same variance, up to the
skewness term 1 / (2 √T). It therefore falls as 1/√T and stays under σ √(2 log(2 M²) / T), where σ²
is the largest variance of a term. That is within the slides' C log²(M T) / √T, with room to spare.
"""

import dataclasses

import jax
import numpy as np

from jgem import par

from .. import batches, networks
from ..check import Output, Trial
from ..evidence import at_most, claim, control, log_slope, mean, near
from ..figures import Panel, line, points

SIZES = np.array([5, 15, 50])


@jax.jit
@jax.vmap
def _scores(model: par.Model, counts: jax.Array) -> jax.Array:
    def loss(weights: jax.Array) -> jax.Array:
        return par.objective(dataclasses.replace(model, weights=weights), counts)

    return jax.grad(loss)(model.weights)


def run(trial: Trial) -> Output:
    lengths, count = networks.lengths(trial), trial.pick(32, 100)
    ring = np.roll(np.diag([1, -1, 1, 1, -1]), 1, axis=1)
    model = networks.network(np.kron(np.eye(networks.NODES // 5), ring))
    counts = batches.simulate_counts(trial, batches.repeat(model, count), lengths[-1] + 1)

    def largest_scores(model: par.Model) -> np.ndarray:
        models = batches.repeat(model, count)
        return largest(
            [batches.on_networks(_scores, models, batches.first_bins(counts, t)) for t in lengths]
        )

    g, rates = networks.inputs_and_rates(model, counts)
    noise = (np.sqrt(rates) * trial.rng.standard_normal(rates.shape)).mT
    gaussian = largest([noise[..., :t] @ g[:, :t] / t for t in lengths])
    measured = largest_scores(model)
    unclipped = largest_scores(dataclasses.replace(model, clip=np.array(np.inf)))

    skewness = 0.5 / np.sqrt(lengths[:, None])
    skew = near(0, skewness)
    statement = "The log ratio of the largest score to its normal twin"
    yield claim(statement, mean(np.log(measured / gaussian)), skew)
    yield control("the score with the clip ignored", mean(np.log(unclipped / gaussian)), skew)
    half = near(-0.5, skewness[0] / np.ptp(np.log(lengths)))
    yield claim("It falls as T to the power", mean(log_slope(lengths, measured)), half)
    yield control("the power with the clip ignored", mean(log_slope(lengths, unclipped)), half)
    sigma = np.sqrt((rates.mT @ g**2).mean(axis=0).max() / lengths[-1])
    scaled = measured[-1] * np.sqrt(lengths[-1]) / sigma
    bound = np.sqrt(2 * np.log(2 * SIZES**2))
    yield claim("In M it stays under √(2 log 2M²), in units of σ/√T", mean(scaled), at_most(bound))

    series = []
    for row, size in enumerate(SIZES):
        series.append(points(f"M = {size}", lengths, mean(measured[:, row])))
        series.append(line(f"M = {size}", lengths, gaussian[:, row].mean(axis=-1)))
    series.append(points("M = 50, clip ignored", lengths, mean(unclipped[:, -1]), is_control=True))
    yield Panel("The largest score against T", "T", "largest score", series, "xy")
    twin = gaussian[-1].mean(axis=-1) * np.sqrt(lengths[-1]) / sigma
    series = [points("score", SIZES, mean(scaled)), line("score", SIZES, twin)]
    series.append(line("√(2 log 2M²)", SIZES, bound))
    yield Panel("The largest score against M", "M", "in units of σ/√T", series, "x")


def largest(scores: list[np.ndarray]) -> np.ndarray:
    """The largest entry within each network: [length, size, replicate]."""
    return np.array([[np.abs(s[:, :m, :m]).max(axis=(1, 2)) for m in SIZES] for s in scores])
