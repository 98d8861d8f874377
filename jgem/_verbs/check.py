"""Whether a model describes some events, by time rescaling."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jgem._display import Table, Tabular, counted, number
from jgem._events.events import Events, Label
from jgem._host import full_precision
from jgem._model import Fit, Model
from jgem._verbs.compensator import Compensator, compensators
from jgem._verbs.inputs import on_host

_LEVEL = 0.05  # of the printed verdict
_EXACT_UP_TO = 100  # residuals; Stephens' approximation is then good to a few percent of p
_MOST_WAITS = 2**14  # more would cost as much as the rest of the check
_MOST_TIED = 0.01  # of events; with more, the clock hides which came last
_LEAST_EXPECTED = 10  # events in a cell of a chi-squared test


class _Waits(NamedTuple):
    """Intervals `(starts, ends]` from one event to the next, with the label that began each."""

    starts: Int[np.ndarray, "wait"]
    ends: Int[np.ndarray, "wait"]
    codes: Int[np.ndarray, "wait"]

    @staticmethod
    def of(events: Events) -> "_Waits":
        first = np.arange(0, len(events) - 1, len(events) // _MOST_WAITS + 1)
        starts, ends = events.ticks[first], events.ticks[first + 1]
        if np.count_nonzero(starts == ends) > _MOST_TIED * first.size:
            return _Waits(starts[:0], ends[:0], first[:0])
        ends = np.minimum(ends, events.ends[np.searchsorted(events.ends, starts)])
        return _Waits(starts, ends, events.codes[first])


@dataclass(frozen=True, repr=False, eq=False)
class GoodnessOfFit(Tabular):
    """For each label, the evidence that its events do not follow the model.

    Attributes:
        labels: The model's labels.
        p_values: Small where the model fails, and about uniform if it is true.
        counts: The scored events.
        expected: The events that the model expected.
        uniforms: Each label's residuals, which are sorted uniform draws if the model is true.
        distances: Their Kolmogorov-Smirnov distance from the uniform distribution.
    """

    labels: tuple[Label, ...]
    p_values: Float[np.ndarray, "label"]
    counts: Int[np.ndarray, "label"]
    expected: Float[np.ndarray, "label"]
    uniforms: tuple[Float[np.ndarray, "residual"], ...]
    distances: Float[np.ndarray, "label"]

    @property
    def p_value(self) -> float:
        """One p-value for the whole model, corrected for the number of labels."""
        return _least_of(self.p_values.min(), len(self.labels))

    def table(self) -> Table:
        """A row for each label, the worst first."""
        columns = self.counts, self.expected, self.distances, self.p_values
        rows = [
            (str(self.labels[at]), *(column[at] for column in columns))
            for at in np.argsort(self.p_values, kind="stable")
        ]
        verdict = "rejected" if self.p_value < _LEVEL else "not rejected"
        title = (
            f"The model is {verdict} at the {_LEVEL:.0%} level: "
            f"p = {number(self.p_value, 2)} over {counted(len(rows), 'label')}"
        )
        return Table(("label", "events", "expected", "distance", "p-value"), rows, title)


def goodness_of_fit(model: Model | Fit, events: Events, *, seed: int = 0) -> GoodnessOfFit:
    """Test each label's events against the model.

    Measured in expected events, with the sequences joined, a label's events form a Poisson process
    of rate 1 if the model is true. Three things are tested: their number; the gaps between them,
    by Kolmogorov-Smirnov after Durbin's transformation (Biometrika 48, 1961); and how many follow
    each label directly, which shows a missing edge. On the events that the model was fitted to, the
    test errs towards accepting it.

    Args:
        model: A model or a fit.
        events: Preferably held-out events.
        seed: For placing each event at random within its step of the recording clock.

    Example:
        >>> import jgem
        >>> model = jgem.tgem.model(jgem.tgem.structure({}, labels=["A"]), {"A": 1.0})
        >>> goodness_of_fit(model, jgem.from_lists({"A": range(200)})).p_value < 0.001
        True
    """
    random = np.random.default_rng(seed)
    with full_precision():
        model, events = on_host(model, events)
        waits = _Waits.of(events)
        results = [
            _test(compensator, events, waits, random)
            for compensator in compensators(model, events, "Checking")
        ]
    p_values, counts, expected, uniforms, distances = zip(*results, strict=True)
    return GoodnessOfFit(
        model.labels,
        np.array(p_values),
        np.array(counts),
        np.array(expected),
        uniforms,
        np.array(distances),
    )


def _test(
    compensator: Compensator, events: Events, waits: _Waits, random: np.random.Generator
) -> tuple[float, int, float, np.ndarray, float]:
    ticks, expected = compensator.ticks, float(compensator.before[-1])
    # An event lies anywhere in its step of the clock. That also parts ties.
    starts = events.starts[np.searchsorted(events.ends, ticks)]
    low = compensator.at(np.maximum(ticks - events.grain, starts))
    high = compensator.at(ticks)
    rescaled = np.sort(low + (high - low) * random.random(ticks.size))
    gaps = np.diff(rescaled, prepend=0, append=expected)
    if ticks.size and ticks[-1] >= compensator.path.ends[-1]:
        gaps = gaps[:-1]  # observation stopped at this event, so no gap follows it
    uniforms = _durbin(gaps)

    tests, distance = [_p_of_count(ticks.size, expected), *_p_of_order(compensator, waits)], 0.0
    if uniforms.size:
        excess = uniforms - np.arange(uniforms.size) / uniforms.size
        distance = max(excess.max(), 1 / uniforms.size - excess.min())
        tests.append(_p_of_distance(distance, uniforms.size))
    p_value = _least_of(min(tests), len(tests))
    if not compensator.path.rates.all() and (high == low).any():
        p_value = 0.0  # an event that the model rules out
    return p_value, ticks.size, expected, uniforms, distance


def _durbin(gaps: Float[np.ndarray, "gap"]) -> Float[np.ndarray, "gap-1"]:
    """Turn exponential gaps of any mean into sorted uniforms, in which odd gaps stand out."""
    spent = np.cumsum(np.diff(np.sort(gaps), prepend=0) * np.arange(gaps.size, 0, -1))
    return spent[:-1] / (spent[-1] or 1)


def _p_of_count(count: int, expected: float) -> float:
    """The two-sided mid-p value of a Poisson count."""
    from scipy.special import pdtr, pdtrc

    below = pdtr(count, expected) + (pdtr(count - 1, expected) if count else 0)
    above = pdtrc(count, expected) + (pdtrc(count - 1, expected) if count else 1)
    return float(min(below, above))


def _p_of_order(compensator: Compensator, waits: _Waits) -> list[float]:
    """Pearson's test of the events that end the waits after each label, if enough are expected."""
    from scipy.special import chdtrc

    before, through = (np.searchsorted(compensator.ticks, at, "right") for at in waits[:2])
    seen = np.bincount(waits.codes, through - before)
    expected = np.bincount(waits.codes, compensator.at(waits.ends) - compensator.at(waits.starts))
    seen, expected = (cells[expected >= _LEAST_EXPECTED] for cells in (seen, expected))
    if seen.size < 2 or not seen.any():
        return []
    expected *= seen.sum() / expected.sum()  # the total has its own test
    return [float(chdtrc(seen.size - 1, ((seen - expected) ** 2 / expected).sum()))]


def _p_of_distance(distance: float, size: int) -> float:
    if size <= _EXACT_UP_TO:
        from scipy.stats import kstwo

        return float(kstwo.sf(distance, size))
    from scipy.special import kolmogorov

    return float(kolmogorov(distance * (size**0.5 + 0.12 + 0.11 / size**0.5)))


def _least_of(p_value: float, tests: int) -> float:
    """The chance that the least of some independent p-values is as small as this."""
    return 1.0 if p_value >= 1 else float(abs(np.expm1(tests * np.log1p(-p_value))))
