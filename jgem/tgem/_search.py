"""The paper's search over recursive timescale models."""

import dataclasses
import math

import jax
import numpy as np
from jaxtyping import Float

from jgem._errors import InputError
from jgem._events.events import Events
from jgem._host import is_traced, namespace, pad, traceable
from jgem._pytree import Array
from jgem._status import Status
from jgem._windows.coverage import measure_coverage
from jgem._windows.index import index_events
from jgem._windows.labelwise import map_labels
from jgem._windows.stretches import whole_sequences
from jgem._windows.windows import UNUSED, Windows
from jgem.tgem._constraints import Pairs, edge_masks
from jgem.tgem._fit import Fit, Trace
from jgem.tgem._model import Model
from jgem.tgem._statistics import Statistics
from jgem.tgem._steps import Setting, Task, search_label
from jgem.tgem._structure import Structure, check_states, most_windows, structure

_FIRST_STATES = 64  # the room that the host tries first; most labels need no more
_MORE_WINDOWS = 4  # what it adds each time that a label runs out


@traceable
def search(
    events: Events,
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
        events: The log.
        horizon: The paper's constant `c`: a new edge gets the window `(0, horizon]`. It is rounded
            to the recording clock, and a window is split only where its middle is on that clock.
        threshold: The count at which a window stops telling events apart.
        max_windows: The most windows that a label may hold at any time. A label that needs more
            sets the status `MAX_WINDOWS`. By default there is as much room as is needed.
        forbidden: Pairs `(parent, child)` that may not be edges.
        required: Pairs that are edges from the start, and stay.
        self_loops: Whether a label may be its own parent.
    """
    masks = edge_masks(events.labels, forbidden, required, self_loops)
    empty = structure({}, events.labels, threshold)
    return _run(empty, events, horizon, masks, max_windows, forward=True, backward=True)


@traceable
def forward_search(
    events: Events,
    horizon: float = 1.0,
    *,
    threshold: int = 1,
    max_windows: int | None = None,
    forbidden: Pairs = (),
    required: Pairs = (),
    self_loops: bool = True,
) -> Fit:
    """Add, split and extend from the empty graph while `bic` gains. The options are `search`'s."""
    masks = edge_masks(events.labels, forbidden, required, self_loops)
    empty = structure({}, events.labels, threshold)
    return _run(empty, events, horizon, masks, max_windows, forward=True, backward=False)


@traceable
def backward_search(
    structure: Structure, events: Events, horizon: float = 1.0, *, required: Pairs = ()
) -> Fit:
    """Undo adds, splits and extends while `bic` gains (Corollary 8). Works under `jit` and `vmap`.

    Only steps that lead from an RTGEM with this base horizon to another are taken. Edges of the
    structure that are in `required` stay.
    """
    masks = edge_masks(structure.labels, (), required, self_loops=True)
    slots = max(structure.used.shape[-1], 1)
    events = events.relabelled(structure.labels)
    return _run(structure, events, horizon, masks, slots, forward=False, backward=True)


def _run(
    start: Structure,
    events: Events,
    horizon: float,
    masks: tuple[np.ndarray, np.ndarray],
    max_windows: int | None,
    *,
    forward: bool,
    backward: bool,
) -> Fit:
    xp = namespace(start, events, horizon)
    threshold = start.threshold
    setting = _prepare(events, horizon, threshold, on_clock=forward)
    if forward:
        start = _with_required(start, masks[1], setting.horizon)
    allowed, required = (pad(mask, setting.index.sizes.size, False) for mask in masks)
    children = np.arange(len(start.labels), dtype=np.int32)

    for slots in _capacities(start, max_windows, traced=xp is not np):
        windows = start.resized(slots).windows
        lags = (xp.asarray(ends, dtype=float) for ends in (windows.lo, windows.hi))
        tasks = Task(children, (windows.parents, *lags), allowed, required)
        found, progress = map_labels(
            search_label, setting, tasks, threshold=threshold, forward=forward, backward=backward
        )
        if xp is not np or not progress.out_of_room.any():
            break

    result = Structure(Windows(*found), start.labels, threshold)
    stats = Statistics.of_tallies(result, progress.tally, events)
    status = xp.where(progress.out_of_room.any(), int(Status.MAX_WINDOWS), int(Status.OK))
    status = xp.where(setting.penalty > 0, status, int(Status.BAD_VALUES))
    fit = Fit(
        model=Model.fitted(stats, events.dated),
        score=stats.bic(setting.horizon),
        status=xp.where(events.status == int(Status.OK), status, events.status).astype(xp.int32)[
            ()
        ],
        trace=Trace(*progress.steps, labels=start.labels),
    )
    return fit if is_traced(fit) else fit.trimmed()


def _prepare(events: Events, horizon: Float[Array, ""], threshold: int, on_clock: bool) -> Setting:
    xp = namespace(events, horizon)
    index, sequences = index_events(events), whole_sequences(events)
    if not is_traced(horizon) and not 0 < horizon < math.inf:
        raise InputError(f"horizon must be positive and finite, not {horizon!r}")
    horizon = xp.asarray(horizon, dtype=float)
    if on_clock:
        step = events.tick * xp.maximum(events.step, 1)
        rounded = xp.maximum(xp.round(horizon / step), 1) * step
        moves = (events.step > 0) & ~xp.isclose(rounded, horizon, rtol=1e-9, atol=0)
        horizon = xp.where(moves, rounded, horizon)
    if xp is np and horizon >= events.duration:
        raise InputError(
            f"the horizon, {horizon:g}, must be shorter than the observed time, {events.duration:g}"
        )
    no_events = jax.tree.map(lambda leaf: leaf[..., :0] if xp.ndim(leaf) else leaf, events)
    return Setting(
        index=index,
        sequences=sequences,
        coverage=measure_coverage(index, sequences, events.to_ticks(horizon), threshold),
        clock=dataclasses.replace(no_events, labels=(), sequences=(), dated=False, notes=()),
        horizon=horizon,
        penalty=xp.log(events.duration / horizon),
    )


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
