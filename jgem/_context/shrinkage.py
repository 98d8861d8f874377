"""Estimate a table of rate factors by empirical Bayes, from coarse groups of cells to fine ones.

This is a multiscale Poisson model. At each resolution every group's factor has a gamma prior of
mean 1, whose strength maximises the marginal likelihood. A resolution that does not gain its price
is left out, so a table is exactly zero unless the data call for it.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jgem._context.binning import KINDS, LAG_BINS, STAGE_BINS
from jgem._context.variables import ORDER, Variable
from jgem._pytree import Array
from jgem._windows.locate import add_at, take

CELLS = 1024
_RESOLUTIONS = 9
_OUTLIER = 4.0  # nats that a single group must gain beyond its fee
_STRENGTHS = np.float32(4.0) ** np.arange(-1, 6, dtype=np.float32)  # of the prior, in events


class Layout(NamedTuple):
    """The tables on offer. The cell of the values `a` and `b` is `a * stride + b`."""

    variables: Int[np.ndarray, "table 2"]
    strides: Int[np.ndarray, "table"]
    groups: Int[np.ndarray, "table resolution cell"]


def _layout() -> Layout:
    # Each variable's values take so many bits. Those of an ordered one are coarsened by halving.
    bits = dict.fromkeys(ORDER, LAG_BINS.bit_length() - 1) | {
        Variable.NONE: 0,
        Variable.STAGE: STAGE_BINS.bit_length() - 1,
        Variable.WEEKDAY: 3,
        Variable.SLOT: 7,
        Variable.LAST: KINDS.bit_length() - 1,
        Variable.BEFORE: KINDS.bit_length() - 1,
    }
    unordered = (Variable.WEEKDAY, Variable.LAST, Variable.BEFORE)

    def coarsened(variable: Variable, values: np.ndarray) -> np.ndarray:
        most = 0 if variable in unordered else max(bits[variable] - 1, 0)
        shifts = np.linspace(most, 0, _RESOLUTIONS // 2 + 1).astype(int).repeat(2)[:-1, None]
        # Each width of group comes twice, half a group apart, which rounds off the steps.
        offsets = (1 << shifts) // 2 * (np.arange(_RESOLUTIONS) % 2)[:, None]
        return (values + offsets) >> shifts

    def groups(first: Variable, second: Variable) -> np.ndarray:
        a, b = np.divmod(np.arange(CELLS), 1 << bits[second])
        return (coarsened(first, a) << bits[second]) + coarsened(second, b)

    pairs = [
        (Variable.SLOT, Variable.NONE),
        (Variable.WEEKDAY, Variable.SLOT),
        (Variable.STAGE, Variable.NONE),
        *((variable, Variable.NONE) for variable in ORDER),
        *itertools.combinations(ORDER, 2),
    ]
    strides = [1 << bits[second] for _, second in pairs]
    tables = pairs, strides, [groups(*pair) for pair in pairs]
    return Layout(*(np.array(table, np.int32) for table in tables))


LAYOUT = _layout()
CLOCK_TABLES = 3  # the first tables read clocks, and the rest the order of events


def shrink(
    observed: Float[Array, "cell"],
    expected: Float[Array, "cell"],
    groups: Int[Array, "resolution cell"],
    price: Float[Array, ""],
) -> tuple[Float[Array, "cell"], Float[Array, ""]]:
    """Each cell's log factor, and the penalty in nats: the prices and Occam's factors."""
    # The overall level belongs to the label's base rate.
    expected *= observed.sum() / jnp.maximum(expected.sum(), 1e-30)

    def refine(carry: tuple[Array, Array], group: Array) -> tuple[tuple[Array, Array], None]:
        logs, penalty = carry
        seen, due = (
            add_at(jnp.zeros_like(logs), group, cells)[None]
            for cells in (observed, expected * jnp.exp(logs))
        )
        strengths = _STRENGTHS[:, None]
        steps = jnp.log((seen + strengths) / (due + strengths))
        # Stirling's approximation of the negative binomial's marginal likelihood.
        gains = seen * steps - due * jnp.expm1(steps)
        occam = strengths * (jnp.expm1(steps) - steps) + jnp.log1p(seen / strengths) / 2
        # Or else only a few groups differ, as at an outage. Each then pays for being picked.
        fee = price + jnp.log((seen + due > 0).sum() + 1.0).astype(logs.dtype)
        picked = jnp.minimum(gains[0], (seen - due)[0] * steps[0] / 2) > fee + _OUTLIER
        steps = jnp.vstack([steps, steps[0] * picked])
        fitted = jnp.append(gains.sum(axis=1), (gains[0] * picked).sum())
        costs = jnp.append(occam.sum(axis=1) + price, fee * picked.sum(dtype=jnp.int32))
        best = jnp.argmax(fitted - costs)
        pays = fitted[best] > costs[best]
        logs += jnp.where(pays, take(steps[best], group), 0)
        return (logs, penalty + jnp.where(pays, costs[best], 0)), None

    start = jnp.zeros_like(observed), jnp.zeros((), observed.dtype)
    return jax.lax.scan(refine, start, groups)[0]
