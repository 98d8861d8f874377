"""Lemma 4: the bound on |n/d - λ| holds, with a square root in its remainder.

The lemma bounds the chance that |n/d - λ| > ε by a normal tail plus K/m, where m = λ d. No constant
K does that: an exact sum over the Poisson law shows that K must grow as 0.399 √m. With the
remainder 0.4/√m the bound holds. Tail frequencies are measured for a label A that inhibits itself
and for its child B, whose parent is exogenous. Each stream is stopped when the rested state has
gathered the duration d, so that n is exactly Poisson in both cases. The smallest ε is where the
bound is tight.
"""

import numpy as np
from scipy import stats

from jgem import Events

from .. import batches
from ..check import Output, Trial
from ..evidence import at_most, claim, control, exactly, frequency, near
from ..figures import Panel, line, points
from ..processes import refractory, tail_bound

MEANS = np.array([10.5, 100.5, 1000.5, 10000.5])


def run(trial: Trial) -> Output:
    excess = np.array([largest_excess(m) for m in MEANS])
    printed, rooted = excess * MEANS, excess * np.sqrt(MEANS)
    constant = near(stats.norm.pdf(0), 0.002)
    yield claim("The least K for a remainder K/√m is 1/√(2π)", exactly(rooted), constant)
    yield control("one K for the printed K/m", exactly(printed), near(printed[0]))

    model = refractory(own=(1, 0.05), child=(1, 0.2))  # both rested rates are 1, so m = d
    means = MEANS[: trial.pick(2, 3)]
    margins = np.array([[0.49, *np.sqrt(m) * np.array([0.5, 1, 2, 3])] for m in means])  # ε d
    beyond, count = [], trial.pick(2048, 8192)
    for m, margin in zip(means, margins, strict=True):
        room = batches.SHORT if m < 200 else batches.LONG
        events = batches.simulate(trial, batches.repeat(model, count), 2.2 * m + 70, room)
        seen = batches.fit(
            model.structure, batches.observed(events, 0, rested_for(m, events))
        ).model
        errors = np.abs(seen.rates[:, :2, 0].T - 1)
        beyond.append(errors[:, None] > margin[:, None] / m)
    tails, m = frequency(np.stack(beyond, axis=1)), means[:, None]  # the axes are [label, m, ε]

    deviations = margins / np.sqrt(m)
    bound, exact = tail_bound(m, deviations), poisson_tail(m, margins)
    for label, case in enumerate(("A self-loop", "An exogenous parent")):
        measured = tails.at(label)
        yield claim(f"{case}: tails are under the bound with 0.4/√m", measured, at_most(bound))
        yield claim(f"{case}: tails are those of a Poisson count", measured, near(exact))
    as_printed = at_most(2 * stats.norm.sf(deviations[1:]) + printed[0] / m[1:])
    larger = tails.at(slice(None), slice(1, None))
    yield control("the printed bound, with the K that serves m = 10.5", larger, as_printed)

    series = [
        points("K for K/m, as printed", MEANS, exactly(printed), is_control=True),
        points("K for K/√m", MEANS, exactly(rooted)),
        line("K for K/√m", MEANS, stats.norm.pdf(0)),
    ]
    yield Panel("The least constant that holds", "m = λ d", "K", series, "xy")
    for label, case in enumerate(("Self-loop", "Exogenous parent")):
        series = []
        for row, mean in enumerate(means):
            name, z = f"m = {mean:g}", np.linspace(0, 3, 61)
            series.append(points(name, deviations[row], tails.at(label, row)))
            series.append(line(name, z, tail_bound(mean, z)))
        yield Panel(f"{case}: tails and the corrected bound", "ε √(d/λ)", "chance", series)


def poisson_tail(mean: np.ndarray | float, margin: np.ndarray) -> np.ndarray:
    """The chance that a Poisson count is more than `margin` from its mean."""
    law = stats.poisson(mean)
    return law.sf(mean + margin) + law.cdf(np.ceil(mean - margin) - 1)


def largest_excess(mean: float) -> float:
    """The most by which the Poisson tail exceeds the normal: just before one of its jumps."""
    margins = np.abs(np.arange(2 * mean + 20) - mean) - 1e-6
    return (poisson_tail(mean, margins) - 2 * stats.norm.sf(margins / np.sqrt(mean))).max()


def rested_for(duration: float, events: Events) -> np.ndarray:
    """When each stream has spent `duration` with no A in the last time unit."""
    times = np.where(events.codes == 0, events.ticks * events.tick[:, None].astype(float), -1)
    latest = np.maximum.accumulate(times, axis=1)
    rests = np.maximum(np.diff(latest, prepend=-1) - 1, 0)
    gathered = rests.cumsum(axis=1)
    # The moment falls in the rest that follows the last A before it.
    before = gathered <= duration
    last = latest.max(axis=1, where=before, initial=-1)
    return last + 1 + duration - gathered.max(axis=1, where=before, initial=0)
