"""The paper's search over recursive timescale models."""

import dataclasses
import functools
import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float

from jgem._errors import InputError
from jgem._events.events import Events, refuse_extras
from jgem._events.times import as_duration
from jgem._host import is_traced, namespace, pad, to_numpy, traceable
from jgem._in_turn import in_turn_on_cpu
from jgem._mesh.shards import Pool, Shards, on_each_share, require_log
from jgem._pytree import Array
from jgem._search.constraints import Pairs, edge_masks
from jgem._status import Status
from jgem._windows.coverage import measure_coverage
from jgem._windows.index import index_events
from jgem._windows.labelwise import map_labels
from jgem._windows.stretches import make_stretches, whole_sequences
from jgem._windows.windows import UNUSED, Windows
from jgem.tgem._fit import Fit, Trace, unless
from jgem.tgem._model import Model
from jgem.tgem._statistics import Statistics, require_structure
from jgem.tgem._steps import Setting, Task, search_label
from jgem.tgem._structure import Structure, check_states, most_windows, structure

_FIRST_STATES = 64  # the room that the host tries first; most labels need no more
_MORE_WINDOWS = 4  # what it adds each time that a label runs out


@traceable
def search(
    events: Events | Shards,
    horizon: float = 1.0,
    *,
    threshold: int = 1,
    max_windows: int | None = None,
    forbidden: Pairs = (),
    required: Pairs = (),
    self_loops: bool = True,
) -> Fit:
    """Run the paper's forward search and then its backward search (Theorem 9).

    Each label takes its best step by `bic` until none gains. Use `learn` if the time scale is not
    known. Works under `jit` and `vmap`, given `max_windows`.

    Args:
        events: The log, or its shards.
        horizon: The paper's constant `c`: a new edge gets the window `(0, horizon]`. It is rounded
            to the recording clock, and a window is split only where its middle is on that clock.
        threshold: The count at which a window stops telling events apart.
        max_windows: The most windows that a label may hold at any time. A label that needs more
            sets the status `MAX_WINDOWS`. By default there is as much room as is needed.
        forbidden: Pairs `(parent, child)` that may not be edges.
        required: Pairs that are edges from the start, and stay.
        self_loops: Whether a label may be its own parent.
    """
    masks = edge_masks(require_log(events).labels, forbidden, required, self_loops)
    empty = structure({}, events.labels, threshold)
    return _run(empty, events, horizon, masks, max_windows, forward=True, backward=True)


@traceable
def forward_search(
    events: Events | Shards,
    horizon: float = 1.0,
    *,
    threshold: int = 1,
    max_windows: int | None = None,
    forbidden: Pairs = (),
    required: Pairs = (),
    self_loops: bool = True,
) -> Fit:
    """Add, split and extend from the empty graph while `bic` gains. The options are `search`'s."""
    masks = edge_masks(require_log(events).labels, forbidden, required, self_loops)
    empty = structure({}, events.labels, threshold)
    return _run(empty, events, horizon, masks, max_windows, forward=True, backward=False)


@traceable
def backward_search(
    structure: Structure, events: Events | Shards, horizon: float = 1.0, *, required: Pairs = ()
) -> Fit:
    """Undo adds, splits and extends while `bic` gains (Corollary 8). Works under `jit` and `vmap`.

    Only steps that lead from an RTGEM with this base horizon to another are taken. Edges of the
    structure that are in `required` stay.
    """
    masks = edge_masks(require_structure(structure).labels, (), required, self_loops=True)
    if structure.sources is not None:
        raise InputError("the paper's search cannot read a topology, marks or durations")
    slots = max(structure.used.shape[-1], 1)
    return _run(structure, require_log(events), horizon, masks, slots, forward=False, backward=True)


