"""For how long each label has had events in the window `(0, horizon]`, up to any time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Int

from jgem._pytree import Array
from jgem._windows.index import Index
from jgem._windows.locate import take
from jgem._windows.rows import Rows
from jgem._windows.stretches import Stretches

_SMALL = 2**16  # up to here, tables by position and label fit the cache, and are read much faster


class Coverage(NamedTuple):
    """From an event to its label's next, the time covered up to `t` is `min(t + lead, reached)`.

    Level `j` is the time with more than `j` events in the window. Rows tile observed time, so the
    two readings that bound one never span history or a gap between sequences.
    """

    lead: Int[Array, "level slot"] | Int[Array, "level position label"]
    reached: Int[Array, "level slot"] | Int[Array, "level position label"]

    def within(self, index: Index, rows: Rows) -> list[Int[Array, "row label"]]:
        """The covered time of every label in each row, level by level."""
        stops = rows.starts + rows.lengths
        first, last = index.by_time.count(rows.starts), index.by_time.count(stops)
        if self.lead.ndim == 2:
            first, last = index.all_slots(first), index.all_slots(last)
        return [
            jnp.minimum(stops[:, None] + take(lead, last), take(reached, last))
            - jnp.minimum(rows.starts[:, None] + take(lead, first), take(reached, first))
            for lead, reached in zip(self.lead, self.reached, strict=True)
        ]


@jax.jit(static_argnames="threshold")
def measure_coverage(
    index: Index, sequences: Stretches, horizon: Array, threshold: int
) -> Coverage:
    """Accumulate every label's covered time."""
    last = sequences.ends[sequences.size - 1]
    is_event = (index.by_label > 0) & (index.by_label <= last)
    ticks = jnp.where(is_event, index.by_label, 1)
    sequence = sequences.containing(ticks - 1)
    limit = jnp.minimum(jnp.roll(index.by_label, -1), take(sequences.ends, sequence))
    leads, reaches = [], []
    enough = is_event
    for level in range(threshold):
        oldest = jnp.roll(index.by_label, level)
        enough &= oldest > take(sequences.floors, sequence)
        covered = jnp.where(
            enough, jnp.clip(jnp.minimum(oldest + horizon, limit) - ticks, min=0), 0
        )
        reached = jnp.cumsum(covered, dtype=covered.dtype)
        # Only differences within a label are read, so each starts from zero, and none overflows.
        carried = jnp.diff(take(reached, index.guards), prepend=0)
        covered_alone = covered.at[index.guards].add(-carried)
        reached = jnp.cumsum(covered_alone, dtype=covered.dtype)
        leads.append(jnp.where(is_event, reached - covered - ticks, 0))
        reaches.append(reached)
    positions = index.by_time.values.size
    if positions * index.sizes.size <= _SMALL:
        slots = index.all_slots(jnp.arange(positions, dtype=jnp.int32))
        leads, reaches = ([take(table, slots) for table in part] for part in (leads, reaches))
    return Coverage(jnp.stack(leads), jnp.stack(reaches))
