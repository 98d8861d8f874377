"""The compiled simulator of counts, bin by bin."""

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from jgem._pytree import Array
from jgem.par._history import Dynamics, remember

MAX_RATE = 1e6  # a bin; above it JAX's Poisson draws are wrong
_LOW_RATE = 16.0  # up to which inverting the distribution is the faster way to draw


@jax.jit
def draw_counts(
    key: Array, dynamics: Dynamics, offsets: Float[Array, "time node"]
) -> tuple[Int[Array, "time node"], Bool[Array, "time"]]:
    """The counts, and which bins came before any runaway. After one the counts are zero.

    `offsets` are added to the log rates.
    """

    def step(state: tuple[Array, Array], item: tuple[Array, ...]) -> tuple[tuple, tuple]:
        (memory, sound), (offset, *chance) = state, item
        rates = jnp.exp(dynamics.bias + dynamics.drive(memory) + offset)
        sound &= jnp.all(rates <= MAX_RATE)
        counts = poisson(jnp.where(sound, rates, 0), *chance)
        return (remember(memory, counts, dynamics.decay, dynamics.clip), sound), (counts, sound)

    items = offsets, *chances(key, offsets.shape, offsets.dtype)
    return jax.lax.scan(step, (dynamics.blank(), jnp.bool_(True)), items)[1]


def chances(key: Array, shape: tuple[int, ...], dtype: jnp.dtype) -> tuple[Array, Array]:
    """What `poisson` needs at each step along the first axis. In bulk it costs far less."""
    # `random.poisson` takes only Threefry keys, and the first two words of any key make one.
    key = jax.random.wrap_key_data(jax.random.key_data(key)[:2], impl="threefry2x32")
    for_low, for_high = jax.random.split(key)
    return jax.random.uniform(for_low, shape, dtype), jax.random.split(for_high, shape[0])


def poisson(
    rates: Float[Array, "*shape"], uniforms: Float[Array, "*shape"], key: Array
) -> Int[Array, "*shape"]:
    """Poisson counts: quantiles where the rate is low, and JAX's own draws elsewhere."""
    high = rates > _LOW_RATE
    low = jnp.where(high, 0, rates)

    def beyond(term: Array, total: Array) -> Array:
        # Terms shrink until they no longer move the total, so the loop ends.
        return (uniforms >= total) & (total + term > total)

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        counts, value, term, total = state
        following = term * low / (value + 1)
        return counts + beyond(term, total), value + 1, following, total + following

    none = jnp.exp(-low)
    state = jnp.zeros(rates.shape, jnp.int32), jnp.zeros((), rates.dtype), none, none
    counts = jax.lax.while_loop(lambda state: beyond(*state[2:]).any(), advance, state)[0]

    def draw_high(state: tuple[Array, Array]) -> tuple[Array, Array]:
        drawn = jax.random.poisson(key, jnp.where(high, rates, 0), dtype=jnp.int32)
        return state[0] + drawn, jnp.bool_(False)

    # It runs once or not at all. Unlike `cond`, a loop is skipped under `vmap` too.
    return jax.lax.while_loop(lambda state: state[1], draw_high, (counts, high.any()))[0]
