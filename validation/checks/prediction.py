"""Theorems 2 and 10: predictions converge, with the structure known or learned.

A model is fitted on (0, t*], and L is the log ratio of the true to the fitted density of the same
stream's next Δ = 20 time units. With k = 5 rates, L is close to normal with mean q/2 and variance
q, where q is Δ/t* times a χ² with k degrees of freedom. That gives the chance that |L| exceeds 1/2,
which tends to 0. The next stretch holds only about 55 events, for which 0.03 is allowed. The search
is held to the same figure from t* = 400, by when it has all but surely found the structure.
"""

import numpy as np
from scipy import special, stats

from jgem import Events, tgem

from .. import batches
from ..check import Output, Trial
from ..evidence import claim, control, frequency, near
from ..figures import Panel, line, points
from ..processes import refractory

AHEAD, EPSILON, ALLOWANCE = 20, 0.5, 0.03
TIMES = np.array([100, 400, 1600])


def run(trial: Trial) -> Output:
    truth = refractory()
    models = batches.repeat(truth, trial.pick(128, 1024))
    known: list[np.ndarray] = []
    learned: list[np.ndarray] = []
    empty: list[np.ndarray] = []
    for time in TIMES:
        events = batches.simulate(trial, models, time + AHEAD)
        past, future = (
            batches.observed(events, *ends) for ends in ((0, time), (time, time + AHEAD))
        )
        best = log_density(models, future)
        for ratios, fits in (
            (known, batches.fit(truth.structure, past)),
            (learned, batches.search(past)),
            (empty, batches.fit(batches.graph({}), past)),
        ):
            ratios.append(np.abs(best - log_density(fits.model, future)) > EPSILON)

    chance = exceedance(TIMES, truth.structure.sizes.sum())
    always, later = near(chance, ALLOWANCE), near(chance[1:], ALLOWANCE)
    yield claim("Known structure: the chance that |L| > 1/2", frequency(known), always)
    yield claim("Learned structure: the same chance", frequency(learned[1:]), later)
    yield control("predictions from the empty graph", frequency(empty[1:]), later)

    series = [
        points("known structure", TIMES, frequency(known)),
        line("known structure", TIMES, chance),
        points("learned structure", TIMES * 1.05, frequency(learned)),
        points("empty graph", TIMES, frequency(empty), is_control=True),
    ]
    yield Panel("The predictive log ratio goes to 0", "t*", "P(|L| > 1/2)", series, "x")


def log_density(models: tgem.Model, events: Events) -> np.ndarray:
    """Each stream's log-likelihood under its own model."""
    seen, rates = batches.statistics(models.structure, events), models.predictive_rates
    return (special.xlogy(seen.counts, rates) - rates * seen.durations).sum(axis=(1, 2))


def exceedance(times: np.ndarray, parameters: int) -> np.ndarray:
    """The limiting chance that |L| exceeds `EPSILON`, averaged over quantiles of the χ²."""
    q = np.outer(AHEAD / times, stats.chi2.ppf((np.arange(1000) + 0.5) / 1000, parameters))
    ratio = stats.norm(q / 2, np.sqrt(q))
    return (ratio.sf(EPSILON) + ratio.cdf(-EPSILON)).mean(axis=1)
