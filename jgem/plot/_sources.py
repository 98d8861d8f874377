"""Words for edges that come from a topology, marks or durations."""

from typing import NamedTuple

from jgem._display import lag, window
from jgem._events.sources import END, LASTING, NEIGHBOURS, TWO_HOPS
from jgem._model import Edge


class Wording(NamedTuple):
    """How to speak of one kind of source.

    Attributes:
        meaning: Which of the parent's events act.
        noun: One event of its stream.
        axis: What the lags of its windows measure.
    """

    meaning: str
    noun: str = "parent event"
    axis: str = "time since the parent's event"


_WORDINGS = {
    None: Wording("its events in the child's own sequence"),
    NEIGHBOURS: Wording("its events one link away", "neighbouring parent event"),
    TWO_HOPS: Wording("its events two links away", "distant parent event"),
    END: Wording("the ends of its events", "parent end", "time since the parent's event ended"),
    LASTING: Wording(
        "for as long as any of its events is in progress",
        "parent start",
        "while the parent's event lasts",
    ),
}
_MARKED = Wording("its events with so high a mark, on top of what those with lower marks do")


def wording(source: str | None) -> Wording:
    """The words for an `Edge.source`."""
    return _WORDINGS.get(source, _MARKED)


def spell_lags(edge: Edge, lo: float, hi: float, dated: bool) -> str:
    """Some of an edge's lags. A lasting parent has none: it acts for as long as it lasts."""
    return "while it lasts" if edge.source == LASTING else window(lo, hi, dated)


def spell_lag(edge: Edge, value: float, dated: bool) -> str:
    """A tick on an edge's axis of lags."""
    if edge.source == LASTING:
        return "end" if value else "start"
    return lag(value, dated)
