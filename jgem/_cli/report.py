"""Print a model, and write the files that were asked for."""

import dataclasses
import json
import math
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

import jgem
from jgem._cli.paths import Source, check_outputs
from jgem._cli.reading import name_of
from jgem._display import EDGES_SHOWN, fit_tables, graph_tables
from jgem._errors import InputError
from jgem._events.events import Events
from jgem._files.atomic import replacing
from jgem._model import Fit, Model, as_model
from jgem._status import Status


def check_report(options: Namespace, kind: str, source: Source = None) -> None:
    """Refuse now what would fail after the work."""
    if options.rates and kind != "tgem":
        raise InputError(f"--rates needs a tgem model: a {kind} model has no rate tables")
    names = ("out", "plot", "edges", "links", "report")
    check_outputs({f"--{name}": getattr(options, name, None) for name in names}, source)


def report(
    result: Fit | Model, options: Namespace, kind: str, events: Events | None = None, **extra: Any
) -> None:
    """Write the files, and print the graph as tables, or as JSON with the `extra` fields."""
    model = as_model(result)
    # Files come first: a closed pipe must not cost the user a model that took long to learn.
    with ExitStack() as drafts:  # they are all complete before any takes its place
        if getattr(options, "out", None):
            jgem.save(model, drafts.enter_context(replacing(options.out)))
        if options.edges:
            jgem.write_edges(model, drafts.enter_context(replacing(options.edges)))
        if options.links:
            jgem.write_links(model, drafts.enter_context(replacing(options.links)))
        if options.plot:
            _draw(model, drafts.enter_context(replacing(options.plot)), options.plot.suffix)
        if events is not None and options.report:
            page = drafts.enter_context(replacing(options.report))
            jgem.write_report(result, events, page, title=title_of(options))

    if options.json:
        print_json(_as_record(result, model, kind, options.rates) | extra)
        return
    top = EDGES_SHOWN if options.top is None else options.top or None
    tables = fit_tables(result, top) if isinstance(result, Fit) else graph_tables(model, top)
    if options.rates:
        tables += [jgem.tgem.rate_table(model, label, limit=None) for label in model.labels]
    print(*tables, sep="\n\n")


def title_of(options: Namespace) -> str:
    """A page's heading. It leaves out the log's folder, since a page is made to be passed on."""
    return name_of([Path(name).name for name in getattr(options, "file", ["jgem demo"])])


def print_json(record: dict[str, Any]) -> None:
    """Print strict JSON, which has `null` for a number that is not finite.

    Arrays become lists, and dataclasses and named tuples become objects.
    """
    print(json.dumps(_plain(record), allow_nan=False))


def _as_record(result: Fit | Model, model: Any, kind: str, rates: bool) -> dict[str, Any]:
    record = {
        "model": kind,
        "labels": model.labels,
        "edges": [dataclasses.asdict(edge) for edge in jgem.edges(model)],
        "links": [dataclasses.asdict(link) for link in jgem.links(model)],
    }
    if isinstance(result, Fit):
        record["score"], record["converged"] = result.score, result.converged
        record["status"], record["remarks"] = Status(int(result.status)).name, result.remarks()
    if rates:
        scales = model.structure.timescales
        record["rates"] = [
            {
                "label": label,
                "parents": [
                    {"parent": parent, "ends": ends}
                    for parent, ends in scales.get(label, {}).items()
                ],
                "states": [row._asdict() for row in model.table(label)],
            }
            for label in model.labels
        ]
    return record


def _plain(value: Any) -> Any:
    if hasattr(value, "__array__"):
        value = np.asarray(value).tolist()
    if isinstance(value, str | int):
        return value
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _draw(model: Model, path: Path, suffix: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure()
    jgem.plot.graph(model, figure)
    figure.savefig(path, format=suffix[1:].lower(), dpi=130, bbox_inches="tight")
