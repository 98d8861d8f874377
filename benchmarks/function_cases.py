"""A call of each public function on one workload, with a plain version where one makes sense."""

import io
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from matplotlib import pyplot

import jgem
from benchmarks import numpy_verbs as plain
from benchmarks.networks import HORIZON, draw, random_network
from jgem import loglinear, par, tgem

STREAMS = 100  # into which the batch functions divide the workload's events
RESAMPLES = 4
FUTURES, FUTURE = 1000, 10 * HORIZON


class Case(NamedTuple):
    """`prepare()` builds the inputs, and returns jgem's call and perhaps a plain one."""

    name: str
    prepare: Callable[[], tuple[Callable[[], object], ...]]


class Workload:
    """A log from a random network, and what is made from it. Each part is built on first use."""

    def __init__(self, labels: int, size: int, seed: int, folder: Path) -> None:
        self.size, self.seed, self.folder = size, seed, folder
        self.tgem = random_network(labels, seed)
        self.graph = self.tgem.structure
        self.events = draw(self.tgem, size, seed)
        self.duration = float(self.events.duration)
        self.edge = jgem.edges(self.tgem)[0]
        self.times, self.codes = self.events.times, self.events.codes

    @cached_property
    def counts(self) -> par.Counts:
        return jgem.bin_events(self.events, HORIZON)

    @cached_property
    def penalties(self) -> np.ndarray:
        return par.largest_penalty(self.counts) * np.geomspace(1, 0.05, 10)

    @cached_property
    def par(self) -> par.Model:
        return par.fit(self.counts, self.penalties[-1]).model

    @cached_property
    def loglinear(self) -> loglinear.Model:
        return loglinear.fit(self.graph, self.events).model

    @cached_property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame({"time": self.times, "label": self.codes})

    @cached_property
    def csv(self) -> Path:
        jgem.write_events(self.events, self.folder / "log.csv")
        return self.folder / "log.csv"

    @cached_property
    def streams(self) -> list[jgem.Events]:
        return jgem.simulate_many(self.seed, self.tgem, self.duration / STREAMS, STREAMS)

    def saved(self, kind: str) -> Path:
        jgem.save(getattr(self, kind), self.folder / f"{kind}.jgem")
        return self.folder / f"{kind}.jgem"


def cases(work: Workload) -> Iterator[Case]:
    """Every case, in the order of a day's work."""
    for group in (_data, _fits, _pieces, _batches, _pictures):
        yield from group(work)
    for kind in ("tgem", "loglinear", "par"):
        yield from _verbs(work, kind)


def _case(name: str, arguments: Callable[[], tuple], twin: Callable | None = None) -> Case:
    """The function of this name and its plain twin, on the same arguments."""

    def prepare() -> tuple[Callable[[], object], ...]:
        given, function = arguments(), attrgetter(name.split()[0])(jgem)
        function = partial(_rendered, function) if name.startswith("plot.") else function
        return tuple(partial(call, *given) for call in (function, twin) if call)

    return Case(name, prepare)


def _rendered(draw: Callable, *arguments: Any) -> None:
    draw(*arguments).figure.savefig(io.BytesIO(), format="png")
    pyplot.close("all")


def _data(w: Workload) -> Iterator[Case]:
    def trains() -> tuple[dict]:
        return ({label: w.times[w.codes == label] for label in w.events.labels},)

    def to_csv(_: jgem.Events, path: Path) -> None:
        w.frame.to_csv(path, index=False)

    yield _case("read_events", lambda: (w.csv,), pd.read_csv)
    yield _case("from_frame", lambda: (w.frame,), lambda f: plain.from_arrays(f.time, f.label))
    yield _case("from_arrays", lambda: (w.times, w.codes), plain.from_arrays)
    yield _case("from_lists", trains, plain.from_lists)
    yield _case("split", lambda: (w.events,))
    yield _case("bin_events", lambda: (w.events, HORIZON), plain.bin_events)
    yield _case("par.as_counts", lambda: (np.asarray(w.counts.values),))
    yield _case("events_to_frame", lambda: (w.events,))
    yield _case("write_events", lambda: (w.events, w.folder / "out.csv"), to_csv)
    yield _case("edges_to_frame", lambda: (w.tgem,))
    yield _case("write_edges", lambda: (w.tgem, w.folder / "out.csv"))
    yield _case("to_networkx", lambda: (w.tgem,))


