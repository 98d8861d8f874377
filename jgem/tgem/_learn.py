"""Learn a timescale model with nothing to tune."""

import functools
import math
from dataclasses import replace

import numpy as np
from jaxtyping import Int

from jgem._errors import InputError
from jgem._events.events import Events, as_events, require_events
from jgem._host import full_precision, in_background, is_traced, on_all_cores, pad
from jgem._progress import track
from jgem._status import Status, raise_unless_ok
from jgem._windows.index import index_events
from jgem._windows.screen import Ladder
from jgem.tgem._background import Background, Rhythm, find_rhythms
from jgem.tgem._climb import Climb, Log, Outcome
from jgem.tgem._constraints import Pairs, edge_masks
from jgem.tgem._fit import Fit, Trace
from jgem.tgem._model import Model
from jgem.tgem._statistics import Statistics
from jgem.tgem._structure import check_states, structure

_SPARSE = 0.1  # events a clock step; above this, a label's ties are the clock's doing


def learn(
    events: Events,
    *,
    forbidden: Pairs = (),
    required: Pairs = (),
    self_loops: bool = True,
    context: bool = True,
    max_windows: int = 12,
    progress: bool = True,
) -> Fit:
    """Learn which labels drive which, and over what time scale.

    Each edge gets its own windows, with ends on the recording clock, and the result does not
    depend on the unit or origin of time. Among independent labels, the chance of any edge is under
    5%. docs/tgem.md has the method and the score.

    Args:
        events: The log.
        forbidden: Pairs `(parent, child)` that may not be edges.
        required: Pairs that must be edges.
        self_loops: Whether a label may be its own parent.
        context: Whether to allow for what moves labels together without being an edge: the time
            of day, the day of the week, the time since a sequence began, and overall activity.
        max_windows: The most windows for one label. One that fills them sets `fit.status`.
        progress: Whether to show a progress bar if the work is long.

    Examples:
        >>> import jax, jgem
        >>> truth = jgem.tgem.model(structure({"B": {"A": [2]}}), {"A": 0.2, "B": [0.1, 1]})
        >>> fit = learn(jgem.simulate(jax.random.key(0), truth, 5000))
        >>> [(edge.parent, edge.child, round(edge.windows[0][1])) for edge in jgem.edges(fit)]
        [('A', 'B', 2)]
    """
    if is_traced(require_events(events)):
        raise InputError("learn chooses its shapes from the data: under jit or vmap, use search")
    allowed, needed = edge_masks(events.labels, forbidden, required, self_loops)
    check_states(max_windows, threshold=1)
    if max_windows < max(needed.sum(axis=1).max(), 1):
        raise InputError(f"max_windows={max_windows} leaves no room for a label's edges")
    with full_precision():
        events = as_events(events)
        raise_unless_ok(events.status)
        distinct, repeats = _set_repeats_aside(events)
        log = _survey(distinct, context, int(allowed.sum()), max_windows)
        # The busiest labels go first, so that no core is left with one of them at the end.
        order = np.argsort(-np.asarray(log.index.sizes)[: len(events.labels)], kind="stable")

        def climb(child: int) -> Outcome:
            return Climb(log, child, allowed[child], needed[child]).run(repeats[child])

        climbs = on_all_cores(climb, order.tolist())
        done = list(track(climbs, order.size, "Learning", progress))
    return _assemble(log, [done[place] for place in np.argsort(order)])


def _set_repeats_aside(events: Events) -> tuple[Events, list[Int[np.ndarray, "repeat"]]]:
    """The log with each label's simultaneous events as one, and the observed ticks left out.

    Rows that repeat one incident are one piece of evidence. Counted singly, they would turn any
    coincidence into an edge. As parents they lose nothing, since a window is just on or off.
    """
    ticks, codes, labels = events.ticks, events.codes, len(events.labels)
    places = 1 + np.flatnonzero((ticks[1:] == ticks[:-1]) & (codes[1:] == codes[:-1]))
    steps = (events.ends - events.starts).sum() / events.grain
    places = places[np.bincount(codes, minlength=labels)[codes[places]] < _SPARSE * steps]
    distinct = events
    if places.size:
        distinct = replace(events, ticks=np.delete(ticks, places), codes=np.delete(codes, places))
    places = places[ticks[places] > events.starts[np.searchsorted(events.ends, ticks[places])]]
    return distinct, [ticks[places[codes[places] == label]] for label in range(labels)]


def _survey(events: Events, context: bool, pairs: int, max_windows: int) -> Log:
    if not len(events) or events.duration <= 0:
        raise InputError("there is nothing to learn from: no events, or no observed time")
    rhythms: list[Rhythm] = []

    @functools.cache
    def background(places: tuple[int, ...]) -> Background:
        return Background.of(events, tuple(rhythms[place] for place in places))

    with in_background(index_events, events) as indexing:
        rhythms += find_rhythms(events) if context else []
        background(())
    index = indexing.result()
    ladder = Ladder.of(events, np.asarray(index.sizes))
    return Log(events, index, ladder, rhythms, background, pairs, max_windows)


def _assemble(log: Log, outcomes: list[Outcome]) -> Fit:
    events, labels = log.events, log.events.labels
    timescales = {
        child: {
            labels[parent]: list(map(events.to_lag, ends)) for parent, ends in outcome.lags.items()
        }
        for child, outcome in zip(labels, outcomes, strict=True)
    }
    graph = structure(timescales, labels)
    tallies = np.stack([pad(outcome.tally, graph.capacity, 0) for outcome in outcomes])
    stats = Statistics.of_tallies(graph, tallies, events)

    followers = {
        rhythm.name: tuple(
            label for label, end in zip(labels, outcomes, strict=True) if place in end.rhythms
        )
        for place, rhythm in enumerate(log.rhythms)
    }
    out_of_room = any(outcome.out_of_room for outcome in outcomes)
    in_ticks = sum(outcome.score for outcome in outcomes)
    return Fit(
        model=Model.fitted(stats, events.dated),
        score=in_ticks - stats.counts.sum() * (1 + math.log(events.tick)),
        status=np.int32(Status.MAX_WINDOWS if out_of_room else Status.OK),
        trace=_trace(events, outcomes),
        context=tuple((name, found) for name, found in followers.items() if found),
    )


def _trace(events: Events, outcomes: list[Outcome]) -> Trace:
    table = np.zeros((len(outcomes), max(len(outcome.steps) for outcome in outcomes), 5))
    for rows, outcome in zip(table, outcomes, strict=True):
        for row, move in zip(rows, outcome.steps, strict=False):
            row[:] = move.operation, move.parent, *map(events.to_lag, move.window), move.gain
    operations, parents, lo, hi, gains = np.moveaxis(table, -1, 0)
    return Trace(
        operations.astype(np.int32), parents.astype(np.int32), lo, hi, gains, events.labels
    )
