"""Spread a batch, or one large log, over the devices of a mesh."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding

from jgem._errors import InputError
from jgem._events.events import Events, as_events, never, refuse_extras
from jgem._events.names import sorted_names
from jgem._events.split import blocks, take
from jgem._events.times import as_duration
from jgem._host import full_precision, is_traced, to_numpy
from jgem._mesh.blocks import check_blocks
from jgem._mesh.devices import (
    SPLIT,
    WHOLE,
    exchange,
    flat,
    from_each_process,
    from_local,
    replicated,
    within,
)
from jgem._mesh.shards import Shards
from jgem._verbs.batch import Room, batch_size, stack_as

T = TypeVar("T")

_MOST_EVENTS = np.iinfo(np.int32).max  # counts are summed in 32 bits


def vmap_on(mesh: Mesh, function: Callable[..., T]) -> Callable[..., T]:
    """`jax.jit(jax.vmap(function))`, with the batch dealt out to the devices of a mesh.

    The batch may have any size. Every process passes the same batch, and gets the whole result.

    Examples:
        >>> mesh = jax.make_mesh((jax.device_count(),), ("device",))
        >>> vmap_on(mesh, lambda x, y: x + y)(np.arange(3), np.arange(3)).tolist()
        [0, 2, 4]
    """
    mesh = flat(mesh)
    # Loops differ in length from device to device, and no value passes between them.
    on_devices = jax.shard_map(
        jax.vmap(function), mesh=mesh, in_specs=SPLIT, out_specs=SPLIT, check_vma=False
    )

    @jax.jit(static_argnums=0)
    def compiled(size: int, batches: tuple) -> T:
        with within(mesh):
            if spare := -size % mesh.size:
                items = np.minimum(np.arange(size + spare, dtype=np.int32), size - 1)
                batches = jax.tree.map(lambda leaf: jnp.asarray(leaf)[items], batches)
            return replicated(jax.tree.map(lambda leaf: leaf[:size], on_devices(*batches)), mesh)

    def moved(leaf: Any) -> Any:
        """An array that lies on the caller's own mesh has that mesh in its type."""
        if not isinstance(getattr(leaf, "sharding", None), NamedSharding):
            return leaf
        return jax.device_put(leaf, NamedSharding(mesh, WHOLE if len(leaf) % mesh.size else SPLIT))

    @functools.wraps(function)
    def mapped(*batches: Any) -> T:
        return compiled(batch_size(batches, "vmap_on"), jax.tree.map(moved, batches))

    return mapped


def shard(events: Events, mesh: Mesh, *, history: Any = None) -> Shards:
    """Spread one log over a mesh, for `tgem.statistics`, `fit`, `bic` and the searches.

    With several processes, each passes only its own share: some sequences, or a block of time read
    with `start=` and `end=`. Sequences with one name are one sequence.

    Args:
        events: The log, or this process's share of it.
        mesh: The devices.
        history: How far back each block of time keeps the events before it, in the user's unit or
            as a timedelta. A search needs twice its longest window. By default, sequences are
            dealt out whole, and windows may have any length.

    Raises:
        InputError: If shares overlap, leave a gap, lack their history, or differ in their clocks.

    Examples:
        >>> from jgem import from_lists, tgem
        >>> events = from_lists({"A": [2], "B": [3, 7]}, start=0, end=10)
        >>> mesh = jax.make_mesh((jax.device_count(),), ("device",))
        >>> graph = tgem.structure({"B": {"A": [1]}})
        >>> tgem.statistics(graph, shard(events, mesh, history=1)).durations[1]
        array([9., 1.])
    """
    if is_traced(events):
        raise InputError("call shard outside jit and vmap; its result may be passed into jit")
    mesh = flat(mesh)
    history = math.inf if history is None else as_duration(history, "history")
    with full_precision():
        events = refuse_extras(as_events(to_numpy(events)), "shard", tolerated=("durations",))
        shares = _deal(events, len(mesh.local_devices), history)
        report = {
            "labels": events.labels,
            "dated": events.dated,
            "zoned": events.zoned,
            "resolution": events.resolution,
            "history": history,
            "duration": float(events.duration),
            "events": len(events),
            "room": Room.of(shares),
            "span": max(int(share.ends[-1]) for share in shares),
        }
        reports = from_each_process(report, mesh)
        given = {name: [other[name] for other in reports] for name in report}
        _check_alike(given)
        if mesh.is_multi_process:
            check_blocks(events, history, mesh)

        local = stack_as(
            shares,
            sorted_names(label for labels in given["labels"] for label in labels),
            np.dtype(np.int32 if max(given["span"]) < never(np.dtype(np.int32)) else np.int64),
            Room(*map(max, zip(*given["room"], strict=True))),
        )
        # Every process keeps the few values that the host reads, in the precision that they have.
        placed = jax.tree.map(
            lambda rows: (exchange if rows.ndim == 1 else from_local)(rows, mesh),
            local,
        )
    return Shards(placed, np.float64(math.fsum(given["duration"])), np.float64(history), mesh)


def _deal(events: Events, devices: int, history: float) -> list[Events]:
    """A share for each device: whole sequences or blocks of them, the largest dealt first."""
    if history < math.inf:
        events = blocks(events, devices, int(events.to_ticks(np.float64(history))) + 1)
    if events.ends.size < devices:
        raise InputError(
            f"{devices} devices cannot share {events.ends.size} whole sequence(s): give history=, "
            "so that sequences can be cut into blocks of time"
        )
    sizes = np.diff(np.searchsorted(events.ticks, events.ends, side="right"), prepend=0)
    order = np.argsort(-sizes, kind="stable")
    return [take(events, order[device::devices]) for device in range(devices)]


def _check_alike(given: dict[str, list]) -> None:
    remedies = {
        "dated": "some shares hold dates and others plain numbers",
        "zoned": "some shares hold dates with a time zone and others dates without",
        "resolution": "read every share with the same resolution=, which is 0 for continuous time",
        "history": "give every process the same history=",
    }
    for name, remedy in remedies.items():
        if len(set(given[name])) > 1:
            raise InputError(f"the processes differ in {name}, {given[name]}: {remedy}")
    if sum(given["events"]) > _MOST_EVENTS:
        raise InputError(f"the shares hold more than the limit of {_MOST_EVENTS:,} events")
