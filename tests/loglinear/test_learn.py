"""What `learn` finds in logs whose truth is known, and what it must not find."""

import dataclasses
import functools

import numpy as np
import pytest

import jgem
from jgem import loglinear
from tests.verbs.models import Z

DAY = 86_400
GRAPH = loglinear.structure({"C": {"A": [1, 3], "B": [2]}, "D": {"C": [0.5]}})
WEIGHTS = {"C": {"A": [1.5, -1.0], "B": [-1.2]}, "D": {"C": [1.5]}}
TRUTH = loglinear.model(GRAPH, {"A": 0.2, "B": 0.2, "C": 0.3, "D": 0.15}, WEIGHTS)
PAIRS = {("A", "C"), ("B", "C"), ("C", "D")}


@functools.cache
def stream():
    """On a clock of 0.01, so that all the logs here have 32-bit ticks and share compiled code."""
    drawn = jgem.simulate(0, TRUTH, 8000)
    return log_of(np.ceil(drawn.times * 100) / 100, drawn.codes, start=0, end=8000)


@functools.cache
def learned():
    return loglinear.learn(stream())


def log_of(times, codes, sequences=None, **options):
    return jgem.from_arrays(times, np.array(TRUTH.labels)[codes], sequences, **options)


def pairs(fit):
    return {(edge.parent, edge.child) for edge in jgem.edges(fit)}


def kinds(fit):
    return {term.kind for term in fit.model.context_terms()}


def test_it_finds_the_edges_with_their_windows_signs_and_sizes():
    assert learned().converged
    assert pairs(learned()) == PAIRS
    assert not kinds(learned())
    true_edges = {(edge.parent, edge.child): edge for edge in jgem.edges(TRUTH)}
    for edge in jgem.edges(learned()):
        true = true_edges[edge.parent, edge.child]
        np.testing.assert_allclose(edge.windows, true.windows, atol=0.1)
        errors = np.ptp(edge.intervals, axis=1) / (2 * 1.96)
        assert (np.abs(np.subtract(edge.effects, true.effects)) < Z * errors).all()


def test_the_evidence_is_the_likelihood_lost_without_the_edge():
    [edge] = [edge for edge in jgem.edges(learned()) if edge.child == "D"]
    with_edge = jgem.score(learned(), stream())
    lost = with_edge.log_likelihoods[3] - with_edge.baselines[3]
    assert edge.evidence == pytest.approx(lost, rel=1e-3)


def test_the_unit_the_origin_and_the_order_of_rows_do_not_matter():
    order = np.random.default_rng(0).permutation(len(stream()))
    times = np.round(stream().times[order] * 1000) + 1.7e12
    moved = loglinear.learn(log_of(times, stream().codes[order], start=1.7e12, end=1.7e12 + 8e6))
    for edge, expected in zip(jgem.edges(moved), jgem.edges(learned()), strict=True):
        np.testing.assert_allclose(edge.windows, 1000 * np.array(expected.windows))
        assert edge.effects == pytest.approx(expected.effects, abs=1e-3)


def test_an_outside_input_is_context_and_has_no_parent():
    fit = loglinear.learn(stream(), inputs=["C"])
    assert not {pair for pair in pairs(fit) if "C" in pair}
    assert ("D", "outside input") in {(t.label, t.kind) for t in fit.model.context_terms()}


def test_no_window_passes_the_horizon():
    fit = loglinear.learn(stream(), horizon=1)
    assert pairs(fit) >= PAIRS
    assert fit.model.memory <= 1


def test_independent_labels_on_a_coarse_clock_have_no_edges():
    rng = np.random.default_rng(0)
    fit = loglinear.learn(log_of(rng.integers(1, 8000, 6000), rng.integers(4, size=6000)))
    assert not pairs(fit)


