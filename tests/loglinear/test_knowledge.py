"""Rates that read a topology, marks, durations and covariates, with gaps, against plain sums."""

import dataclasses
import math

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import jgem
from jgem import loglinear, tgem
from jgem._context.binning import choose_bins
from jgem._context.tables import Context
from jgem._context.variables import Variable
from jgem._events.sources import END, LASTING, MARK, NEIGHBOURS, TWO_HOPS, Sources
from jgem._windows.windows import Windows

LABELS, DEVICES, LENGTH = ("A", "B"), ("p", "q", "r", "s"), 40
CHAIN = [("p", "q"), ("q", "r"), ("r", "s")]
KINDS = NEIGHBOURS, TWO_HOPS, LASTING, END, MARK
LEAST_MARK = 3
# Each child's windows: the kind of source, the parent's label, and the lags.
WINDOWS = [
    [(None, 1, 0, 3), (NEIGHBOURS, 0, 1, 6), (LASTING, 1, 0, 2), (MARK, 0, 0, 9)],
    [(TWO_HOPS, 0, 0, 4), (LASTING, 0, 0, 2), (END, 0, 0, 5), (END, 1, 2, 3)],
]
WARDS = {"p": "north", "q": "south", "r": "north", "s": "east"}

times = st.integers(1, LENGTH)
spans = st.integers(0, 12) | st.just(math.inf)
rows = st.tuples(st.sampled_from(DEVICES), times, st.integers(0, 1), st.integers(1, 5), spans)
intervals = st.lists(st.integers(0, LENGTH), min_size=2, max_size=6, unique=True).map(
    lambda cuts: list(zip(*[iter(sorted(cuts))] * 2, strict=False))
)
logs = st.tuples(
    st.lists(rows, min_size=1, max_size=60),
    st.fixed_dictionaries(dict.fromkeys(DEVICES, intervals)),
    st.lists(st.integers(0, 9), min_size=LENGTH, max_size=LENGTH),
)


def as_events(rows, observed, loads):
    devices, moments, codes, marks, spans = map(np.array, zip(*rows, strict=True))
    events = jgem.from_arrays(
        moments,
        np.array(LABELS)[codes],
        devices,
        observed=observed,
        mark=marks,
        until=np.where(np.isinf(spans), np.nan, moments + spans),
        resolution=1,
        vocabulary=LABELS,
    )
    events = jgem.with_covariates(events, {"time": range(LENGTH), "load": loads})
    events = jgem.with_covariates(events, {"sequence": list(WARDS), "ward": list(WARDS.values())})
    return jgem.with_topology(events, CHAIN)


def models(events):
    """One of each kind, with a table on the load, and one on the ward beside the load."""
    rng, bins = np.random.default_rng(0), choose_bins(events)
    load, ward = Variable.COVARIATE, Variable.COVARIATE + 2
    variables = np.array([[[load, 0]], [[ward + 1, load + 1]]], np.int32)
    strides, values = np.array([[1], [32]], np.int32), rng.normal(0, 0.5, (2, 1, 1024))
    context = Context(bins, variables, strides, values, reads_order=False)
    sources = dataclasses.replace(
        Sources.of(events),
        names=KINDS,
        thresholds=np.full((len(KINDS), 2), float(LEAST_MARK)),
        spans=np.full((2, 1), 2.0),
    )
    numbers = [
        [
            (code + (kind is not None and 3 + 2 * KINDS.index(kind)), lo, hi)
            for kind, code, lo, hi in own
        ]
        for own in WINDOWS
    ]
    parents, lo, hi = np.moveaxis(np.array(numbers, np.int32), -1, 0)
    table = tgem.Structure(Windows(parents, 1.0 * lo, 1.0 * hi), LABELS, 2, None, context, sources)
    linear = loglinear.Structure.clipped(table.windows, LABELS, 2)
    linear = dataclasses.replace(linear, context=context, sources=sources)
    yield loglinear.Model(linear, np.log([0.2, 0.1]), rng.normal(0, 0.5, parents.shape))
    yield tgem.Model(table, rng.uniform(0.05, 0.5, (2, 81)))


def count(rows, device, now, kind, code, lo, hi):
    hops = {NEIGHBOURS: 1, TWO_HOPS: 2}.get(kind, 0)
    near = [row for row in rows if abs(DEVICES.index(row[0]) - DEVICES.index(device)) == hops]
    own = [(time, mark, span) for _, time, label, mark, span in near if label == code]
    if kind == LASTING:
        return int(any(time < now <= time + span for time, _, span in own))
    moments = [
        time + span if kind == END else time
        for time, mark, span in own
        if kind != MARK or mark >= LEAST_MARK
    ]
    return min(sum(lo < now - moment <= hi for moment in moments), 2)


def log_rate(model, child, rows, loads, device, now):
    counts = [count(rows, device, now, *window) for window in WINDOWS[child]]
    bins, cells = model.context.bins.covariates, model.context.values[child, 0]
    fine = int(np.sum(bins.ends[0] < loads[now - 1]))
    tabled = cells[32 * bins.categories[1].index(WARDS[device]) + fine // 8 if child else fine]
    if isinstance(model, tgem.Model):
        return tabled + math.log(model.rates[child, int("".join(map(str, counts)), 3)])
    return tabled + model.biases[child] + model.weights[child] @ counts


@settings(max_examples=25, phases=[Phase.generate])
@given(logs)
def test_the_likelihood_and_the_intensity_are_plain_sums_over_observed_time(log):
    rows, observed, loads = log
    rows = [row for row in rows if row[1] <= observed[row[0]][-1][1]] or [("p", 0, 0, 1, 1)]
    events, happened = as_events(rows, observed, loads), [row[:3] for row in rows]
    cells = [
        (device, now)
        for device, stretches in observed.items()
        for start, end in stretches
        for now in range(start + 1, end + 1)
    ]
    counts = np.array([[happened.count((*cell, child)) for child in (0, 1)] for cell in cells])
    for model in models(events):
        logs = [[log_rate(model, child, rows, loads, *cell) for child in (0, 1)] for cell in cells]
        expected = (counts * logs - np.exp(logs)).sum()
        assert jgem.log_likelihood(model, events) == pytest.approx(expected, rel=1e-10)
        devices, moments = zip(*cells, strict=True)
        rates = jgem.intensity(model, events, moments, list(devices))
        np.testing.assert_allclose(np.log(rates), logs, rtol=1e-10)


def test_a_saved_model_scores_as_before_and_names_what_a_log_lacks(tmp_path):
    rows = [("p", 3, 0, 4, 5), ("q", 5, 1, 1, 2), ("r", 6, 1, 2, math.inf)]
    events = as_events(rows, dict.fromkeys(DEVICES, ((0, LENGTH),)), list(range(LENGTH)))
    for model in models(events):
        jgem.save(model, tmp_path / "model.jgem")
        loaded = jgem.load(tmp_path / "model.jgem")
        assert jgem.score(loaded, events).total == jgem.score(model, events).total
        sources = {edge.source for edge in jgem.edges(loaded)}
        assert sources == {None, *KINDS[:-1], f"mark >= {LEAST_MARK}"}
        remedies = {"topology": "with_topology", "marks": "mark=", "spans": "until="}
        for field, remedy in (remedies | {"covariates": "with_covariates"}).items():
            with pytest.raises(jgem.InputError, match=remedy):
                jgem.score(loaded, dataclasses.replace(events, **{field: None}))
