"""Edges, links and events out: to data frames, CSV, Parquet and networkx."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from jgem._errors import InputError
from jgem._events.events import Events, Label, require_events
from jgem._events.times import coarsest
from jgem._files.atomic import replacing
from jgem._files.formats import JSON, NOT_TEXT, PARQUET, format_of
from jgem._files.spelling import as_cell
from jgem._model import Edge, Fit, Model, as_model
from jgem._verbs.edges import edges, links

if TYPE_CHECKING:
    import networkx
    import pandas

Target = str | os.PathLike[str] | TextIO
EDGE_COLUMNS = (
    *("parent", "child", "windows"),
    *("effect", "effect_low", "effect_high", "evidence", "p_value"),
    *("source", "extra", "delay", "share", "inhibits"),
)
_TEXT_COLUMNS = ("windows", "source", "inhibits")
LINK_COLUMNS = ("label", "other_label", "reach", "effect", "evidence")
CHUNK = 1 << 16
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class _Pairs(NamedTuple):
    """A table of edges or links. The first two cells of a row are labels."""

    columns: Sequence[str]
    rows: list[tuple[Any, ...]]


def edges_to_frame(model: Model | Fit, *, by_window: bool = False) -> "pandas.DataFrame":
    """A pandas frame with a row for each edge, strongest first, or for each window of each edge.

    The columns are `parent`, `child`, `windows` (as text), `effect` (a log rate ratio), its 95%
    interval `effect_low` and `effect_high`, the edge's `evidence`, `p_value`, `source`, `extra`,
    `delay` and `share`, and `inhibits`: the windows in which it clearly inhibits, as text. With
    `by_window`, the numbers `lag_low` and `lag_high` take the place of `windows`.

    Example:
        >>> from jgem import tgem
        >>> model = tgem.model(tgem.structure({"B": {"A": [2]}}), {"A": 1, "B": [1, 3]})
        >>> edges_to_frame(model).iloc[0, :3].tolist()
        ['A', 'B', '(0, 2]']
    """
    return _as_frame(_edge_table(model, by_window))


def write_edges(model: Model | Fit, target: Target, *, by_window: bool = False) -> None:
    """Write `edges_to_frame` to a CSV or `.parquet` file, or as CSV to an open text stream.

    In CSV, a label that a spreadsheet would run as a formula gets an apostrophe before it.
    """
    _write_pairs(_edge_table(model, by_window), target)


def links_to_frame(model: Model | Fit) -> "pandas.DataFrame":
    """A pandas frame with a row for each of `jgem.links`, strongest first.

    The columns are `label` and `other_label`, whose order means nothing, `reach` (the longest
    lag), `effect` (a log rate ratio) and `evidence`.
    """
    return _as_frame(_link_table(model))


def write_links(model: Model | Fit, target: Target) -> None:
    """Write `links_to_frame`, in the formats of `write_edges`."""
    _write_pairs(_link_table(model), target)


def to_networkx(model: Model | Fit) -> "networkx.DiGraph":
    """A graph with a node for each label, and an arrow from each parent to its child.

    An arrow has the columns of `edges_to_frame` that are known, and `weight`, the size of its
    effect. All are text or numbers, so networkx can write the graph as GraphML or GEXF. XML
    cannot hold control characters, so in a node's name they are written as escapes.

    If a pair has an edge for each of several sources, its arrow is that of the strongest, and its
    `others` holds the rows of the rest as JSON text.

    A link has no direction, so it is no arrow, and no path runs along it. `graph.graph["links"]`
    holds the rows of `links_to_frame` as JSON text, with the nodes' names, which GraphML keeps.

    Example:
        >>> from jgem import tgem
        >>> model = tgem.model(tgem.structure({"B": {"A": [2]}}), {"A": 1, "B": [1, 3]})
        >>> list(to_networkx(model).successors("A"))
        ['B']
    """
    import networkx

    graph = networkx.DiGraph()
    nodes = _node_names(as_model(model).labels)
    graph.add_nodes_from(nodes.values())
    names, rows = _edge_table(model, by_window=False)
    pairs: dict[tuple[Label, Label], list[dict[str, Any]]] = {}
    for parent, child, *rest in rows:
        known = {name: cell for name, cell in zip(names[2:], rest, strict=True) if cell is not None}
        pairs.setdefault((nodes[parent], nodes[child]), []).append(known)
    for pair, (strongest, *others) in pairs.items():
        more = {"others": json.dumps(others)} if others else {}
        graph.add_edge(*pair, weight=abs(strongest["effect"]), **strongest, **more)
    linked = [
        dict(zip(LINK_COLUMNS, (nodes[label], nodes[other], *rest), strict=True))
        for label, other, *rest in _link_table(model).rows
    ]
    graph.graph["links"] = json.dumps(linked)
    return graph


def events_to_frame(events: Events) -> "pandas.DataFrame":
    """A pandas frame of `time` and `label`, and of any `sequence`, `mark` and `until`.

    It has every event, history included, but not the observed time, topology or covariates. Dates
    have no zone: they are in UTC if they were read with one.

    Example:
        >>> import jgem
        >>> events_to_frame(jgem.from_lists({"A": [0.1, 0.3], "B": [0.2]})).time.tolist()
        [0.1, 0.2, 0.3]
    """
    import pandas

    times, named, details = _event_columns(events)
    columns = {key: pandas.Index(list(names))[codes] for key, (codes, names) in named.items()}
    return pandas.DataFrame({"time": times, **columns, **details})


def write_events(events: Events, target: Target) -> None:
    """Write `events_to_frame` to a CSV or `.parquet` file, or as CSV to an open text stream.

    Names are kept as text as in `write_edges`, and `read_events` gives them back as they were.
    """
    if written_format(target) in PARQUET:
        _write_parquet(events_to_frame(events), target)
    else:
        _write_rows(_event_rows(events), target)


def _node_names(labels: tuple[Label, ...]) -> dict[Label, Label]:
    nodes: dict[Label, Label] = {label: label for label in labels}
    for position, label in enumerate(labels):
        if isinstance(label, str) and NOT_IN_XML.search(label):
            name = NOT_IN_XML.sub(lambda found: found[0].encode("unicode_escape").decode(), label)
            nodes[label] = f"{name} #{position}" if name in nodes else name
    return nodes


def _as_frame(table: _Pairs) -> "pandas.DataFrame":
    import pandas

    numbers = {name: float for name in table.columns[2:] if name not in _TEXT_COLUMNS}
    return pandas.DataFrame(table.rows, columns=list(table.columns)).astype(numbers)


def _write_pairs(table: _Pairs, target: Target) -> None:
    if written_format(target) in PARQUET:
        _write_parquet(_as_frame(table), target)
    else:
        _write_rows((map(as_cell, row) for row in [table.columns, *table.rows]), target)


def _link_table(model: Model | Fit) -> _Pairs:
    rows = [(*link.labels, link.reach, link.effect, link.evidence) for link in links(model)]
    return _Pairs(LINK_COLUMNS, rows)


def _edge_table(model: Model | Fit, by_window: bool) -> _Pairs:
    names = list(EDGE_COLUMNS)
    if by_window:
        names[2:3] = "lag_low", "lag_high"
    return _Pairs(names, [row for edge in edges(model) for row in _edge_rows(edge, by_window)])


def _edge_rows(edge: Edge, by_window: bool) -> Iterator[tuple[Any, ...]]:
    inhibiting = [lags for lags, sign in zip(edge.windows, edge.signs, strict=True) if sign < 0]
    units = edge.extra, edge.delay, edge.share, _spelled(inhibiting) or None
    unknown, support = (None, None), (edge.evidence, edge.p_value, edge.source, *units)
    if by_window:
        for at, window in enumerate(edge.windows):
            interval = edge.intervals[at] if edge.intervals else unknown
            yield edge.parent, edge.child, *window, edge.effects[at], *interval, *support
    else:
        interval = edge.interval or unknown
        yield edge.parent, edge.child, _spelled(edge.windows), edge.effect, *interval, *support


def _spelled(windows: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"({low:.12g}, {high:.12g}]" for low, high in windows)


def _event_columns(
    events: Events,
) -> tuple[np.ndarray, dict[str, tuple[np.ndarray, tuple[Label, ...]]], dict[str, np.ndarray]]:
    """The times, the codes and names of each column of names, and any marks and ends."""
    require_events(events)
    if events.ticks.ndim != 1:
        raise InputError("these events are a batch: unstack them first")
    events = events.trimmed()
    named = {"label": (np.asarray(events.codes), events.labels)}
    if events.sequences or events.ends.size > 1:
        names = events.sequence_names
        named["sequence"] = events.sequence_codes, names
    details = {} if events.marks is None else {"mark": np.asarray(events.marks)}
    if (until := events.until) is not None:
        spans = np.where(np.isnan(until), np.nan, np.asarray(events.spans))
        details["until"] = _dates(events, spans) if events.dated else _numbers(events, until)
    return _dates(events) if events.dated else _numbers(events, events.times), named, details


def _event_rows(events: Events) -> Iterator[Iterable[str]]:
    times, named, details = _event_columns(events)
    spelled = [(codes, np.array([*map(as_cell, names)], object)) for codes, names in named.values()]
    yield "time", *named, *details
    for first in range(0, times.size, CHUNK):
        part = slice(first, first + CHUNK)
        others = (names[codes[part]] for codes, names in spelled)
        numbers = (_cells(column[part]) for column in details.values())
        yield from zip(_cells(times[part]), *others, *numbers, strict=True)


def _cells(values: np.ndarray) -> list[str]:
    """Numbers or dates as text, with an empty cell for one that is missing."""
    shown = np.datetime_as_string(values) if values.dtype.kind == "M" else values
    cells = list(map(str, shown.tolist()))
    for at in np.flatnonzero(np.isnan(values)):
        cells[at] = ""
    return cells


def _numbers(events: Events, times: np.ndarray) -> np.ndarray:
    """Some times with the fewest decimals that are the same but for a float's rounding."""
    known = times[~np.isnan(times)]
    slack = 2 * np.spacing(max(np.abs(known).max(initial=0), np.abs(events.origins).max()))
    for decimals in range(16):
        if slack * 10**decimals > 1:
            break
        if all(
            np.all(np.abs(part.round(decimals) - part) <= slack) for part in (known[:99], known)
        ):
            is_whole = not decimals and known.size == times.size
            return times.round().astype(np.int64) if is_whole else times.round(decimals)
    return times


