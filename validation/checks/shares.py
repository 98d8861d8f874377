"""Lemma 3: the share of time in each state has a limit.

In the paper's Example 3, B's four states have the shares 1/16, 3/16, 3/16 and 9/16. A label that
inhibits itself is a renewal process, whose shares follow from the mean gap. After a burn-in the
expected shares equal their limits at any t*, so nothing is allowed for. Durations are sums over a
process that mixes, so the spread of a share falls as 1/√t*.
"""

import numpy as np

from jgem import tgem

from .. import batches
from ..check import Output, Trial
from ..evidence import Estimate, claim, control, log_slope, mean, mean_square, near, normal
from ..figures import Panel, line, points
from ..processes import example_3, example_3_shares, refractory, refractory_shares

TIMES = np.array([100, 400, 1600])


def run(trial: Trial) -> Output:
    count = trial.pick(64, 1024)

    def shares(model: tgem.Model, label: int, states: int, time: float) -> np.ndarray:
        events = batches.settled(trial, model, count, time)
        return batches.statistics(model.structure, events).durations[:, label, :states].T / time

    exogenous, limits = shares(example_3(), 1, 4, TIMES[-1]), example_3_shares()
    yield claim("Example 3: the shares of B's states", mean(exogenous), near(limits))
    yield control("durations 5% too long", mean(1.05 * exogenous), near(limits))

    model = refractory()
    looped, renewal = np.array([shares(model, 0, 2, t) for t in TIMES]), refractory_shares(model)
    yield claim("A self-loop: the shares of a renewal process", mean(looped[-1]), near(renewal))
    poisson = np.exp(-renewal @ model.rates[0, :2])
    yield control("those of a Poisson process of its rate", mean(looped[-1, 0]), near(poisson))

    spread = Estimate(*np.sqrt([*mean_square(looped[:, 0] - renewal[0])]))
    error = (2 * count * len(TIMES) * np.log(TIMES).var()) ** -0.5
    exponent = normal(log_slope(TIMES, spread.value), error)
    yield claim("A share's error falls as t* to the power", exponent, near(-0.5, 1 / TIMES[0]))

    states = ["00", "01", "10", "11", "rested", "after A"]
    ratios = np.concatenate([exogenous / limits[:, None], looped[-1] / renewal[:, None]])
    series = [
        points("jgem", states, mean(ratios)),
        line("jgem", states, 1),
        points("durations 5% too long", states, mean(1.05 * ratios), is_control=True),
    ]
    yield Panel(f"Shares at t* = {TIMES[-1]}", "state", "share over its closed form", series)
    through = spread.value[1] * np.sqrt(TIMES[1] / TIMES)
    series = [points("rested state", TIMES, spread), line("slope -1/2", TIMES, through)]
    yield Panel("The error of a share", "t*", "root mean square", series, "xy")
