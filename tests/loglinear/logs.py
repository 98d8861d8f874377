"""Small dated logs on an hourly clock, and models with every kind of term."""

import dataclasses

import numpy as np
from hypothesis import strategies as st

import jgem
from jgem import loglinear, tgem
from jgem._context.tables import Context
from jgem._context.variables import Bins, Variable
from jgem._events.events import split_origins
from jgem._events.split import with_window
from jgem._model import Role
from jgem._windows.windows import UNUSED, Windows
from tests.loglinear.oracle import HOUR, Sequence

LABELS, SEQUENCES, HOURS = ("A", "B", "C"), ("p", "q", "r"), 100
START = 1_700_000_000 // HOUR * HOUR
END = START + HOURS * HOUR
MOST_EVENTS = 400
_ANY = len(LABELS)


def build(rows, histories=(0, 0, 0)):
    """The oracle's log and the same as events, from each sequence's `(hour, code)`.

    Each sequence's first `histories` hours are not observed.
    """
    log = [
        Sequence(name, sorted((START + HOUR * at, code) for at, code in own), START, start, END)
        for name, own, start in zip(
            SEQUENCES, rows, [START + HOUR * hours for hours in histories], strict=True
        )
    ]
    # An event after the end, which is then cut off, lets a sequence be empty.
    flat = [(*row, one.name) for one in log for row in [*one.rows, (END + HOUR, 0)]]
    times, codes, names = map(np.array, zip(*flat, strict=True))
    events = jgem.from_arrays(
        times.astype("datetime64[s]"),
        np.array(LABELS)[codes],
        names,
        start=np.datetime64(START, "s"),
        resolution=HOUR,
        vocabulary=LABELS,
    )
    starts = events.starts + np.array(histories) * events.grain
    return log, with_window(events, starts, events.ends - events.grain)


def draw(seed, size=60, histories=(0, 7, 0)):
    """A log with many ties."""
    rng = np.random.default_rng(seed)
    rows = rng.integers((1, 0), (HOURS + 1, 3), (len(SEQUENCES), size, 2))
    return build([map(tuple, own) for own in rows.tolist()], histories)


@st.composite
def logs(draw):
    """Logs with ties, empty sequences, and history that may be all of a sequence but the first."""
    rows = st.tuples(st.integers(1, HOURS) | st.sampled_from([1, 2, HOURS]), st.integers(0, 2))
    sequences = [draw(st.lists(rows, max_size=8) | st.lists(rows, min_size=20)) for _ in SEQUENCES]
    history = st.sampled_from([0, HOURS]) | st.integers(0, HOURS)
    histories = draw(st.integers(0, HOURS - 1)), draw(history), draw(history)
    return build([own[: MOST_EVENTS // 3] for own in sequences], histories)


def full_context(seed):
    """Tables on every variable, and levels in two of the sequences.

    Stages count from one shared time if the seed is even, and otherwise from each sequence's start.
    """
    rng, spare = np.random.default_rng(seed), (Variable.NONE, Variable.NONE, 0)
    tables = np.array(
        [  # two variables and a stride
            [
                (Variable.LAST, Variable.AGE, 5),
                (Variable.STAGE, Variable.NONE, 1),
                (Variable.EARLIER, Variable.GAP, 6),
            ],
            [(Variable.SLOT, Variable.WEEKDAY, 7), spare, spare],
            [
                (Variable.BEFORE, Variable.LAST, 3),
                (Variable.PACE, Variable.REPEATS, 16),
                (Variable.USUAL, Variable.NONE, 1),
            ],
        ],
        np.int32,
    )
    bins = Bins(
        lags=HOUR * np.array([1.0, 2, 3, 5]),
        stages=HOUR * np.array([4.0, 30, 70]),
        slots=np.int32(12),
        kinds=np.array([1, 0, 1, 2], np.int32),
        origin=split_origins([np.nan if seed % 2 else START - 2 * HOUR]),
    )
    return Context(
        bins,
        variables=tables[..., :2],
        strides=tables[..., 2],
        values=rng.normal(0, 0.5, (3, 3, 84)) * (tables[..., :1] != Variable.NONE),
        levels=rng.normal(0, 0.3, (3, 2)),
        silences=np.stack([split_origins([END + lag] * 2) for lag in (HOUR, 2 * HOUR)]),
        sequences=("q", "p"),
    )


def full_model(seed):
    """Overlapping, delayed, clipped, damped and additive windows, in a context, under a ceiling."""
    rng, spare = np.random.default_rng(seed), (UNUSED, 0, 0, 1, False, Role.EDGE)
    windows = [  # parent, lo, hi, clip, damped, role
        [
            (0, 0, 5, 9, True, Role.EDGE),
            (1, 2, 4, 1, False, Role.EDGE),
            (_ANY, 0, 3, 4, True, Role.CONTEXT),
        ],
        [
            (0, 0, 2, 1, False, Role.EDGE),
            (0, 0, 6, 2, False, Role.EDGE),
            (2, 0, 1, 3, False, Role.LINK),
        ],
        [(1, 0, 8, 9, True, Role.CONTEXT), spare, spare],
    ]
    parents, lo, hi, clips, damped, roles = np.moveaxis(np.array(windows, np.int32), -1, 0)
    structure = loglinear.Structure(
        Windows(parents, lo * float(HOUR), hi * float(HOUR)),
        clips,
        damped.astype(bool),
        LABELS,
        additive=np.array([False, True, False]),
        roles=roles,
        context=full_context(seed),
    )
    weights = rng.normal(0, 0.6, parents.shape) * (parents != UNUSED)
    weights[1] = np.abs(weights[1]) * [1, 1, -1]  # two that add, and one that multiplies
    biases, ceilings = (np.full(3, np.log(rate / HOUR)) for rate in (0.2, 0.6))
    return loglinear.Model(structure, biases, weights, ceilings, dated=True)


def full_tgem(seed):
    """A timescale model with an edge, a link and a label without parents, in a context."""
    windows = {"A": {"B": [2 * HOUR, 5 * HOUR]}, "B": {"C": [3 * HOUR]}}
    roles = np.array([[Role.EDGE] * 2, [Role.LINK, Role.EDGE], [Role.EDGE] * 2], np.int32)
    structure = dataclasses.replace(
        tgem.structure(windows, LABELS, threshold=2), roles=roles, context=full_context(seed)
    )
    rng = np.random.default_rng(seed)
    rates = [rng.uniform(0.1, 0.4, states) / HOUR for states in structure.sizes]
    return dataclasses.replace(
        tgem.model(structure, dict(zip(LABELS, rates, strict=True))), dated=True
    )


def with_context(model, context):
    structure = dataclasses.replace(model.structure, context=context)
    return dataclasses.replace(model, structure=structure)
