"""The terms of one label's log rate, as the host handles them, and what each costs."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Int

from jgem.loglinear._context import CLOCK, Needs, Variable

FALSE_ALARMS = 0.05  # the chance of any edge among independent labels stays below this

# A term that only describes the order of events claims nothing about the graph, so it need only
# improve prediction: this is a chi-squared test at about the 5% level.
_ORDER_PRICE = 2.0


class Window(NamedTuple):
    """A count of a parent's events at lags of `(lo, hi]` ticks. See `Structure`."""

    parent: int
    lo: int
    hi: int
    clip: int = 1
    damped: bool = False
    background: bool = False


class Factor(NamedTuple):
    """A function of one variable of the situation. The default is always 1."""

    variable: Variable = Variable.NONE
    a: int = 0
    b: int = 1


class Product(NamedTuple):
    """A context term."""

    first: Factor
    second: Factor = Factor()


Term: TypeAlias = Window | Product
Family: TypeAlias = int | str  # a parent, or a kind of context


def factors_of(terms: Sequence[Term]) -> Int[np.ndarray, "term 2 3"]:
    """The factors of the context terms among some terms."""
    products = [term for term in terms if isinstance(term, Product)]
    return np.array(products, np.int32).reshape(-1, 2, 3)


def marks_of(terms: Sequence[Term]) -> set[tuple[int, int]]:
    """The parent and lag of each end of a window."""
    windows = (term for term in terms if isinstance(term, Window))
    return {(window.parent, lag) for window in windows for lag in (window.lo, window.hi)}


def needs_of(terms: Sequence[Term]) -> Needs:
    """What the terms read of the situation."""
    return Needs.of(factors_of(terms)[..., 0])


def family_of(term: Term) -> Family:
    """Terms of one family make one claim: an edge, or one kind of context."""
    if isinstance(term, Window):
        return "order" if term.background else term.parent
    if term.first.variable == Variable.STAGE:
        return "stage"
    return "clock" if term.first.variable in CLOCK else "order"


class Prices(NamedTuple):
    """The penalty in nats: so much a term, and so much more for a family's first.

    This is the extended BIC (Chen and Chen, 2008): half the log of the label's events for each
    weight, plus the log of the number of candidates that it was picked from. It counts events and
    not time, so it is free of units. The edges from the parents in `granted` rest on other
    evidence, so their first window is free.
    """

    term: float
    edge: float
    context: float
    granted: frozenset[Family] = frozenset()

    @staticmethod
    def of(events: int, labels: int, octaves: int) -> "Prices":
        """The prices for a label with so many events. With few, Bonferroni's bound is stricter."""
        weight = max(math.log(max(events, 1)) / 2, -math.log(FALSE_ALARMS))
        # A kind of context has about as many distinct shapes to try as ten more parents would.
        return Prices(
            weight + math.log(max(octaves, 1)),
            2 * math.log(labels),
            math.log(labels * max(labels, 10)),
        )

    def times(self, factor: float) -> "Prices":
        """The same prices, all multiplied."""
        return Prices(factor * self.term, factor * self.edge, factor * self.context)

    def on_sample(self, efficiency: float) -> "Prices":
        """The prices at which a sample with this share of the evidence finds the same edges."""
        edge, context = (
            max(efficiency * (self.term + entry) - self.term, 0)
            for entry in (self.edge, self.context)
        )
        return self._replace(edge=edge, context=context)

    def added(self, family: Family, present: bool) -> float:
        """The price of one more term of a family."""
        if present:
            return _ORDER_PRICE if family == "order" else self.term
        if family in self.granted:
            return 0.0
        return self.term + (self.context if isinstance(family, str) else self.edge)

    def total(self, terms: Sequence[Term]) -> float:
        """The price of a set of terms."""
        families = list(map(family_of, terms))
        return sum(self.added(one, one in families[:at]) for at, one in enumerate(families))
