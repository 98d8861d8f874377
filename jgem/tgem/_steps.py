"""One label's forward and backward search: the compiled core of the paper's algorithm.

The score is a sum over labels, so each label searches alone. Its structure is a list of window
ends, in which a refinement inserts an end and a coarsening removes one.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Bool, Float, Int

from jgem._events.events import Events
from jgem._mesh.shards import Pool
from jgem._pytree import Array
from jgem._windows.coverage import Coverage
from jgem._windows.index import Index
from jgem._windows.locate import add_at, take
from jgem._windows.rows import Ends
from jgem._windows.states import strides, tally_states
from jgem._windows.stretches import Stretches
from jgem._windows.windows import UNUSED
from jgem.tgem._fit import Operation
from jgem.tgem._sweep import gain, score_ends, sweep


class Setting(NamedTuple):
    """What all labels' searches share."""

    indexed: Index
    sequences: Stretches
    coverage: Coverage
    clock: Events  # holds no events: it only turns lags into ticks
    pool: Pool
    horizon: Float[Array, ""]
    penalty: Float[Array, ""]  # for each state


class Task(NamedTuple):
    """Where one label's search starts, and what it may do."""

    child: Int[Array, ""]
    windows: tuple[Array, Array, Array]  # parents, lo and hi, in the user's unit
    allowed: Bool[Array, "label"]
    required: Bool[Array, "label"]


class Progress(NamedTuple):
    """A search under way. Its lags are in the user's unit, so that halving them never rounds."""

    ends: Ends
    tally: Int[Array, "2 state"]  # of this device's share of the log
    steps: tuple[Array, ...]  # the fields of a Trace
    taken: Int[Array, ""]
    improving: Bool[Array, ""]
    out_of_room: Bool[Array, ""]

    def after(self, take_step: Array, ends: Ends, *step: Array) -> "Progress":
        """Take and record a step, or else stop."""
        here = take_step & (jnp.arange(self.steps[0].size) == self.taken)
        return self._replace(
            ends=jax.tree.map(lambda new, old: jnp.where(take_step, new, old), ends, self.ends),
            steps=tuple(
                jnp.where(here, value, column).astype(column.dtype)
                for column, value in zip(self.steps, step, strict=True)
            ),
            taken=self.taken + take_step,
            improving=take_step,
        )


def search_label(
    setting: Setting, task: Task, threshold: int, forward: bool, backward: bool
) -> tuple[tuple[Array, Array, Array], Progress]:
    """Take a label's best refinement while one gains, then its best coarsening likewise."""
    slots = task.windows[0].size
    ends = Ends.of(*task.windows)
    whole, real = jnp.zeros(2 * slots, jnp.int32), jnp.zeros(2 * slots, ends.lags.dtype)
    progress = Progress(
        ends=ends,
        tally=jnp.zeros((2, (threshold + 1) ** slots), setting.indexed.by_label.dtype),
        steps=(whole, whole, real, real, real),
        taken=jnp.int32(0),
        improving=jnp.bool_(True),
        out_of_room=jnp.bool_(False),
    )
    if forward:
        progress = lax.while_loop(
            lambda now: now.improving, lambda now: _refine(setting, task, now, threshold), progress
        )
    else:
        log = (setting.indexed, setting.sequences, task.child, _in_ticks(ends, setting))
        progress = progress._replace(tally=tally_states(*log, threshold, progress.tally.shape[1]))
    if backward:
        progress = lax.while_loop(
            lambda now: now.improving,
            lambda now: _coarsen(setting, task, now, threshold),
            progress._replace(improving=jnp.bool_(True)),
        )
    return _windows(progress.ends), progress


def _in_ticks(ends: Ends, setting: Setting) -> Ends:
    return ends._replace(lags=setting.clock.to_ticks(ends.lags))


