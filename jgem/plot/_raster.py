"""Events along time, with the rates that a model gives them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from jgem._display import counted, moment, number
from jgem._errors import InputError
from jgem._events.events import Events, Label, as_events, find_label
from jgem._events.times import as_duration
from jgem._host import full_precision
from jgem._model import Fit, Model, as_model
from jgem._verbs.inputs import matched
from jgem._verbs.moments import find_sequences
from jgem.plot._style import EXCITES, INK, Names, axes_or_new, lag_unit

_MOST_ROWS = 30
_EVENTS_A_ROW = 25  # in the default span, on average


def raster(
    events: Events,
    model: Model | Fit | None = None,
    ax: Axes | None = None,
    *,
    start: float = 0,
    duration: float | None = None,
    sequence: Label | None = None,
    labels: Sequence[Label] | None = None,
) -> Axes:
    """Draw a row of marks for each label's events and, given a model, its rate above them.

    Each rate is drawn from zero to its peak in the picture, which is written on the right. Time
    that was not observed is grey.

    Args:
        events: The log.
        model: A model or a fit.
        ax: Where to draw. By default, a new figure.
        start: How long after the start of the sequence the picture begins.
        duration: The length of time to show. By default, about 25 events a row.
        sequence: The name of the sequence. By default, the one with most events.
        labels: The rows. By default, the 30 busiest labels.
    """
    model = None if model is None else as_model(model)
    with full_precision():
        events = as_events(events) if model is None else matched(model, events)
    codes = events.sequence_codes
    if sequence is None:
        chosen = int(np.bincount(codes, minlength=1).argmax())
    else:
        chosen = find_sequences(events, sequence).item()

    def elapsed(ticks: np.ndarray) -> np.ndarray:
        return (ticks - events.starts[chosen]) * float(events.tick)

    times, kinds = elapsed(events.ticks[codes == chosen]), events.codes[codes == chosen]
    if labels is None:
        busiest = np.argsort(-np.bincount(kinds, minlength=len(events.labels)), kind="stable")
        rows = sorted(busiest[:_MOST_ROWS].tolist())
    else:
        rows = [find_label(events.labels, label) for label in labels]
    last = float(elapsed(events.ends[chosen]))
    if not 0 <= start < last:
        raise InputError(f"start counts from the sequence's own: it must lie in [0, {last:g})")
    if duration is None:
        later = np.append(times[(times > start) & np.isin(kinds, rows)], last)
        end = later[min(_EVENTS_A_ROW * len(rows), later.size - 1)]
    else:
        end = min(start + as_duration(duration), last)

    ax = axes_or_new(ax, 9, 1 + len(rows) * (0.55 if len(rows) <= 8 else 0.28))
    visible = (times >= start) & (times <= end)
    for row, code in enumerate(rows):
        low, high = (row - 0.3, row + 0.3) if model is None else (row + 0.05, row + 0.4)
        ax.vlines(times[visible & (kinds == code)], low, high, INK, linewidth=0.7)
    if events.gaps is not None:
        gaps = np.clip(elapsed(events.gaps), start, end)
        for lo, hi in gaps[gaps[:, 0] < gaps[:, 1]]:
            ax.axvspan(lo, hi, color="#e4e4e4", linewidth=0, zorder=1.5)  # it covers the rates
    if model is not None:
        with full_precision():
            paths = {
                code: path for code, path in enumerate(model.rate_paths(events)) if code in rows
            }
        for row, code in enumerate(rows):
            starts, ends = elapsed(paths[code].starts), elapsed(paths[code].ends)
            inside = (ends > start) & (starts < end)
            _draw_rate(ax, row, starts[inside], ends[inside], paths[code].rates[inside])
        _write_in_margin(ax, -0.5, "peak\nrate" + " (/s)" * events.dated, "bottom")

    names = Names(events.labels)
    texts = [names[events.labels[code]] for code in rows]
    ax.set_yticks(range(len(rows)), texts, fontsize=9, **names.style)
    ax.tick_params(axis="y", length=0)
    ax.set(xlim=(start, end), ylim=(len(rows) - 0.5, -0.5))
    origin = moment(events.origins[chosen], events.dated)
    ax.set_xlabel(f"time{lag_unit(events.dated)}" + (f" since {origin}" if origin != "0" else ""))
    omitted = len(events.labels) - len(rows) if labels is None else 0
    _add_title(ax, events.sequence_names, chosen, omitted)
    return ax


def _draw_rate(ax: Axes, row: int, starts: np.ndarray, ends: np.ndarray, rates: np.ndarray) -> None:
    # A path may be cut where the rate does not change. Those pieces are drawn as one.
    firsts, lasts = np.diff(rates, prepend=np.nan) != 0, np.diff(rates, append=np.nan) != 0
    starts, ends, rates = starts[firsts], ends[lasts], rates[firsts]
    peak, floor = rates.max(initial=0), row + 0.4
    heights = floor - 0.8 * np.repeat(rates, 2) / (peak or 1)
    corners = np.column_stack([starts, ends]).ravel()
    ax.fill_between(corners, floor, heights, color=EXCITES, alpha=0.4, linewidth=0.4)
    _write_in_margin(ax, row, number(peak), "center")


def _write_in_margin(ax: Axes, row: float, text: str, align: str) -> None:
    ax.text(1.005, row, text, transform=ax.get_yaxis_transform(), va=align, fontsize=7, color=INK)


def _add_title(ax: Axes, sequences: Sequence[Label], chosen: int, omitted: int) -> None:
    names = Names([sequences[chosen]])
    notes = [f"Sequence {names[sequences[chosen]]}"] if len(sequences) > 1 else []
    notes += [f"Not drawn: {counted(omitted, 'quieter label')}"] if omitted else []
    ax.set_title(". ".join(notes), loc="left", fontsize="small", **names.style)
