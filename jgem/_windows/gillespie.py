"""The steps of the simulator.

Rates are constant between two changes of any count, so the next event is found by spending an
exponential amount of hazard across the changes (Gillespie's method). Each window end keeps a
cursor on the next event that will cross it, and the events of a label are linked in order.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from jgem._events.events import Events, never
from jgem._host import bucket, pad
from jgem._pytree import Array
from jgem._status import Status
from jgem._windows.loop import Repeat
from jgem._windows.windows import UNUSED

# Loops over the ends fill whole vectors, and shorter loops than this would not be vectorised.
_LANES, _SHORTEST = 16, 32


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


class Setting(NamedTuple):
    """What stays fixed. The `end` axis lists all windows' near ends, their far ends, and spares."""

    windows: Int[Array, "label window"]  # their parents
    parents: Int[Array, "end"]
    lags: Int[Array, "end"]  # in ticks
    rule: Rule
    timeline: Events
    key: Array


class Present(NamedTuple):
    """The rates on `(now, stop]`, and how far the events have moved through the windows."""

    now: Int[Array, ""]
    stop: Int[Array, ""]
    hazard: Float[Array, ""]  # from `now` to the next event
    total: Float[Array, ""]  # the hazard of one tick
    rates: Float[Array, "label"]
    crossed: Int[Array, "end"]  # the events that have crossed each end
    cursors: Int[Array, "end"]  # the slot of the next to cross it
    due: Int[Array, "end"]  # when that will be


class State(NamedTuple):
    """The slots hold the history, the new events, a spare, and a last that stands for no event."""

    present: Present
    size: Int[Array, ""]  # the new events so far
    slot: Int[Array, ""]  # the next to fill
    status: Int[Array, ""]
    newest: Int[Array, "label"]  # the slot of each label's latest event
    ticks: Int[Array, "slot"]
    codes: Int[Array, "slot"]
    following: Int[Array, "slot"]  # the slot of the next event of the same label


