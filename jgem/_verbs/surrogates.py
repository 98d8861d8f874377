"""Logs that keep what confounds a given log, and have none of its edges.

First the events that the learned edges account for are moved elsewhere. Then time is reversed in
random blocks, for all labels together. That keeps every association which is symmetric in time, as
a hidden shared cause is, and takes the direction from any edge that the learner missed.

What the context explains is not symmetric, so a block is reversed with the odds that the context
gives its mirror image, as in a conditional permutation test.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jgem import loglinear
from jgem._context.variables import ORDER
from jgem._events.events import Events
from jgem._model import RatePath, Role

_BLOCK = 16  # a block's length, in a typical label's mean waits
_HALVINGS = 6
_MIXED = 0.25  # blocks are halved until this share of the events is reversed; a half is the most
_LEAST_WAITS = 10  # that show a label to have a clock of its own
_BATCH, _BATCHES = 2**14, 64  # of proposed times

Ticks = Int[np.ndarray, "event"]
Random = np.random.Generator


class Surrogates(NamedTuple):
    """What a log's surrogates are drawn from.

    Attributes:
        events: The log.
        driven: The probability that each event is due to an edge from another label, or an input.
        context: Each label's rate by the clock, covariates and sequence levels alone.
    """

    events: Events
    driven: Float[np.ndarray, "event"]
    context: list[RatePath]

    @staticmethod
    def of(events: Events, model: loglinear.Model) -> "Surrogates":
        """Those of a log, given a model that was learned from it."""
        structure, children = model.structure, np.arange(len(model.labels))[:, None]
        acts = np.isin(np.asarray(structure.roles), (Role.EDGE, Role.INPUT))
        acts &= structure.windows.parents != children
        driven = np.zeros(len(events))
        if acts.any():
            without = dataclasses.replace(model, weights=np.where(acts, 0, model.weights))
            left, whole = (
                _log_rates(list(one.rate_paths(events)), events.codes, events.ticks)
                for one in (without, model)
            )
            driven = -np.expm1(np.minimum(left - whole, 0)) * events.scored
        return Surrogates(events, driven, _context_paths(model, events))

    def draw(self, rng: Random) -> tuple[Events, float]:
        """A surrogate, and the share of its events that were reversed."""
        events = _scattered(rng, self.events, rng.random(len(self.events)) < self.driven)
        usual = _log_rates(self.context, events.codes, events.ticks)
        pivots, trials = _on_coarsest_clock(events), []
        for halving in range(_HALVINGS + 1):
            length = max(int(_BLOCK * mean_wait(events)) >> halving, 1)
            blocks, mirrored = _mirrored(rng, events, length, pivots)
            odds = np.bincount(blocks, _log_rates(self.context, events.codes, mirrored) - usual)
            flips = (rng.logistic(size=odds.size) < odds)[blocks] & (mirrored != events.ticks)
            trials.append(
                (flips.sum() / events.scored.sum(), np.where(flips, mirrored, events.ticks))
            )
            if trials[-1][0] >= _MIXED:
                break
        share, ticks = max(trials, key=lambda trial: trial[0])
        return retimed(events, ticks), float(share)


def mean_wait(events: Events) -> float:
    """The ticks between a typical label's events in one sequence."""
    sizes = np.bincount(events.codes[events.scored])
    return float(events.duration / events.tick / np.median(sizes[sizes > 0]))


def retimed(events: Events, ticks: Ticks) -> Events:
    """The same events at other ticks, sorted again."""
    moved = dataclasses.replace(events, ticks=ticks.astype(events.ticks.dtype))
    return moved.selected(np.lexsort((events.codes, ticks)))


def draw_like(
    rng: Random,
    events: Events,
    rows: Int[np.ndarray, "row"],
    count: int,
    accept: Callable[[Ticks], Bool[np.ndarray, "event"]] | None = None,
) -> tuple[Int[np.ndarray, "drawn"], Int[np.ndarray, "drawn"]]:
    """Up to `count` times like those of some observed rows, and the row that each came from.

    Each is a row's time plus the difference of two waits between rows. So it follows their rate
    over longer spans, and lies on any clock that they lie on, even one that the reader missed.
    """
    ticks = events.ticks[rows].astype(np.int64)
    starts, ends, stretches = _stretches_of(events, ticks)
    waits = np.diff(ticks)[np.diff(stretches) == 0]
    found = np.zeros((2, 0), np.int64)
    for _ in range(_BATCHES if waits.size else 0):
        if found.shape[1] >= count:
            break
        at = rng.integers(rows.size, size=max(_BATCH, count))
        times = ticks[at] + rng.choice(waits, at.size) - rng.choice(waits, at.size)
        good = (times > starts[at]) & (times <= ends[at])
        if accept is not None:
            good &= accept(times)
        found = np.concatenate([found, [times[good], rows[at[good]]]], axis=1)
    return found[0, :count], found[1, :count]


