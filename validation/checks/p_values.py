"""A pair that is no edge has a p-value of at most x with a chance of at most x.

Each log holds 11 independent pairs of labels. Both edges of each pair are required, so that their
p-values are reported whatever they are, and all others are forbidden. A pair's p-value is twice the
smaller of its two, by Bonferroni's inequality. The labels of a pair are independent, or else they
are siblings: a hidden cause sets off both, so each predicts the other well and neither has an
onset. That is the least favourable null. With one window, and a horizon so short that it fixes the
window's end, the p-values should be nearly uniform. So halving them must show, as it would not
where they are conservative.

The full level also lets the search choose the windows, for siblings whose excess fades and for
siblings whose excess ends abruptly on both sides. The quick level has too few replicates to judge
those.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import logs
from ..check import Output, Trial
from ..evidence import Estimate, at_most, claim, control, frequency
from ..figures import Panel, line, points

RATE, DURATION = 0.01, 50_000
LEVELS = np.array([0.05, 0.2, 0.4])
PAIRS = [(parent, parent + 1) for parent in range(0, logs.LABELS, 2)]
BOTH_WAYS = [pair for one, other in PAIRS for pair in ((one, other), (other, one))]
OTHERS = [pair for pair in np.ndindex(logs.LABELS, logs.LABELS) if pair not in BOTH_WAYS]


def run(trial: Trial) -> Output:
    def p_values(count: int, draw: Callable[..., list[np.ndarray]], **options: Any) -> np.ndarray:
        found = []
        for _ in range(count):
            trains = [train for _ in PAIRS for train in draw(trial.rng, RATE, DURATION)]
            events = logs.as_events(trains, DURATION)
            fit = logs.learn(events, required=BOTH_WAYS, forbidden=OTHERS, context=False, **options)
            edges = logs.edges(fit)
            found += [edges[pair].p_value for pair in BOTH_WAYS]
        return 2 * np.array(found).reshape(-1, 2).min(axis=1)

    fixed = p_values(trial.pick(20, 100), logs.siblings, max_windows=1, horizon=logs.WINDOW / 2)
    cases = {
        "Independent labels": p_values(trial.pick(8, 80), strangers),
        "Siblings, a fixed window": fixed,
    }
    if trial.full:
        cases["Siblings, chosen windows"] = p_values(200, logs.siblings)
        cases["Abrupt siblings, chosen windows"] = p_values(100, abrupt_siblings)
    for name, values in cases.items():
        yield claim(f"{name}: the chance that p ≤ 0.05, 0.2, 0.4", below(values), at_most(LEVELS))
    yield control("those of a fixed window, halved", below(fixed / 2), at_most(LEVELS))

    series = [points(name, LEVELS, below(values)) for name, values in cases.items()]
    series += [line("uniform", LEVELS, LEVELS), points("halved", LEVELS, below(fixed / 2), True)]
    yield Panel("Null p-values", "x", "chance that p ≤ x", series)


def strangers(rng: np.random.Generator, rate: float, duration: float) -> list[np.ndarray]:
    return [logs.poisson(rng, 2 * rate, duration) for _ in range(2)]


def abrupt_siblings(rng: np.random.Generator, rate: float, duration: float) -> list[np.ndarray]:
    """The second label is as frequent in the window before the first as in the window after it."""
    first = logs.poisson(rng, rate, duration)
    second = np.repeat(first, rng.poisson(1, first.size))
    second += rng.uniform(-logs.WINDOW, logs.WINDOW, second.size)
    return [first, np.append(second % duration, logs.poisson(rng, rate, duration))]


def below(p_values: np.ndarray) -> Estimate:
    return frequency(p_values <= LEVELS[:, None])
