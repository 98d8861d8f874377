"""The penalised Poisson regression that the log-linear and autoregressive models share."""

from jgem._poisson.newton import Solution, solve
from jgem._poisson.penalty import Penalty

__all__ = ["Penalty", "Solution", "solve"]
