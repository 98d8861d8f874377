"""Verbs on logs that were not observed throughout."""

import jax
import numpy as np
import pytest

import jgem
from jgem import par
from tests.verbs.models import ALARM, DURATION, LABELS, MODELS, each_model, stream

pytestmark = pytest.mark.slow

OBSERVED = [(0, 1000), (1000.75, 2000), (3000.25, DURATION)]


def rebuilt(name, kept=np.s_[:], **options):
    events = stream(name)
    return jgem.from_arrays(events.times[kept], np.array(LABELS)[events.codes[kept]], **options)


def with_outage(name, **options):
    return rebuilt(name, np.abs(stream(name).times - 2500) > 500, **options)


@each_model
def test_gaps_score_as_their_intervals_do_one_by_one(name):
    model, events = MODELS[name], with_outage(name, observed=OBSERVED)
    parts = [jgem.between(with_outage(name, start=0, end=DURATION), *pair) for pair in OBSERVED]
    scores = [jgem.score(model, part) for part in parts]
    assert jgem.score(model, events).total == pytest.approx(sum(one.total for one in scores))
    expected = sum(jgem.goodness_of_fit(model, part).expected for part in parts)
    np.testing.assert_allclose(jgem.goodness_of_fit(model, events).expected, expected, rtol=1e-6)
    for (start, _), part in zip(OBSERVED, parts, strict=True):
        at = start + np.linspace(-0.5, 5, 23)
        rates = jgem.intensity(model, part, at)
        np.testing.assert_allclose(jgem.intensity(model, events, at), rates, rtol=1e-6)
    told, alone = (jgem.explain(model, log, label="B", at=3020) for log in (events, parts[-1]))
    assert str(told) == str(alone)


@each_model
def test_an_outage_spoils_no_fit_and_is_a_surprise_unless_it_was_declared(name):
    model, found = MODELS[name], with_outage(name)
    declared = with_outage(name, observed=[(0, 2000), (3000, DURATION)])
    assert jgem.goodness_of_fit(model, declared).p_value > ALARM
    assert jgem.surprises(model, declared)[0].p_value > ALARM
    worst = jgem.surprises(model, found)[0]
    assert found.gaps_inferred
    assert (worst.start, worst.end) == pytest.approx((2000, 3000), abs=50)


@pytest.mark.parametrize("stray", [-1e10, 1e10])
def test_bins_are_not_laid_as_far_as_a_stray_date(stray):
    model, times = MODELS["par"], np.arange(1.0, 400) + np.arange(399) % 3 / 4
    events, clean = (
        jgem.from_lists({"A": log, "B": [], "C": []}) for log in (np.append(times, stray), times)
    )
    np.testing.assert_array_equal(jgem.bin_events(events, 1), jgem.bin_events(clean, 1))
    assert jgem.score(model, events).total == pytest.approx(jgem.score(model, clean).total)
    assert jgem.surprises(model, events)[0].end <= 400
    rates = jgem.intensity(model, clean, times[:9])
    np.testing.assert_allclose(jgem.intensity(model, events, times[:9]), rates)


def test_each_interval_is_a_trial_of_counts():
    events = jgem.from_lists({"A": [1, 2, 4, 6, 7]}, observed=[(0, 3), (5, 9)])
    counts = jgem.bin_events(events, 2)
    assert counts.values.ravel().tolist() == [1, 1, 1, 1]
    assert (counts.exposure.tolist(), counts.fresh.tolist()) == ([1, 0.5, 1, 1], [1, 0, 1, 0])
    with pytest.raises(jgem.InputError, match="gaps only outside jit"):
        jax.jit(MODELS["par"].log_likelihoods)(events.relabelled(LABELS))
    with pytest.raises(jgem.InputError, match="cannot use covariates"):
        par.learn(jgem.with_covariates(events, {"time": [0], "x": [1]}))


@pytest.mark.parametrize("links", [None, [(0, 1)]])
def test_the_halves_of_stability_share_out_the_observed_time(links):
    sequences = np.arange(len(stream("tgem"))) % 3
    events, halves = rebuilt("tgem", sequences=sequences, observed=OBSERVED), []
    events = events if links is None else jgem.with_topology(events, links)

    def learn(half):
        halves.append(half)
        return jgem.Fit(MODELS["tgem"], 0.0, 0)

    assert jgem.stability(events, learn, resamples=2).shares["A", "B"] == 1
    assert [half.extras for half in halves] == [events.extras] * 2
    assert [half.duration for half in halves] == pytest.approx([events.duration / 2] * 2)
    scored = np.concatenate([half.times[half.scored] for half in halves])
    np.testing.assert_allclose(np.sort(scored), np.sort(events.times[events.scored]))
