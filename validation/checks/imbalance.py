"""Example 4 and Lemma 11: a change to any one parameter restores the first step.

Each of Example 3's five parameters is changed in turn: λ_A to log 2, and B's rates in the states
00, 01, 10 and 11 to 12, 4, 15 and 3. The log-likelihood that A → B on (0, 1] gains over the empty
graph, over t*, must reach the limit in Lemma 11's proof. A fitted rate adds 1 / (2 t*) in a right
model and a few times that in this wrong one, so up to 3 / t* is allowed. At t* = 1,200 every limit
is more than four times the penalty, and the step must be taken at least 95% of the time.
"""

import numpy as np

from .. import batches
from ..check import Output, Trial
from ..evidence import Prediction, at_least, claim, control, frequency, mean
from ..figures import Panel, line, points
from ..processes import EXAMPLE_3, example_3, example_3_shares, likelihood_gap

TIME = 1200
CHANGES = {"λ_A": np.log(2), "λ_00": 12, "λ_01": 4, "λ_10": 15, "λ_11": 3}
EMPTY, ONE_EDGE = batches.graph({}), batches.graph({"B": {"A": [1]}})


def run(trial: Trial) -> Output:
    def score_gains(parameters: np.ndarray) -> np.ndarray:
        events = batches.settled(trial, example_3(parameters), trial.pick(96, 512), TIME)
        return batches.fit(ONE_EDGE, events).score - batches.fit(EMPTY, events).score

    changed = np.where(np.eye(5), list(CHANGES.values()), EXAMPLE_3)
    gains, balanced = np.array([score_gains(row) for row in changed]), score_gains(EXAMPLE_3)
    limits = np.array([first_step_limit(row) for row in changed])
    measured = mean((gains + np.log(TIME)) / TIME)
    predicted = Prediction(limits, limits + 3 / TIME)
    yield claim("The first step's gain over t* reaches its limit", measured, predicted)
    yield claim("After each change the first step is taken", frequency(gains > 0), at_least(0.95))
    yield control("Example 3 unchanged", frequency(balanced > 0), at_least(0.95))

    names = list(CHANGES)
    series = [
        points("changed", names, measured),
        line("changed", names, limits),
        points("unchanged", ["none"], mean((balanced + np.log(TIME)) / TIME), is_control=True),
        line("penalty", [*names, "none"], np.log(TIME) / TIME),
    ]
    yield Panel("What adding A → B gains", "parameter changed", "log-likelihood over t*", series)


def first_step_limit(parameters: np.ndarray) -> float:
    shares, rates = example_3_shares(parameters), parameters[1:]
    return likelihood_gap(shares, rates, [0, 0, 0, 0]) - likelihood_gap(shares, rates, [0, 0, 1, 1])
