"""Share out a label's rate among the earlier events that raised it (stochastic declustering)."""

from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._host import bucket, pad
from jgem._pytree import Array
from jgem._rates.layout import Rule
from jgem._rates.likelihood import terms
from jgem._windows.locate import take
from jgem._windows.timeline import Timeline
from jgem._windows.walk import LANES, Pieces, cursors_at, fold_pieces
from jgem._windows.windows import UNUSED, Windows

NO_PARENT = -1


class Bands(NamedTuple):
    """One label's windows, cut where they overlap, so that no event is in two bands."""

    windows: Windows  # in ticks
    within: Bool[Array, "band window"]
    causal: Bool[Array, "band"]  # whether its events were shown to be causes
    size: Int[Array, ""]  # how many are not padding

    @staticmethod
    def of(windows: Windows, any_label: int, causal: Bool[np.ndarray, "window"]) -> "Bands":
        """Cut one label's windows, on the host. Those on any label are left out."""
        found = []
        for parent in np.setdiff1d(windows.parents, [UNUSED, any_label]):
            own = windows.parents == parent
            for lo, hi in pairwise(np.union1d(windows.lo[own], windows.hi[own])):
                if (within := own & (windows.lo <= lo) & (hi <= windows.hi)).any():
                    found.append((parent, lo, hi, within))
        room = bucket(len(found), causal.size, base=3)
        fields = (windows.parents, UNUSED), (windows.lo, 0), (windows.hi, 0)
        cut = (
            pad(np.array([band[at] for band in found], field.dtype), room, fill)
            for at, (field, fill) in enumerate(fields)
        )
        within = np.array([band[-1] for band in found], bool).reshape(-1, causal.size)
        within = pad(within.T, room, False).T
        return Bands(Windows(*cut), within, (within & causal).any(axis=1), np.int32(len(found)))


class Shares(NamedTuple):
    """What is known of the cause of each of some events."""

    parents: Int[Array, "event"]  # the likeliest, or `NO_PARENT`
    probabilities: Float[Array, "event"]  # that this is right
    background: Float[Array, "event"]  # the probability of no parent
    rates: Float[Array, "event"]


@jax.jit
def likeliest_parents(
    timeline: Timeline,
    rule: Rule,
    bands: Bands,
    originals: Int[Array, "slot"],
    ongoing: Int[Array, "band event"],
    now: Int[Array, "event"],
    sequences: Int[Array, "event"],
) -> Shares:
    """The causes of a label's events just after some ticks.

    The rate that is left when the exciting bands are emptied is the background. The rest is shared
    in proportion to each band's gain: the mean of what the rate loses without it, and of what it
    adds alone. Where effects add, that is the exact posterior. Where two interact, it is their
    Shapley value. A band's events have equal parts of its share, and the latest stands for them.
    The share of a band that was not shown to be causal names no parent, but casts doubt on "none".

    Args:
        timeline: The log.
        rule: The label's rule.
        bands: Its bands.
        originals: The event that each slot of the index holds, or holds a copy of.
        ongoing: The event in progress that stands for a lasting band, and else `NO_PARENT`.
        now: The tick before each event.
        sequences: Each event's sequence.
    """

    def look(windows: Windows) -> tuple[Array, Array]:
        near, far = cursors_at(timeline, windows, now, sequences)
        return near, timeline.held(windows.parents, near, far)

    (_, counts), (latest, held) = look(rule.windows), look(bands.windows)
    situations = None
    if timeline.situations is not None:
        situations, _ = timeline.situations.after(rule.factors.needs, now, sequences)
    context, within = rule.factors.at(situations), bands.within.astype(counts.dtype)

    def emptied(chosen: Array) -> Array:
        return counts - (within[:, :, None] * (held * chosen)[:, None]).sum(0, dtype=counts.dtype)

    def rates(counts: Array) -> Array:
        return rule.response.rates(counts, context)

    rest = emptied(held > 0)
    rate, bare = rates(counts), rates(rest)

    def weigh(band: Array, gains: Array) -> Array:
        own = within[band][:, None] * held[band][None]
        gain = (rate - rates(counts - own)) + (rates(rest + own) - bare)
        return gains.at[band].set(jnp.where(held[band] > 0, jnp.maximum(gain, 0), 0))

    gains = jax.lax.fori_loop(jnp.int32(0), bands.size, weigh, jnp.zeros(held.shape, rate.dtype))
    background = jnp.where(rate > 0, jnp.minimum(rates(emptied(gains > 0)) / rate, 1), 1)
    each = jnp.where(gains > 0, gains / gains.sum(axis=0, keepdims=True), 0) / jnp.maximum(held, 1)
    unshown = jnp.where(bands.causal[:, None], 0, each * held).sum(axis=0) * (1 - background)
    each = jnp.where(bands.causal[:, None], each, 0)
    # One event may act through several sources, such as its label and its mark.
    candidates = jnp.where(ongoing == NO_PARENT, take(originals, latest), ongoing)
    chances = ((candidates[:, None] == candidates[None]) * each[None]).sum(axis=1)
    best = jnp.take_along_axis(candidates, chances.argmax(axis=0)[None], axis=0)[0]
    chance = chances.max(axis=0) * (1 - background)
    parents = jnp.where(chance > background + unshown, best, NO_PARENT)
    probabilities = jnp.where(parents == NO_PARENT, background, jnp.minimum(chance, 1))
    return Shares(parents, probabilities, background, rule.rates(counts, situations, sequences))


@jax.jit
def expected_count(timeline: Timeline, rule: Rule, tick: Float[Array, ""]) -> Float[Array, ""]:
    """The integral of a label's rate over all observed time."""

    def add(total: Array, pieces: Pieces) -> Array:
        return total - terms(pieces._replace(events=0 * pieces.events), rule.on(pieces), tick)

    return fold_pieces(timeline, rule.route, add, jnp.zeros(LANES, float)).sum()
