"""Summaries of a rate table that a person can read: effects, evidence and intervals."""

import math
from typing import NamedTuple

import numpy as np

from jgem._model import CONFIDENCE
from jgem._rates.report import interval
from jgem._windows.deviance import deviance


class Effect(NamedTuple):
    """The log ratio of a label's rates with and without an event in one window."""

    size: float
    interval: tuple[float, float] | None
    weight: float  # ranks an edge's windows


def evidence(counts: np.ndarray, durations: np.ndarray, windows: int | tuple[int, ...]) -> float:
    """The log-likelihood that a table with one axis a window loses without some windows."""
    total = durations.sum(axis=windows, keepdims=True)
    share = durations / np.where(total > 0, total, 1)
    return float(deviance(counts, counts.sum(axis=windows, keepdims=True) * share).sum())


def fitted_effect(
    counts: np.ndarray, durations: np.ndarray, window: int, dispersion: float, hurdle: float
) -> Effect:
    """The Mantel-Haenszel rate ratio over the states of the other windows.

    The tables have one axis a window. The variance is that of Greenland and Robins (1985), times
    the dispersion, and `hurdle` is what the effect needed to be found. Half an
    event on each side keeps the ratio finite when one side has none.
    """
    (n_off, n_on), (d_off, d_on) = _off_and_on(counts, window), _off_and_on(durations, window)
    if not d_on.any() or not d_off.any():
        return Effect(0.0, (-math.inf, math.inf), 0.0)
    share = np.divide(d_on, d_on + d_off, out=np.zeros_like(d_on), where=d_on > 0)
    raised, lowered = n_on @ (1 - share), n_off @ share
    spread = (n_on + n_off) @ (share * (1 - share))
    if raised == 0 or lowered == 0:
        overall = d_on.sum() / durations.sum()
        raised, lowered = raised + (1 - overall) / 2, lowered + overall / 2
        spread += overall * (1 - overall)
    size = math.log(raised / lowered)
    error = math.sqrt(dispersion * spread / (raised * lowered))
    return Effect(size, interval(size, error, hurdle), evidence(counts, durations, window))


def added_events(rates: np.ndarray, durations: np.ndarray, windows: list[int]) -> float:
    """The events that a table expects, less those that it would if some windows stayed empty."""
    empty = tuple(slice(1 if axis in windows else None) for axis in range(rates.ndim))
    return float((durations * (rates - rates[empty])).sum())


def stated_effect(rates: np.ndarray, window: int) -> Effect:
    """The mean log rate ratio over the states of the other windows, for a model given by hand."""
    table = np.moveaxis(rates, window, 0)
    off, on = table[:1], table[1:]
    with np.errstate(divide="ignore", invalid="ignore"):  # a stated rate may be zero
        size = float(
            np.nan_to_num(
                np.where(on == off, 0, np.log(on / off)).mean(), posinf=np.inf, neginf=-np.inf
            )
        )
    return Effect(size, None, abs(size))


def rate_interval(count: int, duration: float) -> tuple[float, float]:
    """Garwood's exact interval for a Poisson rate."""
    from scipy.special import gammaincinv

    if duration == 0:
        return 0.0, math.inf
    tail = (1 - CONFIDENCE) / 2
    low = gammaincinv(count, tail) if count else 0.0
    return float(low / duration), float(gammaincinv(count + 1, 1 - tail) / duration)


def _off_and_on(table: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    table = np.moveaxis(table, window, 0)
    return np.ravel(table[0]), np.ravel(table[1:].sum(axis=0))
