"""Theorem 2: fitted rates converge, and their intervals cover.

A inhibits itself and excites B. A state with share r of the time and rate λ expects m = λ r t*
events, and the error of n/d is close to normal with variance λ / (r t*). The mean square of the
standardised errors is allowed a second-order term of 3/m. The intervals of rates are Garwood's,
which cover at least 95%, and more by at most the chance of the two counts at their ends.
"""

import numpy as np
from scipy import stats

import jgem

from .. import batches
from ..check import Output, Trial
from ..evidence import (
    Estimate,
    Prediction,
    claim,
    control,
    frequency,
    log_slope,
    mean_square,
    near,
    normal,
)
from ..figures import Panel, line, points
from ..processes import refractory, refractory_shares

TIMES = np.array([100, 400, 1600])
STRETCH = 1.05  # the control's durations are this much too long


def run(trial: Trial) -> Output:
    model, count = refractory(), trial.pick(256, 4096)
    truth = model.rates[:2, :2].ravel()
    expected = np.outer(TIMES, truth * np.tile(refractory_shares(model), 2))  # [time, state]
    fitted = []
    for time in TIMES:
        events = batches.settled(trial, model, count, time)
        fitted.append(batches.fit(model.structure, events))
    rates = np.array([fit.model.rates[:, :2, :2].reshape(count, 4) for fit in fitted])

    def variance_ratio(rates: np.ndarray) -> Estimate:
        errors = (rates / truth - 1) * np.sqrt(expected[:, None])
        return mean_square(errors.reshape(len(TIMES), -1))

    def exponent(rates: np.ndarray) -> Estimate:
        slope = log_slope(TIMES, variance_ratio(rates).value / TIMES) / 2
        # The log of a root mean square of n normals has variance 1 / (2 n).
        return normal(slope, (2 * rates[0].size * len(TIMES) * np.log(TIMES).var()) ** -0.5)

    second_order = 3 / expected.min(axis=1)
    one = near(1, second_order)
    half = near(-0.5, second_order[0] / 2 / np.ptp(np.log(TIMES)))
    yield claim("Squared errors over λ/(r t*) average 1", variance_ratio(rates), one)
    yield control("the same with durations 5% too long", variance_ratio(rates / STRETCH), one)
    yield claim("The error falls as t* to the power", exponent(rates), half)
    yield control("the power with durations 5% too long", exponent(rates / STRETCH), half)

    models = [fit.model for fit in jgem.unstack(fitted[-1])]
    bounds = np.array([[row.interval for label in "AB" for row in m.table(label)] for m in models])
    atoms = 2 * stats.norm.pdf(1.96) / np.sqrt(expected[-1].min())
    nominal = Prediction(0.95, 0.95 + atoms)
    covered, stretched = covers(bounds, truth), covers(bounds / STRETCH, truth)
    yield claim("95% intervals cover the rates", frequency(covered.ravel()), nominal)
    yield control("the same with durations 5% too long", frequency(stretched.ravel()), nominal)
    bounds = np.array([[edge.interval for edge in m.edges()] for m in models])
    effects = frequency(covers(bounds, np.log(truth[1::2] / truth[::2])).ravel())
    yield claim("95% intervals cover the effects", effects, near(0.95, 1 / expected[-1].min()))

    def error(rates: np.ndarray) -> Estimate:
        variances = (1 / expected).mean(axis=1)
        return Estimate(*np.sqrt(np.array([*variance_ratio(rates)]) * variances))

    series = [
        points("n/d", TIMES, error(rates)),
        line("n/d", TIMES, np.sqrt((1 / expected).mean(axis=1))),
        points("durations 5% too long", TIMES, error(rates / STRETCH), is_control=True),
    ]
    yield Panel("The error falls as 1/√t*", "t*", "relative error of a rate", series, "xy")
    states = ["A rested", "A after A", "B rested", "B after A"]
    series = [
        points("jgem", states, frequency(covered.T)),
        line("jgem", states, 0.95),
        points("durations 5% too long", states, frequency(stretched.T), is_control=True),
    ]
    yield Panel(f"Coverage at t* = {TIMES[-1]}", "state", "share covered", series)


def covers(bounds: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return (bounds[..., 0] <= truth) & (truth <= bounds[..., 1])
