"""Gather the labels' searches into one fit."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from jaxtyping import Float

from jgem._host import on_all_cores, pad
from jgem._progress import track
from jgem._status import Status
from jgem._windows.windows import UNUSED, Windows
from jgem.loglinear._context import Bins, Context
from jgem.loglinear._exact import Levels
from jgem.loglinear._fit import Fit
from jgem.loglinear._model import Model
from jgem.loglinear._search import Search
from jgem.loglinear._selection import Estimate
from jgem.loglinear._sequences import longest_silences
from jgem.loglinear._structure import Structure
from jgem.loglinear._survey import Survey
from jgem.loglinear._terms import Product, Term, Window, factors_of

_HEADROOM = math.log(2)  # between the highest log rate in training and the ceiling


class Outcome(NamedTuple):
    """One label's result, without its states. Windows come first, in order. Rates are per tick."""

    estimate: Estimate
    evidence: Float[np.ndarray, "term"]
    ceiling: float
    levels: Levels | None
    score: float
    events: int
    status: Status


Results: TypeAlias = dict[int, tuple[Search, Outcome]]  # by label


def for_each(
    searches: list[Search], work: Callable[[Search], Outcome], title: str, progress: bool
) -> Results:
    """Work on some labels, on all cores."""
    outcomes = track(on_all_cores(work, searches), len(searches), title, progress)
    return {pair[0].child: pair for pair in zip(searches, outcomes, strict=True)}


class Confirmed(Protocol):
    """A label's final fit, as `Exact` describes it."""

    estimate: Estimate
    levels: Levels | None
    log_rates: Float[np.ndarray, "state"]
    score: float

    @property
    def status(self) -> Status: ...

    def values(self, term: Term) -> Float[np.ndarray, "state"]: ...

    def evidence(self, places: list[int]) -> float: ...


def summarise(search: Search, exact: Confirmed) -> Outcome:
    """Measure the evidence for a label's edges, while its states are at hand."""
    terms, bias, weights, covariance, value = exact.estimate
    evidence = np.zeros(len(terms))
    for family, places in exact.estimate.families().items():
        if family in range(search.parents.size):
            evidence[places] = exact.evidence(places)
    # New data may hold larger counts than any seen, about which the fit knows nothing.
    terms = tuple(
        term._replace(clip=max(round(2 ** float(exact.values(term).max()) - 1), 1))
        if isinstance(term, Window)
        else term
        for term in terms
    )
    order = sorted(range(len(terms)), key=lambda at: (isinstance(terms[at], Product), terms[at]))
    ordered = (
        tuple(terms[at] for at in order),
        bias,
        weights[order],
        covariance[np.ix_(order, order)] * search.dispersion,
    )
    return Outcome(
        estimate=Estimate(*ordered, value),
        evidence=evidence[order],
        ceiling=exact.log_rates.max(),
        levels=exact.levels,
        score=exact.score,
        events=search.events,
        status=max(search.status, exact.status),
    )


def assemble(survey: Survey, bins: Bins | None, outcomes: list[Outcome]) -> Fit:
    """The model of all labels, in the user's unit."""
    events = survey.timeline.events
    per_unit, labels = -math.log(events.tick), len(outcomes)
    estimates = [outcome.estimate for outcome in outcomes]
    sizes = [sum(isinstance(term, Window) for term in estimate.terms) for estimate in estimates]
    slots = max(sizes)
    products = max(
        len(estimate.terms) - size for estimate, size in zip(estimates, sizes, strict=True)
    )

    table = np.tile(np.array(Window(UNUSED, 0, 0), np.int64), (labels, slots, 1))
    weights, evidence = np.zeros((2, labels, slots))
    covariance = np.zeros((labels, slots, slots))
    factors = np.zeros((labels, products, 2, 3), np.int32)
    context = np.zeros((labels, products))
    for child, (estimate, size) in enumerate(zip(estimates, sizes, strict=True)):
        table[child, :size] = np.reshape(estimate.terms[:size], (size, table.shape[-1]))
        weights[child, :size] = estimate.weights[:size]
        evidence[child, :size] = outcomes[child].evidence[:size]
        covariance[child, :size, :size] = estimate.covariance[:size, :size]
        factors[child, : len(estimate.terms) - size] = factors_of(estimate.terms)
        context[child] = pad(estimate.weights[size:], products, 0)
    parents, lo, hi, clips, damped, background = np.moveaxis(table, -1, 0)
    in_units = np.vectorize(events.to_lag, otypes=[float])
    windows = Windows(parents.astype(np.int32), in_units(lo), in_units(hi))

    levels, sequences = None, events.sequence_names
    if any(outcome.levels is not None for outcome in outcomes):
        none = np.zeros(len(sequences))
        levels = np.stack(
            [none if one.levels is None else np.log(one.levels.factors) for one in outcomes]
        )
    background = background.astype(bool) if background.any() else None
    model = Model(
        structure=Structure(
            windows, clips.astype(np.int32), damped.astype(bool), events.labels, background
        ),
        biases=np.array([estimate.bias for estimate in estimates]) + per_unit,
        weights=weights,
        context=Context(bins, factors, context) if bins is not None and products else None,
        ceilings=np.array([outcome.ceiling for outcome in outcomes]) + per_unit + _HEADROOM,
        levels=levels,
        covariance=covariance,
        evidence=evidence,
        silences=None if levels is None else longest_silences(events),
        sequences=() if levels is None else sequences,
        inputs=tuple(label for label, at in zip(events.labels, survey.is_input, strict=True) if at),
        dated=events.dated,
    )
    score = sum(outcome.score + outcome.events * per_unit for outcome in outcomes)
    return Fit(model, np.float64(score), np.int32(max(outcome.status for outcome in outcomes)))
