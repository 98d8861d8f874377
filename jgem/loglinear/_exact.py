"""Fit one label's weights to the exact likelihood, with their covariance and evidence."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from jgem._host import namespace, pad, to_numpy
from jgem._poisson.penalty import Penalty
from jgem._poisson.quadratic import minimise_quadratic
from jgem._pytree import Array
from jgem._rates.layout import Rule
from jgem._rates.likelihood import terms
from jgem._rates.newton import Ascent, damped, maximise, newton_step
from jgem._windows.timeline import Timeline
from jgem._windows.walk import BLOCKS, LANES, Pieces, fold_pieces
from jgem._windows.windows import UNUSED
from jgem.loglinear._response import coefficients, linearise

_MOST_PASSES = 100
_UNSEEN = 0.5  # the events that a label without any is expected to have had


class Exact(NamedTuple):
    """One label's fit.

    Attributes:
        bias: The log base rate.
        weights: The weights.
        log_likelihood: Its value there.
        penalty: The penalty's.
        covariance: The inverse of the information about the weights.
        dispersions: How many times that variance each weight has from block to block of time, if
            more than once. It is the sandwich estimate, for a model that does not fit exactly.
        evidence: The log-likelihood lost without each window's parent.
        overlaps: While each window holds an event, the mean values of the windows apart from it.
        size: The label's events.
        extras: The events expected, less those expected without each window's parent.
        portions: The events that each window adds, summed over its parent's events one by one.
        highest: The highest log rate, without the sequence's level.
        converged: Whether the maximum was reached.
    """

    bias: Float[Array, ""]
    weights: Float[Array, "window"]
    log_likelihood: Float[Array, ""]
    penalty: Float[Array, ""]
    covariance: Float[Array, "window window"]
    dispersions: Float[Array, "window"]
    evidence: Float[Array, "window"]
    overlaps: Float[Array, "window window"]
    size: Float[Array, ""]
    extras: Float[Array, "window"]
    portions: Float[Array, "window"]
    highest: Float[Array, ""]
    converged: Bool[Array, ""]

    @property
    def robust_covariance(self) -> Float[Array, "*label window window"]:
        """The covariance, with each variance raised by its dispersion."""
        scales = self.dispersions**0.5
        return self.covariance * scales[..., :, None] * scales[..., None, :]

    def first(self, slots: int) -> "Exact":
        """Every label's, with just so many slots for windows."""
        names = "weights", "dispersions", "evidence", "extras", "portions"
        by_window = {name: pad(getattr(self, name)[:, :slots], slots, 0) for name in names}
        covariance, overlaps = (
            pad(pad(field[:, :slots, :slots], slots, 0).swapaxes(1, 2), slots, 0).swapaxes(1, 2)
            for field in (self.covariance, self.overlaps)
        )
        return self._replace(covariance=covariance, overlaps=overlaps, **by_window)


class _Sums(NamedTuple):
    """Sums over a label's pieces. Those by lane are also sums over blocks of time."""

    terms: Float[Array, "lane"]
    slopes: Float[Array, "1+window lane"]
    information: Float[Array, "1+window 1+window"]
    events: Float[Array, "lane"]
    without: Float[Array, "2 window lane"]  # the events' change of log rate, and those expected
    overlaps: Float[Array, "window 1+window"]  # the time with an event, and the values then
    highest: Float[Array, "lane"]


