"""Work out the situation that context tables read: at any time in a log, or in a simulation."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Int

from jgem._context.covariates import Schedule
from jgem._context.sequences import stage_anchors
from jgem._context.variables import DAY, WEEK, Bins, Variable
from jgem._events.events import Events, never
from jgem._model import LAST_EVENTS
from jgem._pytree import Array
from jgem._windows.gillespie import Moment
from jgem._windows.locate import Locator, take

_ORDER = slice(Variable.AGE, Variable.COVARIATE)
_NO_WAIT = -1  # before a sequence's first event


class Dial(NamedTuple):
    """`Bins` on one timeline, in ticks."""

    lags: Int[Array, "lag"]
    stages: Int[Array, "stage"]
    kinds: Int[Array, "code"]
    slots: Int[Array, ""]
    slot_length: Int[Array, ""]
    first_slots: Int[Array, "sequence"]  # the slot of the week in which each sequence starts
    first_turns: Int[Array, "sequence"]  # the tick after which its next slot begins

    @staticmethod
    def of(bins: Bins, events: Events) -> "Dial":
        """Set bins against the sequences of a log."""
        slots = jnp.maximum(bins.slots, 1).astype(jnp.int32)
        length = DAY / slots.astype(float)
        # The parts are reduced one by one, which float32 can do without rounding.
        phases = jnp.fmod(events.origin_parts.astype(float), WEEK).sum(axis=0) % WEEK
        first = jnp.floor(phases / length)
        # An event stamped 09:00 on a coarse clock fell in the step before, but counts as at 09:00.
        turns = events.starts + events.to_ticks((first + 1) * length - phases) - events.step
        lags, stages, length = map(events.to_ticks, (bins.lags, bins.stages, length))
        length = jnp.maximum(length, 1)
        return Dial(lags, stages, bins.kinds, slots, length, first.astype(jnp.int32), turns)

    def bin_of(self, waits: Int[Array, "*time"]) -> Int[Array, "*time"]:
        """The bins of some times between events."""
        return _locate(self.lags, waits - 1)[0]

    def order(
        self, codes: Array, ticks: Array, before: Array, before_tick: Array, waits: Array
    ) -> Int[Array, "variable *time"]:
        """The variables from `LAST` on, which change only at an event.

        Args:
            codes: The labels of the `LAST_EVENTS`, newest first. No event has the last code.
            ticks: The tick of the newest.
            before: The label of the latest event with another label than the newest.
            before_tick: Its tick.
            waits: The bin of the wait that ended in each of the `LAST_EVENTS`, or `_NO_WAIT`.
        """
        none = self.lags.size
        gap = jnp.where(before == self.kinds.size - 1, none, self.bin_of(ticks - before_tick))
        known = jnp.ones(ticks.shape, bool)
        earlier = total = seen = usual = repeats = jnp.zeros(ticks.shape, jnp.int32)
        for back in range(LAST_EVENTS - 1):
            known &= waits[back] != _NO_WAIT
            same = known & (codes[back + 1] == codes[0])
            total, seen = total + waits[back] * known, seen + known
            usual, repeats = usual + waits[back] * same, repeats + same
            if back == 1:
                earlier = jnp.where(known, waits[back], none)

        def mean(total: Array, count: Array) -> Array:
            return jnp.where(count > 0, total // jnp.maximum(count, 1), none)

        kinds = take(self.kinds, codes[0]), take(self.kinds, before)
        return jnp.stack([*kinds, gap, earlier, mean(total, seen), mean(usual, repeats), repeats])

    def read(
        self, needs: Array, now: Array, sequence: Array, elapsed: Array, age: Array, order: Array
    ) -> tuple[Int[Array, "variable *time"], Int[Array, "*time"]]:
        """The situation just after the ticks `now`, and the ticks that it lasts if nothing occurs.

        Only the variables that `needs` marks can end it.
        """
        stage, stage_lasts = _locate(self.stages, elapsed)
        turns, spent = jnp.divmod(now - take(self.first_turns, sequence), self.slot_length)
        day, slot = jnp.divmod(take(self.first_slots, sequence) + turns + 1, self.slots)
        age, age_lasts = _locate(self.lags, age)
        values = jnp.stack([0 * stage, stage, day % 7, slot, age]).astype(jnp.int32)
        left = jnp.where(needs[Variable.STAGE], stage_lasts, never(now.dtype))
        reads_clock = needs[Variable.WEEKDAY] | needs[Variable.SLOT]
        left = jnp.where(reads_clock, jnp.minimum(left, self.slot_length - spent), left)
        left = jnp.where(needs[Variable.AGE], jnp.minimum(left, age_lasts), left)
        return jnp.concatenate([values, order.astype(jnp.int32)]), left

    def in_simulation(self, needs: Array, moment: Moment) -> tuple[Int[Array, "variable"], Array]:
        """The situation of a simulation, whose stages count from its tick 0."""
        now, last_ticks, trail, trail_codes, _ = moment
        codes, none = jnp.arange(last_ticks.size, dtype=jnp.int32), -never(last_ticks.dtype)

        def latest(ticks: Array) -> tuple[Array, Array]:
            """Among simultaneous events, that of the highest code is last."""
            tick = ticks.max()
            code = jnp.where(ticks == tick, codes, 0).max()
            return jnp.where(tick == none, codes.size, code), tick

        last, tick = latest(last_ticks)
        before = latest(jnp.where(codes == last, none, last_ticks))
        waits = jnp.where(trail[1:] == none, _NO_WAIT, self.bin_of(trail[:-1] - trail[1:]))
        trail_codes = jnp.concatenate([last[None], trail_codes[1:]])
        order = self.order(trail_codes, tick, *before, waits)
        return self.read(needs, now, jnp.int32(0), now, now - tick, order)


def _locate(ends: Int[Array, "bin"], passed: Array) -> tuple[Array, Array]:
    """The bin of the instant just after `passed` ticks, and the ticks left in that bin."""
    forever = never(ends.dtype)
    size = 1 << ends.size.bit_length()
    ends = jnp.pad(ends, (0, size - ends.size), constant_values=np.iinfo(ends.dtype).max)
    place = jnp.zeros(passed.shape, jnp.int32)
    while size := size // 2:
        place += jnp.where(take(ends, place + size - 1) <= passed, jnp.int32(size), 0)
    end = take(ends, place)
    return place, jnp.where(end < forever, end - jnp.maximum(passed, -forever), forever)


class Situations(NamedTuple):
    """The situation at any time in a log. Build it with `of`."""

    dial: Dial
    anchors: Int[Array, "sequence"]  # from which `STAGE` counts
    floors: Int[Array, "sequence"]
    ends: Int[Array, "sequence"]
    by_time: Locator | None
    orders: Int[Array, "place variable"] | None  # before any event, and then after each
    changes: Locator | None = None  # of the covariates
    covariates: Int[Array, "change variable"] | None = None

    @staticmethod
    def of(bins: Bins, events: Events, reads_order: bool) -> "Situations":
        """Prepare a log. Without `reads_order`, the variables from `AGE` on mean nothing."""
        dial, none = Dial.of(bins, events), bins.kinds.size - 1
        clocks = dial, stage_anchors(bins.origin, events), events.floors, events.ends
        if not reads_order:
            return Situations(*clocks, None, None)
        ticks = jnp.pad(events.ticks, (1, 0))
        codes = jnp.pad(events.codes, (1, 0), constant_values=none)
        floors = take(jnp.asarray(events.floors), jnp.searchsorted(events.ends, ticks))
        previous = jnp.roll(ticks, 1).at[0].set(0)
        waits = jnp.where(previous > floors, dial.bin_of(ticks - previous), _NO_WAIT)
        places = jnp.arange(codes.size, dtype=jnp.int32)
        before = lax.cummax(jnp.where(codes != jnp.roll(codes, 1), places - 1, 0).clip(0))
        before = jnp.where(take(ticks, before) > floors, before, 0)

        def trail(values: Array) -> Array:
            # What wraps round lies behind the first event's `_NO_WAIT`, and so is never read.
            return jnp.stack([jnp.roll(values, back) for back in range(LAST_EVENTS)])

        earlier = take(codes, before), take(ticks, before)
        orders = dial.order(trail(codes), ticks, *earlier, trail(waits)).T.astype(jnp.int16)
        return Situations(*clocks, Locator.of(ticks[1:], events.ends[-1]), orders)

    def following(self, schedule: Schedule) -> "Situations":
        """The same situations, with covariates."""
        changes = Locator.of(schedule.ticks.astype(self.ends.dtype), self.ends[-1])
        return self._replace(changes=changes, covariates=schedule.rows)

    def workload(self, needs: Bool[Array, "variable"]) -> tuple[Array, Array]:
        """About how often the situation changes after each event, and by the clocks in all."""
        dial, sequences = self.dial, (self.ends > self.floors).sum()
        turns = needs[Variable.STAGE] * sequences * float(dial.stages.size)
        turns += needs[Variable.WEEKDAY : Variable.AGE].any() * self.ends[-1] / dial.slot_length
        if self.changes is not None:
            turns += needs[Variable.COVARIATE] * self.changes.stops[0]
        after_events = needs[_ORDER].any() + needs[Variable.AGE] * (dial.lags.size / 2)
        return after_events.astype(jnp.float32), turns.astype(jnp.float32)

    def after(
        self, needs: Bool[Array, "variable"], now: Int[Array, "time"], sequence: Int[Array, "time"]
    ) -> tuple[Int[Array, "variable time"], Int[Array, "time"]]:
        """The situation just after each tick, and the ticks that it lasts."""
        values, left = self._of_clocks_and_order(needs, now, sequence)
        if self.changes is None:
            return values, left
        bounds = take(self.floors, sequence), take(self.ends, sequence) - 1
        place = self.changes.count(jnp.clip(now, *bounds))
        values = jnp.concatenate([values, take(self.covariates, place - 1).T.astype(jnp.int32)])
        to_change = take(self.changes.values, place) - jnp.maximum(now, 0)
        return values, jnp.where(needs[Variable.COVARIATE], jnp.minimum(left, to_change), left)

    def _of_clocks_and_order(
        self, needs: Array, now: Array, sequence: Array
    ) -> tuple[Array, Array]:
        elapsed, forever = now - take(self.anchors, sequence), never(now.dtype)
        if self.by_time is None:
            order = jnp.zeros((Variable.COVARIATE - Variable.LAST, now.size), jnp.int32)
            return self.dial.read(needs, now, sequence, elapsed, now, order)
        floors = take(self.floors, sequence)
        place = self.by_time.count(jnp.clip(now, floors, take(self.ends, sequence)))
        latest = take(self.by_time.values, place - 1)
        known = (place > 0) & (latest > floors)
        age, order = jnp.where(known, now - latest, forever), take(self.orders, place * known).T
        values, left = self.dial.read(needs, now, sequence, elapsed, age, order)
        to_event = take(self.by_time.values, place) - jnp.maximum(now, 0)
        return values, jnp.where(needs[_ORDER].any(), jnp.minimum(left, to_event), left)
