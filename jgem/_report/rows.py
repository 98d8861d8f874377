"""Edges and links as the rows of tables that a reader can sort."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from jgem._display import lag, p_value, percent, ratio, signed
from jgem._events.events import Label
from jgem._model import Edge, Link
from jgem.plot._arrows import acting_lags, kind_of_effect
from jgem.plot._sources import wording

_LARGEST = 1e300  # stands for infinity, in a number that a browser must parse


class Cell(NamedTuple):
    """Some text, the number by which it sorts if it has one, and its style class."""

    text: str
    key: float | None = None
    style: str = ""


class Column(NamedTuple):
    """A heading, what it means, and the cells under it."""

    name: str
    meaning: str
    cells: list[Cell]


def edge_columns(edges: Sequence[Edge], names: Mapping[Label, str], dated: bool) -> list[Column]:
    """The columns that have anything to say, with the effects in plain units first."""
    columns = [
        Column("parent", "", [Cell(names[edge.parent]) for edge in edges]),
        Column("through", _sources_in_words(edges), [Cell(edge.source or "") for edge in edges]),
        Column("child", "", [Cell(names[edge.child]) for edge in edges]),
        Column(
            "extra each",
            "the child events that one parent event adds, or prevents",
            [_number(edge.extra, signed) for edge in edges],
        ),
        Column(
            "delay",
            "their median lag",
            [_number(edge.delay, lambda delay: lag(delay, dated, 2)) for edge in edges],
        ),
        Column(
            "share",
            "how much of the child the edge explains",
            [_number(edge.share, percent) for edge in edges],
        ),
        Column("acts at", "", [Cell(acting_lags(e, dated), e.windows[-1][1]) for e in edges]),
        Column(
            "effect",
            "",
            [Cell(kind_of_effect(e), style=kind_of_effect(e).split(",")[0]) for e in edges],
        ),
        Column("rate ratio", "that of the clearest window", [_ratio(e.effect) for e in edges]),
        _evidence(edges),
        Column(
            "p-value",
            "how often chance or a shared cause would give so clear an onset",
            [_number(edge.p_value, p_value) for edge in edges],
        ),
    ]
    return _filled(columns)


def link_columns(links: Sequence[Link], names: Mapping[Label, str], dated: bool) -> list[Column]:
    """Likewise for links."""
    columns = [
        Column("label", "", [Cell(names[link.labels[0]]) for link in links]),
        Column("other label", "", [Cell(names[link.labels[1]]) for link in links]),
        Column("within", "", [Cell(lag(link.reach, dated), link.reach) for link in links]),
        Column("rate ratio", "", [_ratio(link.effect) for link in links]),
        _evidence(links),
    ]
    return _filled(columns)


def _sources_in_words(edges: Sequence[Edge]) -> str:
    examples = {wording(edge.source).meaning: edge.source for edge in reversed(edges)}
    parts = [f"{source or 'blank'}, {meaning}" for meaning, source in examples.items()]
    return f"how the parent acts ({'; '.join(sorted(parts))})"


def _number(value: float | None, spell: Callable[[float], str | None]) -> Cell:
    if value is None or math.isnan(value):
        return Cell("")
    return Cell(spell(value) or "", max(-_LARGEST, min(float(value), _LARGEST)))


def _ratio(effect: float) -> Cell:
    return _number(effect, lambda effect: f"\N{MULTIPLICATION SIGN}{ratio(effect)}")


def _evidence(ranked: Sequence[Edge] | Sequence[Link]) -> Column:
    cells = [_number(one.evidence, "{:,.0f}".format) for one in ranked]
    return Column("evidence", "the log-likelihood lost without it, in nats", cells)


def _filled(columns: list[Column]) -> list[Column]:
    return [column for column in columns if any(cell.text for cell in column.cells)]
