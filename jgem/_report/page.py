"""Gather what the report shows, and fill in its template."""

import base64
import dataclasses
import io
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jgem import plot
from jgem._context.variables import Variable
from jgem._display import Table, counted, printable, short_names
from jgem._display.logs import details, sizes
from jgem._errors import InputError
from jgem._events.events import Events, Label
from jgem._events.sources import END, HOPS, LASTING
from jgem._files.atomic import replacing
from jgem._files.storage import kind_of
from jgem._host import full_precision
from jgem._model import Edge, Fit, Model
from jgem._report import charts
from jgem._report.correlogram import Correlogram, correlogram
from jgem._report.rows import edge_columns, link_columns
from jgem._status import Status
from jgem._verbs.attribute import attribute
from jgem._verbs.check import goodness_of_fit
from jgem._verbs.edges import edges as ranked_edges
from jgem._verbs.edges import links as ranked_links
from jgem._verbs.inputs import on_host
from jgem.plot._arrows import draw_arrows
from jgem.plot._order import causal_order
from jgem.plot._sources import wording

_MOST_ROWS = 2_000  # of edges, and of links
_MOST_CHARTS = 600  # edges
_STRONGEST = 20  # edges, which are drawn as arrows above a matrix
_MOST_COVARIATES = 12  # pictures
_PIXELS = 110  # in an inch of a picture, which makes its text as large as the page's


class _Picture(NamedTuple):
    address: str
    width: int


class _Response(NamedTuple):
    edge: Edge
    effect: charts.Chart
    counts: charts.Chart
    pairs: Correlogram


def write_report(
    model: Model | Fit, events: Events, path: str | os.PathLike[str], *, title: str = "Event log"
) -> None:
    """Write one HTML page that needs no network and no other file.

    It shows what was read, the graph, sortable edges and links, each edge's response beside the raw
    counts of the child around its parent, the largest incidents, and the fit check.

    Args:
        model: A model or a fit.
        events: The log that it was learned from, or a later one.
        path: The file, which is replaced only once the page is complete.
        title: The page's heading, such as the name of the log.
    """
    with replacing(path) as draft:
        draft.write_text(_page(model, events, title), encoding="utf-8")


def _page(result: Model | Fit, log: Events, title: str) -> str:
    with full_precision():
        model, events = on_host(result, log)
    edges, links, names = ranked_edges(model), ranked_links(model), short_names(model.labels, 60)
    edges.sort(key=lambda edge: edge.is_self_loop)
    tables = _covariate_tables(model)
    check = goodness_of_fit(model, events)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jgem._report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "printable": printable, "wording": wording}
    return environment.get_template("page.html.jinja").render(
        title=title,
        kind=kind_of(model),
        sizes=sizes(events),
        details=details(events),
        remarks=_remarks(result) if isinstance(result, Fit) else [],
        names=names,
        graphs=_graphs(model),
        edges=len(edges),
        links=len(links),
        edge_columns=edge_columns(edges[:_MOST_ROWS], names, model.dated),
        link_columns=link_columns(links[:_MOST_ROWS], names, model.dated),
        responses=list(_responses(model, events, edges[:_MOST_CHARTS])),
        charts=charts,
        covariate_tables=len(tables),
        covariates=[
            _picture(plot.covariate(model, *table, ax=Figure()))
            for table in tables[:_MOST_COVARIATES]
        ],
        incidents=_incidents(model, events),
        check=dataclasses.replace(check.table(), limit=None),
        check_picture=_picture(plot.fit_check(check, Figure())),
    )


def _remarks(fit: Fit) -> list[str]:
    stopped = [] if fit.converged else [f"Not finished: {Status(int(fit.status)).message}."]
    return [*fit.remarks(), *stopped]


def _graphs(model: Model) -> list[_Picture]:
    """The whole graph. If that is a matrix, its strongest edges come first, as arrows."""
    whole = plot.graph(model, Figure())
    pictures = [whole]
    if whole.images:
        between = [edge for edge in ranked_edges(model) if not edge.is_self_loop][:_STRONGEST]
        joined = {label for edge in between for label in (edge.parent, edge.child)}
        labels = causal_order([label for label in model.labels if label in joined], between, [])
        if between:
            pictures.insert(0, draw_arrows(Figure(), between, [], labels, model.dated))
            title = f"The {counted(len(between), 'strongest edge')}, self-loops aside"
            pictures[0].set_title(title, loc="left", fontsize="small")
    return [_picture(ax) for ax in pictures]


def _covariate_tables(model: Model) -> list[tuple[Label, str, str | None]]:
    """Each label with the one or two covariates of each of its tables, the widest range first."""
    context = getattr(model, "context", None)
    if context is None or context.bins.covariates is None:
        return []
    ranges: dict[tuple[Label, str, str | None], float] = {}
    for child, table in np.argwhere(context.variables[..., 0] >= Variable.COVARIATE):
        first, *second = (
            context.bins.covariates.names[(variable - Variable.COVARIATE) // 2]
            for variable in context.variables[child, table]
            if variable >= Variable.COVARIATE
        )
        key = model.labels[child], first, second[0] if second else None
        ranges[key] = np.ptp(context.values[child, table])
    return sorted(ranges, key=ranges.__getitem__, reverse=True)


def _picture(ax: Axes) -> _Picture:
    """An SVG image. As an image it can run nothing, and its letters need no installed font."""
    figure, file = ax.get_figure(), io.BytesIO()
    assert isinstance(figure, Figure)
    figure.savefig(file, format="svg", metadata={"Date": None})
    address = "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
    return _Picture(address, round(figure.get_figwidth() * _PIXELS))


def _responses(model: Model, events: Events, edges: Sequence[Edge]) -> Iterator[_Response]:
    streams = _streams(model, events)
    none = events.ticks[:0]
    for edge in edges:
        parents = streams.get((edge.parent, edge.source), none)
        reach = edge.windows[edge.effects.index(edge.effect)][1]
        found = correlogram(events, parents, streams.get((edge.child, None), none), reach)
        if edge.parent == edge.child and edge.source not in (END, *HOPS):
            found = found._replace(ties=found.ties - found.parents)  # each event met itself
        both = charts.response_chart(edge, model.dated), charts.counts_chart(found, model.dated)
        yield _Response(edge, *both, found)


def _streams(model: Model, events: Events) -> dict[tuple[Label, str | None], np.ndarray]:
    """The sorted ticks of each label's own events, and of those that reach it by each source."""
    ticks, codes = events.ticks, events.codes
    sources: Any = getattr(getattr(model, "structure", None), "sources", None)
    if sources is not None:
        copies, parents, _ = sources.streams(events)
        ticks, codes = np.append(ticks, copies), np.append(codes, parents)
    order = np.lexsort((ticks, codes))
    found, firsts = np.unique(codes[order], return_index=True)
    streams = {}
    for code, own in zip(found.tolist(), np.split(ticks[order], firsts[1:]), strict=False):
        is_copy = sources is not None and code >= len(model.labels)
        label, source = sources.describe(code) if is_copy else (code, None)
        # A lasting stream holds starts and ends in turn.
        streams[model.labels[label], source] = own[::2] if source == LASTING else own
    return streams


def _incidents(model: Model, events: Events) -> Table:
    try:
        return attribute(model, events).table()
    except InputError as refusal:  # such as from a model of binned counts
        return Table((), (), notes=[f"Not shown, because {refusal}."])
