"""The test for edges: an influence must have an onset that a shared cause would not give.

A shared cause makes the child as frequent just before the parent as just after, so the parent's
*future* is a negative control for its past. For each of a parent's windows, the child's excess of
events is set against its excess in control windows of the same width:

- the lags just before and just after the window, for a shared cause may be off centre;
- the window's mirror image in the future, or else the lags around zero, where a shared cause is
  strongest, so that two labels which drive each other after a gap are told from one;
- any twin further in the future, for a periodic cause repeats itself.

A window that ends abruptly, where its mirror image does not, passes too. Each difference is summed
in blocks of time and divided by the root of the blocks' squares, which needs no model of the noise.
The weakest difference counts (an intersection-union test). It must hold given the context alone,
which is symmetric in time, and also given the other parents, which rules out indirect paths.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Float, Int

from jgem._pytree import Array
from jgem._search.prices import Task
from jgem._search.sample import Sample
from jgem._search.scorer import Fitted, Scorer, with_drive
from jgem._search.survey import Survey
from jgem._windows.locate import add_at, take
from jgem._windows.loop import get, put

_BLOCKS = 1024  # blocks of time beyond this number are pooled, far apart
_CONVINCED = 7.0  # standard errors, after which no other window of the parent is tried
_FADING = 2.0  # likewise for the lags after a window, into which a true effect may trail off
_EVIDENT = 4.5  # standard errors, which the best of 2,048 chance twins passes once in a hundred
_TWIN_BINS, _TWIN_EVENTS = 2**14, 8

# The tiles of lags that are compared, in the order in which they are needed.
(
    _WINDOW, _BEFORE, _AFTER, _MIRROR, _TWIN, _TWIN_BEFORE, _TWIN_AFTER,
    _CENTRE, _EARLY, _LATE, _PAST, _BEYOND, _MIRROR_LATE, _MIRROR_PAST,
) = range(14)  # fmt: skip


class Onsets(NamedTuple):
    """For each window: its parent's clearest onset and clearest excess, and the windows tried."""

    scores: Float[Array, "window"]  # in standard errors
    excesses: Float[Array, "window"]  # likewise, given the context alone
    tries: Int[Array, "window"]


def measure_onsets(
    scorer: Scorer, survey: Survey, task: Task, fitted: Fitted, sample: Sample, slack: Array
) -> tuple[Onsets, Sample]:
    """Test each of a label's parents, on the sample that it was fitted to."""
    cuts, slots = fitted.cuts, jnp.arange(fitted.cuts.parents.size, dtype=jnp.int32)
    sizes = cuts.kin.sum(axis=1, dtype=jnp.int32)

    def test_parent(turn: Array, carry: tuple[Sample, Array]) -> tuple[Sample, Array]:
        first = firsts[turn]
        kin, parent = cuts.kin[first], cuts.parents[first]
        sample = with_drive(scorer, fitted, carry[0], muted=kin)

        def test_window(state: tuple[Array, Array]) -> tuple[Array, Array]:
            # First come the parent's first windows together, from all to one, and then the others.
            place, size = state[0], sizes[first]
            last = first + jnp.where(place < size, size - 1 - place, place - size + 1)
            lo = jnp.where(place < size, 0, cuts.lo[last])
            signs = signs_of(lo, cuts.lags[last])
            score = _onset(
                survey,
                sample,
                task.child,
                parent,
                (lo, cuts.lags[last]),
                signs,
                cuts.counting[first],
                slack,
            )
            return place + 1, jnp.maximum(state[1], score)

        def signs_of(lo: Array, hi: Array) -> Array:
            """The direction of the model's effect on some lags, or 0 if it changes among them."""
            weights = jnp.where(kin & (cuts.lo >= lo) & (cuts.lags <= hi), effects, 0)
            return (weights > 0).any().astype(jnp.float32) - (weights < 0).any()

        def unconvinced(state: tuple[Array, Array]) -> Array:
            return (state[0] < 2 * sizes[first] - 1) & (state[1][0] < _CONVINCED)

        _, score = lax.while_loop(unconvinced, test_window, (jnp.int32(0), carry[1][:, first]))
        return sample, jnp.where(kin[None], score[:, None], carry[1])

    tested = cuts.opens & (cuts.parents != survey.timeline.any_label)
    firsts, effects = slots[jnp.argsort(~tested, stable=True)], cuts.weights
    start = sample, jnp.full((2, slots.size), -jnp.inf, jnp.float32)
    sample, scores = lax.fori_loop(jnp.int32(0), tested.sum(dtype=jnp.int32), test_parent, start)
    return Onsets(scores[0], scores[1], 2 * sizes - 1), sample


