"""Many logs at once: batches for `vmap`, and a host loop over streams of uneven sizes."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from jgem._errors import InputError
from jgem._events.events import Events, Label, refuse_extras
from jgem._events.names import sorted_names
from jgem._host import bucket, on_all_cores, to_numpy
from jgem._progress import track
from jgem._status import raise_unless_ok

T = TypeVar("T")


def stack(streams: Iterable[Events]) -> Events:
    """Join logs into one batch with a leading axis, to map over with `jax.vmap`.

    Each is padded to one size, rounded up so that similar batches share a compilation, and given
    the labels of all. Each keeps its own clock. Sequences lose their names, and are numbered.
    A batch keeps gaps, drops durations, and refuses a topology, covariates and marks.

    Examples:
        >>> import jgem
        >>> batch = stack([jgem.from_lists({"A": [1, 2, 4]}), jgem.from_lists({"B": [0.5, 3]})])
        >>> batch.labels, [len(events) for events in unstack(batch)]
        (('A', 'B'), [3, 2])
    """
    logs = [to_numpy(events) for events in streams]
    if not logs or not all(isinstance(log, Events) and log.ticks.ndim == 1 for log in logs):
        raise InputError("stack takes one or more logs, each a single Events")
    if len({log.dated for log in logs}) > 1:
        raise InputError("these logs mix dates with plain numbers, so their units may differ")
    if len({log.zoned for log in logs}) > 1:
        raise InputError("these logs mix dates that have a time zone with dates that have none")
    labels = sorted_names(label for log in logs for label in log.labels)
    dtype = np.result_type(*{log.ticks.dtype for log in logs})
    return stack_as(logs, labels, dtype, Room.of(logs))


class Room(NamedTuple):
    """The most that one log of a batch holds."""

    events: int
    sequences: int
    gaps: int

    @staticmethod
    def of(logs: list[Events]) -> "Room":
        """The room that some logs need."""
        gaps = max(0 if log.gaps is None else len(log.gaps) for log in logs)
        return Room(max(map(len, logs)), max(log.ends.size for log in logs), gaps)


def stack_as(logs: list[Events], labels: tuple[Label, ...], dtype: np.dtype, room: Room) -> Events:
    """A batch with these labels, this type of tick, and at least so much room."""
    size = room.events + -room.events % bucket(room.events // 8)
    sizes = size, bucket(room.sequences), bucket(room.gaps) if room.gaps else None
    zone = logs[0].zone if len({log.zone for log in logs}) == 1 else None

    def uniform(log: Events) -> Events:
        log = refuse_extras(log, "a batch", tolerated=("durations",))
        log = dataclasses.replace(log, sequences=(), notes=(), zone=zone, gaps_inferred=False)
        return log.trimmed().retyped(dtype).relabelled(labels).padded(*sizes)

    return jax.tree.map(lambda *leaves: np.stack(leaves), *map(uniform, logs))


def unstack(batch: T, *, check: bool = True) -> list[T]:
    """Split a batch of fits, logs, models or statistics into ordinary ones, without padding.

    Args:
        batch: What a function mapped with `jax.vmap` returned.
        check: Whether to raise if an item was cut short. If not, read each item's `status`.

    Raises:
        FitError: An item ran out of a capacity, or failed otherwise. It names the remedy.
    """
    leaves, layout = jax.tree.flatten(to_numpy(batch))
    batch_size(leaves, "unstack")
    if check:
        _check(batch)
    items = (jax.tree.unflatten(layout, parts) for parts in zip(*leaves, strict=True))
    return [jax.tree.map(_trimmed, item, is_leaf=_has_padding) for item in items]


def batch_size(batch: Any, caller: str) -> int:
    """The length of the leading axis, which all arrays of a batch share."""
    leading = {np.shape(leaf)[:1] for leaf in jax.tree.leaves(batch)}
    if len(leading) != 1 or () in leading:
        raise InputError(f"{caller} takes a batch, in which every array has the same leading axis")
    return leading.pop()[0]


def fit_each(
    fit: Callable[[Events], T], streams: Sequence[Events], *, progress: bool = True
) -> list[T]:
    """Fit logs of uneven sizes, on all cores, and return the results in order.

    Nothing is padded to the longest log, logs of similar size share their compilations, and only
    one chunk of logs, as many as there are cores, is in work at a time.

    Args:
        fit: Any function of one log, such as `lambda events: tgem.search(events, horizon=1.0)`.
        streams: The logs.
        progress: Whether to show a progress bar if the work is long.

    Raises:
        FitError: A result was cut short.
    """

    def fit_one(place: int) -> T:
        try:
            result = fit(streams[place])
            _check(result)
        except Exception as error:
            error.add_note(f"in stream {place}")
            raise
        return result

    return list(
        track(on_all_cores(fit_one, range(len(streams))), len(streams), "Fitting", progress)
    )


def _check(result: Any) -> None:
    for part in jax.tree.leaves(result, is_leaf=lambda node: hasattr(node, "status")):
        raise_unless_ok(getattr(part, "status", 0))


def _has_padding(node: Any) -> bool:
    return hasattr(node, "trimmed")


def _trimmed(node: Any) -> Any:
    return node.trimmed() if _has_padding(node) else node
