"""A fit as short tables of its edges and its links."""

import dataclasses
from collections.abc import Iterator, Sequence
from itertools import groupby

import jax
import numpy as np

from jgem._display.table import Table
from jgem._display.words import counted, lag, p_value, percent, ratio, short_names, signed, window
from jgem._model import CONFIDENCE, Edge, Fit, Model, ranked_links
from jgem._status import Status

EDGES_SHOWN = 25
_OTHERS_SHOWN = 10  # self-loops, and links
_WINDOWS_SHOWN = 4  # an edge with more is summarised, as a self-loop always is
_VERDICTS = {1: "excites ", -1: "inhibits", 0: "unclear "}
_EDGE_COLUMNS = (
    *("extra each", "delay", "share", "window", "effect on rate"),
    *(f"{CONFIDENCE:.0%} interval", "evidence (nats)", "p-value"),
)


def fit_as_text(fit: Fit) -> str:
    """What a fit prints in a terminal."""
    return "\n\n".join(map(repr, fit_tables(fit)))


def fit_as_html(fit: Fit) -> str:
    """What a fit shows in a notebook."""
    return "\n".join(table._repr_html_() for table in fit_tables(fit))


def fit_tables(fit: Fit, top: int | None = EDGES_SHOWN) -> list[Table]:
    """The graph's tables, then the fit's remarks, and its status if it did not finish."""
    leaves = [fit.status, *jax.tree.leaves(fit)]
    concrete = np.ndarray | np.generic | jax.Array | float | int
    # jax.tree.map and jax.eval_shape make fits whose leaves are anything at all.
    if not all(
        isinstance(leaf, concrete) and not isinstance(leaf, jax.core.Tracer) for leaf in leaves
    ):
        return [Table((), (), "A fit whose values are not known yet (traced or abstract)")]
    status = np.asarray(fit.status)
    if status.ndim:
        return [_batch_table(status)]

    *above, last = graph_tables(fit.model, top)
    notes = [*last.notes, *fit.remarks()]
    if status != Status.OK:
        notes.append(f"Not finished: {_explained(int(status))}.")
    return [*above, dataclasses.replace(last, notes=notes)]


def graph_tables(model: Model, top: int | None = EDGES_SHOWN) -> list[Table]:
    """The strongest edges, and under them a few self-loops and links. None stands for all."""
    few, (others, loops) = top and min(top, _OTHERS_SHOWN), _edges_and_loops(model)
    below = _loop_table(model, loops, few), _link_table(model, few)
    return [_edge_table(model, others, top), *(table for table in below if table.rows)]


def edge_table(model: Model, top: int | None = EDGES_SHOWN) -> Table:
    """A model's strongest edges, self-loops aside, with a row for each window."""
    return _edge_table(model, _edges_and_loops(model)[0], top)


def _edges_and_loops(model: Model) -> tuple[list[Edge], list[Edge]]:
    edges = sorted(model.edges(), key=lambda edge: edge.strength, reverse=True)
    return [e for e in edges if not e.is_self_loop], [e for e in edges if e.is_self_loop]


def _edge_table(model: Model, edges: list[Edge], top: int | None) -> Table:
    names = short_names(model.labels)
    rows = [
        row
        for edge in edges[:top]
        for row in _edge_rows((names[edge.parent], edge.source, names[edge.child]), edge, model)
    ]
    title = f"{counted(len(edges), 'edge')} among {counted(len(model.labels), 'label')}"
    columns = "parent", "through", "child", *_EDGE_COLUMNS
    return _ranking(columns, rows, title, _unshown(edges, top, "weaker edge"))


def _loop_table(model: Model, loops: list[Edge], top: int | None) -> Table:
    names = short_names(model.labels)
    rows = [row for loop in loops[:top] for row in _edge_rows((names[loop.child],), loop, model)]
    title = f"{counted(len(loops), 'self-loop')}: a label's effect on itself"
    return _ranking(
        ("label", *_EDGE_COLUMNS), rows, title, _unshown(loops, top, "weaker self-loop")
    )


def _edge_rows(names: Sequence[str | None], edge: Edge, model: Model) -> Iterator[Sequence[object]]:
    first, *rest = _window_rows(edge, model.dated)
    lead = (
        *names,
        None if edge.extra is None else signed(edge.extra),
        None if edge.delay is None else lag(edge.delay, model.dated, 2),
        None if edge.share is None else percent(edge.share),
    )
    yield *lead, *first, _whole_nats(edge.evidence), p_value(edge.p_value)
    for row in rest:
        yield *[None] * len(lead), *row, None, None


def _unshown(edges: list[Edge], top: int | None, noun: str) -> str:
    hidden = [] if top is None else edges[top:]
    inhibiting = sum(-1 in edge.signs for edge in hidden)
    more = f", {inhibiting:,} with an inhibition" if inhibiting else ""
    return counted(len(hidden), noun) + more if hidden else ""


def _link_table(model: Model, top: int | None) -> Table:
    links, names = ranked_links(model), short_names(model.labels)
    columns = ["label", "other label", "within", "rate ratio", "evidence (nats)"]
    rows = [
        (
            *(names[label] for label in link.labels),
            lag(link.reach, model.dated),
            f"x{ratio(link.effect)}",
            _whole_nats(link.evidence),
        )
        for link in links[:top]
    ]
    title = f"{counted(len(links), 'link')}: related, with no direction shown"
    hidden = len(links) - len(rows)
    return _ranking(columns, rows, title, counted(hidden, "weaker link") if hidden else "")


def _ranking(
    columns: Sequence[str], rows: Sequence[Sequence[object]], title: str, hidden: str
) -> Table:
    """A table without its empty columns, and with a count of what was too weak to show."""
    filled = [at for at in range(len(columns)) if any(row[at] is not None for row in rows)]
    return Table(
        header=[columns[at] for at in filled],
        rows=[[row[at] for at in filled] for row in rows],
        title=title,
        notes=[f"... and {hidden}"] if hidden else [],
        limit=None,
    )


def _whole_nats(evidence: float | None) -> int | None:
    return None if evidence is None else round(evidence)


def _window_rows(edge: Edge, dated: bool) -> Iterator[tuple[str, str, str | None]]:
    """Each window with its effect and interval. Of many, neighbours that agree share a row."""
    is_long = len(edge.windows) > (1 if edge.is_self_loop else _WINDOWS_SHOWN)
    signs = edge.signs
    for _, members in groupby(range(len(signs)), signs.__getitem__ if is_long else None):
        run = list(members)
        lags = window(edge.windows[run[0]][0], edge.windows[run[-1]][1], dated)
        verdict, effects = _VERDICTS[signs[run[0]]], [edge.effects[place] for place in run]
        bounds = edge.intervals[run[0]] if edge.intervals and len(run) == 1 else ()
        least, most = ratio(min(effects)), ratio(max(effects))
        sizes = f"x{least}" if least == most else f"x{least} to x{most}"
        yield (
            lags,
            f"{verdict} {sizes}" if any(effects) or edge.intervals else "none",
            " to ".join(map(ratio, bounds)) or None,
        )


def _batch_table(status: np.ndarray) -> Table:
    codes, counts = np.unique(status, return_counts=True)
    return Table(
        header=("fits", "status"),
        rows=[(count, _explained(code)) for code, count in zip(codes, counts, strict=True)],
        title=f"A batch of {counted(status.size, 'fit')}; jgem.unstack separates them",
    )


def _explained(code: int) -> str:
    # A fit that went through jax.tree.map may hold any number here.
    return Status(code).message if code in list(Status) else f"status {code}"
