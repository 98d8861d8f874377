"""A small graph as arrows between labels on a circle."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path

from jgem._display import ratio, window
from jgem._events.events import Label
from jgem._model import Edge, Link
from jgem.plot._style import (
    BOTH,
    EXCITES,
    INHIBITS,
    INK,
    LINK_MEANING,
    LINKED,
    Names,
    Style,
    axes_or_new,
)

# Points are complex numbers here, and the labels lie on the unit circle.
_FEW = 8  # labels: up to this many, names lie level and arrows list each window's effect
_BEND = 0.15  # of an arrow's length, so that two opposite arrows lie apart
_LOOP = 0.2  # how far a self-loop reaches out of the circle
_MEANINGS = {EXCITES: "excites", INHIBITS: "inhibits", BOTH: "both, by lag"}
_DASHED: Style = {"color": LINKED, "linestyle": "--", "linewidth": 1.2}


class _Caption(NamedTuple):
    text: str
    colour: str


def draw_arrows(
    ax: Axes | None,
    edges: Sequence[Edge],
    links: Sequence[Link],
    labels: Sequence[Label],
    dated: bool,
) -> Axes:
    """Draw the labels, an arrow for each edge, a dashed line for each link, and a key."""
    few, names = len(labels) <= _FEW, Names(labels)
    longest = max((len(names[label]) for label in labels), default=0)
    margin = 0.2 + 0.07 * max(longest, 8)  # inches that a name takes
    side = 4.2 if few and len(edges) <= 10 else 6.5
    ax = axes_or_new(ax, side + 2 * margin, side + (0.4 if few else 2 * margin))
    reach = 1.1 if few else 1.1 * (1 + 2 * margin / side)  # room for names that radiate
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    ax.set_axis_off()

    pairs = [(edge.parent, edge.child) for edge in edges] + [link.labels for link in links]
    order = _around_circle(pairs, labels)
    turn = -2j * math.pi / max(len(order), 1)
    places = {label: -np.exp(turn * (at + 0.5)) for at, label in enumerate(order)}
    ax.scatter(*_xy(np.array([*places.values()])), s=70, color=INK, zorder=3)
    for link in links:
        ends = np.array([places[label] for label in link.labels])
        ax.plot(*_xy(ends), zorder=0.5, **_DASHED)

    sizes = np.abs([edge.effect for edge in edges])
    largest = sizes[np.isfinite(sizes)].max(initial=1e-9)
    font_size = 8 if few else 6.5
    em = font_size / 72 * ax.figure.dpi * 2 * reach / min(ax.bbox.size)  # in the circle's radii
    boxes = [(place, 0.1 + 0.1j) for place in places.values()]
    loops: dict[Label, _Caption] = {}
    for edge, size in zip(edges, sizes, strict=True):
        start, end = places[edge.parent], places[edge.child]
        caption = _Caption(_describe(edge, dated, few and len(edges) <= 16), _colour(edge))
        width = 0.7 + (3 if few else 2) * min(size / largest, 1)
        if edge.parent == edge.child:
            _draw_arrow(ax, caption.colour, width, path=_loop(start, _LOOP if few else _LOOP / 2))
            loops[edge.child] = caption
            continue
        bend = _BEND if few else _crowded_bend(round((np.log(end / start) / turn).real))
        curve = f"arc3,rad={bend}"
        _draw_arrow(
            ax, caption.colour, width, posA=_xy(start), posB=_xy(end), connectionstyle=curve
        )
        lines = caption.text.split("\n")
        extent = em * complex(0.6 * max(map(len, lines)), 1.4 * len(lines))
        spot = _place_caption(start, end, bend, extent, boxes)
        boxes.append((spot, extent))
        box = {"boxstyle": "round,pad=0.15", "color": "white", "alpha": 0.92, "linewidth": 0}
        font: Style = {"fontsize": font_size, "color": caption.colour, "bbox": box}
        ax.text(*_xy(spot), caption.text, ha="center", va="center", **font)

    for label, place in places.items():
        _name_node(ax, place, names, label, loops.get(label), few)
    _add_key(ax, names, edges, links, drop=0.04 if few else 0)
    return ax


def _add_key(
    ax: Axes, names: Names, edges: Sequence[Edge], links: Sequence[Link], drop: float
) -> None:
    """Put the key under the axes, lowered by `drop` to clear a name at the foot of the circle."""
    key = {
        meaning: Line2D([], [], color=colour, linewidth=2.5)
        for colour, meaning in _MEANINGS.items()
        if colour in map(_colour, edges)
    }
    if links:
        key[LINK_MEANING] = Line2D([], [], **_DASHED)
    if key:
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, -drop), "ncols": 4, "fontsize": 9}
        names.legend(ax, list(key.values()), list(key), **below)


def _xy(point: complex | np.ndarray) -> tuple[Any, Any]:
    return np.real(point), np.imag(point)


def _around_circle(pairs: Sequence[tuple[Label, Label]], labels: Sequence[Label]) -> list[Label]:
    """An order that keeps lines short: swap two labels while that shortens them in all."""
    size = len(labels)
    code = {label: at for at, label in enumerate(labels)}
    starts, ends = ([code[pair[side]] for pair in pairs] for side in range(2))
    seats = np.arange(size)

    def length() -> float:
        return np.abs(np.sin(np.pi * (seats[starts] - seats[ends]) / size)).sum()

    best, improved = length(), True
    while improved and size <= 50:
        improved = False
        for pair in np.transpose(np.triu_indices(size, 1)):
            seats[pair] = seats[pair[::-1]]
            if (tried := length()) < best - 1e-9:
                best, improved = tried, True
            else:
                seats[pair] = seats[pair[::-1]]
    return [labels[at] for at in np.argsort(seats)]


def _colour(edge: Edge) -> str:
    intervals = edge.intervals or [(effect, effect) for effect in edge.effects]
    if any(low > 0 for low, _ in intervals) and any(high < 0 for _, high in intervals):
        return BOTH
    return EXCITES if edge.effect > 0 else INHIBITS


def _describe(edge: Edge, dated: bool, detailed: bool) -> str:
    if not detailed or len(edge.windows) > 3:
        return window(edge.windows[0][0], edge.windows[-1][1], dated)
    return "\n".join(
        f"{window(*lags, dated)} \N{MULTIPLICATION SIGN}{ratio(effect)}"
        for lags, effect in zip(edge.windows, edge.effects, strict=True)
    )


def _crowded_bend(seats: int) -> float:
    """The bend for an arrow that ends so many seats clockwise. None may run through a label."""
    return 2 * _BEND if abs(seats) == 1 else _BEND if seats > 0 else -2 * _BEND


def _place_caption(
    start: complex,
    end: complex,
    bend: float,
    extent: complex,
    boxes: Sequence[tuple[complex, complex]],
) -> complex:
    """The point of an arrow nearest its middle that is clear of the boxes, `(centre, extent)`."""
    chord = end - start
    along = 0.5 + np.array(sorted(range(-8, 9), key=abs)) * 0.035 * min(abs(chord), 1)
    spots = start + chord * (along - 2j * bend * along * (1 - along))  # matplotlib's arc3
    centres, extents = np.transpose(boxes)
    gaps, needed = spots[:, None] - centres, (extent + extents) / 2
    across, upward = (needed.real - abs(gaps.real)).clip(0), (needed.imag - abs(gaps.imag)).clip(0)
    return spots[(across * upward).sum(axis=1).argmin()]


def _draw_arrow(ax: Axes, colour: str, width: float, **course: Any) -> None:
    head: Style = {"arrowstyle": "-|>", "mutation_scale": 7 + 2 * width, "shrinkA": 7, "shrinkB": 7}
    line: Style = {"color": colour, "linewidth": width, "joinstyle": "miter", "clip_on": False}
    ax.add_patch(FancyArrowPatch(**course, **head, **line))


def _loop(place: complex, reach: float) -> Path:
    corners = place * (1 + reach * np.array([0.15 + 0.15j, 1.3 + 1j, 1.3 - 1j, 0.15 - 0.15j]))
    return Path(np.transpose(_xy(corners)), [Path.MOVETO, *[Path.CURVE4] * 3])


def _name_node(
    ax: Axes, place: complex, names: Names, label: Label, loop: _Caption | None, few: bool
) -> None:
    """Write a name outside the circle, with its self-loop's windows beneath it."""
    reach = (_LOOP if few else _LOOP / 2) if loop else 0.02
    right = place.real > 0
    angle = 0 if few else math.degrees(np.angle(place if right else -place))
    side = "center" if few and abs(place.real) < 0.1 else "left" if right else "right"
    x, y = _xy(place * (1 + reach + (0.12 if side == "center" else 0.08 if few else 0.04)))
    common: Style = {"rotation": angle, "rotation_mode": "anchor", "ha": side}
    font: Style = {"fontsize": 11 if few else 9, "color": INK, **names.style}
    ax.text(x, y, names[label], va="bottom" if loop else "center", **common, **font)
    if loop:
        ax.text(x, y, loop.text, color=loop.colour, va="top", fontsize=8 if few else 6.5, **common)
