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


def choose_width(events: Events) -> float:
    """The width, among doublings, at which single nodes tell the most about the next few bins.

    The widths are multiples of the clock step, or else shares of the duration, so the choice does
    not depend on the unit. If nothing is told at any, a bin holds about an event of each node.
    """
    duration, nodes, size = float(events.duration), len(events.labels), max(len(events), 1)
    most = max(min(max(_CELLS, size) / nodes, _BINS_AN_EVENT * size), _LEAST_BINS)
    unit = events.resolution or duration
    finest = math.ceil(math.log2(max(duration / most, float(events.tick)) / unit))
    finest = max(finest, 0) if events.resolution else finest
    coarsest = max(math.floor(math.log2(duration / _LEAST_BINS / unit)), finest)
    widths = [unit * 2.0**power for power in range(finest, coarsest + 1)]
    widths.sort(key=lambda width: abs(math.log(width * size / (duration * nodes))))
    return max(widths, key=lambda width: _information(bin_events(events, width)))


def _information(counts: Counts) -> float:
    """The log-likelihood gained, beyond chance, by knowing whether a parent was busy a lag ago."""
    exposure = counts.scored
    if not exposure.any():
        return -math.inf
    values = counts.values.astype(np.float32)
    busy = (values > values.mean(axis=0, dtype=float)).astype(np.float32)
    trial, chance, gain = np.cumsum(counts.fresh), math.log(_LAGS * values.shape[1] ** 2) + 2, 0.0
    totals = values.sum(axis=0, dtype=float, where=exposure[:, None] > 0)
    for lag in range(1, _LAGS + 1):
        before = busy[:-lag] * (trial[:-lag] == trial[lag:])[:, None]
        seen = np.minimum(before.T @ values[lag:], totals)
        expected = np.outer(exposure[lag:].astype(np.float32) @ before / exposure.sum(), totals)
        gains = rel_entr(seen, expected) + rel_entr(totals - seen, totals - expected)
        gain += np.sum(gains - chance, where=np.isfinite(gains) & (gains > chance))
    return gain
