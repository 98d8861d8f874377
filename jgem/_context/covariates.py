"""Covariates as variables of the context: their bins, and their values along a log."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt8

from jgem._errors import InputError
from jgem._events.events import Events, never
from jgem._events.names import listed
from jgem._host import bucket, pad
from jgem._pytree import Array, pytree, static

FINE, COARSE = 256, 32  # bins of a covariate in a table of its own, and beside another
_PROBES = 2**14  # times at which the values are read, to choose the bins
_MOST_REPLAYED = 2**18  # rows, beyond which only the first sequences are kept for simulations


class Schedule(NamedTuple):
    """Each covariate's fine and coarse bin, on the ticks after each change."""

    ticks: Int[Array, "change"]
    rows: UInt8[Array, "change variable"]


@pytree
class Replay:
    """The covariates of training, which a simulation goes through again.

    Attributes:
        sequences: The position of each row's sequence.
        times: The time from that sequence's start after which the row holds.
        values: Each covariate's number, or its place in `CovariateBins.categories`.
        lengths: The time from each sequence's start to its end.
    """

    sequences: Int[Array, "change"]
    times: Float[Array, "change"]
    values: Float[Array, "change covariate"]
    lengths: Float[Array, "replayed"]


@pytree
class CovariateBins:
    """How a model reads covariates.

    Attributes:
        ends: The upper ends of each number's bins. One more bin lies beyond them.
        replay: Their values in training.
        names: The covariates' names.
        categories: Each one's categories, the commonest first, or nothing if it is a number. A
            category's place is its bin, and those that training did not meet share the last bin.
    """

    ends: Float[Array, "covariate end"]
    replay: Replay
    names: tuple[str, ...] = static()
    categories: tuple[tuple[str, ...], ...] = static()

    @staticmethod
    def of(events: Events) -> "CovariateBins | None":
        """Bins that are spaced half by the time spent in them, and half evenly."""
        if (known := events.covariates) is None:
            return None
        spells = np.diff(known.ticks, append=events.ends[-1])
        moments = np.linspace(0, events.ends[-1], _PROBES, endpoint=False)
        probes = np.sort(known.values[np.searchsorted(known.ticks, moments, "right") - 1], axis=0)
        ends = np.array([_spaced_ends(column) for column in probes.T])
        categories = []
        for names, codes in zip(known.categories, known.values.T, strict=True):
            times = np.bincount(codes.astype(int), spells, len(names)) if names else np.zeros(0)
            categories.append(tuple(names[at] for at in np.argsort(-times, kind="stable")))
        owners = np.searchsorted(events.ends, np.asarray(known.ticks), side="right").astype(
            np.int32
        )
        kept = owners < (max(owners[_MOST_REPLAYED], 1) if owners.size > _MOST_REPLAYED else np.inf)
        lengths = ((events.ends - events.starts) * events.tick)[: owners[kept][-1] + 1]
        times = np.maximum(known.ticks - events.starts[owners], 0) * events.tick
        values = _aligned(events, known.names, tuple(categories))
        replay = Replay(owners[kept], times[kept], values[kept], lengths)
        return CovariateBins(ends, replay, known.names, tuple(categories))

    def rows(self, values: Float[np.ndarray, "row covariate"]) -> UInt8[np.ndarray, "row variable"]:
        """Each covariate's fine bin and then its coarse one."""
        columns = []
        for ends, categories, column in zip(self.ends, self.categories, values.T, strict=True):
            fine = np.minimum(column, FINE - 1) if categories else np.searchsorted(ends, column)
            columns += [fine, np.minimum(fine, COARSE - 1) if categories else fine * COARSE // FINE]
        return np.stack(columns, axis=1).astype(np.uint8)

    def values_in(self, events: Events) -> Float[np.ndarray, "change covariate"]:
        """A log's covariates, matched to these by name."""
        return _aligned(events, self.names, self.categories)

    def schedule(self, events: Events) -> Schedule:
        """A log's covariates in these bins, padded so that similar logs compile once."""
        rows = self.rows(self.values_in(events))
        assert events.covariates is not None
        ticks, size = events.covariates.ticks, bucket(len(rows), 2**16, base=4)
        return Schedule(pad(ticks, size, never(ticks.dtype)), pad(rows.T, size, 0).T)


def _spaced_ends(values: Float[np.ndarray, "probe"]) -> Float[np.ndarray, "end"]:
    measure = np.linspace(0, 1, values.size) + (values - values[0]) / (np.ptp(values) or 1)
    return np.interp(np.arange(1, FINE) / FINE * measure[-1], measure, values)


def _aligned(
    events: Events, names: tuple[str, ...], categories: tuple[tuple[str, ...], ...]
) -> Float[np.ndarray, "change covariate"]:
    known = events.covariates
    lacking = [name for name in names if known is None or name not in known.names]
    if known is None or lacking:
        raise InputError(
            f"the model's rates depend on the covariates {listed(lacking)}, which these events "
            "lack: add them with jgem.with_covariates"
        )
    columns = []
    for name, wanted in zip(names, categories, strict=True):
        column, given = known.values[:, (at := known.names.index(name))], known.categories[at]
        if bool(given) != bool(wanted):
            kind = "categories" if wanted else "numbers"
            raise InputError(f"the covariate {name!r} must hold {kind}, as it did in training")
        places = np.array([wanted.index(one) if one in wanted else FINE - 1 for one in given])
        columns.append(places[column.astype(int)] if given else column)
    return np.stack(columns, axis=1).astype(float)
