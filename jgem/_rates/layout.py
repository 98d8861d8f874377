"""Put a log and a model's labels into the few shapes that compiled kernels take."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jaxtyping import Float, Int

from jgem._context.situations import Situations
from jgem._context.tables import Factors
from jgem._context.variables import Bins
from jgem._errors import InputError
from jgem._events.events import Events
from jgem._events.sources import Sources
from jgem._host import bucket, compiling_once, is_traced, namespace, on_all_cores, pad
from jgem._pytree import Array
from jgem._windows.timeline import Streams, Timeline
from jgem._windows.walk import Pieces, Route
from jgem._windows.windows import UNUSED, Windows

_SMALL = 2**15  # events


class Response(Protocol):
    """How windows make a rate: a pytree for one label, or for all along a leading axis."""

    def log_rates(self, counts: Int[Array, "window time"], context: Array) -> Float[Array, "time"]:
        """One label's log rates, given the sum of its context tables."""

    def rates(self, counts: Int[Array, "window time"], context: Array) -> Float[Array, "time"]:
        """The rates themselves."""

    def resized(self, slots: int) -> "Response":
        """One label's, with so many slots for windows."""


class Rule(NamedTuple):
    """All that gives one label its rate on a timeline, or all labels along a leading axis."""

    child: Int[Array, "*label"]
    windows: Windows  # in ticks
    response: Any
    factors: Factors

    @property
    def route(self) -> Route:
        """What ends the pieces on which the rate is constant."""
        return Route(self.child, self.windows, self.factors.needs)

    def rates(self, counts: Array, situations: Array | None, sequences: Array) -> Array:
        """The rates, per unit of the user's time."""
        levels = self.factors.levels_of(sequences)
        return self.response.rates(counts, self.factors.at(situations)) * jax.numpy.exp(levels)

    def on(self, pieces: Pieces) -> Float[Array, "lane"]:
        """The log rates on some pieces."""
        levels = self.factors.levels_of(pieces.sequences)
        return self.response.log_rates(pieces.counts, self.factors.at(pieces.situations)) + levels

    def of_label(self, child: int) -> "Rule":
        """One label's, on the host, cut to one of a few sizes."""
        _, windows, response, factors = jax.tree.map(lambda leaf: np.asarray(leaf)[child], self)
        slots = bucket(int(np.flatnonzero(windows.parents != UNUSED).max(initial=0)) + 1, 7, base=3)
        fields = (windows.parents, UNUSED), (windows.lo, 0), (windows.hi, 0)
        windows = Windows(*(pad(field[:slots], slots, fill) for field, fill in fields))
        used = int(factors.variables.any(axis=-1).sum())
        tables = bucket(factors.strides.size, 3, base=14) if factors.strides.size else 0
        *tabled, levels = factors
        tabled = [
            np.moveaxis(pad(np.moveaxis(field[:used], 0, -1), tables, 0), -1, 0) for field in tabled
        ]
        factors = Factors._make([*tabled, levels])
        return Rule(np.int32(child), windows, response.resized(slots), factors)


def standardised(events: Events, sources: Sources | None) -> Events:
    """The bare log without names, and if concrete padded, so that similar logs compile once."""
    count = width = len(events.checked().labels)
    if not is_traced(events := events.plain()):
        width = bucket(count * (1 + len(sources.names if sources else ())) + 1, 24, base=2) - 1
        room, gaps = _room_for(len(events)), 0 if events.gaps is None else len(events.gaps)
        if room <= 4 * _SMALL and jax.dtypes.canonicalize_dtype(np.int64) == np.int64:
            # Compiling takes longer than such a log does, so both widths of tick share it.
            events = events.trimmed().retyped(np.int64)
        events = events.padded(room, bucket(events.ends.size, 2048, 8), bucket(gaps, 64, 32))
    codes = namespace(events).where(events.codes < count, events.codes, width).astype(np.int32)
    bare: dict[str, Any] = {"sequences": (), "notes": (), "dated": False, "zoned": False}
    bare |= {"zone": None, "gaps_inferred": False}
    return dataclasses.replace(events, codes=codes, labels=tuple(range(width)), **bare)


def _room_for(events: int) -> int:
    return bucket(events, _SMALL, base=4 if events <= 2**19 else 2)


_index = jax.jit(Timeline.of)
_situations = jax.jit(Situations.of, static_argnums=2)
_following = jax.jit(Situations.following)


