"""Timescale graphical event models (Gunawardana and Meek, AISTATS 2016).

A label's rate is looked up in a table, by the clipped counts of its parents' events in look-back
windows.
"""

from jgem.tgem._fit import Fit, Step, Trace, fit
from jgem.tgem._learn import learn
from jgem.tgem._model import Model, TableRow, model
from jgem.tgem._operators import add_edge, extend, merge_windows, remove_edge, retract, split_window
from jgem.tgem._rate_table import rate_table
from jgem.tgem._search import backward_search, forward_search, search
from jgem.tgem._statistics import Statistics, bic, project, statistics
from jgem.tgem._structure import Structure, structure

__all__ = [
    "Fit",
    "Model",
    "Statistics",
    "Step",
    "Structure",
    "TableRow",
    "Trace",
    "add_edge",
    "backward_search",
    "bic",
    "extend",
    "fit",
    "forward_search",
    "learn",
    "merge_windows",
    "model",
    "project",
    "rate_table",
    "remove_edge",
    "retract",
    "search",
    "split_window",
    "statistics",
    "structure",
]
