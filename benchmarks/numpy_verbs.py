"""jgem's functions in plain vectorised NumPy, for one sequence, threshold 1 and one lag."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import signal, stats

import jgem
from jgem import loglinear, par


def from_arrays(times: Any, labels: Any) -> tuple[np.ndarray, ...]:
    """Number the labels, and sort by time."""
    names, codes = np.unique(labels, return_inverse=True)
    order = np.lexsort((codes, times))
    return np.asarray(times)[order], codes[order], names


def from_lists(trains: dict) -> tuple[np.ndarray, ...]:
    """Join the labels' times, and sort them."""
    times = np.concatenate(list(trains.values()))
    order = np.argsort(times, kind="stable")
    return times[order], np.repeat(np.arange(len(trains)), list(map(len, trains.values())))[order]


def bin_events(events: jgem.Events, width: float) -> np.ndarray:
    """The counts [bin, label]."""
    bins, labels = int(events.duration // width) + 1, len(events.labels)
    cells = (events.times / width).astype(int) * labels + events.codes
    return np.bincount(cells, minlength=bins * labels).reshape(bins, labels)


def _log_means(model: par.Model, counts: np.ndarray) -> np.ndarray:
    memory = signal.lfilter([0, 1], [1, -model.decay], np.minimum(counts, model.clip), axis=0)
    return model.bias + memory @ model.weights.T


def count_likelihood(model: par.Model, counts: Any) -> float:
    """An autoregression's log-likelihood of counts."""
    counts = np.asarray(getattr(counts, "values", counts))
    log_means = _log_means(model, counts)
    return (counts * log_means - np.exp(log_means)).sum()


def draw_counts(seed: int, model: par.Model, steps: int, streams: int = 1) -> np.ndarray:
    """An autoregression's counts [step, stream, node]."""
    random, counts = np.random.default_rng(seed), np.zeros((steps, streams, model.bias.size), int)
    memory = np.zeros(counts.shape[1:])
    for step in counts:
        step[:] = random.poisson(np.exp(model.bias + memory @ model.weights.T))
        memory = model.decay * memory + np.minimum(step, model.clip)
    return counts


def _trains(events: jgem.Events) -> list[np.ndarray]:
    times = events.times[np.argsort(events.codes, kind="stable")]
    return np.split(times, np.cumsum(np.bincount(events.codes, minlength=len(events.labels)))[:-1])


def _slots(model: Any, child: int) -> list[tuple[int, float, float]]:
    windows = model.structure.windows
    slots = zip(windows.parents[child], windows.lo[child], windows.hi[child], strict=True)
    return [slot for slot in slots if slot[0] >= 0]


def _tables(model: Any) -> np.ndarray:
    """The rates [label, state] of either window model. The first window is the lowest bit."""
    slots = model.structure.windows.parents.shape[1]
    bits = np.arange(2**slots)[:, None] >> np.arange(slots) & 1
    if isinstance(model, loglinear.Model):
        return np.exp(model.biases[:, None] + model.weights @ bits.T)
    return np.take_along_axis(model.rates, model.structure.strides @ bits.T, axis=1)


def _rates(model: Any, trains: list[np.ndarray], child: int, at: np.ndarray) -> np.ndarray:
    state = np.zeros(at.size, int)
    for parent, lo, hi in _slots(model, child)[::-1]:
        train = trains[parent]
        state = 2 * state + (np.searchsorted(train, at - lo) > np.searchsorted(train, at - hi))
    return _tables(model)[child, state]


def _integrals(model: Any, events: jgem.Events, trains: list[np.ndarray]) -> Iterator[tuple]:
    """Each label's changes of rate, and the integral of its rate up to each."""
    if isinstance(model, par.Model):
        for means in np.exp(_log_means(model, bin_events(events, model.width))).T:
            yield np.arange(means.size + 1) * model.width, np.append(0, np.cumsum(means))
        return
    for child in range(len(trains)):
        cuts = [trains[parent] + lag for parent, *lags in _slots(model, child) for lag in lags]
        cuts = np.unique(np.concatenate([*cuts, [0, events.duration]]).clip(max=events.duration))
        rates = _rates(model, trains, child, (cuts[1:] + cuts[:-1]) / 2)
        yield cuts, np.append(0, np.cumsum(rates * np.diff(cuts)))


def log_likelihood(model: Any, events: jgem.Events) -> float:
    """Log rates at events, less the integrals."""
    if isinstance(model, par.Model):
        return count_likelihood(model, bin_events(events, model.width))
    trains = _trains(events)
    logs = sum(np.log(_rates(model, trains, at, own)).sum() for at, own in enumerate(trains))
    return logs - sum(totals[-1] for _, totals in _integrals(model, events, trains))


def intensity(model: Any, events: jgem.Events, at: np.ndarray) -> np.ndarray:
    """Every label's rate at the times."""
    if isinstance(model, par.Model):
        log_means = _log_means(model, bin_events(events, model.width))
        return np.exp(log_means[(at / model.width).astype(int)]) / model.width
    trains = _trains(events)
    return np.stack([_rates(model, trains, child, at) for child in range(len(trains))], axis=1)


def explain(model: Any, events: jgem.Events, index: int) -> list[np.ndarray]:
    """The parent events in each window of one event, without their effect on its rate."""
    times, child = events.times, events.codes[index]
    ages = times[index] - times
    if isinstance(model, par.Model):
        slots = [(parent, 0, 3 * model.width) for parent in np.flatnonzero(model.weights[child])]
    else:
        slots = _slots(model, child)
    return [times[(events.codes == by) & (lo < ages) & (ages <= hi)] for by, lo, hi in slots]


def _rescaled(model: Any, events: jgem.Events) -> list[np.ndarray]:
    trains = _trains(events)
    integrals = _integrals(model, events, trains)
    return [np.interp(own, *integral) for own, integral in zip(trains, integrals, strict=True)]


def goodness_of_fit(model: Any, events: jgem.Events) -> list[float]:
    """Kolmogorov-Smirnov on the rescaled gaps."""
    gaps = map(np.diff, _rescaled(model, events))
    return [stats.kstest(own, "expon", method="asymp").pvalue for own in gaps]


def surprises(model: Any, events: jgem.Events) -> float:
    """The largest log-likelihood ratio over runs of 1, 2, 4, ... events."""
    best = 0.0
    for rescaled in _rescaled(model, events):
        for size in 2 ** np.arange((rescaled.size - 1).bit_length()):
            due = np.maximum(rescaled[size:] - rescaled[:-size], 1e-12)
            best = max(best, (size * np.log(size / due) - size + due).max())
    return best


def simulate_many(seed: int, model: Any, duration: float, streams: int) -> np.ndarray:
    """Gillespie's method on all streams at once. It returns the counts [stream, label]."""
    if isinstance(model, par.Model):
        return _spread(seed, draw_counts(seed, model, int(duration / model.width), streams))
    random, windows, tables = np.random.default_rng(seed), model.structure.windows, _tables(model)
    labels, rows = np.arange(len(model.labels)), np.arange(streams)
    lags = np.stack([windows.lo, windows.hi])
    room = int(duration * 2) + 100  # for a label, whose mean rate is a half
    times = np.full((streams, labels.size + 1, room), np.inf)  # the last label fills spare slots
    crossed = np.zeros((streams, *lags.shape), int)
    counts, now = np.zeros((streams, labels.size), int), np.zeros(streams)
    while (now < duration).any():
        states = (crossed[:, 0] > crossed[:, 1]) @ (1 << np.arange(lags.shape[-1]))
        shares = tables[labels, states].cumsum(axis=1)
        due = times[rows[:, None, None, None], windows.parents, crossed] + lags
        stop = due.min(axis=(1, 2, 3), initial=duration)
        now = np.minimum(now + random.exponential(size=streams) / shares[:, -1], stop)
        label = (shares < random.random((streams, 1)) * shares[:, -1:]).sum(axis=1)
        fired = rows[now < stop], label[now < stop]
        times[*fired, counts[fired]] = now[fired[0]]
        counts[fired] += 1
        crossed += due <= now[:, None, None, None]
    return counts


def _spread(seed: int, counts: np.ndarray) -> np.ndarray:
    """Place each count's events in their bin, and sort them, as a simulation must."""
    random = np.random.default_rng(seed)
    for own in counts.swapaxes(0, 1):
        bins = np.repeat(np.arange(own.size) // own.shape[1], own.ravel())
        np.argsort(bins + random.random(bins.size))
    return counts.sum(axis=0)
