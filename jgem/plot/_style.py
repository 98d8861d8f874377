"""What all pictures share: colours, new axes, and labels that stay text."""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from jgem._display import number, printable, ratio, short_names
from jgem._events.events import Label

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
EXCITES, INHIBITS, BOTH, GREEN = "#d55e00", "#0072b2", "#cc79a7", "#009e73"
INK, FAINT, LINKED = "#333333", "#999999", "#808080"
LINK_MEANING = "link, no direction"

Style: TypeAlias = dict[str, Any]  # keyword arguments for an artist
Canvas: TypeAlias = Axes | Figure | None  # an empty figure keeps a picture out of pyplot


def axes_or_new(canvas: Canvas, width: float = 6.4, height: float = 4.0) -> Axes:
    """The caller's axes, or new ones that fill a figure of this size in inches."""
    if isinstance(canvas, Axes):
        return canvas
    if canvas is None:
        from matplotlib import pyplot

        canvas = pyplot.figure()
    canvas.set_size_inches(width, height)
    canvas.set_layout_engine("compressed")
    ax = canvas.add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def lag_unit(dated: bool) -> str:
    """What to put after the name of a time axis."""
    return " (s)" if dated else ""


def mark_logarithmic(axis: Axis, span: float, prefix: str = "") -> None:
    """Mark a logarithmic axis that spans this many nats with a few plain numbers."""
    marks = (1, 1.2, 1.5, 2, 3, 4, 6, 8) if span < 2 else (1, 2, 5) if span < 7 else (1,)
    axis.set_major_locator(LogLocator(subs=marks))
    axis.set_major_formatter(FuncFormatter(lambda value, _: prefix + number(value)))
    axis.set_minor_formatter(NullFormatter())


def add_ratio_bar(ax: Axes, image: ScalarMappable, reach: float, **options: Any) -> None:
    """A key to colours that stand for log rate ratios within `reach` of zero."""
    bar, marks = ax.figure.colorbar(image, ax=ax, **options), np.linspace(-reach, reach, 5)
    bar.set_ticks(list(marks), labels=[f"\N{MULTIPLICATION SIGN}{ratio(mark)}" for mark in marks])


def spaced(places: Sequence[float] | np.ndarray, sizes: Sequence[float] | np.ndarray) -> list[int]:
    """The texts along an axis that have room, if the first have the first claim."""
    kept: list[int] = []
    for at, (place, size) in enumerate(zip(places, sizes, strict=True)):
        if all(2 * abs(place - places[other]) >= size + sizes[other] for other in kept):
            kept.append(at)
    return kept


class Names:
    """Labels as matplotlib can draw them.

    Attributes:
        style: Properties for any text that holds a name. They turn off formulas, and add installed
            fonts for the scripts that the usual font lacks.
    """

    def __init__(self, labels: Sequence[Label], width: int = 28) -> None:
        usual = font_manager.findfont(font_manager.FontProperties())
        missing = set("".join(map(printable, labels))) - _characters(usual)
        families = list(mpl.rcParams["font.family"])
        for font in _regular_fonts():
            if missing and not missing.isdisjoint(covered := _characters(font.fname)):
                families.append(font.name)
                missing -= covered
        # Without a font, escapes at least tell labels apart, where matplotlib would draw boxes.
        escapes = {ord(char): char.encode("unicode_escape").decode() for char in missing}
        self._names = short_names(labels, width, lambda label: printable(label).translate(escapes))
        self.style: Style = {"parse_math": False, "usetex": False, "fontfamily": families}

    def __getitem__(self, label: Label) -> str:
        return self._names[label]

    def pair(self, parent: Label, child: Label) -> str:
        """An edge's name. The marks keep its direction between names written right to left."""
        mark = "\N{LEFT-TO-RIGHT MARK}"
        return f"{mark}{self[parent]}{mark} \N{RIGHTWARDS ARROW} {self[child]}{mark}"

    def legend(
        self, ax: Axes, handles: Sequence[Artist], texts: Sequence[str], **options: Any
    ) -> Legend:
        """A legend whose texts hold names. They are set late: matplotlib drops any like `_a`."""
        legend = ax.legend(handles, ["-"] * len(handles), frameon=False, **options)
        for entry, text in zip(legend.get_texts(), texts, strict=True):
            entry.set(text=text, **self.style)
        return legend


def _regular_fonts() -> list[font_manager.FontEntry]:
    """The installed upright fonts, sans-serif first. Last Resort has only placeholder glyphs."""
    fonts = (
        font
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
    )
    return sorted(fonts, key=lambda font: ("Sans" not in font.name, font.name))


@functools.lru_cache(maxsize=8)
def _characters(path: str) -> frozenset[str]:
    return frozenset(map(chr, font_manager.get_font(path).get_charmap()))
