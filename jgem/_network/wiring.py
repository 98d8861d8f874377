"""Turn a model's windows, and a topology, into the tables that the simulator's steps read."""

import numpy as np
from jaxtyping import Int

from jgem._errors import InputError
from jgem._events.events import Events
from jgem._events.sources import END, HOPS, LASTING, MARK, Sources
from jgem._events.topology import count_heard, pairs_apart
from jgem._host import pad
from jgem._limits import MAX_HEARD
from jgem._network.steps import NOWHERE, Hearers, Wiring
from jgem._windows.windows import UNUSED, Windows


def wire(
    windows: Windows, sources: Sources, timeline: Events
) -> tuple[Wiring, Int[np.ndarray, "parent"]]:
    """The wiring, and the stream of each parent, which is `NOWHERE` if no window reads it."""
    labels, names = len(timeline.labels), ("", "", *sources.names)
    parents = np.asarray(windows.parents)
    read = np.union1d(parents, UNUSED)  # spare slots read stream 0, which stays empty
    streams = np.full(labels + 1 + sources.thresholds.size, NOWHERE)
    streams[read[1:]] = np.arange(1, read.size)
    by_kind = np.insert(streams, labels, np.full(labels - 1, streams[labels])).reshape(-1, labels)
    thresholds = np.pad(sources.thresholds, ((2, 0), (0, 0)))
    thresholds = np.where(np.equal(names, MARK)[:, None], thresholds, -np.inf)

    lasting = np.append(np.zeros(labels + 1), sources.usual_spans)[parents] > 0
    lags = timeline.to_ticks(np.stack([windows.lo, np.where(lasting, windows.lo, windows.hi)]))
    pairs = np.stack([np.tile(np.searchsorted(read, parents).ravel(), 2), lags.ravel()], axis=1)
    distinct, ends = np.unique(np.vstack([[0, 0], pairs]), axis=0, return_inverse=True)
    wiring = Wiring(
        streams=by_kind.T,
        thresholds=thresholds.T,
        hops=np.array([HOPS.get(name, 0) for name in names]),
        triggers=np.array([{END: 1, LASTING: 2}.get(name, 0) for name in names]),
        end_streams=distinct[:, 0],
        lags=distinct[:, 1],
        ends=ends.ravel()[1:].reshape(lags.shape),
        lasting=lasting,
    )
    return wiring, streams


def find_hearers(wiring: Wiring, timeline: Events) -> Hearers:
    """Who hears each sequence, from as far as any window reads."""
    count, links, keys = timeline.ends.size, timeline.topology, [np.zeros((2, 0), int)]
    heard = [(wiring.streams[:, wiring.hops == hops] != NOWHERE).any(axis=1) for hops in (1, 2)]
    for hops in (1, 2):
        if links is not None and heard[hops - 1].any():
            if count_heard(timeline, links, hops) > MAX_HEARD:
                raise InputError(
                    f"more than {MAX_HEARD:,} pairs of sequences would hear each other: "
                    "leave out the links of the largest hubs"
                )
            speakers, hearers = pairs_apart(links, count, hops)
            keys.append(np.stack([2 * speakers + hops - 1, hearers]))
    stretches, hearers = np.hstack(keys)
    order, size = np.argsort(stretches, kind="stable"), max(stretches.size, 1)
    return Hearers(
        sequences=pad(hearers[order], size, 0),
        hops=pad(stretches[order] % 2 + 1, size, 0).astype(np.int8),
        bounds=np.searchsorted(stretches[order], np.arange(2 * count + 1)),
        reach=np.stack([1 - heard[0], 1 + heard[1]], axis=1),
    )
