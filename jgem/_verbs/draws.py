"""Many simulations at once, in batches that share the cores."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
import numpy as np

from jgem._errors import FitError
from jgem._events.events import Events, Label
from jgem._events.split import take
from jgem._host import on_all_cores
from jgem._model import Model
from jgem._network.simulate import draw_pooled, needs_network
from jgem._progress import track
from jgem._pytree import Array
from jgem._status import Status, raise_unless_ok
from jgem._verbs.moments import find_sequences, recent

T = TypeVar("T")

MAX_DRAWS = 1_000_000
ENOUGH_TO_JUDGE = 4**10  # events after which their pace is taken to last
# Each capacity compiles once, so they are few and far apart.
_FIRST_CAPACITY, _GROWTH, _LAST_CAPACITY = 4**6, 4**2, 4**12
_DRAWS_AT_ONCE = 50  # or twice that, if there are still enough batches to share out
_ENOUGH_BATCHES = 8
# Draws of very different lengths would wait for the longest. So few do not step together.
_DRAWS_IN_TURN = 7
_SLOTS_AT_ONCE = 4**10


def to_continue(
    model: Model, events: Events, sequence: Label | None
) -> tuple[Events, np.ndarray | None]:
    """The history that a sequence's future depends on, and its place there, or None for all."""
    if events.topology is not None and needs_network(model):
        return events, None if sequence is None else find_sequences(events, sequence)
    events = events if needs_network(model) else events.plain()
    history = take(events, find_sequences(events, sequence).reshape(1))
    return recent(history, 0, int(history.ends[0]), model.memory), None


def draw_many(
    key: Array,
    model: Model,
    duration: float,
    history: Events | None,
    draws: int,
    digest: Callable[[Events, np.ndarray], list[T]],
    chosen: np.ndarray | None = None,
) -> list[T]:
    """Simulate independent sequences, and keep what `digest(padded batch, rows)` makes of each.

    A draw that needs more room or finer ticks is repeated with the same key, for a new one would
    favour quiet sequences. Of linked sequences, those `chosen`, or else all, are merged into one.
    """
    if needs_network(model):
        return draw_pooled(key, model, duration, history, draws, digest, chosen)
    keys: Array = np.asarray(jax.random.bits(key, (draws, 2), np.uint32))
    found: dict[int, T] = {}

    def run(capacity: int, wide: bool, size: int, members: np.ndarray) -> tuple[dict, set[int]]:
        """The digests of the draws that finished, and the statuses of the others."""
        with jax.enable_x64(wide):
            own = jax.random.wrap_key_data(keys[np.resize(members, size)], impl="threefry2x32")
            batch = jax.vmap(lambda key: model.simulate(key, duration, capacity, history))(own)
        batch = jax.tree.map(np.asarray, batch)
        statuses = batch.status[: members.size]
        if capacity >= ENOUGH_TO_JUDGE and statuses[0] == Status.MAX_EVENTS:
            events_needed(jax.tree.map(lambda field: field[0], batch), duration, _LAST_CAPACITY)
        done = np.flatnonzero(statuses == Status.OK)
        digests = dict(zip(members[done].tolist(), digest(batch, done), strict=True))
        return digests, set(statuses.tolist()) - {Status.OK}

    most = _DRAWS_AT_ONCE * (2 if draws >= 2 * _DRAWS_AT_ONCE * _ENOUGH_BATCHES else 1)
    context = getattr(model, "context", None)
    if context is not None and (context.levels is not None or context.cases is not None):
        most = _DRAWS_IN_TURN
    if draws <= _DRAWS_IN_TURN:  # a batch would be filled up with repeats
        most = 1
    # Narrow ticks are faster, and can enter a 32-bit jit. A history may need wide ones.
    capacity, wide, pending = _FIRST_CAPACITY, history is not None, np.arange(draws)
    while pending.size:
        size = int(np.clip(_SLOTS_AT_ONCE // capacity, 1, most))
        batches = np.split(pending, range(size, pending.size, size))
        failures: set[int] = set()
        work = partial(run, capacity, wide, size)
        for digests, statuses in track(on_all_cores(work, batches), len(batches), "Simulating"):
            found |= digests
            failures |= statuses
            # The rest would mostly fail too, or be in vain. Leaving the loop cancels them.
            if not digests or Status.RUNAWAY in statuses:
                break
        pending = np.array([draw for draw in pending.tolist() if draw not in found], int)
        if not wide and failures - {Status.MAX_EVENTS}:
            wide = True
        elif failures:
            raise_unless_ok(max(failures - {Status.MAX_EVENTS}, default=Status.OK))
            capacity *= _GROWTH
    return [found[draw] for draw in range(draws)]


def events_needed(events: Events, duration: float, most: int) -> float:
    """The events in the whole duration, at the pace of the later half of those in a full log.

    Raises:
        FitError: If they are over `most`, and the log is long enough to judge by.
    """
    elapsed = np.append(0.0, (events.ticks - events.starts[0]) * float(events.tick))
    half = elapsed.size // 2
    pace = (elapsed.size - half) / max(elapsed[-1] - elapsed[half], float(events.tick))
    needed = elapsed.size + pace * max(duration - elapsed[-1], 0)
    if needed > most and len(events) >= ENOUGH_TO_JUDGE:
        raise FitError(
            f"at its latest pace the simulation would need {needed:.2g} events, and the limit is "
            f"{most:,}: shorten the duration, unless {Status.RUNAWAY.message}"
        )
    return float(needed)
