"""The compiled simulator of counts, bin by bin."""

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from jgem._pytree import Array
from jgem.par._history import Dynamics, remember

MAX_RATE = 1e6  # a bin; above it JAX's Poisson draws are wrong


@jax.jit
def draw_counts(
    key: Array,
    dynamics: Dynamics,
    memory: Float[Array, "node lag"],
    offsets: Float[Array, "time #node"],
) -> tuple[Int[Array, "time node"], Bool[Array, "time"], Float[Array, "node lag"]]:
    """The counts, which bins came before any runaway, and the last memory.

    `offsets` are added to the log rates. After a runaway the counts are zero.
    """

    def step(state: tuple[Array, Array], item: tuple[Array, Array]) -> tuple[tuple, tuple]:
        (memory, sound), (key, offset) = state, item
        rates = jnp.exp(dynamics.bias + dynamics.drive(memory) + offset)
        sound &= jnp.all(rates <= MAX_RATE)
        counts = jax.random.poisson(key, jnp.where(sound, rates, 0), dtype=jnp.int32)
        return (remember(memory, counts, dynamics.decay, dynamics.clip), sound), (counts, sound)

    items = (jax.random.split(key, len(offsets)), offsets)
    (memory, _), (counts, sound) = jax.lax.scan(step, (memory, jnp.bool_(True)), items)
    return counts, sound, memory
