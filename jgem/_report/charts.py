"""The shapes of an edge's two small charts, which the template draws as SVG.

Matplotlib would take a tenth of a second and some 30 kB for each of several hundred edges.
"""

from typing import NamedTuple

import numpy as np

from jgem._display import lag, ratio
from jgem._model import Edge
from jgem._report.correlogram import Correlogram
from jgem.plot._effect import effect_frame, needs_logarithm
from jgem.plot._sources import spell_lag
from jgem.plot._style import spaced

WIDTH, HEIGHT = 200, 80  # of the area inside the axes, in pixels
_LETTER = 6.0  # pixels
_LINE = 11.0
_TIMES = "\N{MULTIPLICATION SIGN}"


class Chart(NamedTuple):
    """SVG path data by style class, in drawing order, and the ticks as `(pixel, text)`."""

    paths: dict[str, str]
    across: list[tuple[float, str]]
    upward: list[tuple[float, str]]


def response_chart(edge: Edge, dated: bool) -> Chart:
    """The factor on the child's rate in each window, with its interval."""
    lags, (bottom, top) = np.array(edge.windows), effect_frame(edge)
    stretched = np.log1p(lags / lags[0, 1]) if needs_logarithm(edge) else lags
    xs = WIDTH * stretched / stretched.max()

    def y(effects: object) -> np.ndarray:
        return HEIGHT * (top - np.clip(np.asarray(effects), bottom, top)) / (top - bottom)

    paths = {"level": f"M0 {y(0):.1f}H{WIDTH}"}
    effects, signs = np.array(edge.effects), np.array(edge.signs)
    for name, sign in (("unclear", 0), ("excites", 1), ("inhibits", -1)):
        own = signs == sign
        if edge.intervals:
            paths[f"band {name}"] = _boxes(*xs[own].T, *y(edge.intervals)[own].T)
        steps = zip(xs[own], y(effects[own]), strict=True)
        paths[f"step {name}"] = "".join(f"M{lo:.1f} {at:.1f}H{hi:.1f}" for (lo, hi), at in steps)

    clearest = edge.effects.index(edge.effect)
    ends = [(0, 0), (xs[-1, 1], lags[-1, 1]), *zip(xs[clearest], lags[clearest], strict=True)]
    ends += zip(xs.flat, lags.flat, strict=True)
    across = [(x, spell_lag(edge, end, dated)) for x, end in ends]
    marks = edge.effect, 0, effects.max(), effects.min()
    upward = [(float(y(mark)), _TIMES + ratio(mark)) for mark in marks]
    return _chart(paths, across, upward)


def counts_chart(found: Correlogram, dated: bool) -> Chart:
    """Bars of the child's events before and after the parent, and a line for chance."""
    counts, expected = (np.append(both[0, ::-1], both[1]) for both in found[1:3])
    xs, half = np.linspace(0, WIDTH, counts.size + 1), counts.size // 2
    top = max(counts.max(), expected.max(), 1)
    heights, chance = (HEIGHT * (1 - values / top) for values in (counts, expected))
    bars = np.stack([xs[:-1] + 0.3, xs[1:] - 0.3, np.full(counts.size, HEIGHT), heights])
    steps = "".join(f"V{at:.1f}H{x:.1f}" for at, x in zip(chance, xs[1:], strict=True))
    paths = {
        "before": _boxes(*bars[:, :half]),
        "after": _boxes(*bars[:, half:]),
        "level": f"M{WIDTH / 2} 0V{HEIGHT}",
        "chance": f"M0 {chance[0]:.1f}{steps}",
    }
    reach = lag(half * found.width, dated)
    across = [(WIDTH / 2, "parent"), (0, f"\N{MINUS SIGN}{reach}"), (WIDTH, f"+{reach}")]
    return _chart(paths, across, [(HEIGHT, "0"), (heights.min(), f"{counts.max():,}")])


def _boxes(*sides: np.ndarray) -> str:
    return "".join(
        f"M{left:.1f} {low:.1f}V{high:.1f}H{right:.1f}V{low:.1f}z"
        for left, right, low, high in zip(*sides, strict=True)
        if low != high
    )


def _chart(paths: dict[str, str], across: list, upward: list) -> Chart:
    """Leave out the empty paths, and the later of two ticks that would overprint."""

    def thinned(ticks: list[tuple[float, str]], sizes: list[float]) -> list[tuple[float, str]]:
        kept = spaced([place for place, _ in ticks], sizes)
        return [(round(float(ticks[at][0]), 1), ticks[at][1]) for at in kept]

    return Chart(
        {name: path for name, path in paths.items() if path},
        thinned(across, [_LETTER * (len(text) + 1) for _, text in across]),
        thinned(upward, [_LINE] * len(upward)),
    )
