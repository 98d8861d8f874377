"""The window simulator, against counts taken by brute force."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.tree_util import Partial
from scipy import stats

import jgem
from jgem._events.events import never
from jgem._events.split import with_window
from jgem._host import to_numpy
from jgem._status import Status
from jgem._windows.simulate import simulate_windows
from jgem._windows.windows import UNUSED, Windows

pytestmark = pytest.mark.slow

LABELS = ("A", "B", "C")
ANY = len(LABELS)
CAPACITY = 2**15
KEY = jax.random.key(0)
ALARM = 1e-4  # each test's chance of a false alarm


def from_table(table, counts, moment):
    """Two windows a label, each clipped at 2."""
    clipped = jnp.minimum(counts, 2)
    return table[jnp.arange(len(LABELS)), clipped[:, 0], clipped[:, 1]], None


def windows_of(*rows):
    parents, lo, hi = np.moveaxis(np.array(rows, float), -1, 0)
    return Windows(parents.astype(np.int32), lo, hi)


CYCLE = windows_of(
    [(0, 0, 0.7), (2, 0.3, 2)], [(0, 0, 1), (0, 1, 2)], [(ANY, 0.5, 1.1), (UNUSED, 0, 0)]
)
TABLE = np.random.default_rng(0).uniform(0.2, 2, (3, 3, 3))


def run(key=KEY, windows=CYCLE, table=TABLE, duration=5000.0, capacity=CAPACITY, history=None):
    rule = Partial(from_table, table)
    return simulate_windows(key, windows, LABELS, rule, duration, capacity, history)


def states_at(events, windows, label, ticks):
    digits = []
    for parent, lo, hi in zip(*(a[label] for a in jax.tree.leaves(windows)), strict=True):
        own = events.ticks[(events.codes == parent) | (parent == ANY)].astype(np.int64)
        lo, hi = int(lo / events.tick), int(hi / events.tick)
        digits.append(np.searchsorted(own, ticks - lo) - np.searchsorted(own, ticks - hi))
    return np.minimum(digits[0], 2) * 3 + np.minimum(digits[1], 2)


def assert_follows(events, windows, table):
    """Each state's count is about its rate times its duration, and nothing at a rate of zero."""
    lags = (np.append(windows.lo, windows.hi) / events.tick).astype(np.int64)
    cuts = np.unique(np.append(events.ticks[:, None] + lags, [0, events.ends[0]]))
    cuts = cuts[cuts <= events.ends[0]]
    for label in range(len(LABELS)):
        own = events.ticks[events.codes == label].astype(np.int64)
        seen = np.bincount(states_at(events, windows, label, own), minlength=9)
        spans = np.bincount(states_at(events, windows, label, cuts[1:]), np.diff(cuts), minlength=9)
        expected = table[label].ravel() * spans * events.tick
        assert not seen[expected == 0].any()
        tails = np.minimum(stats.poisson.cdf(seen, expected), stats.poisson.sf(seen - 1, expected))
        assert tails.min() > ALARM / (2 * 27 * 20)  # two tails, 27 states, at most 20 examples


window = st.tuples(st.integers(0, ANY), st.sampled_from([0, 0.3, 1]), st.sampled_from([0.4, 1]))


@settings(max_examples=20)
@given(st.lists(window, min_size=6, max_size=6), st.integers(0, 1000))
def test_every_state_fires_at_its_rate(slots, seed):
    windows = windows_of(*np.reshape([(p, lo, lo + width) for p, lo, width in slots], (3, 2, 3)))
    table = TABLE * (np.random.default_rng(seed).random(TABLE.shape) > 0.3)
    table[:, 0, 0] = 0.5
    events = run(jax.random.key(seed), windows, table)
    assert events.status == Status.OK
    assert_follows(events.trimmed(), windows, table)


def test_the_result_is_sorted_padded_and_narrow():
    events = run()
    size = len(events.trimmed())
    assert 0 < size < len(events) == CAPACITY
    assert events.ticks.dtype == np.int32
    assert (events.ticks[size:] == never(np.int32)).all()
    assert (events.codes[size:] == len(LABELS)).all()
    assert (np.diff(events.ticks) >= 0).all()
    assert (events.duration, events.step, np.frexp(events.tick)[0]) == (5000, 0, 0.5)


