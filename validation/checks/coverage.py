"""Intervals cover the true effects, also for edges that were only just found.

In each log four Poisson parents act on 18 children. While a parent has an event in (0, 1], it
raises or lowers a child's log rate by a fixed effect. The parents are independent, so the 72
estimates nearly are too. In long logs almost every edge is found. In short ones about half are, and
those tend to be overstated. The intervals do not allow for error in a window's end, so 90% is
promised there.

Coverage says little about an interval that is slightly too narrow. So each standard error is also
set against √(1/m + 1/n), where the child has m events in the true window and n outside it. The
learner takes the greater of that and a sandwich estimate, for which 10% is allowed.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from .. import logs
from ..check import Output, Trial
from ..evidence import Prediction, at_least, claim, control, frequency, mean
from ..figures import Panel, line, points

PARENTS, PARENT_RATE, RATE, EFFECT = 4, 0.3, 0.15, 0.8
LONG, SHORT = 3500, 1300
QUANTILE = stats.norm.isf(0.025)


class Found(NamedTuple):
    """For each true edge that was found: how far the truth and the interval's ends lie above it."""

    truth: np.ndarray
    low: np.ndarray
    high: np.ndarray
    error: np.ndarray  # the standard error in closed form

    def covered(self, scale: float = 1.0) -> np.ndarray:
        return (scale * self.low <= self.truth) & (self.truth <= scale * self.high)


def run(trial: Trial) -> Output:
    clear, weak = (
        estimates(trial, trial.pick(4, 40), LONG),
        estimates(trial, trial.pick(7, 70), SHORT),
    )
    yield claim("Clear edges: 95% intervals cover", frequency(clear.covered()), at_least(0.95))
    yield claim("Edges found half the time: they cover", frequency(weak.covered()), at_least(0.9))
    yield control("those intervals, 0.4 times as wide", frequency(weak.covered(0.4)), at_least(0.9))
    # Selection widens only the side of an interval that faces zero.
    ratios = np.minimum(-clear.low, clear.high) / QUANTILE / clear.error
    right = Prediction(1, 1.1)
    yield claim("A clear edge's standard error over its closed form", mean(ratios), right)
    yield control("standard errors 20% too small", mean(0.8 * ratios), right)

    scales = np.array([0.25, 0.5, 0.75, 1])
    series = [
        points(name, scales, frequency([found.covered(scale) for scale in scales]))
        for name, found in (("clear edges", clear), ("edges found half the time", weak))
    ]
    series.append(line("normal errors", scales, 1 - 2 * stats.norm.sf(QUANTILE * scales)))
    yield Panel("Coverage after selection", "share of the interval's width", "coverage", series)


def estimates(trial: Trial, count: int, duration: float) -> Found:
    rows = []
    for _ in range(count):
        parents = [logs.poisson(trial.rng, PARENT_RATE, duration) for _ in range(PARENTS)]
        effects = trial.rng.choice([-EFFECT, EFFECT], (logs.LABELS - PARENTS, PARENTS))
        children = [logs.modulated(trial.rng, RATE, duration, parents, row) for row in effects]
        edges = logs.edges(logs.learn(logs.as_events(parents + children, duration)))
        for (child, parent), effect in np.ndenumerate(effects):
            if (edge := edges.get((parent, PARENTS + child))) and edge.interval:
                counts = np.bincount(logs.follows(children[child], parents[parent]))
                offsets = np.array([effect, *edge.interval]) - edge.effect
                rows.append([*offsets, np.sqrt((1 / counts).sum())])
    return Found(*np.transpose(rows))