def _dates(events: Events, later: np.ndarray | int = 0) -> np.ndarray:
    """Count from each sequence's first event: float seconds since 1970 only hold microseconds."""
    ticks, tick = np.asarray(events.ticks), float(events.tick)
    heads = np.searchsorted(ticks, np.asarray(events.floors), side="right")[events.sequence_codes]
    elapsed = (ticks - ticks[heads] + later) * tick
    firsts = np.rint(events.times[heads] * 1e6).astype("M8[us]")
    fine = (events.resolution or tick) < 1e-6 and np.nanmax(elapsed, initial=0) * 1e9 < 2**53
    return coarsest(
        firsts + np.rint(elapsed * (1e9 if fine else 1e6)).astype("m8[ns]" if fine else "m8[us]")
    )


def written_format(target: Target) -> str:
    """The suffix that tells in which format to write. One that is not written is refused."""
    if not isinstance(target, str | os.PathLike):
        return ""
    form, last = format_of(Path(target)), Path(target).suffix.lower()
    if form not in PARQUET and (form in JSON + NOT_TEXT or last not in (form, *CODECS)):
        ending = form if last == form or last in CODECS else last
        raise InputError(f"{ending} files are not written: name a .csv, .csv.gz or .parquet file")
    return form


def _write_parquet(frame: "pandas.DataFrame", target: Any) -> None:
    with replacing(target) as path:
        frame.to_parquet(path, index=False)


def _write_rows(rows: Iterable[Iterable[str]], target: Target) -> None:
    """Write to a stream, or to a file that is compressed as its name says and replaced whole."""
    separator = "\t" if written_format(target) == ".tsv" else ","
    lines = (separator.join(row) + "\n" for row in rows)
    if not isinstance(target, str | os.PathLike):
        target.writelines(lines)
        return
    with (
        replacing(target) as path,
        io.TextIOWrapper(
            pa.output_stream(path, CODECS.get(path.suffix.lower())), "utf-8", newline=""
        ) as file,
    ):
        file.writelines(lines)
