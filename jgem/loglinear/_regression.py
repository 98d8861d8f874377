"""The shared Poisson solver, applied to any number of states in one compiled shape.

The likelihood needs the events only through their number and their mean design, which make one
row. Many states are stood in for by an importance sample, whose error in the gradient is moved into
that row. The sample then only supplies curvature, so repeating this reaches the exact optimum.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jgem._host import bucket, kernel, pad, to_numpy
from jgem._poisson import Penalty, Solution, solve
from jgem._status import Status
from jgem.loglinear._selection import RIDGE, Estimate, gram, log_prior
from jgem.loglinear._terms import Term

SLIVER = 1e-9  # the share of time lent to a row of events, for the solver skips rows without any

_ROWS = 4096
_TOLERANCE = 1e-2  # of the gradient, in standard errors of a count
_CLOSE_ENOUGH = 0.01  # nats gained by a step
_MAX_STEPS = 60
_HALVINGS = 12

_solve = kernel()(solve)


class Point(NamedTuple):
    """Weights, with the bias that suits them best. `value` includes the weights' prior."""

    weights: Float[np.ndarray, "term"]
    bias: float
    shares: Float[np.ndarray, "state"]  # of the expected events
    value: float


class Regression:
    """The log rate `bias + weights @ design`, fitted to states.

    With no events there is half of one, so that the rate is not zero.
    """

    def __init__(
        self,
        design: Float[np.ndarray, "term state"],
        counts: Int[np.ndarray, "state"],
        exposure: Float[np.ndarray, "state"],
    ) -> None:
        self.events, self.status = max(float(counts.sum()), 0.5), Status.OK
        self._observed = counts / self.events
        seen = np.flatnonzero(counts)
        self._centre = (design[:, seen] @ self._observed[seen]).astype(np.float32)
        # About the events' mean, the drive is small where it matters, so float32 serves.
        self._design = design - self._centre[:, None]
        self.exposure = exposure
        self._leverage: np.ndarray | None = None
        self._mean = self._design[:, seen] @ self._observed[seen]

    def at(self, weights: Float[np.ndarray, "term"]) -> Point:
        """Evaluate weights exactly."""
        drive = (weights.astype(np.float32) @ self._design).astype(float)
        peak = drive.max()
        expected = self.exposure * np.exp(drive - peak)
        level = np.log(self.events / expected.sum()) - peak
        value = self.events * (level + self._mean @ weights - 1) + log_prior(weights)
        return Point(weights, level - self._centre @ weights, expected / expected.sum(), value)

    def maximise(
        self, start: Float[np.ndarray, "term"], free: np.ndarray, enough: float = _CLOSE_ENOUGH
    ) -> Point:
        """The best weights of the terms at the places `free`. The others must start at 0."""
        point = self.at(start)
        for _ in range(_MAX_STEPS if free.size else 0):
            step = np.zeros(start.size)
            step[free] = self._propose(point, free) - point.weights[free]
            trials = (self.at(point.weights + step / 2**turn) for turn in range(_HALVINGS))
            better = next((one for one in trials if one.value > point.value - enough), point)
            gain, point = better.value - point.value, better
            if gain < enough or point.shares.size < _ROWS:
                return point
        if free.size:
            self.status = Status.MAX_ITERATIONS
        return point

    def estimate(self, terms: tuple[Term, ...], point: Point, free: np.ndarray) -> Estimate:
        """The result for the terms at the places `free`, with its covariance."""
        design, shares = self._design[free], point.shares.astype(np.float32)
        design -= (design @ shares)[:, None]
        information = self.events * gram(design, shares) + RIDGE * np.eye(free.size)
        weights = point.weights[free]
        return Estimate(terms, point.bias, weights, np.linalg.inv(information), point.value)

    def _propose(self, point: Point, free: np.ndarray) -> Float[np.ndarray, "term"]:
        if point.shares.size < _ROWS:
            rows, exposure, target = self._design[free], self.exposure, self._mean[free]
        else:
            chosen, factors = self._sample(point.shares)
            rows, exposure = self._design[:, chosen][free], self.exposure[chosen] * factors
            shares = point.shares[chosen] * factors
            exact = (self._design @ point.shares.astype(np.float32))[free]
            target = self._mean[free] + rows @ shares / shares.sum() - exact
        solution = _solve_rows(rows, exposure, target, self.events, point.weights[free])
        if solution.status == Status.BAD_VALUES:
            self.status = Status.BAD_VALUES
        return solution.weights[: free.size]

    def _sample(self, shares: Float[np.ndarray, "state"]) -> tuple[np.ndarray, np.ndarray]:
        """States, and for how many each stands. Those that say most about a weight are favoured."""
        mass = (shares + self._observed).astype(np.float32)
        if self._leverage is None:
            squares = np.square(self._design)
            self._leverage = 1 + (1 / (squares @ mass + 1 / self.events)) @ squares
        chances = mass * self._leverage
        reached = np.cumsum(chances, dtype=float)
        spacing = reached[-1] / (_ROWS - 1)
        chosen = np.searchsorted(reached, (np.arange(_ROWS - 1) + 0.5) * spacing)
        chosen = chosen[np.diff(chosen, prepend=-1) > 0]
        return chosen, np.maximum(spacing / chances[chosen], 1)


def _solve_rows(
    rows: Float[np.ndarray, "term row"],
    exposure: Float[np.ndarray, "row"],
    target: Float[np.ndarray, "term"],
    events: float,
    start: Float[np.ndarray, "term"],
) -> Solution:
    """Fit rows of time, and one row for events whose mean design is `target`."""
    table = np.zeros((_ROWS, bucket(start.size, least=32, base=4)), np.float32)
    table[0, : start.size], table[1 : 1 + exposure.size, : start.size] = target, rows.T
    counts = pad(np.array([events], np.float32), _ROWS, 0)
    drive = start @ (rows - target[:, None])
    # The events' row expects a sliver of what the others do together.
    exposure = exposure / np.sum(exposure * np.exp(np.minimum(drive, 60)))
    exposure = pad(np.append(SLIVER, exposure).astype(np.float32), _ROWS, 0)
    start = pad(start.astype(np.float32), table.shape[1], 0)
    tolerance = np.float32(_TOLERANCE * (1 + events) ** 0.5)
    return to_numpy(
        _solve(table, counts, exposure, Penalty(ridge=RIDGE), start, tolerance=tolerance)
    )