def indexed(events: Events, plain: Events, sources: Sources | None) -> Timeline:
    """The index of a log, given also as `standardised` leaves it, and of its other streams."""
    if sources is None:
        return _index(plain)
    _require_concrete(events, sources, "a topology, marks or durations")
    events, labels, width = events.trimmed(), len(events.labels), len(plain.labels)
    ticks, parents, _ = sources.streams(events)
    ticks = np.concatenate([events.ticks, events.ticks, ticks]).astype(plain.ticks.dtype)
    codes = np.concatenate([events.codes, np.full_like(events.codes, width), parents - 1])
    order = np.argsort(ticks, kind="stable")
    merged = dataclasses.replace(
        plain, ticks=ticks[order], codes=codes[order], labels=tuple(range(width + 1))
    )
    merged = merged.padded(2 * _room_for(-(-ticks.size // 2)), plain.ends.size)
    origins = np.arange(width + 1, dtype=np.int32)
    origins[: sources.thresholds.size + labels] %= labels
    spans = plain.to_ticks(np.append(np.zeros(labels), sources.usual_spans))
    return _index(plain, Streams(merged, origins, pad(spans, width + 1, 0)))


def _require_concrete(events: Events, part: Any, what: str) -> None:
    if is_traced(events, part):
        raise InputError(
            f"a model that reads {what} works only on events outside jit and vmap, and with its "
            "structure held fixed"
        )


def with_situations(
    timeline: Timeline, events: Events, plain: Events, bins: Bins | None, reads_order: bool
) -> Timeline:
    """The index of a log, given also as `standardised` leaves it, with what a context reads."""
    if bins is None:
        return timeline._replace(situations=None)
    kinds = pad(bins.kinds, len(plain.labels) + 1, bins.kinds[-1])
    others = dataclasses.replace(bins, kinds=kinds, covariates=None)
    situations = _situations(others, plain, reads_order)
    if bins.covariates is not None:
        _require_concrete(events, bins.covariates, "covariates")
        situations = _following(situations, bins.covariates.schedule(events))
    return timeline._replace(situations=situations)


def lay_out(
    structure: Any, response: Any, events: Events, index: Timeline | None
) -> tuple[Timeline, Rule]:
    """A log with a model's labels, indexed unless `index` has it, and every label's rule on it."""
    windows, context, sources = structure.windows, structure.context, structure.sources
    labels, plain = len(events.labels), standardised(events, sources)
    bins = context.bins if context is not None and context.values.size else None
    reads_order = context is not None and context.reads_order
    timeline = with_situations(
        index or indexed(events, plain, sources), events, plain, bins, reads_order
    )
    factors = Factors.none(labels, events.ends.size) if context is None else context.on(events)
    factors = factors._replace(levels=pad(factors.levels, plain.ends.size, 0))
    parents = namespace(windows).where(
        windows.parents == labels, timeline.any_label, windows.parents - (windows.parents > labels)
    )
    windows = Windows(parents, plain.to_ticks(windows.lo), plain.to_ticks(windows.hi))
    real = np.dtype(jax.dtypes.canonicalize_dtype(float))
    response, factors = jax.tree.map(
        lambda leaf: leaf.astype(real) if leaf.dtype.kind == "f" else leaf, (response, factors)
    )
    return timeline, Rule(np.arange(labels, dtype=np.int32), windows, response, factors)


def each_label(
    work: Callable[..., Any], timeline: Timeline, rules: Rule, *shared: Any, own: tuple = ()
) -> Any:
    """Stack `work(timeline, rule, *own, *shared)` over the labels, padded to the largest.

    Labels take turns, because vectorising over them would pad each to the busiest one's work.
    """
    if is_traced(timeline, rules, shared, own):
        return jax.lax.map(lambda one: work(timeline, *one, *shared), (rules, *own))
    work = compiling_once(work)

    def run(child: int) -> Any:
        return work(timeline, rules.of_label(child), *(each[child] for each in own), *shared)

    return _stacked(on_all_cores(run, range(len(rules.child))))


def _stacked(results: Iterator) -> Any:
    """Labels' results as one, padded with zeros to the largest."""

    def stack(*leaves: np.ndarray) -> np.ndarray:
        shape = np.max([leaf.shape for leaf in leaves], axis=0).astype(int)
        whole = np.zeros((len(leaves), *shape), leaves[0].dtype)
        for place, leaf in enumerate(leaves):
            whole[place, ...][tuple(slice(size) for size in leaf.shape)] = leaf
        return whole

    return jax.tree.map(stack, *results)
