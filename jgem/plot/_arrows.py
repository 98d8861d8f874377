"""A small graph as boxes and arrows, in layers from cause to effect."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

from jgem._display import ratio
from jgem._events.events import Label
from jgem._events.sources import LASTING
from jgem._model import Edge, Link
from jgem.plot._layers import lay_out
from jgem.plot._sources import spell_lags
from jgem.plot._style import (
    BOTH,
    EXCITES,
    FAINT,
    INHIBITS,
    INK,
    LINK_MEANING,
    LINKED,
    Canvas,
    Names,
    Style,
    axes_or_new,
)

# Lengths are in typographic points. A size or a place is a complex number.
_FEW = 12  # edges: up to this many, a caption lists each window with its factor
_NAME_SIZE, _CAPTION_SIZE, _LEADING = 10.5, 8.0, 1.25
_PADDING, _MARGIN = 14 + 8j, 8 + 8j  # around a name, and around the picture
_LOOP = 14.0  # the width of a self-loop's arrow
_KEY = 26.0  # the key's height
_MEANINGS = {EXCITES: "excites", INHIBITS: "inhibits", BOTH: "both, by lag"}
_DASHED: Style = {"color": LINKED, "linestyle": "--", "linewidth": 1.1}


def draw_arrows(
    canvas: Canvas,
    edges: Sequence[Edge],
    links: Sequence[Link],
    labels: Sequence[Label],
    dated: bool,
) -> Axes:
    """Draw a box for each label, an arrow for each edge, a dashed line for each link, and a key.

    The layers follow the order of `labels`. A self-loop is written inside its label's box.
    """
    names, places = Names(labels), {label: at for at, label in enumerate(labels)}
    captions = {edge: _describe(edge, dated, len(edges) <= _FEW) for edge in edges}
    bundles = bundled(edges)
    captions |= {own[0]: "\n".join(captions[edge] for edge in own) for own in bundles}
    extents = {edge: _extent(text, _CAPTION_SIZE, names) for edge, text in captions.items()}
    arrows = [own[0] for own in bundles]
    loops = [[edge for edge in edges if edge.parent == edge.child == label] for label in labels]
    contents = [
        [_extent(names[label], _NAME_SIZE, names), *(extents[edge] + _LOOP for edge in own)]
        for label, own in zip(labels, loops, strict=True)
    ]
    boxes = [complex(max(np.real(rows)), sum(np.imag(rows))) + _PADDING for rows in contents]
    ends = [(places[edge.parent], places[edge.child]) for edge in arrows]
    ends += [(places[link.labels[0]], places[link.labels[1]]) for link in links]
    sizes = np.array([*boxes, *(extents[edge] + 6 for edge in arrows), *[0] * len(links)], complex)
    layout = lay_out(sizes, [(min(pair), max(pair)) for pair in ends])
    ax, scale = _framed(canvas, *layout.corners)

    def write(place: complex, text: str, size: float, colour: str, **more: Style) -> None:
        font: Style = {"fontsize": size * scale, "color": colour, **names.style, **more}
        ax.text(place.real, place.imag, text, ha="center", va="center", **font)

    strengths = np.abs([edge.effect for edge in edges])
    largest = strengths[np.isfinite(strengths)].max(initial=1e-9)

    def point(edge: Edge, path: Path, style: str, most: float) -> None:
        width = most * (0.25 + 0.75 * min(abs(edge.effect) / largest, 1))
        line: Style = {"color": _colour(edge), "linewidth": width * scale, "joinstyle": "miter"}
        head = 2.6 * (most + width / 2) * scale
        ax.add_patch(FancyArrowPatch(path=path, arrowstyle=style, mutation_scale=head, **line))

    cover: Style = {"boxstyle": "round,pad=0.12", "color": "white", "linewidth": 0}
    for at, (edge, (start, end)) in enumerate(zip(arrows, ends, strict=False)):
        point(edge, layout.lines[at], "-|>" if start < end else "<|-", most=2.6)
        place = layout.centres[len(labels) + at]
        write(place, captions[edge], _CAPTION_SIZE, _colour(edge), bbox=cover)
    for line in layout.lines[len(arrows) :]:
        curves: Any = line.iter_bezier()
        course = np.concatenate([curve(np.linspace(0, 1, 12)) for curve, _ in curves])
        ax.plot(*course.T, zorder=0.5, **_DASHED)

    for at, label in enumerate(labels):
        heights = np.imag(contents[at])
        rows = layout.centres[at] + 1j * (heights.sum() / 2 - np.cumsum(heights) + heights / 2)
        write(rows[0], names[label], _NAME_SIZE, INK)
        for edge, row in zip(loops[at], rows[1:], strict=True):
            write(row + _LOOP / 2, captions[edge], _CAPTION_SIZE, _colour(edge))
            point(edge, _loop(row - extents[edge].real / 2 - 2), "-|>", most=1.2)
    outlines = [
        FancyBboxPatch(
            (corner.real, corner.imag), box.real, box.imag, "round,pad=0,rounding_size=4"
        )
        for corner, box in zip(layout.centres - sizes / 2, boxes, strict=False)
    ]
    look: Style = {"facecolor": "#f5f5f5", "edgecolor": FAINT, "linewidth": 0.8, "zorder": 0.8}
    ax.add_collection(PatchCollection(outlines, **look), autolim=False)
    _add_key(ax, names, edges, links)
    return ax


def bundled(edges: Sequence[Edge]) -> list[list[Edge]]:
    """The edges behind each arrow: those of one pair and one colour, from any source."""
    bundles: dict[tuple[Label, Label, str], list[Edge]] = {}
    for edge in edges:
        if edge.parent != edge.child:
            bundles.setdefault((edge.parent, edge.child, _colour(edge)), []).append(edge)
    return list(bundles.values())


def _framed(canvas: Canvas, low: complex, high: complex) -> tuple[Axes, float]:
    """Axes that hold these corners, and the factor by which they shrink the picture."""
    low, high = low - _MARGIN, high + _MARGIN
    size = high - low
    ax = axes_or_new(canvas, max(size.real / 72 + 0.1, 4.6), (size.imag + 2 * _KEY) / 72)
    ax.set(xlim=(low.real, high.real), ylim=(low.imag, high.imag), aspect="equal")
    ax.set_axis_off()
    if ax is not canvas:
        return ax, 1.0
    room = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    fitting = min(room.width / size.real, room.height / size.imag) * 72 / ax.figure.dpi
    return ax, min(fitting, 1.3)


def _extent(text: str, size: float, names: Names) -> complex:
    font, lines = FontProperties(family=names.style["fontfamily"], size=size), text.split("\n")
    widths = (text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines)
    return complex(max(widths), _LEADING * size * len(lines))


def _loop(centre: complex) -> Path:
    arc = Path.arc(60, 370)
    return Path(3.4 * np.asarray(arc.vertices) + [centre.real, centre.imag], arc.codes)


def _add_key(ax: Axes, names: Names, edges: Sequence[Edge], links: Sequence[Link]) -> None:
    key = {
        meaning: Line2D([], [], color=colour, linewidth=2.5)
        for colour, meaning in _MEANINGS.items()
        if colour in map(_colour, edges)
    }
    if links:
        key[LINK_MEANING] = Line2D([], [], **_DASHED)
    if key:
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 4, "fontsize": 8}
        names.legend(ax, list(key.values()), list(key), **below)


def _colour(edge: Edge) -> str:
    return BOTH if {1, -1} <= {*edge.signs} else EXCITES if edge.effect > 0 else INHIBITS


def kind_of_effect(edge: Edge) -> str:
    """Whether an edge excites, inhibits or clearly does each at some lag, in words."""
    return _MEANINGS[_colour(edge)]


def acting_lags(edge: Edge, dated: bool) -> str:
    """The lags of an edge's clearest window and its like neighbours. Dots stand for any others."""
    acting, signs = _acting(edge), edge.signs
    clearest = max(acting, key=lambda at: (edge.effects[at] == edge.effect, abs(edge.effects[at])))
    runs = (list(run) for _, run in groupby(range(len(signs)), signs.__getitem__))
    run = next(run for run in runs if clearest in run)
    lags = spell_lags(edge, edge.windows[run[0]][0], edge.windows[run[-1]][1], dated)
    return lags + " \N{HORIZONTAL ELLIPSIS}" * (len(acting) > len(run))


def _acting(edge: Edge) -> list[int]:
    """The windows with a clear effect, or all if there is none."""
    return [at for at, sign in enumerate(edge.signs) if sign] or list(range(len(edge.windows)))


def _describe(edge: Edge, dated: bool, detailed: bool) -> str:
    lines = [
        spell_lags(edge, *edge.windows[at], dated)
        + f" \N{MULTIPLICATION SIGN}{ratio(edge.effects[at])}"
        for at in _acting(edge)
    ]
    if not detailed or len(lines) > 3:
        lines = [acting_lags(edge, dated)]
    prefix = "" if edge.source in (None, LASTING) else f"{edge.source}: "
    return "\n".join(prefix + line for line in lines)
