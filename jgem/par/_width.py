"""Choose a bin width from the events, without fitting a model for each."""

import math

import numpy as np
from scipy.special import rel_entr

from jgem._events.events import Events
from jgem.par._binning import bin_events
from jgem.par._counts import Counts

_CELLS = 2**23  # in the finest matrix tried, unless there are more events than that
_BINS_AN_EVENT = 16  # likewise, at most
_LEAST_BINS = 128
_LAGS = 4  # the bins that should span an effect, for a decay to follow its shape
_SURPRISE = 8.0  # nats above the luckiest pair; chance gets that far once in a thousand widths


def choose_width(events: Events) -> float:
    """The finest width, among doublings, at which the detail in the nodes' responses peaks.

    Narrow bins can follow a slow effect through the decay, but wide bins lose a fast one for good.
    The widths are multiples of the clock step, or else shares of the duration, so the choice does
    not depend on the unit. If none shows any detail, a bin holds about an event of each node.
    """
    duration, nodes, size = float(events.duration), len(events.labels), len(events)
    most = max(min(max(_CELLS, size) / nodes, _BINS_AN_EVENT * size), _LEAST_BINS)
    unit = events.resolution or duration
    finest = math.ceil(math.log2(max(duration / most, float(events.tick)) / unit))
    finest = max(finest, 0) if events.resolution else finest
    fewest = max(_LEAST_BINS, 2 * _LAGS * events.stretches[0].size)  # each must outlast an effect
    coarsest = max(math.floor(math.log2(duration / fewest / unit)), finest)
    widths = [unit * 2.0**power for power in range(finest, coarsest + 1)]
    peak, chosen = 0.0, min(widths, key=lambda w: abs(math.log(w * size / (duration * nodes))))
    for width in widths:
        detail = _detail(bin_events(events, width))
        if detail < peak:
            break
        if detail > 0:
            peak, chosen = detail, width
    return chosen


def _detail(counts: Counts) -> float:
    """The nats gained, beyond chance, by telling apart the first few lags after a busy parent."""
    values, exposure = counts.values.astype(np.float32), counts.scored.astype(np.float32)
    means, trial = values.mean(axis=0, dtype=float), np.cumsum(counts.fresh)
    busy = (values > means).astype(np.float32)
    seen, chances = np.zeros((_LAGS, means.size, means.size)), np.zeros((_LAGS, means.size, 1))
    for row, lag in enumerate(range(1, _LAGS + 1)):
        before = busy[:-lag] * (trial[:-lag] == trial[lag:])[:, None]
        seen[row], chances[row, :, 0] = before.T @ values[lag:], exposure[lag:] @ before
    shares = np.divide(chances, chances.sum(axis=0), out=chances, where=chances > 0)
    gains = rel_entr(seen, seen.sum(axis=0) * shares).sum(axis=0)
    # Bursts inflate the gains by the child's variance over its mean.
    gains *= np.divide(means, np.maximum(values.var(axis=0), means), out=0 * means, where=means > 0)
    return float(np.maximum(gains - math.log(gains.size) - _SURPRISE, 0).sum())
