"""Look in the residuals for windows that a label lacks: a score test of every parent and lag."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Int

from jgem._pytree import Array
from jgem._search.sample import Sample
from jgem._search.survey import Survey
from jgem._windows.deviance import deviance
from jgem._windows.locate import add_at, take
from jgem._windows.loop import get

RUNGS = 64  # of the ladder of lags, two an octave, down from the horizon
DEEPEST = 8  # of a parent's latest events, in a deep screen
_HALF_OCTAVE = 22  # a float32's bits above this one count half octaves
_BELOW_ONE = (int(np.float32(1).view(np.int32)) >> _HALF_OCTAVE) - RUNGS
_LADDER = ((_BELOW_ONE + 1 + np.arange(RUNGS, dtype=np.int32)) << _HALF_OCTAVE).view(np.float32)
_SPANS = (RUNGS, 1, 2, 4, 8)  # in rungs; the first always begins at lag 0


class Candidates(NamedTuple):
    """For each parent, windows `(lo, hi]` with their gains in nats and their log rate ratios."""

    lo: Int[Array, "span rung"]
    hi: Int[Array, "span rung"]
    gains: Float[Array, "parent span rung"]
    effects: Float[Array, "parent span rung"]


def screen(survey: Survey, sample: Sample, deep: Array) -> Candidates:
    """Set the cases against those expected, by the lag of each parent's latest event.

    A deep screen takes several of the latest events, and so sees past a busy parent's last one
    to an effect that comes after a delay.
    """
    index, parents = survey.timeline.index, survey.timeline.index.sizes.size
    firsts = jnp.arange(parents, dtype=jnp.int32)[None] * RUNGS
    scale = 1 / survey.horizon.astype(jnp.float32)
    chunks, lasts = sample.chunks + sample.case_chunks, survey.timeline.spans[None] > 0

    def tally(turn: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        """Each point adds its chance of being a case, and then each case adds itself."""
        again = turn >= sample.chunks
        chunk = turn - again * sample.chunks
        ticks, log_odds = get(sample.ticks, chunk), sample.log_odds(chunk)
        floors = take(survey.timeline.sequences.floors, get(sample.sequences, chunk))
        weights = jnp.where(again, 1, jax.nn.sigmoid(log_odds)) * (ticks > 0)
        slots = index.all_slots(index.by_time.count(jnp.maximum(ticks - 1, 0)))
        spread = jnp.broadcast_to(weights[:, None], slots.shape).ravel()

        def add(rank: Array, cells: Array) -> Array:
            events = take(index.by_label, jnp.maximum(slots - rank, index.guards[None]))
            lags = (ticks[:, None] - events).astype(jnp.float32) - 0.5
            rungs = (lax.bitcast_convert_type(lags * scale, jnp.int32) >> _HALF_OCTAVE) - _BELOW_ONE
            seen = (events > floors[:, None]) & (rungs < RUNGS)
            # A lasting parent is on or off, whatever the lag.
            is_on = (rank == 0) & ((slots - index.guards[None]) & 1 == 1)
            seen, rungs = jnp.where(lasts, is_on, seen), jnp.where(lasts, 0, rungs)
            places = jnp.where(seen, firsts + jnp.maximum(rungs, 0) + again * parents * RUNGS, -1)
            return add_at(cells, lax.optimization_barrier(places).ravel(), spread)

        cells = lax.fori_loop(
            jnp.int32(0), jnp.where(deep, DEEPEST, 1).astype(jnp.int32), add, sums[0]
        )
        return cells, sums[1].at[again.astype(jnp.int32)].add(weights.sum())

    start = jnp.zeros(2 * parents * RUNGS, jnp.float32), jnp.zeros(2, jnp.float32)
    cells, totals = lax.fori_loop(jnp.int32(0), chunks, tally, start)
    below = jnp.pad(jnp.cumsum(cells.reshape(2, parents, RUNGS), axis=-1), ((0, 0), (0, 0), (1, 0)))
    ends = jnp.pad(survey.on_clock(_LADDER / scale * (1 + 1e-6)), (1, 0)).clip(max=survey.horizon)
    tops = np.arange(1, RUNGS + 1)[None].repeat(len(_SPANS), axis=0)
    bottoms = np.maximum(tops - np.array(_SPANS)[:, None], 0)
    expected, observed = below[..., tops] - below[..., bottoms]
    expected = jnp.maximum(expected, 1e-3)
    # A deep screen counts a point once for each event, so its windows have no complement.
    outside = deviance(*(jnp.maximum(totals[1] - part, 1e-3) for part in (observed, expected)))
    gains = deviance(observed, expected) + jnp.where(deep, 0, outside)
    gains /= 1 - sample.case_chunks / sample.chunks
    gains /= jnp.where(deep, jnp.maximum(expected / jnp.maximum(totals[1], 1), 1) ** 2, 1)
    effects = jnp.log((observed + 1) / (expected + 1))
    lo, hi = ends[bottoms], ends[tops]
    return Candidates(lo, hi, jnp.where((hi > lo)[None], gains, -jnp.inf), effects)
