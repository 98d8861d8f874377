"""Work out the situation that context terms read: at any time in a log, or in a simulation."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Int

from jgem._events.events import Events, never
from jgem._host import is_traced, namespace
from jgem._model import LAST_EVENTS
from jgem._pytree import Array
from jgem._windows.simulate import Moment
from jgem.loglinear._context import CLOCK, DAY, ORDER, WEEK, Bins, Needs, Variable
from jgem.loglinear._habits import NO_WAIT, habits
from jgem.loglinear._sequences import stage_anchors


class Recent(NamedTuple):
    """The labels and ticks of the events that `LAST` and `BEFORE` name, and the habits. For no
    event: a label past the last, and the tick `-never`.
    """

    last: Int[Array, "*time"]
    before: Int[Array, "*time"]
    last_tick: Int[Array, "*time"]
    before_tick: Int[Array, "*time"]
    habits: Int[Array, "*time 4"]

    @staticmethod
    def in_simulation(moment: Moment, dial: "Dial", with_habits: bool) -> "Recent":
        """Pick them from each label's latest tick. Among ties, the highest code is last."""
        _, last_ticks, trail, trail_codes, _ = moment
        codes, none = jnp.arange(last_ticks.size, dtype=np.int32), -never(last_ticks.dtype)
        found = []
        for _ in range(2):
            tick = last_ticks.max()
            code = jnp.where(
                tick == none, codes.size, jnp.where(last_ticks == tick, codes, 0).max()
            )
            last_ticks = jnp.where(codes == code, none, last_ticks)
            found.append((code, tick))
        ways = jnp.zeros(4, np.int32)
        if with_habits:
            waits = jnp.where(trail[1:] == none, NO_WAIT, dial.bin_of(trail[:-1] - trail[1:]))
            ways = habits(trail_codes[0], zip(trail_codes[1:], waits, strict=True), dial.lags.size)
        return Recent(found[0][0], found[1][0], found[0][1], found[1][1], ways)


class Dial(NamedTuple):
    """`Bins` on one timeline, in ticks."""

    lags: Int[Array, "lag"]
    stages: Int[Array, "stage"]
    slots: Int[Array, ""]
    slot_length: Int[Array, ""]
    first_slots: Int[Array, "sequence"]  # the slot of the week in which each sequence starts
    first_turns: Int[Array, "sequence"]  # the tick after which its next slot begins

    @staticmethod
    def of(bins: Bins, events: Events) -> "Dial":
        """Set bins against the sequences of a log."""
        xp = namespace(bins, events)
        slots = xp.maximum(bins.slots, 1)
        length = DAY / slots.astype(float)
        # The parts are reduced one by one, which float32 can do without rounding.
        phases = xp.fmod(events.origin_parts.astype(float), WEEK).sum(axis=0) % WEEK
        first = xp.floor(phases / length)
        # An event stamped 09:00 on a coarse clock fell in the step before, but counts as at 09:00.
        turns = events.starts + events.to_ticks((first + 1) * length - phases) - events.step
        lags, stages, length = map(events.to_ticks, (bins.lags, bins.stages, length))
        return Dial(lags, stages, slots, xp.maximum(length, 1), first.astype(np.int32), turns)

    def bin_of(self, waits: Int[Array, "*time"]) -> Int[Array, "*time"]:
        """The bins of some times between events."""
        return _locate(self.lags, waits - 1)[0].astype(np.int32)

    def read(
        self, needs: Needs, now: Array, sequence: Array, elapsed: Array, recent: Recent | None
    ) -> tuple[Int[Array, "*time variable"], Int[Array, "*time"]]:
        """The situation just after the ticks `now`, and how long it lasts if nothing occurs."""
        xp = namespace(self, needs, now, elapsed, recent)
        forever = never(now.dtype)
        values, left = [xp.zeros_like(now, np.int32)] * len(Variable), xp.full_like(now, forever)

        def note(needed: Array, found: dict[Variable, Array], lasts: Array) -> Array:
            for variable, value in found.items():
                values[variable] = xp.where(needed, value, 0).astype(np.int32)
            return xp.where(needed, xp.minimum(left, lasts), left)

        if recent is not None:
            age, lasts = _locate(self.lags, now - recent.last_tick)
            gap = self.bin_of(recent.last_tick - recent.before_tick)
            gap = xp.where(recent.before_tick == -forever, self.lags.size, gap)
            order = (recent.last, recent.before, age, gap, *xp.moveaxis(recent.habits, -1, 0))
            left = note(needs.order, dict(zip(ORDER, order, strict=True)), lasts)
        if _may_be(needs.stage):
            stage, lasts = _locate(self.stages, elapsed)
            left = note(needs.stage, {Variable.STAGE: stage}, lasts)
        if _may_be(needs.clock):
            turns, spent = xp.divmod(now - xp.take(self.first_turns, sequence), self.slot_length)
            day, slot = xp.divmod(xp.take(self.first_slots, sequence) + turns + 1, self.slots)
            clock = dict(zip(CLOCK, (day % 7, slot, slot), strict=True))
            left = note(needs.clock, clock, self.slot_length - spent)
        return xp.stack(values, axis=-1), left


