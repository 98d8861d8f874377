"""Put logs on one clock, and their sequences side by side."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from jgem._events.build import from_arrays
from jgem._events.events import Events
from jgem._events.topology import with_links


def pooled(logs: Sequence[Events], resolution: float) -> Events:
    """The sequences of logs with the same labels, numbered in turn, on a clock of this step.

    Marks, durations and a topology are kept if every log has them. Covariates are dropped.
    """
    offsets = np.cumsum([0, *(log.ends.size for log in logs)])[:-1].astype(np.int32)
    observed: dict[int, list[tuple[float, float]]] = {}
    for log, offset in zip(logs, offsets, strict=True):
        *ticks, owners = log.stretches
        lo, hi = log.origins[owners] + (np.array(ticks) - log.starts[owners]) * float(log.tick)
        for owner, *stretch in zip((owners + offset).tolist(), lo, hi, strict=True):
            observed.setdefault(owner, []).append((stretch[0], stretch[1]))

    def joined(name: str, shifts: np.ndarray = 0 * offsets) -> np.ndarray | None:
        parts = [getattr(log, name) for log in logs]
        if any(part is None for part in parts):
            return None
        return np.concatenate([part + shift for part, shift in zip(parts, shifts, strict=True)])

    events = from_arrays(
        joined("times"),
        joined("codes"),
        joined("sequence_codes", offsets),
        observed=observed,
        mark=joined("marks"),
        until=joined("until"),
        resolution=resolution,
        vocabulary=range(len(logs[0].labels)),
    )
    events = dataclasses.replace(events, labels=logs[0].labels, dated=logs[0].dated, sequences=())
    links = joined("topology", offsets)
    return events if links is None else with_links(events, links)


def on_clock(events: Events, resolution: float) -> Events:
    """The log as a clock of this step would have recorded it, perhaps without names."""
    if math.isclose(events.resolution or 0, resolution, rel_tol=1e-6):
        return events
    coarse, known = pooled([events], resolution), events.covariates
    if known is None:
        return coarse
    owners = np.searchsorted(events.ends, known.ticks, side="right")
    elapsed = (known.ticks - events.starts[owners]) * float(events.tick / coarse.tick)
    floors, starts, ends = (field[owners] for field in (coarse.floors, coarse.starts, coarse.ends))
    ticks = np.clip(starts + np.rint(elapsed), floors, ends - 1)
    ticks = np.where(known.ticks == events.floors[owners], floors, ticks).astype(floors.dtype)
    latest = np.diff(ticks, append=-1) != 0
    known = dataclasses.replace(known, ticks=ticks[latest], values=known.values[latest])
    return dataclasses.replace(coarse, covariates=known)
