"""How likely a model finds some events, and the rates that it gives them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jgem._display import Table, Tabular, counted
from jgem._events.events import Events, Label
from jgem._host import full_precision, is_traced, on_all_cores, traceable
from jgem._model import Fit, Model, as_model
from jgem._pytree import Array
from jgem._verbs.inputs import matched, on_host
from jgem._verbs.moments import locate, reaching, recent
from jgem._verbs.traced_rates import traced_rates
from jgem.loglinear._statistics import Statistics

# `intensity` works in parts, each on its own stretch of the log, which then fits in a cache.
_RATES_A_PART = 2**20
_EVENTS_A_PART = 250_000


@dataclass(frozen=True, repr=False, eq=False)
class Score(Tabular):
    """A model's log-likelihood of some events, in nats, by label. `float(score)` is the total.

    Attributes:
        labels: The model's labels.
        log_likelihoods: Each label's log-likelihood.
        counts: Each label's scored events, which leaves out history.
        baselines: Each label's log-likelihood at the constant rate that suits these events best.
    """

    labels: tuple[Label, ...]
    log_likelihoods: Float[np.ndarray, "label"]
    counts: Int[np.ndarray, "label"]
    baselines: Float[np.ndarray, "label"]

    @property
    def total(self) -> float:
        """The log-likelihood of all labels."""
        return float(self.log_likelihoods.sum())

    @property
    def per_label(self) -> dict[Label, float]:
        """Each label's log-likelihood, by name."""
        return dict(zip(self.labels, self.log_likelihoods.tolist(), strict=True))

    @property
    def per_event(self) -> float:
        """The total over the number of events, or NaN if there are none."""
        return _share(self.total, self.counts.sum())

    @property
    def gain(self) -> float:
        """The nats an event by which the model beats constant rates. It is free of the unit."""
        return _share(self.total - self.baselines.sum(), self.counts.sum())

    def __float__(self) -> float:
        return self.total

    def table(self) -> Table:
        """A row for each label."""
        columns = self.labels, self.counts, self.log_likelihoods, self.baselines
        rows = [
            (str(label), n, value, *((value / n, (value - baseline) / n) if n else (None, None)))
            for label, n, value, baseline in zip(*columns, strict=True)
        ]
        count = int(self.counts.sum())
        title = f"Log-likelihood {self.total:,.1f} nats on {counted(count, 'event')}"
        if count:
            title += f": {self.per_event:.4g} an event, {self.gain:+.4g} against constant rates"
        return Table(("label", "events", "log-likelihood", "per event", "gain"), rows, title)


def _share(nats: float, count: int) -> float:
    return float(nats / count) if count else math.nan


@traceable
def log_likelihood(model: Model | Fit, events: Events | Statistics) -> Float[Array, ""]:
    """The log-likelihood in nats: the sum of log rates at events, less the integral of all rates.

    It works under `jit` and `vmap`, and is differentiable in the model's parameters. An
    autoregression takes counts `[time, node]` as well as events, and a log-linear model the
    result of `loglinear.statistics`, which spares the pass over the log.

    Example:
        >>> import jgem
        >>> model = jgem.tgem.model(jgem.tgem.structure({}, labels=["A"]), {"A": 1.0})
        >>> float(log_likelihood(model, jgem.from_lists({"A": [1, 2, 4]}, start=0, end=5)))
        -5.0
    """
    if isinstance(events, Statistics):
        return events.log_likelihoods(model).sum()
    model = as_model(model)
    if not isinstance(events, Events):
        from jgem import par

        if isinstance(model, par.Model):
            return par.log_likelihood(model, events)
    return model.log_likelihoods(matched(model, events)).sum()


def score(model: Model | Fit, events: Events) -> Score:
    """Score events, such as the held-out part from `split`, in all, by label and per event."""
    with full_precision():
        model, events = on_host(model, events)
        values = np.asarray(model.log_likelihoods(events), np.float64)
    counts = np.bincount(events.codes[events.scored], minlength=len(model.labels))
    baselines = counts * (np.log(np.maximum(counts, 1) / (float(events.duration) or 1)) - 1)
    return Score(model.labels, values, counts, baselines)


def intensity(
    model: Model | Fit, events: Events, at: Any, sequence: Any = None
) -> Float[Array, "time label"]:
    """Each label's rate at the given times, from the events strictly before each.

    It works under `jit`, `vmap` and `grad`, in the model, the events and the times. A rate is then
    NaN if its time is not finite, or too far off for the events' ticks to count to. Rates are step
    functions, so their slope in the times is zero.

    Args:
        model: A model or a fit. The columns follow its labels.
        events: The past. After their end, the rates are those if nothing more happened.
        at: Times in any order: numbers, or dates if the events have dates.
        sequence: If there are several, the name of one, or a name for each time.

    Example:
        >>> import jgem
        >>> model = jgem.tgem.model(jgem.tgem.structure({"B": {"A": [1]}}), {"A": 1, "B": [0.1, 1]})
        >>> events = jgem.from_lists({"A": [10]}, start=0, end=20)
        >>> intensity(model, events, [10, 10.5, 11, 11.5])[:, 1]
        array([0.1, 1. , 1. , 0.1])
    """
    if is_traced(model, events, at, sequence):
        model = as_model(model)
        return traced_rates(model, matched(model, events), at, sequence)
    with full_precision():
        model, events = on_host(model, events)
        positions, elapsed = locate(events, at, sequence)
        events, elapsed = reaching(events, elapsed)
    ticks = events.starts[positions].astype(np.int64) + elapsed
    rates = np.empty((ticks.size, len(model.labels)))

    def fill(part: np.ndarray) -> None:
        with_effect = recent(events, positions[part], ticks[part], model.memory)
        rates[part] = model.rates_at(with_effect, positions[part], elapsed[part])

    list(on_all_cores(fill, _parts(model, events, ticks)))
    return rates


def _parts(model: Model, events: Events, ticks: Int[np.ndarray, "time"]) -> list[np.ndarray]:
    """Group the indices of some ticks by their stretch of the log."""
    # A part reads its history too, so it must not be much shorter than that.
    remembered = len(events) * min(model.memory / (events.ends[-1] * events.tick), 1)
    reach = max(_EVENTS_A_PART, int(4 * remembered))
    most = max(_RATES_A_PART, int(remembered)) // len(model.labels)
    order = np.argsort(ticks, kind="stable")
    stretches = np.split(order, np.searchsorted(ticks[order], events.ticks[reach::reach]))
    return [
        part
        for stretch in stretches
        if stretch.size
        for part in np.array_split(stretch, -(-stretch.size // most))
    ]
