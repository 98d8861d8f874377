"""The score that `learn` climbs, and the changes to one label's windows that it weighs."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float

from jgem._windows.profile import Profile
from jgem._windows.rows import Ends
from jgem._windows.states import COUNTS, DURATIONS
from jgem.tgem._fit import Operation

# parent -> its windows' upper ends, in ticks; in order of parent
Lags: TypeAlias = dict[int, tuple[int, ...]]

_TRIES_PER_OCTAVE = 2  # nearby ends score alike, so a free end counts as this many tries
_FALSE_ALARMS = 0.05  # a bound on the chance of any edge among independent labels


class Penalty(NamedTuple):
    """What a label pays, in nats. It has no unit, since it is made of counts.

    Each edge pays for having been chosen among all pairs of labels, and each window for its end
    having been chosen along the ladder, as in a Bonferroni test. The table pays `table_cost`.
    """

    edge: float
    window: float

    @staticmethod
    def of(pairs: int, octaves: int) -> "Penalty":
        """The penalty of a search among this many pairs of labels, over this many octaves."""
        tries = _TRIES_PER_OCTAVE * octaves
        return Penalty(math.log(max(pairs, 1)), math.log(tries / _FALSE_ALARMS))

    def score(self, tally: Float[np.ndarray, "*batch 2 state"], edges: int) -> np.ndarray:
        """The penalised log-likelihood, with time in ticks and without the constant `-n`."""
        counts, durations = tally[..., COUNTS, :], np.maximum(tally[..., DURATIONS, :], 1e-9)
        fit = (counts * np.log(np.maximum(counts, 0.5) / durations)).sum(axis=-1)
        windows = tally.shape[-1].bit_length() - 1
        return fit - table_cost(tally) - self.edge * edges - self.window * windows


def table_cost(tally: Float[np.ndarray, "*batch 2 state"]) -> np.ndarray:
    """BIC's `log(n) / 2` for each state, `n` being the events that inform its rate; at least 1.

    A state's events are those that it saw or, if that is more, those that its time should hold.
    """
    counts, durations = tally[..., COUNTS, :], tally[..., DURATIONS, :]
    mean_rate = counts.sum(axis=-1, keepdims=True) / durations.sum(axis=-1, keepdims=True)
    events = np.maximum(np.maximum(counts, mean_rate * durations), math.e**2)
    return np.log(events).sum(axis=-1) / 2


class Move(NamedTuple):
    """A change to one edge's window ends."""

    gain: float
    operation: Operation
    parent: int
    window: tuple[int, int]
    dropped: tuple[int, ...] = ()
    added: tuple[int, ...] = ()


def apply(lags: Lags, moves: Iterable[Move]) -> Lags:
    """The windows after some moves."""
    changed = dict(lags)
    for move in moves:
        kept = set(changed.get(move.parent, ())) - set(move.dropped)
        changed[move.parent] = tuple(sorted(kept | set(move.added)))
    return {parent: ends for parent, ends in sorted(changed.items()) if ends}


def count_windows(lags: Lags) -> int:
    """How many windows a label has."""
    return sum(map(len, lags.values()))


def as_ends(lags: Lags, dtype: np.dtype) -> Ends:
    """The kernel's form of a label's windows."""
    ends = [(parent, lag) for parent, uppers in lags.items() for lag in (0, *uppers)]
    parents, ticks = np.array(ends, dtype).reshape(-1, 2).T
    return Ends(parents.astype(np.int32), ticks, ticks > 0)


def list_moves(
    lags: Lags, profile: Profile, penalty: Penalty, required: np.ndarray
) -> Iterator[Move]:
    """Every coarsening, and for each end the best place to cut beyond it or to move it to."""
    edges = len(lags)
    present = float(penalty.score(profile.tally, edges))

    def gain(tally: np.ndarray, edges: int = edges) -> np.ndarray:
        return penalty.score(tally, edges) - present

    end = window = 0
    for parent, uppers in lags.items():
        if not required[parent]:
            tally = profile.tally.reshape(2, 2**window, 2 ** len(uppers), -1).sum(axis=2)
            lost = float(gain(tally.reshape(2, -1), edges - 1))
            yield Move(lost, Operation.REMOVE, parent, (0, uppers[-1]), dropped=uppers)

        lag = (0, *uppers)
        for place, here in enumerate(lag):
            later = len(uppers) - place  # windows beyond this end
            if place and len(uppers) > 1:
                coarser = float(gain(_without_end(profile.tally, window - 1, merge=later > 0)))
                operation = Operation.MERGE if later else Operation.RETRACT
                span = (lag[place - 1], lag[place + bool(later)])
                yield Move(coarser, operation, parent, span, dropped=(here,))

            at, finer = profile.after_cuts(end)
            if at.size:
                won, cut = _best(gain(finer), at)
                if later:
                    yield Move(won, Operation.SPLIT, parent, (here, lag[place + 1]), added=(cut,))
                    # A cut, and then the loss of a neighbouring end, is that end's move.
                    won, cut = _best(gain(_without_end(finer, window + 1, merge=later > 1)), at)
                    yield Move(won, Operation.MOVE, parent, (here, cut), (lag[place + 1],), (cut,))
                else:
                    yield Move(won, Operation.EXTEND, parent, (here, cut), added=(cut,))
                if place:
                    won, cut = _best(gain(_without_end(finer, window - 1, merge=True)), at)
                    yield Move(won, Operation.MOVE, parent, (lag[place - 1], cut), (here,), (cut,))
            end, window = end + 1, window + bool(later)


def _best(gains: np.ndarray, lags: np.ndarray) -> tuple[float, int]:
    """Of cuts that tie, the shortest."""
    best = int(np.argmax(gains >= gains.max() - 1e-6))
    return float(gains[best]), int(lags[best])


def _without_end(tally: np.ndarray, window: int, merge: bool) -> np.ndarray:
    """Project out the end that closes a window, which joins the next one or else is dropped."""
    batch = tally.shape[:-1]
    if not merge:
        return tally.reshape(*batch, 2**window, 2, -1).sum(axis=-2).reshape(*batch, -1)
    pairs = tally.reshape(*batch, 2**window, 4, -1)
    on = pairs[..., 1, :] + pairs[..., 2, :] + pairs[..., 3, :]
    return np.stack([pairs[..., 0, :], on], axis=-2).reshape(*batch, -1)