def _onset(
    survey: Survey,
    sample: Sample,
    child: Array,
    parent: Array,
    lags: tuple[Array, Array],
    sign: Array,
    counting: Array,
    slack: Array,
) -> Float[Array, "2"]:
    """One window's onset and excess. The sample's drive must leave the parent out."""
    lo, hi = lags
    timeline, grain, width = survey.timeline, survey.grain, hi - lo
    # A parent that acts while it lasts has its onset where its events begin.
    origin = timeline.origins[parent]
    is_own, parent = origin == child, jnp.where(timeline.spans[parent] > 0, origin, parent)
    half, quarter = width // 2 // grain * grain, jnp.maximum(width // 4 // grain, 1) * grain
    twin = -_twin_lead(survey, sample, parent, hi + 6 * width, width, sign)
    # Lag 0 is neither past nor future, so a window's mirror image lies one step further out.
    before, mirror = jnp.where(lo == 0, -grain, lo), -lo - grain
    ends = [hi, before, hi + width, mirror, twin, twin - width, twin + width, half]
    ends += [hi - quarter, hi, hi + quarter, hi + 2 * quarter, quarter - hi - grain, -hi - grain]
    uppers = jnp.stack(ends).at[_BEFORE].set(jnp.where(is_own, hi, before))
    widths = jnp.where(jnp.arange(uppers.size) <= _CENTRE, width, quarter)

    def excess(tile: Array) -> Float[Array, "2 block"]:
        """The events less those expected, given the context and given the other parents too."""
        source = jnp.where(is_own & (tile == _BEFORE), timeline.any_label, parent)

        def add(chunk: Array, sums: Array) -> Array:
            ticks, sequence = get(sample.ticks, chunk), get(sample.sequences, chunk)
            floors, ends = (
                take(timeline.sequences.floors, sequence),
                take(timeline.sequences.ends, sequence),
            )
            bounds = jnp.stack([uppers[tile] - widths[tile], uppers[tile]])[:, None]
            reach = jnp.clip(ticks[None] - 1 - bounds, floors[None], ends[None])
            near, far = timeline.index.slots(reach.ravel(), source).reshape(2, -1)
            counts = (near - far).astype(jnp.float32)
            # Counts are clipped as the model's are, and damped so that no burst decides the test.
            values = jnp.log(1 + jnp.where(counting, counts, jnp.minimum(counts, 1)))
            values = jnp.where(is_own, counts, values)
            blocks = (ticks / (4.0 * hi.astype(jnp.float32)) % _BLOCKS).astype(jnp.int32)
            weights = _weights(sample, chunk)
            return add_at(sums, blocks + _BLOCKS * sample.is_case(chunk), values[:, None] * weights)

        expected, observed = sample.fold(add, jnp.zeros((2 * _BLOCKS, 2), jnp.float32)).reshape(
            2, -1, 2
        )
        return (observed - expected * (totals[1] / jnp.maximum(totals[0], 1e-30))[None]).T

    def add_weights(chunk: Array, totals: Array) -> Array:
        return totals.at[sample.is_case(chunk).astype(jnp.int32)].add(
            _weights(sample, chunk).sum(axis=0)
        )

    def score(tiles: Array) -> Array:
        own, everything = (timeline.index.sizes[at].astype(jnp.float32) for at in (parent, -1))
        among_all = parent == child
        others = tiles[_BEFORE] - tiles[_WINDOW] * among_all
        others *= own / jnp.maximum(everything - own * among_all, 1)
        scores = jnp.where(
            is_own, _own_score(sign * tiles, sign * others), _score(sign * tiles, sign)
        )
        return jnp.where(sign == 0, -jnp.inf, jnp.minimum(scores[0], scores[1] + slack))

    def look(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        tile, tiles, _ = state
        tiles = put(tiles, tile, excess(tile))
        return tile + 1, tiles, score(tiles)

    def undecided(state: tuple[Array, Array, Array]) -> Array:
        """The tiles from `_CENTRE` on can only raise a score, so a clear one needs none."""
        tile, _, found = state
        needed = jnp.where(is_own | (found >= _CONVINCED), _CENTRE, uppers.size)
        return (tile < needed) & (sign != 0)

    totals = sample.fold(add_weights, jnp.zeros((2, 2), jnp.float32))
    # A tile that has not been looked at is NaN, and no comparison with it is passed.
    unseen = jnp.full((uppers.size, 2, _BLOCKS), jnp.nan, jnp.float32)
    _, tiles, onset = lax.while_loop(undecided, look, (jnp.int32(0), unseen, jnp.float32(-jnp.inf)))
    return jnp.stack([onset, _standardised(sign * tiles[_WINDOW, 0])])


def _weights(sample: Sample, chunk: Array) -> Float[Array, "point 2"]:
    """1 for a case. For a control, the events that it stands for, without and with the windows."""
    offset = sample.offset(chunk)
    odds = jnp.exp(jnp.minimum(jnp.stack([offset, sample.log_odds(chunk)], axis=1), 30))
    return jnp.where(sample.is_case(chunk), (get(sample.ticks, chunk) > 0)[:, None], odds)


def _standardised(blocks: Float[Array, "... block"]) -> Float[Array, "..."]:
    scores = blocks.sum(axis=-1) / jnp.sqrt((blocks**2).sum(axis=-1) + 1e-12)
    return jnp.where(jnp.isnan(scores), -jnp.inf, scores)


def _score(tiles: Float[Array, "tile 2 block"], sign: Array) -> Float[Array, "2"]:
    """The weakest of the differences that must hold, for tiles whose effect would be positive."""
    window, drop = tiles[_WINDOW], tiles[_LATE] - tiles[_PAST]
    peak = 2 * window - tiles[_BEFORE] - tiles[_AFTER]
    twin = 2 * tiles[_TWIN] - tiles[_TWIN_BEFORE] - tiles[_TWIN_AFTER]
    contrasts = [window, *(window - tiles[at] for at in (_BEFORE, _AFTER, _MIRROR, _CENTRE))]
    contrasts += [window + tiles[_CENTRE], twin, peak - twin, drop]
    # The fall at the window's end must be steeper than on either side, and than in the mirror.
    sides = (_EARLY, _LATE), (_PAST, _BEYOND), (_MIRROR_LATE, _MIRROR_PAST)
    contrasts += [drop - tiles[inner] + tiles[outer] for inner, outer in sides]
    scores = _standardised(jnp.stack(contrasts))
    alone, before, after, mirror, above, below, has_twin, beats_twin = scores[:8]
    fades = jnp.maximum(after, jnp.minimum(alone, after + _FADING))
    gap = jnp.where(sign > 0, jnp.minimum(jnp.minimum(above, below), after), -jnp.inf)
    stands_out = jnp.minimum(jnp.minimum(before, fades), jnp.maximum(mirror, gap))
    either = jnp.maximum(stands_out, scores[8:].min(axis=0))
    return jnp.where(has_twin > _EVIDENT, jnp.minimum(either, beats_twin), either)


def _own_score(tiles: Float[Array, "tile 2 block"], others: Array) -> Float[Array, ""]:
    """A label's own future mirrors its past, so its negative control is the other labels' past."""
    window, twin, before, after = (
        tiles[at, 0] for at in (_WINDOW, _TWIN, _TWIN_BEFORE, _TWIN_AFTER)
    )
    contrasts = [window, window - others[0], 2 * twin - before - after, window - twin]
    alone, beats_others, has_twin, beats_twin = _standardised(jnp.stack(contrasts))
    return jnp.minimum(
        jnp.minimum(alone, beats_others), jnp.where(has_twin > _EVIDENT, beats_twin, jnp.inf)
    )


def _twin_lead(
    survey: Survey, sample: Sample, parent: Array, beyond: Array, width: Array, sign: Array
) -> Int[Array, ""]:
    """The lead, past `beyond`, at which the parent's future is most like a window of this width."""
    timeline, grain = survey.timeline, survey.grain
    unit = jnp.maximum(width // 8 // grain, 1) * grain
    ranks = jnp.arange(1, _TWIN_EVENTS + 1, dtype=jnp.int32)[None]

    def add(chunk: Array, counts: Array) -> Array:
        ticks = get(sample.ticks, chunk)
        ends = take(timeline.sequences.ends, get(sample.sequences, chunk)) * (ticks > 0)
        slots = timeline.index.slots(
            jnp.minimum(ticks + jnp.minimum(beyond, ends) - 1, ends).clip(0), parent
        )
        events = take(timeline.index.by_label, slots[:, None] + ranks)
        bins = jnp.minimum((events - ticks[:, None] - beyond) / unit, _TWIN_BINS).astype(jnp.int32)
        return add_at(counts, jnp.where(events <= ends[:, None], bins, -1).ravel(), 1)

    chunks = jnp.where(sign == 0, 0, sample.case_chunks)
    counts = lax.fori_loop(jnp.int32(0), chunks, add, jnp.zeros(_TWIN_BINS, jnp.float32))
    below, span = jnp.pad(jnp.cumsum(counts), (1, 0)), jnp.round(width / unit).astype(jnp.int32)
    starts = jnp.arange(_TWIN_BINS, dtype=jnp.int32)
    a, b, c, d = (take(below, jnp.minimum(starts + step * span, _TWIN_BINS)) for step in range(4))
    contrasts = sign * (2 * (c - b) - (b - a) - (d - c)) * jax.lax.rsqrt(d - a + 3)
    best = jnp.argmax(jnp.where(starts + 3 * span <= _TWIN_BINS, contrasts, -jnp.inf))
    return beyond + (best + span).astype(unit.dtype) * unit
