"""A label's rate table as a person reads it."""

from jgem import _model
from jgem._display import Table, lag, number, short_names, window
from jgem._errors import InputError
from jgem._events.events import Label, find_label
from jgem.tgem._model import Model

_PERIODS = ((" per second", 1), (" per minute", 60), (" per hour", 3_600), (" per day", 86_400))


def rate_table(model: _model.Model | _model.Fit, label: Label, limit: int | None = 64) -> Table:
    """A label's rate in each state of its windows, to print or to show in a notebook.

    A fitted model adds each state's events, time and 95% interval, and leaves out the states that
    never occurred. `Model.table` gives the same as numbers.

    Args:
        model: A timescale model, or its fit.
        label: The label whose rates to show.
        limit: The most states to show, or None for all.

    Examples:
        >>> from jgem import tgem
        >>> graph = tgem.structure({"B": {"A": [2]}})
        >>> rate_table(tgem.model(graph, {"A": 1, "B": [0.5, 3]}), "B")
        Rate of B, by the events in each window
        A (0, 2]  rate
        --------  ----
        0          0.5
        1+           3
    """
    found = _model.as_model(model)
    if not isinstance(found, Model):
        raise InputError("only a tgem model has rate tables")
    child, names = find_label(found.labels, label), short_names(found.labels)
    windows, threshold = found.structure.windows, found.structure.threshold
    used = found.structure.used[child]
    parents = map(found.structure.name_of, windows.parents[child][used].tolist())
    header = [
        f"{names.get(parent, parent)} {window(float(lo), float(hi), found.dated)}"
        for parent, lo, hi in zip(parents, windows.lo[child], windows.hi[child], strict=False)
    ]
    states = found.table(label)
    visited = [row for row in states if row.duration != 0]
    per, unit = _rate_unit([row.rate for row in visited]) if found.dated else ("", 1)
    title = f"Rate of {names[found.labels[child]]}{per}"
    title += ", by the events in each window" if header else ", which has no parent"

    rows = []
    for row in visited:
        cells: list[object] = [f"{count}{'+' * (count == threshold)}" for count in row.state]
        cells.append(row.rate * unit)
        if row.interval is not None and row.duration is not None:
            interval = " to ".join(number(end * unit) for end in row.interval)
            duration = lag(row.duration, True) if found.dated else row.duration
            cells += [interval, row.events, duration]
        rows.append(cells)
    header.append("rate")
    if found.counts is not None:
        header += [f"{_model.CONFIDENCE:.0%} interval", "events", "duration"]
    unseen = len(states) - len(visited)
    notes = [f"{unseen:,} of the {len(states):,} states never occurred."] if unseen else []
    return Table(header, rows, title, notes, limit)


def _rate_unit(rates: list[float]) -> tuple[str, int]:
    """The shortest usual period in which the highest of some rates gives an event."""
    highest = max(rates, default=0)
    return next((period for period in _PERIODS if highest * period[1] >= 1), _PERIODS[-1])
