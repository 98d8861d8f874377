"""The variables that context tables read, and the bins that make each a small integer.

A *situation* holds one value of each variable. It changes only at known times, so every rate stays
a step function and its integral is exact.
"""

from enum import IntEnum

import numpy as np
from jaxtyping import Float, Int

from jgem._context.covariates import COARSE, FINE, CovariateBins
from jgem._model import LAST_EVENTS
from jgem._pytree import Array, pytree

DAY, WEEK = 86_400, 7 * 86_400


class Variable(IntEnum):
    """What a table may read. `LAST` to `REPEATS` describe the order of the latest events."""

    NONE = 0  # always 0
    STAGE = 1  # the bin of the time since the sequence began
    WEEKDAY = 2  # from Thursday, the first day of the Unix epoch
    SLOT = 3  # the bin of the time of day
    AGE = 4  # the bin of the time since the latest event
    LAST = 5  # the kind of the latest event
    BEFORE = 6  # the kind of the latest event with another label than that
    GAP = 7  # the bin of the time between those two events
    EARLIER = 8  # the bin of the wait between the third and the second latest events
    PACE = 9  # the mean bin of the waits among the `LAST_EVENTS`, rounded down
    USUAL = 10  # the same, for those waits that followed the label which came last
    REPEATS = 11  # how many more of the `LAST_EVENTS` have that label
    COVARIATE = 12  # the first covariate's fine bin; then its coarse bin, and so on for the others


ORDER = tuple(variable for variable in Variable if Variable.AGE <= variable < Variable.COVARIATE)


@pytree
class Bins:
    """How times and labels are sorted into bins. Times are in the user's unit.

    Attributes:
        lags: The upper ends of the bins of ages, gaps and waits. One more bin lies beyond them.
        stages: The upper ends of the bins of `STAGE`, likewise.
        slots: The number of equal bins in a day, or 0 if the clock plays no part.
        kinds: Each label's value of `LAST` and `BEFORE`, and then the value for no event.
        origin: The time from which `STAGE` counts, as three float32 that add up to it. It is NaN
            if each sequence counts from its own start, as that was before any split.
        covariates: The covariates' bins, if there are any.
    """

    lags: Float[Array, "lag"]
    stages: Float[Array, "stage"]
    slots: Int[Array, ""]
    kinds: Int[Array, "code"]
    origin: Float[Array, "part 1"]
    covariates: CovariateBins | None = None

    @property
    def sizes(self) -> Int[np.ndarray, "variable"]:
        """How many values each variable has, on the host."""
        kinds = int(np.max(self.kinds)) + 1
        others = {
            Variable.NONE: 1,
            Variable.STAGE: self.stages.size + 1,
            Variable.WEEKDAY: 7,
            Variable.SLOT: max(int(self.slots), 1),
            Variable.LAST: kinds,
            Variable.BEFORE: kinds,
            Variable.REPEATS: LAST_EVENTS,
        }
        sizes = [others.get(variable, self.lags.size + 1) for variable in list(Variable)[:-1]]
        return np.array(
            sizes + [FINE, COARSE] * len(self.covariates.names if self.covariates else ())
        )
