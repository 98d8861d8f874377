"""Drive the simulator's steps from the host: make room as they need it, and stop a runaway."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from jgem._errors import FitError
from jgem._host import bucket, pad, to_numpy
from jgem._limits import MAX_EVENTS
from jgem._network import timers
from jgem._network.past import Past
from jgem._network.steps import DRAWS, NEVER, NO_SLOT, NOWHERE, Arrivals, Setting, State, Store
from jgem._status import Status, raise_unless_ok

_STEPS = 256  # in one call
# Each capacity compiles once, so they are few and far apart.
_FIRST_SLOTS, _GROWTH = 2**18, 8  # of all lanes together
_MOST_SLOTS = 2**27
_MOST_SHARED_SLOTS = 2**24  # beyond which simulations are run one at a time
_ENOUGH_TO_JUDGE, _LEAST_TO_JUDGE = 2**16, 2**14  # steps after which their pace is taken to last


class Start(NamedTuple):
    """What one simulation has drawn for itself before its first step."""

    seed: Int[np.ndarray, "word"]  # of its steps
    sequences: Int[np.ndarray, "sequence field"]
    ends: Int[np.ndarray, "open"]  # of the history's unfinished events


def run(
    advance: Callable, setting: Setting, past: Past, starts: list[Start], max_events: int
) -> list[Arrivals]:
    """Run some simulations side by side. Each depends only on its own start."""
    lanes, (labels, kinds) = len(starts), setting.wiring.streams.shape
    randoms, margin = [np.random.default_rng(start.seed) for start in starts], _STEPS * (1 + kinds)
    wiring = to_numpy(setting.wiring)
    lasts = bool((wiring.streams[:, wiring.triggers > 0] != NOWHERE).any())
    states = jax.tree.map(
        lambda *leaves: np.stack(leaves), *(_first_state(past, each, kinds) for each in starts)
    )
    found, totals, times, capacity = [], np.zeros(lanes, int), [], 0
    while np.any(states.running):
        if (needed := int(np.array(states.size).max()) + margin) > capacity:
            capacity = bucket(needed, _FIRST_SLOTS // lanes, _GROWTH)
            if lanes > 1 and lanes * capacity > _MOST_SHARED_SLOTS:
                return [run(advance, setting, past, [each], max_events)[0] for each in starts]
            if capacity > _MOST_SLOTS:
                raise _too_long(f"over {_MOST_SLOTS:,} events and copies of them")
            states = states._replace(store=_with_room(states.store, capacity, lasts))
        uniforms = np.stack([random.random((_STEPS, DRAWS)) for random in randoms])
        states, arrivals = advance(setting, states, uniforms)
        states = states._replace(running=np.array(states.running))
        raise_unless_ok(np.array(states.status).max())
        owners, steps = np.nonzero(np.asarray(arrivals.codes) < labels)
        found.append((owners, *(np.asarray(field)[owners, steps] for field in arrivals)))
        totals += np.bincount(owners, minlength=lanes)
        if totals.max() > max_events:
            raise_unless_ok(Status.MAX_EVENTS)
        times.append(np.array(states.now))
        _check_pace(times, states.running, int(setting.end), len(starts[0].sequences))
    owners, *fields = map(np.concatenate, zip(*found, strict=True))
    parts = np.split(np.argsort(owners, kind="stable"), np.cumsum(totals)[:-1])
    return [Arrivals._make(field[part] for field in fields) for part in parts]


def _first_state(past: Past, start: Start, kinds: int) -> State:
    """Every sequence is due at once, to draw its first event. The timers are not yet a tree."""
    unfinished, none = past.unfinished, np.int64(NOWHERE)
    size = past.ticks.size + unfinished.owners.size
    due = np.zeros(len(start.sequences), int), np.full(past.ticks.size, NEVER), start.ends
    store = Store(
        sequences=start.sequences,
        ticks=pad(past.ticks, size, NEVER),
        following=pad(past.following, size, NO_SLOT).astype(np.int32),
        owners=np.pad(unfinished.owners, (past.ticks.size, 0)),
        timers=(np.concatenate(due),),
    )
    each_kind, both = np.full(kinds, none), np.full(2, none)
    writes = (none, start.sequences[0]), (each_kind, none), (each_kind, each_kind), (none, none)
    zero = np.int64(0)
    return State(
        store, (*writes, (both, both)), zero + size, zero, np.zeros(3, int), zero, np.True_
    )


def _with_room(store: Store, capacity: int, lasts: bool) -> Store:
    """The store with so many slots. Unless some window reads durations, they need no timers."""
    store = jax.tree.map(np.asarray, store)
    (lanes, count, _), timed = store.sequences.shape, capacity if lasts else 1
    due = store.timers[0].reshape(lanes, -1)[:, : count + timed]
    return Store(
        sequences=store.sequences,
        ticks=pad(store.ticks, capacity, NEVER),
        following=pad(store.following, capacity, NO_SLOT),
        owners=pad(store.owners[:, :timed], timed, 0),
        timers=timers.build(pad(due, count + timed, NEVER)),
    )


def _check_pace(times: list[np.ndarray], running: np.ndarray, end: int, sequences: int) -> None:
    """Refuse a simulation that could not finish at the pace of the later half of its steps."""
    steps = _STEPS * len(times)
    if steps >= max(_ENOUGH_TO_JUDGE // running.size, _LEAST_TO_JUDGE, 16 * sequences):
        now, passed = times[-1], np.maximum(times[-1] - times[len(times) // 2], 1)
        needed = steps + (running * (end - now) / passed).max() * steps / 2
        if needed > MAX_EVENTS:
            raise _too_long(f"{needed:.2g} steps at its latest pace, over {MAX_EVENTS:,}")


def _too_long(amount: str) -> FitError:
    return FitError(
        f"the simulation would need {amount}: shorten the duration, unless {Status.RUNAWAY.message}"
    )
