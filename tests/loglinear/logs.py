"""Small dated logs on an hourly clock, and a model with every kind of term."""

import numpy as np

import jgem
from jgem import loglinear
from jgem._events.events import split_origins
from jgem._windows.windows import UNUSED, Windows
from jgem.loglinear._context import Bins, Context, Variable
from tests.loglinear.oracle import HOUR

LABELS, SEQUENCES = ("A", "B", "C"), ("p", "q")
START = 1_700_000_000 // HOUR * HOUR
END = START + 100 * HOUR
_ANY, _ALWAYS = len(LABELS), (Variable.NONE, 0, 1)


def draw(seed, size=60):
    """Each sequence's `(time, code)`, with many ties, and the same as events."""
    rng = np.random.default_rng(seed)
    times = START + HOUR * rng.integers(1, 101, (2, size))
    codes = rng.integers(3, size=times.shape)
    logs = [
        sorted(zip(*row, strict=True)) for row in zip(times.tolist(), codes.tolist(), strict=True)
    ]
    events = jgem.from_arrays(
        times.ravel().astype("datetime64[s]"),
        np.array(LABELS)[codes.ravel()],
        np.repeat(SEQUENCES, size),
        start=np.datetime64(START, "s"),
        end=np.datetime64(END, "s"),
        resolution=HOUR,
        vocabulary=LABELS,
    )
    return logs, events


def full_model(seed):
    """Overlapping, delayed, clipped and damped windows, all context, a ceiling, and levels."""
    rng = np.random.default_rng(seed)
    windows = [  # parent, lo, hi, clip, damped
        [(0, 0, 5, 9, True), (1, 2, 4, 1, False), (_ANY, 0, 3, 4, True)],
        [(0, 0, 2, 1, False), (0, 0, 6, 2, False), (UNUSED, 0, 0, 1, False)],
        [(1, 0, 8, 9, True), *[(UNUSED, 0, 0, 1, False)] * 2],  # background
    ]
    parents, lo, hi, clips, damped = np.moveaxis(np.array(windows, np.int32), -1, 0)
    factors = [
        [[(Variable.LAST, 1, 2), (Variable.AGE, 0, 4)], [(Variable.STAGE, 0, 2), _ALWAYS]],
        [[(Variable.WAVE, 1, 1), _ALWAYS], [(Variable.SLOT, 3, 7), (Variable.WEEKDAY, 0, 2)]],
        [[(Variable.BEFORE, 0, 1), _ALWAYS], [(Variable.LAST, 2, 3), (Variable.GAP, 0, 2)]],
    ]
    factors[0].append([(Variable.EARLIER, 2, 5), (Variable.AGE, 1, 6)])
    factors[1].append([(Variable.PACE, 0, 4), (Variable.REPEATS, 4, 9)])
    factors[2].append([(Variable.USUAL, 0, 5), _ALWAYS])
    ages, stages = HOUR * np.array([1.0, 2, 3, 5]), HOUR * np.array([4.0, 30, 70])
    bins = Bins(ages, stages, np.int32(12), split_origins([START]), habits=True)
    lags = Windows(parents, lo * float(HOUR), hi * float(HOUR))
    return loglinear.Model(
        loglinear.Structure(lags, clips, damped.astype(bool), LABELS, background=hi == 8),
        biases=np.full(3, np.log(0.2 / HOUR)),
        weights=rng.normal(0, 0.6, parents.shape) * (parents != UNUSED),
        context=Context(bins, np.array(factors, np.int32), rng.normal(0, 0.8, (3, 3))),
        ceilings=np.full(3, np.log(0.6 / HOUR)),
        levels=rng.normal(0, 0.3, (3, 2)),
        silences=np.stack([split_origins([END + lag] * 2) for lag in (HOUR, 2 * HOUR)]),
        sequences=SEQUENCES,
        dated=True,
    )
