"""The verbs in plain vectorised NumPy, for a timescale model with threshold 1 and one sequence."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

import jgem
from jgem import tgem


def _trains(events: jgem.Events) -> list[np.ndarray]:
    times = events.times[np.argsort(events.codes, kind="stable")]
    return np.split(times, np.cumsum(np.bincount(events.codes, minlength=len(events.labels)))[:-1])


def _slots(model: tgem.Model, child: int) -> list[tuple[int, float, float]]:
    windows = model.structure.windows
    slots = zip(windows.parents[child], windows.lo[child], windows.hi[child], strict=True)
    return [slot for slot in slots if slot[0] >= 0]


def _rates(model: tgem.Model, trains: list[np.ndarray], child: int, at: np.ndarray) -> np.ndarray:
    state = np.zeros(at.size, int)
    for parent, lo, hi in _slots(model, child):
        train = trains[parent]
        state = 2 * state + (np.searchsorted(train, at - lo) > np.searchsorted(train, at - hi))
    return model.rates[child, state]


def _integrals(model: tgem.Model, trains: list[np.ndarray], end: float) -> Iterator[tuple]:
    """Each label's changes of rate, and the integral of its rate up to each."""
    for child in range(len(trains)):
        cuts = [trains[parent] + lag for parent, *lags in _slots(model, child) for lag in lags]
        cuts = np.unique(np.concatenate([*cuts, [0, end]]).clip(max=end))
        rates = _rates(model, trains, child, (cuts[1:] + cuts[:-1]) / 2)
        yield cuts, np.append(0, np.cumsum(rates * np.diff(cuts)))


def log_likelihood(model: tgem.Model, events: jgem.Events) -> float:
    """Log rates at events, less the integrals."""
    trains = _trains(events)
    logs = sum(np.log(_rates(model, trains, at, own)).sum() for at, own in enumerate(trains))
    return logs - sum(totals[-1] for _, totals in _integrals(model, trains, events.duration))


def intensity(model: tgem.Model, events: jgem.Events, at: np.ndarray) -> np.ndarray:
    """Every label's rate at the times."""
    trains = _trains(events)
    return np.stack([_rates(model, trains, child, at) for child in range(len(trains))], axis=1)


def explain(model: tgem.Model, events: jgem.Events, index: int) -> list[np.ndarray]:
    """The parent events in each window of one event."""
    times = events.times
    ages = times[index] - times
    slots = _slots(model, events.codes[index])
    return [
        times[(events.codes == parent) & (lo < ages) & (ages <= hi)] for parent, lo, hi in slots
    ]


def _rescaled(model: tgem.Model, events: jgem.Events) -> list[np.ndarray]:
    trains = _trains(events)
    integrals = _integrals(model, trains, events.duration)
    return [np.interp(own, *integral) for own, integral in zip(trains, integrals, strict=True)]


def goodness_of_fit(model: tgem.Model, events: jgem.Events) -> list[float]:
    """Kolmogorov-Smirnov on the rescaled gaps."""
    gaps = map(np.diff, _rescaled(model, events))
    return [stats.kstest(own, "expon", method="asymp").pvalue for own in gaps]


def surprises(model: tgem.Model, events: jgem.Events) -> float:
    """The largest log-likelihood ratio over runs of 1, 2, 4, ... events."""
    best = 0.0
    for rescaled in _rescaled(model, events):
        for size in 2 ** np.arange((rescaled.size - 1).bit_length()):
            due = np.maximum(rescaled[size:] - rescaled[:-size], 1e-12)
            best = max(best, (size * np.log(size / due) - size + due).max())
    return best


def simulate(model: tgem.Model, duration: float, streams: int, room: int) -> np.ndarray:
    """Gillespie's method on all streams at once. It returns the counts [stream, label]."""
    random, windows = np.random.default_rng(0), model.structure.windows
    labels, rows = np.arange(len(model.labels)), np.arange(streams)
    lags = np.stack([windows.lo, windows.hi])
    times = np.full((streams, labels.size + 1, room), np.inf)  # the last label fills spare slots
    crossed = np.zeros((streams, *lags.shape), int)
    counts, now = np.zeros((streams, labels.size), int), np.zeros(streams)
    while (now < duration).any():
        states = ((crossed[:, 0] > crossed[:, 1]) * model.structure.strides).sum(axis=-1)
        shares = model.rates[labels, states].cumsum(axis=1)
        due = times[rows[:, None, None, None], windows.parents, crossed] + lags
        stop = due.min(axis=(1, 2, 3), initial=duration)
        now = np.minimum(now + random.exponential(size=streams) / shares[:, -1], stop)
        label = (shares < random.random((streams, 1)) * shares[:, -1:]).sum(axis=1)
        fired = rows[now < stop], label[now < stop]
        times[*fired, counts[fired]] = now[fired[0]]
        counts[fired] += 1
        crossed += due <= now[:, None, None, None]
    return counts
