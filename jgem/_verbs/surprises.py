"""The stretches of a log in which a label is much busier or quieter than a model expects."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jgem._display import Table, Tabular, lag, moment
from jgem._events.events import Events, Label
from jgem._host import full_precision
from jgem._model import Fit, Model
from jgem._verbs.compensator import Compensator, compensators, one_ahead
from jgem._verbs.inputs import as_count, on_host
from jgem._verbs.moments import times_of

_MOST = 10_000
_OVERLAPS = 4  # stretches of one size that cover each point


@dataclass(frozen=True)
class Surprise:
    """One label's events in `(start, end]`, against the model's expectation.

    Attributes:
        label: The label.
        sequence: The sequence's name.
        start: The time after which the stretch begins, in the user's unit.
        end: Its last time.
        observed: The events in it, `n`.
        expected: The integral of the rate over it, `m`.
        surprise: The log-likelihood ratio `n log(n / m) - n + m`, in nats.
        p_value: A cautious estimate of the chance of one so large anywhere in the log.
    """

    label: Label
    sequence: Label
    start: float
    end: float
    observed: int
    expected: float
    surprise: float
    p_value: float


@dataclass(frozen=True, repr=False)
class Surprises(Tabular, Sequence[Surprise]):
    """A sequence of `Surprise`, the largest first. Those of one label do not overlap."""

    stretches: tuple[Surprise, ...]
    dated: bool

    def __len__(self) -> int:
        return len(self.stretches)

    def __getitem__(self, index: Any) -> Any:
        return self.stretches[index]

    def table(self) -> Table:
        """A row for each stretch."""
        header = ["label", "sequence", "after", "for", "events", "expected", "nats", "p-value"]
        rows = []
        for found in self:
            length = found.end - found.start
            start = round(found.start, max(3 - math.floor(math.log10(length or 1e-15)), 0))
            when = moment(start, self.dated), lag(length, self.dated)
            figures = found.observed, found.expected, found.surprise, found.p_value
            rows.append([str(found.label), str(found.sequence), *when, *figures])
        if all(found.sequence == 0 for found in self):
            del header[1]
            for row in rows:
                del row[1]
        note = "The p-values allow for the search: one near 1 is what chance alone would give."
        return Table(header, rows, "The most surprising stretches", [note])


class _Marks(NamedTuple):
    """The ticks at which a label's stretches may begin and end, with running totals."""

    ticks: Int[np.ndarray, "mark"]
    parts: Int[np.ndarray, "mark"]  # places in `Events.stretches`
    observed: Int[np.ndarray, "mark"]
    expected: Float[np.ndarray, "mark"]

    def surprise(self, first: Any, last: Any) -> Float[np.ndarray, "*shape"]:
        """The log-likelihood ratio between marks, or 0 if they lie in different parts."""
        seen = self.observed[last] - self.observed[first]
        due = np.maximum(self.expected[last] - self.expected[first], 0)
        with np.errstate(divide="ignore"):
            ratio = seen * np.log(np.maximum(seen, 1) / np.where(seen, due, 1)) - seen + due
        return np.where(self.parts[first] == self.parts[last], ratio, 0)


def surprises(model: Model | Fit, events: Events, count: int = 10) -> Surprises:
    """Find the bursts, silences and unlikely single events that surprise a model most.

    Stretches of every length are searched, so there is no width to choose. Expectations follow the
    events that really occurred: a burst that its parents explain is no surprise. A silence that the
    reader took for an outage is searched too, unless it is longer than all the observed time.

    Args:
        model: A model or a fit.
        events: A new log.
        count: The most stretches to return.

    Example:
        >>> import jgem
        >>> model = jgem.tgem.model(jgem.tgem.structure({}, labels=["A"]), {"A": 1.0})
        >>> worst = surprises(model, jgem.from_lists({"A": [*range(50), *range(80, 100)]}))[0]
        >>> worst.start, worst.end, worst.observed
        (49.0, 80.0, 1)
    """
    count = as_count(count, "count", _MOST)
    best: list[tuple[float, int, int, int, int, int, float]] = []
    searched = 0
    with full_precision():
        model, events = on_host(model, events)
        events = _with_outages_observed(events)
        owners = events.stretches[2]
        by_label = (_marks(own, events) for own in compensators(model, events, "Searching"))
        for code, marks in enumerate(one_ahead(by_label)):
            searched += marks.ticks.size * _OVERLAPS
            bar = best[-1][0] if len(best) == count else 0.0
            for size, first, last in _strongest(marks, count, bar):
                seen, due = (total[last] - total[first] for total in marks[2:])
                place = owners[marks.parts[first]], marks.ticks[first], marks.ticks[last]
                best.append((size, code, *place, int(seen), float(due)))
            best = sorted(best, key=lambda found: -found[0])[:count]

    names, stretches = events.sequence_names, []
    for size, code, sequence, start, end, seen, due in best:
        times = times_of(events, sequence, np.array([start, end])).tolist()
        p_value = min(searched * math.exp(-size), 1.0)  # Chernoff's bound, for each stretch
        subject = model.labels[code], names[sequence]
        stretches.append(Surprise(*subject, times[0], times[1], seen, due, size, p_value))
    return Surprises(tuple(stretches), events.dated)


