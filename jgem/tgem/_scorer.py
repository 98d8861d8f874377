"""The search's scorer for a table of rates, with one for each state of the windows."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Float

from jgem._pytree import Array
from jgem._search.cuts import Cuts
from jgem._search.sample import Sample, log_likelihood
from jgem._search.scorer import Fitted
from jgem._windows.deviance import deviance
from jgem._windows.locate import add_at, take

_LENT = 0.25  # events on each side of a ratio, which keep a thinly seen state's steps short
_ENOUGH = 0.3  # nats left to gain
_MOST_PASSES = 10


def state_prices(counts: Array) -> Array:
    """BIC's price of a rate, for a state with so many events."""
    return jnp.log1p(counts) / 2


@dataclass(frozen=True)
class Table:
    """Rates by state, where slot `k` is bit `k`. The parameters are their logs. See `Scorer`."""

    def start(self, slots: int) -> Array:
        return jnp.zeros(2**slots, jnp.float32)

    def coefficients(self, fitted: Fitted) -> Array:
        bits = _bits(fitted.cuts).astype(jnp.float32)
        return jnp.stack([bits, 0 * bits])

    def values(self, parameters: Array, counting: Array, counts: Array) -> Array:
        return (counts > 0).astype(jnp.float32)

    def link(self, parameters: Array, totals: Array) -> Array:
        return take(parameters, totals[0].astype(jnp.int32))

    def variants(self, fitted: Fitted) -> tuple[Array, Array]:
        return jnp.zeros_like(fitted.cuts.fresh), jnp.bool_(False)

    def switched(self, fitted: Fitted) -> Fitted:
        return fitted

    def surcharge(self, fitted: Fitted) -> Array:
        # A window doubles the states, of which many hold few events.
        return 2.0 ** fitted.cuts.size.astype(jnp.float32) / 2

    def fit(self, guess: Fitted, sample: Sample, target: Array) -> Fitted:
        """Each pass scales every state's rate by the Mantel-Haenszel ratio."""
        cuts, states, bits = guess.cuts, guess.parameters.size, _bits(guess.cuts)

        def improve(state: tuple) -> tuple:
            logs = state[0] + state[1]

            def add(chunk: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
                own = ((sample.window_counts(chunk, cuts) > 0) * bits[:, None]).sum(0, jnp.int32)
                is_case, log_odds = sample.is_case(chunk), sample.offset(chunk) + take(logs, own)
                surprise = jax.nn.sigmoid(jnp.where(is_case, -log_odds, log_odds))
                terms = sums[0] + log_likelihood(is_case, log_odds)
                return terms, add_at(sums[1], own + states * is_case, surprise)

            terms, tallies = sample.fold(
                add, (0 * sample.drive[0], jnp.zeros(2 * states, jnp.float32))
            )
            expected, observed = tallies.reshape(2, states)
            steps = jnp.log((observed + _LENT) / (expected + _LENT))
            sizes, promise = (observed + expected) / 2, ((observed - expected) * steps).sum() / 2
            return logs, steps, terms.sum() + promise, promise, sizes, state[-1] + 1

        def unfinished(state: tuple) -> Array:
            return (state[3] > _ENOUGH) & (state[-1] < _MOST_PASSES)

        zeros, infinity = jnp.zeros(states, jnp.float32), jnp.float32(jnp.inf)
        start = zeros, zeros, infinity, infinity, zeros, jnp.int32(0)
        logs, steps, value, _, sizes, _ = lax.while_loop(unfinished, improve, start)
        losses, effects = _without_each(cuts, logs + steps, sizes)
        value -= state_prices(sizes).sum()
        return Fitted(cuts._replace(weights=effects), logs + steps, value, losses)


def _bits(cuts: Cuts) -> Array:
    return jnp.where(cuts.used, 1 << jnp.arange(cuts.used.size, dtype=jnp.int32), 0)


def _without_each(cuts: Cuts, logs: Array, sizes: Array) -> tuple[Float[Array, "window"], Array]:
    """What pooling the states that differ only by each cut would lose, and each window's effect."""
    states, exposures = jnp.arange(logs.size, dtype=jnp.int32), sizes * jnp.exp(-logs)

    def pool(slot: Array, found: Array) -> Array:
        bit = 1 << slot
        on = (states & bit) > 0
        # The next window takes over a dropped cut's events, if there is one.
        merged = (states & ~bit) | jnp.where(on & ~cuts.closes[slot], 2 * bit, 0)
        events, time = add_at(
            jnp.zeros((logs.size, 2), logs.dtype), merged, jnp.stack([sizes, exposures], 1)
        ).T
        expected = take(events / jnp.maximum(time, 1e-30), merged) * exposures
        loss = (
            deviance(sizes, expected + 1e-9).sum()
            - (state_prices(sizes) - state_prices(events)).sum()
        )
        other_size, other_log = take(sizes, states ^ bit), take(logs, states ^ bit)
        weights = on * (sizes + _LENT) * (other_size + _LENT) / (sizes + other_size + 1)
        weights *= (sizes > 0) & (other_size > 0)
        effect = (weights * (logs - other_log)).sum() / jnp.maximum(weights.sum(), 1e-9)
        return found.at[:, slot].set(jnp.stack([jnp.maximum(loss, 0), effect]))

    losses, effects = lax.fori_loop(
        jnp.int32(0), cuts.size, pool, jnp.zeros((2, cuts.used.size), logs.dtype)
    )
    return losses, effects
