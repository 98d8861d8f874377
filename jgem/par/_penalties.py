"""The options of `fit` and `path`, and the solver's penalty that they stand for."""

from typing import Any, Literal, TypedDict

import numpy as np
from jax.sharding import Mesh

from jgem._errors import InputError
from jgem._events.names import encode
from jgem._host import namespace, pad
from jgem._poisson import Penalty
from jgem._pytree import Array
from jgem.par._inputs import as_floats, as_strengths

NORMS = ("l1", "group", "nuclear")


class Options(TypedDict, total=False):
    """What `fit` and `path` take besides the model's settings.

    `factors`, `mask` and `signs` broadcast to [child, parent], in the order of the sorted labels,
    or are [child, parent, lag].

    Attributes:
        lags: How many past bins have weights of their own; 1 by default.
        covariates: [time, covariate] inputs to the log rates, with weights free of any penalty.
        norm: `"l1"`, the default; `"group"`, the sum of the lengths of each child's groups of
            weights; or `"nuclear"`, the sum of the singular values, which favours a low rank.
        groups: A name for each parent, to group the weights by. By default a group is one parent.
        ridge: Adds `ridge * sum(weights**2) / 2`, which with `"l1"` is the elastic net.
        factors: Multiply each weight's penalty; a group takes the mean of its own.
        mask: False where a weight must be zero.
        signs: 1 where a weight may not be negative, -1 where it may not be positive, else 0.
        max_iterations: For each node and penalty; 500 by default.
        mesh: Devices to spread the nodes over.
    """

    lags: int
    covariates: Any
    norm: Literal["l1", "group", "nuclear"]
    groups: Any
    ridge: Any
    factors: Any
    mask: Any
    signs: Any
    max_iterations: int
    mesh: Mesh | None


def unit_penalty(options: Options, nodes: int, lags: int, covariates: int) -> Penalty:
    """The penalty at strength 1. A field is [feature], or [child, feature] if it has to be."""
    given = {name: value for name, value in options.items() if value is not None}
    norm, features = options.get("norm", "l1"), nodes * lags + covariates
    if unknown := given.keys() - Options.__annotations__.keys():
        raise InputError(f"unknown option {min(unknown)!r}; there are {[*Options.__annotations__]}")
    if norm not in NORMS:
        raise InputError(f"norm must be one of {NORMS}, not {norm!r}")
    if norm == "nuclear" and (clash := given.keys() & {"factors", "mask", "signs", "mesh"}):
        raise InputError(f"the nuclear norm ties all weights together: it takes no {min(clash)}=")
    if norm != "group" and "groups" in given:
        raise InputError('groups= needs norm="group"')

    def spread(array: Array, name: str, for_covariates: float) -> Array:
        if array.ndim == 0:
            return pad(namespace(array).full(nodes * lags, array), features, for_covariates)
        shape = (nodes, nodes, lags) if array.ndim == 3 else (nodes, nodes)
        array = as_floats(array, name, shape).reshape(nodes, nodes, -1)
        array = namespace(array).broadcast_to(array, (nodes, nodes, lags))
        return pad(array.reshape(nodes, -1), features, for_covariates)

    def choice(name: str, values: tuple[int, ...]) -> Array:
        array = given.get(name, values[0])
        array = as_floats(array, name, None, f"one of {values}", lambda x: np.isin(x, values))
        return spread(array, name, values[0])

    factors = spread(as_strengths(given.get("factors", 1), "factors", None), "factors", 0)
    ridge = spread(as_strengths(given.get("ridge", 0), "ridge"), "ridge", 0)
    mask, signs = choice("mask", (True, False)), choice("signs", (0, 1, -1))
    xp = namespace(mask, signs)
    lower = xp.where((mask != 0) & (signs <= 0), -np.inf, 0)
    upper = xp.where((mask != 0) & (signs >= 0), np.inf, 0)
    if norm != "group":
        return Penalty(factors, ridge, lower, upper)

    of_parents = encode(given.get("groups", np.arange(nodes)), "groups").codes
    if len(of_parents) != nodes:
        raise InputError(f"groups must name a group for each of the {nodes:,} parents")
    of_parents = np.unique(of_parents, return_inverse=True)[1]
    groups = np.append(np.repeat(of_parents, lags), np.arange(nodes * lags, features))
    grouped = Penalty(0.0, ridge, lower, upper, groups=groups.astype(np.int32))
    means = grouped.pooled(factors) / np.bincount(groups)[groups]
    return Penalty(0.0, ridge, lower, upper, means, grouped.groups)
