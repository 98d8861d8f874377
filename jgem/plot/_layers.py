"""A layered layout, by Sugiyama's method, with room for a caption on each line.

As in Graphviz's dot, a caption is laid out as one more box, half way along its line. Points and
sizes are complex numbers, in typographic points.
"""

from collections.abc import Sequence
from itertools import pairwise
from random import Random
from typing import Any, NamedTuple

import numpy as np
from fast_sugiyama import from_edges
from jaxtyping import Complex
from matplotlib.path import Path

_LANE_GAP = 7.0  # between two boxes of one layer
_LAYER_GAP = 22.0  # the least between two layers, where lines change lanes
_STEEPEST = 4  # steeper lines would run together
_STUB = 4.0  # the straight end of a line, for its head
_TRIES, _MOST_RETRIED = 12, 60  # layouts to choose from, for up to so many lines
_SCREEN = 900.0  # the width that can be read without scrolling sideways


class Layout(NamedTuple):
    """Where everything goes.

    Attributes:
        centres: Those of the nodes, and then of each line's caption.
        lines: Each line, from its first node's border to its second's.
        corners: The lower left and the upper right of it all.
    """

    centres: Complex[np.ndarray, "box"]
    lines: list[Path]
    corners: tuple[complex, complex]


def lay_out(sizes: Complex[np.ndarray, "box"], pairs: Sequence[tuple[int, int]]) -> Layout:
    """Place the nodes from left to right, or downwards if only that is narrow enough to read.

    Args:
        sizes: The width and height of each node, and then of each pair's caption.
        pairs: The nodes that each line joins. They must form no cycle.
    """
    # The library's sweeps stop at a local optimum, which depends on how the boxes are numbered.
    tries = range(_TRIES if len(pairs) <= _MOST_RETRIED else 1)
    grids = (_grid(len(sizes) - len(pairs), pairs, seed) for seed in tries)
    cells, routes = min(grids, key=lambda grid: _untidiness(*grid))
    boxes, sizes = len(sizes), np.append(sizes, np.zeros(len(cells) - len(sizes)))
    across = _spread(cells, routes, sizes, turn=1)
    down = _spread(cells, routes, sizes.imag + 1j * sizes.real, turn=-1j)

    wide, narrow = ((layout.corners[1] - layout.corners[0]).real for layout in (across, down))
    chosen = down if wide > _SCREEN and narrow < 0.8 * wide else across
    return chosen._replace(centres=chosen.centres[:boxes])


def _untidiness(cells: np.ndarray, routes: list[list[int]]) -> tuple[int, float]:
    """The crossings, and then how far the lines move sideways."""
    steps = np.array([step for route in routes for step in pairwise(route)], int).reshape(-1, 2)
    starts, ends = cells[steps.T]
    crossings = 0
    for layer in np.unique(starts.real):
        old, new = (side.imag[starts.real == layer] for side in (starts, ends))
        crossings += int(np.sum((old[:, None] < old) & (new[:, None] > new)))
    return crossings, np.abs((ends - starts).imag).sum()