def _windows(ends: Ends) -> tuple[Array, Array, Array]:
    """The inverse of `Ends.of`."""
    (at,) = jnp.nonzero(ends.closes, size=ends.closes.size // 2, fill_value=0)
    used = ends.closes[at]
    parents, lo, hi = ends.parents[at], ends.lags[at - 1], ends.lags[at]
    return jnp.where(used, parents, UNUSED), jnp.where(used, lo, 0), jnp.where(used, hi, 0)


def _spliced(ends: Ends, at: Array, shift: Array) -> Ends:
    """Move the ends from `at` onwards by `shift` places. What opens up is to be overwritten."""
    place = jnp.arange(ends.lags.size)
    source = jnp.where(place < at + jnp.minimum(shift, 0), place, place - shift)
    kept = source < place.size
    parents, lags, closes = (take(field, source) for field in ends)
    return Ends(jnp.where(kept, parents, UNUSED), jnp.where(kept, lags, 0), kept & closes)


def _refine(setting: Setting, task: Task, now: Progress, threshold: int) -> Progress:
    ends, clock = now.ends, setting.clock
    states = now.tally.shape[1]
    ticks = _in_ticks(ends, setting)
    splits = jnp.roll(ends.closes, -1)
    next_lags = jnp.where(splits, jnp.roll(ends.lags, -1), 2 * ends.lags)
    cuts = jnp.where(splits, (ends.lags + next_lags) / 2, next_lags)
    log = (setting.indexed, setting.sequences, task.child, ticks)
    tally, cut_gains, add_gains = sweep(
        *log, clock.to_ticks(cuts), setting.coverage, setting.pool, threshold, states
    )

    width = jnp.roll(ticks.lags, -1) - ticks.lags
    halves = jnp.where(clock.step > 0, width % (2 * jnp.maximum(clock.step, 1)) == 0, width >= 2)
    halves = setting.pool.sum((~halves).astype(jnp.int32)) == 0  # all devices must step alike
    can_cut = (ends.parents != UNUSED) & (halves | ~splits)
    labels = jnp.arange(task.allowed.size)
    can_add = task.allowed & (labels[:, None] != ends.parents[None]).all(axis=1)
    gains = jnp.where(
        jnp.concatenate([can_add, can_cut]), jnp.concatenate([add_gains, cut_gains]), -jnp.inf
    )
    best = _first_best(gains)
    windows = ends.closes.sum()
    won = gains[best] - setting.penalty * threshold * (threshold + 1) ** windows

    adds, end = best < labels.size, jnp.maximum(best - labels.size, 0)
    parent = jnp.where(adds, best, ends.parents[end]).astype(jnp.int32)
    place = jnp.arange(ends.lags.size)
    # A new edge brings two ends, the first at lag 0; a cut brings one.
    at = jnp.where(adds, ((ends.parents != UNUSED) & (ends.parents < parent)).sum(), end + 1)
    opened = _spliced(ends, at, 1 + adds)
    opening, closing = adds & (place == at), place == at + adds
    refined = Ends(
        jnp.where(opening | closing, parent, opened.parents),
        jnp.where(
            closing, jnp.where(adds, setting.horizon, cuts[end]), jnp.where(opening, 0, opened.lags)
        ),
        closing | (opened.closes & ~opening),
    )
    operation = jnp.where(
        adds, Operation.ADD, jnp.where(splits[end], Operation.SPLIT, Operation.EXTEND)
    )
    window = jnp.where(adds, 0, ends.lags[end]), jnp.where(adds, setting.horizon, next_lags[end])
    has_room = windows < place.size // 2
    now = now._replace(tally=tally, out_of_room=(won > 0) & ~has_room)
    return now.after((won > 0) & has_room, refined, operation, parent, *window, won)


def _coarsen(setting: Setting, task: Task, now: Progress, threshold: int) -> Progress:
    """Needs no pass over the events: a coarser tally is a sum of the finer one's cells."""
    ends, base = now.ends, threshold + 1
    merges = jnp.roll(ends.closes, -1)
    state = jnp.arange(now.tally.shape[1], dtype=jnp.int32)
    all_strides = jnp.maximum(strides(ends.closes, threshold), 1)

    def without(end: Array) -> tuple[Array, Array]:
        """The coarser tally, and the state in it of each finer one."""
        stride, merging = all_strides[end], merges[end]
        digit, lower = state // stride % base, state % stride
        next_stride = jnp.maximum(stride // base, 1)
        carried = jnp.minimum(digit, threshold - lower // next_stride) * next_stride
        coarse = state // (stride * base) * stride + lower + jnp.where(merging, carried, 0)
        return add_at(jnp.zeros_like(now.tally.T), coarse, now.tally.T).T, coarse

    def loss(end: Array) -> Array:
        tally, coarse = without(end)
        return gain(now.tally, tally[:, coarse], setting.pool)

    losses = score_ends(loss, ends)
    lo = jnp.roll(ends.lags, 1)
    hi = jnp.where(merges, jnp.roll(ends.lags, -1), ends.lags)
    removes = ~merges & (lo == 0)
    legal = _stays_recursive(
        lo / setting.horizon, ends.lags / setting.horizon, hi / setting.horizon
    )
    legal &= ends.closes & ~(removes & take(task.required, ends.parents))
    gains = jnp.where(legal, -losses, -jnp.inf)
    end = _first_best(gains)
    won = gains[end] + setting.penalty * threshold * base ** jnp.maximum(ends.closes.sum() - 1, 0)

    coarser = _spliced(ends, end + 1, -1 - removes[end])
    operation = jnp.where(
        merges[end], Operation.MERGE, jnp.where(removes[end], Operation.REMOVE, Operation.RETRACT)
    )
    now = now._replace(tally=jnp.where(won > 0, without(end)[0], now.tally))
    return now.after(won > 0, coarser, operation, ends.parents[end], lo[end], hi[end], won)


def _stays_recursive(lo: Array, end: Array, hi: Array) -> Bool[Array, "end"]:
    """Whether removing an end undoes an operator and leaves an RTGEM. Lags are in base horizons.

    `hi` is the next end if a window follows, and otherwise the end itself.
    """

    def close(left: Array, right: Array | int) -> Array:
        return jnp.abs(left - right) <= 0.01 * (hi - lo)

    width = jnp.where(hi > lo, hi - lo, 1)
    halves = close(2 * end, lo + hi) & close(lo, jnp.round(lo / width) * width)
    was_split = halves & ((lo > 0) | (hi < 1.5))
    was_appended = jnp.where(lo > 0, close(hi, 2 * lo) & (lo > 0.75), close(hi, 1))
    return jnp.where(hi > end, was_split, was_appended)


def _first_best(gains: Float[Array, "candidate"]) -> Int[Array, ""]:
    """The first candidate within rounding of the best, so that ties fall alike in any precision."""
    best = gains.max()
    return jnp.argmax(gains >= best - 1e-6 * jnp.abs(best)).astype(jnp.int32)
