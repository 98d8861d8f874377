"""A model's likelihood, objective and simulations on count matrices."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jgem._errors import InputError
from jgem._events.names import listed
from jgem._host import is_traced, namespace, to_numpy, traceable
from jgem._poisson.likelihood import product
from jgem._pytree import Array
from jgem._status import Status, raise_unless_ok
from jgem.par._counts import Counts, as_counts, as_covariates, check_cells
from jgem.par._draw import draw_counts
from jgem.par._fit import Fit, scorable
from jgem.par._history import Dynamics, total_losses
from jgem.par._inputs import as_memory, as_strengths, as_whole
from jgem.par._model import CLIP, DECAY, Model
from jgem.par._problem import prepare


@traceable
def log_likelihood(model: Model | Fit, counts: Any, *, covariates: Any = None) -> Float[Array, ""]:
    """`sum(count * log(rate / width) - exposure * rate)` over the scored bins, in nats.

    That is the scale of `jgem.log_likelihood`: the density of events spread evenly in their bins.
    It lacks the `log(count!)` of the Poisson probabilities. It works under `jit` and `grad`.
    """
    model = as_model(model)
    counts = _matched(model, counts, covariates)
    events = counts.events * namespace(model.width).log(model.width)
    return -_model_loss(model.dynamics(), counts.for_kernel()) - events


@traceable
def objective(
    model: Model | Fit, counts: Any, penalty: Any = 0.0, *, covariates: Any = None
) -> Float[Array, ""]:
    """What `fit` minimises, summed over the nodes. Differentiable in the weights, bias and decay.

    Example:
        >>> from jgem import par
        >>> counts = np.array([[2], [1], [0]])
        >>> slope = jax.grad(lambda weights: objective(par.model(weights, 0.0, decay=0), counts))
        >>> slope(np.zeros((1, 1))).tolist()
        [[0.5]]
    """
    model = as_model(model)
    counts = scorable(_matched(model, counts, covariates))
    loss = _model_loss(model.dynamics(), counts.for_kernel())
    size = abs(model.weights).sum()
    return loss / counts.scored.sum(dtype=loss.dtype) + as_strengths(penalty, "penalty") * size


@traceable
def largest_penalty(
    counts: Any, decay: Any = DECAY, clip: Any = CLIP, *, lags: int = 1
) -> Float[Array, ""]:
    """The least L1 penalty that leaves no weights, without covariates or factors."""
    counts = scorable(as_counts(counts)).for_kernel()
    settings = *as_memory(decay, clip), as_whole(lags, "lags"), jnp.result_type(float)
    # The extra part in a million keeps the weights at zero in float32 too.
    return abs(prepare(counts, *settings)[1].moments).max() * (1 + 1e-6)


@traceable
def simulate(key: Array | int, model: Model | Fit, steps: int, *, covariates: Any = None) -> Counts:
    """Draw `steps` bins of counts, starting without a past. For events, see `jgem.simulate`.

    Under `jit` or `vmap` a runaway sets `status`, and the bins from there on are a gap.

    Raises:
        FitError: If a rate passes a million a bin: the process ran away.

    Example:
        >>> from jgem import par
        >>> simulate(0, par.model([[0.3]], 0.0, decay=0, clip=6), 1000).shape
        (1000, 1)
    """
    model, steps = as_model(model), as_whole(steps, "steps")
    check_cells(steps, len(model.labels))
    key = jax.random.key(key) if isinstance(key, int | np.integer) else key
    inputs = np.zeros((steps, 0)) if covariates is None else covariates
    inputs = _fitting(model, as_covariates(inputs, np.ones(steps)))
    values, sound = _simulate(key, model.dynamics(), inputs)
    if not is_traced(values):
        values, sound = to_numpy((values, sound))
    status = ~sound[-1] * np.int32(Status.RUNAWAY)
    if not is_traced(status):
        raise_unless_ok(status)
    fields = values, sound.astype(np.float32), np.arange(steps) == 0, inputs, model.width, status
    return Counts(*fields, labels=model.labels, dated=model.dated)


@jax.jit
def _simulate(key: Array, dynamics: Dynamics, covariates: Array) -> tuple[Array, Array]:
    offsets = product(covariates.astype(dynamics.bias.dtype), dynamics.covariate_weights.T)
    return draw_counts(key, dynamics, offsets)


@jax.jit
def _model_loss(dynamics: Dynamics, counts: Counts) -> Float[Array, ""]:
    weights, bias, of_covariates, decay, clip = dynamics
    nodes, _, lags = weights.shape
    weights = jnp.concatenate([weights.reshape(nodes, -1), of_covariates], axis=1)
    loss = total_losses(counts, decay, clip, lags, weights[None], bias[None]).sum()
    return jnp.where(counts.status == Status.OK, loss, jnp.nan)


def as_model(model: Model | Fit) -> Model:
    """The autoregression itself, or the one that a fit holds."""
    found = model.model if isinstance(model, Fit) else model
    if not isinstance(found, Model):
        raise InputError(f"expected a model or a fit of jgem.par, not {type(model).__name__}")
    return found


def _matched(model: Model, given: Any, covariates: Any) -> Counts:
    """The counts with the model's nodes: by name if they have names, else by position."""
    counts = as_counts(given, covariates=covariates)
    _fitting(model, counts.covariates)
    widths = counts.width, model.width
    if isinstance(given, Counts) and not is_traced(widths) and abs(np.divide(*widths) - 1) > 1e-6:
        raise InputError("the counts have bins of {:g}, and the model of {:g}".format(*widths))
    nodes = len(model.labels)
    if counts.labels == model.labels or counts.labels == tuple(range(nodes)):
        return counts
    places = {str(label): place for place, label in enumerate(counts.labels)}
    if places.keys() != set(map(str, model.labels)):
        raise InputError(
            f"the counts have the {len(places):,} nodes {listed(counts.labels)}, "
            f"and the model has the {nodes:,} nodes {listed(model.labels)}"
        )
    order = np.array([places[str(label)] for label in model.labels])
    return dataclasses.replace(counts, values=counts.values[:, order], labels=model.labels)


def _fitting(model: Model, covariates: Array) -> Array:
    needed = model.covariate_weights.shape[-1]
    if covariates.shape[1] != needed:
        raise InputError(f"the model takes {needed} covariates, not {covariates.shape[1]}")
    return covariates
