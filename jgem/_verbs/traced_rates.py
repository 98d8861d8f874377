"""`intensity` under the caller's `jit`, `vmap` or `grad`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jgem._errors import InputError
from jgem._events.events import Events, never, split_origins
from jgem._events.split import user_times
from jgem._host import is_traced
from jgem._model import Binned, Model
from jgem._pytree import Array
from jgem._verbs.moments import find_sequences, locate


def traced_rates(
    model: Model, events: Events, at: Any, sequence: Any
) -> Float[Array, "time label"]:
    """The rates, or NaN at a time that is not finite, or too far away for the events' ticks."""
    if is_traced(sequence):
        raise InputError("sequence= holds names, so it cannot be traced")
    if is_traced(events, at):
        positions, elapsed = _locate(events, at, sequence, isinstance(model, Binned))
        starts = jnp.asarray(events.starts)[positions]
    else:
        positions, elapsed = locate(events, at, sequence)
        starts = events.starts[positions]
    dtype = jax.dtypes.canonicalize_dtype(events.ticks.dtype)
    reached = (abs(elapsed) < never(dtype)) & (elapsed < never(dtype) - starts)
    where = jnp.where if isinstance(elapsed, jax.Array) else np.where
    rates = model.rates_at(events, positions, where(reached, elapsed, 0).astype(dtype))
    return jnp.where(reached[:, None], rates, jnp.nan)


def _locate(events: Events, at: Any, sequence: Any, binned: bool) -> tuple[np.ndarray, Array]:
    """Each time's sequence and the ticks from its start, in the caller's precision."""
    if is_traced(at):
        at = jnp.atleast_1d(jax.lax.stop_gradient(jnp.asarray(at)))
        parts = jnp.pad(at.astype(float)[None], [(0, 2)] + [(0, 0)] * at.ndim)
        is_whole = jnp.issubdtype(at.dtype, jnp.integer)
        doubt = jnp.finfo(parts.dtype if is_whole else at.dtype).eps * jnp.abs(parts[0])
    else:
        # In three parts, as the origins are, a date loses nothing to float32.
        when = user_times(events, np.atleast_1d(at), "at=")
        parts, doubt = split_origins(when), np.spacing(np.abs(when))
    positions = find_sequences(events, sequence)
    if parts.ndim != 2 or (positions.ndim and positions.shape != parts.shape[1:]):
        raise InputError("at= must be a list of times, and sequence= one name or one for each time")
    positions = np.broadcast_to(positions, parts.shape[1:])
    apart = jnp.asarray(parts, float) - jnp.asarray(events.origin_parts, float)[:, positions]
    exact = (apart[0] + apart[1] + apart[2]) / events.tick
    slack = doubt / events.tick + 2 * jnp.finfo(exact.dtype).eps * jnp.abs(exact)
    # A window is closed on the right, so a time within rounding of its end is taken as early. An
    # event then never sees itself. A bin is closed on the left, except at its sequence's end.
    elapsed = jnp.where(events.step > 0, jnp.ceil(exact - slack), jnp.round(exact - slack))
    dtype = jax.dtypes.canonicalize_dtype(events.ticks.dtype)
    if binned:
        elapsed = jnp.maximum(elapsed, jnp.floor(exact + slack))
    far = float(never(dtype))
    elapsed = jnp.where(jnp.isfinite(elapsed), elapsed, far).clip(-far, far).astype(dtype)
    lengths = jnp.asarray(events.ends - events.starts)[positions]
    at_end = jnp.isfinite(exact) & (jnp.abs(exact - lengths.astype(exact.dtype)) <= slack)
    return positions, jnp.where(at_end & binned, lengths, elapsed)
