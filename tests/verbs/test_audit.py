"""The check on a user's own log: what its surrogates keep and destroy, and what it reports."""

import json

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import jgem
from benchmarks.confounded import KINDS
from benchmarks.thinning import Effect, Rate, draw_trains
from jgem._cli import main
from jgem._model import RatePath
from jgem._rates.layout import standardised
from jgem._verbs.planting import Exposure, Staircase, Trial, plant, with_edge
from jgem._verbs.surrogates import Surrogates

pytestmark = pytest.mark.slow

ALARM = 1e-4  # the chance that a statistical check here fails on correct code
BOUND = stats.norm.isf(ALARM / 2)


def train(events, label):
    return events.times[events.codes == events.labels.index(label)]


def pairs_within(first, second, lo, hi):
    """How often an event of the second train comes at a lag in (lo, hi] after one of the first."""
    lags = second[:, None] - first
    return np.count_nonzero((lags > lo) & (lags <= hi))


def reversal(events, seed=0, context=()):
    """A surrogate of a log in which nothing was learned."""
    source = Surrogates(events, np.zeros(len(events)), list(context))
    return source.draw(np.random.default_rng(seed))[0]


def test_reversal_keeps_an_association_and_takes_its_direction():
    rng = np.random.default_rng(0)
    causes = rng.uniform(0, 10**6, 2000)
    surrogate = reversal(jgem.from_lists({"A": causes, "B": causes + rng.uniform(1, 2, 2000)}))
    a, b = train(surrogate, "A"), train(surrogate, "B")
    after, before = pairs_within(a, b, 0, 2.1), pairs_within(b, a, 0, 2.1)
    assert after + before > 1950
    # About 16 pairs share a block, and so a toss of the coin.
    assert abs(after - before) < BOUND * np.sqrt(2000 * 17)


def test_linked_sequences_are_reversed_together():
    rng = np.random.default_rng(0)
    causes = rng.uniform(0, 10**6, 1000).round()
    times, names = np.append(causes, causes + 2), np.repeat(["x", "y"], 1000)
    events = jgem.from_arrays(
        np.append(times, -777), [*np.repeat(["A", "B"], 1000), "B"], [*names, "y"]
    )
    surrogate = reversal(jgem.with_topology(events, [("x", "y")]))
    a, b = train(surrogate, "A"), train(surrogate, "B")
    after, before = pairs_within(a, b, 1.5, 2.5), pairs_within(b, a, 1.5, 2.5)
    assert after + before > 980
    assert min(after, before) > 200


def test_a_label_on_a_coarser_clock_stays_on_it():
    events = KINDS["mixed-clocks"](0, False).events
    before, after = train(events, "A"), train(reversal(events), "A")
    assert np.mean(before != after) > 0.25
    assert (after.round() % 60 == 0).all()


def test_a_block_is_not_reversed_against_its_context():
    rng = np.random.default_rng(0)
    opening = 100 * rng.integers(100, size=3000) + rng.uniform(0, 30, 3000)
    trains = {"A": opening, "B": rng.uniform(0, 10_000, 3000)}
    events = jgem.from_lists(trains, start=0, end=10_000)
    borders = events.to_ticks((100.0 * np.arange(100)[:, None] + [30, 100]).ravel())
    path = RatePath(None, events.starts[0] + borders, np.tile([1, 1e-12], 100))
    assert (train(reversal(events), "A") % 100 > 30.01).sum() > 100
    assert (train(reversal(events, context=[path]), "A") % 100 <= 30.01).all()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(8, 300), st.booleans())
def test_surrogates_keep_counts_gaps_and_the_clock(seed, size, linked):
    rng = np.random.default_rng(seed)
    times, labels, names = (
        rng.integers(400, size=size) * 5,
        rng.integers(3, size=size),
        np.arange(size) % 2,
    )
    events = jgem.from_arrays(
        times, labels, names, observed=[(100, 900), (1300, 2000)], resolution=5
    )
    events = jgem.with_topology(events, [(0, 1)]) if linked else events
    surrogate = reversal(events, seed)

    def cells(log):
        return sorted(zip(log.sequence_codes, log.codes, log.scored, log.times > 1000, strict=True))

    assert cells(surrogate) == cells(events)
    assert (np.diff(surrogate.ticks) >= 0).all()
    assert (surrogate.times.round(6) % 5 == 0).all()
    np.testing.assert_array_equal(surrogate.times[~surrogate.scored], events.times[~events.scored])


def test_a_learned_edge_leaves_no_trace_on_either_side():
    rates = dict.fromkeys("ABC", Rate(0.01))
    events = jgem.from_lists(draw_trains(np.random.default_rng(0), rates, 10**5, Effect(3, 6, 20)))
    surrogate, _ = Surrogates.of(events, jgem.learn(events).model).draw(np.random.default_rng(0))
    np.testing.assert_array_equal(np.bincount(surrogate.codes), np.bincount(events.codes))
    a, b = train(surrogate, "A"), train(surrogate, "B")
    chance = a.size * b.size * 6 / 10**5
    assert pairs_within(train(events, "A"), train(events, "B"), 3, 6) > 5 * chance
    assert pairs_within(a, b, 3, 6) + pairs_within(b, a, 3, 6) < stats.poisson.isf(ALARM, chance)


