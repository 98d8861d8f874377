"""Pictures of models and logs. Each takes matplotlib axes or makes some, and returns them."""

from jgem.plot._check import fit_check
from jgem.plot._covariate import covariate
from jgem.plot._effect import effect
from jgem.plot._graph import graph
from jgem.plot._path import path
from jgem.plot._raster import raster
from jgem.plot._trace import trace

__all__ = ["covariate", "effect", "fit_check", "graph", "path", "raster", "trace"]
