"""The options that every learner takes, checked and set against a log's labels."""

from collections.abc import Iterable
from datetime import timedelta
from numbers import Integral, Real
from typing import NamedTuple, TypedDict

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool

from jgem._errors import InputError
from jgem._events.events import Events, Label, find_label
from jgem._events.times import as_duration
from jgem._host import is_traced
from jgem._search.constraints import Pairs, edge_masks, without_cycles
from jgem._search.settings import Settings


class Options(TypedDict, total=False):
    """What every `learn` takes. `jgem.learn` documents them."""

    fdr: float
    horizon: float | timedelta | None
    forbidden: Pairs
    required: Pairs
    self_loops: bool
    acyclic: bool
    inputs: Iterable[Label]
    context: bool
    max_windows: int | None
    settings: Settings
    progress: bool
    mesh: Mesh | None


class Request(NamedTuple):
    """The options, ready for use. A horizon of 0 is to be chosen from the log."""

    fdr: float
    horizon: float
    allowed: Bool[np.ndarray, "child parent"]
    required: Bool[np.ndarray, "child parent"]
    is_input: Bool[np.ndarray, "label"]
    context: bool
    max_windows: int | None
    settings: Settings
    progress: bool
    acyclic: bool


def check_options(events: Events, options: Options) -> Request:
    """Refuse what cannot be used, and fill in the defaults."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"learn() got an unexpected keyword argument {min(unknown)!r}")
    labels, fdr, most = events.labels, options.get("fdr", 0.05), options.get("max_windows")
    if not is_traced(fdr) and not (isinstance(fdr, Real) and 0 < fdr < 1):
        raise InputError(f"fdr must lie between 0 and 1, not {fdr!r}")
    horizon = options.get("horizon")
    horizon = 0.0 if horizon is None else as_duration(horizon, "horizon")
    if not is_traced(events, horizon) and horizon and events.to_ticks(horizon) < events.grain:
        raise InputError(f"a horizon of {horizon:g} is shorter than the log's clock can tell")

    constraints = options.get("forbidden", ()), options.get("required", ())
    allowed, required = edge_masks(labels, *constraints, options.get("self_loops", True))
    inputs, is_input = options.get("inputs", ()), np.zeros(len(labels), bool)
    for label in [inputs] if isinstance(inputs, str | int) else inputs:
        is_input[find_label(labels, label)] = True
    allowed &= is_input[None] | ~is_input[:, None]
    for child, _ in np.argwhere(required & ~allowed):
        raise InputError(f"{labels[child]!r} is an input, so no edge into it can be required")

    acyclic = options.get("acyclic", False)
    if acyclic and is_traced(events, fdr):
        raise InputError("acyclic=True works only outside jit and vmap")
    if acyclic and (without_cycles(required, required) != required).any():
        raise InputError("the required edges form a cycle, which acyclic=True rules out")

    if most is None and is_traced(events):
        raise InputError("under jit or vmap, learn needs max_windows= to fix its shapes")
    if most is not None and (
        not isinstance(most, Integral) or most < max(required.sum(1).max(), 1)
    ):
        raise InputError(f"max_windows={most!r} leaves no room for a label's edges")
    context, settings = options.get("context", True), options.get("settings", Settings())
    progress = options.get("progress", True)
    masks = allowed, required, is_input
    return Request(fdr, horizon, *masks, context, most, settings, progress, acyclic)
