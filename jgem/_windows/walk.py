"""Walk along a log, through the pieces of time on which one label's rate is constant.

The timeline is dealt out to lanes, which all move on by one piece at each step. Every window end
keeps a cursor on the last event that has crossed it, so a step needs no search and no sort.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Int

from jgem._events.events import never
from jgem._pytree import Array
from jgem._windows.locate import take
from jgem._windows.timeline import Timeline
from jgem._windows.windows import UNUSED, Windows

T = TypeVar("T")

LANES = 512
BLOCKS = 64  # of neighbouring lanes, which are nearly independent stretches of the log
_PROBES = 8  # for each lane


class Route(NamedTuple):
    """What ends a label's pieces: its windows, in ticks, and the variables that it reads."""

    child: Int[Array, ""]
    windows: Windows
    needs: Bool[Array, "variable"]


class Pieces(NamedTuple):
    """An interval `(starts, starts + lengths]` in each lane. Unobserved ones have no length."""

    starts: Int[Array, "lane"]
    lengths: Int[Array, "lane"]
    events: Int[Array, "lane"]  # the label's own, within the piece
    sequences: Int[Array, "lane"]
    counts: Int[Array, "window lane"]
    situations: Int[Array, "variable lane"] | None


class Walk(NamedTuple):
    """Where each lane stands."""

    now: Int[Array, "lane"]
    stops: Int[Array, "lane"]
    sequences: Int[Array, "lane"]
    cursors: Int[Array, "2 window lane"]  # for the near and the far ends
    own: Int[Array, "lane"]  # the slot of the label's own latest event
    borders: Int[Array, "lane"]  # how many borders of gaps it has passed

    @property
    def unfinished(self) -> Bool[Array, ""]:
        """Whether any lane has further to go."""
        return (self.now < self.stops).any()


def cursors_at(timeline: Timeline, windows: Windows, now: Array, sequences: Array) -> Array:
    """Each window end's last crossing just after `now`, which may lie outside its sequence."""
    floors, ends = (
        take(field, sequences) for field in (timeline.sequences.floors, timeline.sequences.ends)
    )

    def cross(end: tuple[Array, Array]) -> Array:
        parent, lag = end
        return timeline.slots(jnp.maximum(parent, 0), jnp.minimum(now - lag, ends), floors)

    ends_of = jnp.tile(windows.parents, 2), jnp.concatenate([windows.lo, windows.hi])
    return jax.lax.map(cross, ends_of).reshape(2, windows.parents.size, now.size)


def begin(timeline: Timeline, route: Route) -> Walk:
    """Lanes that share the work about evenly."""
    index, last, windows = timeline.index, timeline.last, route.windows
    # Pieces end where events cross windows' ends, or the context's, and at turns of its clocks.
    parents = jnp.append(jnp.maximum(windows.parents, 0), timeline.any_label).astype(jnp.int32)
    lags, sizes = jnp.append(windows.hi, 0), take(index.sizes, parents).astype(jnp.float32)
    cuts, turns = jnp.float32(0.1), timeline.sequences.size.astype(jnp.float32) + 1
    if timeline.situations is not None:
        cuts, turns = (
            a + b
            for a, b in zip((cuts, turns), timeline.situations.workload(route.needs), strict=True)
        )
    work = jnp.append(sizes * jnp.append(2 * (windows.parents != UNUSED), cuts), turns)
    bounds = jnp.cumsum(work.astype(jnp.float32))
    # The lanes begin at quantiles of an even sample of all those moments.
    probes = (jnp.arange(LANES * _PROBES, dtype=jnp.float32) + 0.5) / (LANES * _PROBES) * bounds[-1]
    source = (probes[:, None] >= bounds[None, :-1]).sum(axis=1, dtype=jnp.int32)
    shares = (1 - (take(bounds, source) - probes) / take(work, source)).clip(0, 0.999999)
    places = (
        take(index.guards, take(parents, source))
        + 1
        + (shares * take(sizes, source)).astype(jnp.int32)
    )
    crossings = take(index.by_label, places) + take(lags, source) * (
        jnp.arange(probes.size) % 2 == 1
    )
    evenly = timeline.observed.tick_after((shares * timeline.observed.total).astype(last.dtype))
    moments = jnp.where(source == parents.size, evenly, crossings)
    now = jnp.sort(moments.clip(0, last))[::_PROBES].at[0].set(0)
    sequences = timeline.sequences.containing(now)
    cursors = cursors_at(timeline, windows, now, sequences)
    passed = index.slots(now, route.child), timeline.observed.borders.count(now)
    return Walk(now, jnp.append(now[1:], last), sequences, cursors, *passed)


def advance(timeline: Timeline, route: Route, walk: Walk) -> tuple[Walk, Pieces]:
    """Take the next piece of every lane."""
    windows, now, forever = route.windows, walk.now, never(walk.now.dtype)
    start, end = (take(field, walk.sequences) for field in timeline.sequences[:2])
    following = take(timeline.index.by_label, walk.cursors + 1)
    lags = jnp.stack([windows.lo, windows.hi])[..., None]
    # What is still in a window when its sequence ends leaves it then.
    waits = (windows.parents != UNUSED)[None, :, None] & (following <= end[None, None])
    due = jnp.where(waits, jnp.minimum(following + lags, end[None, None]), forever)
    soonest, started = due.min(axis=(0, 1), initial=forever), now >= start
    border = take(timeline.observed.borders.values, walk.borders)
    observed = started & (walk.borders % 2 == 0)
    stop = jnp.minimum(jnp.minimum(soonest, walk.stops), jnp.where(started, end, start))
    stop = jnp.minimum(stop, border)
    situations = None
    if timeline.situations is not None:
        situations, left = timeline.situations.after(route.needs, now, walk.sequences)
        stop = jnp.where(observed, now + jnp.minimum(stop - now, left), stop)
    own = timeline.index.slots(stop, route.child)
    counts = timeline.held(windows.parents, *walk.cursors)
    pieces = Pieces(
        now,
        (stop - now) * observed,
        (own - walk.own) * observed,
        walk.sequences,
        counts,
        situations,
    )
    leaves = (stop == end) & (soonest == forever) & (stop < walk.stops)
    cursors = walk.cursors + (due <= stop[None, None])
    borders = walk.borders + (stop == border)
    return Walk(stop, walk.stops, walk.sequences + leaves, cursors, own, borders), pieces


def fold_pieces(timeline: Timeline, route: Route, visit: Callable[[T, Pieces], T], initial: T) -> T:
    """Fold a function over all of a label's pieces. Memory does not grow with their number."""

    def step(state: tuple[Walk, T]) -> tuple[Walk, T]:
        walk, pieces = advance(timeline, route, state[0])
        return walk, visit(state[1], pieces)

    start = begin(timeline, route), initial
    return jax.lax.while_loop(lambda state: state[0].unfinished, step, start)[1]
