"""Refit a label that follows the order of events with all of that order's terms, shrunk.

In a workflow, much of what predicts the next event is spread over effects that are each too small
to be selected: the shape of the wait after each label, the pace of the case, the labels that it has
had so far. These are fitted together, in blocks whose prior variances are learned from the data.
An edge must then be worth its price on top of them.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, product

import numpy as np
from jaxtyping import Float, Int

from jgem.loglinear._assemble import Outcome
from jgem.loglinear._context import RAMP, Variable
from jgem.loglinear._exact import Levels
from jgem.loglinear._mixed import Design
from jgem.loglinear._points import Points
from jgem.loglinear._sample import CaseControl
from jgem.loglinear._search import Search
from jgem.loglinear._selection import RIDGE, Estimate, prune
from jgem.loglinear._structure import NO_CLIP
from jgem.loglinear._terms import Factor, Prices, Product, Term, Window, family_of
from jgem.loglinear._timeline import Timeline

_MOST_NAMED = 32  # labels that have a term for coming last
_MOST_CROSSED = 8  # labels that are crossed with other variables, or counted in the mix
_FEW = 10  # events, below which a label is not worth crossing with anything
_STAGES_A_STEP = 6


class Shrunk:
    """A label's final fit, with the attributes of `Exact`. See `Survey.finer_timeline`."""

    def __init__(self, timeline: Timeline, search: Search, outcome: Outcome) -> None:
        selected = outcome.estimate
        drawn = search.draw_closely(selected, outcome.levels)
        self._sample = sample = _without_levels(drawn, outcome.levels, timeline)
        self._share = sample.cases / search.events * sample.efficiency
        self.status = outcome.status

        found = [term for term in selected.terms if family_of(term) != "order"]
        start, precisions = _learn_priors(sample, found, _blocks(search, sample))
        self._refit = functools.partial(sample.fit, precisions=precisions)
        terms = (*found, *precisions)
        fitted = self._refit(terms, np.array([start[term] for term in terms]))
        prices = search.prices.on_sample(self._share)
        prices = prices._replace(granted=frozenset(map(family_of, precisions)))
        fitted = prune(fitted, self._refit, prices, {frozenset([term]) for term in precisions})
        self._fitted, bias = fitted, fitted.bias + selected.bias
        self.estimate = _with_opening(search, sample, fitted._replace(bias=bias))
        self.log_rates = bias + fitted.weights @ sample.values(fitted.terms)
        self.levels = _remaining_levels(search, sample, fitted) if outcome.levels else None

        # An exact pass over so many terms would cost as much as the fit, so the sample stands in.
        gain = fitted.value - drawn.fit(selected.terms, selected.weights).value
        self.score = selected.value + gain / self._share
        self.score -= _price(fitted, precisions, search.prices)
        if self.levels is not None:
            self.score += self.levels.surplus(search.prices)

    def values(self, term: Term) -> Float[np.ndarray, "point"]:
        """What a term's weight is multiplied by."""
        return self._sample.values([term])[0]

    def evidence(self, places: list[int]) -> float:
        """The log-likelihood lost without some terms, as the sample shows it."""
        guess = self._fitted.without(places)
        return (self._fitted.value - self._refit(guess.terms, guess.weights).value) / self._share


def _without_levels(sample: CaseControl, levels: Levels | None, timeline: Timeline) -> CaseControl:
    """The sample on another timeline, for a fit that has no levels.

    Levels would take up what the habits can tell, and a new sequence has only its habits.
    """
    points, drive = sample.points, sample.drawn_drive
    if levels is not None:
        drive = drive + np.log(levels.factors, dtype=np.float32)[points.sequences]
    return CaseControl(
        Points(timeline, points.ticks, points.sequences), sample.cases, sample.fitted, drive
    )


def _sees_opening(sample: CaseControl) -> bool:
    """Whether any time was observed before a sequence's first event."""
    points = sample.points
    return bool((points.situation(Variable.LAST) == len(points.timeline.events.labels)).any())


def _with_opening(search: Search, sample: CaseControl, estimate: Estimate) -> Estimate:
    """Add a rate for the time before a first event, if the log has no such time to fit it to.

    A simulation must begin somehow: after a mean gap, and with a label that begins sequences.
    """
    if _sees_opening(sample):
        return estimate
    timeline, sequences = sample.points.timeline, search.survey.sequences
    events, labels = timeline.events, search.parents.size
    is_own = events.codes == search.child
    firsts = is_own[np.diff(sequences, prepend=-1) > 0]
    share = (firsts.sum() + is_own.mean()) / (firsts.size + 1)
    rate = share * len(events) / (events.ends - events.starts).sum()
    drive = estimate.weights @ Points(timeline, events.ticks[:1], sequences[:1]).values(
        estimate.terms
    )
    return estimate._replace(
        terms=(*estimate.terms, Product(Factor(Variable.LAST, labels, labels + 1))),
        weights=np.append(estimate.weights, np.log(rate) - estimate.bias - drive),
        covariance=np.pad(estimate.covariance, (0, 1)),
    )


