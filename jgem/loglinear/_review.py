"""Judge every edge again, in a log that the searches' models evidently do not fit.

There a parent's window may have been taken for standing in for the label's own past or for its
level, and a true parent may have been crowded out by overall activity. So each label is fitted with
a smooth response to every likely parent at once, beside a rich model of its own past, and each
parent is weighed by its Bayes factor. The rival is not that the parent does nothing, but that it
does as little as the pairs that are not edges. The prior odds follow the density of the graph.
"""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jgem._host import on_all_cores
from jgem._model import CONFIDENCE
from jgem._progress import track
from jgem.loglinear._assemble import Outcome, Results, for_each, summarise
from jgem.loglinear._inflation import is_inflated
from jgem.loglinear._mixed import VARIANCES, Design
from jgem.loglinear._points import Points
from jgem.loglinear._search import Search
from jgem.loglinear._structure import NO_CLIP
from jgem.loglinear._terms import Product, Window

_MOST_PARENTS = 32  # that are weighed for a label, unless it has more edges
_OCTAVES = 2  # between the knots of a response
# From one knot to the next, an edge's log rate ratio changes by about 1.
_EDGE_VARIANCE = 1.0
_MOST_BACKGROUND = 0.01  # a response that changes by more than a tenth is not negligible
_WEAK_SHARES = (0.2, 0.3, 0.5, 0.7, 0.9)
_DENSITIES = 0.5 ** np.arange(1.05, 30, 0.1)  # the shares of the pairs that may be edges
_CONTROLS = 10  # for each event, so that few verdicts hang on where they fell
_LEVEL_VARIANCE = 4.0
_MOST_LEVELS = 64  # the sequences whose levels are fitted again: those with the most events


class _Weighing(NamedTuple):
    """One label's likely parents, with their log Bayes factors against no effect at all."""

    parents: list[int]
    factors: Float[np.ndarray, "parent variance"]
    strangers: list[bool]  # whether the search found no edge


def review(done: Results, progress: bool) -> Results:
    """Weigh the parents of the labels in doubt, and search again among those that pass."""
    doubted = _in_doubt([pair for pair in done.values() if pair[0].events])
    if not doubted:
        return {}
    weighed = on_all_cores(lambda search: _weigh(*done[search.child]), doubted)
    weighed = track(weighed, len(doubted), "Weighing edges", progress)
    weighings = {search.child: one for search, one in zip(doubted, weighed, strict=True)}
    background = _background(np.vstack([one.factors[one.strangers] for one in weighings.values()]))
    edge = np.searchsorted(VARIANCES, _EDGE_VARIANCE)
    evidence = {
        child: (one.factors[:, edge] - one.factors[:, background]) / done[child][0].dispersion
        for child, one in weighings.items()
    }
    pairs = sum(len(search.others) for search in doubted)
    probability = edge_probability(np.concatenate([*evidence.values()]), pairs)

    def conclude(search: Search) -> Outcome:
        parents, outcome = weighings[search.child].parents, done[search.child][1]
        passed = list(compress(parents, probability(evidence[search.child]) > CONFIDENCE))
        if set(passed) == set(search.others).intersection(outcome.estimate.families()):
            return outcome
        return summarise(search, search.run_with(passed, outcome.estimate, outcome.levels))

    return for_each(doubted, conclude, "Learning again", progress)


def _in_doubt(searched: Sequence[tuple[Search, Outcome]]) -> list[Search]:
    """All labels if unrelated pairs look related, and else those that took overall activity.

    That term also counts the true parents, and the other labels then seem to inhibit.
    """
    inflated = is_inflated(
        search.residuals[parent]
        for search, outcome in searched
        for parent in set(search.others).difference(outcome.estimate.families())
    )
    return [
        search
        for search, outcome in searched
        if not search.order and (inflated or search.parents.size in outcome.estimate.families())
    ]


def _background(factors: Float[np.ndarray, "pair variance"]) -> int:
    """The place in `VARIANCES` of the response that pairs have without being edges.

    Where causes are many, so are the edges that the search missed. So the pairs are fitted as a
    mixture of two groups, and this is the weaker.
    """

    def log_likelihood(weak: int) -> float:
        first, second = factors[:, weak, None], factors[:, weak:]
        mixtures = (np.logaddexp(np.log(p) + first, np.log1p(-p) + second) for p in _WEAK_SHARES)
        return max(mixture.sum(axis=0).max() for mixture in mixtures)

    return max(range(np.count_nonzero(VARIANCES <= _MOST_BACKGROUND)), key=log_likelihood)


def edge_probability(
    evidence: Float[np.ndarray, "weighed"], pairs: int
) -> Callable[[np.ndarray], np.ndarray]:
    """How likely an edge is given its log Bayes factor, among these and the pairs not weighed.

    The share of pairs that are edges is unknown, and at most a half (Scott and Berger, 2010). So a
    lone edge needs as much as Bonferroni's bound asks, and one in a dense graph needs less.
    """
    from scipy.special import expit, logit, softmax

    odds = logit(_DENSITIES)
    likelihoods = np.logaddexp(0, evidence[:, None] + odds).sum(axis=0)
    posterior = softmax(likelihoods + pairs * np.log1p(-_DENSITIES) + np.log(_DENSITIES))
    return lambda some: expit(some[:, None] + odds) @ posterior


def _weigh(search: Search, outcome: Outcome) -> _Weighing:
    estimate, child = outcome.estimate, search.child
    found = estimate.families()
    promise = np.nan_to_num(search.residuals).max(axis=1)
    ranked = sorted(search.others, key=lambda parent: (parent not in found, -promise[parent]))
    parents = ranked[: max(_MOST_PARENTS, len(found))]

    sample = search.draw_closely(estimate, outcome.levels, _CONTROLS)
    windows = [term for term in estimate.terms if isinstance(term, Window)]
    # A hidden drive may outlast any edge, so the label's own past is not held to the horizon.
    knots = search.survey.octaves[::_OCTAVES]

    def response(parent: int) -> np.ndarray:
        # The age of a parent's latest event does not show a purely delayed effect.
        delayed = [window for window in windows if window.parent == parent and window.lo]
        ramps = _ramps(sample.points, parent, [knot for knot in knots if knot <= search.top])
        return np.vstack([ramps, sample.values(delayed)])

    known = [term for term in estimate.terms if isinstance(term, Product) or term.parent == child]
    known += [Window(child, 0, knot, NO_CLIP, damped=True) for knot in knots]
    blocks = [*map(response, parents), _ramps(sample.points, child, knots), sample.values(known)]
    variances = [_EDGE_VARIANCE] * len(blocks)
    if outcome.levels is not None and search.sequence_counts is not None:
        busiest = np.argsort(-search.sequence_counts, kind="stable")[:_MOST_LEVELS]
        blocks.append(busiest[:, None] == sample.points.sequences)
        variances.append(_LEVEL_VARIANCE)
    design = Design(sample, blocks)
    factors = design.fit(variances).log_bayes_factors(design.blocks[: len(parents)])
    return _Weighing(parents, factors, [parent not in found for parent in parents])


def _ramps(points: Points, parent: int, knots: Sequence[int]) -> Float[np.ndarray, "knot point"]:
    """Steps that fade from 1 to 0 as the parent's latest event ages past each knot.

    Independent weights on them make the response a random walk in the log of the lag.
    """
    ages = points.ages(points.slots(parent, 0)).astype(np.float32)
    octaves = np.log2(np.where(ages > 0, ages, np.float32("inf")))
    return np.clip((np.log2(np.array(knots, np.float32))[:, None] - octaves) / _OCTAVES + 0.5, 0, 1)
