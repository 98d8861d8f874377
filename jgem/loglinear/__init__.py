"""Log-linear event models, in continuous time.

A label's log rate is a sum of one weight for each window on a parent's recent events, and of terms
for the context that would otherwise pass for edges.
"""

from jgem._rates.report import ContextTerm
from jgem.loglinear._fit import Fit, fit
from jgem.loglinear._learn import learn
from jgem.loglinear._model import Model, model
from jgem.loglinear._statistics import Statistics, statistics
from jgem.loglinear._structure import Structure, structure

__all__ = [
    "ContextTerm",
    "Fit",
    "Model",
    "Statistics",
    "Structure",
    "fit",
    "learn",
    "model",
    "statistics",
    "structure",
]
