"""jgem's public functions, compiled once and applied to batches of replicates.

Compiling costs more than running, so the checks share a few shapes: three labels with room for
four windows each, in short or long streams; and networks of fifty nodes.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from numpy.typing import ArrayLike

import jgem
from jgem import Events, par, tgem

from .check import Trial

T = TypeVar("T")

LABELS = ("A", "B", "C")
SLOTS = 4
SHORT, LONG = 512, 8192  # the events that a stream has room for
_EVENTS_A_BATCH = 2**17
_NETWORKS_A_BATCH = 4
_BURN_IN = 20  # ten times the longest window


def graph(timescales: dict[Any, Any], threshold: int = 1) -> tgem.Structure:
    """A structure of the shared shape."""
    return tgem.structure(timescales, LABELS, threshold).resized(SLOTS)


def model(timescales: dict[Any, Any], rates: dict[Any, Any], threshold: int = 1) -> tgem.Model:
    """A model of the shared shape."""
    return tgem.model(graph(timescales, threshold), rates)


def repeat(item: T, count: int) -> T:
    """A batch of copies."""
    item = jgem.dynamic(item)
    return jax.tree.map(lambda leaf: np.broadcast_to(leaf, (count, *np.shape(leaf))), item)


def stack(items: Sequence[T]) -> T:
    """A batch of items that have one shape."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *jgem.dynamic(items))


def in_batches(kernel: Callable[..., T], size: int, *arguments: Any) -> T:
    """Apply a kernel to `size` replicates at a time, and join the results on the host."""
    results = [
        jax.device_get(kernel(*jax.tree.map(lambda leaf, at=at: leaf[at : at + size], arguments)))
        for at in range(0, len(jax.tree.leaves(arguments)[0]), size)
    ]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *results)


def finished(batch: Any) -> Any:
    """The batch itself, provided that no replicate was cut short."""
    for code in batch.status[batch.status != jgem.Status.OK]:
        raise jgem.FitError(jgem.Status(code).message)
    return batch


@jax.jit(static_argnums=3)
def _simulate(keys: Any, models: tgem.Model, durations: Any, room: int) -> Events:
    return jax.vmap(functools.partial(jgem.simulate, max_events=room))(keys, models, durations)


_fit = jax.jit(jax.vmap(tgem.fit))
_simulate_counts = jax.jit(jax.vmap(par.simulate, (0, 0, None)), static_argnums=2)


@jax.jit
def _search(events: Events, horizons: Any) -> tgem.Fit:
    # Searches differ in length, and under vmap each would wait for the longest.
    return jax.lax.map(lambda each: tgem.search(*each, max_windows=SLOTS), (events, horizons))


@jax.jit
def _backward_search(structures: tgem.Structure, events: Events) -> tgem.Fit:
    return jax.lax.map(lambda each: tgem.backward_search(*each), (structures, events))


def simulate(trial: Trial, models: tgem.Model, duration: float, room: int = LONG) -> Events:
    """One stream from each of a batch of models."""
    count = len(models.rates)
    arguments = trial.keys(count), models, np.full(count, duration, float)
    size = _EVENTS_A_BATCH // room
    return finished(in_batches(lambda *batch: _simulate(*batch, room), size, *arguments))


def fit(structures: tgem.Structure, events: Events) -> tgem.Fit:
    """`tgem.fit` on each stream, of one structure or of a batch of them."""
    if structures.used.ndim == 2:
        structures = repeat(structures, len(events.ticks))
    return in_batches(_fit, _EVENTS_A_BATCH // len(events), structures, events)


def statistics(structures: tgem.Structure, events: Events) -> tgem.Statistics:
    """The counts and durations behind `fit`."""
    fitted: Any = fit(structures, events).model
    return tgem.Statistics(fitted.structure, fitted.counts, fitted.durations)


def search(events: Events, horizon: float = 1.0) -> tgem.Fit:
    """`tgem.search` on each stream."""
    horizons = np.full(len(events.ticks), horizon, float)
    return in_batches(_search, _EVENTS_A_BATCH // len(events), events, horizons)


def backward_search(structures: tgem.Structure, events: Events) -> tgem.Fit:
    """`tgem.backward_search` on each stream, from its own structure."""
    return in_batches(_backward_search, _EVENTS_A_BATCH // len(events), structures, events)


def settled(trial: Trial, truth: tgem.Model, count: int, duration: float) -> Events:
    """Streams of one model, observed only after they have forgotten their empty start."""
    events = simulate(trial, repeat(truth, count), _BURN_IN + duration)
    return observed(events, _BURN_IN, _BURN_IN + duration)


def observed(events: Events, start: ArrayLike, end: ArrayLike) -> Events:
    """Simulated streams seen only on `(start, end]`. What came before is history."""
    starts, ends = (
        np.round(time / events.tick)[:, None].astype(events.ticks.dtype) for time in (start, end)
    )
    late = events.ticks > ends
    return dataclasses.replace(
        events,
        ticks=np.where(late, events.ticks[:, -1:], events.ticks),  # the last slot is padding
        codes=np.where(late, events.codes[:, -1:], events.codes),
        starts=starts,
        ends=ends,
    )


def simulate_counts(trial: Trial, models: par.Model, steps: int) -> np.ndarray:
    """Counts `[replicate, time, node]` from each of a batch of networks."""
    keys = trial.keys(len(models.bias))
    counts = in_batches(
        lambda *batch: _simulate_counts(*batch, steps), _NETWORKS_A_BATCH, keys, models
    )
    return finished(counts).values


def on_networks(kernel: Callable[..., T], *arguments: Any) -> T:
    """Apply a compiled function of count matrices to each replicate."""
    return in_batches(kernel, _NETWORKS_A_BATCH, *arguments)


def first_bins(counts: np.ndarray, length: int) -> np.ndarray:
    """Make all bins but the first and `length` more a gap, which keeps the compiled shape."""
    kept = np.arange(counts.shape[1])[:, None] <= length
    return np.where(kept, counts.astype(np.float32), np.nan)
