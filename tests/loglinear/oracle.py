"""The log-linear model, written plainly for logs whose times and window ends are whole hours.

On such a log every rate is constant over each hour, so an integral is a sum.
"""

import bisect
import itertools
import math

import numpy as np
from scipy import optimize

from jgem.loglinear._context import RAMP, Variable

HOUR = 3600


def window_values(structure, child, log, now):
    """`log` is one sequence's sorted `(time, code)`."""
    values = []
    for slot, parent in enumerate(structure.windows.parents[child]):
        lo, hi = structure.windows.lo[child, slot], structure.windows.hi[child, slot]
        counts_all = parent == len(structure.labels)
        count = sum(lo < now - time <= hi for time, code in log if counts_all or code == parent)
        count = min(count, structure.clips[child, slot])
        values.append(math.log2(1 + count) if structure.damped[child, slot] else count)
    return np.array(values, float)


def factor_value(factor, bins, log, start, now):
    variable, a, b = factor
    past = [event for event in log if event[0] < now]
    last = past[-1] if past else (-math.inf, None)
    before = next((event for event in past[::-1] if event[1] != last[1]), (-math.inf, None))
    day, slot = divmod(now * int(bins.slots) // (24 * HOUR), int(bins.slots))
    if variable == Variable.WAVE:
        return math.cos(2 * math.pi * (a * (slot + 0.5) / bins.slots - b / 4))
    lags = {
        Variable.AGE: [now - last[0]],
        Variable.GAP: [last[0] - before[0] if before[1] is not None else math.inf],
    }
    steps = list(itertools.pairwise(past[-16:]))
    lags[Variable.PACE] = [later[0] - earlier[0] for earlier, later in steps]
    lags[Variable.EARLIER] = lags[Variable.PACE][-2:-1]
    lags[Variable.USUAL] = [later[0] - one[0] for one, later in steps if one[1] == last[1]]
    fading = {
        name: math.floor(np.mean([bisect.bisect_left(bins.lags, lag) for lag in own or [math.inf]]))
        for name, own in lags.items()
    }
    fading[Variable.REPEATS] = len(lags[Variable.USUAL])
    if variable in fading:
        return min(max((b - fading[variable]) / (RAMP + a), 0), 1)
    value = {
        Variable.NONE: 0,
        Variable.LAST: last[1],
        Variable.BEFORE: before[1],
        Variable.STAGE: bisect.bisect_left(bins.stages, now - start),
        Variable.WEEKDAY: day % 7,
        Variable.SLOT: slot,
    }[variable]
    return float(value is not None and a <= value < b)


def log_rate(model, child, sequence, log, start, now):
    value = model.biases[child] + model.weights[child] @ window_values(
        model.structure, child, log, now
    )
    context = model.context
    for factors, weight in zip(context.factors[child], context.weights[child], strict=True):
        value += weight * math.prod(
            factor_value(one, context.bins, log, start, now) for one in factors
        )
    return min(value, model.ceilings[child]) + model.levels[child, sequence]


def log_likelihood(model, logs, start, end):
    total = 0.0
    for sequence, log in enumerate(logs):
        for child in range(len(model.labels)):
            for now in range(start + HOUR, end + 1, HOUR):
                value = log_rate(model, child, sequence, log, start, now)
                total += log.count((now, child)) * value - math.exp(value) * HOUR
    return total


def regression(structure, child, logs, start, end):
    """A row of window values for each hour, and the child's events in it."""
    hours = [(log, now) for log in logs for now in range(start + HOUR, end + 1, HOUR)]
    design = np.array([window_values(structure, child, log, now) for log, now in hours])
    return design, np.array([log.count((now, child)) for log, now in hours])


def lasso(design, counts, penalty):
    """The bias, weights and penalised log-likelihood at the optimum, by a split into signs."""
    columns = np.column_stack([np.ones(len(design)), design, -design])
    prices = penalty * (np.arange(columns.shape[1]) > 0)

    def loss(point):
        drive = columns @ point
        value = np.exp(drive).sum() - counts @ drive + prices @ point
        return value, columns.T @ (np.exp(drive) - counts) + prices

    bounds = [(None, None)] + [(0, None)] * (prices.size - 1)
    best = optimize.minimize(loss, 0 * prices, jac=True, bounds=bounds, tol=1e-14)
    up, down = np.split(best.x[1:], 2)
    return best.x[0] - math.log(HOUR), up - down, -best.fun - counts.sum() * math.log(HOUR)
