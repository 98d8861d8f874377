"""One edge's effect against lag."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import XAxis
from matplotlib.ticker import FuncFormatter, Locator, NullLocator

from jgem._errors import InputError
from jgem._events.events import Label
from jgem._model import CONFIDENCE, Edge, Fit, Model, as_model, ranked_links
from jgem._verbs.edges import edges
from jgem.plot._sources import spell_lag, wording
from jgem.plot._style import (
    EXCITES,
    FAINT,
    INHIBITS,
    INK,
    Names,
    axes_or_new,
    mark_logarithmic,
    spaced,
)

_WIDE = 30  # a horizon this many times the first window's end gets a logarithmic lag axis
_DIGIT = 0.64  # the width of a digit, in ems
_COLOURS = {1: EXCITES, -1: INHIBITS, 0: FAINT}


def effect(
    model: Model | Fit,
    parent: Label,
    child: Label,
    ax: Axes | None = None,
    *,
    source: str | None = None,
) -> Axes:
    """Draw the factor by which a parent's event moves the child's rate, against the lag.

    A fitted model's 95% intervals are shaded, and grey if they include 1. If the pair has several
    edges, `source` picks one, such as `"neighbours"`. By default it is the edge with no source, or
    else the strongest.
    """
    model = as_model(model)
    wanted = str(parent), str(child)
    found = {
        edge.source: edge for edge in edges(model) if (str(edge.parent), str(edge.child)) == wanted
    }
    edge = found.get(source, next(iter(found.values()), None) if source is None else None)
    if edge is None:
        is_link = any({*map(str, link.labels)} == {*wanted} for link in ranked_links(model))
        reason = ": they are a link, which has no direction" if is_link else ""
        reason = f" with the source {source!r}, only {list(found)}" if found else reason
        raise InputError(f"the model has no edge from {parent!r} to {child!r}{reason}")
    ax = axes_or_new(ax, height=3.4)

    lo, hi = np.transpose(edge.windows)
    intervals = np.array(edge.intervals or np.transpose([edge.effects] * 2))
    frame = effect_frame(edge)
    factors, bands = (np.exp(np.clip(logs, *frame)) for logs in (edge.effects, intervals))
    colours = [_COLOURS[sign] for sign in edge.signs]
    if edge.intervals:
        heights = bands[:, 1] - bands[:, 0]
        ax.bar(lo, heights, hi - lo, bands[:, 0], align="edge", color=colours, alpha=0.25)
    ax.hlines(factors, lo, hi, colours, linewidth=2, clip_on=False)
    ax.axhline(1, color=FAINT, linewidth=0.8, zorder=0)

    if needs_logarithm(edge):
        ax.set_xscale("symlog", linthresh=hi[0], linscale=0.5)
    strongest = edge.windows[int(np.argmax(np.abs(edge.effects)))]
    ticks = [0, hi[-1], *strongest[::-1], *np.unique(edge.windows)]
    ax.xaxis.set_major_locator(_Spaced(ticks, lambda value: spell_lag(edge, value, model.dated)))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set(xlim=(0, 1.1 * hi[-1]), yscale="log", ylim=np.exp(frame))
    ax.xaxis.set_major_formatter(
        FuncFormatter(lambda value, _: spell_lag(edge, value, model.dated))
    )
    mark_logarithmic(ax.yaxis, frame[1] - frame[0], "\N{MULTIPLICATION SIGN}")
    shaded = f", with {CONFIDENCE:.0%} interval" if edge.intervals else ""
    ax.set(xlabel=wording(edge.source).axis, ylabel=f"effect on rate{shaded}")
    names = Names((edge.parent, edge.child) if edge.parent != edge.child else (edge.child,))
    title = names.pair(edge.parent, edge.child)
    title += f" ({edge.source})" if edge.source else ""
    if others := [other or "own sequence" for other in found if other != edge.source]:
        title += f"\nNot drawn: {', '.join(others)}"
    ax.set_title(title, color=INK, fontsize="medium", **names.style)
    return ax


def effect_frame(edge: Edge) -> tuple[float, float]:
    """The log rate ratios that a picture spans. Anything infinite runs to the frame."""
    values = 0, *edge.effects, *np.ravel(edge.intervals or ())
    finite = [value for value in values if abs(value) < 50]
    spare = 0.15 * max(np.ptp(finite), 0.5)
    return min(finite) - spare, max(finite) + spare


def needs_logarithm(edge: Edge) -> bool:
    """Whether the first window would be too narrow to see on a linear axis of lags."""
    return edge.windows[-1][1] > _WIDE * edge.windows[0][1]


class _Spaced(Locator):
    """Of some ticks, the most wanted first, those whose texts have room when they are drawn."""

    axis: XAxis

    def __init__(self, wanted: Sequence[float], spell: Callable[[float], str]) -> None:
        self._wanted = np.array(wanted, float)
        self._letters = np.array([len(spell(value)) + 1.5 for value in wanted])

    def __call__(self) -> list[float]:
        axes = self.axis.axes
        places = axes.get_xaxis_transform().transform([(value, 0) for value in self._wanted])[:, 0]
        em = float(self.axis.majorTicks[0].label1.get_fontsize()) * axes.figure.dpi / 72
        return sorted(self._wanted[spaced(places, self._letters * _DIGIT * em)])
