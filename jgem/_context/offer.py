"""The context tables that a search may use, and how their cells are grouped at each resolution."""

import functools
import itertools
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Bool, Int

from jgem._context.binning import KINDS, LAG_BINS, STAGE_BINS
from jgem._context.covariates import COARSE, FINE
from jgem._context.variables import ORDER, Bins, Variable

CELLS = 1024
_RESOLUTIONS = 9
_ROOM = dict.fromkeys(ORDER, LAG_BINS) | {  # for each variable's values, as a power of two
    Variable.NONE: 1,
    Variable.STAGE: STAGE_BINS,
    Variable.WEEKDAY: 8,
    Variable.SLOT: 128,
    Variable.LAST: KINDS,
    Variable.BEFORE: KINDS,
}


@jax.tree_util.register_static
@dataclass(frozen=True)
class Offer:
    """Tables on covariates, then on clocks, then on the order of events.

    The cell of the values `a` and `b` is `a * stride + b`. The sequences' levels are one more
    table after these.

    Attributes:
        categorical: Whether each covariate holds categories, which have no order.
    """

    categorical: tuple[bool, ...] = ()

    @staticmethod
    def of(bins: Bins) -> "Offer":
        """The tables for a log with these bins."""
        return Offer(tuple(map(bool, bins.covariates.categories)) if bins.covariates else ())

    @property
    def rows(self) -> int:
        """How many variables a situation has."""
        return Variable.COVARIATE + 2 * len(self.categorical)

    @property
    def size(self) -> int:
        """How many tables there are, which is the number of the levels' table."""
        return len(self.variables)

    @functools.cached_property
    def variables(self) -> Int[np.ndarray, "table 2"]:
        """What each table reads."""
        fine, coarse = (range(Variable.COVARIATE + step, self.rows, 2) for step in range(2))
        pairs = [
            *((variable, Variable.NONE) for variable in fine),
            *itertools.combinations(coarse, 2),
            (Variable.SLOT, Variable.NONE),
            (Variable.WEEKDAY, Variable.SLOT),
            (Variable.STAGE, Variable.NONE),
            *((variable, Variable.NONE) for variable in ORDER),
            *itertools.combinations(ORDER, 2),
        ]
        return np.array(pairs, np.int32)

    @property
    def reads_order(self) -> Bool[np.ndarray, "table"]:
        """Which tables read the order of events. The others read what events cannot cause."""
        return np.isin(self.variables[:, 0], ORDER)

    @property
    def strides(self) -> Int[np.ndarray, "table"]:
        """What the first variable is multiplied by."""
        return np.array([self._room(second) for _, second in self.variables], np.int32)

    @functools.cached_property
    def groups(self) -> Int[np.ndarray, "table resolution cell"]:
        """Each cell's group, from the coarsest resolution to the finest."""
        tables = []
        for (first, second), stride in zip(self.variables, self.strides, strict=True):
            a, b = np.divmod(np.arange(CELLS), stride)
            tables.append(self._coarsened(first, a) * stride + self._coarsened(second, b))
        return np.array(tables, np.int32)

    def _room(self, variable: int) -> int:
        if variable < Variable.COVARIATE:
            return _ROOM[Variable(variable)]
        return (FINE, COARSE)[(variable - Variable.COVARIATE) % 2]

    def _coarsened(self, variable: int, values: np.ndarray) -> Int[np.ndarray, "resolution cell"]:
        """The values of an ordered variable are grouped by halving."""
        unordered = variable in (Variable.WEEKDAY, Variable.LAST, Variable.BEFORE)
        if variable >= Variable.COVARIATE:
            unordered = self.categorical[(variable - Variable.COVARIATE) // 2]
        most = 0 if unordered else max(self._room(variable).bit_length() - 2, 0)
        shifts = np.linspace(most, 0, _RESOLUTIONS // 2 + 1).astype(int).repeat(2)[:-1, None]
        # Each width of group comes twice, half a group apart, which rounds off the steps.
        offsets = (1 << shifts) // 2 * (np.arange(_RESOLUTIONS) % 2)[:, None]
        return (values + offsets) >> shifts