def _run(
    start: Structure,
    events: Events | Shards,
    horizon: float,
    masks: tuple[np.ndarray, np.ndarray],
    max_windows: int | None,
    *,
    forward: bool,
    backward: bool,
) -> Fit:
    if isinstance(events, Events):
        events = refuse_extras(events, "the paper's search", tolerated=("durations",))
    xp = namespace(start, events, horizon)
    horizon = _base_horizon(events, horizon, on_clock=forward)
    penalty = xp.log(events.duration / horizon)
    if forward:
        start = _with_required(start, masks[1], horizon)

    work: Callable[..., tuple[Statistics, Trace, Array]]
    work = functools.partial(on_each_share, _search_labels, forward=forward, backward=backward)
    if xp is not np and isinstance(events, Events):
        work = in_turn_on_cpu(work)
    for slots in _capacities(start, max_windows, traced=xp is not np):
        stats, trace, out_of_room = work(events, start.resized(slots), masks, horizon, penalty)
        if xp is not np or not out_of_room:
            break

    if xp is np:
        stats, trace, out_of_room = to_numpy((stats, trace, out_of_room))
    status = unless(penalty > 0, Status.BAD_VALUES, events.status)
    if isinstance(events, Shards):
        longest = xp.maximum(trace.hi.max(), start.windows.hi.max(initial=0))
        # Going forward, a search tries a new edge at each step, and extends each old one.
        known = events.remembers(xp.maximum(2 * longest, horizon) if forward else longest)
        if xp is np and not known:
            raise InputError(Status.SHORT_HISTORY.message)
        status = unless(known, Status.SHORT_HISTORY, status)
    status = unless(~out_of_room, Status.MAX_WINDOWS, status)
    fit = Fit(Model.fitted(stats, events.dated), stats.bic(horizon), status, trace)
    return fit if is_traced(fit) else fit.trimmed()


def _search_labels(
    events: Events,
    pool: Pool,
    start: Structure,
    masks: tuple[Array, Array],
    horizon: Float[Array, ""],
    penalty: Float[Array, ""],
    **directions: bool,
) -> tuple[Statistics, Trace, Bool[Array, ""]]:
    """What every label's search finds, its steps, and whether any ran out of room."""
    xp, events = namespace(start), events.relabelled(start.labels)
    index, stretches = index_events(events), whole_sequences(events)
    # A window reaches across a gap, so coverage is measured along whole sequences.
    sequences = make_stretches(events.starts, events.ends, events.floors)
    coverage = measure_coverage(index, sequences, events.to_ticks(horizon), start.threshold)
    arrays = events.ticks, events.codes, events.starts, events.ends, events.leads
    ticks, codes, starts, ends, leads = (array[:0] for array in arrays)
    scalars = events.tick, events.step, events.status
    origins = events.origin_parts[:, :0]
    clock = Events(ticks, codes, starts, ends, leads, origins, *scalars, (), wide=events.wide)
    windows = start.windows
    tasks = Task(
        np.arange(len(start.labels), dtype=np.int32),
        (windows.parents, *(xp.asarray(ends, dtype=float) for ends in (windows.lo, windows.hi))),
        *(pad(mask, index.sizes.size, False) for mask in masks),
    )
    setting = Setting(index, stretches, coverage, clock, pool, horizon, penalty)
    found, progress = map_labels(
        search_label, setting, tasks, threshold=start.threshold, **directions
    )
    result = Structure(Windows(*found), start.labels, start.threshold)
    stats = Statistics.of_tallies(result, progress.tally, events).pooled(pool)
    trace = dataclasses.replace(Trace(*progress.steps), labels=start.labels)
    return stats, trace, progress.out_of_room.any()


def _base_horizon(events: Events | Shards, horizon: float, on_clock: bool) -> Float[Array, ""]:
    xp = namespace(events, horizon)
    base = xp.asarray(as_duration(horizon, "horizon"), dtype=float)
    if on_clock:
        step = events.tick * xp.maximum(events.step, 1)
        rounded = xp.maximum(xp.round(base / step), 1) * step
        moves = (events.step > 0) & ~xp.isclose(rounded, base, rtol=1e-9, atol=0)
        base = xp.where(moves, rounded, base)
    if xp is np and base >= events.duration:
        raise InputError(
            f"the horizon, {base:g}, must be shorter than the observed time, {events.duration:g}"
        )
    return base


def _with_required(empty: Structure, required: np.ndarray, horizon: Array) -> Structure:
    slots = required.sum(axis=1).max()
    parents = np.argsort(~required, axis=1, kind="stable")[:, :slots].astype(np.int32)
    used = np.take_along_axis(required, parents, axis=1)
    windows = Windows(np.where(used, parents, UNUSED), np.zeros(used.shape), used * horizon)
    return dataclasses.replace(empty, windows=windows)


def _capacities(start: Structure, max_windows: int | None, traced: bool) -> list[int]:
    """The numbers of slots to try, in turn."""
    least = max(start.used.shape[-1], 1)
    if max_windows is None and traced:
        raise InputError("under jit or vmap, a search needs max_windows=, which fixes its shapes")
    if max_windows is not None:
        if max_windows < least:
            raise InputError(f"max_windows must be at least {least}, not {max_windows}")
        check_states(max_windows, start.threshold)
        return [max_windows]
    check_states(least, start.threshold)
    first = max(least, round(math.log(_FIRST_STATES, start.threshold + 1)))
    limit = most_windows(start.threshold)
    return [*range(first, limit, _MORE_WINDOWS), limit]
