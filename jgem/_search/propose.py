"""The next windows to try: ends moved to where the data put them, and the screen's best."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from jgem._pytree import Array
from jgem._search.cuts import Cuts
from jgem._search.prices import Prices, Task
from jgem._search.sample import Sample, log_likelihood
from jgem._search.scorer import Fitted, Scorer
from jgem._search.screen import Candidates
from jgem._search.survey import Survey
from jgem._windows.locate import add_at, take
from jgem._windows.loop import get, put
from jgem._windows.windows import UNUSED

_NOTCHES = 256  # the places to which an end may move, on each side
_SIDES = np.array([[0], [1]], np.int32)  # towards lag 0, and away from it
# What no move, and a move to each side, do to the counts of the windows on either side of a cut.
_CHANGES = np.array([[0, 0], [-1, 1], [1, -1]], np.int32)
_LEAST_GAIN = 2.0  # nats, below which a move would chase noise
_AT_ONCE = 8  # parents that may get a window in one step
_SHARE_OF_BEST = 0.1  # a weaker candidate waits, for the best may explain it away
_NEAR = 1.15  # a lag within this factor of an end is that end


def move_ends(
    scorer: Scorer, survey: Survey, fitted: Fitted, sample: Sample
) -> tuple[Int[Array, "window"], Float[Array, "window"]]:
    """The best lag for each cut, and its gain, if the others and all weights stay.

    Each point sees one event on either side of a cut. Moving the cut past that event changes the
    point's likelihood by a known amount, so one histogram gives the gain of every move.
    """
    cuts, parameters, timeline = fitted.cuts, fitted.parameters, survey.timeline
    coefficients, lo = scorer.coefficients(fitted), cuts.lo
    beyond = jnp.where(
        cuts.closes,
        jnp.minimum(2 * cuts.lags - lo, 2 * survey.horizon - cuts.lags),
        jnp.roll(cuts.lags, -1),
    )
    # A cut goes at most halfway to its neighbours, so that no two can cross.
    reaches = jnp.stack([cuts.lags - lo, beyond - cuts.lags]).astype(jnp.float32) * 0.499
    reaches += (_SIDES * survey.grain).astype(jnp.float32) / 2  # so that two steps can become one
    notches = (jnp.arange(1, _NOTCHES + 1, dtype=jnp.float32) / _NOTCHES) ** 2

    def move(slot: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
        lag, parent, reach = cuts.lags[slot], cuts.parents[slot], reaches[:, slot]
        pair = jnp.stack([slot, jnp.minimum(slot + 1, lo.size - 1)])
        weights = coefficients[:, pair] * jnp.stack([True, ~cuts.closes[slot]])[None]

        def tally(chunk: Array, gains: Array) -> Array:
            ticks, is_case = get(sample.ticks, chunk), sample.is_case(chunk)
            floors = take(timeline.sequences.floors, get(sample.sequences, chunk))
            before, inner, outer = (sample.within(chunk, cuts.rows[at]) for at in (slot - 1, *pair))
            counts = jnp.stack([inner - jnp.where(cuts.opens[slot], 0, before), outer - inner])
            # The axes are the change of count, the window (this one or the next), and the point.
            counts = jnp.maximum(counts[None] + _CHANGES[..., None], 0)
            values = lax.optimization_barrier(
                scorer.values(parameters, cuts.counting[slot], counts)
            )
            changes = (weights[:, None, :, None] * (values[1:] - values[:1])[None]).sum(axis=2)
            totals = lax.optimization_barrier(get(sample.totals, chunk)[:, None] + changes)
            drives = jnp.vstack([get(sample.drive, chunk), scorer.link(parameters, totals)])
            terms = log_likelihood(is_case, sample.offset(chunk)[None] + drives)

            place = timeline.slots(parent, ticks - 1 - lag, floors)
            events = take(timeline.index.by_label, jnp.stack([place + 1, place]))
            # An event within the cut changes sides when the cut has gone a whole step past it.
            beyond = ticks[None] - events - lag
            distances = jnp.stack([survey.grain - beyond[0], beyond[1]]).astype(jnp.float32)
            notch = jnp.sqrt(distances / reach[:, None]) * _NOTCHES
            crosses = (events > floors[None]) & (events < ticks[None]) & (notch < _NOTCHES)
            notch = jnp.where(crosses, notch.astype(jnp.int32) + _SIDES * _NOTCHES, -1)
            notch, terms = lax.optimization_barrier((notch, terms))
            return add_at(gains, notch.ravel(), (terms[1:] - terms[:1]).ravel())

        gains = sample.fold(tally, jnp.zeros(2 * _NOTCHES, jnp.float32))
        gains = jnp.cumsum(gains.reshape(2, _NOTCHES), axis=1)
        side, notch = jnp.divmod(jnp.argmax(gains), _NOTCHES)
        shift = survey.on_clock(notches[notch] * reach[side]) * (2 * side - 1)
        moves = (gains.max() > _LEAST_GAIN) & (shift != 0) & (timeline.spans[parent] == 0)
        gain = jnp.where(moves, gains.max(), 0)
        return put(found[0], slot, lag + shift * (gain > 0)), put(found[1], slot, gain)

    return lax.fori_loop(jnp.int32(0), cuts.size, move, (cuts.lags, 0 * cuts.weights))


def add_windows(
    survey: Survey,
    task: Task,
    prices: Prices,
    cuts: Cuts,
    candidates: Candidates,
    surcharges: tuple[Array, Array],
    moves: Float[Array, "window"],
    dominance: Array,
    step: Array,
) -> tuple[Cuts, Bool[Array, ""]]:
    """The windows with the best candidates added, and whether one found no room.

    Args:
        survey: The log.
        task: The label's constraints.
        prices: Its prices.
        cuts: Its windows.
        candidates: What the screen found.
        surcharges: What any new cut must gain besides its price, and one of a known parent.
        moves: What moving each cut has just gained, which the screen has seen too.
        dominance: `Settings.activity`.
        step: The number of this step.
    """
    parents = task.allowed.size
    owns = cuts.parents[None] == jnp.arange(parents, dtype=jnp.int32)[:, None]
    known = owns.any(axis=1)

    def is_new(lags: Array) -> Bool[Array, "parent span rung"]:
        ratios = lags[None] / jnp.maximum(cuts.lags, 1)[:, None, None]
        near = ((ratios < _NEAR) & (ratios > 1 / _NEAR)).astype(jnp.int32)
        return (add_at(jnp.zeros((parents, *lags.shape), jnp.int32), cuts.parents, near) == 0) & (
            lags > 0
        )[None]

    # A lasting parent has one window, which is named after its events' usual length.
    spans = survey.timeline.spans[:, None, None]
    new_lo = is_new(candidates.lo) & (spans == 0)
    new_hi = is_new(candidates.hi) & (
        (spans == 0) | ~known[:, None, None] & (candidates.lo == 0)[None]
    )
    sizes = new_lo.astype(jnp.int32) + new_hi
    entry = jnp.where(known, surcharges[1] + 2 * (owns * moves[None]).sum(axis=1), prices.parent)
    surplus = candidates.gains - sizes * (prices.window + surcharges[0]) - entry[:, None, None]
    surplus = jnp.where((sizes > 0) & task.allowed[:, None, None], surplus, -jnp.inf)
    surplus = surplus.reshape(parents, -1)
    # Overall activity would stand in for a few true parents, so it must far outdo each of them.
    singly = jnp.maximum(surplus[:-1].max(), prices.window)
    surplus = surplus.at[-1].set(jnp.where(surplus[-1] > dominance * singly, surplus[-1], -jnp.inf))
    owed = task.required & ~known
    best, chosen = lax.top_k(jnp.where(owed, jnp.inf, surplus.max(axis=1)), min(_AT_ONCE, parents))
    places = surplus.argmax(axis=1)[chosen]
    wanted = best > jnp.maximum(_SHARE_OF_BEST * surplus.max(), 0)

    def of_chosen(values: Array) -> Array:
        return jnp.broadcast_to(values, new_lo.shape).reshape(parents, -1)[chosen, places]

    fits = cuts.size + jnp.cumsum(of_chosen(sizes) * wanted) <= jnp.minimum(
        task.room, cuts.parents.size
    )
    taken = wanted & fits
    lo, hi = (
        of_chosen(candidates.lo[None]),
        of_chosen(jnp.where(spans > 0, spans, candidates.hi[None])),
    )
    added = jnp.concatenate([of_chosen(new_lo) & taken, of_chosen(new_hi) & taken])
    new = jnp.where(added, jnp.tile(chosen, 2), UNUSED), jnp.concatenate([lo, hi])
    cuts = _with_cuts(cuts, *new, jnp.tile(of_chosen(candidates.gains), 2), step)
    middles = ((cuts.lo + cuts.lags) / 2)[:, None]
    inside = (cuts.parents[:, None] == chosen[None]) & (lo[None] < middles) & (middles < hi[None])
    weights = cuts.weights + (inside * (of_chosen(candidates.effects) * taken)[None]).sum(axis=1)
    counting = cuts.counting | (cuts.fresh & (cuts.parents == survey.timeline.any_label))
    return cuts._replace(weights=weights, counting=counting), (wanted & ~fits).any()


def _with_cuts(
    cuts: Cuts, parents: Int[Array, "new"], lags: Int[Array, "new"], gains: Array, step: Array
) -> Cuts:
    """More cuts, each with the weight of the window that it splits, if there is one."""
    kin = (parents[:, None] == cuts.parents[None]) & cuts.used[None]
    splits = kin & (cuts.lo[None] < lags[:, None]) & (lags[:, None] <= cuts.lags[None])
    used = parents != UNUSED
    new = Cuts(
        parents=parents.astype(jnp.int32),
        lags=lags * used,
        counting=(kin & cuts.counting[None]).any(axis=1),
        weights=(splits * cuts.weights[None]).sum(axis=1),
        fresh=used,
        rows=jnp.zeros(parents.size, jnp.int32),
        born=step * used,
        gains=jnp.where(used, gains, 0).astype(jnp.float32),
    )
    old = cuts._replace(fresh=jnp.zeros_like(cuts.fresh))
    both = jax.tree.map(lambda *fields: jnp.concatenate(fields), old, new)
    order = jnp.lexsort((both.lags, both.parents.astype(jnp.uint32)))[: cuts.parents.size]
    return jax.tree.map(lambda field: field[order], both)
