"""A log, prepared on the host, with its time cut wherever the situation changes."""

import functools
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int, UInt64

from jgem._events.events import Events
from jgem._host import pad
from jgem._pytree import Array
from jgem._windows.index import index_events
from jgem._windows.stretches import Stretches, make_stretches
from jgem.loglinear._context import Bins, Needs
from jgem.loglinear._hashes import group, multipliers
from jgem.loglinear._situations import Situations
from jgem.loglinear._structure import with_any_label

_RUN = 64  # slots of the clock that are found one after another


class Cuts(NamedTuple):
    """Observed time, in stretches that each have one sequence and one situation."""

    stretches: Stretches
    sequences: Int[np.ndarray, "stretch"]
    keys: UInt64[Array, "stretch"]  # a hash of the situation


class Timeline:
    """A log with its index. Use it in `full_precision`."""

    def __init__(self, events: Events, bins: Bins | None, any_label: bool) -> None:
        self.events, self.bins = events, bins
        self.index = index_events(with_any_label(events) if any_label else events)
        self.situations = None if bins is None else Situations.of(bins, events)
        self.cuts = functools.cache(self._cuts)
        self.distinct_situations = functools.cache(self._distinct_situations)

    def _distinct_situations(
        self, needs: Needs
    ) -> tuple[Int[np.ndarray, "situation variable"], Int[np.ndarray, "stretch"]]:
        """The situations that occur, and which of them each stretch is in."""
        assert self.situations is not None
        stretches, sequences, keys = self.cuts(needs)
        numbers, examples = group(np.asarray(keys)[: sequences.size])
        starts = np.asarray(stretches.starts)[examples]
        return self.situations.after(needs, starts, sequences[examples])[0], numbers

    def _cuts(self, needs: Needs) -> Cuts:
        events = self.events
        sequences = np.flatnonzero(events.starts < events.ends).astype(np.int32)
        if not sequences.size:  # one empty stretch, for the kernel needs one
            sequences = np.zeros(1, np.int32)
        starts, ends = events.starts[sequences], events.ends[sequences]
        keys = np.zeros(starts.size, np.uint64)
        if any(needs) and events.duration > 0:
            starts, ends, sequences, keys = self._subdivide(needs, starts)
        stretches = make_stretches(starts, ends, events.floors[sequences])
        return Cuts(stretches, sequences, jax.device_put(pad(keys, stretches.starts.size, 0)))

    def _subdivide(self, needs: Needs, openings: np.ndarray) -> list[np.ndarray]:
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
            keys = values.astype(np.uint64) @ multipliers(values.shape[1])
            pieces.append((now, until, sequence, keys))
            going = until < stop
            now, sequence, stop = until[going], sequence[going], stop[going]
        fields = [np.concatenate(field) for field in zip(*pieces, strict=True)]
        order = np.argsort(fields[0], kind="stable")
        return [field[order] for field in fields]
