"""The exact simulator for rates that depend on counts of events in look-back windows.

Between two changes of any count the rates are constant, so the next event is found by spending
an exponential amount of hazard across the changes (Gillespie's method). Each window end keeps a
cursor on the next event of its parent that will cross it; events of a label are linked in order.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from jgem._errors import InputError
from jgem._events.events import Events, Label, never, split_origins
from jgem._host import bucket, is_traced, pad, traceable
from jgem._pytree import Array
from jgem._status import Status
from jgem._windows.loop import run_while
from jgem._windows.windows import UNUSED, Windows

# Ticks are fine enough if rounding moves a window's width by under a thousandth, and if few events
# share a tick with the one before, whose effect they miss.
_LEAST_WIDTH = 1024
_EVENTS_PER_TIE = 256
_CHANCE_TIES = 4
_DRAWS_PER_KEY = 256


class Moment(NamedTuple):
    """What a rule may know besides the counts. Ticks count from the start of the simulation.

    Attributes:
        now: The tick after which the rates apply.
        last_ticks: Each label's latest event at or before `now`, or `-never(dtype)`.
        timeline: The simulation's clock, as events that hold none.
    """

    now: Int[Array, ""]
    last_ticks: Int[Array, "label"]
    timeline: Events


# Maps unclipped counts [label, window] to rates [label], and to the tick up to which they hold if
# no count changes and no event occurs (None: for ever). A pytree, such as jax.tree_util.Partial.
Rule: TypeAlias = Callable[[Array, Moment], tuple[Array, Array | None]]


class _Past(NamedTuple):
    """The history that still matters, oldest first. Padding has the code `len(labels)`."""

    ages: Float[Array, "event"]
    codes: Int[Array, "event"]
    origin_parts: Float[Array, "part 1"]


class _Setting(NamedTuple):
    parents: Int[Array, "label window"]
    lags: Int[Array, "end label window"]  # in ticks
    rule: Rule
    timeline: Events
    draws: Float[Array, "event 2"]


class _State(NamedTuple):
    now: Int[Array, ""]
    hazard: Float[Array, ""]  # from `now` to the next event
    size: Int[Array, ""]  # new events so far
    status: Int[Array, ""]
    counts: Int[Array, "label window"]
    cursors: Int[Array, "end label window"]  # the next event to cross each window end
    due: Int[Array, "end label window"]  # when it will
    newest: Int[Array, "label"]  # each label's latest event
    newest_ticks: Int[Array, "label"]
    last_ticks: Int[Array, "label"]  # likewise, of events at or before `now`
    ticks: Int[Array, "slot"]  # history, new events, and a last slot that stands for no event
    codes: Int[Array, "slot"]
    following: Int[Array, "slot"]  # the next event of the same label


@traceable
def simulate_windows(
    key: Array,
    windows: Windows,
    labels: Sequence[Label],
    rule: Rule,
    duration: float,
    max_events: int,
    history: Events | None = None,
    *,
    dated: bool = False,
) -> Events:
    """Draw one sequence, padded to `max_events`, as `Model.simulate` describes.

    A window whose parent is `len(labels)` counts events of any label.
    A larger `max_events` continues the same sequence. One that is cut short ends where it stopped.
    """
    past = _recall(history, windows, len(labels))
    run = functools.partial(_run, key, windows, rule, duration, past, len(labels), max_events)
    if is_traced(key, windows, rule, duration, past):
        events = run(jax.dtypes.canonicalize_dtype(np.int64))
    else:  # narrow ticks where they serve, so that the events can enter a 32-bit jit
        events = run(np.dtype(np.int32))
        if np.asarray(events.status) == Status.STALLED:
            events = run(np.dtype(np.int64))
    return dataclasses.replace(events, labels=tuple(labels), dated=dated)


def _recall(history: Events | None, windows: Windows, n_labels: int) -> _Past:
    if history is None:
        return _Past(np.zeros(0), np.zeros(0, np.int32), np.zeros((3, 1), np.float32))
    if history.checked().ends.size != 1:
        raise InputError("the history must be a single sequence")
    ages = (history.ends[0] - history.ticks) * history.tick
    if is_traced(history):
        whole, *parts = history.origin_parts
        rest = history.duration + parts[0] + parts[1]
        coarse = rest.astype(np.float32)
        fine = (rest - coarse).astype(np.float32)
        return _Past(ages, history.codes, jnp.stack([whole, coarse, fine]))
    ages, codes = np.asarray(ages), np.asarray(history.codes)
    kept = codes < n_labels
    if not is_traced(windows):
        newest = np.full(n_labels + 1, np.inf)
        np.minimum.at(newest, codes, ages)
        kept &= (ages <= 2 * np.max(windows.hi, initial=0)) | (ages == newest[codes])
    size = bucket(int(kept.sum()), 64)
    origin = split_origins(history.origins + np.asarray(history.duration))
    return _Past(pad(ages[kept], size, 0), pad(codes[kept], size, n_labels), origin)


@functools.partial(jax.jit, static_argnums=(5, 6, 7))
def _run(
    key: Array,
    windows: Windows,
    rule: Rule,
    duration: Float[Array, ""],
    past: _Past,
    n_labels: int,
    max_events: int,
    dtype: np.dtype,
) -> Events:
    reach = jnp.max(windows.hi, initial=0) if past.codes.size else 0
    timeline = _timeline(duration, reach, past.origin_parts, dtype)
    lags = timeline.to_ticks(jnp.stack([windows.lo, windows.hi]))
    draws = _draws(key, max_events)
    state = _start(windows.parents, lags, past, timeline, max_events, draws[0, 0])
    setting = _Setting(windows.parents, lags, rule, timeline, draws)
    state = run_while(_running, functools.partial(_step, past.codes.size), setting, state)

    new = slice(past.codes.size, past.codes.size + max_events)
    ticks, codes, end = state.ticks[new], state.codes[new], timeline.ends[0]
    tied = (ticks[1:] == ticks[:-1]) & (codes[1:] < n_labels)
    rounded = (lags * timeline.tick != jnp.stack([windows.lo, windows.hi])).any(axis=0)
    narrow = rounded & (lags[1] - lags[0] < _LEAST_WIDTH) & (lags[0] < end)
    coarse = tied.sum() > _CHANCE_TIES + state.size // _EVENTS_PER_TIE
    # Events too dense even for 64-bit ticks can only come from rates that ran away.
    status = jnp.where(coarse, Status.RUNAWAY if timeline.wide else Status.STALLED, state.status)
    status = jnp.where(narrow.any() | (end < _LEAST_WIDTH), Status.STALLED, status)
    status = jnp.where((duration > 0) & jnp.isfinite(duration), status, Status.BAD_VALUES)
    return dataclasses.replace(
        timeline,
        ticks=ticks,
        codes=_sort_ties(codes, tied & ~coarse),
        ends=jnp.maximum(jnp.maximum(state.now, state.newest_ticks.max()), 1)[None],
        status=status.astype(np.int32),
    )


def _timeline(duration: Array, reach: Array, origin_parts: Array, dtype: np.dtype) -> Events:
    """The finest power-of-two tick that spans the duration, and the history within reach."""
    wide = dtype == np.int64
    span = jnp.maximum(duration, reach).astype(float) * (1 + 2**-20)
    tick = jnp.ldexp(1.0, jnp.frexp(span)[1] - (48 if wide else 30)).astype(float)
    return Events(
        ticks=jnp.zeros(0, dtype),
        codes=jnp.zeros(0, np.int32),
        starts=jnp.zeros(1, dtype),
        ends=jnp.floor(duration / tick).astype(dtype)[None],
        origin_parts=origin_parts,
        tick=tick,
        step=jnp.zeros((), dtype),
        status=jnp.zeros((), np.int32),
        labels=(),
        wide=wide,
    )


def _draws(key: Array, max_events: int) -> Float[Array, "event 2"]:
    """Each event's exponential hazard and its uniform choice of label, whatever the capacity."""
    blocks = jnp.arange(max_events // _DRAWS_PER_KEY + 2, dtype=np.uint32)
    bits = jax.vmap(
        lambda block: jax.random.bits(
            jax.random.fold_in(key, block), (_DRAWS_PER_KEY, 2), np.uint32
        )
    )(blocks)
    uniform = ((bits.astype(float) + 0.5) * 2.0**-32).reshape(-1, 2)
    return jnp.stack([-jnp.log(uniform[:, 0]), uniform[:, 1]], axis=1)


def _start(
    parents: Array, lags: Array, past: _Past, timeline: Events, max_events: int, hazard: Array
) -> _State:
    """The state at tick 0, with the history in the first slots."""
    n_labels, n_past, dtype = parents.shape[0], past.codes.size, lags.dtype
    none = n_past + max_events + 1
    # Padding becomes events so old that they have left every window.
    ticks = jnp.where(past.codes < n_labels, -timeline.to_ticks(past.ages), -never(dtype))
    ticks, codes = lax.sort((ticks, past.codes))
    slots = jnp.arange(n_past, dtype=np.int32)
    grouped_codes, grouped = lax.sort((codes, slots))
    successors = jnp.where(jnp.diff(grouped_codes, append=-1) == 0, jnp.roll(grouped, -1), none)
    newest = jnp.full(n_labels, -1, np.int32).at[codes].max(slots, mode="drop")
    ticks = pad(ticks, none + 1, never(dtype))

    # Each parent's events are one stretch of this list; those of "any label" are the last stretch.
    members = jnp.concatenate([grouped, slots, np.array([none], np.int32)])
    bounds = jnp.searchsorted(grouped_codes, np.arange(n_labels + 1)).astype(np.int32)
    first = jnp.where(parents == n_labels, n_past, bounds[parents]) + jnp.zeros(
        lags.shape, np.int32
    )
    stop = jnp.where(parents == n_labels, 2 * n_past, bounds[(parents + 1) % (n_labels + 1)])
    stop = jnp.where(parents == UNUSED, first, stop)

    def bisect(_: int, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bounds
        middle = (low + high) // 2
        crossed = (low < high) & (ticks[members[middle]] + lags <= 0)
        return jnp.where(crossed, middle + 1, low), jnp.where(crossed, high, middle)

    uncrossed, _ = lax.fori_loop(0, n_past.bit_length(), bisect, (first, stop))
    cursors = jnp.where(uncrossed < stop, members[uncrossed], none)
    newest_ticks = jnp.where(newest < 0, -never(dtype), ticks[newest])
    return _State(
        now=jnp.zeros((), dtype),
        hazard=hazard,
        size=jnp.zeros((), np.int32),
        status=jnp.zeros((), np.int32),
        counts=uncrossed[0] - uncrossed[1],
        cursors=cursors,
        due=ticks[cursors] + lags,
        newest=jnp.where(newest < 0, none, newest),
        newest_ticks=newest_ticks,
        last_ticks=newest_ticks,
        ticks=ticks,
        codes=pad(codes, none + 1, n_labels),
        following=jnp.full(none + 1, none, np.int32).at[grouped].set(successors),
    )


def _running(setting: _Setting, state: _State) -> Bool[Array, ""]:
    return (state.now < setting.timeline.ends[0]) & (state.status == Status.OK)


def _step(n_past: int, setting: _Setting, state: _State) -> _State:
    """Move to the next event or change of rates. A finished state stays as it is."""
    parents, lags, rule, timeline, draws = setting
    n_labels, dtype = parents.shape[0], lags.dtype
    end, none = timeline.ends[0], state.ticks.size - 1
    max_events = none - n_past - 1

    rates, until = rule(state.counts, Moment(state.now, state.last_ticks, timeline))
    rates = rates.astype(float)
    total = rates.sum() * timeline.tick
    stop = jnp.minimum(state.due.min(initial=never(dtype)), end)
    if until is not None:
        stop = jnp.minimum(stop, jnp.maximum(until, state.now + 1).astype(dtype))
    wait = jnp.where(total > 0, state.hazard / total, jnp.inf)  # in ticks
    whole = jnp.clip(jnp.ceil(wait), 1, never(dtype))
    tick = state.now + whole.astype(dtype)
    status = jnp.where((tick <= stop) & (state.size == max_events), Status.MAX_EVENTS, 0)
    status = jnp.where(jnp.isinf(total), Status.RUNAWAY, status)
    status = jnp.where((rates >= 0).all(), status, Status.BAD_VALUES)
    status = jnp.where(_running(setting, state), status, state.status).astype(np.int32)
    fires = (tick <= stop) & (status == Status.OK)

    # The next event may fall in the same tick. It must then see the same rates, so time waits.
    hazard = (wait - (whole - 1)) * total + draws[state.size + 1, 0]
    tied = hazard <= total
    hazard = jnp.where(tied, hazard, hazard - total)
    hazard = jnp.where(fires, hazard, state.hazard - total * (stop - state.now))
    now = jnp.where(fires, tick - tied, jnp.where(status == Status.OK, stop, state.now))

    label = _choose(rates, draws[state.size, 1])
    slot = n_past + state.size
    ticks = _put(state.ticks, slot, jnp.where(fires, tick, never(dtype)))
    codes = _put(state.codes, slot, jnp.where(fires, label, n_labels))
    following = _put(state.following, jnp.where(fires, state.newest[label], none), slot)
    own = fires & (jnp.arange(n_labels) == label)
    newest_ticks = jnp.where(own, tick, state.newest_ticks)
    woken = fires & (state.due >= never(dtype)) & ((parents == label) | (parents == n_labels))
    cursors = jnp.where(woken, slot, state.cursors)
    due = jnp.where(woken, tick + lags, state.due)

    # One event crosses all the window ends that it is due at; any other takes the next step.
    event = cursors.min(where=due <= now, initial=none)
    crosses = (due <= now) & (cursors == event)
    after, kin = jnp.minimum(event + 1, none), following[event]
    anyone = parents == n_labels
    return _State(
        now=now,
        hazard=hazard,
        size=state.size + fires,
        status=status,
        counts=state.counts + crosses[0] - crosses[1],
        cursors=jnp.where(crosses, jnp.where(anyone, after, kin), cursors),
        due=jnp.where(crosses, jnp.where(anyone, ticks[after], ticks[kin]) + lags, due),
        newest=jnp.where(own, slot, state.newest),
        newest_ticks=newest_ticks,
        last_ticks=jnp.where(newest_ticks <= now, newest_ticks, state.last_ticks),
        ticks=ticks,
        codes=codes,
        following=following,
    )


def _put(array: Array, index: Array, value: Array) -> Array:
    return lax.dynamic_update_index_in_dim(array, value.astype(array.dtype), index, 0)


def _choose(weights: Float[Array, "label"], uniform: Float[Array, ""]) -> Int[Array, ""]:
    """Draw an index by weight: a row of a square, then a column. XLA's cumsum is far slower."""

    def among(weights: Array, target: Array) -> tuple[Array, Array]:
        places = jnp.arange(weights.size, dtype=np.int32)
        before = jnp.where(places < places[:, None], weights, 0).sum(axis=1)
        index = places.max(where=(before <= target) & (weights > 0), initial=0)
        return index, target - before[index]

    side = math.isqrt(weights.size - 1) + 1
    square = pad(weights, side * side, 0).reshape(side, side)
    row, rest = among(square.sum(axis=1), uniform * weights.sum())
    return row * side + among(square[row], rest)[0]


def _sort_ties(codes: Int[Array, "event"], tied: Bool[Array, "pair"]) -> Int[Array, "event"]:
    """Order simultaneous events by code. Ties are few, so swapping neighbours beats a sort."""

    def disordered(codes: Array) -> Array:
        return tied & (codes[:-1] > codes[1:])

    def swap(codes: Array) -> Array:
        pairs = jnp.pad(disordered(codes), 1)
        pairs &= ~jnp.roll(pairs, 1)  # no event takes part in two swaps
        return jnp.where(
            pairs[1:], jnp.roll(codes, -1), jnp.where(pairs[:-1], jnp.roll(codes, 1), codes)
        )

    return lax.while_loop(lambda codes: disordered(codes).any(), swap, codes)