def test_repeated_rows_are_not_evidence():
    rng = np.random.default_rng(0)
    for _ in range(5):
        times, codes = rng.integers(1, 10**6, 2000), rng.integers(4, size=2000)
        copies = rng.geometric(0.4, 2000)
        assert not pairs(loglinear.learn(log_of(times.repeat(copies), codes.repeat(copies))))


def test_a_shared_daily_rhythm_is_context_and_an_edge_on_top_is_found():
    rng = np.random.default_rng(0)
    times = rng.integers(20 * DAY, size=10_000)
    times = times[5 * rng.random(times.size) < 3 + 2 * np.sin(2 * np.pi * times / DAY)]
    codes = rng.integers(4, size=times.size)
    causes = np.repeat(times, rng.poisson(0.2 * (codes == 0)))
    times = np.append(times, causes + rng.integers(1, 61, causes.size)).astype("datetime64[s]")
    events = log_of(times, np.append(codes, np.ones_like(causes)))
    fit = loglinear.learn(events)
    assert (pairs(fit), kinds(fit)) == ({("A", "B")}, {"time of day"})
    without = loglinear.learn(events, context=False)
    assert (pairs(without), without.model.context) == ({("A", "B")}, None)


def trials(rng, sizes, times):
    sequences = np.repeat(np.arange(sizes.size), sizes)
    return log_of(times, rng.integers(4, size=times.size), sequences, start=0, end=1000)


def test_sequences_that_differ_in_level_give_no_edges():
    rng = np.random.default_rng(0)
    sizes = rng.poisson(np.geomspace(30, 600, 30))
    events = trials(rng, sizes, rng.integers(1, 1001, sizes.sum()))
    fit = loglinear.learn(events)
    assert (pairs(fit), kinds(fit)) == (set(), {"sequence level"})
    # Levels serve these sequences and their futures, but not others with the same numbers.
    context = dataclasses.replace(fit.model.context, levels=0 * fit.model.context.levels)
    structure = dataclasses.replace(fit.model.structure, context=context)
    flat = dataclasses.replace(fit.model, structure=structure)
    for known in (events, jgem.split(events)[1]):
        assert jgem.log_likelihood(fit, known) > jgem.log_likelihood(flat, known)
    others = trials(rng, sizes[::-1], rng.integers(1, 1001, sizes.sum()))
    assert jgem.log_likelihood(fit, others) == jgem.log_likelihood(flat, others)
    # That holds too at a time before any event has shown them to be others.
    early = [jgem.intensity(model, others, 0.5, sequence=0) for model in (fit, flat)]
    np.testing.assert_array_equal(*early)


def test_a_response_at_the_start_of_each_trial_gives_no_edges():
    rng = np.random.default_rng(0)
    sizes = rng.poisson(200, 30)
    ends = rng.choice([100, 1000], sizes.sum(), p=[0.3, 0.7])
    fit = loglinear.learn(trials(rng, sizes, rng.integers(1, ends + 1)))
    assert (pairs(fit), kinds(fit)) == (set(), {"time since the start"})


@pytest.mark.parametrize("window", [{}, {"start": 0, "end": 2000}])
def test_trials_are_aligned_on_their_own_clock_whenever_their_first_events_fall(window):
    rng = np.random.default_rng(0)
    times = np.append(rng.integers(-1000, 2000, 4000), rng.integers(500, 600, 2000))
    codes, sequences = rng.integers([[4], [300]], size=(2, times.size))
    events = log_of(times, codes, sequences, **window)
    fit = loglinear.learn(events)
    # A label's own past may mark where, within a bin, the response begins.
    assert (pairs(fit), kinds(fit) - {"own past"}) == (set(), {"time since the start"})
    parts = [jgem.log_likelihood(fit, part) for part in jgem.split(events)]
    assert sum(parts) == pytest.approx(jgem.log_likelihood(fit, events))
    drawn = np.concatenate([jgem.simulate(key, fit, 2000).times for key in range(40)])
    assert np.mean((drawn > 500) & (drawn <= 600)) > 0.3  # 46% in truth, and 5% if misaligned