def _may_be(needed: Bool[Array, ""]) -> bool:
    return is_traced(needed) or bool(needed)


def _locate(ends: Int[Array, "bin"], passed: Array) -> tuple[Array, Array]:
    """The bin of the instant just after `passed` ticks, and the ticks left in that bin."""
    xp = namespace(ends, passed)
    if xp is np:
        place = np.searchsorted(ends, passed, side="right")
    else:  # comparisons alone, which the simulator's loop can fuse
        place = xp.searchsorted(ends, passed, side="right", method="compare_all")
    left = xp.take(ends, place, mode="clip") - xp.maximum(passed, -never(ends.dtype))
    return place, xp.where(place < ends.size, left, never(ends.dtype))


class Situations(NamedTuple):
    """The situation at any time in a log. Build it with `of`."""

    dial: Dial
    anchors: Int[Array, "sequence"]  # from which `STAGE` counts
    floors: Int[Array, "sequence"]
    ends: Int[Array, "sequence"]
    ticks: Int[Array, "place"]  # the events, between one at `-never` and one at `never`
    codes: Int[Array, "place"]
    run_starts: Int[Array, "place"]  # the first of the consecutive events with the same label
    habits: Int[Array, "place 4"]  # or one row of zeros, if they are not worked out

    @staticmethod
    def of(bins: Bins, events: Events) -> "Situations":
        """Prepare a log."""
        xp = namespace(bins, events)
        forever, none = (
            np.array([never(events.ticks.dtype)], events.ticks.dtype),
            len(events.labels),
        )
        ticks = xp.concatenate([-forever, events.ticks, forever])
        codes = xp.pad(events.codes, 1, constant_values=none)
        starts = xp.where(codes != xp.roll(codes, 1), xp.arange(codes.size, dtype=np.int32), 0)
        starts = np.maximum.accumulate(starts) if xp is np else lax.cummax(starts)
        dial, anchors = Dial.of(bins, events), stage_anchors(bins.origin, events)
        ways = _habits_after_each(dial, events) if bins.habits else np.zeros((1, 4), np.int32)
        return Situations(dial, anchors, events.floors, events.ends, ticks, codes, starts, ways)

    def after(
        self, needs: Needs, now: Int[Array, "time"], sequence: Int[Array, "time"]
    ) -> tuple[Int[Array, "time variable"], Int[Array, "time"]]:
        """The situation just after each tick, and the ticks that it lasts."""
        xp = namespace(self, needs, now, sequence)
        elapsed = now - xp.take(self.anchors, sequence)
        if not _may_be(needs.order):
            return self.dial.read(needs, now, sequence, elapsed, None)
        floors = xp.take(self.floors, sequence)
        seen = xp.minimum(now, xp.take(self.ends, sequence))
        latest = xp.searchsorted(self.ticks, seen, side="right") - 1
        places = xp.stack([latest, xp.maximum(xp.take(self.run_starts, latest) - 1, 0)])
        places = xp.where(xp.take(self.ticks, places) > floors[None], places, 0)
        ways = xp.take(self.habits, places[0], axis=0, mode="clip")
        (last, before), ticks = xp.take(self.codes, places), xp.take(self.ticks, places)
        recent = Recent(last, before, ticks[0], ticks[1], ways)
        situations, left = self.dial.read(needs, now, sequence, elapsed, recent)
        to_event = xp.take(self.ticks, latest + 1, mode="clip") - now
        return situations, xp.where(needs.order, xp.minimum(left, to_event), left)


def _habits_after_each(dial: Dial, events: Events) -> Int[Array, "place 4"]:
    """The habits before any event, and then after each."""
    xp, ticks = namespace(dial, events), events.ticks
    floors = xp.take(events.floors, xp.searchsorted(events.ends, ticks), mode="clip")
    previous = xp.concatenate([floors[:1], ticks[:-1]])
    waits = xp.where(previous > floors, dial.bin_of(ticks - previous), NO_WAIT)
    waits = xp.pad(waits, (LAST_EVENTS, 0), constant_values=NO_WAIT)
    codes = xp.pad(events.codes, (LAST_EVENTS, 0))

    def back(values: Array, steps: int) -> Array:
        return values[LAST_EVENTS - 1 - steps : values.size - steps]

    steps = ((back(codes, step + 1), back(waits, step)) for step in range(LAST_EVENTS - 1))
    return habits(back(codes, 0), steps, dial.lags.size)
