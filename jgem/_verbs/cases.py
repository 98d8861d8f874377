"""How each of many open cases will go on: its next activity, whether it ends, and when."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jgem._context import tables
from jgem._display import Table, Tabular, counted, lag, percent
from jgem._errors import InputError
from jgem._events.events import Events, Label
from jgem._events.times import as_duration
from jgem._host import full_precision
from jgem._model import CONFIDENCE, Fit, Model
from jgem._pytree import Array
from jgem._rates.model import WindowModel
from jgem._rates.simulation import Outset
from jgem._verbs.draws import MAX_DRAWS
from jgem._verbs.forecast import check_level, interval
from jgem._verbs.futures import continue_cases
from jgem._verbs.inputs import as_count, as_key, on_host

_MOST_FUTURES = 10 * MAX_DRAWS  # of all cases together
_END = "(end)"


@dataclass(frozen=True, repr=False, eq=False)
class CaseForecast(Tabular):
    """Simulated futures of each case, from the end of its observed time.

    Attributes:
        labels: The model's labels.
        sequences: The cases' names.
        ending: The chance that each case has had its last event.
        first: The chance that each label is its next event. With `ending` they add up to 1, less
            the chance of no event within `duration`.
        unfinished: The chance that it has not ended by the horizon.
        runaway: The part of that in which it was stopped for having twice as many more events as
            any case of training had.
        waits: The time to each future's next event; infinite if it has none.
        remainders: The time to each future's last event: 0 if the case had ended, and `duration`
            if it is still open then.
        duration: The horizon.
        level: The least probability that an interval holds the true remaining time.
        dated: Whether times are in seconds.
    """

    labels: tuple[Label, ...]
    sequences: tuple[Label, ...]
    ending: Float[np.ndarray, "case"]
    first: Float[np.ndarray, "case label"]
    unfinished: Float[np.ndarray, "case"]
    runaway: Float[np.ndarray, "case"]
    waits: Float[np.ndarray, "draw case"]
    remainders: Float[np.ndarray, "draw case"]
    duration: float
    level: float
    dated: bool

    @property
    def next_labels(self) -> list[Label | None]:
        """Each case's likeliest next activity, or None if it is likelier that there is none."""
        choices = None, *self.labels
        chances = np.column_stack([1 - self.first.sum(axis=1), self.first])
        return [choices[at] for at in chances.argmax(axis=1)]

    @property
    def wait(self) -> Float[np.ndarray, "case"]:
        """The median time to the next event; infinite if, more likely than not, there is none."""
        return np.quantile(self.waits, 0.5, axis=0, method="lower")

    @property
    def remaining(self) -> Float[np.ndarray, "case"]:
        """The median time to the last event, which has the least mean absolute error."""
        return np.median(self.remainders, axis=0)

    @property
    def lower(self) -> Float[np.ndarray, "case"]:
        """The lower end of the interval for the remaining time."""
        return interval(self.remainders, self.level)[0]

    @property
    def upper(self) -> Float[np.ndarray, "case"]:
        """Its upper end."""
        return interval(self.remainders, self.level)[1]

    def table(self) -> Table:
        """A row for each case, the one with the most time to go first."""
        remaining, labels = self.remaining, self.next_labels
        times = remaining, *interval(self.remainders, self.level)
        chances = np.maximum(self.first.max(axis=1), 1 - self.first.sum(axis=1))
        rows = [
            (
                str(self.sequences[at]),
                _END if labels[at] is None else str(labels[at]),
                round(chances[at], 2),
                round(self.ending[at], 2),
                *(lag(time[at], True) if self.dated else time[at] for time in times),
            )
            for at in np.argsort(-remaining, kind="stable")
        ]
        draws = counted(len(self.waits), "simulation")
        notes = [f"Medians and {100 * self.level:.4g}% intervals, from {draws} a case."]
        if unfinished := self.unfinished.mean():
            horizon = lag(self.duration, self.dated)
            notes.append(f"{percent(unfinished)} do not end within {horizon}, and count as that.")
        if runaway := self.runaway.mean():
            notes.append(f"{percent(runaway)} ran away, with far more events than any real case.")
        header = "case", "next", "its chance", "chance it has ended", "time left", "from", "to"
        return Table(header, rows, f"How {counted(len(rows), 'case')} will go on", notes)


