"""One label's search: try terms on a sample, confirm them by an exact fit, and draw again."""

import numpy as np

from jgem._status import Status
from jgem._windows.screen import Sample
from jgem.loglinear import _candidates as candidates
from jgem.loglinear._controls import Cases, draw, draw_closely
from jgem.loglinear._ends import move_ends
from jgem.loglinear._exact import Exact, Levels
from jgem.loglinear._inflation import dispersion
from jgem.loglinear._sample import CaseControl
from jgem.loglinear._selection import Estimate, prune
from jgem.loglinear._states import States
from jgem.loglinear._survey import Survey
from jgem.loglinear._terms import Prices, Term, Window, family_of

MAX_TERMS = 256
_MAX_ROUNDS = 30
_SETTLED = 0.02  # a round that adds less than this share of the whole gain is the last
_STEPS = 6  # of adding terms on one sample
_MOST_CASES = 2**16
_LEAST_CONTROLS = 8192
_MOST_ORDERED = 32  # the commonest labels, which order terms may name
# The order of events can mimic a sparse log's edges, so it must explain this much more than they.
_ORDER_MARGIN = 1.1


class Search:
    """The search for one label's terms.

    Attributes:
        order: Whether the label may have terms in the order of events.
        dispersion: By how much repeated rows inflate the evidence. Prices are that much higher.
        residuals: What the latest screen found for each parent and rung. See `Screen.residuals`.
    """

    def __init__(self, survey: Survey, child: int, order: bool = False) -> None:
        events = survey.timeline.events
        self.survey, self.child, self.top = survey, child, survey.top
        own = np.flatnonzero((events.codes == child) & survey.scored)
        cases = own[:: -(-own.size // _MOST_CASES) or 1]
        self.cases = Cases(child, events.ticks[cases], survey.sequences[cases])
        floors = events.floors[self.cases.sequences]
        self._screened = Sample(survey.timeline.index, survey.ladder, self.cases.ticks, floors)
        self.dispersion = dispersion(events.ticks[own], events)
        prices = Prices.of(own.size, len(events.labels), len(self.horizons))
        self.prices = prices.times(self.dispersion)
        self.sequence_counts = None
        if survey.levels:
            self.sequence_counts = np.bincount(survey.sequences[own], minlength=events.ends.size)
        self.events, self.status = own.size, Status.OK
        self._floor = 0.0  # the score of a constant rate
        self.residuals = np.full((len(events.labels), survey.ladder.rungs.size), np.nan)
        # Nothing in the log drives an outside input.
        outside = survey.is_input[child]
        self.parents = survey.is_input | ~outside
        self.activity, self.order = survey.activity and not outside, order
        self.may_follow_order = survey.order and not outside

    @property
    def horizons(self) -> list[int]:
        """The octaves that this label's windows may reach."""
        return [horizon for horizon in self.survey.octaves if horizon <= self.top]

    @property
    def others(self) -> list[int]:
        """The other labels that may be parents."""
        return [parent for parent in np.flatnonzero(self.parents).tolist() if parent != self.child]

    def run(self) -> Exact:
        """Search from a constant rate."""
        best = self.confirm((), np.zeros(0), None)
        if not self.events:
            return best
        if best.levels is not None:
            self.top = self.survey.top_with_levels
        self._floor = best.score
        return self._improve(best, first_turn=0)

    def run_with(self, parents: list[int], estimate: Estimate, levels: Levels | None) -> Exact:
        """Search again from an estimate, with an edge from each of these labels and no other."""
        self.parents = np.isin(np.arange(self.parents.size), [*parents, self.child])
        self.prices = self.prices._replace(granted=frozenset(parents))
        # Overall activity goes too. It may have stood for the new parents, so it comes after them.
        unwanted = [
            place
            for place, term in enumerate(estimate.terms)
            if isinstance(term, Window) and term.parent not in (*parents, self.child)
        ]
        guess = estimate.without(unwanted)
        rest = self.confirm(guess.terms, guess.weights, levels)
        sample = self.draw_closely(rest.estimate, rest.levels)
        estimate = sample.fit(sample.fitted.terms, sample.fitted.weights)
        for parent in sorted(set(parents).difference(estimate.families())):
            offers = [Window(parent, 0, horizon) for horizon in self.horizons]
            estimate = sample.extend(
                estimate, sample.best_additions(estimate, offers, self.prices)[0]
            )
        return self._improve(self.confirm(estimate.terms, estimate.weights, levels), first_turn=2)

    def draw_closely(self, fitted: Estimate, levels: Levels | None, each: int = 5) -> CaseControl:
        """A sample with so many controls an event that it holds most of the exact evidence."""
        return draw_closely(self.survey.timeline, self.cases, fitted, levels, each)

    def _improve(self, best: Exact, first_turn: int) -> Exact:
        """Go on until a sample suggests nothing that an exact fit confirms."""
        for turn in range(first_turn, _MAX_ROUNDS):
            # One control an event holds half the evidence, which finds edges. Order is subtler.
            controls = max(self.cases.ticks.size * (2 if self.order else 1), _LEAST_CONTROLS)
            sample = draw(self.survey.timeline, self.cases, best, controls)
            found = self._resume(sample, delayed=turn == 1) if turn else self._open(sample)
            if set(found.terms) == set(best.estimate.terms):
                return best
            trial = self.confirm(found.terms, found.weights, best.levels)
            # A gain below the price of one term is what noise in the sample gives for ever.
            least = max(self.prices.term, _SETTLED * (trial.score - self._floor))
            last = trial.score < best.score + least
            best = max(best, trial, key=lambda exact: exact.score)
            if last:
                return best
        self.status = Status.MAX_ITERATIONS
        return best

    def confirm(self, terms: tuple[Term, ...], start: np.ndarray, levels: Levels | None) -> Exact:
        """Fit terms exactly, less those that are not worth their price."""
        states = States.of(self.survey.timeline, self.child, terms, np.float32)
        return Exact(states, terms, start, self.prices, self.sequence_counts, levels)

    def _open(self, sample: CaseControl) -> Estimate:
        """The first round, which also settles the kinds of context that the label may have."""
        screen = candidates.Screen(sample, self._screened)
        constant, hints = sample.fit((), np.zeros(0)), self._hints(screen, delayed=False)
        found = (
            self._explore(sample, constant, [])
            if self.order
            else self._choose_context(sample, constant, hints)
        )
        return found if found.terms else self._explore(sample, constant, self._hints(screen, True))

    def _choose_context(
        self, sample: CaseControl, constant: Estimate, hints: list[Window]
    ) -> Estimate:
        """Explore, and again if overall activity must go or the order of events does better."""
        found = self._explore(sample, constant, hints)
        if self.parents.size in found.families() and candidates.trails_activity(
            sample, self.child, self.horizons
        ):
            self.activity = False
            found = self._explore(sample, constant, hints)
        if self.may_follow_order:
            price = self.prices.added("order", present=False)
            gain = found.value - constant.value
            if candidates.order_gain(sample) - price > _ORDER_MARGIN * gain:
                self.order = True
                found = self._explore(sample, constant, [])
        return found

    def _resume(self, sample: CaseControl, delayed: bool) -> Estimate:
        """A later round. Delayed effects stand out only once prompt ones are in the controls."""
        hints = self._hints(candidates.Screen(sample, self._screened), delayed)
        return self._explore(sample, sample.fit(sample.fitted.terms, sample.fitted.weights), hints)

    def _explore(self, sample: CaseControl, estimate: Estimate, hints: list[Window]) -> Estimate:
        """Stepwise selection on one sample, among the hinted parents and those in use."""
        fitted = sample.fitted
        prices = self.prices.on_sample(sample.cases / self.events * sample.efficiency)
        # The exact fit has the better view of the terms that it has passed.
        kept = {frozenset([term]) for term in fitted.terms}
        kept |= {frozenset(fitted.terms[at] for at in ats) for ats in fitted.families().values()}
        tried: set[Term] = set()
        fixed: set[Term] = set()
        for _ in range(_STEPS):
            offers = dict.fromkeys(self._offers(sample, estimate, hints))
            offered = [term for term in offers if term not in estimate.terms and term not in tried]
            new, hopeless = sample.best_additions(estimate, offered, prices)
            tried.update(hopeless)
            if len(estimate.terms) + len(new) > MAX_TERMS:
                new, self.status = new[: MAX_TERMS - len(estimate.terms)], Status.MAX_WINDOWS
            if new:
                estimate = prune(sample.extend(estimate, new), sample.fit, prices, kept)
                tried.update(new)
            moved = move_ends(sample, estimate, self.top, fixed, fitted.terms, prices.term)
            fixed.update(set(moved) & set(estimate.terms))
            if moved != estimate.terms:
                estimate = prune(sample.fit(moved, estimate.weights), sample.fit, prices, kept)
            elif not new:
                break
        return estimate

    def _hints(self, screen: candidates.Screen, delayed: bool) -> list[Window]:
        self.residuals = screen.residuals() / self.dispersion
        return screen.hints(self.parents, self.top, self.prices.term / 2, delayed)

    def _offers(self, sample: CaseControl, estimate: Estimate, hints: list[Window]) -> list[Term]:
        survey, terms = self.survey, estimate.terms
        situations = survey.timeline.situations
        offers: list[Term] = [*hints, *candidates.related_windows(terms, hints)]
        offers += candidates.halves_and_extensions(terms, survey.ladder.step, self.top)
        if self.child in {family_of(term) for term in (*terms, *hints)}:
            offers += candidates.burst_windows(self.child, self.horizons, terms)
        if self.activity and (hints or not self.order):
            offers += candidates.burst_windows(self.parents.size, self.horizons, terms)
        if situations is not None:
            slots = int(situations.dial.slots)
            offers += candidates.timetable_terms(sample, estimate, survey.timetable, slots)
            if self.order:
                sizes = np.asarray(survey.timeline.index.sizes)[: self.parents.size]
                common = np.argsort(-sizes, kind="stable")[:_MOST_ORDERED].tolist()
                offers += candidates.order_terms(terms, common, situations.dial.lags.size)
        return offers
