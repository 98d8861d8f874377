"""The checks and conversions that every verb applies to its arguments."""

from typing import Any

import jax
import numpy as np

from jgem._errors import InputError
from jgem._events.events import Events, as_events
from jgem._events.times import as_fraction
from jgem._host import is_traced, to_numpy
from jgem._model import Fit, Model
from jgem._pytree import Array


def as_model(model: Model | Fit) -> Model:
    """The model itself, or the one that a fit holds."""
    found = model.model if isinstance(model, Fit) else model
    if not hasattr(found, "log_likelihoods"):
        raise InputError(f"expected a model or a fit, not {type(model).__name__}")
    return found


def matched(model: Model, events: Events) -> Events:
    """One log, with the model's labels."""
    return as_events(events).relabelled(model.labels)


def on_host(model: Model | Fit, events: Events) -> tuple[Model, Events]:
    """The model and the matched events, for a verb that cannot be traced."""
    if is_traced(model, events):
        raise InputError("call this outside jit and vmap: log_likelihood and simulate work inside")
    model = as_model(model)
    return model, matched(model, to_numpy(events))


def as_key(key: Array | int) -> Array:
    """A JAX random key, or one made from an integer seed."""
    if isinstance(key, int | np.integer):
        return jax.random.key(key)
    if not hasattr(key, "dtype"):
        raise InputError(f"the first argument must be a key or a seed, not {type(key).__name__}")
    return key


def as_duration(duration: Any, what: str = "duration") -> float:
    """A positive length of time in the user's unit. A timedelta counts in seconds."""
    if is_traced(duration):
        return duration
    length = float(as_fraction(duration, what))
    if length <= 0:
        raise InputError(f"{what} must be positive, not {duration!r}")
    return length


def as_count(count: Any, what: str, most: int) -> int:
    """A whole number from 1 to `most`."""
    if not isinstance(count, int | np.integer) or not 1 <= count <= most:
        raise InputError(f"{what} must be a whole number from 1 to {most:,}, not {count!r}")
    return int(count)
