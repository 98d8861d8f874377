"""The residuals of a goodness-of-fit test."""

import math

import numpy as np
from matplotlib.axes import Axes

from jgem._display import counted, number
from jgem._errors import InputError
from jgem._verbs.check import GoodnessOfFit
from jgem.plot._style import FAINT, Canvas, Names, axes_or_new

_NAMED = 6  # labels
_POINTS = 400  # of a curve
_BAND = 1.358  # the 95% point of Kolmogorov's distribution


def fit_check(check: GoodnessOfFit, ax: Canvas = None) -> Axes:
    """Draw how far each label's residuals stray from uniform, from `goodness_of_fit`'s result.

    A curve is `sqrt(n)` times the gap between the residuals' distribution and the uniform one, so
    one band serves all labels: under a true model, 95% of the curves stay inside it. The six labels
    with the smallest p-values are named. Those p-values also test the events' number and order.
    """
    if not isinstance(check, GoodnessOfFit):
        raise InputError("a fit check needs the result of jgem.goodness_of_fit")
    ax = axes_or_new(ax, 8.5, 4)
    ax.axhspan(-_BAND, _BAND, color=FAINT, alpha=0.2, linewidth=0)
    grid = np.linspace(0, 1, _POINTS)
    names, handles, texts = Names(check.labels), [], []
    for rank, at in enumerate(np.argsort(check.p_values, kind="stable")):
        residuals = check.uniforms[at]
        below = np.searchsorted(residuals, grid, side="right")
        curve = (below - grid * residuals.size) / math.sqrt(residuals.size or 1)
        if rank < _NAMED:
            handles += ax.plot(grid, curve, linewidth=1.2, zorder=3)
            texts.append(f"p = {number(check.p_values[at], 2)} for {names[check.labels[at]]}")
        else:
            ax.plot(grid, curve, color=FAINT, linewidth=0.5, alpha=0.6)
    names.legend(ax, handles, texts, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
    ax.set(xlim=(0, 1), xlabel="residual", ylabel="departure from uniform, with 95% band")
    title = f"p = {number(check.p_value, 2)} over {counted(len(check.labels), 'label')}"
    ax.set_title(title, loc="left", fontsize="small")
    return ax