def test_trials_at_different_times_are_aligned_on_their_starts_and_not_their_baselines():
    rng = np.random.default_rng(0)
    times = np.append(rng.integers(-1000, 2000, 4000), rng.integers(500, 600, 2000))
    codes, sequences = rng.integers([[4], [300]], size=(2, times.size))
    starts = {trial: 5000 * trial for trial in range(300)}
    ends = {trial: start + 2000 for trial, start in starts.items()}
    events = log_of(times + 5000 * sequences, codes, sequences, start=starts, end=ends)
    fit = loglinear.learn(events)
    # A label's own past may mark where, within a bin, the response begins.
    assert (pairs(fit), kinds(fit) - {"own past"}) == (set(), {"time since the start"})
    parts = [jgem.log_likelihood(fit, part) for part in jgem.split(events)]
    assert sum(parts) == pytest.approx(jgem.log_likelihood(fit, events))


def test_a_cycle_of_labels_is_put_down_to_their_order():
    """The next label is certain and the wait exponential, so the best gain is log 4 an event."""
    times = np.random.default_rng(0).geometric(1 / 200, 6000).cumsum()
    train, test = jgem.split(log_of(times, np.arange(times.size) % 4))
    fit = loglinear.learn(train)
    assert "last label" in kinds(fit)
    assert jgem.score(fit, test).gain == pytest.approx(np.log(4), abs=0.02)


def test_rare_and_absent_labels_leave_the_model_finite():
    events = jgem.from_lists({"A": [1, 2, 5, 9], "B": [4], "C": [], "D": []}, start=0, end=10)
    fit = loglinear.learn(events)
    assert not pairs(fit)
    assert np.isfinite(jgem.log_likelihood(fit, stream()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": -1}, "horizon must be positive"),
        ({"horizon": 1e-6}, "shorter than the log's clock"),
        ({"inputs": ["Z"]}, "'Z' is not one of the labels"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(jgem.InputError, match=message):
        loglinear.learn(stream(), **options)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_compare_scores_every_model_on_the_same_held_out_events():
    comparison, (train, test) = jgem.compare(stream()), jgem.split(stream(), 0.8)
    assert set(comparison.scores) == {"constant", "tgem", "loglinear", "par"}
    totals = [score.total for score in comparison.scores.values()]
    assert totals == sorted(totals, reverse=True)
    assert comparison.best in {"tgem", "loglinear"}  # either can express the truth
    rates = np.bincount(train.codes) / train.duration
    constant = np.log(rates)[test.codes[test.scored]].sum() - rates.sum() * test.duration
    assert comparison.scores["constant"].total == pytest.approx(constant, abs=0.1)
    assert all(name in repr(comparison) for name in comparison.scores)


def test_compare_refuses_a_split_with_an_empty_side():
    with pytest.raises(jgem.InputError, match="no events"):
        jgem.compare(jgem.from_lists({"A": [1, 2]}, start=0, end=100))


def test_true_edges_are_in_every_resample():
    found = jgem.stability(stream(), resamples=4)
    assert {pair for pair, share in found.shares.items() if share > 0.5} == PAIRS
    assert all(found.shares[pair] == 1 for pair in PAIRS)


def test_halves_are_complementary_so_one_episode_is_in_half_of_them():
    times, codes, seen = stream().times, stream().codes, []
    once = (codes != 0) | (times < 400)  # A occurs in the first of sixteen blocks only

    def learn(half):
        seen.append(half.scored.sum())
        has_a = (half.codes[half.scored] == 0).any()
        return loglinear.fit(loglinear.structure({"C": {"A": [1]}} if has_a else {}, "ABCD"), half)

    found = jgem.stability(log_of(times[once], codes[once], start=0, end=8000), learn, resamples=6)
    assert found.shares == {("A", "C"): 0.5}
    assert sum(seen) == 3 * once.sum()
