"""Weaken the feedback that simulations get caught in, and the recording never did.

Real responses level off where the model's grow exponentially. So under the weights that predict
best, a burst can sustain itself for ever, even with clipped counts.
"""

import dataclasses
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._host import to_numpy
from jgem._poisson.likelihood import product
from jgem._poisson.penalty import ratio
from jgem._poisson.shared import Responses, SharedDesign
from jgem._progress import track
from jgem._pytree import Array
from jgem.par._counts import Counts
from jgem.par._draw import MAX_RATE, chances, poisson
from jgem.par._history import Dynamics, remember
from jgem.par._model import Model

_RUNS = 8  # simulations of the whole recording
_STRETCHES = 16  # in each, between which the weights may change
_FACTOR, _SPARE = 2, 20  # a node strays past this many times its recorded events, and some more
_NOTCH, _MAX_NOTCHES = 0.85, 30  # the factor that weakens a weight, and how often it may
_BLAMED = 0.5  # of the greatest blame among a stray node's weights
_MARGIN = 0.9  # a last weakening, because a rarer burst may have gone unseen


class _Runs(NamedTuple):
    memory: Float[Array, "run node lag"]
    room: Float[Array, "run node"]  # the events left until a node strays


def stabilise(
    model: Model, counts: Counts, design: SharedDesign, responses: Responses, progress: bool
) -> Model:
    """A learned model itself, if its simulations stay near the recorded rates; else a weaker one.

    Each node keeps its mean rate on the recording, through its bias.
    """
    fitted = model.dynamics()
    evidence = np.maximum(np.asarray(model.evidence).reshape(fitted.weights.shape), 1)
    limits = _FACTOR * np.asarray(responses.rates[:, 0] * design.duration) + _SPARE
    usual = np.asarray(design.centre)[: fitted.weights[0].size].reshape(fitted.weights.shape[1:])

    def weakened(factors: Float[np.ndarray, "child parent lag"]) -> Dynamics:
        weights = fitted.weights * factors
        rows = np.hstack([weights.reshape(len(weights), -1), fitted.covariate_weights])
        changed = (factors < 1).any(axis=(1, 2))
        bias = np.where(changed, _best_bias(design, responses, rows), fitted.bias)
        return fitted._replace(weights=weights, bias=bias)

    dynamics, notches = fitted, np.zeros(fitted.weights.shape, int)
    seeds, starts = itertools.count(), range(0, len(counts), len(counts) // _STRETCHES)
    trusted = not fitted.weights.any()
    while not trusted:  # and each pass uses up a notch, or is the last
        trusted = True
        runs = _Runs(*(np.array([each] * _RUNS, np.float32) for each in (0 * usual, limits)))
        for start in track(starts, len(starts), "Checking simulations", progress):
            narrow = jax.tree.map(np.float32, (dynamics, limits))
            runs, strayed, seen = to_numpy(_simulate(next(seeds), *narrow, runs, counts, start))
            pushes = dynamics.weights * (seen - usual) * strayed[:, None, None]
            # A weight's push on a stray, over the likelihood that its next notch would cost.
            blame = pushes * (notches < _MAX_NOTCHES) / (evidence * (notches + 0.5))
            blamed = (blame > 0) & (blame >= _BLAMED * blame.max(axis=(1, 2), keepdims=True))
            if blamed.any():
                trusted, notches = False, notches + blamed
                dynamics = weakened(_NOTCH**notches)
    if not notches.any():
        return model
    suspect = (notches > 0) | (notches.any(axis=(1, 2), keepdims=True) & (fitted.weights > 0))
    dynamics = weakened(np.where(suspect, _MARGIN, 1) * _NOTCH**notches)
    weights = dynamics.weights.reshape(model.weights.shape)
    # With the shift in its error, a weight's interval still holds the fitted value.
    errors = np.hypot(np.asarray(model.errors), model.weights - weights)
    return dataclasses.replace(model, weights=weights, bias=dynamics.bias, errors=errors)


@jax.jit
def _best_bias(design: SharedDesign, responses: Responses, weights: Array) -> Float[Array, "node"]:
    def level(row: Array) -> Array:
        return jax.nn.logsumexp(product(row, design.columns), b=design.shares)

    levels = jax.lax.map(level, weights, batch_size=_RUNS)
    return jnp.log(responses.rates[:, 0]) - levels - product(weights, design.centre)


@jax.jit
def _simulate(
    seed: Int[Array, ""],
    dynamics: Dynamics,
    limits: Float[Array, "node"],
    runs: _Runs,
    counts: Counts,
    start: Int[Array, ""],
) -> tuple[_Runs, Bool[Array, "node"], Float[Array, "child parent lag"]]:
    """Replay a stretch of the recording's trials and covariates.

    Returns the runs, who strayed in any, and the mean memory that each node's events saw.
    """
    dtype, size, nodes = limits.dtype, len(counts) // _STRETCHES, len(limits)
    remember_all = jax.vmap(remember, (0, 0, None, None))

    def step(runs: _Runs, item: tuple[Array, ...]) -> tuple[_Runs, tuple[Array, ...]]:
        fresh, scored, offset, *chance = item
        memory = jnp.where(fresh, 0, runs.memory)
        rates = jnp.minimum(jnp.exp(dynamics.bias + dynamics.drive(memory) + offset), MAX_RATE)
        later = remember_all(memory, poisson(rates, *chance), dynamics.decay, dynamics.clip)
        room = runs.room - scored * rates
        # A run begins anew at once, before those that merely follow the first stray are blamed.
        over = jnp.any(room < 0, axis=1, keepdims=True)
        runs = _Runs(jnp.where(over[:, :, None], 0, later), jnp.where(over, limits, room))
        return runs, (room < 0, scored * rates, memory)

    part = counts.along_time(lambda array: jax.lax.dynamic_slice_in_dim(array, start, size))
    offsets = product(part.covariates.astype(dtype), dynamics.covariate_weights.T)
    chance = chances(jax.random.key(seed), (size, _RUNS, nodes), dtype)
    items = part.fresh, part.scored.astype(dtype), offsets, *chance
    runs, (strayed, rates, memory) = jax.lax.scan(step, runs, items)
    rates = rates.reshape(-1, nodes)
    seen = ratio(product(rates.T, memory.reshape(len(rates), -1)), rates.sum(axis=0)[:, None])
    return runs, strayed.any(axis=(0, 1)), seen.reshape(dynamics.weights.shape)
