"""Sufficient statistics, and all that follows from them alone."""

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._errors import InputError
from jgem._events.events import Events
from jgem._events.times import as_duration
from jgem._host import is_traced, namespace, traceable
from jgem._mesh.shards import Pool, Shards, on_each_share, require_log
from jgem._pytree import Array, pytree
from jgem._status import Status
from jgem._windows.index import Index, index_events
from jgem._windows.labelwise import map_labels
from jgem._windows.rows import Ends
from jgem._windows.states import COUNTS, DURATIONS, tally_states
from jgem._windows.stretches import Stretches, whole_sequences
from jgem.tgem._structure import LAG_TOLERANCE, Structure, most_windows

_SHARED_SLOTS = 4  # on the host, structures this small share one compilation


@pytree
class Statistics:
    """Each label's events and time in each of its states. Unused states hold zeros."""

    structure: Structure
    counts: Int[Array, "label state"]
    durations: Float[Array, "label state"]

    @staticmethod
    def of_tallies(
        structure: Structure, tallies: Int[Array, "label 2 state"], events: Events
    ) -> "Statistics":
        """Turn the kernel's tallies into the user's unit."""
        tallies = tallies[..., : structure.capacity]
        counts = tallies[:, COUNTS].astype(np.int32)
        return Statistics(structure, counts, tallies[:, DURATIONS] * events.tick)

    def pooled(self, pool: Pool) -> "Statistics":
        """The statistics of a whole log, from those of each share."""
        return Statistics(self.structure, *pool.sum((self.counts, self.durations)))

    @property
    def rates(self) -> Float[Array, "label state"]:
        """The maximum-likelihood rates `n / d`. A state never visited has its label's mean rate."""
        xp = namespace(self)
        visited = self.durations > 0
        mean = self.counts.sum(axis=-1) / self.durations.sum(axis=-1)
        exists = xp.arange(self.counts.shape[-1])[None] < self.structure.sizes[:, None]
        unseen = xp.where(exists, mean[:, None], 0)
        return xp.where(visited, self.counts / xp.where(visited, self.durations, 1), unseen)

    def log_likelihoods(self, rates: Float[Array, "label state"]) -> Float[Array, "label"]:
        """Each label's `sum(n log(rate) - rate d)`."""
        xp = namespace(self, rates)
        with np.errstate(divide="ignore"):  # an event where the rate is zero scores -inf
            logs = xp.log(xp.where(self.counts > 0, rates, 1))
        return (self.counts * logs - rates * self.durations).sum(axis=-1)

    def bic(self, horizon: float = 1.0) -> Float[Array, ""]:
        """The paper's score: the greatest log-likelihood less `log(t* / horizon)` a state."""
        penalty = namespace(self, horizon).log(self.durations[0].sum() / horizon)
        return self.log_likelihoods(self.rates).sum() - penalty * self.structure.sizes.sum()


@traceable
def statistics(structure: Structure, events: Events | Shards) -> Statistics:
    """Count each label's events, and measure the time that it spends, in each of its states.

    Works under `jit` and `vmap`. Both sums are taken in whole ticks, so they are exact. If a window
    is longer than the `history` of shards, it raises, or under `jit` the durations are NaN.

    Examples:
        >>> from jgem import from_lists, tgem
        >>> events = from_lists({"A": [2], "B": [3, 7]}, start=0, end=10)
        >>> stats = statistics(tgem.structure({"B": {"A": [1]}}), events)
        >>> stats.counts[1], stats.durations[1]
        (array([1, 1], dtype=int32), array([9., 1.]))
    """
    known = fits_history(require_structure(structure), require_log(events))
    if not is_traced(known) and not known:
        raise InputError(Status.SHORT_HISTORY.message)
    stats = on_each_share(_count, events, structure)
    if not is_traced(known):
        return stats
    return Statistics(structure, stats.counts, jax.numpy.where(known, stats.durations, np.nan))


def require_structure(structure: object) -> Structure:
    """Refuse anything else, such as a model, or events given first."""
    if not isinstance(structure, Structure):
        raise InputError(
            f"the first argument must be a Structure, not {type(structure).__name__}: "
            "build one with tgem.structure, or take a model's .structure"
        )
    return structure


def fits_history(structure: Structure, events: Events | Shards) -> Bool[Array, ""] | bool:
    """Whether no window reaches further back than the log remembers."""
    return not isinstance(events, Shards) or events.remembers(structure.windows.hi.max(initial=0))


def _count(events: Events, pool: Pool, structure: Structure) -> Statistics:
    events = events.relabelled(structure.labels)
    least = 1 if is_traced(structure, events) else _SHARED_SLOTS
    slots = max(structure.used.shape[-1], min(least, most_windows(structure.threshold)))
    tallies = map_labels(
        _tally_label,
        (index_events(events), whole_sequences(events)),
        (
            np.arange(len(structure.labels), dtype=np.int32),
            structure.resized(slots).in_ticks(events),
        ),
        threshold=structure.threshold,
    )
    return Statistics.of_tallies(structure, tallies, events).pooled(pool)


def _tally_label(
    log: tuple[Index, Stretches], label: tuple[Array, tuple[Array, ...]], threshold: int
) -> Int[Array, "2 state"]:
    child, windows = label
    states = (threshold + 1) ** windows[0].size
    return tally_states(*log, child, Ends.of(*windows), threshold, states)


@traceable
def bic(structure: Structure, events: Events | Shards, horizon: float = 1.0) -> Float[Array, ""]:
    """The paper's score, with `t*` counted in base horizons so that it holds in any unit.

    It is `log p(events | n / d) - states * log(t* / horizon)`. Works under `jit` and `vmap`.
    """
    return statistics(structure, events).bic(as_duration(horizon, "horizon"))


@traceable
def project(stats: Statistics, structure: Structure) -> Statistics:
    """The statistics of a coarser structure, as sums of a finer one's (Proposition 6).

    Each window of `structure` must be a union of windows of `stats.structure`, and its threshold
    no greater. Works under `jit` and `vmap`, where that cannot be checked.
    """
    xp = namespace(stats, structure)
    fine, coarse = stats.structure.windows, structure.windows
    if stats.structure.labels != structure.labels:
        raise InputError("a projection keeps the labels, but these two structures differ in them")
    inside = (
        (fine.parents[:, :, None] == coarse.parents[:, None])
        & (fine.lo[:, :, None] >= coarse.lo[:, None] * (1 - LAG_TOLERANCE))
        & (fine.hi[:, :, None] <= coarse.hi[:, None] * (1 + LAG_TOLERANCE))
    )
    if not is_traced(fine, coarse):
        covered = np.einsum("lf,lfc->lc", fine.hi - fine.lo, inside)
        tiled = np.abs(covered - (coarse.hi - coarse.lo)) <= 4 * LAG_TOLERANCE * coarse.hi
        if not tiled.all() or structure.threshold > stats.structure.threshold:
            raise InputError("the structure is not a coarsening of the statistics' structure")

    digits = xp.minimum(stats.structure.digits() @ inside.astype(xp.int32), structure.threshold)
    states = (digits * structure.strides[:, None]).sum(axis=-1)
    totals = _sum_by_state((stats.counts, stats.durations), states, structure.capacity)
    return Statistics(structure, *totals)


@jax.jit(static_argnames="capacity")
def _sum_by_state(tables: tuple[Array, ...], states: Array, capacity: int) -> list[Array]:
    sum_rows = jax.vmap(lambda row, ids: jax.ops.segment_sum(row, ids, capacity))
    return [sum_rows(table, states) for table in tables]
