"""A fit as a short table of its edges."""

import dataclasses
from collections.abc import Iterator, Sequence

import jax
import numpy as np

from jgem._display.table import Table
from jgem._display.words import counted, lag, ratio, short_names, window
from jgem._model import CONFIDENCE, Edge, Fit, Model
from jgem._status import Status

EDGES_SHOWN = 25
_WINDOWS_SHOWN = 4  # an edge with more shows only its strongest


def fit_as_text(fit: Fit) -> str:
    """What a fit prints in a terminal."""
    return repr(fit_table(fit))


def fit_as_html(fit: Fit) -> str:
    """What a fit shows in a notebook."""
    return fit_table(fit)._repr_html_()


def fit_table(fit: Fit, top: int | None = EDGES_SHOWN) -> Table:
    """The strongest edges, then the fit's remarks, and its status if it did not finish."""
    leaves = [fit.status, *jax.tree.leaves(fit)]
    concrete = np.ndarray | np.generic | jax.Array | float | int
    # jax.tree.map and jax.eval_shape make fits whose leaves are anything at all.
    if not all(
        isinstance(leaf, concrete) and not isinstance(leaf, jax.core.Tracer) for leaf in leaves
    ):
        return Table((), (), "A fit whose values are not known yet (traced or abstract)")
    status = np.asarray(fit.status)
    if status.ndim:
        return _batch_table(status)

    table = edge_table(fit.model, top)
    notes = [*table.notes, *fit.remarks()]
    if status != Status.OK:
        notes.append(f"Not finished: {_explained(int(status))}.")
    return dataclasses.replace(table, notes=notes)


def edge_table(model: Model, top: int | None = EDGES_SHOWN) -> Table:
    """A model's strongest edges, with a row for each window."""
    edges = sorted(model.edges(), key=lambda edge: edge.strength, reverse=True)
    shown, names = edges[:top], short_names(model.labels)
    columns = ["parent", "child", "window", "effect on rate"]
    columns += [f"{CONFIDENCE:.0%} interval", "evidence (nats)"]
    rows: list[Sequence[object]] = []
    for edge in shown:
        first, *rest = _window_rows(edge, model.dated)
        evidence = None if edge.evidence is None else round(edge.evidence)
        rows.append((names[edge.parent], names[edge.child], *first, evidence))
        rows += [(None, None, *row, None) for row in rest]

    filled = [at for at in range(len(columns)) if any(row[at] is not None for row in rows)]
    hidden = len(edges) - len(shown)
    return Table(
        header=[columns[at] for at in filled],
        rows=[[row[at] for at in filled] for row in rows],
        title=f"{counted(len(edges), 'edge')} among {counted(len(model.labels), 'label')}",
        notes=[f"... and {counted(hidden, 'weaker edge')}"] if hidden else [],
        limit=None,
    )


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
