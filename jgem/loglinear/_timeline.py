"""A log, prepared on the host, with its time cut wherever the situation changes."""

import copy
import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt64

from jgem._events.events import Events
from jgem._windows.index import index_events
from jgem.loglinear._context import Bins, Needs
from jgem.loglinear._hashes import group, multipliers
from jgem.loglinear._situations import Situations
from jgem.loglinear._structure import with_any_label

_RUN = 64  # slots of the clock that are found one after another


class Cuts(NamedTuple):
    """Observed time, in stretches that each have one sequence and one situation."""

    starts: Int[np.ndarray, "stretch"]
    ends: Int[np.ndarray, "stretch"]
    sequences: Int[np.ndarray, "stretch"]
    keys: UInt64[np.ndarray, "stretch"]  # a hash of the situation


class LabelEvents(NamedTuple):
    """One label's events."""

    ticks: Int[np.ndarray, "event"]
    ends: Int[np.ndarray, "event"]  # of their sequences
    scored: Int[np.ndarray, "scored"]  # the ticks that are not history


class Timeline:
    """A log with its index. Use it in `full_precision`."""

    def __init__(self, events: Events, bins: Bins | None, any_label: bool) -> None:
        self.events = events
        self.index = index_events(with_any_label(events) if any_label else events)
        self.of_label = functools.cache(self._of_label)
        self._set_bins(bins)

    def with_bins(self, bins: Bins) -> "Timeline":
        """The same log and index, with other situations."""
        other = copy.copy(self)
        other._set_bins(bins)
        return other

    def _set_bins(self, bins: Bins | None) -> None:
        self.bins = bins
        self.situations = None if bins is None else Situations.of(bins, self.events)
        self.cuts = functools.cache(self._cuts)
        self.distinct_situations = functools.cache(self._distinct_situations)

    def _of_label(self, label: int) -> LabelEvents:
        events, index = self.events, self.index
        first, size = np.asarray(index.guards)[label] + 1, np.asarray(index.sizes)[label]
        ticks = np.asarray(index.by_label)[first : first + size]
        sequences = np.searchsorted(events.ends, ticks)
        return LabelEvents(ticks, events.ends[sequences], ticks[ticks > events.starts[sequences]])

    def _distinct_situations(
        self, needs: Needs
    ) -> tuple[Int[np.ndarray, "situation variable"], Int[np.ndarray, "stretch"]]:
        """The situations that occur, and which of them each stretch is in."""
        assert self.situations is not None
        starts, _, sequences, keys = self.cuts(needs)
        numbers, examples = group(keys)
        return self.situations.after(needs, starts[examples], sequences[examples])[0], numbers

    def _cuts(self, needs: Needs) -> Cuts:
        events = self.events
        sequences = np.flatnonzero(events.starts < events.ends).astype(np.int32)
        starts, ends = events.starts[sequences], events.ends[sequences]
        if any(needs) and sequences.size:
            return self._subdivide(needs, starts)
        return Cuts(starts, ends, sequences, np.zeros(starts.size, np.uint64))

    def _subdivide(self, needs: Needs, openings: np.ndarray) -> Cuts:
        """Follow the situation from each of many seeds to the next, all at once."""
        events, situations = self.events, self.situations
        assert situations is not None
        seeds = [openings, events.ticks] if needs.order else [openings]
        if needs.clock:
            stride = _RUN * int(situations.dial.slot_length)
            turns = zip(situations.dial.first_turns.tolist(), events.ends.tolist(), strict=True)
            seeds += [np.arange(turn, end, stride).astype(openings.dtype) for turn, end in turns]
        now = np.unique(np.concatenate(seeds))
        now = now[now < events.ends[-1]]
        sequence = np.searchsorted(events.ends, now, side="right").astype(np.int32)
        observed = now >= events.starts[sequence]
        now, sequence = now[observed], sequence[observed]
        stop = np.minimum(np.append(now[1:], events.ends[-1]), events.ends[sequence])
        pieces = []
        while now.size:
            values, left = situations.after(needs, now, sequence)
            until = now + np.minimum(left, stop - now)
            keys = values.astype(np.uint64) @ multipliers(values.shape[1], "situations")
            pieces.append((now, until, sequence, keys))
            going = until < stop
            now, sequence, stop = until[going], sequence[going], stop[going]
        fields = [np.concatenate(field) for field in zip(*pieces, strict=True)]
        order = np.argsort(fields[0], kind="stable")
        return Cuts(*(field[order] for field in fields))
