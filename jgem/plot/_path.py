"""An autoregression's weights along a path of penalties."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from jgem._errors import InputError
from jgem.par import Fit
from jgem.plot._style import FAINT, Names, axes_or_new, mark_logarithmic

_NAMED = 8  # lines


def path(fits: Fit, ax: Axes | None = None) -> Axes:
    """Draw each weight against the falling penalty, from the result of `par.path`.

    The eight weights that leave zero first are named. The top axis counts the weights that are
    not zero.
    """
    if not isinstance(fits, Fit) or np.ndim(fits.penalty) != 1:
        raise InputError("a penalty path needs the result of par.path")
    order = np.argsort(-np.asarray(fits.penalty))
    penalties, weights = np.asarray(fits.penalty)[order], np.asarray(fits.model.weights)[order]
    places = np.argwhere(weights.any(axis=0))  # child, parent, and lag if there are several
    lines = weights[(slice(None), *places.T)].T
    first_out = np.lexsort((-np.abs(lines).sum(axis=1), (lines != 0).argmax(axis=1)))

    ax = axes_or_new(ax, 8.5, 4.2)
    if penalties.all():
        ax.set_xscale("log")
    elif penalties.any():
        ax.set_xscale("symlog", linthresh=penalties[penalties > 0].min())
    rest = np.stack(np.broadcast_arrays(penalties, lines[first_out[_NAMED:]]), axis=-1)
    ax.add_collection(LineCollection(list(rest), color=FAINT, linewidth=0.5, alpha=0.5))
    ax.axhline(0, color=FAINT, linewidth=0.8)

    labels = fits.model.labels
    names, handles, texts = Names(labels, width=20), [], []
    for at in first_out[:_NAMED]:
        child, parent, *lags = places[at]
        handles += ax.plot(penalties, lines[at], marker=".", markersize=3)
        lag = f", lag {lags[0] + 1}" if lags else ""
        texts.append(names.pair(labels[parent], labels[child]) + lag)
    if handles:
        names.legend(ax, handles, texts, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
    ax.xaxis.set_inverted(True)
    if penalties.all():
        mark_logarithmic(ax.xaxis, np.ptp(np.log(penalties)))
    ax.set(xlabel="penalty", ylabel="weight")

    marked = np.unique(np.linspace(0, penalties.size - 1, 7).round().astype(int))
    above = ax.secondary_xaxis("top")
    above.set_ticks(penalties[marked], list(map(str, np.count_nonzero(lines, axis=0)[marked])))
    above.set_ticks([], minor=True)
    above.set_xlabel("weights that are not zero")
    return ax