def test_simultaneous_events_do_not_see_each_other_and_are_sorted_by_code():
    # After a tick with an A, everything is silent for a while. Bursts fill the tick itself.
    windows = windows_of(*[[(0, 0, 2**10), (UNUSED, 0, 0)]] * 3)
    table = np.zeros_like(TABLE)
    table[:, 0, 0] = 1 / 1000
    events = run(windows=windows, table=table, duration=2.0**29 + 1, capacity=2**21)
    assert (events.status, events.tick) == (Status.OK, 1)
    events = events.trimmed()
    tied = np.diff(events.ticks) == 0
    assert (np.diff(events.codes)[tied] >= 0).all()
    expected = len(events) * 3 / 1000 / 2  # half of a tick's hazard lies after each event
    assert abs(tied.sum() - expected) < stats.norm.isf(ALARM / 2) * expected**0.5
    assert_follows(events, windows, table)


def test_zero_rates_give_no_events():
    events = run(table=0 * TABLE)
    assert (events.status, len(events.trimmed()), events.duration) == (Status.OK, 0, 5000)


@pytest.mark.parametrize(
    ("rate", "status"),
    [(np.nan, Status.BAD_VALUES), (-1, Status.BAD_VALUES), (np.inf, Status.RUNAWAY)],
)
def test_bad_rates_stop_it(rate, status):
    table = TABLE.copy()
    table[1, 1] = rate
    assert run(table=table).status == status


def members(batch):
    return [
        jax.tree.map(lambda leaf, i=i: leaf[i], to_numpy(batch)) for i in range(len(batch.status))
    ]


@jax.jit
def batch_of(windows, table, duration):
    keys = jax.random.split(KEY, 8)
    return jax.vmap(lambda key: run(key, windows, table, duration, 2000))(keys)


def test_a_batch_under_jit_follows_the_model():
    batch = members(batch_of(CYCLE, TABLE, 400.0))
    assert len({events.ticks[0] for events in batch}) == 8
    for events in batch:
        assert events.status == Status.OK
        assert_follows(events.trimmed(), CYCLE, TABLE)


def test_a_short_capacity_gives_the_start_of_the_same_sequence():
    short = members(batch_of(CYCLE, TABLE, 5000.0))[0]
    whole = run(jax.random.split(KEY, 8)[0])
    assert short.status == Status.MAX_EVENTS
    assert short.ends[0] >= short.ticks[-1]
    assert short.duration < 1000
    np.testing.assert_allclose(short.times[:20], whole.trimmed().times[:20], atol=1e-3)


@pytest.mark.parametrize("cause", ["window", "rate"])
def test_coarse_ticks_are_refused_under_jit_and_widened_on_the_host(cause):
    scale = 1e-7 if cause == "window" else 1
    windows = Windows(CYCLE.parents, CYCLE.lo * scale, CYCLE.hi * scale)
    table = TABLE
    if cause == "rate":  # each A sets off B for two millionths of a time unit
        windows = windows_of(*[[(0, 0, 2**-19), (UNUSED, 0, 0)]] * 3)
        table = np.full_like(TABLE, 0.5)
        table[1, 1:] = 1e6
    statuses = batch_of(windows, table, 400.0).status
    assert (statuses == (Status.OK if jax.config.jax_enable_x64 else Status.COARSE_TICKS)).all()
    events = run(windows=windows, table=table, duration=400.0)
    assert (events.status, events.wide, events.ticks.dtype) == (Status.OK, True, np.int64)
    assert_follows(events.trimmed(), windows, table)


