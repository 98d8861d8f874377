"""The simulator is exact.

The time-rescaling theorem: if events follow a model, the integrals of a label's rate between its
events are independent unit exponentials, within a label and across labels. The model has the cycle
A → B → C → A, a self-loop and threshold 2. Its rates are integrated here from the event times
alone, with none of jgem's code. Only the first 500 gaps of each label are used, because taking all
that fit into a fixed time would favour short ones.
"""

from typing import Any

import numpy as np

import jgem

from .. import batches
from ..check import Output, Trial
from ..evidence import ALPHA, Estimate, claim, control, near, normal, within
from ..figures import Panel, line, points

GAPS, DURATION = 500, 800
TIMESCALES: dict[Any, dict[str, list[float]]] = {
    "A": {"A": [0.5], "C": [1]},
    "B": {"A": [0.5, 1.5]},
    "C": {"B": [1]},
}
RATES = {
    "A": np.array([[1.0, 2.0, 3.5], [0.5, 1.0, 2.0], [2.5, 0.3, 0.6]]),
    "B": np.array([[0.3, 0.8, 1.5], [1.0, 2.5, 0.5], [4.0, 1.0, 3.0]]),
    "C": np.array([0.4, 1.0, 3.0]),
}


def run(trial: Trial) -> Output:
    model = batches.model(TIMESCALES, RATES, threshold=2)
    streams = jgem.unstack(
        batches.simulate(trial, batches.repeat(model, trial.pick(80, 1024)), DURATION)
    )
    # Only a faulty simulator leaves a label short of gaps. Those that it gives are still tested.
    size = int(np.min([np.bincount(events.codes, minlength=3) for events in streams], initial=GAPS))
    right, wrong, raw = (
        np.array([uniform_gaps(events, threshold, size) for events in streams])
        for threshold in (2, 1, 0)
    )

    grid = np.linspace(0, 1, 1001)
    for test, statement, gaps in (
        (claim, "Rescaled gaps are unit exponentials: the largest error in their law", right),
        (control, "gaps rescaled as if the threshold were 1", wrong),
    ):
        errors = distribution_error(gaps, grid)
        largest = np.abs(errors.value).argmax()
        yield test(statement, errors.at(largest), near(0))
    yield claim("They are uncorrelated, at 3 lags and across labels", correlations(right), near(0))
    yield control("gaps rescaled by a constant rate", correlations(raw), near(0))

    shown = grid[25::50]
    for title, gaps in (("True rates", right), ("Control: threshold 1", wrong)):
        errors = distribution_error(gaps, shown)
        series = [points("gaps", shown, errors, gaps is wrong), line("exponential", grid, 0)]
        yield Panel(title, "exponential probability", "excess of gaps below it", series)


def uniform_gaps(events: jgem.Events, threshold: int, size: int) -> np.ndarray:
    """`1 - exp(-integrated rate)` for the first `size` gaps of each label."""
    times = {label: events.times[events.codes == code] for code, label in enumerate(events.labels)}
    gaps = []
    for child, edges in TIMESCALES.items():
        crossings = [times[parent] + lag for parent, ends in edges.items() for lag in (0, *ends)]
        knots = np.unique(np.concatenate([[0], times[child], *crossings]))
        middles = (knots[:-1] + knots[1:]) / 2
        state = []
        for parent, ends in edges.items():
            older = np.array([np.searchsorted(times[parent], middles - lag) for lag in (0, *ends)])
            state.extend(np.minimum(older[:-1] - older[1:], threshold))
        integral = np.append(0, np.cumsum(RATES[child][tuple(state)] * np.diff(knots)))
        gaps.append(np.diff(np.interp(times[child], knots, integral), prepend=0)[:size])
    return -np.expm1(-np.array(gaps))


def distribution_error(gaps: np.ndarray, grid: np.ndarray) -> Estimate:
    """The empirical less the uniform distribution, with the Dvoretzky-Kiefer-Wolfowitz band."""
    below = np.searchsorted(np.sort(gaps, axis=None), grid) / gaps.size
    return within(below - grid, np.sqrt(np.log(2 / ALPHA) / (2 * gaps.size)))


def correlations(gaps: np.ndarray) -> Estimate:
    """Of each gap with the next three of its label, and with its fellow of the next label."""
    scores = (gaps - gaps.mean(axis=(0, 2), keepdims=True)) / gaps.std(axis=(0, 2), keepdims=True)
    products = [scores[..., lag:] * scores[..., :-lag] for lag in (1, 2, 3)]
    products.append(scores * np.roll(scores, 1, axis=1))
    return normal([pairs.mean() for pairs in products], [pairs.size**-0.5 for pairs in products])
