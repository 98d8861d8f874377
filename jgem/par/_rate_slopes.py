"""The rates at given times, with derivatives that `jax.grad` can use."""

import jax
import jax.numpy as jnp
from jaxtyping import Float

from jgem._pytree import Array
from jgem.par import _sweep
from jgem.par._binning import Grid
from jgem.par._history import Dynamics


@jax.custom_jvp
def rates(
    dynamics: Dynamics, grid: Grid, width: Array, sequence: Array, elapsed: Array
) -> Float[Array, "time child"]:
    """`_sweep.rates`, whose loop of unknown length JAX could not run backwards."""
    return _sweep.rates(dynamics, grid, width, sequence, elapsed)


@rates.defjvp
def _differentiate(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """A log rate is linear in the weights and the bias. The few other slopes are taken forwards."""
    (dynamics, grid, width, *times), change = primals, tangents[0]
    _, nodes, lags = dynamics.weights.shape

    def given(decay: Array, clip: Array) -> tuple[Array, Array]:
        found = _sweep.rates(dynamics._replace(decay=decay, clip=clip), grid, width, *times)
        return found, found

    def probed(weights: Array) -> Array:
        probe = dynamics._replace(weights=weights, bias=jnp.zeros_like(weights[:, 0, 0]))
        return _sweep.rates(probe, grid, jnp.ones_like(width), *times)

    # At weights of zero every rate is 1, so its slope in one weight is the memory that it reads.
    each = jnp.eye(nodes * lags, dtype=dynamics.weights.dtype).reshape(-1, nodes, lags)
    memory = jax.jvp(probed, (jnp.zeros_like(each),), (each,))[1].reshape(-1, nodes, lags)
    slopes, found = jax.jacfwd(given, (0, 1), has_aux=True)(dynamics.decay, dynamics.clip)
    linear = found * (change.bias[None] + change.drive(memory) - tangents[2] / width)
    return found, linear + slopes[0] * change.decay + slopes[1] * change.clip
