"""Figures, held as plain data so that they can be saved with the results and drawn later."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .evidence import Estimate, finite

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#555555")
_CONTROL_COLOUR = "#c62828"


@dataclass(frozen=True)
class Series:
    """Points with bars, or a line. Series of one name share a colour and an entry in the legend."""

    name: str
    kind: Literal["measured", "control", "line"]
    x: list[float] | list[str]
    y: list[list[float | None]]  # the values, then for points the two ends of their bars


@dataclass(frozen=True)
class Panel:
    """One pair of axes. `log` names those that are logarithmic."""

    title: str
    x_label: str
    y_label: str
    series: list[Series]
    log: Literal["", "x", "y", "xy"] = ""


def points(name: str, x: ArrayLike, estimate: Estimate, is_control: bool = False) -> Series:
    """Measurements with their intervals."""
    kind: Literal["control", "measured"] = "control" if is_control else "measured"
    return Series(name, kind, np.asarray(x).tolist(), [finite(part) for part in estimate])


def line(name: str, x: ArrayLike, y: ArrayLike) -> Series:
    """A prediction, or a path."""
    return Series(name, "line", np.asarray(x).tolist(), [finite(np.broadcast_to(y, np.shape(x)))])


def draw(panels: Sequence[Panel]) -> bytes:
    """The panels side by side, as a PNG."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.4 * len(panels), 4.0), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        _draw_panel(axes, panel)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return image.getvalue()


def _draw_panel(axes: "Axes", panel: Panel) -> None:
    from matplotlib.ticker import LogLocator, NullLocator

    colours: dict[str, str] = {}
    handles: dict[str, Any] = {}
    for series in panel.series:
        is_control = series.kind == "control"
        unused = _CONTROL_COLOUR if is_control else _COLOURS[len(colours) % len(_COLOURS)]
        colour = colours.setdefault(series.name, unused)
        y, *ends = np.array(series.y, float)
        style: dict[str, Any] = {"color": colour, "linewidth": 1.2}
        if ends:
            style |= {"marker": "x" if is_control else "o", "markersize": 4, "linestyle": "none"}
            handle: Any = axes.errorbar(series.x, y, np.abs(np.array(ends) - y), capsize=2, **style)
        elif isinstance(series.x[0], str):  # categories have no order for a line to follow
            (handle,) = axes.plot(series.x, y, "_", markersize=22, **style)
            axes.margins(x=0.15)
        else:
            (handle,) = axes.plot(series.x, y, **style)
        handles.setdefault(series.name, handle)

    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    axes.set_title(panel.title, fontsize=10)
    if "y" in panel.log:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_locator(NullLocator())
    if "x" in panel.log:
        axes.set_xscale("log")
        axes.set_xticks(panel.series[0].x, [f"{x:g}" for x in panel.series[0].x])
        axes.xaxis.set_minor_locator(NullLocator())
    axes.spines[["top", "right"]].set_visible(False)
    below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2), "ncols": 2}
    axes.legend(handles.values(), handles.keys(), fontsize=8, frameon=False, **below)
