"""`changes` keeps its level on two logs of one process, and finds an edge that is halved.

A random Hawkes network has 22 labels and 44 edges. `changes` learns the graph from two of its logs,
and tests every edge and base rate. If nothing differs, each p-value must be at most x with a chance
of at most x, which is what the false discovery rate rests on. The tests are taken as independent.
For the power, a network of 8 labels has longer logs, and in the second its edges into four labels
set off half as many events.
"""

from typing import Any

import numpy as np

import jgem

from .. import logs
from ..check import Output, Trial
from ..evidence import at_least, at_most, claim, control, frequency
from ..figures import Panel, line, points

LEVELS = np.array([0.01, 0.05, 0.4])
RATE, OFFSPRING = 0.05, (0.25, 0.35)
SAME, HALVED = (logs.LABELS, 4500), (8, 16000)  # the labels, and the duration of each log


def run(trial: Trial) -> Output:
    def compared(before: np.ndarray, after: np.ndarray, duration: float) -> Any:
        rates = np.full(len(before), RATE)
        drawn = (logs.cascades(trial.rng, rates, each, duration) for each in (before, after))
        first, second = (jgem.from_arrays(*log[:2], start=0, end=duration) for log in drawn)
        return jgem.changes(first, second, progress=False)

    p_values: list[float] = []
    for _ in range(trial.pick(4, 40)):
        offspring = logs.random_network(trial.rng, SAME[0], *OFFSPRING)
        p_values += [test.p_value for test in compared(offspring, offspring, SAME[1]).tested]
    level, halved = (frequency(np.divide(p_values, by) <= LEVELS[:, None]) for by in (1, 2))
    yield claim("Nothing differs: the chance that p ≤ 0.01, 0.05, 0.4", level, at_most(LEVELS))
    yield control("those p-values, halved", halved, at_most(LEVELS))

    found = []
    for _ in range(trial.pick(5, 50)):
        offspring = logs.random_network(trial.rng, HALVED[0], *OFFSPRING)
        lost = offspring * (np.arange(HALVED[0]) % 2) / 2
        changes = compared(offspring, offspring - lost, HALVED[1])
        pairs = {(change.parent, change.child) for change in changes}
        found += [pair in pairs for pair in logs.pairs_of(lost)]
    yield claim("A halved edge is found", frequency(found), at_least(0.9))

    series = [points("changes", LEVELS, level), line("uniform", LEVELS, LEVELS)]
    series.append(points("halved", LEVELS, halved, is_control=True))
    yield Panel("P-values where nothing differs", "x", "chance that p ≤ x", series)
