"""The checks and conversions that every verb applies to its arguments."""

from typing import Any

import jax
import numpy as np

from jgem._errors import InputError
from jgem._events.events import Events, as_events
from jgem._host import is_traced, to_numpy
from jgem._model import Discerning, Fit, Model, as_model
from jgem._pytree import Array


def matched(model: Model, events: Events) -> Events:
    """One log, with the model's labels."""
    events = as_events(events)
    # The reverse is allowed: a model that was written by hand may well be in seconds.
    if model.dated and not events.dated:
        raise InputError(
            "the model was fitted to dates, but these times are numbers in an unknown unit: "
            "read them with unit=, such as unit='s' for seconds"
        )
    return events.relabelled(model.labels)


def on_host(model: Model | Fit, events: Events) -> tuple[Model, Events]:
    """The model and the matched events, for a verb that cannot be traced."""
    if is_traced(model, events):
        raise InputError(
            "call this outside jit and vmap: log_likelihood, intensity and simulate work inside"
        )
    model = as_model(model)
    events = matched(model, to_numpy(events))
    return model.settled_on(events) if isinstance(model, Discerning) else model, events


def as_key(key: Array | int) -> Array:
    """A JAX random key, or one made from an integer seed."""
    if isinstance(key, int | np.integer):
        return jax.random.key(key)
    if not hasattr(key, "dtype"):
        raise InputError(f"the first argument must be a key or a seed, not {type(key).__name__}")
    return key


def as_count(count: Any, what: str, most: int) -> int:
    """A whole number from 1 to `most`."""
    if not isinstance(count, int | np.integer) or not 1 <= count <= most:
        raise InputError(f"{what} must be a whole number from 1 to {most:,}, not {count!r}")
    return int(count)
