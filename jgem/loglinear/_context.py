"""Terms of the log rate that depend on the situation, and not on one parent's windows.

A *situation* is a few small integers, one for each `Variable`. A term is the product of two
*factors*, each a function of one variable. Situations change only at known times, so every rate
stays a step function and its integral exact.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._host import namespace
from jgem._pytree import Array, pytree, static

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
_HABITS = (Variable.EARLIER, Variable.PACE, Variable.USUAL, Variable.REPEATS)
_FADING = (Variable.AGE, Variable.GAP, *_HABITS)
ORDER = (Variable.LAST, Variable.BEFORE, *_FADING)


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
    fades = sum(variable == int(one) for one in _FADING) > 0
    boxes = xp.clip((b - value) / xp.where(fades, RAMP + a, 1), 0, 1) * (fades | (value >= a))
    waves = xp.cos(2 * np.pi * (a * (value + 0.5) / xp.maximum(slots, 1) - b / 4))
    return xp.where(variable == int(Variable.WAVE), waves, boxes)
