"""Lemma 4 given d: n is Poisson, and the bound holds, only if the parents are exogenous.

At a fixed t* = 200, a Poisson count given d would rise with d at the slope λ = 1, and scatter about
that line with a variance equal to its mean. So does the count of B, whose parent A is exogenous.
But A inhibits itself, and each of its events at rest starts a busy spell, of mean b and variance v,
that is taken out of d. Its count falls with d at the slope λ - b (1 + λ b) / (b² + v), and keeps
the share v / (b² + v) of the Poisson variance. For both labels (n - λ d) / √(λ d) has variance 1.
Terms of order 1/m are allowed, where m is the expected count.

So for A an unusual d all but fixes a large error n/d - λ. The lemma's bound, with the remainder
0.4/√m, is tested at ε = √(λ/d) on the streams whose d is over one standard deviation from its mean.
"""

import numpy as np
from scipy import stats

from .. import batches
from ..check import Output, Trial
from ..evidence import (
    Estimate,
    at_most,
    claim,
    control,
    exactly,
    frequency,
    mean_square,
    near,
    normal,
)
from ..figures import Panel, line, points
from ..processes import refractory, refractory_shares, tail_bound

DURATION, BUSY_RATE = 200, 0.05


def run(trial: Trial) -> Output:
    model = refractory(own=(1, BUSY_RATE), child=(1, 0.2))
    models = batches.repeat(model, trial.pick(2048, 16384))
    events = batches.simulate(trial, models, DURATION, batches.SHORT)
    seen = batches.statistics(model.structure, events)
    (own, child), time = seen.counts[:, :2, 0].T, seen.durations[:, 0, 0].astype(float)

    m = DURATION * refractory_shares(model)[0]
    # A busy spell lasts until A has been silent for one time unit.
    b = np.expm1(BUSY_RATE) / BUSY_RATE
    v = (np.expm1(2 * BUSY_RATE) - 2 * BUSY_RATE * np.exp(BUSY_RATE)) / BUSY_RATE**2
    falling, kept, poisson = 1 - b * (1 + b) / (b**2 + v), v / (b**2 + v), near(1, 1 / m)

    slope, dispersion = regress(child, time)
    yield claim("An exogenous parent: n rises with d at the slope λ", slope, poisson)
    yield claim("Given d, its variance over its mean is 1", dispersion, poisson)
    slope, dispersion = regress(own, time)
    yield control("the same slope for a self-loop", slope, poisson)
    yield control("the same variance for a self-loop", dispersion, poisson)
    yield claim("A self-loop: n falls with d", slope, near(falling, 1 / m))
    yield claim("Given d, little variance is left", dispersion, near(kept, 1 / m))
    scores = (np.array([own, child]) - time) / np.sqrt(time)
    yield claim("In both cases (n - λd)/√(λd) has variance 1", mean_square(scores), poisson)

    unusual = np.abs(time - time.mean()) > time.std()
    tails, bound = frequency(np.abs(scores[:, unusual]) > 1), at_most(tail_bound(time.min(), 1))
    yield claim("An exogenous parent: given an unusual d, the bound holds", tails.at(1), bound)
    yield control("the same bound for a self-loop", tails.at(0), bound)

    ends = m + np.array([-16, 16])
    for title, counts, rise in (("Exogenous parent", child, 1), ("Self-loop", own, falling)):
        series = [
            points("streams", time[:300], exactly(counts[:300])),
            line(f"slope {rise:.2f}", ends, m + rise * (ends - m)),
        ]
        yield Panel(title, "duration d at rest", "count n at rest", series)


def regress(counts: np.ndarray, durations: np.ndarray) -> tuple[Estimate, Estimate]:
    """The slope of the counts on the durations, and their variance about it over their mean."""
    fit = stats.linregress(durations, counts)
    residuals = counts - fit.intercept - fit.slope * durations
    return normal(fit.slope, fit.stderr), mean_square(residuals / np.sqrt(counts.mean()))
