"""Merge a simulated log's sequences, for the verbs that summarise a future as one."""

import dataclasses

import jax
import numpy as np
from jaxtyping import Int

from jgem._events.events import Events


def pooled(log: Events, chosen: Int[np.ndarray, "*chosen"] | None = None) -> Events:
    """The events of some sequences, or of all, on one clock, as a padded batch of one."""
    chosen = np.arange(log.ends.size) if chosen is None else np.ravel(chosen)
    owners, first = log.sequence_codes, chosen[:1]
    ticks, kept = log.ticks - log.starts[owners] + 1, np.flatnonzero(np.isin(owners, chosen))
    merged = dataclasses.replace(
        log.plain(),
        ticks=ticks,
        starts=np.ones(1, np.int64),
        ends=(log.ends - log.starts)[chosen].max(keepdims=True) + 1,
        leads=log.leads[first],
        origin_parts=log.origin_parts[:, first],
        sequences=(),
    ).selected(kept[np.lexsort((log.codes[kept], ticks[kept]))])
    return jax.tree.map(lambda leaf: np.asarray(leaf)[None], merged.padded(kept.size + 1, 1))
