"""What every simulator does between two changes of rate: find the next event, and record it.

An exponential amount of hazard is spent across spells of constant rates, and the event falls
where it runs out (Gillespie's method). All of it suits `loop.run_while`.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int, UInt32

from jgem._events.events import Events, never
from jgem._host import bucket, namespace, pad
from jgem._pytree import Array
from jgem._status import Status
from jgem._windows.loop import get, put, while_any

_MOST_IN_A_TICK = 256  # events, which are sorted by insertion

Chances: TypeAlias = UInt32[Array, "event 2"]


class Spell(NamedTuple):
    """Rates that hold on the ticks `(now, stop]`."""

    now: Int[Array, ""]
    stop: Int[Array, ""]
    hazard: Float[Array, ""]  # from `now` to the next event
    total: Float[Array, ""]  # the hazard of one tick
    rates: Float[Array, "label"]

    @classmethod
    def before_all(cls, chances: Chances, labels: int, dtype: np.dtype) -> Self:
        """An empty spell at tick 0."""
        zero, rates = jnp.zeros((), dtype), jnp.zeros(labels, float)
        return cls(zero, zero, _draw(chances, 0)[1], rates[0], rates)

    @property
    def is_quiet(self) -> Bool[Array, ""]:
        """Whether the next event lies beyond `stop`."""
        return self.hazard >= self.total * (self.stop - self.now)

    def followed_by(self, now: Array, stop: Array, rates: Array, tick: Array) -> "Spell":
        """The spell after a quiet one. `tick` is the length of a tick in the unit of the rates."""
        hazard = self.hazard - self.total * (self.stop - self.now)
        return Spell(now, stop, hazard, _partial_sums(rates)[0][0] * tick, rates)


class Log(NamedTuple):
    """The slots hold any history, the new events, a spare, and a last that stands for no event."""

    size: Int[Array, ""]  # the new events so far
    latest: Int[Array, ""]  # the tick of the last of them
    depth: Int[Array, ""]  # how many came before it in that tick
    ties: Int[Array, ""]  # how many shared a tick with the one before
    status: Int[Array, ""]
    ticks: Int[Array, "slot"]
    codes: Int[Array, "slot"]

    @classmethod
    def after(cls, ticks: Array, codes: Array, labels: int, max_events: int) -> Self:
        """Room for new events after those of a history."""
        zero, slots = jnp.zeros((), np.int32), ticks.size + max_events + 2
        columns = pad(ticks, slots, never(ticks.dtype)), pad(codes, slots, labels)
        return cls(zero, zero.astype(ticks.dtype), zero, zero, zero, *columns)

    def on(self, timeline: Events, spell: Spell, first: int = 0) -> Events:
        """The new events, from slot `first`. If cut short, they end where they stopped."""
        # Events too dense even for 64-bit ticks can only come from rates that ran away.
        hopeless = timeline.wide & (self.status == Status.COARSE_TICKS)
        return dataclasses.replace(
            timeline,
            ticks=self.ticks[first:-2],
            codes=self.codes[first:-2],
            ends=jnp.maximum(jnp.maximum(self.latest, spell.now), 1)[None],
            status=jnp.where(hopeless, Status.RUNAWAY, self.status).astype(np.int32),
        )


def draw_chances(key: Array, max_events: int) -> Chances:
    """The random words of a whole simulation. In bulk they cost far less than step by step.

    Each row depends only on its number, so a larger `max_events` continues the same sequence.
    """
    # `random.bits` would count in 64 bits, which a TPU lacks. The key may be of any kind.
    hashes = (jax.random.key_data(jax.random.fold_in(key, word)) for word in range(2))
    words = jnp.stack([jnp.bitwise_xor.reduce(words[:2]) for words in hashes])
    own = jax.random.wrap_key_data(words, impl="threefry2x32")
    numbers = jnp.arange(max_events + 1, dtype=np.uint32)
    return jax.random.key_data(jax.vmap(jax.random.fold_in, (None, 0))(own, numbers))


def tick_bits(dtype: np.dtype) -> int:
    """How many bits a simulation's timeline may fill."""
    return 48 if dtype == np.int64 else 30


def empty_timeline(end: Array, tick: Array, origin_parts: Array) -> Events:
    """The clock of a simulation, as one sequence without labels or events."""
    return Events(
        ticks=jnp.zeros(0, end.dtype),
        codes=jnp.zeros(0, np.int32),
        starts=jnp.zeros(1, end.dtype),
        ends=end[None],
        leads=jnp.zeros(1, end.dtype),
        origin_parts=origin_parts,
        tick=tick,
        step=jnp.zeros((), end.dtype),
        status=jnp.zeros((), np.int32),
        labels=(),
        wide=end.dtype == np.int64,
    )


