"""Check that the processes' shares fit together into one log, with nothing lost or doubled."""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh

from jgem._errors import InputError
from jgem._events.events import Events
from jgem._mesh.devices import from_each_process


class Block(NamedTuple):
    """The part of a sequence that one process observes, in the user's unit."""

    start: float
    end: float
    tick: float


class Seam(NamedTuple):
    """The time at which one process takes over a sequence from another."""

    sequence: str
    time: float
    rounding: float


def check_blocks(events: Events, history: float, mesh: Mesh) -> None:
    """Blocks of one sequence must meet, and each must hold the events just before it.

    All processes must call this. They see the same reports, so all raise if one does.
    """
    names = list(map(str, events.sequence_names))
    origins, tick = events.origins, float(events.tick)
    ends = origins + (events.ends - events.starts) * tick
    own = {name: (start, end, tick) for name, start, end in zip(names, origins, ends, strict=True)}
    sequences = defaultdict(list)
    for report in from_each_process(own, mesh):
        for name, block in report.items():
            sequences[name].append(Block(*block))
    seams = [
        _seam(name, before, after, history)
        for name, blocks in sequences.items()
        for before, after in pairwise(sorted(blocks))
    ]
    if not seams:
        return

    places, floors = {name: place for place, name in enumerate(names)}, events.floors

    def lacking(seam: Seam) -> int:
        """The events just before a seam that lie in this block, or minus those kept as history."""
        if seam.sequence not in places:
            return 0
        place = places[seam.sequence]
        takes_over = origins[place] == seam.time
        is_first = origins[place] == min(sequences[seam.sequence]).start
        reach = history + (seam.rounding if takes_over else -seam.rounding)
        times = seam.time - origins[place] - np.array([max(reach, 0), 0])
        least = floors[place] if takes_over or is_first else events.starts[place]
        ticks = np.clip(np.rint(events.starts[place] + times / tick), least, events.ends[place])
        first, last = np.searchsorted(events.ticks, ticks.astype(events.ticks.dtype), side="right")
        return int(first - last if takes_over else last - first)

    totals = np.sum(from_each_process(list(map(lacking, seams)), mesh), axis=0)
    for seam, total in zip(seams, totals, strict=True):
        if total > 0:
            raise InputError(
                f"the block of sequence {seam.sequence} that starts at {seam.time:.15g} lacks "
                f"{total:,} events of its history: keep start=, and read from {history:g} earlier"
            )


def _seam(sequence: str, before: Block, after: Block, history: float) -> Seam:
    rounding = 2 * max(before.tick, after.tick) + 4 * np.spacing(abs(after.start))
    if before.end > after.start + rounding:
        raise InputError(
            f"two processes both observe sequence {sequence} after {after.start:.15g}: give each "
            "its own block with start= and end=, or give different sequences different names"
        )
    if before.end < after.start - rounding:
        raise InputError(
            f"no process observes sequence {sequence} from {before.end:.15g} to "
            f"{after.start:.15g}: make each block's end= the next one's start="
        )
    if history == np.inf:
        raise InputError(f"sequence {sequence} is cut between processes, which needs history=")
    return Seam(sequence, after.start, rounding)
