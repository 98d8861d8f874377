"""Both event models, written plainly for logs whose times and window ends are whole hours.

On such a log every rate is constant over each hour, so an integral is a sum.
"""

import bisect
import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy import optimize

from jgem import tgem
from jgem._context.variables import Variable

HOUR = 3600


class Sequence(NamedTuple):
    """Sorted `(time, code)`, recorded after `began`, and observed on `(start, end]`."""

    name: str
    rows: list
    began: int
    start: int
    end: int

    @property
    def hours(self):
        return range(self.start + HOUR, self.end + 1, HOUR)


def window_counts(structure, child, sequence, now):
    windows, counts = structure.windows, []
    for parent, lo, hi in zip(
        windows.parents[child].tolist(),
        windows.lo[child].tolist(),
        windows.hi[child].tolist(),
        strict=True,
    ):
        counts_all = parent == len(structure.labels)
        lags = [now - time for time, code in sequence.rows if counts_all or code == parent]
        counts.append(sum(lo < lag <= hi for lag in lags))
    return np.array(counts)


def window_values(structure, child, sequence, now):
    counts = np.minimum(window_counts(structure, child, sequence, now), structure.clips[child])
    return np.where(structure.damped[child], np.log2(1 + counts), counts)


def state(structure, child, sequence, now):
    """A timescale model's state."""
    counts = window_counts(structure, child, sequence, now)[structure.used[child]]
    digits = "".join(str(min(count, structure.threshold)) for count in counts)
    return int(digits or "0", structure.threshold + 1)


def situation(bins, sequence, now):
    """The value of each variable."""
    past, nothing = [row for row in sequence.rows if row[0] < now], (-math.inf, -1)
    last = past[-1] if past else nothing
    before = next((row for row in past[::-1] if row[1] != last[1]), nothing)
    day, slot = divmod(now * int(bins.slots) // (24 * HOUR), int(bins.slots))
    origin = sequence.began if np.isnan(bins.origin).any() else bins.origin.astype(float).sum()
    steps = list(itertools.pairwise(past[-16:]))
    waits = [later[0] - one[0] for one, later in steps]
    usual = [later[0] - one[0] for one, later in steps if one[1] == last[1]]

    def mean_bin(lags):
        places = [bisect.bisect_left(bins.lags, lag) for lag in lags or [math.inf]]
        return sum(places) // len(places)

    return {
        Variable.NONE: 0,
        Variable.STAGE: bisect.bisect_left(bins.stages, now - origin),
        Variable.WEEKDAY: day % 7,
        Variable.SLOT: slot,
        Variable.AGE: mean_bin([now - last[0]]),
        Variable.LAST: bins.kinds[last[1]],
        Variable.BEFORE: bins.kinds[before[1]],
        Variable.GAP: mean_bin([] if before is nothing else [last[0] - before[0]]),
        Variable.EARLIER: mean_bin(waits[-2:-1]),
        Variable.PACE: mean_bin(waits),
        Variable.USUAL: mean_bin(usual),
        Variable.REPEATS: len(usual),
    }


def context_parts(context, child, sequence, now):
    """The sum of the tables, and the sequence's level."""
    if context is None:
        return 0.0, 0.0
    values, total = situation(context.bins, sequence, now), 0.0
    for table, (first, second) in enumerate(context.variables[child]):
        cell = values[first] * context.strides[child, table] + values[second]
        total += context.values[child, table, cell]
    if sequence.name not in context.sequences:
        return total, 0.0
    return total, context.levels[child, context.sequences.index(sequence.name)]


def drive(values, weights, additive):
    """The windows' log factor."""
    adds = (weights > 0) & additive
    return np.log(1 + values @ (adds * (np.exp(weights) - 1))) + values @ (~adds * weights)


def log_rate(model, child, sequence, now):
    structure = model.structure
    tables, level = context_parts(structure.context, child, sequence, now)
    if isinstance(model, tgem.Model):
        return math.log(model.rates[child, state(structure, child, sequence, now)]) + tables + level
    values = window_values(structure, child, sequence, now)
    windows = drive(values, model.weights[child], structure.additive[child])
    return min(model.biases[child] + windows + tables, model.ceilings[child]) + level


def observed(log):
    """Each observed hour, by its sequence and its end."""
    return [(sequence, now) for sequence in log for now in sequence.hours]


def log_rates(model, log):
    """A row for each observed hour, and a column for each label."""
    children = range(len(model.labels))
    rates = [[log_rate(model, child, *hour) for child in children] for hour in observed(log)]
    return np.array(rates)


def event_counts(log, child):
    return np.array([sequence.rows.count((now, child)) for sequence, now in observed(log)])


def poisson(counts, logs):
    """The log-likelihood of hourly counts, given log rates a second."""
    return counts @ logs - HOUR * np.exp(logs).sum()


def log_likelihood(model, log):
    columns = enumerate(log_rates(model, log).T)
    return sum(poisson(event_counts(log, child), logs) for child, logs in columns)


def offsets(context, child, log):
    """The context's log factor in each observed hour."""
    return np.array([sum(context_parts(context, child, *hour)) for hour in observed(log)])


def regression(structure, child, log):
    """For each hour a row of window values, the child's events, and the context's log factor."""
    design = np.array([window_values(structure, child, *hour) for hour in observed(log)])
    return design, event_counts(log, child), offsets(structure.context, child, log)


def optimum(design, counts, offset, penalty=0.0, ridge=0.0, additive=False):
    """The bias, weights and penalised log-likelihood at the optimum, by a split into signs."""

    def profile(signed):
        weights = np.subtract(*np.split(signed, 2))
        logs = drive(design, weights, additive) + offset
        bias = math.log(counts.sum() / (HOUR * np.exp(logs).sum()))
        price = penalty * signed.sum() + ridge * weights @ weights / 2
        return bias, weights, poisson(counts, bias + logs) - price

    start = np.zeros(2 * design.shape[1])
    best = optimize.minimize(
        lambda signed: -profile(signed)[2],
        start,
        jac="3-point",
        bounds=[(0, 10)] * start.size,
        tol=1e-14,
    )
    return profile(best.x)
