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
_BY_TIME = 128  # of the lanes' starts are evenly spaced in time, and the others by events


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
    index, last, by_events = timeline.index, timeline.last, LANES - _BY_TIME
    shares = jnp.arange(by_events, dtype=jnp.float32) / by_events
    places = index.guards[-1] + 1 + (shares * index.sizes[-1]).astype(jnp.int32)
    evenly = jnp.arange(_BY_TIME, dtype=last.dtype) * (last // _BY_TIME)
    now = jnp.sort(jnp.concatenate([evenly, jnp.minimum(take(index.by_label, places), last)]))
    sequences = timeline.sequences.containing(now)
    cursors = cursors_at(timeline, route.windows, now, sequences)
    return Walk(now, jnp.append(now[1:], last), sequences, cursors, index.slots(now, route.child))


def advance(timeline: Timeline, route: Route, walk: Walk) -> tuple[Walk, Pieces]:
    """Take the next piece of every lane."""
    windows, now, forever = route.windows, walk.now, never(walk.now.dtype)
    start, end = (take(field, walk.sequences) for field in timeline.sequences[:2])
    following = take(timeline.index.by_label, walk.cursors + 1)
    lags = jnp.stack([windows.lo, windows.hi])[..., None]
    # What is still in a window when its sequence ends leaves it then.
    waits = (windows.parents != UNUSED)[None, :, None] & (following <= end[None, None])
    due = jnp.where(waits, jnp.minimum(following + lags, end[None, None]), forever)
    soonest, observed = due.min(axis=(0, 1), initial=forever), now >= start
    stop = jnp.minimum(jnp.minimum(soonest, walk.stops), jnp.where(observed, end, start))
    situations = None
    if timeline.situations is not None:
        situations, left = timeline.situations.after(route.needs, now, walk.sequences)
        stop = jnp.where(observed, now + jnp.minimum(stop - now, left), stop)
    own = timeline.index.slots(stop, route.child)
    counts = (walk.cursors[0] - walk.cursors[1]) * (windows.parents != UNUSED)[:, None]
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
    return Walk(stop, walk.stops, walk.sequences + leaves, cursors, own), pieces


def fold_pieces(timeline: Timeline, route: Route, visit: Callable[[T, Pieces], T], initial: T) -> T:
    """Fold a function over all of a label's pieces. Memory does not grow with their number."""

    def step(state: tuple[Walk, T]) -> tuple[Walk, T]:
        walk, pieces = advance(timeline, route, state[0])
        return walk, visit(state[1], pieces)

    start = begin(timeline, route), initial
    return jax.lax.while_loop(lambda state: state[0].unfinished, step, start)[1]
