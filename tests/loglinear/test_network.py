"""Simulations that read a topology, marks, durations and covariates, against the likelihood."""

import dataclasses

import jax
import numpy as np
import pytest

import jgem
from jgem import loglinear
from jgem._context.binning import choose_bins
from jgem._context.tables import Context
from jgem._context.variables import Variable
from jgem._events.sources import END, LASTING, MARK, NEIGHBOURS, TWO_HOPS, Sources
from jgem._windows.windows import Windows

LABELS, DEVICES = ("A", "B"), ("p", "q", "r", "s")
CHAIN = [("p", "q"), ("q", "r"), ("r", "s")]
KINDS = NEIGHBOURS, TWO_HOPS, LASTING, END, MARK
# Each child's windows: the kind of source, the parent's label, and the lags.
WINDOWS = [
    [(None, 1, 0, 3), (NEIGHBOURS, 1, 1, 2), (LASTING, 1, 0, 2), (END, 1, 2, 3), (MARK, 1, 0, 1)],
    [
        (NEIGHBOURS, 0, 0, 2),
        (TWO_HOPS, 0, 1, 4),
        (LASTING, 0, 0, 2),
        (END, 0, 0, 1),
        (MARK, 0, 1, 3),
    ],
]
WEIGHTS = np.array([[-0.4, 0.5, 0.6, -0.7, 0.8], [0.4, -0.5, 0.7, 0.6, -0.8]])
LEVELS = np.array([[0.3, -0.3, 0.0, 0.5], [-0.4, 0.2, 0.4, 0.0]])
MARKS, SPANS, LEAST_MARK = [1.0, 2.0, 3.0, 4.0], [0.0, 1.0, 2.0, 6.0], 3
BUSY = 0.8  # the log factor on both labels while the load is 1
LIMIT = 4.5  # standard errors: each of under 100 checks fails by chance with probability 7e-6


def log_of(rows, loads=(0, 1, 0, 0), end=10):
    devices, moments, labels, marks, until = zip(*rows, strict=True)
    events = jgem.from_arrays(
        np.array(moments, float),
        labels,
        devices,
        observed=dict.fromkeys(DEVICES, ((0, end),)),
        mark=marks,
        until=np.array(until, float),
        vocabulary=LABELS,
    )
    events = jgem.with_covariates(events, {"time": [0, 2, 5, 7], "load": list(loads)})
    return jgem.with_topology(events, CHAIN)


TRAINING = log_of([("p", 3, "A", 4, 5), ("q", 5, "B", 1, 6)])


def model_of(rates, weights=WEIGHTS, clip=2, busy=BUSY, levels=LEVELS):
    bins = choose_bins(TRAINING)
    values = np.zeros((2, 1, 256))
    values[:, 0, bins.covariates.rows(np.ones((1, 1)))[0, 0]] = busy
    variables = np.full((2, 1, 2), [Variable.COVARIATE, 0], np.int32)
    context = Context(
        bins, variables, np.ones((2, 1), np.int32), values, levels, None, DEVICES, False
    )
    sources = dataclasses.replace(
        Sources.of(TRAINING),
        names=KINDS,
        thresholds=np.full((len(KINDS), 2), float(LEAST_MARK)),
        marks=np.array([MARKS] * 2),
        spans=np.array([SPANS] * 2),
    )
    numbers = [
        [
            (code + (kind is not None and 3 + 2 * KINDS.index(kind)), *lags)
            for kind, code, *lags in own
        ]
        for own in WINDOWS
    ]
    parents, lo, hi = np.moveaxis(np.array(numbers, np.int32), -1, 0)
    structure = loglinear.Structure.clipped(Windows(parents, 1.0 * lo, 1.0 * hi), LABELS, clip)
    structure = dataclasses.replace(structure, context=context, sources=sources)
    with np.errstate(divide="ignore"):
        return loglinear.Model(structure, np.log(rates), weights)


RATES = np.array([0.1, 0.1])


@pytest.fixture(scope="module")
def simulated():
    return jgem.simulate(0, model_of(RATES), 3000)


CHANGES = {  # each moves one parameter of either label
    "rates": lambda by: {"rates": RATES * np.exp(by)},
    "load": lambda by: {"busy": BUSY + by},
    **{at: lambda by, at=at: {"weights": WEIGHTS + by * np.eye(5)[at]} for at in range(5)},
    "levels": lambda by: {"levels": LEVELS * (1 + by)},
}


def scores(events, names):
    """Rao's score statistics at the true model, by finite differences of the likelihood."""

    def likelihoods(changes):
        with jax.enable_x64(True):
            return model_of(**{"rates": RATES} | changes).log_likelihoods(events)

    at = likelihoods({})
    below, above = (
        np.array([likelihoods(CHANGES[name](by)) for name in names]) for by in (-0.01, 0.01)
    )
    return np.abs(above - below) / 2 / np.sqrt(2 * at - above - below)


def test_the_likelihood_finds_every_parameter_in_a_simulation(simulated):
    assert len(simulated) > 3000
    assert scores(simulated, CHANGES).max() < LIMIT


