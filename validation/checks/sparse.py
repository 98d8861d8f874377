"""Slides, Theorem 1: the squared error goes as s / T, and their Figure 3.

Networks have M = 50 nodes and s weights of ±0.3, at most one into and one out of a node; α = 0.25,
the clip is 3, and rates are near 2. The penalty is √(2 log M) standard errors of the score. The
inputs are nearly uncorrelated, so each fitted weight is close to a soft-thresholded normal, whose
risk is known. The sum of those risks predicts the squared error. Correlations between inputs of up
to about 0.15 and the curvature of the loss are left out, for which 15% is allowed, and 0.1 in an
exponent. The predicted exponent of s is a little under 1, because false weights add a floor. The
shortest T is a tenth of the M² = 2,500 unknowns.
"""

import jax
import numpy as np
from scipy import stats

from jgem import par

from .. import batches, networks
from ..check import Output, Trial
from ..evidence import Estimate, claim, control, log_slope, mean, near
from ..figures import Panel, line, points
from ..networks import CLIP, DECAY, NODES, RATE
from ..processes import clipped_moments

SIZES = np.array([10, 20, 40])
TYPICAL_CURVATURE = RATE * clipped_moments(RATE, CLIP)[1] / (1 - DECAY**2)


@jax.jit
@jax.vmap
def _fit(counts: jax.Array, penalty: jax.Array, clip: jax.Array) -> par.Fit:
    return par.fit(counts, penalty, decay=DECAY, clip=clip, tolerance=1e-4)


def run(trial: Trial) -> Output:
    lengths, count = networks.lengths(trial), trial.pick(16, 100)
    penalties = np.sqrt(2 * np.log(NODES) * TYPICAL_CURVATURE / lengths)
    cases = list(zip(lengths, penalties, strict=True))
    errors, risks = np.empty((2, len(SIZES), len(lengths), count))
    unpenalised = np.empty((len(SIZES), count))
    for row, size in enumerate(SIZES):
        truths = [networks.network(random_signs(trial.rng, size)) for _ in range(count)]
        models = batches.stack(truths)
        counts = batches.simulate_counts(trial, models, lengths[-1] + 1)
        errors[row] = [squared_errors(models, counts, *case, CLIP) for case in cases]
        unpenalised[row] = squared_errors(models, counts, lengths[-1], 0, CLIP)
        for column, truth in enumerate(truths):
            risks[row, :, column] = risk(truth, counts[column], lengths, penalties)
    unclipped = np.array([squared_errors(models, counts, *case, np.inf) for case in cases])

    one, inverse = near(1, 0.15), near(-1, 0.1)
    linear = near(log_slope(SIZES, risks[:, -1]).mean(), 0.1)
    ratios = (errors / risks).swapaxes(0, 1).reshape(len(lengths), -1)
    yield claim("The squared error over its prediction, at each T", mean(ratios), one)
    yield control("fits that ignore the clip", mean(unclipped / risks[-1]), one)
    powers = log_slope(lengths, errors.swapaxes(0, 1)).ravel()
    yield claim("It falls as T to the power", mean(powers), inverse)
    yield control("the power with the clip ignored", mean(log_slope(lengths, unclipped)), inverse)
    growth = mean(log_slope(SIZES, errors[:, [0, -1]]))
    yield claim("It grows as s to the power, at the least and greatest T", growth, linear)
    yield control("fits without a penalty", mean(log_slope(SIZES, unpenalised)), linear)

    series = []
    for size, measured, predicted in zip(SIZES, errors, risks, strict=True):
        series.append(points(f"s = {size}", lengths, quartiles(measured)))
        series.append(line(f"s = {size}", lengths, predicted.mean(axis=-1)))
    series.append(points(f"s = {size}, clip ignored", lengths, quartiles(unclipped), True))
    title = f"Figure 3: median and quartiles of {count} trials"
    yield Panel(title, "T", "squared error", series, "xy")
    series = []
    for at in (0, -1):
        series.append(points(f"T = {lengths[at]}", SIZES, quartiles(errors[:, at])))
        series.append(line(f"T = {lengths[at]}", SIZES, risks[:, at].mean(axis=-1)))
    series.append(points(f"T = {lengths[-1]}, no penalty", SIZES, quartiles(unpenalised), True))
    yield Panel("The same against s", "nonzero weights s", "squared error", series, "xy")


def random_signs(rng: np.random.Generator, size: int) -> np.ndarray:
    signs = np.zeros((NODES, NODES))
    signs[rng.permutation(NODES)[:size], rng.permutation(NODES)[:size]] = rng.choice([-1, 1], size)
    return signs


def squared_errors(
    models: par.Model, counts: np.ndarray, length: int, penalty: float, clip: float
) -> np.ndarray:
    settings = (np.full(len(counts), value, float) for value in (penalty, clip))
    fits = batches.finished(
        batches.on_networks(_fit, batches.first_bins(counts, length), *settings)
    )
    return np.square(fits.model.weights - models.weights).sum(axis=(1, 2))


def risk(
    model: par.Model, counts: np.ndarray, lengths: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """The expected squared error at each length, if each weight were soft-thresholded alone."""
    g, rates = networks.inputs_and_rates(model, counts)
    # The loss's second derivative in each weight, with the free bias profiled out.
    curvature = (rates.T @ g**2 - (rates.T @ g) ** 2 / rates.sum(axis=0)[:, None]) / len(g)
    variance = 1 / (lengths[:, None, None] * curvature)
    size, cut = (
        x / np.sqrt(variance) for x in (model.weights, penalties[:, None, None] / curvature)
    )
    zeroed = stats.norm.cdf(cut - size) - stats.norm.cdf(-cut - size)
    edges = (cut - size) * stats.norm.pdf(cut + size) + (cut + size) * stats.norm.pdf(cut - size)
    return (variance * (1 + cut**2 + (size**2 - cut**2 - 1) * zeroed - edges)).sum(axis=(1, 2))


def quartiles(samples: np.ndarray) -> Estimate:
    return Estimate(*np.percentile(samples, [50, 25, 75], axis=-1))