def end_parts(history: Events) -> Float[Array, "part 1"]:
    """The end of a single sequence, as three float32 that add up to it."""
    rest = (history.ends[0] - history.starts[0]) * history.tick
    rest = rest + history.origin_parts[1] + history.origin_parts[2]
    parts = history.origin_parts[0], rest, rest - rest.astype(np.float32)
    return namespace(history).stack(parts).astype(np.float32)


def in_narrowest_ticks(run: Callable[[np.dtype], Events], traced: bool) -> Events:
    """On the host, try 32-bit ticks first, so that any `jit` can take the events."""
    if traced:
        return run(jax.dtypes.canonicalize_dtype(np.int64))
    events = run(np.dtype(np.int32))
    return run(np.dtype(np.int64)) if np.asarray(events.status) == Status.COARSE_TICKS else events


def is_running(timeline: Events, spell: Spell, log: Log) -> Bool[Array, ""]:
    """Whether there is more to simulate."""
    return (spell.now < timeline.ends[0]) & (log.status == Status.OK)


def record(
    chances: Chances, timeline: Events, spell: Spell, log: Log, first: int = 0
) -> tuple[Spell, Log, Int[Array, ""]]:
    """Record the next event if it falls in the spell, or else the reason why that cannot be done.

    The last result is its label's code, or the number of labels if no event was recorded.
    """
    dtype, slot = log.ticks.dtype, first + log.size
    # Time stops just before the event's tick, in which further events see the same rates.
    whole = jnp.minimum((spell.hazard / spell.total).astype(dtype), spell.stop - spell.now - 1)
    tick = spell.now + whole + 1

    arrived = is_running(timeline, spell, log) & ~spell.is_quiet
    status = jnp.where(log.depth == _MOST_IN_A_TICK, Status.COARSE_TICKS, Status.OK)
    status = jnp.where(slot == log.ticks.size - 2, Status.MAX_EVENTS, status)
    status = jnp.where(jnp.isinf(spell.total), Status.RUNAWAY, status)
    status = jnp.where(jnp.isnan(spell.total), Status.BAD_VALUES, status)
    fires = arrived & (status == Status.OK)

    choice, exponential = _draw(chances, log.size + 1)
    hazard = jnp.clip(spell.hazard - whole * spell.total, 0, spell.total) + exponential
    label = jnp.where(fires, _choose(spell.rates, choice), spell.rates.size)
    tied = fires & (tick == log.latest)
    depth = jnp.where(tied, log.depth + 1, jnp.where(fires, 0, log.depth))
    spell = spell._replace(
        now=jnp.where(fires, tick - 1, spell.now), hazard=jnp.where(fires, hazard, spell.hazard)
    )
    log = Log(
        size=log.size + fires,
        latest=jnp.where(fires, tick, log.latest),
        depth=depth,
        ties=log.ties + tied,
        status=jnp.where(arrived, status, log.status).astype(np.int32),
        ticks=put(log.ticks, slot, jnp.where(fires, tick, never(dtype))),
        codes=_insert(log.codes, slot, label, slot - depth * tied),
    )
    return spell, log, label


def _insert(codes: Array, slot: Array, code: Array, lowest: Array) -> Int[Array, "slot"]:
    """Append a code to the sorted ones in the slots from `lowest` up to `slot`."""

    def sinks(state: tuple[Array, Array, Array]) -> Array:
        _, hole, below = state
        return (hole > lowest) & (below > code)

    def sink(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        codes, hole = put(*state), state[1] - sinks(state)
        return codes, hole, get(codes, jnp.maximum(hole - 1, 0))

    codes, hole, _ = while_any(sinks, sink, (codes, slot, get(codes, jnp.maximum(slot - 1, 0))))
    return put(codes, hole, code)


def _draw(chances: Chances, number: Array | int) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """A uniform and an exponential, from two words: alike in either precision."""
    uniform = (get(chances, jnp.asarray(number, np.int32)).astype(float) + 0.5) * 2.0**-32
    return uniform[0], -jnp.log(uniform[1])


def _partial_sums(rates: Float[Array, "label"]) -> list[Array]:
    """A binary tree, from the total down: entry `i` of `n` sums entries `i` and `i + n` below."""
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
        left, right = get(level, index), get(level, index + level.size // 2)
        goes_right = (target >= left) & (right > 0)
        target -= jnp.where(goes_right, left, 0)
        index += jnp.where(goes_right, np.int32(level.size // 2), 0)
    return index
