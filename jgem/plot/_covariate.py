"""A label's rate against one covariate, or two."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap

from jgem._context.responses import CovariateResponse
from jgem._display import counted
from jgem._errors import InputError
from jgem._events.events import Label
from jgem._host import to_numpy
from jgem._model import Fit, Model, as_model
from jgem._rates.model import WindowModel
from jgem.plot._style import (
    EXCITES,
    FAINT,
    INHIBITS,
    INK,
    Canvas,
    Names,
    add_ratio_bar,
    axes_or_new,
    mark_logarithmic,
)

_MOST_CATEGORIES = 30
_MEANING = "rate against its usual level"


def covariate(
    model: Model | Fit, label: Label, name: str, other: str | None = None, ax: Canvas = None
) -> Axes:
    """Draw the factor by which a covariate moves a label's rate, or a map of it for two.

    This is the partial dependence that `model.covariate_response` gives. Of a covariate's
    categories, the 30 commonest are drawn.
    """
    if not isinstance(model := as_model(model), WindowModel):
        raise InputError("only a log-linear or a tgem model depends on covariates")
    if not isinstance(other, str | None) or other == name:
        raise InputError("other must name a second covariate; axes are given as ax=")
    whole = to_numpy(model).covariate_response(label, name, other)
    kept = tuple(np.s_[: _MOST_CATEGORIES if _is_named(axis) else None] for axis in whole.axes)
    axes = tuple(axis[own] for axis, own in zip(whole.axes, kept, strict=True))
    response = CovariateResponse(whole.names, axes, whole.effects[kept])

    ax = _draw_curve(ax, response) if other is None else _draw_map(ax, response)
    for axis, text, values in zip((ax.xaxis, ax.yaxis), response.names, axes, strict=False):
        _name_axis(axis, text, values)
    names, hidden = Names([label]), sum(map(len, whole.axes)) - sum(map(len, axes))
    title = names[label] + (f" (not drawn: {counted(hidden, 'rarer value')})" if hidden else "")
    ax.set_title(title, color=INK, fontsize="medium", **names.style)
    return ax


def _is_named(values: np.ndarray) -> bool:
    return not np.issubdtype(values.dtype, np.number)


def _places(values: np.ndarray) -> np.ndarray:
    return np.arange(len(values)) if _is_named(values) else values


def _draw_curve(canvas: Canvas, response: CovariateResponse) -> Axes:
    ax, [values], factors = axes_or_new(canvas, 5.6, 3.6), response.axes, np.exp(response.effects)
    if _is_named(values):
        colours = np.where(factors > 1, EXCITES, INHIBITS).tolist()
        ax.bar(_places(values), factors - 1, 0.7, bottom=1, color=colours)
    else:
        ax.plot(values, factors, color=INK, linewidth=1.5, marker="." if len(values) < 30 else "")
        for side, colour in ((np.maximum, EXCITES), (np.minimum, INHIBITS)):
            ax.fill_between(values, 1, side(factors, 1), color=colour, alpha=0.25, linewidth=0)
    ax.axhline(1, color=FAINT, linewidth=0.8, zorder=0)
    low, high = response.effects.min(initial=-0.1), response.effects.max(initial=0.1)
    spare = 0.1 * (high - low)
    ax.set(yscale="log", ylim=np.exp([low - spare, high + spare]), ylabel=_MEANING)
    mark_logarithmic(ax.yaxis, high - low + 2 * spare, "\N{MULTIPLICATION SIGN}")
    return ax


def _draw_map(canvas: Canvas, response: CovariateResponse) -> Axes:
    ax, reach = axes_or_new(canvas, 5.6, 4.2), np.abs(response.effects).max(initial=0.1)
    colours = LinearSegmentedColormap.from_list("effect", [INHIBITS, "white", EXCITES])
    across, upward = (_borders(_places(values)) for values in response.axes)
    mesh = ax.pcolormesh(
        across, upward, response.effects.T, cmap=colours, vmin=-reach, vmax=reach, rasterized=True
    )
    add_ratio_bar(ax, mesh, reach, label=_MEANING)
    ax.spines[:].set_visible(True)
    return ax


def _borders(centres: np.ndarray) -> np.ndarray:
    """The borders of cells around rising centres. Matplotlib would give a lone one no width."""
    halves = np.diff(centres) / 2 if centres.size > 1 else np.array([0.5])
    return np.array([centres[0] - halves[0], *(centres[:-1] + halves), centres[-1] + halves[-1]])


def _name_axis(axis: Axis, name: str, values: np.ndarray) -> None:
    names = Names([name], width=50)
    axis.set_label_text(names[name], **names.style)
    if _is_named(values):
        names = Names(values.tolist(), width=16)
        texts = [names[value] for value in values.tolist()]
        is_crowded = axis is axis.axes.xaxis and len(texts) * max(map(len, texts)) > 45
        size = 9 if len(texts) <= 20 else 7
        axis.set_ticks(
            _places(values), texts, rotation=90 * is_crowded, fontsize=size, **names.style
        )
