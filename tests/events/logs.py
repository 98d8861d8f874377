"""Small logs, and plain views of events to compare with what went in."""

import jax
import numpy as np

CLEAN = "time,label\n0.5,A\n2,B\n1200.25,A\n"
ROWS = [(0.5, "A"), (2, "B"), (1200.25, "A")]


def with_times(*times):
    """A CSV file with these cells for its times."""
    return "time,label\n" + "".join(f'"{time}",A\n' for time in times)


def rows(events):
    """Each event as (time, label), or as (time, label, sequence) if sequences have names."""
    columns = [events.times.round(9).tolist(), [events.labels[code] for code in events.codes]]
    if events.sequences:
        columns.append([events.sequences[code] for code in events.sequence_codes])
    return list(zip(*columns, strict=True))


def seconds(*dates):
    """Dates in UTC as seconds from the epoch."""
    return (np.array(dates, "M8[us]").astype(np.int64) / 1e6).tolist()


def assert_same(one, other):
    """The same arrays, to the bit, and the same names."""
    assert (one.labels, one.sequences, one.dated) == (other.labels, other.sequences, other.dated)
    for ours, theirs in zip(jax.tree.leaves(one), jax.tree.leaves(other), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
