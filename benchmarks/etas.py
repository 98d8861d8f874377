"""Ogata's temporal ETAS model, fitted by maximum likelihood in plain NumPy.

Its rate is `mu + sum(k * exp(alpha * (magnitude - least)) * (lag + c) ** -p)` over earlier events.
"""

import numpy as np
from scipy import optimize

import jgem

_DAY = 86_400


def log_likelihood(logs: np.ndarray, events: jgem.Events) -> float:
    """That of one sequence's observed events, in days, given the logs of the five parameters."""
    mu, k, alpha, c, p = np.exp(logs)
    times, end = (events.times - events.origins[0]) / _DAY, float(events.duration) / _DAY
    sizes = k * np.exp(alpha * (events.marks - events.marks.min()))
    total = 0.0
    for moments in np.array_split(times[events.scored], 32):
        earlier = np.searchsorted(times, moments[-1])
        lags = moments[:, None] - times[:earlier]
        total += np.log(mu + ((lags > 0) * (np.abs(lags) + c) ** -p) @ sizes[:earlier]).sum()
    first, last = ((np.maximum(bound - times, 0) + c) ** (1 - p) for bound in (0, end))
    return total - mu * end - sizes @ (last - first) / (1 - p)


def gain(train: jgem.Events, test: jgem.Events) -> float:
    """The held-out nats an event over the best constant rate, as `jgem.score` gives them."""
    start = np.log([0.5 * len(train) / train.duration * _DAY, 0.01, 1.5, 0.01, 1.1])
    best = optimize.minimize(
        lambda logs: -log_likelihood(logs, train) / len(train), start, method="L-BFGS-B"
    )
    count = test.scored.sum()
    constant = count * (np.log(count / test.duration * _DAY) - 1)
    return (log_likelihood(best.x, test) - constant) / count
