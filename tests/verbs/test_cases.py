"""Cases that open and end, sequences that draw a level, and simulations that run away."""

import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import jgem
from jgem._cli import main
from jgem._context.cases import Cases
from tests.loglinear.logs import with_context
from tests.verbs.models import ALARM, MODELS, Z, chain, poisson

pytestmark = pytest.mark.slow

RATES = np.array([0.5, 1.5, 2.0])
ENDINGS = np.repeat([[0.0], [0.25], [1.0]], 4, axis=1)  # A never ends a case, and C always does


def log_of(traces, **options):
    rows = [
        (at, label, case) for case, trace in enumerate(traces) for at, label in enumerate(trace)
    ]
    return jgem.from_arrays(*map(list, zip(*rows, strict=True)), **options)


def ending(model, endings=ENDINGS, **context):
    """The model, with cases that open with A or B."""
    model = jgem.with_cases(model, log_of(["ABC", "AC"] * 10))
    cases = Cases(np.array([0.8, 0.2, 0]), endings, np.float64(50), 20)
    return with_context(model, dataclasses.replace(model.context, cases=cases, **context))


def assert_share(found, truth, count):
    assert (np.abs(found - truth) <= Z * np.sqrt(truth * (1 - truth) / count) + 1e-12).all()


def test_the_chance_of_ending_reads_the_last_two_labels_and_is_saved(tmp_path):
    model = jgem.with_cases(chain(), log_of(["ACB", "ABC", "BABC"] * 40))
    jgem.save(model, tmp_path / "model.jgem")
    cases = jgem.load(tmp_path / "model.jgem").context.cases
    a, b, c = range(3)
    assert cases.openings == pytest.approx([2 / 3, 1 / 3, 0])
    assert cases.endings[[b, c, b, c], [c, b, a, a]] == pytest.approx([1, 1, 0, 0], abs=0.01)
    assert (cases.longest, cases.largest) == (3, 4)


def test_sequences_whose_labels_do_not_tell_their_end_are_no_cases():
    devices = log_of(np.random.default_rng(0).choice(list("ABC"), (200, 8)).tolist())
    for events in (devices, log_of(["ABC"] * 30, end=9), log_of(["ABC"] * 5)):
        with pytest.raises(jgem.InputError, match="not finished cases"):
            jgem.with_cases(chain(), events)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.text("AB", min_size=1, max_size=4), min_size=1, max_size=5))
def test_each_sequence_reads_its_own_cell_of_the_table(traces):
    table = np.arange(12.0).reshape(3, 4)
    found = Cases(np.ones(3), table, 1.0).ends_with(log_of(traces).relabelled("ABC"))
    cells = [["ABC-".index(label) for label in f"-{trace}"[:-3:-1]] for trace in traces]
    assert found.tolist() == [table[last, before] for last, before in cells]


def test_simulated_cases_open_and_end_as_the_model_says():
    count = 750
    events = jgem.simulate(0, ending(poisson(*RATES)), 50, sequences=count)
    lasts = np.searchsorted(events.ticks, events.ends, "right") - 1
    firsts = np.append(0, lasts[:-1] + 1)
    assert (events.ticks[lasts] == events.ends).all()
    assert np.flatnonzero(~events.scored).tolist() == firsts.tolist()
    assert_share((events.codes[firsts] == 0).mean(), 0.8, count)
    seen, ended = (np.bincount(codes, minlength=3) for codes in (events.codes, events.codes[lasts]))
    assert_share(ended / seen, ENDINGS[:, 0], seen)
    lengths = (events.ends - events.starts) * events.tick
    scale = 1 / (RATES @ ENDINGS[:, 0])
    assert stats.kstest(lengths[lengths > 0], "expon", (0, scale)).pvalue > ALARM


def test_many_trials_are_the_same_as_one_log_or_apart():
    model = poisson(0.1, 0.1, 0.1)
    events, apart = jgem.simulate(3, model, 5, sequences=40), jgem.simulate_many(3, model, 5, 40)
    assert np.bincount(events.sequence_codes, minlength=40).tolist() == list(map(len, apart))
    assert events.codes.tolist() == [code for one in apart for code in one.codes]
    assert events.times == pytest.approx(np.concatenate([one.times for one in apart]), abs=1e-5)
    assert events.duration == pytest.approx(200)
    with pytest.raises(jgem.InputError, match="without max_events="):
        jgem.simulate(0, model, 5, 100, sequences=2)


