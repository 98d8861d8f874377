"""The sequences that a simulation fills, and their clock."""

import dataclasses
import math
from typing import Any

import numpy as np

from jgem._events.events import Events, split_origins
from jgem._events.sources import Sources
from jgem._events.split import end_times, with_window
from jgem._windows.arrivals import tick_bits

_TIMELINE_BITS = 60
_SPARE_BITS = 10  # by which a lag may be longer than the duration, and not make the ticks coarser


def ending_together(history: Events) -> Events:
    """Linked sequences share a clock, so those that stop early are silent until the last does."""
    if history.topology is None:
        return history
    ends = end_times(history)
    lacking = np.rint((ends.max() - ends) / float(history.tick)).astype(np.int64)
    return with_window(history, ends=history.ends + lacking)


def empty_log(model: Any, sources: Sources, duration: float, history: Events | None) -> Events:
    """A log without events: of the history's sequences, of training's linked ones, or of one.

    Each sequence has one tick before its start, for the event with which a case opens.
    """
    lags, origin = [model.memory], 0.0
    if model.context is not None and model.context.values.size:
        bins = model.context.bins
        lags += [*bins.lags, *bins.stages]
        # The model knows nothing of the time before the axis that training's sequences shared.
        origin = max(np.nan_to_num(bins.origin).astype(float).sum(), 0)
    known: dict[str, Any] = {"sequences": sources.sequences, "topology": sources.topology}
    origins, leads = np.full(max(len(sources.sequences), 1), origin), 0.0
    if history is not None:
        known = {name: getattr(history, name) for name in (*known, "zoned", "zone")}
        origins = end_times(history)
        leads = (history.leads.astype(float) + history.ends - history.starts) * float(history.tick)

    bits = min(tick_bits(np.dtype(np.int64)), _TIMELINE_BITS - origins.size.bit_length())
    tick = math.ldexp(1, math.frexp(max(duration, max(lags) / 2**_SPARE_BITS))[1] - bits)
    length = max(int(duration / tick), 1)
    ends = (length + 1) * np.arange(1, origins.size + 1)
    log = Events(
        ticks=np.zeros(0, np.int64),
        codes=np.zeros(0, np.int32),
        starts=ends - length,
        ends=ends,
        leads=0 * ends,
        origin_parts=split_origins(origins),
        tick=np.float64(tick),
        step=np.int64(0),
        status=np.int32(0),
        labels=model.labels,
        dated=model.dated,
        wide=True,
        marks=None if sources.marks is None else np.zeros(0),
        spans=None if sources.spans is None else np.zeros(0, np.int64),
        **known,
    )
    return dataclasses.replace(log, leads=log.leads + log.to_ticks(np.float64(leads)))
