"""Which terms are worth a test, given those that a label has."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._windows.screen import Sample, contrast, delay_gains, horizon_gains
from jgem.loglinear._context import RAMP, Variable
from jgem.loglinear._sample import CaseControl
from jgem.loglinear._selection import Estimate
from jgem.loglinear._structure import NO_CLIP
from jgem.loglinear._terms import Factor, Product, Term, Window

_MOST_PARENTS = 32  # that one screen passes on
_FEW = 5  # expected events, below which a gain is far from chi-squared
_HARMONICS = 4
_CLEARLY = 3.0  # standard errors


class Screen:
    """How different each label's past looks from a sample's events and from its controls."""

    def __init__(self, sample: CaseControl, cases: Sample) -> None:
        """`cases` are the sample's events, which are looked at once for all rounds."""
        ticks, floors = (
            field[sample.cases :] for field in (sample.points.ticks, sample.points.floors)
        )
        self._ladder, self._cases = cases.ladder, cases
        self._controls = Sample(cases.index, cases.ladder, ticks, floors)
        self._gains = horizon_gains(self._cases, self._controls)

    def hints(
        self, allowed: Bool[np.ndarray, "label"], top: int, least: float, delayed: bool
    ) -> list[Window]:
        """The best window from lag 0, and if asked the best later one, of each likely parent."""
        rungs, delays = self._ladder.rungs.tolist(), self._ladder.delays.tolist()
        kinds = [(self._gains, [(0, rung) for rung in rungs])]
        if delayed and len(delays) > 1:
            spans = [(lo, hi) for hi, lo in pairwise(delays)]
            kinds.append((delay_gains(self._cases, self._controls.thinned()), spans))
        hints = []
        for gains, spans in kinds:
            gains = gains[: allowed.size] * allowed[:, None] * [[hi <= top for _, hi in spans]]
            best = gains.max(axis=1)
            parents = np.argsort(-best, kind="stable")[:_MOST_PARENTS].tolist()
            hints += [Window(p, *spans[np.argmax(gains[p])]) for p in parents if best[p] > least]
        return hints

    def residuals(self) -> Float[np.ndarray, "label rung"]:
        """The gain from each window from lag 0, or NaN if too few points see it on, or off."""
        on, points = self._cases.on + self._controls.on, len(self._cases) + len(self._controls)
        events = np.minimum(on, points - on) * (len(self._cases) / points)
        return np.where(events >= _FEW, self._gains, np.nan).astype(np.float32)


def related_windows(terms: Sequence[Term], hints: Sequence[Window]) -> Iterator[Window]:
    """More windows for the parents that a label has: between their known ends."""
    windows = [term for term in terms if isinstance(term, Window)]
    for parent in dict.fromkeys(window.parent for window in windows if not window.damped):
        own = [one for one in (*windows, *hints) if one.parent == parent and not one.damped]
        marks = sorted({0, *(lag for window in own for lag in (window.lo, window.hi))})
        yield from (Window(parent, lo, hi) for lo, hi in pairwise(marks))
        yield from (Window(parent, 0, hi) for hi in marks[2:])
        yield from (Window(parent, lo, hi) for lo, hi in zip(marks[1:], marks[3:], strict=False))


