"""Links between sequences, and the events that each sequence hears from those near it."""

import dataclasses
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
from jaxtyping import Int

from jgem._errors import InputError
from jgem._events.events import Events
from jgem._events.gaps import ranges
from jgem._events.names import as_name
from jgem._events.split import with_room
from jgem._limits import MAX_HEARD


def linked(events: Events, pairs: Iterable[Any], row: Callable[[int], str]) -> Events:
    """The events with links between the sequences of some names."""
    places = {str(name): place for place, name in enumerate(events.sequence_names)}
    found = []
    for at, pair in enumerate(pairs):
        if isinstance(pair, str) or not isinstance(pair, Collection) or len(pair) != 2:
            raise InputError(f"{row(at)} of the topology is not a pair of sequences: {pair!r:.80}")
        for name in pair:
            if str(as_name(name)) not in places:
                raise InputError(
                    f"{row(at)} of the topology names {as_name(name)!r}, which is not a sequence: "
                    "one that has no events needs its own start= and end=, or observed="
                )
        found.append(sorted(places[str(as_name(name))] for name in pair))
    links = np.unique(np.array(found, np.int32).reshape(-1, 2), axis=0)
    links = links[links[:, 0] != links[:, 1]]
    if (heard := count_heard(events, links, 1)) > MAX_HEARD:
        raise InputError(
            f"the sequences would hear {heard:,.0f} of their neighbours' events in all, more than "
            f"the limit of {MAX_HEARD:,}: leave out the links of the largest hubs"
        )
    return with_links(events, links)


def with_links(events: Events, links: Int[np.ndarray, "pair 2"]) -> Events:
    """Set the topology, and make room in each sequence for what others did before it began."""
    tick = float(events.tick)
    earliest = (events.origins - (events.starts - events.floors) * tick).min()
    floors = events.starts - np.rint((events.origins - earliest) / tick).astype(np.int64)
    return dataclasses.replace(with_room(events, np.minimum(floors, events.floors)), topology=links)


def count_heard(events: Events, links: Int[np.ndarray, "pair 2"], hops: int) -> float:
    """At most how many events the sequences hear, in all, from so many hops away."""
    hearers, heard = np.concatenate([links, links[:, ::-1]]).T
    sizes = np.diff(np.searchsorted(events.ticks, events.ends, side="right"), prepend=0)
    paths = np.bincount(hearers, minlength=sizes.size)[hearers] - 1 if hops == 2 else 1
    return float(np.sum((sizes[heard] + 1.0) * paths))


def pairs_apart(links: Int[np.ndarray, "pair 2"], sequences: int, hops: int) -> tuple:
    """The ordered pairs of sequences whose shortest path has one hop, or two."""
    from scipy import sparse

    both = np.concatenate([links, links[:, ::-1]]).T
    reach = sparse.csr_array((np.ones(both.shape[1], bool), both), shape=(sequences, sequences))
    if hops == 2:
        reach = (reach @ reach) > (reach + sparse.eye_array(sequences, dtype=bool))
    return reach.nonzero()


def heard_from(events: Events, hops: int) -> tuple[Int[np.ndarray, "copy"], ...]:
    """Each event's copies on the timelines of the sequences so many hops away, and its index."""
    assert events.topology is not None
    hearers, heard = pairs_apart(events.topology, events.ends.size, hops)
    apart = np.rint((events.origins[heard] - events.origins[hearers]) / float(events.tick))
    shifts = events.starts[hearers] - events.starts[heard] + apart.astype(np.int64)
    bounds = np.array([events.floors[hearers], events.ends[hearers]]) - shifts
    bounds = np.clip(bounds, events.floors[heard], events.ends[heard]).astype(events.ticks.dtype)
    originals, pairs = ranges(*np.searchsorted(events.ticks, bounds, side="right"))
    return (events.ticks[originals] + shifts[pairs]).astype(events.ticks.dtype), originals
