"""Bins on a log's timeline. Each is closed on the left, and a sequence's last on both sides."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._errors import InputError
from jgem._events.events import Events, as_events, refuse_extras
from jgem._events.split import unbroken
from jgem._host import is_traced, namespace, traceable
from jgem._pytree import Array
from jgem.par._counts import Counts, check_cells
from jgem.par._inputs import as_width


class Ruler(NamedTuple):
    """Bins of `whole + part` ticks. Keeping the two apart keeps edges on a clock exact."""

    whole: Int[Array, ""]
    part: Float[Array, ""]
    slack: Float[Array, ""]  # how far before an edge a tick still counts as on it

    def bins(self, elapsed: Int[Array, "*shape"]) -> Int[Array, "*shape"]:
        """The bin that holds each tick."""
        xp = namespace(self, elapsed)
        most = elapsed // self.whole
        rest = elapsed - most * self.whole  # NumPy's divmod is several times slower
        fewer = xp.floor((rest + self.slack - most * self.part) / (self.whole + self.part))
        # Rounding in float32 must not push the end of a long bin into the next.
        return most + xp.where(self.part > 0, fewer, 0).astype(most.dtype)

    def edges(self, bins: Int[Array, "*shape"]) -> Int[Array, "*shape"]:
        """The first tick of each bin."""
        extra = namespace(self, bins).ceil(bins * self.part - self.slack)
        return bins * self.whole + extra.astype(bins.dtype)


class Grid(NamedTuple):
    """Where each event falls. Bin 0 of a sequence begins at its start, and history lies below."""

    ruler: Ruler
    lowest: Int[Array, "sequence"]
    sizes: Int[Array, "sequence"]  # the observed bins
    last_share: Float[Array, "sequence"]
    lengths: Int[Array, "sequence"]  # in ticks
    sequences: Int[Array, "event"]
    bins: Int[Array, "event"]
    scored: Bool[Array, "event"]
    codes: Int[Array, "event"]

    def locate(self, sequence: Int[Array, "n"], elapsed: Int[Array, "n"]) -> Int[Array, "n"]:
        """The bin of each time, with a sequence's very end in its last bin."""
        return self.ruler.bins(elapsed - (elapsed == self.lengths.take(sequence)))

    def observed(self) -> tuple[Int[np.ndarray, "n"], Int[np.ndarray, "n"]]:
        """The sequence and the number of every observed bin, on the host."""
        sequence = np.repeat(np.arange(self.sizes.size), self.sizes)
        return sequence, np.arange(sequence.size) - (np.cumsum(self.sizes) - self.sizes)[sequence]

    def exposure(self, sequence: Int[Array, "n"], bins: Int[Array, "n"]) -> Float[Array, "n"]:
        """The share of each bin that was observed."""
        last = self.sizes[sequence] - 1
        shares = namespace(self, bins).where(bins == last, self.last_share[sequence], 1)
        return shares * ((bins >= 0) & (bins <= last))


def for_bins(events: Events) -> Events:
    """The plain events, unless counts would lose what else they carry."""
    return refuse_extras(events, "the autoregression", tolerated=("durations",))


def is_broken(events: Events, *others: Array) -> bool:
    """Whether bins are to be laid anew after gaps, and none over a stray date's long silence."""
    if not is_traced(events, others):
        return events.gaps is not None or events.gaps_inferred
    if events.gaps is not None:
        raise InputError("the autoregression takes events with gaps only outside jit and vmap")
    return False


def lay_grid(events: Events, width: Float[Array, ""]) -> Grid:
    """Bin each sequence from its start. It works on the host and under `jit`."""
    xp = namespace(events, width)
    if xp is np:
        if width < events.tick * (1 - 1e-6):
            raise InputError(
                f"bins of {width:g} are narrower than these events' ticks of {events.tick:g}"
            )
        check_cells(float(events.ends[-1]) * float(events.tick) / width, len(events.labels))
    starts, ends, ticks = map(xp.asarray, (events.starts, events.ends, events.ticks))
    whole, exact = xp.maximum(events.to_ticks(width), 1), width / events.tick
    part = xp.where(exact - whole > 4 * xp.finfo(exact.dtype).eps * exact, exact - whole, 0)
    # Continuous times were rounded to the nearest tick, so edges are too.
    ruler = Ruler(whole, part, xp.where(events.step > 0, 1e-6, 0.5).astype(part.dtype))

    lengths = ends - starts
    sizes = ruler.bins(lengths - 1) + 1
    share = (lengths - (sizes - 1) * whole - (sizes - 1) * part) / exact
    last_share = xp.where(lengths == ruler.edges(sizes), 1, xp.minimum(share, 1))
    lowest = xp.minimum(ruler.bins(events.floors - starts), 0)
    sequences = xp.minimum(xp.searchsorted(ends, ticks), len(ends) - 1).astype(np.int32)
    elapsed = xp.minimum(ticks, ends[-1]) - starts.take(sequences)
    grid = Grid(ruler, lowest, sizes, last_share, lengths, sequences, None, None, events.codes)
    return grid._replace(bins=grid.locate(sequences, elapsed), scored=elapsed > 0)


@traceable
def bin_events(events: Events, width: Any) -> Counts:
    """Count each label's events in bins, as `numpy.histogram` does with edges `start + k width`.

    Each sequence is a trial, or each of its parts between gaps. A last bin that is cut short keeps
    its true exposure.

    Args:
        events: The events. Those before a sequence's start are left out.
        width: The length of a bin in the events' unit, or as a timedelta.

    Example:
        >>> import jgem
        >>> counts = bin_events(jgem.from_lists({"A": [1, 2, 3], "B": [5]}, start=0, end=5), 2)
        >>> counts.values.tolist(), counts.exposure.tolist()
        ([[1, 0], [2, 0], [0, 1]], [1.0, 1.0, 0.5])
    """
    if is_traced(events, width):
        raise InputError("the number of bins depends on the values, so bin events outside jit")
    events, width = for_bins(as_events(events)), as_width(width)
    grid = lay_grid(unbroken(events, history=1) if is_broken(events) else events, width)
    sequence, bins = grid.observed()
    rows = (np.cumsum(grid.sizes) - grid.sizes).take(grid.sequences) + grid.bins
    values = np.zeros((sequence.size, len(events.labels)), np.int32)
    cells = rows * len(events.labels) + grid.codes
    np.add.at(values.ravel(), cells[grid.bins >= 0], np.int32(1))
    return Counts(
        values=values,
        exposure=grid.exposure(sequence, bins),
        fresh=bins == 0,
        covariates=np.zeros((sequence.size, 0), np.float32),
        width=width,
        status=events.status,
        labels=events.labels,
        dated=events.dated,
    )