def with_cases(model: Model | Fit, events: Events) -> Model:
    """The model, with how cases open and end in a log of finished ones.

    Raises:
        InputError: Unless there are at least 20 sequences, nine in ten of them end with an event,
            and their last two labels tell whether they end.
    """
    with full_precision():
        given, (_, events) = _as_window_model(model), on_host(model, events)
        context = tables.with_cases(given.context, events)
    if context is given.context:
        raise InputError(
            "these sequences are not finished cases: there must be at least 20, read without end=, "
            "and their last two labels must tell whether they end"
        )
    structure = dataclasses.replace(given.structure, context=context)
    return dataclasses.replace(given, structure=structure)


def forecast_cases(
    key: Array | int,
    model: Model | Fit,
    events: Events,
    duration: Any = None,
    *,
    draws: int = 200,
    level: float = CONFIDENCE,
    still_open: bool = False,
) -> CaseForecast:
    """Forecast every case of a log: its next activity, its chance of ending, its remaining time.

    Each case goes on from the end of its observed time, which is its latest event unless the log
    was read with an `end=`. A silence since then counts as evidence.

    Args:
        key: A JAX random key, or an integer seed.
        model: A model that knows how cases end, or a fit of one.
        events: The cases so far.
        duration: The horizon. By default it is as long as the longest case of training.
        draws: The number of futures to simulate for each case.
        level: The intervals' probability.
        still_open: Whether it is known that none of the cases has ended.
    """
    draws = as_count(draws, "draws", MAX_DRAWS)
    check_level(level, draws)
    with full_precision():
        settled, events = on_host(model, events)
        known, count = _as_window_model(settled), events.ends.size
        if known.context is None or known.context.cases is None:
            raise InputError(
                "the model does not know how cases end: jgem.with_cases(model, events) finds "
                "that in a log of finished cases"
            )
        if known.structure.sources is not None:
            raise InputError(
                "a model that reads a topology, marks or durations cannot forecast many cases at "
                "once: use jgem.forecast, or learn without them"
            )
        if count * draws > _MOST_FUTURES:
            raise InputError(
                f"{count:,} cases with draws={draws} need over {_MOST_FUTURES:,} simulations: "
                "lower draws=, or forecast fewer cases at a time"
            )
        horizon = as_duration(float(known.context.cases.longest) if duration is None else duration)
        ending = np.zeros(count) if still_open else Outset.after(known, events).over
        # Stratified sampling: only a case's open futures are simulated, and at least one is.
        shares = np.rint(draws * (1 - ending))
        sizes = np.maximum(shares, 1).astype(int)
        cases, places = np.nonzero(np.arange(draws) < sizes[:, None])
        random = np.random.default_rng(np.asarray(jax.random.bits(as_key(key), (4,), np.uint32)))
        bare = dataclasses.replace(events.plain(), covariates=events.covariates)
        futures = continue_cases(random, known, bare, cases, horizon)

    labels, tick, weights = len(known.labels), float(events.tick), ((1 - ending) / sizes)[cases]
    waits, remainders = np.full((draws, count), np.inf), np.zeros((draws, count))
    waits[places, cases] = np.where(futures.firsts < labels, futures.waits * tick, np.inf)
    remainders[places, cases] = np.where(futures.ended, futures.lasts * tick, horizon)
    waits[0, shares == 0], remainders[0, shares == 0] = np.inf, 0  # too unlikely for a whole draw
    first = np.zeros((count, labels + 1))
    np.add.at(first, (cases, futures.firsts), weights)
    unfinished, runaway = (
        np.bincount(cases, weights * marked) for marked in (~futures.ended, futures.ran_away)
    )
    found = ending, first[:, :-1], unfinished, runaway, waits, remainders
    return CaseForecast(known.labels, events.sequence_names, *found, horizon, level, events.dated)


def _as_window_model(model: Model | Fit) -> Any:
    model = model.model if isinstance(model, Fit) else model
    if not isinstance(model, WindowModel):
        raise InputError("only a loglinear or a tgem model can have cases that end")
    return model