def _scattered(rng: Random, events: Events, chosen: Bool[np.ndarray, "event"]) -> Events:
    """The log with some events moved to times like those of their labels' other events."""
    ticks, scored = events.ticks.copy(), events.scored
    for code in np.unique(events.codes[chosen]):
        own = (events.codes == code) & scored
        moved, others = np.flatnonzero(own & chosen), np.flatnonzero(own & ~chosen)
        others = others if others.size > _LEAST_WAITS else np.flatnonzero(own)
        times, _ = draw_like(rng, events, others, moved.size)
        ticks[moved[: times.size]] = times
    return retimed(events, ticks)


def _mirrored(
    rng: Random, events: Events, length: int, pivots: Bool[np.ndarray, "event"]
) -> tuple[Int[np.ndarray, "event"], Ticks]:
    """Each event's block, and its tick if that block is reversed between its outermost pivots."""
    ticks, (starts, ends, owners) = events.ticks.astype(np.int64), events.stretches
    shifts = np.zeros(events.ends.size, np.int64)
    if events.topology is not None:
        # Sequences that hear each other share one axis of time, and so their blocks.
        origins = (events.origins - events.origins.min()) / float(events.tick)
        shifts = np.rint(origins).astype(np.int64) - events.starts
    places = ticks + shifts[events.sequence_codes]
    borders = np.unique([starts + shifts[owners], ends + shifts[owners]])
    cuts = borders.searchsorted(places) + (places + rng.integers(length)) // length
    blocks = np.unique(cuts, return_inverse=True)[1]

    first, last = np.full(ticks.size, places.max()), np.full(ticks.size, places.min())
    np.minimum.at(first, blocks[pivots], places[pivots])
    np.maximum.at(last, blocks[pivots], places[pivots])
    first, last = first[blocks], last[blocks]
    mirrored = (
        ticks + (first + last - 2 * places + events.grain // 2) // events.grain * events.grain
    )
    starts, ends, _ = _stretches_of(events, ticks)
    moves = events.scored & (first <= places) & (places <= last)
    return blocks, np.where(moves & (mirrored > starts) & (mirrored <= ends), mirrored, ticks)


def _on_coarsest_clock(events: Events) -> Bool[np.ndarray, "event"]:
    """The events of the labels on the coarsest clock that a good part of the log keeps to.

    A reversal between two of them leaves on its clock any label that is stamped more coarsely than
    the log, or is run by a schedule.
    """
    scored, sequences = events.scored, events.sequence_codes
    order = np.argsort(events.codes, kind="stable")
    codes, waits = events.codes[order], np.diff(events.ticks[order]).astype(np.int64)
    counts = (np.diff(codes) == 0) & (np.diff(sequences[order]) == 0) & (waits > 0)
    steps = np.zeros(len(events.labels), np.int64)
    np.gcd.at(steps, codes[1:][counts], waits[counts])
    steps[np.bincount(codes[1:][counts], minlength=steps.size) < _LEAST_WAITS] = 1
    for step in np.unique(steps[steps > events.grain])[::-1]:
        pivots = (steps % step == 0)[events.codes] & scored
        if pivots.sum() >= _MIXED * scored.sum():
            return pivots
    return scored


def _stretches_of(events: Events, ticks: Ticks) -> tuple[Ticks, Ticks, Ticks]:
    """The start, the end and the number of the observed stretch that holds each tick."""
    starts, ends, _ = events.stretches
    numbers = np.searchsorted(ends, ticks).clip(max=ends.size - 1)
    return starts[numbers], ends[numbers], numbers


def _context_paths(model: loglinear.Model, events: Events) -> list[RatePath]:
    """Each label's rate without what depends on other events; none if it is flat in each block."""
    if (context := model.context) is None:
        return []
    values = np.where(
        np.isin(context.variables, ORDER).any(axis=-1, keepdims=True), 0, context.values
    )
    if not values.any():
        return []
    context = dataclasses.replace(context, values=values)
    structure = dataclasses.replace(model.structure, context=context)
    bare = dataclasses.replace(model, structure=structure, weights=0 * model.weights)
    return list(bare.rate_paths(events))


def _log_rates(paths: list[RatePath], codes: Int[np.ndarray, "event"], ticks: Ticks) -> np.ndarray:
    """The log rate of each event's own label at some ticks."""
    rates = np.ones(ticks.size)
    for code, path in enumerate(paths):
        own = codes == code
        rates[own] = path.rates.take(path.ends.searchsorted(ticks[own]), mode="clip")
    return np.log(np.maximum(rates, np.finfo(float).tiny))