def test_a_planted_edge_has_the_size_that_is_claimed():
    events = KINDS["polled-late-batches"](0, False).events
    lag = int(events.to_ticks(450.0))
    a, b = train(events, "A"), train(events, "B")
    expected = Exposure.of(events, np.array([lag])).expected[0, 1, 0]
    planted, extra = with_edge(np.random.default_rng(0), events, 0, 1, lag, 500)

    def following(times):
        lags = times[:, None] - a
        return ((lags > 0) & (lags <= 450)).any(axis=1).sum()

    assert (
        following(train(planted, "B")) - following(b) == extra == len(planted) - len(events) == 500
    )
    assert abs(following(b) - expected) < BOUND * np.sqrt(expected)
    # The new events keep close to the polls, although the log's clock is the second.
    assert (np.abs((train(planted, "B") - b[0] + 150) % 300 - 150) < 10).all()


def test_planting_keeps_the_compiled_shape():
    rng = np.random.default_rng(0)
    events = jgem.from_arrays(rng.uniform(0, 10**4, 2**15), rng.integers(3, size=2**15))
    exposure = Exposure.of(events, events.to_ticks(np.array([0.1])))
    log, trials = plant(rng, events, exposure, ~np.eye(3, dtype=bool), np.array([5.0]))
    assert [trial.signal for trial in trials] == pytest.approx([5] * max(len(trials), 1), rel=0.01)
    assert len(standardised(log, None)) == len(standardised(events, None))


def test_the_staircase_finds_each_windows_threshold():
    rng, staircase, truths = np.random.default_rng(0), Staircase.start(2), np.array([3.5, 9.0])
    for window in np.arange(200) % 2:
        signal = staircase.needed(0.6)[window]
        found = np.log(signal / truths[window]) > rng.normal(0, 0.22)
        staircase = staircase.after(Trial(0, 1, window, 1, signal), found)
    error = 0.22 * 1.3 / np.sqrt(100)  # of a probit's midpoint, from trials near it
    assert np.abs(np.log(staircase.needed(0.5) / truths)).max() < BOUND * error


def test_an_overlooked_context_gives_false_edges_and_the_audit_says_so():
    events = KINDS["trial-onset"](0, False).events
    careless = jgem.audit(events, surrogates=1, windows=0.01, pairs=[("A", "D")], context=False)
    assert [edge[:2] for edge in careless.planted] == [("A", "D")]
    assert careless.edges >= 1
    assert careless.false_edges >= 1
    assert f"expect {careless.false_edges:.2g} false" in repr(careless)


def test_the_command_prints_the_weakest_effects(tmp_path, capsys):
    jgem.write_events(KINDS["independent"](0, True).events, path := tmp_path / "log.csv")
    flags = "--surrogates 2 --window 10 --window 100 --forbid C D --json"
    assert main(["audit", str(path), *flags.split()]) == 0
    record = json.loads(capsys.readouterr().out)
    weakest = np.array(record["weakest"], float)
    assert (record["windows"], len(record["false_pairs"])) == ([10, 100], 2)
    # A and B have an edge already, and C -> D is ruled out.
    assert np.isnan(weakest[[0, 1, 2], [1, 0, 3]]).all()
    # A window of `lag` holds `n` chance events, and an onset takes 2 to 8 standard errors more.
    for ratio, lag in zip(weakest[3, 2], (10, 100), strict=True):
        n = 1360**2 * lag / (14 * 86_400)
        assert 2 < (ratio - 1) * n / np.sqrt((ratio + 1) * n) < 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"surrogates": 0}, "surrogates must be"),
        ({"power": 1}, "power must lie"),
        ({"windows": []}, "1 to 8 windows"),
        ({"windows": [-1]}, "must be positive"),
        ({"windows": 0.01}, "shorter than the log's clock"),
        ({"pairs": [("A", "A")]}, "different labels"),
        ({"pairs": [("A", "Z")]}, "not one of the labels"),
        ({"fdr": 2}, "fdr must lie"),
        ({"forbidden": [("A", "B"), ("B", "A")]}, "nothing to audit"),
    ],
)
def test_bad_options_are_refused_before_any_fit(options, message):
    with pytest.raises(jgem.InputError, match=message):
        jgem.audit(jgem.from_lists({"A": [1, 5, 8], "B": [2, 3, 11]}), **options)


def test_it_refuses_to_be_traced():
    with pytest.raises(jgem.InputError, match="outside jit"):
        jax.jit(jgem.audit)(jgem.from_lists({"A": [1, 5, 8], "B": [2, 3, 11]}))