def fit_exactly(
    timeline: Timeline,
    rule: Rule,
    enough: float,
    tick: Float[Array, ""],
    ridge: float,
    strength: float = 0.0,
    *,
    sparsity: str | None = None,
) -> Exact:
    """Climb from the rule's parameters, until a step would gain less than `enough` nats each.

    `sparsity` is "lasso", "group" or None, for a penalty of that `strength` beside the `ridge`.
    """
    end, penalty, converged = _climb(timeline, rule, tick, ridge, enough, strength, sparsity)
    # What follows is small, and on the host not worth compiling.
    xp = namespace(end)
    fields = end, *vars(rule.windows).values(), rule.response.additive
    end, parents, lo, hi, additive = to_numpy(fields) if xp is np else fields
    sums, weights, used = end.extras, end.point[1:], parents != UNUSED
    free = xp.pad(used & (weights != 0), (1, 0), constant_values=True)
    information = sums.information + xp.diag(xp.pad(used * ridge, (1, 0))).astype(weights.dtype)
    covariance = _inverse_on(free, information)
    by_block = sums.slopes.reshape(free.size, BLOCKS, -1).sum(axis=-1)
    spread = ((covariance[..., None] * by_block[None]).sum(axis=1) ** 2).sum(axis=1)
    others = parents[:, None] != parents[None]
    apart = others | (hi[:, None] <= lo[None]) | (hi[None] <= lo[:, None])
    kin, adds = ~others & free[None, 1:], additive & (weights > 0)
    return Exact(
        bias=end.point[0],
        weights=weights,
        log_likelihood=sums.terms.sum(),
        penalty=penalty,
        covariance=covariance[1:, 1:],
        dispersions=xp.maximum(spread / xp.maximum(xp.diagonal(covariance), 1e-30), 1)[1:],
        evidence=_evidence(sums, weights, information, covariance, kin, adds),
        overlaps=sums.overlaps[:, 1:] / xp.maximum(sums.overlaps[:, :1], 1e-30) * apart,
        size=sums.events.sum(),
        extras=(sums.information[0, 0] - sums.without[1].sum(axis=-1)) * used,
        # The information's first row sums the expected events times each weight's slope.
        portions=-sums.information[0, 1:] * xp.expm1(xp.minimum(-weights, 80)),
        highest=sums.highest.max(),
        converged=converged,
    )


@functools.partial(jax.jit, static_argnums=6)
def _climb(
    timeline: Timeline,
    rule: Rule,
    tick: Array,
    ridge: Array,
    enough: Array,
    strength: Array,
    sparsity: str | None,
) -> tuple[Ascent, Float[Array, ""], Bool[Array, ""]]:
    """The end of the ascent, the penalty there, and whether it is the top."""
    parents, response = rule.windows.parents, rule.response
    used, real = parents != UNUSED, response.weights.dtype
    kin = (parents[:, None] == parents[None]) & used[None]
    priors = jnp.pad(jnp.where(used, ridge, 1), (1, 0)).astype(real)
    strengths = jnp.pad(jnp.full(used.size, strength, real), (1, 0))
    groups = jnp.pad(1 + kin.argmax(axis=1), (1, 0)).astype(jnp.int32)
    sparse = (
        Penalty(group=strengths, groups=groups) if sparsity == "group" else Penalty(l1=strengths)
    )
    sparse = sparse.astype(real)

    def evaluate(point: Array) -> tuple[Array, Array, Array, _Sums]:
        sums = _sum_pieces(timeline, rule, tick, point, kin)
        # Half an event keeps the rate of a label that has none from vanishing.
        unseen = jnp.where(sums.events.sum() == 0, _UNSEEN, 0).astype(real)
        gradient = (sums.slopes.sum(axis=1) - priors * point).at[0].add(unseen)
        information = sums.information + jnp.diag(priors)
        value = sums.terms.sum() + unseen * point[0] - (priors * point**2).sum() / 2
        if sparsity is None:
            return value, *newton_step(information, gradient), sums
        # The damping must vanish at the optimum, where the gradient only balances the penalty.
        curvature = damped(information, sparse.violations(point, -gradient))
        tolerance = 1e-3 * enough**0.5 * jnp.sqrt(jnp.diagonal(curvature))
        step = minimise_quadratic(curvature, -gradient, point, sparse, tolerance) - point
        promise = (step * (gradient - (curvature * step[None]).sum(axis=1) / 2)).sum()
        return value - sparse.value(point), step, promise - sparse.change(point, point + step), sums

    # No gain can be seen below the rounding of a sum over all the events.
    enough = jnp.maximum(
        enough * (1 + used.sum()), 8 * jnp.finfo(real).eps * timeline.index.sizes[rule.child]
    )
    end = maximise(evaluate, jnp.append(response.bias, response.weights), enough, _MOST_PASSES)
    penalty = (priors * end.point**2).sum() / 2 + sparse.value(end.point)
    return end, penalty, end.promise <= enough