@pytest.mark.parametrize("traced", [False, True])
def test_history_acts_on_the_rates(traced):
    # B fires only while exactly one A is 1 to 2 old, C only while two of anything are 3 to 4 old.
    history = jgem.from_lists({"A": [3, 108.5, 109.25], "B": [109], "C": [1]}, start=0, end=110)
    none = (UNUSED, 0, 0)
    windows = windows_of([none, none], [(0, 1, 2), none], [(ANY, 3, 4), none])
    table = np.zeros_like(TABLE)
    table[1, 1, 0] = table[2, 2, 0] = 2000

    def continued(history):
        return run(windows=windows, table=table, duration=3.0, history=history)

    events = to_numpy((jax.jit(continued) if traced else continued)(history)).trimmed()
    assert (events.origins[0], events.duration) == (110, 3)
    b, c = (events.times[events.codes == code] for code in (1, 2))
    gap = np.diff(b).argmax()
    ends = [b[0], b[gap], b[gap + 1], b[-1], c[0], c[-1]]
    np.testing.assert_allclose(ends, [110, 110.25, 110.5, 111.25, 112, 113], atol=0.01)


def in_turn(counts, moment):
    """During every other time unit, only the label after the latest one can fire."""
    unit = moment.timeline.to_ticks(jnp.ones(()))
    allowed = jnp.arange(3) == (moment.last_ticks.argmax() + 1) % 3
    return 5.0 * allowed * (moment.now // unit % 2), (moment.now // unit + 1) * unit


def test_a_rule_sees_the_clock_and_the_last_events():
    events = simulate_windows(KEY, CYCLE, LABELS, Partial(in_turn), 200.0, CAPACITY).trimmed()
    assert (np.ceil(events.times) % 2 == 0).all()
    assert (np.diff(events.codes) % 3 == 1).all()
    assert abs(len(events) - 500) < stats.norm.isf(ALARM / 2) * 500**0.5


@pytest.mark.parametrize("size", [2, 8])
def test_a_batch_gives_each_member_the_events_that_it_has_alone(size):
    keys = jax.random.split(KEY, size)
    found = jax.jit(jax.vmap(lambda key: run(key, duration=580.0, capacity=2001)))(keys)
    alone = jax.jit(lambda key: run(key, duration=580.0, capacity=2001))(keys[-1])
    np.testing.assert_array_equal(found.codes[-1, :50], alone.codes[:50])
    for events in members(found):
        assert_follows(events.trimmed(), CYCLE, TABLE)


@pytest.mark.parametrize(("decay", "clip"), [(0.6, 1.5), (0, None)])
def test_an_autoregression_with_lags_fires_at_the_rates_that_it_scores(decay, clip):
    weights = np.random.default_rng(0).uniform(-0.5, 0.1, (3, 3, 2))
    model = jgem.par.model(weights, 1.0, decay, clip, labels=LABELS)
    events = jgem.simulate(0, model, 6000.5)
    assert jgem.goodness_of_fit(model, events).p_value > ALARM
    counts = np.asarray(jgem.bin_events(events, 1).values)[:6000]
    means = jgem.intensity(model, events, np.arange(6000) + 0.5)
    for lag in (1, 2, 3):  # the residuals owe nothing to any parent at any lag
        past = counts[:-lag].astype(float)
        scores = past.T @ (counts - means)[lag:] / np.sqrt(past.T**2 @ means[lag:])
        assert np.abs(scores).max() < stats.norm.isf(ALARM / 54)

    history = with_window(events, ends=events.ends * 0 + round(1000 / events.tick))
    expected = 500 * jgem.intensity(model, history, 1000.5)[0]
    totals = jgem.forecast(0, model, history, 1, draws=500).counts.sum(axis=0)
    assert (np.abs(totals - expected) < stats.norm.isf(ALARM / 6) * expected**0.5).all()


def test_many_events_in_a_tick_are_sorted_by_code():
    # Nearly all bins are empty. One with an A is followed by a burst, of 20 events a tick.
    weights = [[0, -30, 0], [30, 0, 0], [30, 0, 0]]
    model = jgem.par.model(weights, [-12, np.log(2e4) - 30, np.log(2e4) - 30], 0, 1, labels=LABELS)
    events = jgem.simulate(0, model, 2.0**19 - 2, 2**20)
    assert (np.diff(events.ticks) == 0).mean() > 0.9
    assert (np.lexsort((events.codes, events.ticks)) == np.arange(len(events))).all()
    b, c = np.bincount(events.codes)[1:]
    assert abs(b - c) < stats.norm.isf(ALARM / 2) * (b + c) ** 0.5
