"""Terms of the log rate that depend on the situation, and not on one parent's windows.

A *situation* is a few small integers, one for each `Variable`. A term is the product of two
*factors*, each a function of one variable. Situations change only at known times, so every rate
stays a step function and its integral exact.
"""

from enum import IntEnum
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from jgem._events.events import Events, never
from jgem._host import is_traced, namespace
from jgem._model import LAST_EVENTS
from jgem._pytree import Array, pytree, static
from jgem._windows.simulate import Moment
from jgem.loglinear._habits import NO_WAIT, habits
from jgem.loglinear._sequences import stage_anchors

DAY, WEEK = 86_400, 7 * 86_400
RAMP = 4  # the fewest bins over which a factor of a lag fades


class Variable(IntEnum):
    """What a factor `(variable, a, b)` reads. Unless stated, it is 1 if `a <= value < b`."""

    NONE = 0  # always 0
    LAST = 1  # the label of the latest event
    BEFORE = 2  # the label of the latest event with another label than that
    AGE = 3  # the bin of the time since the latest event; it fades over `RAMP + a` bins to 0 at `b`
    GAP = 4  # the bin of the time between those two events; it fades likewise
    STAGE = 5  # the bin of the time since the sequence began
    WEEKDAY = 6  # from Thursday, the first day of the Unix epoch
    SLOT = 7  # the bin of the time of day
    WAVE = 8  # the same bin; the factor is a cosine of `a` periods a day, `b` quarters late
    # Habits, over the `LAST_EVENTS` latest events. Their factors fade, as those of `AGE` do.
    EARLIER = 9  # the bin of the wait between the third and the second latest
    PACE = 10  # the mean bin of the waits between them all, rounded down
    USUAL = 11  # that of the waits that followed the label which came last
    REPEATS = 12  # how many more of them have that label


CLOCK = (Variable.WEEKDAY, Variable.SLOT, Variable.WAVE)
ORDER = tuple(one for one in Variable if one not in (Variable.NONE, Variable.STAGE, *CLOCK))


class Needs(NamedTuple):
    """Which groups of variables are read. The others stay 0, and never end a situation."""

    order: Bool[Array, ""]
    stage: Bool[Array, ""]
    clock: Bool[Array, ""]

    @staticmethod
    def of(variables: Int[Array, "..."]) -> "Needs":
        """What factors with these variables need."""
        xp, groups = namespace(variables), (ORDER, [Variable.STAGE], CLOCK)
        return Needs(*(xp.isin(variables, np.array(group, np.int32)).any() for group in groups))


EVERYTHING = Needs(True, True, True)


@pytree
class Bins:
    """How times are sorted into bins, in the user's unit.

    Attributes:
        lags: The increasing ends of the bins of ages, gaps and waits.
        stages: The increasing ends of the bins of `STAGE`.
        slots: The number of equal bins in a day, or 0 if the clock plays no part.
        origin: The time from which `STAGE` counts in every sequence, as `split_origins` writes it.
            If None, it counts from each sequence's start, as it was before any split.
        habits: Whether the habits are worked out. If not, they are all 0.
    """

    lags: Float[Array, "lag"]
    stages: Float[Array, "stage"]
    slots: Int[Array, ""]
    origin: Float[Array, "part 1"] | None = None
    habits: bool = static(default=False)


@pytree
class Context:
    """Each label's context terms. A spare term has no weight, and factors that read `NONE`.

    Attributes:
        bins: The bins that the variables count in.
        factors: Each term's two factors, as `(variable, a, b)`.
        weights: Each term's weight.
    """

    bins: Bins
    factors: Int[Array, "label term 2 3"]
    weights: Float[Array, "label term"]


def term_values(
    factors: Int[Array, "*term 2 3"], situations: Int[Array, "*time variable"], slots: Array
) -> Float[Array, "..."]:
    """What terms' weights are multiplied by, with the axes of the times and then of the terms."""
    values = _factor_values(factors, situations, slots)
    return values[..., 0] * values[..., 1]


def factor_tables(
    factors: Int[np.ndarray, "*factor 3"], highest: int, slots: Array
) -> Float[np.ndarray, "value *factor"]:
    """Factors at each value of their variables, up to the highest."""
    return _factor_values(factors, np.arange(highest + 1)[:, None].repeat(len(Variable), 1), slots)


def context_drive(
    factors: Int[np.ndarray, "term 2 3"],
    weights: Float[np.ndarray, "term"],
    situations: Int[np.ndarray, "time variable"],
    slots: Array,
) -> Float[np.ndarray, "time"]:
    """`term_values(...) @ weights`, from one table for all the terms in the same two variables."""
    tables, variables = factor_tables(factors, situations.max(initial=0), slots), factors[..., 0]
    drive = np.zeros(len(situations))
    for first, second in np.unique(variables, axis=0):
        alike = (variables == (first, second)).all(axis=1)
        table = (tables[:, alike, 0] * weights[alike]) @ tables[:, alike, 1].T
        drive += table[situations[:, first], situations[:, second]]
    return drive


def _factor_values(
    factors: Int[Array, "*factor 3"], situations: Int[Array, "*time variable"], slots: Array
) -> Float[Array, "..."]:
    xp = namespace(factors, situations, slots)
    variable, a, b = (
        factors[..., part].reshape((1,) * (situations.ndim - 1) + factors.shape[:-1])
        for part in range(3)
    )
    value = xp.take(situations, factors[..., 0], axis=-1, mode="clip")
    fades = (variable == int(Variable.AGE)) | (variable == int(Variable.GAP))
    fades |= variable >= int(Variable.EARLIER)
    boxes = xp.clip((b - value) / xp.where(fades, RAMP + a, 1), 0, 1) * (fades | (value >= a))
    waves = xp.cos(2 * np.pi * (a * (value + 0.5) / xp.maximum(slots, 1) - b / 4))
    return xp.where(variable == int(Variable.WAVE), waves, boxes)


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