def _sum_pieces(timeline: Timeline, rule: Rule, tick: Array, point: Array, kin: Array) -> _Sums:
    response, factors = rule.response, rule.factors
    shares = coefficients(point[1:], response.additive)

    def add(sums: _Sums, pieces: Pieces) -> _Sums:
        values, real = response.values(pieces.counts), pieces.lengths > 0
        drive, slopes = linearise(point[1:], response.additive, values)
        level = factors.levels_of(pieces.sequences)
        logs = jnp.where(real, point[0] + drive + factors.at(pieces.situations) + level, 0)
        events = pieces.events.astype(logs.dtype)
        expected = jnp.exp(logs) * pieces.lengths.astype(logs.dtype) * tick
        # The evidence needs no more than float32, whose logarithms are much quicker.
        parts = (shares[..., None] * values[None]).astype(jnp.float32)
        added, others = jnp.matmul((~kin).astype(jnp.float32), parts, precision="highest")
        change = jnp.where(
            real[None], jnp.log1p(added) + others - drive[None].astype(added.dtype), 0
        )
        without = jnp.stack([change, jnp.exp(jnp.minimum(change, 80))]).astype(logs.dtype)
        held = ((values > 0) * (expected * jnp.exp(-drive))[None]).astype(jnp.float32)
        present = jnp.pad(values.astype(jnp.float32), ((1, 0), (0, 0)), constant_values=1)
        return _Sums(
            sums.terms + terms(pieces, logs, tick),
            sums.slopes + slopes * (events - expected)[None],
            sums.information + jnp.dot(slopes * expected[None], slopes.T, precision="highest"),
            sums.events + events,
            sums.without + without * jnp.stack([events, expected])[:, None],
            sums.overlaps + jnp.dot(held, present.T, precision="highest"),
            jnp.maximum(sums.highest, jnp.where(real, logs - level, -jnp.inf)),
        )

    size = point.size
    shapes = (LANES,), (size, LANES), (size, size), (LANES,), (2, size - 1, LANES), (size - 1, size)
    sums = [jnp.zeros(shape, point.dtype) for shape in shapes]
    start = _Sums._make([*sums, jnp.full(LANES, -jnp.inf, point.dtype)])
    return fold_pieces(timeline, rule.route, add, start)


def _inverse_on(free: Bool[Array, "*batch n"], matrix: Float[Array, "n n"]) -> Array:
    """The inverse of the free rows and columns, and zero elsewhere."""
    xp, both = namespace(free, matrix), free[..., :, None] & free[..., None, :]
    matrix = xp.broadcast_to(matrix, both.shape)
    identity = xp.broadcast_to(xp.eye(free.shape[-1], dtype=matrix.dtype), both.shape)
    # Two windows that always agree, or one that never holds an event, get a wide interval.
    matrix = matrix + identity * (1e-12 + 16 * xp.finfo(matrix.dtype).eps * matrix)
    return xp.linalg.inv(xp.where(both, matrix, identity)) * both


def _evidence(
    sums: _Sums, weights: Array, information: Array, covariance: Array, kin: Array, adds: Array
) -> Float[Array, "window"]:
    """The exact loss if only the bias is refitted, less the share that other weights would regain.

    That share is the one by which the parent's Wald statistic shrinks when they are free.
    """
    xp, events, (changes, expected) = namespace(sums), sums.events.sum(), sums.without.sum(axis=-1)
    fitted = events - sums.slopes[0].sum()
    lost = events * xp.log(xp.maximum(expected, 1e-30) / xp.maximum(fitted, 1e-30)) - changes
    # An excitation that adds is gone when its own rate is, which the bias is a factor of.
    distances = xp.where(adds, -xp.expm1(-xp.abs(weights)), weights)[None] * kin
    identity = xp.broadcast_to(xp.eye(weights.size, dtype=weights.dtype), (len(kin), *kin.shape))
    contrasts = xp.concatenate([(distances * adds[None])[..., None], identity], axis=-1)

    def wald(covariances: Array) -> Array:
        variances = contrasts @ covariances
        inverses = _inverse_on(kin, variances @ contrasts.swapaxes(1, 2))
        return (distances[:, :, None] * inverses * distances[:, None, :]).sum(axis=(1, 2))

    alone = _inverse_on(xp.pad(kin, ((0, 0), (1, 0)), constant_values=True), information)
    with jax.default_matmul_precision("highest"):
        free, held = wald(xp.broadcast_to(covariance, alone.shape)), wald(alone)
    return xp.nan_to_num(xp.maximum(lost, 0) * xp.clip(free / xp.maximum(held, 1e-30), 0, 1))
