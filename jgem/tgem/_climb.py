"""How `learn` finds one label's windows: screen all candidates, try the best, and polish."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._events.events import Events
from jgem._host import pad
from jgem._windows.blocks import StatePath, state_path
from jgem._windows.index import Index
from jgem._windows.profile import Profile
from jgem._windows.screen import (
    Ladder,
    Sample,
    contrast,
    controls_for,
    delay_gains,
    horizon_gains,
    place_controls,
)
from jgem._windows.states import COUNTS, DURATIONS
from jgem.tgem._background import Background, Rhythm
from jgem.tgem._fit import Operation
from jgem.tgem._moves import (
    Lags,
    Move,
    Penalty,
    apply,
    as_ends,
    count_windows,
    list_moves,
    table_cost,
)

_SCREEN_SHARE = 0.5  # a screen sees part of a gain, so this share of the cost earns an exact pass
_RETRY_FACTOR = 1.5  # a parent is tried again when its screened gain has grown by this much
# An end is added or moved only for a share of what all windows win. Each state raises that share,
# as it does the cost of a pass. It is higher at first, lest one edge's details crowd out others.
_TOLERANCE_PER_STATE = 2.0**-15
_EARLY_TOLERANCE = 0.01
_ROUNDING = 1e-3  # nats: a smaller gain may be none
_PLAIN_GAIN = 200  # nats that chance cannot hide
_AT_ONCE = 2  # new windows a pass: more save passes, but each doubles the table


@dataclass(frozen=True)
class Log:
    """What all labels' climbs share."""

    events: Events
    index: Index
    ladder: Ladder
    rhythms: list[Rhythm]
    background: Callable[[tuple[int, ...]], Background]  # by the rhythms' places
    pairs: int
    max_windows: int


@dataclass(frozen=True)
class Position:
    """A label's windows, scored, with the steps that led there and the moves that lead on."""

    lags: Lags
    profile: Profile
    score: float
    moves: list[Move]
    steps: tuple[Move, ...]


class Outcome(NamedTuple):
    """Where a label's climb ended."""

    lags: Lags
    tally: Float[np.ndarray, "2 state"]
    score: float
    steps: tuple[Move, ...]
    rhythms: tuple[int, ...]
    out_of_room: bool