def halves_and_extensions(terms: Sequence[Term], step: int, top: int) -> Iterator[Window]:
    """For each parent, the later half of its last window, and as long again after it."""
    windows = [term for term in terms if isinstance(term, Window) and not term.damped]
    last = {window.parent: window for window in sorted(windows, key=lambda window: window.hi)}
    for parent, lo, hi, *_ in last.values():
        if (middle := (lo + hi) // (2 * step) * step) > lo:
            yield Window(parent, middle, hi)
        if 2 * hi <= top:
            yield Window(parent, hi, 2 * hi)


def burst_windows(parent: int, horizons: Sequence[int], terms: Sequence[Term]) -> Iterator[Window]:
    """Damped counts: at every other octave, and next to those in use."""
    used = {
        term.hi
        for term in terms
        if isinstance(term, Window) and term.damped and term.parent == parent
    }
    for place, hi in enumerate(horizons):
        if place % 2 == 0 or used.intersection(horizons[place - 1 : place + 2]):
            yield Window(parent, 0, hi, NO_CLIP, damped=True)


def trails_activity(sample: CaseControl, child: int, horizons: Sequence[int]) -> bool:
    """Whether other labels' events crowd before a label's own, and far less after them.

    A hidden cause that moves all labels raises their activity on both sides of an event alike.
    Activity that only comes first is what having many parents looks like, and a term for it would
    hide those edges. The sample's controls must be spread evenly over time.
    """
    points, cases = sample.points, slice(sample.cases)
    any_label = len(points.timeline.events.labels)

    def others(lo: int, hi: int) -> np.ndarray:
        return np.log1p(points.counts(any_label, lo, hi) - points.counts(child, lo, hi))

    def clearly_positive(values: np.ndarray) -> bool:
        return values.mean() > _CLEARLY * values.std() / np.sqrt(values.size)

    for horizon in horizons:
        before, after = others(0, horizon), others(-horizon - 1, -1)
        before, after = (side[cases] - side[sample.cases :].mean() for side in (before, after))
        if clearly_positive(before) and clearly_positive(before - 2 * after):
            return True
    return False


def order_gain(sample: CaseControl) -> float:
    """About what the last label and the time since it explain, less a nat a cell of their table."""
    situation = sample.points.situation
    last, octave = situation(Variable.LAST), situation(Variable.AGE) // 2
    cells = 2 * (last * (octave.max() + 1) + octave) + (sample.is_case == 0)
    table = np.bincount(cells, minlength=cells.max() // 2 * 2 + 2).reshape(-1, 2)
    return float(contrast(table, table.sum(axis=0)).sum() - np.count_nonzero(table.any(axis=1)))


def order_terms(terms: Sequence[Term], labels: Sequence[int], bins: int) -> Iterator[Product]:
    """Terms in the last two labels and their times. A product extends a factor already in use."""
    named = {
        variable: [Factor(variable, label, label + 1) for label in labels]
        for variable in (Variable.LAST, Variable.BEFORE)
    }
    for variable in (Variable.AGE, Variable.GAP):
        named[variable] = [Factor(variable, 0, end) for end in range(RAMP // 2, bins + 2, 2)]
    for factors in named.values():
        yield from map(Product, factors)
    in_use = dict.fromkeys(
        factor
        for term in terms
        if isinstance(term, Product)
        for factor in term
        if factor.variable in (Variable.LAST, Variable.AGE)
    )
    for factor in in_use:
        for variable, factors in named.items():
            if variable != factor.variable:
                yield from (Product(*sorted([factor, other])) for other in factors)


def timetable_terms(
    sample: CaseControl, estimate: Estimate, variables: Sequence[Variable], slots: int
) -> Iterator[Product]:
    """The best stretch of each of some variables, and the waves of the day."""
    residual, curvature = sample.residuals(estimate)
    situation = sample.points.situation
    for variable in variables:
        span = _best_span(situation(variable), residual, curvature)
        if variable == Variable.STAGE and span[1] > situation(variable).max():
            span = 0, span[0]  # its complement, so that later times keep the last stage's rate
        yield Product(Factor(variable, *span))
    if Variable.SLOT not in variables:
        return
    for periods in range(1, min(_HARMONICS, slots // 4) + 1):
        yield from (Product(Factor(Variable.WAVE, periods, quarters)) for quarters in (0, 1))
    # Working days and weekends often differ in the shape of the day, too.
    for term in estimate.terms:
        if isinstance(term, Product) and term.first.variable == Variable.WEEKDAY:
            inside = sample.values([Product(term.first)])[0]
            span = _best_span(situation(Variable.SLOT), residual * inside, curvature * inside)
            yield Product(Factor(Variable.SLOT, *span), term.first)


def _best_span(
    bins: Int[np.ndarray, "point"], residual: Float[np.ndarray, "point"], curvature: np.ndarray
) -> tuple[int, int]:
    """The bins `[a, b)` with the highest score test against the rest."""
    scores, variances = (
        np.append(0, np.cumsum(np.bincount(bins, values))) for values in (residual, curvature)
    )
    score, variance = scores - scores[:, None], variances - variances[:, None]
    gains = score**2 / (np.maximum(variance * (1 - variance / (variances[-1] + 1)), 0) + 1)
    a, b = np.unravel_index(np.argmax(np.triu(gains)), gains.shape)
    return int(a), int(b)
