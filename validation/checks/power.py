"""The learner finds an edge with a few times the data that a test which knows the window needs.

One Poisson parent raises the rate of 21 children by 60% while it has an event in (0, 1]. A test
that knows this window sets the child's events in it against a binomial law. Its level is 0.05 /
462, the strictest that Benjamini and Hochberg's procedure gives to one of the log's pairs, and its
power is an exact sum. The learner must also find the window and show an onset. Setting the parent's
past against its future doubles the variance, and half as much again is allowed for the search. So
the learner's power at t* must be at least that test's at t*/3.
"""

import numpy as np
from scipy import stats

from .. import logs
from ..check import Output, Trial
from ..evidence import at_least, claim, control, frequency
from ..figures import Panel, line, points

PARENT_RATE, RATE, RATIO = 0.3, 0.25, 1.6
TIMES = np.array([2000, 3000, 4500])
FDR, COST = 0.05, 3
STRICTEST = FDR / (logs.LABELS * (logs.LABELS - 1))


def run(trial: Trial) -> Output:
    count = trial.pick(5, 50)
    found = frequency([np.ravel([finds(trial, time) for _ in range(count)]) for time in TIMES])
    enough = at_least(known_window(TIMES / COST))
    yield claim("Power at t* is at least the known window's at t*/3", found, enough)
    yield control("the search taken to cost nothing", found, at_least(known_window(TIMES)))

    grid = np.geomspace(TIMES[0], TIMES[-1], 40)
    series = [
        points("jgem.learn", TIMES, found),
        line("the window known", grid, known_window(grid)),
        line("the same, with a third of the time", grid, known_window(grid / COST)),
    ]
    yield Panel("Power to find a rate raised by 60%", "t*", "share of edges found", series, "x")


def finds(trial: Trial, time: float) -> list[bool]:
    parent, children = logs.poisson(trial.rng, PARENT_RATE, time), range(1, logs.LABELS)
    trains = [logs.modulated(trial.rng, RATE, time, [parent], [np.log(RATIO)]) for _ in children]
    edges = logs.edges(logs.learn(logs.as_events([parent, *trains], time)))
    return [(0, child) in edges for child in children]


def known_window(times: np.ndarray) -> np.ndarray:
    """The power of the one-sided binomial test, averaged over the child's count of events."""
    share = -np.expm1(-PARENT_RATE * logs.WINDOW)  # of the time, in which the window holds an event
    boost = 1 + (RATIO - 1) * share
    counts = np.arange(int(2 * RATE * boost * TIMES[-1]))
    critical = stats.binom.isf(STRICTEST, counts, share)
    power = stats.binom.sf(critical, counts, RATIO * share / boost)
    return stats.poisson.pmf(counts, RATE * boost * times[:, None]) @ power
