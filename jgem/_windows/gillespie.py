"""The steps of the window simulator.

Rates are constant between two changes of any count. To find those, each window end keeps a cursor
on the next event that will cross it, and the events of a label are linked in order.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from jgem._events.events import Events, never
from jgem._host import pad
from jgem._model import LAST_EVENTS
from jgem._pytree import Array
from jgem._status import Status
from jgem._windows.arrivals import Chances, Log, Spell, is_running, record
from jgem._windows.loop import Repeat, get, put
from jgem._windows.windows import UNUSED

ENDED = -1  # the status of a case that has had its last event, until the simulation returns
MOST_CAPPED = 512  # more events at their ceilings than below them, over any stretch


class Moment(NamedTuple):
    """What a rule may know besides the counts. Ticks count from the start of the simulation.

    Attributes:
        now: The tick after which the rates apply.
        last_ticks: Each label's latest event at or before `now`, or `-never(dtype)`.
        trail: The ticks of the `LAST_EVENTS` latest events, newest first, likewise.
        trail_codes: Their labels.
        timeline: The simulation's clock, as events that hold none.
    """

    now: Int[Array, ""]
    last_ticks: Int[Array, "label"]
    trail: Int[Array, "event"]
    trail_codes: Int[Array, "event"]
    timeline: Events


# Maps unclipped counts [label, window] to rates [label], and to the tick up to which they hold if
# no count changes and no event occurs (None: for ever). A pytree, such as jax.tree_util.Partial.
# If it has a method `on(timeline)`, that is called once, and gives the rule to use.
Rule: TypeAlias = Callable[[Array, Moment], tuple[Array, Array | None]]


class Course(NamedTuple):
    """How a case opens and ends. `Cases` describes the first two fields."""

    openings: Float[Array, "label"]
    endings: Float[Array, "label code"]
    over: Float[Array, ""]  # the chance that it ended within its history


class Setting(NamedTuple):
    """What stays fixed. The `end` axis lists all windows' near ends, and then their far ends."""

    windows: Int[Array, "label window"]  # their parents
    parents: Int[Array, "end"]
    lags: Int[Array, "end"]  # in ticks
    rule: Rule
    timeline: Events
    chances: Chances
    course: Course | None = None
    fates: Float[Array, "event"] | None = None  # uniforms: for the history, and then each event
    ceilings: Float[Array, "label"] | None = None  # rates that only a runaway keeps to


class Present(NamedTuple):
    """The rates, and how far the events have moved through the windows."""

    spell: Spell
    crossed: Int[Array, "end"]  # the events that have crossed each end
    cursors: Int[Array, "end"]  # the slot of the next to cross it
    due: Int[Array, "end"]  # when that will be


class State(NamedTuple):
    """All that changes."""

    present: Present
    log: Log
    newest: Int[Array, "label"]  # the slot of each label's latest event
    following: Int[Array, "slot"]  # the slot of the next event of the same label
    capped: Int[Array, ""]  # Page's cumulative sum of the events at a ceiling, less the others


def along_ends(values: Int[Array, "2 label window"], fill: int) -> Int[Array, "end"]:
    """Lay out values for the windows' near and far ends on the `end` axis, which is never empty."""
    return pad(values.ravel(), max(values.size, 1), fill)


def start(setting: Setting, ticks: Array, codes: Array, max_events: int) -> State:
    """The state at tick 0, after a history with these ticks, none of them positive, and codes."""
    parents, lags = setting.parents, setting.lags
    n_labels, n_past, dtype = setting.windows.shape[0], codes.size, lags.dtype
    none = n_past + max_events + 1
    ticks, codes = lax.sort((ticks, codes))
    log = Log.after(ticks, codes, n_labels, max_events)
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
        crossed = (low < high) & (log.ticks[members[middle]] + lags <= 0)
        return jnp.where(crossed, middle + 1, low), jnp.where(crossed, high, middle)

    crossed, _ = lax.fori_loop(0, n_past.bit_length(), bisect, (first, stop))
    cursors = jnp.where(crossed < stop, members[crossed], none)
    spell = Spell.before_all(setting.chances, n_labels, dtype)
    if setting.course is not None:
        log = _ended_by_chance(setting, log, setting.course.over)
        if not n_past:
            # With no hazard left to spend, one event falls in the first tick, and no more.
            rates, faint = setting.course.openings.astype(float), jnp.asarray(1e-30, float)
            spell = Spell(spell.now, spell.stop + 1, 0 * faint, faint, rates)
    return State(
        present=Present(spell, crossed, cursors, log.ticks[cursors] + lags),
        log=log,
        newest=jnp.where(newest < 0, none, newest),
        following=jnp.full(none + 1, none, np.int32).at[grouped].set(successors),
        capped=jnp.zeros((), np.int32),
    )