def _with_outages_observed(events: Events) -> Events:
    """An outage that nobody declared is news. A gap longer than the log comes from a stray date."""
    if events.gaps is None or not events.gaps_inferred:
        return events
    lo, hi = events.gaps.T
    kept = events.gaps[(hi - lo) * events.tick > events.duration]
    return dataclasses.replace(events, gaps=kept if kept.size else None)


def _marks(compensator: Compensator, events: Events) -> _Marks:
    """The borders of observed time, the events, and the last change of rate before each event."""
    ticks, step = compensator.ticks, events.grain
    # On a coarse clock, an event stands for a whole step.
    pieces = compensator.pieces(ticks - step + 1)
    changes, seen = compensator.path.starts[pieces], np.arange(ticks.size)
    due = compensator.at(ticks, pieces if step == 1 else None)
    pairs = (changes, ticks), (seen, seen + 1), (compensator.before[pieces], due)
    # A change counts if it follows the event before, and an event if it is the last of its ties.
    fresh = changes > np.append(0, ticks[:-1]), np.diff(ticks, append=-1) != 0
    kept = np.flatnonzero(np.stack(fresh, axis=1))
    inner = [np.stack(pair, axis=1).take(kept) for pair in pairs]

    starts, ends, _ = events.stretches
    borders = np.stack([starts, ends], axis=1).ravel().astype(np.int64)
    outer = borders, np.searchsorted(ticks, borders, side="right"), compensator.at(borders)
    cuts = np.append(0, np.searchsorted(inner[0], ends, side="right"))
    places = np.repeat(cuts, 2)[1:-1]
    marks, observed, expected = map(np.insert, inner, [places] * 3, outer)
    return _Marks(marks, np.repeat(np.arange(ends.size), np.diff(cuts) + 2), observed, expected)


def _strongest(marks: _Marks, count: int, bar: float) -> Iterator[tuple[float, int, int]]:
    """Up to `count` disjoint stretches that may pass `bar`: (surprise, first mark, last mark)."""
    firsts, lasts, sizes = _candidates(marks, bar)
    borders = [0, marks.ticks.size - 1]  # and the ends of the stretches taken
    for _ in range(count):
        if not sizes.size:
            return
        first, last = int(firsts[sizes.argmax()]), int(lasts[sizes.argmax()])
        low = max(first - (last - first), *(mark for mark in borders if mark <= first))
        high = min(last + (last - first), *(mark for mark in borders if mark >= last))
        for _ in range(2):  # move each end in turn to its best place nearby
            first = low + int(marks.surprise(np.arange(low, last), last).argmax())
            last = first + 1 + int(marks.surprise(first, np.arange(first + 1, high + 1)).argmax())
        yield float(marks.surprise(first, last)), first, last
        borders += [first, last]
        apart = (lasts <= first) | (firsts >= last)
        firsts, lasts, sizes = firsts[apart], lasts[apart], sizes[apart]


def _candidates(marks: _Marks, bar: float) -> tuple[np.ndarray, ...]:
    """Stretches of 1, 2, 4, ... marks that could pass `bar` once their ends have been moved."""
    found, total = [], marks.ticks.size
    for power in range(total.bit_length()):
        width = min(2**power, total - 1)
        stride = max(width // _OVERLAPS, 1)
        seen, due = (run[width::stride] - run[: total - width : stride] for run in marks[2:])
        # Pearson's statistic bounds the surprise, and spares most stretches a logarithm.
        firsts = np.flatnonzero(np.square(seen - due) > bar / 2 * due) * stride
        sizes = marks.surprise(firsts, firsts + width)
        kept = sizes > bar / 2
        found.append((firsts[kept], firsts[kept] + width, sizes[kept]))
    return tuple(map(np.concatenate, zip(*found, strict=True)))
