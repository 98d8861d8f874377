"""Clipped Poisson autoregression on binned counts (Mark, Raskutti and Willett).

A node's log rate is linear in a decaying sum of every node's clipped counts.
"""

from jgem.par._clusters import clusters
from jgem.par._counts import Counts, as_counts
from jgem.par._fit import Fit, fit, path
from jgem.par._learn import learn
from jgem.par._model import Model, model
from jgem.par._on_counts import largest_penalty, log_likelihood, objective, simulate
from jgem.par._penalties import Options

__all__ = [
    "Counts",
    "Fit",
    "Model",
    "Options",
    "as_counts",
    "clusters",
    "fit",
    "largest_penalty",
    "learn",
    "log_likelihood",
    "model",
    "objective",
    "path",
    "simulate",
]
