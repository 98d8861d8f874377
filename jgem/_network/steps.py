"""The next-reaction method (Gibson and Bruck), for sequences that hear one another.

Each sequence has a timer, set to its next event or to the next change of its rates. A step visits
one sequence: the one whose timer is due, the owner of an event that ends, or the next to hear of
the latest event. Its rates are worked out again, and as waits are memoryless, so is its next event.

What a sequence hears is linked in order, stream by stream, and each window end keeps a cursor on
the next copy to cross it. So a step costs the same however much the windows hold.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Bool, Float, Int

from jgem._context.situations import Dial
from jgem._context.tables import Factors
from jgem._events.events import never
from jgem._network import timers
from jgem._pytree import Array
from jgem._status import Status
from jgem._windows.gillespie import MOST_CAPPED, Moment
from jgem._windows.locate import take

DRAWS = 5  # uniforms that a step takes
NEVER = never(np.dtype(np.int64))
NO_SLOT = 0  # holds a copy that never comes
NOWHERE = 2**30  # a place to which nothing is written
_MOST_IN_A_TICK = 2**-8  # expected events: on ticks as fine as these, more is a runaway


class Wiring(NamedTuple):
    """Which events enter which streams, and which windows read those.

    The `kind` axis lists the label itself, any label, and then the kinds of `Sources`. The `end`
    axis lists the distinct pairs of a stream and a lag at which some window ends.
    """

    streams: Int[Array, "label kind"]  # `NOWHERE` if no window reads it
    thresholds: Float[Array, "label kind"]  # on the mark
    hops: Int[Array, "kind"]
    triggers: Int[Array, "kind"]  # 0 for an event, 1 for its end, 2 for a turn between on and off
    end_streams: Int[Array, "end"]
    lags: Int[Array, "end"]
    ends: Int[Array, "2 label window"]  # near and far
    lasting: Bool[Array, "label window"]


class Hearers(NamedTuple):
    """For each sequence in turn, those one hop away, and then those two hops away."""

    sequences: Int[Array, "pair"]
    hops: Int[Array, "pair"]
    bounds: Int[Array, "border"]  # two stretches for each sequence
    reach: Int[Array, "label 2"]  # the first of those that hears a label, and the one past the last


class Cycles(NamedTuple):
    """Rows of covariates, each followed by another."""

    bins: Int[Array, "row variable"]
    holds: Int[Array, "row"]  # in ticks
    successors: Int[Array, "row"]


class Sequence(NamedTuple):
    """Where one sequence stands. All is int64, so that it is read and written as one row."""

    label: Int[Array, ""]  # of the event at which its timer is due, or else the number of labels
    at_ceiling: Int[Array, ""]  # 1 if that event's rate is at its ceiling, and else -1
    capped: Int[Array, ""]  # Page's cumulative sum of that, over the sequence's events
    column: Int[Array, ""]  # of the levels
    row: Int[Array, ""]  # of the covariates
    row_ends: Int[Array, ""]
    crossed: Int[Array, "end"]  # the copies that have crossed each end
    cursors: Int[Array, "end"]  # the slot of the next to cross it
    due: Int[Array, "end"]  # when that will be
    newest: Int[Array, "stream"]  # the slot of each stream's latest copy
    in_progress: Int[Array, "label"]
    last_ticks: Int[Array, "label"]  # these three are as in `Moment`
    trail: Int[Array, "event"]
    trail_codes: Int[Array, "event"]


class Setting(NamedTuple):
    """What stays fixed. Ticks count from the start of the simulation."""

    wiring: Wiring
    hearers: Hearers
    response: Any
    factors: Factors
    ceilings: Float[Array, "label"]  # rates, before the levels, that only a runaway keeps to
    dial: Dial | None
    elapsed: Int[Array, "sequence"]  # from which `STAGE` counts on
    cycles: Cycles | None
    marks: Float[Array, "label quantile"]
    spans: Int[Array, "label span"]
    endings: Float[Array, "label code"] | None  # as in `Cases`
    end: Int[Array, ""]
    tick: Float[Array, ""]
    template: Sequence  # gives a row its shape


class Store(NamedTuple):
    """The long arrays. A slot holds a copy of an event in one stream, or an event in progress."""

    sequences: Int[Array, "sequence field"]
    ticks: Int[Array, "slot"]
    following: Int[Array, "slot"]  # the next copy in the same stream of the same sequence
    owners: Int[Array, "slot"]  # `sequence * labels + label`, of an event in progress
    timers: timers.Timers  # of the sequences, and then of the slots


class State(NamedTuple):
    """All that changes. A step leaves its writes to the next, or XLA would copy the `Store`."""

    store: Store
    writes: tuple[tuple[Array, Array], ...]  # places and values, for each field of the store
    size: Int[Array, ""]  # the slots in use
    now: Int[Array, ""]
    news: Int[Array, "3"]  # the latest event's label, its next hearer, and the one past its last
    status: Int[Array, ""]
    running: Bool[Array, ""]


class Arrivals(NamedTuple):
    """Events, in the order of time. A step without one gives the code `len(labels)`."""

    sequences: Int[Array, "*event"]
    ticks: Int[Array, "*event"]
    codes: Int[Array, "*event"]
    marks: Float[Array, "*event"]
    spans: Int[Array, "*event"]
    closes: Bool[Array, "*event"]  # whether it is the last of its case


@functools.partial(jax.jit, donate_argnums=1)
def advance(
    setting: Setting, states: State, uniforms: Float[Array, "lane step draw"]
) -> tuple[State, Arrivals]:
    """Take some steps of several independent simulations together, each with its own uniforms."""
    return jax.vmap(functools.partial(lax.scan, functools.partial(_step, setting)))(
        states, uniforms
    )


def _step(setting: Setting, state: State, uniforms: Array) -> tuple[State, Arrivals]:
    store, wiring, hearers = _written(state), setting.wiring, setting.hearers
    count, labels = store.sequences.shape[0], wiring.streams.shape[0]
    for_wait, for_label, for_mark, for_span, for_closing = uniforms

    timer, due = timers.earliest(store.timers)
    heard_label, hearer, last_hearer = state.news
    hears = hearer < last_hearer
    running = (hears | (due <= setting.end)) & (state.status == Status.OK)
    now = jnp.where(running & ~hears, due, state.now)
    expires = running & ~hears & (timer >= count)
    owner, ended_label = jnp.divmod(take(store.owners, timer - count).astype(int), labels)
    place = jnp.where(hears, take(hearers.sequences, hearer), jnp.where(expires, owner, timer))
    own = ravel_pytree(setting.template)[1](take(store.sequences, place))
    label = jnp.where(hears, heard_label, jnp.where(expires, ended_label, own.label))
    fires = running & ~hears & ~expires & (label < labels)

    mark, span = (
        _quantile(setting.marks, label, for_mark),
        _quantile(setting.spans, label, for_span),
    )
    opens = fires & (span > 0) & (store.owners.size > 1)
    is_label = np.arange(labels) == label
    in_progress = own.in_progress + is_label * (opens.astype(int) - expires)
    turns = ((in_progress > 0) != (own.in_progress > 0)).any()
    triggers = jnp.stack([fires | hears, expires | fires & (span == 0), turns])
    streams = take(wiring.streams, label)
    enters = running & take(triggers, wiring.triggers) & (streams != NOWHERE)
    enters &= wiring.hops == jnp.where(hears, take(hearers.hops, hearer), 0)
    enters &= mark >= take(wiring.thresholds, label)
    streams = jnp.where(enters, streams, NOWHERE)
    slots = jnp.where(enters, state.size + fires + jnp.cumsum(enters) - 1, NOWHERE)
    previous = take(own.newest, streams)

    closes = jnp.zeros((), bool)
    if setting.endings is not None:
        closes = fires & (for_closing < setting.endings[label, own.trail_codes[0]])
    own = _with_copies(wiring, _crossing(wiring, store, own, now), streams, slots, now)
    own = own._replace(
        capped=jnp.maximum(own.capped + fires * own.at_ceiling, 0),
        in_progress=in_progress,
        last_ticks=jnp.where(fires & is_label, now, own.last_ticks),
        trail=jnp.where(fires, jnp.append(now, own.trail[:-1]), own.trail),
        trail_codes=jnp.where(fires, jnp.append(label, own.trail_codes[:-1]), own.trail_codes),
    )
    if (cycles := setting.cycles) is not None:
        row = jnp.where(own.row_ends <= now, take(cycles.successors, own.row), own.row)
        holds = jnp.where(own.row_ends <= now, take(cycles.holds, row), 0)
        own = own._replace(row=row, row_ends=own.row_ends + holds)
    # The last column of the levels is minus infinity, which silences a case that has ended.
    own = own._replace(column=jnp.where(closes, setting.factors.levels.shape[1] - 1, own.column))

    rates, left = _rates(setting, own, place, now)
    levels = take(setting.factors.levels.T, own.column)
    sums = jnp.cumsum(rates * jnp.exp(levels) * setting.tick)
    wait = jnp.floor(-jnp.log1p(-for_wait) / sums[-1])
    arrives = wait < left
    wake = now + jnp.where(arrives, wait.astype(int) + 1, left)
    chosen = jnp.minimum((sums <= for_label * sums[-1]).sum(), labels - 1)
    at_ceiling = jnp.where(take(rates >= setting.ceilings, chosen), 1, -1)
    own = own._replace(label=jnp.where(arrives, chosen, labels), at_ceiling=at_ceiling)
    ran_away = (sums[-1] > _MOST_IN_A_TICK) | (own.capped > MOST_CAPPED)
    status = jnp.where(ran_away, Status.RUNAWAY, Status.OK)
    status = jnp.where((rates >= 0).all(), status, Status.BAD_VALUES)

    visited, opened = jnp.where(running, place, NOWHERE), jnp.where(opens, state.size, NOWHERE)
    other_timer = jnp.where(expires, timer, count + opened)
    other_due = jnp.where(opens, jnp.minimum(now + span, NEVER), NEVER)
    writes = (
        (visited, ravel_pytree(own)[0]),
        (slots, now),
        (jnp.where(enters & (previous != NO_SLOT), previous, NOWHERE), slots),
        (opened, place * labels + label),
        (jnp.stack([visited, other_timer]), jnp.stack([wake, other_due])),
    )
    news = jnp.append(label, take(hearers.bounds, 2 * place + take(hearers.reach, label)))
    state = State(
        store,
        writes,
        size=state.size + fires + enters.sum(),
        now=now,
        news=jnp.where(fires, news, state.news + hears * np.array([0, 1, 0])),
        status=jnp.where(running, status, state.status),
        running=running,
    )
    return state, Arrivals(place, now, jnp.where(fires, label, labels), mark, span, closes)


def _written(state: State) -> Store:
    fields = [
        field.at[places].set(values.astype(field.dtype), mode="drop")
        for field, (places, values) in zip(state.store[:-1], state.writes, strict=False)
    ]
    return Store._make([*fields, timers.reset(state.store.timers, *state.writes[-1])])


def _quantile(quantiles: Array, label: Array, uniform: Array) -> Array:
    count = quantiles.shape[1]
    return take(quantiles.ravel(), label * count + (uniform * count).astype(int))


def _crossing(wiring: Wiring, store: Store, own: Sequence, now: Array) -> Sequence:
    """Let one copy cross each end at which it is due. Any others follow in the next steps."""
    crosses = own.due <= now
    cursors = jnp.where(crosses, take(store.following, own.cursors), own.cursors)
    due = take(store.ticks, cursors) + wiring.lags
    return own._replace(crossed=own.crossed + crosses, cursors=cursors, due=due)


def _with_copies(
    wiring: Wiring, own: Sequence, streams: Array, slots: Array, now: Array
) -> Sequence:
    """Append a copy to some streams. It crosses their ends of lag 0 at once."""
    entered = np.arange(own.newest.size)[:, None] == streams[None]
    new = jnp.where(entered, slots[None], NO_SLOT).max(axis=1)
    offered = take(new, wiring.end_streams)
    woken = (offered != NO_SLOT) & (own.cursors == NO_SLOT)
    waits = woken & (wiring.lags > 0)
    return own._replace(
        crossed=own.crossed + (woken & ~waits),
        cursors=jnp.where(waits, offered, own.cursors),
        due=jnp.where(waits, now + wiring.lags, own.due),
        newest=jnp.maximum(own.newest, new),
    )


def _rates(
    setting: Setting, own: Sequence, place: Array, now: Array
) -> tuple[Float[Array, "label"], Int[Array, ""]]:
    """A sequence's rates after `now`, before its levels, and the ticks for which they hold."""
    near, far = take(own.crossed, setting.wiring.ends)
    counts = jnp.where(setting.wiring.lasting, near & 1, near - far).astype(np.int32)
    left = jnp.minimum(jnp.minimum(own.due.min(), own.row_ends), setting.end + 1) - now
    situations = None
    if (dial := setting.dial) is not None:
        dial = dial._replace(
            stages=dial.stages - take(setting.elapsed, place),
            first_slots=take(dial.first_slots, place[None]),
            first_turns=take(dial.first_turns, place[None]),
        )
        moment = Moment(now, own.last_ticks, own.trail, own.trail_codes.astype(np.int32), None)  # type: ignore[arg-type]
        situation, lasts = dial.in_simulation(setting.factors.needs, moment)
        if setting.cycles is not None:
            situation = jnp.append(situation, take(setting.cycles.bins, own.row).astype(np.int32))
        situations, left = situation[:, None], jnp.minimum(left, jnp.maximum(lasts, 1))

    def rate(response: Any, factors: Factors, counts: Array) -> Array:
        return response.rates(counts[:, None], factors.at(situations))[0]

    return jax.vmap(rate)(setting.response, setting.factors, counts), left
