"""A model's graph: arrows between labels, or a matrix when arrows would be a tangle."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from jgem._display import counted, ratio
from jgem._errors import InputError
from jgem._events.events import Label
from jgem._model import Edge, Fit, Model, as_model
from jgem._verbs.edges import edges as ranked_edges
from jgem._verbs.inputs import as_count
from jgem.plot._arrows import draw_arrows
from jgem.plot._style import EXCITES, INHIBITS, Names, axes_or_new

_MOST_NODES, _MOST_ARROWS = 24, 45  # past either, arrows cannot be followed
_MOST_NAMES = 150  # past this, a matrix has no room to name its rows


def graph(
    model: Model | Fit,
    ax: Axes | None = None,
    *,
    kind: Literal["auto", "arrows", "matrix"] = "auto",
    top: int | None = None,
) -> Axes:
    """Draw which labels excite (orange) or inhibit (blue) which.

    An arrow's width grows with the size of its effect, and its text gives its windows. A graph of
    more than 24 labels or 45 edges is drawn as a matrix of effects. With more than 24 labels,
    those that have no edge are left out, and counted in the title.

    Args:
        model: A model or a fit.
        ax: Where to draw. By default, a new figure of a size that suits the graph.
        kind: `"arrows"` or `"matrix"`, to overrule the choice.
        top: Draw only this many of the strongest edges.
    """
    if kind not in ("auto", "arrows", "matrix"):
        raise InputError(f"kind must be 'auto', 'arrows' or 'matrix', not {kind!r}")
    model = as_model(model)
    found = ranked_edges(model)
    edges = found if top is None else found[: as_count(top, "top", 10**9)]
    labels = model.labels
    if len(labels) > _MOST_NODES:
        linked = {label for edge in edges for label in (edge.parent, edge.child)}
        labels = tuple(label for label in labels if label in linked)

    readable = len(labels) <= _MOST_NODES and len(edges) <= _MOST_ARROWS
    if kind == "arrows" or (kind == "auto" and readable) or not labels:
        ax = draw_arrows(ax, edges, labels, model.dated)
    else:
        ax = _draw_matrix(ax, edges, labels)

    omitted = []
    if len(edges) < len(found):
        omitted.append(counted(len(found) - len(edges), "weaker edge"))
    if len(labels) < len(model.labels):
        omitted.append(counted(len(model.labels) - len(labels), "unlinked label"))
    if omitted or not found:
        note = f"Not drawn: {', '.join(omitted)}" if found else "No edges"
        ax.set_title(note, loc="left", fontsize="small")
    return ax


def _draw_matrix(ax: Axes | None, edges: Sequence[Edge], labels: Sequence[Label]) -> Axes:
    size = len(labels)
    named = size <= _MOST_NAMES
    side = max(4.5, size * 0.1) if named else 8
    names = Names(labels)
    margin = 0.06 * max(len(names[label]) for label in labels) if named else 0
    ax = axes_or_new(ax, side + margin + 1.8, side + margin + 0.7)

    place = {label: at for at, label in enumerate(labels)}
    effects = np.full((size, size), np.nan)
    for edge in edges:
        effects[place[edge.child], place[edge.parent]] = edge.effect
    sizes = np.abs(effects[np.isfinite(effects)])
    reach = max(np.quantile(sizes, 0.95), 0.1) if sizes.size else 1.0
    # The colours jump at zero and never reach white, so the weakest edge still shows its sign.
    colours = LinearSegmentedColormap.from_list(
        "effect", [(0, INHIBITS), (0.4999, "#d5e7f2"), (0.5001, "#f8e2d0"), (1, EXCITES)]
    )
    image = ax.imshow(
        effects.clip(-2 * reach, 2 * reach), colours, vmin=-reach, vmax=reach, interpolation="none"
    )
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.6, extend="both", label="effect on rate")
    marks = np.linspace(-reach, reach, 5)
    bar.set_ticks(list(marks), labels=[f"\N{MULTIPLICATION SIGN}{ratio(mark)}" for mark in marks])

    ax.spines[:].set_visible(True)
    if not named:
        ax.set(xlabel="parent, by position", ylabel="child, by position")
        return ax
    points = 72 * min(ax.bbox.size) / ax.figure.dpi
    style = {"fontsize": min(9, math.floor(0.9 * points / size) or 1), **names.style}
    texts = [names[label] for label in labels]
    ax.set_xticks(range(size), texts, rotation=90, **style)
    ax.set_yticks(range(size), texts, **style)
    lines = np.arange(size - 1) + 0.5
    ax.hlines(lines, -0.5, size - 0.5, "#e8e8e8", linewidth=0.4)
    ax.vlines(lines, -0.5, size - 0.5, "#e8e8e8", linewidth=0.4)
    ax.tick_params(length=0)
    ax.set(xlabel="parent", ylabel="child")
    return ax
