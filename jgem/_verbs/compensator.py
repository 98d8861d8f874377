"""The number of events that a model expects up to each tick: the integral of a rate."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float, Int

from jgem._errors import InputError
from jgem._events.events import Events
from jgem._host import as_the_caller
from jgem._model import Model, RatePath
from jgem._progress import track

T = TypeVar("T")


class Compensator(NamedTuple):
    """One label's observed events, and its rate integrated over the sequences in turn.

    Attributes:
        ticks: The label's scored events.
        path: Its rate, here for each tick and not for each unit of time.
        before: The integral before each piece of the path, and lastly the whole.
    """

    ticks: Int[np.ndarray, "event"]
    path: RatePath
    before: Float[np.ndarray, "piece+1"]

    def pieces(self, ticks: Int[np.ndarray, "time"]) -> Int[np.ndarray, "time"]:
        """The piece that holds each tick, or else the nearest after it, or the last."""
        return np.searchsorted(self.path.ends[:-1], ticks)

    def at(
        self, ticks: Int[np.ndarray, "time"], piece: Int[np.ndarray, "time"] | None = None
    ) -> Float[np.ndarray, "time"]:
        """The integral up to each tick. Giving their pieces saves a search."""
        piece = self.pieces(ticks) if piece is None else piece
        starts = self.path.starts[piece]
        inside = np.clip(ticks, starts, self.path.ends[piece]) - starts
        return self.before[piece] + self.path.rates[piece] * inside


def compensators(model: Model, events: Events, description: str) -> Iterator[Compensator]:
    """Each label's compensator in turn, so that only a few are ever in memory."""
    if not events.duration:
        raise InputError("the events span no observed time: give start= and end=")
    scored = events.scored
    codes = events.codes[scored].astype(np.uint16)  # which NumPy sorts in linear time
    ticks = events.ticks[scored][np.argsort(codes, kind="stable")].astype(np.int64)
    by_label = np.split(ticks, np.cumsum(np.bincount(codes, minlength=len(model.labels)))[:-1])
    paths = track(one_ahead(model.rate_paths(events)), len(by_label), description)
    for own, (starts, ends, rates) in zip(by_label, paths, strict=True):
        starts, ends = np.asarray(starts, np.int64), np.asarray(ends, np.int64)
        rates = np.asarray(rates, np.float64) * float(events.tick)
        before = np.append(0, np.cumsum(rates * (ends - starts)))
        yield Compensator(own, RatePath(starts, ends, rates), before)


def one_ahead(items: Iterator[T]) -> Iterator[T]:
    """Work out each item on another core, while the one before it is in use."""
    following = as_the_caller(lambda: next(items, None))
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(following)
        while (item := pending.result()) is not None:
            pending = pool.submit(following)
            yield item