@pytest.mark.parametrize(
    ("field", "name"), [("topology", 1), ("spans", 2), ("marks", 4), ("covariates", "load")]
)
def test_it_does_not_once_the_log_is_tampered_with(simulated, field, name):
    known = simulated.covariates
    wrong = {
        "marks": simulated.marks[::-1],
        "spans": simulated.spans[::-1],
        "topology": np.array([[0, 2], [0, 3], [1, 3]], np.int32),
        "covariates": dataclasses.replace(known, values=np.roll(known.values, 1, axis=0)),
    }
    assert scores(dataclasses.replace(simulated, **{field: wrong[field]}), [name]).max() > LIMIT


def test_a_simulation_carries_what_the_model_knows(simulated):
    assert simulated.sequence_names == DEVICES
    np.testing.assert_array_equal(simulated.topology, TRAINING.topology)
    assert simulated.duration == 4 * 3000
    for drawn, choices in (simulated.marks, MARKS), (simulated.until - simulated.times, SPANS):
        values, counts = np.unique(drawn.round(6), return_counts=True)
        assert values.tolist() == choices
        assert np.abs(counts - drawn.size / 4).max() < LIMIT * np.sqrt(drawn.size * 3 / 16)
    known = simulated.covariates
    loads = known.values[np.searchsorted(known.ticks, simulated.ticks) - 1, 0]
    phases = simulated.times % 10
    np.testing.assert_array_equal(loads, (phases > 2) & (phases <= 5))


# A never recurs, so B's rate is a known step function. The event in s has not ended. It is 3 old,
# so of `SPANS` it can only last 6.
HISTORY = log_of(
    [("p", 9.5, "A", 4, 11.5), ("q", 9, "A", 1, 9.5), ("s", 7, "A", 1, np.nan)], loads=(0, 0, 0, 1)
)
ACTING = {  # for each window of B, the times after the history at which it holds an event
    "p": [[(0, 1)], [], [(0, 1.5)], [(1.5, 2.5)], [(0.5, 2.5)]],
    "q": [[(0, 1.5)], [(0, 1)], [], [(0, 0.5)], []],
    "r": [[(0, 1)], [(0.5, 3.5)], [], [], []],
    "s": [[], [(0, 3)], [(0, 3)], [(3, 4)], []],
}
HALVES = np.arange(0.25, 5, 0.5)


def expected_in_halves(device, rate):
    counts = [
        sum(((lo < HALVES) & (hi > HALVES) for lo, hi in own), 0 * HALVES) for own in ACTING[device]
    ]
    return rate / 2 * np.exp(WEIGHTS[1] @ counts + BUSY + LEVELS[1, DEVICES.index(device)])


def test_a_history_acts_through_every_kind_of_source():
    future = jgem.simulate(1, model_of([0, 100.0]), 5, history=HISTORY)
    for place, device in enumerate(DEVICES):
        counts, _ = np.histogram(future.times[future.sequence_codes == place], 10, (10, 15))
        expected = expected_in_halves(device, 100)
        assert np.abs((counts - expected) / np.sqrt(expected)).max() < LIMIT
    assert future.covariates.values.tolist() == [[1]] * 4


@pytest.mark.parametrize("device", [None, "r"])
def test_a_forecast_sums_over_the_sequences_or_picks_one(device):
    found = jgem.forecast(2, model_of([0, 0.2]), HISTORY, 5, draws=256, sequence=device)
    halves = sum(expected_in_halves(each, 0.2) for each in ([device] if device else DEVICES))
    assert found.start == 10
    assert abs(found.expected[1] - halves.sum()) < LIMIT * np.sqrt(halves.sum() / 256)
    assert abs((found.waits > 0.5).mean() - np.exp(-halves[0])) < LIMIT * np.sqrt(0.25 / 256)


def test_a_removed_label_ceases_to_act_through_any_source():
    model = model_of([0, 0.2])
    found = jgem.what_if(4, model, 5, without="A", history=HISTORY, sequence="p", draws=128)
    for drawn, expected in (
        (found.unchanged.expected[1], expected_in_halves("p", 0.2).sum()),
        (found.expected[1], np.exp(BUSY + LEVELS[1, 0])),
    ):
        assert abs(drawn - expected) < LIMIT * np.sqrt(expected / 128)


def test_a_draw_does_not_depend_on_how_many_are_made():
    few, many = (jgem.simulate_many(3, model_of(RATES), 20, streams) for streams in (2, 40))
    assert len({events.ticks.tobytes() for events in many}) == 40
    for one, other in zip(few, many, strict=False):
        np.testing.assert_array_equal(one.ticks, other.ticks)
        np.testing.assert_array_equal(one.marks, other.marks)


def test_a_runaway_and_too_many_events_are_errors():
    with pytest.raises(jgem.FitError, match="ran away"):
        jgem.simulate(0, model_of(RATES, np.ones((2, 5)), clip=1000), 1e4)
    with pytest.raises(jgem.FitError, match="max_events"):
        jgem.simulate(0, model_of(RATES), 1000, max_events=10)


def test_what_cannot_be_simulated_is_refused():
    model = model_of(RATES)
    with pytest.raises(jgem.InputError, match="outside jit"):
        jax.jit(lambda key: jgem.simulate(key, model, 10, 100))(jax.random.key(0))
    for field, remedy in ("topology", "with_topology"), ("covariates", "with_covariates"):
        with pytest.raises(jgem.InputError, match=remedy):
            jgem.forecast(0, model, dataclasses.replace(HISTORY, **{field: None}), 5, sequence="p")