def _fits(w: Workload) -> Iterator[Case]:
    for name in ("tgem.learn", "loglinear.learn", "par.learn"):
        yield _case(name, lambda: (w.events,))
    yield _case("compare", lambda: (w.events,))
    yield Case("stability", lambda: (partial(jgem.stability, w.events, resamples=RESAMPLES),))
    for name in ("tgem.search", "tgem.forward_search"):
        yield _case(name, lambda: (w.events, HORIZON))
    for name in ("backward_search", "statistics", "fit", "bic"):
        yield _case(f"tgem.{name}", lambda: (w.graph, w.events))
    yield _case("loglinear.fit", lambda: (w.graph, w.events))
    yield _case("par.largest_penalty", lambda: (w.counts,))
    yield _case("par.fit", lambda: (w.counts, w.penalties[-1]))
    yield _case("par.path", lambda: (w.counts, w.penalties))
    for name in ("par.log_likelihood", "par.objective"):
        yield _case(name, lambda: (w.par, w.counts), plain.count_likelihood)
    yield _case("par.simulate", lambda: (w.seed, w.par, w.counts.shape[0]), plain.draw_counts)
    yield _case("par.clusters", lambda: (w.par, 2))


def _pieces(w: Workload) -> Iterator[Case]:
    pair, labels = (w.edge.parent, w.edge.child), w.tgem.labels
    split, removed = tgem.split_window(w.graph, *pair, 0), tgem.remove_edge(w.graph, *pair)
    scales = w.graph.timescales
    tables = {label: [row.rate for row in w.tgem.table(label)] for label in labels}
    weights = {
        child: {p: np.ones(len(scales[child][p])) for p in scales[child]} for child in scales
    }
    yield _case("tgem.structure", lambda: (scales, labels))
    yield _case("tgem.model", lambda: (w.graph, tables))
    yield _case("loglinear.structure", lambda: (scales, labels))
    yield _case("loglinear.model", lambda: (w.graph, dict.fromkeys(labels, 1), weights))
    yield _case("par.model", lambda: (w.par.weights, w.par.bias))
    yield _case("tgem.add_edge", lambda: (removed, *pair, HORIZON))
    for name in ("remove_edge", "extend", "retract"):
        yield _case(f"tgem.{name}", lambda: (split, *pair))
    for name in ("split_window", "merge_windows"):
        yield _case(f"tgem.{name}", lambda: (split, *pair, 0))
    yield _case("tgem.project", lambda: (tgem.statistics(split, w.events), removed))
    yield _case("tgem.rate_table", lambda: (tgem.fit(w.graph, w.events), w.edge.child))


def _batches(w: Workload) -> Iterator[Case]:
    yield _case("stack", lambda: (w.streams,))
    yield _case("unstack", lambda: (jgem.stack(w.streams),))
    yield _case("fit_each", lambda: (partial(tgem.fit, w.graph), w.streams))
    mesh = jax.make_mesh((jax.device_count(),), ("device",))
    mapped = jgem.vmap_on(mesh, partial(tgem.statistics, w.graph))
    yield Case("vmap_on", lambda: (partial(mapped, jgem.stack(w.streams)),))
    yield Case("shard", lambda: (partial(jgem.shard, w.events, mesh, history=4 * HORIZON),))


def _pictures(w: Workload) -> Iterator[Case]:
    yield _case("plot.graph", lambda: (w.tgem,))
    yield _case("plot.effect", lambda: (w.tgem, w.edge.parent, w.edge.child))
    yield _case("plot.raster", lambda: (w.events, w.tgem))
    yield _case("plot.fit_check", lambda: (jgem.goodness_of_fit(w.tgem, w.events),))
    yield _case("plot.trace", lambda: (tgem.search(w.events, HORIZON),))
    yield _case("plot.path", lambda: (par.path(w.counts, w.penalties),))


def _verbs(w: Workload, kind: str) -> Iterator[Case]:
    model = partial(getattr, w, kind)
    scoring = {
        "log_likelihood": ((), plain.log_likelihood),
        "score": ((), plain.log_likelihood),
        "intensity": ((np.linspace(0, w.duration, w.size // 10),), plain.intensity),
        "explain": ((len(w.events) // 2,), plain.explain),
        "goodness_of_fit": ((), plain.goodness_of_fit),
        "surprises": ((), plain.surprises),
    }
    for name, (more, twin) in scoring.items():
        yield _case(f"{name} {kind}", lambda more=more: (model(), w.events, *more), twin)
    yield _case(f"simulate {kind}", lambda: (w.seed, model(), w.duration))
    many = w.duration / STREAMS, STREAMS
    yield _case(f"simulate_many {kind}", lambda: (w.seed, model(), *many), plain.simulate_many)
    yield _case(
        f"forecast {kind}",
        lambda: (w.seed, model(), w.events, FUTURE),
        lambda seed, model, *_: plain.simulate_many(seed, model, FUTURE, FUTURES),
    )
    yield _case(f"edges {kind}", lambda: (model(),))
    yield _case(f"save {kind}", lambda: (model(), w.folder / "out.jgem"))
    yield _case(f"load {kind}", lambda: (w.saved(kind),))