def _grid(
    nodes: int, pairs: Sequence[tuple[int, int]], seed: int
) -> tuple[np.ndarray, list[list[int]]]:
    """The layer and the lane of each node, caption and bend; and those that each line visits."""
    halves = [
        half
        for caption, (first, second) in enumerate(pairs, start=nodes)
        for half in ((first, caption), (caption, second))
    ]
    # The library numbers the bends from the count of the boxes that it is given.
    boxes = sorted({box for half in halves for box in half})
    if seed:
        Random(seed).shuffle(boxes)
    numbers, lone = {box: at for at, box in enumerate(boxes)}, set(range(nodes)) - set(boxes)
    numbered = [(numbers[first], numbers[second]) for first, second in halves]
    parts: Any = from_edges(numbered, vertex_spacing=100, dummy_vertices=True) if pairs else []

    cells: dict[int, complex] = {}
    following, preceding, lane = {}, {}, 0.0
    for places, _, _, steps in sorted(
        parts, key=lambda part: min(boxes[at] for at, _ in part[0] if at < len(boxes))
    ):
        known = {at: boxes[at] for at, _ in places if at < len(boxes)}
        bends = sorted(at for at, _ in places if at not in known)
        fresh = max(nodes + len(pairs), max(cells, default=0) + 1)
        known |= {at: fresh + count for count, at in enumerate(bends)}
        spots = np.array([spot for _, spot in places]) / 100
        layers, lanes = spots[:, 1].max() - spots[:, 1], lane + spots[:, 0] - spots[:, 0].min()
        cells.update(zip((known[at] for at, _ in places), layers.round() + 1j * lanes, strict=True))
        for first, second in steps:
            following[known[first]], preceding[known[second]] = known[second], known[first]
        lane = lanes.max() + 1.25
    columns = max(int(max((cell.real for cell in cells.values()), default=0)) // 2 + 1, 3)
    for count, node in enumerate(sorted(lone)):
        cells[node] = 2 * (count % columns) + 1j * (lane + count // columns)

    routes = [[caption] for caption in range(nodes, nodes + len(pairs))]
    for route in routes:
        while route[0] >= nodes:
            route.insert(0, preceding[route[0]])
        while route[-1] >= nodes:
            route.append(following[route[-1]])
    return np.array([cells[box] for box in range(len(cells))], complex), routes


def _spread(cells: np.ndarray, routes: list[list[int]], sizes: np.ndarray, turn: complex) -> Layout:
    """Give layers and lanes the room that their boxes need. Layers follow the direction `turn`."""
    layers = cells.real.astype(int)
    depths = np.zeros(layers.max(initial=0) + 1)
    np.maximum.at(depths, layers, sizes.real)
    sideways = -cells.imag * (sizes.imag.max(initial=0) + _LANE_GAP)
    gaps = np.full(depths.size, _LAYER_GAP)
    for route in routes:
        np.maximum.at(gaps, layers[route[:-1]], np.abs(np.diff(sideways[route])) / _STEEPEST)
    middles = np.cumsum(depths + gaps) - gaps - depths / 2
    centres = middles[layers] + 1j * sideways

    # The lines at one side of a box are spread along it, in the order in which they leave.
    ports = {}
    for end, neighbour, side in ((0, 1, 1), (-1, -2, -1)):
        ordered = sorted(routes, key=lambda route: centres[route[neighbour]].imag)
        for node in {route[end] for route in routes}:
            own = [route[neighbour] for route in ordered if route[end] == node]
            for place, box in enumerate(own):
                offset = ((place + 0.5) / len(own) - 0.5) * sizes[node].imag
                ports[node, box] = centres[node] + side * sizes[node].real / 2 + 1j * offset

    lines = []
    for route in routes:
        start, end = ports[route[0], route[1]], ports[route[-1], route[-2]]
        lanes = [start.imag, *centres[route[1:-1]].imag, end.imag]
        points, codes = [start], [Path.MOVETO]
        for layer, (old, new) in enumerate(pairwise(lanes), start=layers[route[0]]):
            # A line runs straight through a layer, and so can meet no box but its own.
            entry = middles[layer] + depths[layer] / 2
            along = entry + np.array([_STUB, gaps[layer] / 2, gaps[layer] / 2, gaps[layer] - _STUB])
            points += list(along + 1j * np.array([old, old, new, new]))
            codes += [Path.LINETO, *[Path.CURVE4] * 3]
        turned = np.array([*points, end]) * turn
        lines.append(Path(np.stack([turned.real, turned.imag], 1), [*codes, Path.LINETO]))

    rim = np.concatenate([centres - sizes / 2, centres + sizes / 2]) * turn if cells.size else 0j
    xs, ys = np.real(rim), np.imag(rim)
    corners = complex(np.min(xs), np.min(ys)), complex(np.max(xs), np.max(ys))
    return Layout(centres * turn, lines, corners)
