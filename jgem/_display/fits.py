"""A fit as short tables of its edges and its links."""

import dataclasses
from collections.abc import Iterator, Sequence

import jax
import numpy as np

from jgem._display.table import Table
from jgem._display.words import counted, lag, number, ratio, short_names, window
from jgem._model import CONFIDENCE, Edge, Fit, Model, ranked_links
from jgem._status import Status

EDGES_SHOWN = 25
_LINKS_SHOWN = 10
_LEAST_P_VALUE = 1e-4  # further out, the digits of a normal approximation mean little
_WINDOWS_SHOWN = 4  # an edge with more shows only its strongest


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
    """The strongest edges, and under them a few links if there are any. None stands for all."""
    links = _link_table(model, top and min(top, _LINKS_SHOWN))
    return [edge_table(model, top), *([links] if links.rows else [])]


def edge_table(model: Model, top: int | None = EDGES_SHOWN) -> Table:
    """A model's strongest edges, with a row for each window."""
    edges = sorted(model.edges(), key=lambda edge: edge.strength, reverse=True)
    shown, names = edges[:top], short_names(model.labels)
    columns = ["parent", "child", "window", "effect on rate"]
    columns += [f"{CONFIDENCE:.0%} interval", "evidence (nats)", "p-value"]
    rows: list[Sequence[object]] = []
    for edge in shown:
        first, *rest = _window_rows(edge, model.dated)
        support = _whole_nats(edge.evidence), _p_value(edge.p_value)
        rows.append((names[edge.parent], names[edge.child], *first, *support))
        rows += [(None, None, *row, None, None) for row in rest]
    title = f"{counted(len(edges), 'edge')} among {counted(len(model.labels), 'label')}"
    return _ranking(columns, rows, title, len(edges) - len(shown), "weaker edge")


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
    return _ranking(columns, rows, title, len(links) - len(rows), "weaker link")


def _ranking(
    columns: Sequence[str], rows: Sequence[Sequence[object]], title: str, hidden: int, noun: str
) -> Table:
    """A table without its empty columns, and with a count of what was too weak to show."""
    filled = [at for at in range(len(columns)) if any(row[at] is not None for row in rows)]
    return Table(
        header=[columns[at] for at in filled],
        rows=[[row[at] for at in filled] for row in rows],
        title=title,
        notes=[f"... and {counted(hidden, noun)}"] if hidden else [],
        limit=None,
    )


def _whole_nats(evidence: float | None) -> int | None:
    return None if evidence is None else round(evidence)


def _p_value(p_value: float | None) -> str | None:
    if p_value is None:
        return None
    return f"<{_LEAST_P_VALUE:g}" if p_value < _LEAST_P_VALUE else number(p_value, 2)


def _window_rows(edge: Edge, dated: bool) -> Iterator[tuple[str, str | None, str | None]]:
    """Each window with its effect and interval."""
    places: Sequence[int] = range(len(edge.windows))
    if len(places) > _WINDOWS_SHOWN:
        places = [edge.effects.index(edge.effect)]
    for place in places:
        effect = edge.effects[place]
        low, high = edge.intervals[place] if edge.intervals else (effect, effect)
        verdict = "excites " if low > 0 else "inhibits" if high < 0 else "unclear "
        yield (
            window(*edge.windows[place], dated),
            f"{verdict} x{ratio(effect)}" if effect or edge.intervals else "none",
            f"{ratio(low)} to {ratio(high)}" if edge.intervals else None,
        )
    if others := len(edge.windows) - len(places):
        yield f"{others} more, to {lag(edge.windows[-1][1], dated)}", None, None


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
