"""The paper's three refinements of a structure, and their inverses."""

from jgem._errors import InputError
from jgem._events.events import Label, find_label
from jgem.tgem._structure import Structure, structure


def add_edge(graph: Structure, parent: Label, child: Label, horizon: float = 1.0) -> Structure:
    """Add an edge with the single window `(0, horizon]`."""
    if _timescale(graph, parent, child, must_exist=False):
        raise InputError(f"the edge {parent!r} -> {child!r} is already there")
    return _with_timescale(graph, parent, child, [horizon])


def split_window(graph: Structure, parent: Label, child: Label, window: int = 0) -> Structure:
    """Replace an edge's window, counted from 0, by its two halves."""
    ends = _timescale(graph, parent, child)
    _check_window(window, len(ends))
    middle = ([0.0, *ends][window] + ends[window]) / 2
    return _with_timescale(graph, parent, child, [*ends[:window], middle, *ends[window:]])


def extend(graph: Structure, parent: Label, child: Label) -> Structure:
    """Append `(h, 2h]` to an edge whose horizon is `h`."""
    ends = _timescale(graph, parent, child)
    return _with_timescale(graph, parent, child, [*ends, 2 * ends[-1]])


def remove_edge(graph: Structure, parent: Label, child: Label) -> Structure:
    """Remove an edge with all its windows: the inverse of `add_edge`."""
    _timescale(graph, parent, child)
    return _with_timescale(graph, parent, child, [])


def merge_windows(graph: Structure, parent: Label, child: Label, window: int = 0) -> Structure:
    """Join an edge's window, counted from 0, to the next: the inverse of `split_window`."""
    ends = _timescale(graph, parent, child)
    _check_window(window, len(ends) - 1)
    return _with_timescale(graph, parent, child, ends[:window] + ends[window + 1 :])


def retract(graph: Structure, parent: Label, child: Label) -> Structure:
    """Drop an edge's last window: the inverse of `extend`."""
    return _with_timescale(graph, parent, child, _timescale(graph, parent, child)[:-1])


def _names(graph: Structure, parent: Label, child: Label) -> tuple[Label, Label]:
    labels = graph.labels
    return labels[find_label(labels, parent)], labels[find_label(labels, child)]


def _timescale(
    graph: Structure, parent: Label, child: Label, must_exist: bool = True
) -> list[float]:
    parent, child = _names(graph, parent, child)
    ends = graph.timescales.get(child, {}).get(parent, [])
    if must_exist and not ends:
        raise InputError(f"there is no edge {parent!r} -> {child!r}")
    return ends


def _with_timescale(graph: Structure, parent: Label, child: Label, ends: list[float]) -> Structure:
    parent, child = _names(graph, parent, child)
    timescales = graph.timescales
    edges = timescales.get(child, {}) | {parent: ends}
    timescales[child] = {name: lags for name, lags in edges.items() if lags}
    return structure(timescales, graph.labels, graph.threshold)


def _check_window(window: int, choices: int) -> None:
    if not 0 <= window < choices:
        raise InputError(f"window is {window}, but this edge has {choices} to choose from")
