"""Draw new events from any model."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jgem._errors import InputError
from jgem._events.events import Events, split_origins
from jgem._events.order import sort_ties
from jgem._events.timeline import lay_out
from jgem._events.times import as_duration
from jgem._host import full_precision, is_traced, to_numpy, traceable
from jgem._limits import MAX_EVENTS
from jgem._model import Fit, Model, as_model
from jgem._network.simulate import draw_logs, needs_network
from jgem._pytree import Array
from jgem._status import Status, raise_unless_ok
from jgem._verbs.draws import ENOUGH_TO_JUDGE, MAX_DRAWS, draw_many, events_needed
from jgem._verbs.inputs import as_count, as_key, matched

# Each capacity compiles once, so they are few and far apart.
_FIRST_CAPACITY = 4**8
_GROWTH = 4


@traceable
def simulate(
    key: Array | int,
    model: Model | Fit,
    duration: Any,
    max_events: int | None = None,
    *,
    history: Events | None = None,
    sequences: int | None = None,
) -> Events:
    """Draw one sequence of events from a model, exactly.

    A new sequence takes the levels of one of training's, at random. If the model knows how cases
    end, it opens with an event, and is observed until its last event or for `duration`.

    A model that reads a topology, marks, durations or covariates gives a log that carries them, of
    all the linked sequences together. That does not work under `jit`.

    Args:
        key: A JAX random key, or an integer seed.
        model: A model or a fit.
        duration: How long to simulate, in the user's unit or as a timedelta.
        max_events: The most events to allow. Under `jit` or `vmap` it is required: the events are
            then padded to this size, and their `status` says whether the simulation finished.
        history: One sequence to continue, or linked ones. Its events act, but are not returned.
        sequences: How many independent trials or cases to draw, as one log. Not under `jit`.

    Raises:
        FitError: If the process runs away, or needs more than `max_events`.

    Example:
        >>> import jgem
        >>> structure = jgem.tgem.structure({"B": {"A": [1]}}, labels=("A", "B"))
        >>> model = jgem.tgem.model(structure, {"A": 0.5, "B": [0.1, 2.0]})
        >>> float(simulate(0, model, 100).duration)
        100.0
    """
    key, model, duration = as_key(key), as_model(model), as_duration(duration)
    if history is not None:
        history = matched(model, history)
    if sequences is not None:
        if max_events is not None or is_traced(key, model, duration, history):
            raise InputError("sequences= works only outside jit and vmap, and without max_events=")
        if needs_network(model):
            raise InputError(
                "sequences= is not for a model that reads a topology, marks, durations or "
                "covariates: jgem.simulate_many draws several logs from one"
            )
        count = as_count(sequences, "sequences", MAX_DRAWS)
        return _joined(draw_many(key, model, duration, history, count, _unstacked))
    if max_events is not None:
        max_events = as_count(max_events, "max_events", MAX_EVENTS)
    if needs_network(model):
        return draw_logs(key, model, duration, history, 1, max_events=max_events)[0]
    if is_traced(key, model, duration, history):
        if max_events is None:
            raise InputError("under jit or vmap, simulate needs max_events= to fix its shapes")
        return model.simulate(key, duration, max_events, history)

    capacity = max_events or _FIRST_CAPACITY
    while True:
        # The same key continues the same sequence. A new one would favour quiet sequences.
        events = to_numpy(model.simulate(key, duration, capacity, history))
        if max_events or events.status != Status.MAX_EVENTS:
            raise_unless_ok(events.status)
            return _without_padding(events)
        capacity = _larger_capacity(events.trimmed(), duration, capacity)


def simulate_many(
    key: Array | int, model: Model | Fit, duration: Any, streams: int
) -> list[Events]:
    """Draw independent sequences of one duration, in batches on all cores.

    Args:
        key: A JAX random key, or an integer seed.
        model: A model or a fit.
        duration: The length of each, in the user's unit or as a timedelta.
        streams: How many.
    """
    if is_traced(key, model, duration):
        raise InputError("under jit or vmap, map simulate over keys with jax.vmap instead")
    duration, streams = as_duration(duration), as_count(streams, "streams", MAX_DRAWS)
    with full_precision():
        if needs_network(as_model(model)):
            return draw_logs(as_key(key), as_model(model), duration, None, streams)
        return draw_many(as_key(key), as_model(model), duration, None, streams, _unstacked)


def _unstacked(batch: Events, rows: np.ndarray) -> list[Events]:
    """Some members of a batch, copied so that the memory of the padding is freed."""
    sizes = (batch.codes < len(batch.labels)).sum(axis=1)
    (ticks, codes, *rest), shape = jax.tree.flatten(batch)
    return [
        jax.tree.unflatten(
            shape,
            [leaf[row, :size].copy() for leaf in (ticks, codes)] + [leaf[row] for leaf in rest],
        )
        for row, size in zip(rows.tolist(), sizes[rows].tolist(), strict=True)
    ]


def _without_padding(events: Events) -> Events:
    """The real events, copied so that the memory of the padding is freed."""
    events = events.trimmed()
    return dataclasses.replace(events, ticks=events.ticks.copy(), codes=events.codes.copy())


def _larger_capacity(events: Events, duration: float, capacity: int) -> int:
    """Room for the whole duration at the pace of the later half of the events so far."""
    wanted = max(min(events_needed(events, duration, MAX_EVENTS), ENOUGH_TO_JUDGE), capacity + 1)
    while capacity < wanted:
        capacity *= _GROWTH
    return min(capacity, MAX_EVENTS)


def _joined(parts: list[Events]) -> Events:
    """Single sequences as one log, whose ticks are as fine as their whole length allows."""
    sizes = np.array([len(part) for part in parts])
    times = np.concatenate([(part.ticks - part.starts[0]) * float(part.tick) for part in parts])
    lengths = np.array([(part.ends[0] - part.starts[0]) * float(part.tick) for part in parts])
    line = lay_out(times, sizes, 0 * lengths, lengths, resolution=0)
    return dataclasses.replace(
        parts[0],
        ticks=line.ticks,
        codes=sort_ties(line.ticks, np.concatenate([part.codes for part in parts])),
        starts=line.starts,
        ends=line.ends,
        leads=np.zeros_like(line.starts),
        origin_parts=split_origins(parts[0].origins + line.origins),
        tick=np.float64(line.tick),
        step=line.ticks.dtype.type(0),
        wide=line.ticks.dtype == np.int64,
    )
