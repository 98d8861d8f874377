"""What a model's context says of a covariate."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jgem._context.covariates import COARSE, FINE
from jgem._context.tables import Context
from jgem._context.variables import Variable
from jgem._errors import InputError
from jgem._events.names import listed


class CovariateResponse(NamedTuple):
    """A label's log rate ratio on a grid of covariates, against its mean in training.

    Attributes:
        names: One or two covariates.
        axes: The numbers or the categories of each.
        effects: The log rate ratios, with an axis for each. Where the covariate acts together with
            others, those are averaged over their values in training.
    """

    names: tuple[str, ...]
    axes: tuple[np.ndarray, ...]
    effects: Float[np.ndarray, "*value"]


def covariate_response(
    context: Context | None, child: int, names: tuple[str, ...]
) -> CovariateResponse:
    """The partial dependence of one label's log rate on some covariates."""
    bins = None if context is None else context.bins.covariates
    if context is None or bins is None or not set(names) <= set(bins.names):
        known = f"only on {listed(bins.names)}" if bins else "on no covariate"
        raise InputError(f"the rates depend {known}, not on {listed(names)}")
    places, stride = [bins.names.index(name) for name in names], FINE // COARSE * (len(names) - 1)
    numbers = [
        np.arange(len(bins.categories[at]))
        if bins.categories[at]
        else np.unique(bins.ends[at, stride // 2 :: stride or 1])
        for at in places
    ]
    usual = bins.replay.values[np.linspace(0, len(bins.replay.values) - 1, 256).astype(int)]
    grid = np.stack(np.meshgrid(*numbers, indexing="ij"), axis=-1)
    values = np.tile(usual, (*grid.shape[:-1], 1, 1))
    values[..., places] = grid[..., None, :]

    def mean_effect(values: np.ndarray) -> np.ndarray:
        rows = bins.rows(values.reshape(-1, len(bins.names))).astype(int)
        rows = np.pad(rows, ((0, 0), (Variable.COVARIATE, 0)))
        total = np.zeros(len(rows))
        tables = context.variables[child], context.strides[child], context.values[child]
        for (first, second), stride, cells in zip(*tables, strict=True):
            if first >= Variable.COVARIATE:
                total += cells[rows[:, first] * stride + rows[:, second]]
        return total.reshape(values.shape[:-1]).mean(axis=-1)

    axes = (
        np.array(bins.categories[at]) if bins.categories[at] else own
        for at, own in zip(places, numbers, strict=True)
    )
    return CovariateResponse(names, tuple(axes), mean_effect(values) - mean_effect(usual))