class Climb:
    """The search for one label's windows."""

    def __init__(
        self, log: Log, child: int, allowed: Bool[np.ndarray, "label"], required: np.ndarray
    ) -> None:
        self.log, self.child, self.required = log, child, required
        index, events = log.index, log.events
        first = int(np.asarray(index.guards)[child]) + 1
        ticks = np.asarray(index.by_label)[first : first + int(np.asarray(index.sizes)[child])]
        sequence = np.searchsorted(events.ends, ticks)
        scored = ticks > events.starts[sequence]
        self.cases = Sample(index, log.ladder, ticks[scored], events.floors[sequence[scored]])
        self.penalty = Penalty.of(log.pairs, log.ladder.octaves)
        # The screened gain that each parent must beat, by horizon and by delay.
        self.bars = np.where(allowed, 0.0, np.inf) * np.ones((2, 1))
        self.rhythms: tuple[int, ...] = ()
        self.background = log.background(())
        self._set_weights(np.ones(self.background.ends.size))

    def run(self, repeats: Int[np.ndarray, "repeat"]) -> Outcome:
        """Climb until no candidate is worth a try. Events at `repeats` join only the last tally."""
        here = self._visit({}, ())
        if self.required.any():
            here = self._polish(self._try(here, self._required_moves(here)))
        while len(self.cases):
            while moved := self._advance(here):
                here = moved
            rough, here = here, self._polish(here, early=False)
            if count_windows(here.lags) >= count_windows(rough.lags):
                break  # otherwise a new edge has become cheaper

        tally = here.profile.tally.copy()
        if self.rhythms or repeats.size:  # the report has plain durations, and every event
            path = here.profile.path
            tally[DURATIONS] = np.bincount(path.states, path.lengths, tally.shape[1])
            order = np.argsort(path.starts)
            pieces = order[np.searchsorted(path.starts[order], repeats) - 1]
            tally[COUNTS] += np.bincount(path.states[pieces], minlength=tally.shape[1])
        score = float(self.penalty.score(tally, len(here.lags)))
        full = count_windows(here.lags) >= self.log.max_windows
        return Outcome(here.lags, tally, score, here.steps, self.rhythms, full)

    def _advance(self, here: Position) -> Position | None:
        """Allow for one more rhythm, or try the best new windows, whichever the screen favours."""
        controls = self._controls(here)
        nominees = self._nominate(here, controls, delayed=False)
        rival = max((move.gain for move in nominees), default=0)
        if (rhythm := self._rhythm_worth(rival, controls)) is not None:
            self.rhythms = tuple(sorted((*self.rhythms, rhythm)))
            self.background = self.log.background(self.rhythms)
            ends = as_ends(here.lags, self.log.events.ticks.dtype)
            path = state_path(self.log.index, self.background.stretches, self.child, ends, 1)
            return self._polish(self._reweigh(here, path))

        delayed = not nominees
        nominees = nominees or self._nominate(here, controls.thinned(), delayed=True)
        if not nominees:
            return None
        for move in nominees:
            self.bars[int(delayed), move.parent] = _RETRY_FACTOR * move.gain
        trial = self._polish(self._try(here, nominees))
        if trial.score <= here.score + 1:
            return here
        return self._polish(self._reweigh(trial, trial.profile.path)) if self.rhythms else trial

    def _visit(self, lags: Lags, steps: tuple[Move, ...]) -> Position:
        """Make one exact pass."""
        log = self.log
        ends = as_ends(lags, log.events.ticks.dtype)
        scales = log.ladder.step, int(log.ladder.rungs[0])
        profile = Profile(
            log.index, self.background.stretches, self.on_device, self.child, ends, *scales
        )
        score = float(self.penalty.score(profile.tally, len(lags)))
        room = log.max_windows - count_windows(lags)
        moves = [
            move
            for move in list_moves(lags, profile, self.penalty, self.required)
            if move.gain > _ROUNDING and len(move.added) - len(move.dropped) <= room
        ]
        return Position(lags, profile, score, sorted(moves, key=lambda move: -move.gain), steps)

    def _try(self, here: Position, moves: list[Move]) -> Position:
        """Make moves together. The trace shares out their joint gain as their own gains stood."""
        there = self._visit(apply(here.lags, moves), here.steps)
        share = (there.score - here.score) / sum(move.gain for move in moves)
        steps = (*here.steps, *(move._replace(gain=move.gain * share) for move in moves))
        return Position(there.lags, there.profile, there.score, there.moves, steps)

    def _polish(self, here: Position, early: bool = True) -> Position:
        """Move, cut and drop ends while the score rises."""
        while moves := _compatible(self._worthwhile(here, early)):
            fits = count_windows(apply(here.lags, moves)) <= self.log.max_windows
            there = self._try(here, moves) if fits and len(moves) > 1 else here
            # Moves that gain alone may lose together. The best one's gain is exact.
            if there.score < here.score + moves[0].gain:
                there = self._try(here, moves[:1])
            if there.score < here.score + _ROUNDING / 2:
                break
            here = there
        return here

    def _worthwhile(self, here: Position, early: bool) -> list[Move]:
        tally = here.profile.tally
        won = here.score - float(self.penalty.score(tally.sum(axis=1, keepdims=True), 0))
        least = won * (_TOLERANCE_PER_STATE * tally.shape[1] + _EARLY_TOLERANCE * early)
        # A move is chosen among many places too, so it must beat what chance would offer.
        bars = {Operation.MOVE: max(least, self.penalty.window / 2)}
        return [m for m in here.moves if not m.added or m.gain > bars.get(m.operation, least)]

    def _set_weights(self, weights: np.ndarray) -> None:
        self.weights = weights
        self.on_device = jax.device_put(pad(weights, self.background.stretches.starts.size, 0))

    def _reweigh(self, here: Position, path: StatePath) -> Position:
        counts = here.profile.tally[COUNTS]
        self._set_weights(self.background.fit(path, counts, self.cases.ticks))
        return self._visit(here.lags, here.steps)

    def _controls(self, here: Position) -> Sample:
        path, tally = here.profile.path, here.profile.tally
        rates = (tally[COUNTS] + 1e-3) / np.maximum(tally[DURATIONS], 1e-9)
        rates = rates[path.states]
        if self.rhythms:
            rates *= self.weights[path.stretches]
        ticks, piece = place_controls(
            path.starts, path.lengths, rates, controls_for(len(self.cases))
        )
        floors = self.background.floors[path.stretches[piece]]
        return Sample(self.log.index, self.log.ladder, ticks, floors)

    def _nominate(self, here: Position, controls: Sample, delayed: bool) -> list[Move]:
        """The new ends that the screen finds most worth an exact pass."""
        ladder = self.log.ladder
        screen = delay_gains if delayed else horizon_gains
        gains = screen(self.cases, controls)[: self.required.size]
        if not gains.size:
            return []
        best = gains.max(axis=1)
        cost = table_cost(here.profile.tally) + self.penalty.window
        bars = np.maximum(self.bars[int(delayed)], _SCREEN_SHARE * (cost + self.penalty.edge))
        room = min(self.log.max_windows - count_windows(here.lags), _AT_ONCE)
        nominees = []
        for parent in sorted(
            np.flatnonzero(best > bars).tolist(), key=lambda parent: -best[parent]
        ):
            rung = int(gains[parent].argmax())
            ends = ladder.delays[rung : rung + 2] if delayed else ladder.rungs[rung : rung + 1]
            if len(ends) <= room:
                room -= len(ends)
                nominees.append(_insertion(here.lags, parent, ends.tolist(), float(best[parent])))
        return nominees

    def _required_moves(self, here: Position) -> list[Move]:
        ladder = self.log.ladder
        rungs = np.zeros(self.required.size, int)
        if len(self.cases):
            rungs = horizon_gains(self.cases, self._controls(here)).argmax(axis=1)
        parents = np.flatnonzero(self.required).tolist()
        return [
            _insertion({}, parent, [int(ladder.rungs[rungs[parent]])], 1.0) for parent in parents
        ]

    def _rhythm_worth(self, rival: float, controls: Sample) -> int | None:
        """The rhythm whose screened gain most exceeds its cost, if by more than a rival's gain."""
        # A rhythm that could beat a strong rival shows in a small part of the samples.
        every = max(int(rival / _PLAIN_GAIN), 1)
        samples = (self.cases.ticks[::every], controls.ticks[::every])
        sizes = np.array([len(ticks) for ticks in samples])
        best = None
        for place, rhythm in enumerate(self.log.rhythms):
            if place not in self.rhythms:
                seen = [np.bincount(rhythm.at(ticks), minlength=rhythm.size) for ticks in samples]
                gain = contrast(np.stack(seen, axis=-1), sizes).sum()
                # Controls hold part of the gain back. Akaike's price suits a nuisance.
                worth = every * (gain - rhythm.size) - self.penalty.window
                if worth > rival:
                    best, rival = place, worth
        return best


def _insertion(lags: Lags, parent: int, ends: list[int], gain: float) -> Move:
    horizon, longest = max(lags.get(parent, (0,))), max(ends)
    if longest < horizon:
        return Move(gain, Operation.SPLIT, parent, (0, horizon), added=tuple(ends))
    operation = Operation.EXTEND if horizon else Operation.ADD
    return Move(gain, operation, parent, (horizon, longest), added=tuple(ends))


def _compatible(moves: list[Move]) -> list[Move]:
    """Of moves listed best first, each edge's best, and with a moved end its other ends' moves.

    A move that shrinks the table goes alone, because it halves what the next such move would save.
    """
    if moves and not moves[0].added:
        return moves[:1]
    chosen: list[Move] = []
    for move in moves:
        if move.added and all(
            move.operation == other.operation == Operation.MOVE and move.dropped != other.dropped
            for other in chosen
            if other.parent == move.parent
        ):
            chosen.append(move)
    return chosen
