"""Theorem 7: the score rejects models that are too large or too small, at known rates.

Three labels are independent Poisson processes. A model with k needless rates beats the true one
with a chance near P(χ²ₖ > 2 k log t*). The χ² law is right to first order in 1/m, where m is the
least expected count of a state, so the threshold is allowed that share. The search, which has nine
false edges to choose from, must leave the empty graph as often as one of nine such tests fires.

Against the empty graph, the log-likelihood of the paper's Example 3 wins Σ r λ log(λ / λ̄) a time
unit, where λ̄ is the duration-weighted mean rate. Its three further rates add about 3 / (2 t*), and
as much again is allowed, because the durations are random.
"""

import numpy as np
from scipy import stats

from .. import batches
from ..check import Output, Trial
from ..evidence import Prediction, claim, control, frequency, mean, near
from ..figures import Panel, line, points
from ..processes import EXAMPLE_3, example_3, example_3_shares, likelihood_gap

EMPTY = batches.graph({})
NEEDLESS = batches.graph({"B": {"A": [1]}}), batches.graph({"B": {"A": [1]}, "C": {"A": [1]}})
HALF_ON = np.log(2)  # the rate at which a window (0, 1] holds an event half of the time


def run(trial: Trial) -> Output:
    yield from too_large(trial)
    yield from too_small(trial)


def too_large(trial: Trial) -> Output:
    times, k = np.array(trial.pick([20, 50], [20, 50, 100])), np.array([[1], [2]])
    model = batches.model({}, {"A": HALF_ON, "B": 3, "C": 3})
    models = batches.repeat(model, trial.pick(3072, 32768))
    gains = np.empty((len(k), len(times), len(models.rates)))
    for column, time in enumerate(times):
        events = batches.simulate(trial, models, time, batches.SHORT * trial.pick(1, 2))
        scores = [batches.fit(structure, events).score for structure in (EMPTY, *NEEDLESS)]
        gains[:, column] = np.subtract(scores[1:], scores[0])

    predicted = overfit_chance(k, times, least_count=3 * times / 2)
    wins, halved = frequency(gains > 0), frequency(gains + (k * np.log(times) / 2)[..., None] > 0)
    yield claim("A model with 1 or 2 needless rates wins as the χ² tail says", wins, predicted)
    yield control("half the penalty", halved, predicted)

    time, model = 50, batches.model({}, dict.fromkeys(batches.LABELS, HALF_ON))
    events = batches.simulate(trial, batches.repeat(model, trial.pick(256, 2048)), time)
    left = frequency(batches.search(events).model.structure.used.any(axis=(1, 2)))
    any_of_nine = 1 - (1 - np.array(overfit_chance(1, time, HALF_ON * time / 2))) ** 9
    yield claim("The search finds a false edge at t* = 50", left, Prediction(*any_of_nine))

    series = []
    for row, size in enumerate(k.ravel()):
        series.append(points(f"k = {size}", times, wins.at(row)))
        series.append(line(f"k = {size}", times, stats.chi2.sf(2 * size * np.log(times), size)))
    first = halved.at(0)
    series.append(points("k = 1, half the penalty", times, first, is_control=True))
    yield Panel("A model that is too large", "t*", "chance that it wins", series, "xy")


def overfit_chance(
    k: np.ndarray | int, time: np.ndarray | int, least_count: np.ndarray | float
) -> Prediction:
    threshold = 2 * k * np.log(time)
    return Prediction(*(stats.chi2.sf(threshold * (1 + way / least_count), k) for way in (1, -1)))


def too_small(trial: Trial) -> Output:
    model, times, gaps = example_3(), np.array([100, 400, 1600]), []
    for time in times:
        events = batches.settled(trial, model, trial.pick(48, 1024), time)
        gain = batches.fit(model.structure, events).score - batches.fit(EMPTY, events).score
        gaps.append((gain + 3 * np.log(time)) / time)

    shares, rates = example_3_shares(), EXAMPLE_3[1:]
    limit = likelihood_gap(shares, rates, [0, 0, 0, 0])
    statement = f"Against the empty graph, the gap over t* tends to {limit:.3f}"
    yield claim(statement, mean(gaps), near(limit + 1.5 / times, 1.5 / times))
    unweighted = likelihood_gap(np.full(4, 0.25), rates, [0, 0, 0, 0])
    wrong = near(unweighted + 1.5 / times, 1.5 / times)
    yield control("a limit that weights all states alike", mean(gaps), wrong)

    series = [
        points("Example 3", times, mean(gaps)),
        line("Example 3", times, limit + 1.5 / times),
        line("control: states weighted alike", times, unweighted),
    ]
    yield Panel("A model that is too small", "t*", "log-likelihood gap over t*", series, "x")
