"""What a history leaves in the windows, and which of its events are still in progress."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jgem._events.events import Events, never
from jgem._events.sources import END, LASTING, Sources
from jgem._events.split import with_window
from jgem._model import LAST_EVENTS
from jgem._network.steps import NEVER, NO_SLOT, NOWHERE, Sequence, Wiring


class Unfinished(NamedTuple):
    """The events of a history that outlast it."""

    owners: Int[np.ndarray, "open"]  # as in `Store`
    ticks: Int[np.ndarray, "open"]
    ends: Int[np.ndarray, "open"]  # `NEVER` if it is not known

    def drawn_ends(
        self, spans: Int[np.ndarray, "label span"], random: np.random.Generator
    ) -> np.ndarray:
        """The ends. An unknown one is drawn among the durations that exceed the event's age."""
        ends, codes = self.ends.copy(), self.owners % len(spans)
        for code in np.unique(codes[ends == NEVER]):
            own, choices = (codes == code) & (self.ends == NEVER), np.sort(spans[code])
            least = np.searchsorted(choices, -self.ticks[own], side="right")
            drawn = random.integers(least, np.maximum(choices.size, least + 1))
            ends[own] = self.ticks[own] + np.append(choices, NEVER)[drawn]
        return ends


class Past(NamedTuple):
    """The state at tick 0. No tick of it is positive, except the ends of `unfinished`."""

    sequences: Sequence  # along a leading axis
    ticks: Int[np.ndarray, "slot"]
    following: Int[np.ndarray, "slot"]
    unfinished: Unfinished


def recall(
    history: Events, sources: Sources, wiring: Wiring, streams: np.ndarray, tick: float
) -> Past:
    """Read a history up to the end of each sequence, on ticks of a new length."""
    count, labels, width = history.ends.size, len(history.labels), wiring.end_streams.max() + 1
    # One tick more keeps the streams from closing what is still in progress.
    history = with_window(history.retyped(np.int64), ends=history.ends.astype(np.int64) + 1)

    def from_end(ticks: np.ndarray, owners: np.ndarray) -> np.ndarray:
        lags = (ticks - history.ends[owners] + 1) * (float(history.tick) / tick)
        return np.rint(np.clip(lags, -NEVER // 2, NEVER // 2)).astype(np.int64)

    copies, parents, _ = sources.streams(history)
    copies = np.concatenate([history.ticks, history.ticks, copies])
    entered = streams[np.concatenate([history.codes, np.full(len(history), labels), parents])]
    owners = np.searchsorted(history.ends, copies)
    kept = (entered != NOWHERE) & (copies < history.ends[owners])
    groups, ticks = (owners * width + entered)[kept], from_end(copies, owners)[kept]
    crossed, cursors, newest, ticks, following = _linked(groups, ticks, wiring, count)

    owners, codes = history.sequence_codes, history.codes
    own_ticks = from_end(history.ticks, owners)
    unfinished = Unfinished(*np.zeros((3, 0), np.int64))
    if history.spans is not None and {LASTING, END} & {*sources.names}:
        ends = history.ticks + history.spans
        outlasts = ends >= history.ends[owners]
        ends = np.where(history.spans < never(history.spans.dtype), from_end(ends, owners), NEVER)
        fields = owners.astype(np.int64) * labels + codes, own_ticks, ends
        unfinished = Unfinished(*(field[outlasts] for field in fields))

    last_ticks = np.full((count, labels), -NEVER)
    np.maximum.at(last_ticks, (owners, codes), own_ticks)
    bounds = np.searchsorted(owners, np.arange(count + 1))
    trail = bounds[1:, None] - 1 - np.arange(LAST_EVENTS)
    trail[trail < bounds[:-1, None]] = -1
    sequences = Sequence(
        label=np.full(count, labels),
        at_ceiling=np.zeros(count, int),
        capped=np.zeros(count, int),
        column=np.zeros(count, int),
        row=np.zeros(count, int),
        row_ends=np.full(count, NEVER),
        crossed=crossed,
        cursors=cursors,
        due=ticks[cursors] + wiring.lags,
        newest=newest,
        in_progress=np.bincount(unfinished.owners, minlength=count * labels).reshape(count, -1),
        last_ticks=last_ticks,
        trail=np.append(own_ticks, -NEVER)[trail],
        trail_codes=np.append(codes.astype(int), labels)[trail],
    )
    return Past(sequences, ticks, following, unfinished)


def _linked(groups: np.ndarray, ticks: np.ndarray, wiring: Wiring, count: int) -> tuple:
    """Link the copies in each group, which is a sequence's stream, and set the cursors on them.

    A copy that has crossed every end of its stream is counted, and takes no slot.
    """
    width, order = wiring.end_streams.max() + 1, np.lexsort((ticks, groups))
    groups, ticks, distinct = groups[order], ticks[order], np.unique(ticks)
    reach = np.zeros(width, np.int64)
    np.maximum.at(reach, wiring.end_streams, wiring.lags)
    live = ticks + reach[groups % width] > 0
    slots = np.append(np.cumsum(live) * live, NO_SLOT)

    def rank(groups: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        return groups * (distinct.size + 1) + np.searchsorted(distinct, ticks, side="right")

    wanted = np.arange(count)[:, None] * width + wiring.end_streams
    first, stop = np.searchsorted(groups, wanted), np.searchsorted(groups, wanted + 1)
    places = np.searchsorted(rank(groups, ticks), rank(wanted, -wiring.lags), side="right")
    newest = np.full(count * width, NO_SLOT)
    np.maximum.at(newest, groups, slots[:-1])
    following = np.where(np.diff(groups, append=-1) == 0, slots[1:], NO_SLOT)
    return (
        places - first,
        np.where(places < stop, slots[places], NO_SLOT),
        newest.reshape(count, width),
        np.append(NEVER, ticks[live]),
        np.append(NO_SLOT, following[live]),
    )
