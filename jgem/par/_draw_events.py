"""The compiled simulator of events.

A bin's rates are constant, so its events are drawn one by one, in order. Each adds its column of
weights to the log rates to come, and a bin costs no product of a matrix with the whole memory.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._events.events import Events
from jgem._host import is_traced
from jgem._pytree import Array
from jgem._status import Status
from jgem._windows import arrivals
from jgem._windows.arrivals import Log, Spell
from jgem._windows.loop import Repeat, get, run_while
from jgem.par._draw import MAX_RATE
from jgem.par._history import Dynamics, remember

_LEAST_TICKS = 64  # in a bin


class _Setting(NamedTuple):
    impulses: Float[Array, "parent lag child"]
    bias: Float[Array, "child"]
    decay: Float[Array, ""]
    clip: Float[Array, ""]
    per_bin: Int[Array, ""]  # ticks
    timeline: Events
    chances: arrivals.Chances


class _Bin(NamedTuple):
    """`drive = decay * (the last bin's drive) + pending[0]`, and then `pending` moves up."""

    spell: Spell
    end: Int[Array, ""]
    counts: Int[Array, "node"]
    drive: Float[Array, "child"]
    pending: Float[Array, "lag child"]


def draw_events(
    key: Array,
    dynamics: Dynamics,
    memory: Float[Array, "node lag"],
    width: Float[Array, ""],
    duration: float,
    origin_parts: Float[Array, "part 1"],
    max_events: int,
) -> Events:
    """One sequence without labels. One that is cut short ends where it stopped."""
    given = key, dynamics, memory, width, duration, origin_parts
    run = functools.partial(_run, *given, max_events)
    return arrivals.in_narrowest_ticks(run, is_traced(given))


@functools.partial(jax.jit, static_argnums=(6, 7))
def _run(
    key: Array,
    dynamics: Dynamics,
    memory: Float[Array, "node lag"],
    width: Float[Array, ""],
    duration: Float[Array, ""],
    origin_parts: Float[Array, "part 1"],
    max_events: int,
    dtype: np.dtype,
) -> Events:
    dynamics, memory = jax.tree.map(lambda part: part.astype(float), (dynamics, memory))
    nodes, span = len(dynamics.bias), (duration / width).astype(float)
    doublings = arrivals.tick_bits(dtype) - jnp.frexp(span + 1)[1]
    per_bin = jnp.ones((), dtype) << jnp.maximum(doublings, 1).astype(dtype)
    status = jnp.where(per_bin < _LEAST_TICKS, Status.COARSE_TICKS, Status.OK)
    status = jnp.where((span > 0) & jnp.isfinite(span), status, Status.BAD_VALUES)
    end = jnp.where(status == Status.OK, jnp.round(span * per_bin).astype(dtype).clip(1), 0)

    def innovations(responses: Array) -> Array:
        """What must be added in each bin, along the first axis, to get these drives."""
        earlier = jnp.concatenate([jnp.zeros_like(responses[:1]), responses[:-1]])
        return responses - dynamics.decay * earlier

    def silent_bin(memory: Array, _: None) -> tuple[Array, Array]:
        later = remember(memory, jnp.zeros(nodes), dynamics.decay, dynamics.clip)
        return later, dynamics.drive(memory)

    timeline = arrivals.empty_timeline(end, width / per_bin, origin_parts)
    impulses = innovations(dynamics.weights.T).swapaxes(0, 1)
    fixed = dynamics.bias, dynamics.decay, dynamics.clip, per_bin, timeline
    setting = _Setting(impulses, *fixed, arrivals.draw_chances(key, max_events))
    pending = innovations(jax.lax.scan(silent_bin, memory, length=memory.shape[1])[1])
    spell = Spell.before_all(setting.chances, nodes, dtype)
    before = _Bin(spell, spell.now, jnp.zeros(nodes, np.int32), jnp.zeros(nodes), pending)
    log = Log.after(timeline.ticks, timeline.codes, nodes, max_events)
    last, log = run_while(_running, _step, setting, (before, log))
    events = log.on(timeline, last.spell)
    return dataclasses.replace(events, status=jnp.maximum(events.status, status.astype(np.int32)))


def _running(setting: _Setting, state: tuple[_Bin, Log]) -> Bool[Array, ""]:
    return arrivals.is_running(setting.timeline, state[0].spell, state[1])


def _step(setting: _Setting, state: tuple[_Bin, Log], repeat: Repeat) -> tuple[_Bin, Log]:
    """Move on to the next event and record it."""
    present, log = state

    def is_quiet(present: _Bin) -> Array:
        return present.spell.is_quiet & _running(setting, (present, state[1]))

    present = repeat(is_quiet, functools.partial(_next_bin, setting), present)
    spell, log, label = arrivals.record(setting.chances, setting.timeline, present.spell, log)
    nodes = present.counts.size
    share = jnp.where(label < nodes, (setting.clip - get(present.counts, label)).clip(0, 1), 0)
    counts = present.counts + (jnp.arange(nodes, dtype=np.int32) == label)
    pending = present.pending + share * get(setting.impulses, label)
    return present._replace(spell=spell, counts=counts, pending=pending), log


def _next_bin(setting: _Setting, last: _Bin) -> _Bin:
    drive = setting.decay * last.drive + last.pending[0]
    rates = jnp.exp(setting.bias + drive)
    length = jnp.minimum(setting.per_bin, setting.timeline.ends[0] - last.end)
    # No event falls on an edge, where its bin would be a matter of convention.
    usable = jnp.minimum(length, setting.per_bin - 1)
    tick = length.astype(float) / setting.per_bin / jnp.maximum(usable, 1)
    rates = jnp.where(rates > MAX_RATE, jnp.inf, rates)
    return _Bin(
        spell=last.spell.followed_by(last.end, last.end + usable, rates, tick),
        end=last.end + length,
        counts=jnp.zeros_like(last.counts),
        drive=drive,
        pending=jnp.concatenate([last.pending[1:], jnp.zeros_like(last.pending[:1])]),
    )
