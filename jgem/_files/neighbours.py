"""Events from pynapple's groups of spike trains."""

from typing import Any

import numpy as np

from jgem._errors import InputError
from jgem._events.assemble import Source, assemble, check_size
from jgem._events.events import Events
from jgem._events.names import Coded
from jgem._events.times import Times


def from_pynapple(
    group: Any,
    epochs: Any = None,
    *,
    resolution: Any = None,
    timezone: Any = None,
    unit: str | None = None,
) -> Events:
    """Build events from a pynapple `TsGroup`, in seconds. Its keys are the labels.

    Args:
        group: The spike trains. A unit that never fires is kept.
        epochs: An `IntervalSet`, by default the group's `time_support`. Each interval becomes a
            sequence, named by its position. Spikes outside them are dropped, and so is their
            time outside the `time_support`, in which nothing was recorded. `notes` counts both.
        resolution: As in `from_arrays`.
        timezone: As in `from_arrays`.
        unit: `"s"` if the times count from 1970, which makes them dates.
    """
    if not (hasattr(group, "time_support") and hasattr(group, "keys")):
        raise InputError(f"expected a pynapple TsGroup, not {type(group).__name__}")
    epochs = group.time_support if epochs is None else epochs
    if not (hasattr(epochs, "intersect") and hasattr(epochs, "start")):
        raise InputError(f"epochs must be a pynapple IntervalSet, not {type(epochs).__name__}")
    recorded = epochs.intersect(group.time_support)
    units, starts, ends = list(group.keys()), np.asarray(recorded.start), np.asarray(recorded.end)
    if not units or not starts.size:
        raise InputError("there are no events: the group has no units, or no epoch was recorded")
    trains = [np.asarray(group[unit].t) for unit in units]
    sizes = [train.size for train in trains]
    check_size(sum(sizes))
    times, codes = np.concatenate(trains), np.repeat(np.arange(len(units)), sizes)
    epoch = np.searchsorted(starts, times, side="right") - 1
    inside = (epoch >= 0) & (times <= ends[epoch])
    positions = np.searchsorted(np.asarray(epochs.start), starts, side="right") - 1
    names = positions.tolist() if np.diff(positions).all() else list(range(starts.size))
    unrecorded = float(epochs.tot_length() - recorded.tot_length())
    notes = [f"dropped: spikes outside the epochs: {np.count_nonzero(~inside):,}"] * (
        not inside.all()
    )
    notes += [f"not observed: seconds outside time_support: {unrecorded:g}"] * (unrecorded > 1e-6)
    return assemble(
        Times(times[inside]),
        Coded(codes[inside], units),
        Coded(epoch[inside], names),
        Source(notes=tuple(notes)),
        start=dict(zip(names, starts, strict=True)),
        end=dict(zip(names, ends, strict=True)),
        resolution=resolution,
        labels=units,
        timezone=timezone,
        unit=unit,
    )