def _remaining_levels(search: Search, sample: CaseControl, fitted: Estimate) -> Levels | None:
    """Levels for what the terms leave unexplained, if they are still worth their price."""
    assert search.sequence_counts is not None
    controls = slice(sample.cases, None)
    odds = np.exp(sample.log_odds(fitted)[controls]) * (search.events / sample.cases)
    expected = np.bincount(sample.points.sequences[controls], odds, search.sequence_counts.size)
    levels = Levels.fit(search.sequence_counts, expected)
    return levels if levels.surplus(search.prices) > 0 else None


def _price(fitted: Estimate, precisions: dict[Term, float], prices: Prices) -> float:
    """A shrunken term costs what an order term does, times the share of it that the data decide."""
    pairs = zip(fitted.terms, np.diagonal(fitted.covariance), strict=True)
    decided = sum(1 - precisions[term] * variance for term, variance in pairs if term in precisions)
    selected = [term for term in fitted.terms if term not in precisions]
    return decided * prices.added("order", present=True) + prices.total(selected)


def _learn_priors(
    sample: CaseControl, found: list[Term], offered: Iterable[list[Term]]
) -> tuple[dict[Term, float], dict[Term, float]]:
    """A weight for every term, and a prior precision for those of the blocks that gain anything."""
    blocks = [new for block in offered if (new := [term for term in block if term not in found])]
    design = Design(sample, [sample.values(block) for block in (found, *blocks)])
    mixed, variances = design.fit_variances(fixed=[1 / RIDGE])
    pairs = zip(blocks, variances, strict=True)
    precisions = {term: 1 / variance for block, variance in pairs if variance for term in block}
    return dict(zip(chain(found, *blocks), mixed.weights[1:], strict=True)), precisions


def _blocks(search: Search, sample: CaseControl) -> Iterator[list[Term]]:
    """Terms that should have weights of about the same size."""
    situation, labels = sample.points.situation, search.parents.size

    def named(variable: Variable, codes: Sequence[int]) -> list[Factor]:
        return [Factor(variable, code, code + 1) for code in codes]

    def preceding(variable: Variable) -> list[Factor]:
        counts = np.bincount(situation(variable)[: sample.cases], minlength=labels)[:labels]
        return named(variable, _commonest(counts, _FEW)[:_MOST_CROSSED])

    def fading(variable: Variable, width: int = RAMP) -> list[Factor]:
        """A random walk over the variable's values, with a knot every `width` of them."""
        ends = range(situation(variable).max(), situation(variable).min(), -width)
        return [Factor(variable, width - RAMP, end) for end in ends]

    def crossed(firsts: list[Factor], seconds: Sequence[Factor] = (Factor(),)) -> list[Term]:
        return [Product(*pair) for pair in product(firsts, seconds)]

    def counted(codes: Sequence[int], horizons: Sequence[int]) -> list[Term]:
        pairs = product(codes, horizons)
        return [Window(code, 0, hi, NO_CLIP, damped=True, background=True) for code, hi in pairs]

    common = _commonest(np.asarray(sample.points.timeline.index.sizes)[:labels], 1)
    last, before = preceding(Variable.LAST), preceding(Variable.BEFORE)
    age, gap = fading(Variable.AGE, 2 * RAMP), fading(Variable.GAP, 2 * RAMP)
    yield crossed(named(Variable.LAST, common[:_MOST_NAMED] + [labels] * _sees_opening(sample)))
    yield crossed(named(Variable.BEFORE, common[:_MOST_NAMED]))
    yield crossed(last, before)
    yield crossed(fading(Variable.AGE))
    yield crossed(last, fading(Variable.AGE))
    yield crossed(before, age)
    yield crossed(gap)
    yield crossed(last, gap)
    yield crossed(age, gap)
    yield crossed(fading(Variable.EARLIER, 2 * RAMP), [Factor(), *age])
    yield crossed(fading(Variable.PACE, 2 * RAMP), [Factor(), *age])
    yield crossed(fading(Variable.USUAL), [Factor(), *age])
    yield crossed(fading(Variable.REPEATS), last)
    stages = range(situation(Variable.STAGE).max(), 0, -_STAGES_A_STEP)
    yield crossed([Factor(Variable.STAGE, 0, end) for end in stages])
    for horizon in search.survey.mix_horizons:
        yield counted(common[:_MOST_CROSSED], [horizon])
    if search.activity:
        yield counted([labels], search.survey.mix_horizons)


def _commonest(counts: Int[np.ndarray, "label"], least: int) -> list[int]:
    return [code for code in np.argsort(-counts, kind="stable").tolist() if counts[code] >= least]
