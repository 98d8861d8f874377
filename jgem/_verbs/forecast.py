"""What is likely to happen next, from many simulated futures."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Int, Real

from jgem._display import Table, Tabular, counted, lag, moment
from jgem._errors import InputError
from jgem._events.events import Events, Label
from jgem._events.split import end_times
from jgem._events.times import as_duration
from jgem._host import full_precision
from jgem._model import CONFIDENCE, Fit, Model
from jgem._pytree import Array
from jgem._verbs.draws import MAX_DRAWS, draw_many, to_continue
from jgem._verbs.inputs import as_count, as_key, on_host


@dataclass(frozen=True, repr=False, eq=False)
class Forecast(Tabular):
    """Simulated futures on `(start, start + duration]`, and what they have in common.

    Attributes:
        labels: The model's labels.
        counts: Each future's number of events of each label.
        waits: The time from `start` to each future's first event; infinite if it has none.
        firsts: That event's index into `labels`; `len(labels)` if there is none.
        start: The end of the history, in the user's unit.
        duration: The horizon.
        level: The least probability that an interval holds the true count.
        dated: Whether `start` is a date, in seconds from the Unix epoch.
    """

    labels: tuple[Label, ...]
    counts: Int[np.ndarray, "draw label"]
    waits: Float[np.ndarray, "draw"]
    firsts: Int[np.ndarray, "draw"]
    start: float
    duration: float
    level: float
    dated: bool

    @property
    def expected(self) -> Float[np.ndarray, "label"]:
        """Each label's mean count."""
        return self.counts.mean(axis=0)

    @property
    def lower(self) -> Int[np.ndarray, "label"]:
        """The lower end of each count's interval, which includes both its ends."""
        return interval(self.counts, self.level)[0]

    @property
    def upper(self) -> Int[np.ndarray, "label"]:
        """The upper end of each count's interval."""
        return interval(self.counts, self.level)[1]

    @property
    def chance(self) -> Float[np.ndarray, "label"]:
        """The probability that each label occurs at all."""
        return (self.counts > 0).mean(axis=0)

    @property
    def first(self) -> Float[np.ndarray, "label"]:
        """The probability that each label is the next event. The rest is that of no event."""
        return np.bincount(self.firsts, minlength=len(self.labels) + 1)[:-1] / self.firsts.size

    @property
    def next_label(self) -> Label | None:
        """The label most likely to come next, or None if no future has an event."""
        return self.labels[self.first.argmax()] if self.first.any() else None

    @property
    def next_time(self) -> float:
        """The median time of the next event; infinite if that lies beyond the horizon."""
        return self.start + float(np.quantile(self.waits, 0.5, method="lower"))

    def table(self) -> Table:
        """A row for each label, the busiest first."""
        columns = self.expected, self.lower, self.upper, self.chance, self.first
        rows = [
            (str(self.labels[at]), *(column[at] for column in columns))
            for at in np.argsort(-columns[0], kind="stable")
        ]
        wait = self.next_time - self.start
        notes = [
            f"{100 * self.level:.4g}% intervals from {counted(self.waits.size, 'simulation')}.",
            f"The median wait for the next event is {lag(wait, self.dated)}."
            if np.isfinite(wait)
            else "More likely than not, nothing happens in this time.",
        ]
        title = f"The next {lag(self.duration, self.dated)} after {moment(self.start, self.dated)}"
        header = "label", "expected", "from", "to", "chance of any", "chance of being next"
        return Table(header, rows, title, notes)


def forecast(
    key: Array | int,
    model: Model | Fit,
    events: Events,
    duration: Any,
    *,
    draws: int = 1000,
    level: float = CONFIDENCE,
    sequence: Label | None = None,
) -> Forecast:
    """Forecast the time that follows the end of `events`.

    The intervals allow for the randomness of the process, and take the model as true.

    Args:
        key: A JAX random key, or an integer seed.
        model: A model or a fit.
        events: The history.
        duration: The horizon, in the user's unit or as a timedelta.
        draws: The number of futures to simulate.
        level: The intervals' probability.
        sequence: The name of the sequence to continue, if there are several. Linked sequences
            continue together, and without a name their events are counted together.

    Example:
        >>> import jgem
        >>> model = jgem.tgem.model(jgem.tgem.structure({"B": {"A": [1]}}), {"A": 0, "B": [0, 50]})
        >>> forecast(0, model, jgem.from_lists({"A": [3]}, start=0, end=3), 5).next_label
        'B'
    """
    duration, draws = as_duration(duration), as_count(draws, "draws", MAX_DRAWS)
    check_level(level, draws)
    with full_precision():
        model, events = on_host(model, events)
        history, chosen = to_continue(model, events, sequence)
        futures = draw_many(as_key(key), model, duration, history, draws, _summarise, chosen)
    counts, waits, firsts = map(np.array, zip(*futures, strict=True))
    start = float(end_times(history).max())
    return Forecast(model.labels, counts, waits, firsts, start, duration, level, events.dated)


def _summarise(batch: Events, rows: np.ndarray) -> list[tuple[np.ndarray, float, int]]:
    """Some futures' counts, wait and first label."""
    spare, first = len(batch.labels), batch.codes[:, 0]
    waits = np.where(first < spare, (batch.ticks[:, 0] - batch.starts[:, 0]) * batch.tick, np.inf)
    real = (
        batch.codes[row, : np.searchsorted(batch.ticks[row], batch.ends[row, 0] + 1)]
        for row in rows
    )
    counts = (np.bincount(codes, minlength=spare) for codes in real)
    return list(zip(counts, waits[rows], first[rows], strict=True))


def check_level(level: float, draws: int) -> None:
    """Refuse a level that is no probability, or that so few draws cannot give an interval."""
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, not {level!r}")
    if (draws + 1) * (1 - level) < 2 - 1e-9:
        raise InputError(f"level={level} needs at least {int(np.ceil(2 / (1 - level)))} draws")


def interval(values: Real[np.ndarray, "draw *shape"], level: float) -> Real[np.ndarray, "2 *shape"]:
    """The ends between which one more draw falls, with at least this probability."""
    # It falls below the k-th smallest of n with probability at most k / (n + 1).
    outside = max(int((len(values) + 1) * (1 - level) / 2 + 1e-9), 1)
    return np.sort(values, axis=0)[[outside - 1, -outside]]
