"""A model's graph: arrows between labels, or a matrix when arrows would be a tangle."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D

from jgem._display import counted
from jgem._errors import InputError
from jgem._events.events import Label
from jgem._model import Edge, Fit, Link, Model, as_model, ranked_links
from jgem._verbs.edges import edges as ranked_edges
from jgem._verbs.inputs import as_count
from jgem.plot._arrows import bundled, draw_arrows
from jgem.plot._order import causal_order
from jgem.plot._style import (
    EXCITES,
    INHIBITS,
    INK,
    LINK_MEANING,
    LINKED,
    Canvas,
    Names,
    Style,
    add_ratio_bar,
    axes_or_new,
)

_MOST_NODES, _MOST_ARROWS = 24, 45  # past either, arrows cannot be followed
_MOST_FORCED = 300  # arrows, past which the layout takes long and the figure is metres wide
_MOST_NAMES = 150  # past this, a matrix has no room to name its rows
_SOURCED = "acts through topology,\nmarks or durations"
_MARKS: dict[str, tuple[Style, float]] = {  # with the share of a cell that each takes
    LINK_MEANING: ({"color": LINKED, "marker": "o", "fillstyle": "none"}, 0.55),
    _SOURCED: ({"color": INK, "marker": ".", "markeredgewidth": 0}, 0.6),
}


def graph(
    model: Model | Fit,
    ax: Canvas = None,
    *,
    kind: Literal["auto", "arrows", "matrix"] = "auto",
    top: int | None = None,
) -> Axes:
    """Draw which labels excite (orange) or inhibit (blue) which.

    Labels lie in layers, from cause to effect. An arrow's width grows with the size of its effect,
    and its text gives the lags at which it acts. A link is a dashed grey line. A graph of more than
    24 labels, or 45 arrows and links, is drawn as a matrix of effects, with causes first and grey
    rings for links. With more than 24 labels, those that have neither are left out, and counted in
    the title.

    Args:
        model: A model or a fit.
        ax: Where to draw. By default, a new figure of a size that suits the graph.
        kind: `"arrows"` or `"matrix"`, to overrule the choice.
        top: Draw only this many of the strongest edges, and as many links.
    """
    if kind not in ("auto", "arrows", "matrix"):
        raise InputError(f"kind must be 'auto', 'arrows' or 'matrix', not {kind!r}")
    model = as_model(model)
    all_edges, all_links = ranked_edges(model), ranked_links(model)
    most = None if top is None else as_count(top, "top", 10**9)
    edges, links, labels = all_edges[:most], all_links[:most], model.labels
    if len(labels) > _MOST_NODES:
        joined = {label for edge in edges for label in (edge.parent, edge.child)}
        joined.update(*(link.labels for link in links))
        labels = tuple(label for label in labels if label in joined)

    labels = tuple(causal_order(labels, edges, links))
    lines = len(bundled(edges)) + len(links)
    if kind == "arrows" and lines > _MOST_FORCED:
        raise InputError(
            f"{lines:,} arrows are too many to draw: pass top={_MOST_FORCED // 2} or less"
        )
    readable = len(labels) <= _MOST_NODES and lines <= _MOST_ARROWS
    if kind == "arrows" or (kind == "auto" and readable) or not labels:
        ax = draw_arrows(ax, edges, links, labels, model.dated)
    else:
        ax = _draw_matrix(ax, edges, links, labels)

    left_out = {
        "weaker edge": len(all_edges) - len(edges),
        "weaker link": len(all_links) - len(links),
        "lone label": len(model.labels) - len(labels),
    }
    omitted = ", ".join(counted(count, noun) for noun, count in left_out.items() if count)
    notes = [] if edges else ["No edges"]
    notes += [f"Not drawn: {omitted}"] if omitted and labels else []
    if notes:
        ax.set_title(". ".join(notes), loc="left", fontsize="small")
    return ax


def _draw_matrix(
    ax: Canvas, edges: Sequence[Edge], links: Sequence[Link], labels: Sequence[Label]
) -> Axes:
    size = len(labels)
    named = size <= _MOST_NAMES
    side = max(4.5, size * 0.1) if named else 8
    names = Names(labels)
    margin = 0.06 * max(len(names[label]) for label in labels) if named else 0
    place = {label: at for at, label in enumerate(labels)}
    marked = _marked_cells(edges, links, place)
    ax = axes_or_new(ax, side + margin + (3.2 if marked else 1.8), side + margin + 0.7)

    effects = np.full((size, size), np.nan)
    for edge in reversed(edges):  # of a pair's several sources, the strongest shows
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
    add_ratio_bar(ax, image, reach, shrink=2.7 / side, extend="both", label="effect on rate")

    points = 72 * min(ax.bbox.size) / ax.figure.dpi
    _mark_cells(ax, names, marked, points / size)

    ax.spines[:].set_visible(True)
    if not named:
        ax.set(xlabel="parent, causes first", ylabel="child, in the same order")
        return ax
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


def _marked_cells(
    edges: Sequence[Edge], links: Sequence[Link], place: Mapping[Label, int]
) -> dict[str, list[tuple[int, int]]]:
    """The columns and rows that bear each mark. A link has two cells, for it has no direction."""
    ends = [(place[link.labels[0]], place[link.labels[1]]) for link in links]
    cells = {
        LINK_MEANING: [*ends, *((second, first) for first, second in ends)],
        _SOURCED: sorted({(place[e.parent], place[e.child]) for e in edges if e.source}),
    }
    return {meaning: own for meaning, own in cells.items() if own}


def _mark_cells(
    ax: Axes, names: Names, marked: Mapping[str, list[tuple[int, int]]], cell_points: float
) -> None:
    handles = []
    for meaning, cells in marked.items():
        style, size = _MARKS[meaning]
        columns, rows = np.transpose(cells)
        size *= min(cell_points, 25)
        ax.plot(columns, rows, linestyle="none", ms=size, scalex=False, scaley=False, **style)
        handles.append(Line2D([], [], linestyle="none", **style))
    if handles:
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": 8, "handletextpad": 0}
        names.legend(ax, handles, list(marked), **beside)