def along_ends(values: Int[Array, "2 label window"], fill: int) -> Int[Array, "end"]:
    """Lay out values for the near and far ends of the windows along the `end` axis."""
    return pad(values.ravel(), max(-(-values.size // _LANES) * _LANES, _SHORTEST), fill)


def start(setting: Setting, ticks: Array, codes: Array, max_events: int) -> State:
    """The state at tick 0, after a history with these ticks, none of them positive, and codes."""
    parents, lags = setting.parents, setting.lags
    n_labels, n_past, dtype = setting.windows.shape[0], codes.size, lags.dtype
    none = n_past + max_events + 1
    ticks, codes = lax.sort((ticks, codes))
    ticks = pad(ticks, none + 1, never(dtype))
    slots = jnp.arange(n_past, dtype=np.int32)
    grouped_codes, grouped = lax.sort((codes, slots))
    successors = jnp.where(jnp.diff(grouped_codes, append=-1) == 0, jnp.roll(grouped, -1), none)
    newest = jnp.full(n_labels, -1, np.int32).at[codes].max(slots, mode="drop")

    # Each parent's events are one stretch of this list; those of "any label" are the last stretch.
    members = jnp.concatenate([grouped, slots, np.array([none], np.int32)])
    bounds = jnp.searchsorted(grouped_codes, np.arange(n_labels + 1)).astype(np.int32)
    first = jnp.where(parents == n_labels, n_past, bounds[parents])
    stop = jnp.where(parents == n_labels, 2 * n_past, bounds[(parents + 1) % (n_labels + 1)])
    stop = jnp.where(parents == UNUSED, first, stop)

    def bisect(_: int, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bounds
        middle = (low + high) // 2
        crossed = (low < high) & (ticks[members[middle]] + lags <= 0)
        return jnp.where(crossed, middle + 1, low), jnp.where(crossed, high, middle)

    crossed, _ = lax.fori_loop(0, n_past.bit_length(), bisect, (first, stop))
    cursors = jnp.where(crossed < stop, members[crossed], none)
    zero, rates = jnp.zeros((), dtype), jnp.zeros(n_labels, float)
    due = ticks[cursors] + lags
    return State(
        present=Present(
            zero, zero, _draw(setting.key, 0)[1], rates[0], rates, crossed, cursors, due
        ),
        size=jnp.zeros((), np.int32),
        slot=jnp.array(n_past, np.int32),
        status=jnp.zeros((), np.int32),
        newest=jnp.where(newest < 0, none, newest),
        ticks=ticks,
        codes=pad(codes, none + 1, n_labels),
        following=jnp.full(none + 1, none, np.int32).at[grouped].set(successors),
    )


def running(setting: Setting, state: State) -> Bool[Array, ""]:
    """Whether there is more to simulate."""
    return (state.present.now < setting.timeline.ends[0]) & (state.status == Status.OK)


def step(setting: Setting, state: State, repeat: Repeat) -> State:
    """Move on to the next event and record it. A finished state stays as it is."""

    def nothing_before_stop(present: Present) -> Array:
        return _outlasts_rates(present) & running(setting, state._replace(present=present))

    present = repeat(nothing_before_stop, lambda at: _advance(setting, state, at), state.present)
    return _record(setting, state._replace(present=present))


def _outlasts_rates(present: Present) -> Bool[Array, ""]:
    return present.hazard >= present.total * (present.stop - present.now)


def _advance(setting: Setting, state: State, present: Present) -> Present:
    """Go to `stop`, and let one event cross all the ends at which it is due. Others follow."""
    timeline, now, none = setting.timeline, present.stop, state.ticks.size - 1
    event = _least(jnp.where(present.due <= now, present.cursors, none))
    crosses = (present.due <= now) & (present.cursors == event)
    any_label = setting.parents == setting.windows.shape[0]
    after, kin = jnp.minimum(event + 1, none), _get(state.following, event)
    next_ticks = jnp.where(any_label, _get(state.ticks, after), _get(state.ticks, kin))
    due = jnp.where(crosses, next_ticks + setting.lags, present.due)
    crossed = present.crossed + crosses

    near, far = crossed[: 2 * setting.windows.size].reshape(2, *setting.windows.shape)
    last_ticks = jnp.where(state.newest == none, -never(now.dtype), state.ticks[state.newest])
    rates, until = setting.rule(near - far, Moment(now, last_ticks, timeline))
    rates = jnp.where(rates >= 0, rates, jnp.nan).astype(float)
    stop = jnp.minimum(_least(due), timeline.ends[0])
    if until is not None:
        stop = jnp.minimum(stop, jnp.maximum(until, now + 1).astype(now.dtype))
    return Present(
        now=now,
        stop=stop,
        hazard=present.hazard - present.total * (now - present.now),
        total=_partial_sums(rates)[0][0] * timeline.tick,
        rates=rates,
        crossed=crossed,
        cursors=jnp.where(crosses, jnp.where(any_label, after, kin), present.cursors),
        due=due,
    )


def _record(setting: Setting, state: State) -> State:
    """Record the next event if it comes before `stop`, or the reason why that cannot be done."""
    present, slot, none = state.present, state.slot, state.ticks.size - 1
    n_labels, dtype = state.newest.size, state.ticks.dtype
    arrived = running(setting, state) & ~_outlasts_rates(present)
    status = jnp.where(slot == none - 1, Status.MAX_EVENTS, Status.OK)
    status = jnp.where(jnp.isinf(present.total), Status.RUNAWAY, status)
    status = jnp.where(jnp.isnan(present.total), Status.BAD_VALUES, status)
    fires = arrived & (status == Status.OK)

    # Time stops just before the event's tick, in which further events see the same rates.
    whole = jnp.minimum(
        (present.hazard / present.total).astype(dtype), present.stop - present.now - 1
    )
    tick = present.now + whole + 1
    choice, exponential = _draw(setting.key, state.size + 1)
    hazard = jnp.clip(present.hazard - whole * present.total, 0, present.total)
    label = jnp.where(fires, _choose(present.rates, choice), n_labels)
    idle = fires & (present.due >= never(dtype))
    woken = idle & ((setting.parents == label) | (setting.parents == n_labels))
    return State(
        present=present._replace(
            now=jnp.where(fires, tick - 1, present.now),
            stop=jnp.where(fires, tick, present.stop),
            hazard=jnp.where(fires, hazard + exponential, present.hazard),
            cursors=jnp.where(woken, slot, present.cursors),
            due=jnp.where(woken, tick + setting.lags, present.due),
        ),
        size=state.size + fires,
        slot=slot + fires,
        status=jnp.where(arrived, status, state.status).astype(np.int32),
        newest=jnp.where(jnp.arange(n_labels, dtype=np.int32) == label, slot, state.newest),
        ticks=_put(state.ticks, slot, jnp.where(fires, tick, never(dtype))),
        codes=_put(state.codes, slot, label),
        following=_put(state.following, jnp.where(fires, _get(state.newest, label), none), slot),
    )


def _draw(key: Array, number: Array | int) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """A uniform and an exponential, from the two words of one hash: alike in either precision."""
    uniform = (jax.random.key_data(jax.random.fold_in(key, number)).astype(float) + 0.5) * 2.0**-32
    return uniform[0], -jnp.log(uniform[1])


def _partial_sums(rates: Float[Array, "label"]) -> list[Array]:
    """A binary tree, from the total down: entry `i` of `n` sums entries `i` and `i + n` below it."""
    levels = [pad(rates, bucket(rates.size), 0)]
    while levels[0].size > 1:
        left, right = jnp.split(levels[0], 2)
        levels.insert(0, left + right)
    return levels


def _choose(rates: Float[Array, "label"], uniform: Float[Array, ""]) -> Int[Array, ""]:
    """Draw a label by its rate. Rounding cannot pick one whose rate is zero."""
    (total,), *levels = _partial_sums(rates)
    target, index = uniform * total, jnp.zeros((), np.int32)
    for level in levels:
        left, right = _get(level, index), _get(level, index + level.size // 2)
        goes_right = (target >= left) & (right > 0)
        target -= jnp.where(goes_right, left, 0)
        index += jnp.where(goes_right, np.int32(level.size // 2), 0)
    return index


def _least(values: Int[Array, "end"]) -> Int[Array, ""]:
    """`values.min()`. On a CPU, XLA vectorises only this roundabout form of it."""
    top = np.array(np.iinfo(values.dtype).max, values.dtype)
    low, high = lax.reduce(
        (values, -values), (top, -top), lambda a, b: (lax.min(a[0], b[0]), lax.max(a[1], b[1])), [0]
    )
    return jnp.minimum(low, -high)


def _get(array: Array, index: Array) -> Array:
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def _put(array: Array, index: Array, value: Array) -> Array:
    value = value.astype(array.dtype)
    return lax.dynamic_update_index_in_dim(array, value, index, 0, allow_negative_indices=False)