def running(setting: Setting, state: State) -> Bool[Array, ""]:
    """Whether there is more to simulate."""
    return is_running(setting.timeline, state.present.spell, state.log)


def step(first: int, setting: Setting, state: State, repeat: Repeat) -> State:
    """Record the event that is due, and move on to the next. `first` is the first new slot."""
    state = _recorded(first, setting, state)

    def is_quiet(present: Present) -> Array:
        return present.spell.is_quiet & is_running(setting.timeline, present.spell, state.log)

    advance = functools.partial(_advance, first, setting, state)
    return state._replace(present=repeat(is_quiet, advance, state.present))


def _recorded(first: int, setting: Setting, state: State) -> State:
    """The state with the next event in it, if that falls within the present spell."""
    present = state.present
    spell, log, label = record(setting.chances, setting.timeline, present.spell, state.log, first)
    n_labels, slot, tick = state.newest.size, first + state.log.size, spell.now + 1
    fired = label < n_labels
    if setting.course is not None:
        before = jnp.where(slot > 0, get(log.codes, jnp.maximum(slot - 1, 0)), n_labels)
        chance = jnp.where(fired, setting.course.endings[label, before], 0)
        log = _ended_by_chance(setting, log, chance)
    capped = state.capped
    if setting.ceilings is not None:
        at_ceiling = spell.rates[label] >= setting.ceilings[label]
        capped = jnp.maximum(capped + fired * jnp.where(at_ceiling, np.int32(1), -1), 0)
        status = jnp.where(capped > MOST_CAPPED, np.int32(Status.RUNAWAY), log.status)
        log = log._replace(status=status)
    idle = fired & (present.due >= never(tick.dtype))
    woken = idle & ((setting.parents == label) | (setting.parents == n_labels))
    previous = jnp.where(fired, get(state.newest, label), log.ticks.size - 1)
    return State(
        present=Present(
            spell=spell._replace(stop=jnp.where(fired, tick, spell.stop)),
            crossed=present.crossed,
            cursors=jnp.where(woken, slot, present.cursors),
            due=jnp.where(woken, tick + setting.lags, present.due),
        ),
        log=log,
        newest=jnp.where(jnp.arange(n_labels, dtype=np.int32) == label, slot, state.newest),
        following=put(state.following, previous, slot),
        capped=capped,
    )


def _ended_by_chance(setting: Setting, log: Log, chance: Float[Array, ""]) -> Log:
    ends = get(setting.fates, log.size) < chance
    return log._replace(status=jnp.where(ends, np.int32(ENDED), log.status))


def _advance(first: int, setting: Setting, state: State, present: Present) -> Present:
    """Go to `stop`, and let one event cross all the ends at which it is due. Others follow."""
    timeline, now, ticks = setting.timeline, present.spell.stop, state.log.ticks
    none = ticks.size - 1
    event = jnp.where(present.due <= now, present.cursors, none).min()
    crosses = (present.due <= now) & (present.cursors == event)
    any_label = setting.parents == setting.windows.shape[0]
    after, kin = jnp.minimum(event + 1, none), get(state.following, event)
    next_ticks = jnp.where(any_label, get(ticks, after), get(ticks, kin))
    due = jnp.where(crosses, next_ticks + setting.lags, present.due)
    crossed = present.crossed + crosses

    near, far = crossed[: 2 * setting.windows.size].reshape(2, *setting.windows.shape)
    last_ticks = jnp.where(state.newest == none, -never(now.dtype), ticks[state.newest])
    slots = first + state.log.size - 1 - np.arange(LAST_EVENTS, dtype=np.int32)
    trail = jnp.where(slots < 0, -never(now.dtype), ticks[slots]), state.log.codes[slots]
    rates, until = setting.rule(near - far, Moment(now, last_ticks, *trail, timeline))
    rates = jnp.where(rates >= 0, rates, jnp.nan).astype(float)
    stop = jnp.minimum(due.min(), timeline.ends[0])
    if until is not None:
        stop = jnp.minimum(stop, jnp.maximum(until, now + 1).astype(now.dtype))
    return Present(
        spell=present.spell.followed_by(now, stop, rates, timeline.tick),
        crossed=crossed,
        cursors=jnp.where(crosses, jnp.where(any_label, after, kin), present.cursors),
        due=due,
    )
