"""`attribute`'s probabilities are calibrated, and it is nearly as often right as the truth allows.

A random Hawkes network of 12 labels is drawn event by event, so each one's parent is known. A model
is learned from one log, and attributes another. The events are grouped by their stated probability.
In each group the share that is right must be within 0.05 of the mean probability. Given the log,
the events' parents are independent, which gives that share's standard error. The best possible
share comes from the true rates, without jgem, and `attribute` must reach 95% of it.
"""

import numpy as np

import jgem

from .. import logs
from ..check import Output, Trial
from ..evidence import Estimate, at_least, claim, control, frequency, near, normal
from ..figures import Panel, line, points

NODES, RATE, DURATION, OFFSPRING = 12, 0.12, 6000, (0.15, 0.45)
CUTS = (0.5, 0.7, 0.9)  # between the groups of probabilities
ALLOWANCE, SHARE_OF_BEST = 0.05, 0.95


def run(trial: Trial) -> Output:
    columns = zip(*(attributed(trial.rng) for _ in range(trial.pick(2, 20))), strict=True)
    stated, right, best, latest = map(np.concatenate, columns)
    errors, calibrated = miscalibration(stated, right), near(0, ALLOWANCE)
    yield claim("The share that is right, less the stated probability", errors, calibrated)
    bold = miscalibration(np.sqrt(stated), right)
    yield control("the probabilities' square roots", bold, calibrated)
    enough = at_least(SHARE_OF_BEST * best.mean())
    yield claim("The share that is right reaches 95% of the best", frequency(right), enough)
    yield control("the latest event taken for the parent", frequency(latest), enough)

    groups = ["under 0.5", "to 0.7", "to 0.9", "to 1"]
    series = [points("attribute", groups, errors), line("calibrated", groups, 0)]
    yield Panel("Calibration", "stated probability", "share right, less that probability", series)


def attributed(rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """For each event: its probability, if it is right, the best chance, and if a crude rule is."""
    offspring = logs.random_network(rng, NODES, *OFFSPRING)
    past, new = (logs.cascades(rng, np.full(NODES, RATE), offspring, DURATION) for _ in range(2))
    seen, unseen = (jgem.from_arrays(*log[:2], start=0, end=DURATION) for log in (past, new))
    causes = jgem.attribute(logs.learn(seen), unseen)

    # A column for each lag in events, from the latest, with the rate that its event adds.
    depth = (np.arange(new.times.size) - np.searchsorted(new.times, new.times - logs.WINDOW)).max()
    earlier = np.arange(new.times.size)[:, None] - np.arange(1, depth + 1)
    acts = (earlier >= 0) & (new.times[:, None] - new.times[earlier] <= logs.WINDOW)
    added = acts * offspring[new.nodes[earlier], new.nodes[:, None]] / logs.WINDOW
    best = np.maximum(added.max(axis=1), RATE) / (added.sum(axis=1) + RATE)
    return causes.probabilities, causes.parents == new.parents, best, earlier[:, 0] == new.parents


def miscalibration(stated: np.ndarray, right: np.ndarray) -> Estimate:
    groups = np.digitize(stated, CUTS)
    sizes = np.bincount(groups)
    # No outcome's variance exceeds a quarter.
    return normal(np.bincount(groups, right - stated) / sizes, 0.5 / np.sqrt(sizes))
