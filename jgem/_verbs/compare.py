"""Which model predicts a log best."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from jgem import loglinear, par, tgem
from jgem._display import Table, Tabular, counted
from jgem._errors import FitError, InputError
from jgem._events.events import Events
from jgem._events.split import split
from jgem._model import Fit, ranked_links
from jgem._verbs.inputs import as_events
from jgem._verbs.score import Score, score

_CONSTANT = "constant"


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Tabular):
    """Models fitted to one part of a log and scored on the rest, by name. It prints as a table.

    Attributes:
        fits: The fits to the training part.
        scores: Their scores on the held-out part, best first.
        seconds: The time that each fit took.
        refusals: Why a model could not be fitted to this log, if one could not.
    """

    fits: dict[str, Fit]
    scores: dict[str, Score]
    seconds: dict[str, float]
    refusals: dict[str, str]

    @property
    def best(self) -> str:
        """The name of the model with the highest held-out log-likelihood."""
        return next(iter(self.scores))

    def table(self) -> Table:
        """A row for each model, best first."""
        constant = self.scores[_CONSTANT]
        rows = [
            (
                name,
                held_out.per_event,
                held_out.per_event - constant.per_event,
                len(self.fits[name].model.edges()),
                len(ranked_links(self.fits[name].model)),
                self.seconds[name],
            )
            for name, held_out in self.scores.items()
        ]
        title = f"Log-likelihood of {counted(int(constant.counts.sum()), 'held-out event')}"
        notes = [f"{name} was not fitted: {reason}" for name, reason in self.refusals.items()]
        header = "model", "nats an event", "gain", "edges", "links", "seconds"
        return Table(header, rows, title, notes)


def compare(
    events: Events,
    fraction: float = 0.8,
    *,
    by: Literal["time", "sequence"] = "time",
    progress: bool = True,
) -> Comparison:
    """Learn the three models and constant rates, and score all on the same held-out events.

    Every score is a continuous-time log-likelihood, so the binned model's can be set beside the
    others'. The gain over constant rates is free of the unit of time.

    Args:
        events: The log.
        fraction: The share to train on.
        by: Whether to hold out the end of each sequence, or whole sequences. See `split`.
        progress: Whether to show progress bars if the work is long.

    Example:
        >>> import jgem
        >>> graph = jgem.tgem.structure({"B": {"A": [1]}})
        >>> truth = jgem.tgem.model(graph, {"A": 0.2, "B": [0.1, 2]})
        >>> list(compare(jgem.simulate(0, truth, 3000)).scores)[-1]
        'constant'
    """
    train, test = split(as_events(events), fraction, by=by)
    if not (train.scored.any() and test.scored.any()):
        raise InputError("one side of the split has no events: try another fraction or by=")
    learners: dict[str, Callable[[], Fit]] = {
        _CONSTANT: lambda: tgem.fit(tgem.structure({}, train.labels), train.plain()),
        "tgem": lambda: tgem.learn(train, progress=progress),
        "loglinear": lambda: loglinear.learn(train, progress=progress),
        "par": lambda: par.learn(train, progress=progress),
    }
    fits, scores, seconds, refusals = {}, {}, {}, {}
    for name, learn in learners.items():
        began = time.perf_counter()
        try:
            fit = learn()
            elapsed = time.perf_counter() - began
            scores[name] = score(fit, test)
        except (InputError, FitError) as refusal:  # such as a log with too many bins
            refusals[name] = str(refusal)
        else:
            fits[name], seconds[name] = fit, elapsed
    ranked = sorted(scores, key=lambda name: -np.nan_to_num(scores[name].total, nan=-np.inf))
    return Comparison(fits, {name: scores[name] for name in ranked}, seconds, refusals)