def test_forecasts_of_cases_match_closed_forms():
    """A silence of 0.5 has the chance exp(-2) in an open case."""
    draws, events = 1000, log_of(["A", "AB", "AC", "B"], end=[0, 1, 1, 0.5])
    found = jgem.forecast_cases(0, ending(poisson(*RATES)), events, draws=draws)
    over = np.array([0, 0.25, 1, 0.25 / (0.25 + 0.75 * np.exp(-2))])
    assert found.ending == pytest.approx(over, abs=1e-5)
    assert_share(found.first, np.outer(1 - over, RATES / 4), draws)
    assert found.next_labels == ["C", "C", None, None]
    pace = RATES @ ENDINGS[:, 0]
    assert stats.kstest(found.remainders[:, 0] * pace, "expon").pvalue > ALARM
    assert stats.kstest(found.waits[:, 0] * 4, "expon").pvalue > ALARM
    assert found.remaining[2:].tolist() == [0, 0]
    assert not found.remainders[:, 2].any()
    short = jgem.forecast_cases(0, ending(poisson(*RATES)), events, 0.5, still_open=True)
    assert_share(short.unfinished, np.exp(-pace / 2), 200)
    assert "do not end within 0.5" in repr(short)


def test_both_simulators_continue_a_case_alike():
    """Here the history and every new event act on the rates."""
    model, history = ending(chain()), log_of(["CA"])
    found = jgem.forecast_cases(0, model, history, draws=1000)
    stepped = jgem.simulate(0, model, 50, history=history, sequences=750)
    lengths = (stepped.ends - stepped.starts) * stepped.tick
    assert stats.ks_2samp(found.remainders[:, 0], lengths).pvalue > ALARM


def test_a_known_case_keeps_its_level_and_a_new_one_draws_one():
    levels = np.log([[1, 1000]] * 3)
    model = ending(poisson(*RATES), levels=levels, sequences=("slow", "quick"))
    events = jgem.from_arrays([0, 0, 0], ["A"] * 3, ["new", "quick", "slow"], end=[0, 0, 1])
    found = jgem.forecast_cases(0, model, events, draws=1000)
    slow, quick = stats.expon.cdf(0.005 * np.array([4, 4000]))
    assert_share(
        (found.waits < 0.005).mean(axis=0), np.array([(slow + quick) / 2, quick, slow]), 1000
    )


def test_cases_that_run_away_are_stopped_and_counted():
    model = ending(poisson(100, 0, 0))
    model = with_context(
        model,
        dataclasses.replace(
            model.context, cases=dataclasses.replace(model.context.cases, largest=2)
        ),
    )
    found = jgem.forecast_cases(0, model, log_of(["BA"]), draws=40)
    assert (*found.runaway, *found.remaining) == pytest.approx((1, 50))
    assert "100% ran away" in repr(found)


def test_a_learned_model_that_keeps_to_its_ceiling_has_run_away():
    graph = jgem.loglinear.structure({"A": {"A": [1]}})

    def simulated(weight):
        model = jgem.loglinear.model(graph, {"A": 1}, {"A": {"A": [weight]}})
        capped = dataclasses.replace(model, ceilings=np.log([1.5]), sizes=np.ones(1))
        return jgem.simulate(0, capped, 5000)

    assert len(simulated(0.2)) > 5000
    with pytest.raises(jgem.FitError, match="ran away"):
        simulated(3)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (chain, {}, "does not know how cases end"),
        (lambda: MODELS["par"], {}, "only a loglinear or a tgem model"),
        (lambda: ending(chain()), {"draws": 10**6}, "forecast fewer cases"),
        (lambda: ending(chain()), {"duration": 1e-30}, "does not suit"),
    ],
)
def test_refusals_name_their_cause(model, options, message):
    with pytest.raises(jgem.InputError, match=message):
        jgem.forecast_cases(0, model(), log_of(["AB"] * 11), **options)


def test_the_command_forecasts_cases_or_one_sequence(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    jgem.save(ending(chain()), "model.jgem")
    jgem.write_events(log_of(["CA", "AC"]), "log.csv")

    def run(options, status=0):
        assert main(f"forecast model.jgem log.csv --draws 50 {options}".split()) == status
        return capsys.readouterr()

    assert json.loads(run("--cases --json").out)["ending"] == [0, 1]
    assert json.loads(run("--still-open --json").out)["ending"] == [0, 0]
    assert json.loads(run("--duration 5 --in 1 --json").out)["expected"] == [0, 0, 0]
    assert "(end)" in run("--cases").out
    assert "give the horizon as --duration" in run("", status=1).err
