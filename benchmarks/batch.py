"""Time `jit(vmap(search))` on many short streams, beside the NumPy search and single calls.

    python -m benchmarks.batch [--streams 1000] [--labels 5] [--events 2000]

A batch of searches uses one core of a CPU device. For the row of `jgem.vmap_on`, set
JAX_NUM_CPU_DEVICES to the number of cores.
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial

import jax

import jgem
from benchmarks import numpy_search
from benchmarks.networks import HORIZON, duration_for, random_network
from jgem import tgem

_MAX_WINDOWS = 6  # two more than any label of the true networks has

Method = Callable[[], list[tgem.Structure]]


def search(events: jgem.Events) -> tgem.Fit:
    """The search that is mapped over the batch."""
    return tgem.search(events, HORIZON, max_windows=_MAX_WINDOWS)


def our_methods(streams: list[jgem.Events]) -> dict[str, Method]:
    """Each goes from a list of logs to a list of structures, so stacking is timed as well."""

    def batched(mapped: Callable[[jgem.Events], tgem.Fit]) -> list[tgem.Structure]:
        return [fit.model.structure for fit in jgem.unstack(mapped(jgem.stack(streams)))]

    methods: dict[str, Method] = {
        "One call a stream": lambda: [tgem.search(e, HORIZON).model.structure for e in streams],
        "`jit(vmap(search))`": partial(batched, jax.jit(jax.vmap(search))),
    }
    if (devices := jax.device_count()) > 1:
        on_mesh = jgem.vmap_on(jax.make_mesh((devices,), ("device",)), search)
        methods[f"`vmap_on`, {devices} devices"] = partial(batched, on_mesh)
    return methods


def timed(work: Callable[[], list]) -> tuple[list, float]:
    """A result, and the seconds that it took."""
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def main() -> None:
    """Print a row for each method."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"streams": 1000, "labels": 5, "events": 2000, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()

    truth = random_network(options.labels, options.seed)
    duration = duration_for(truth, options.events)
    streams = jgem.simulate_many(options.seed, truth, duration, options.streams)
    trains = [[e.times[e.codes == code] for code in range(options.labels)] for e in streams]
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, {os.cpu_count()} cores")
    print(f"{len(streams):,} streams of {sum(map(len, streams)) / len(streams):,.0f} events")

    rows = []
    for name, method in our_methods(streams).items():
        cold = timed(method)[1]
        rows.append((name, f"{cold:.3g} s", *timed(method)))
    for name, path in {"plain": numpy_search.plain_path, "tuned": numpy_search.tuned_path}.items():
        one = partial(numpy_search.search, duration=duration, horizon=HORIZON, path=path)
        found, seconds = timed(partial(list, map(one, trains)))
        graphs = [
            tgem.structure({c: e for c, e in edges.items() if e}, truth.labels) for edges in found
        ]
        rows.append((f"NumPy, {name}", "", graphs, seconds))

    singles, plain, tuned = rows[0][2], rows[-2][3], rows[-1][3]
    print("| Method | Cold | Warm | Times plain | Times tuned | Structures of single calls |")
    print("|---" * 6 + "|")
    for name, first, graphs, seconds in rows:
        same = sum(graph == single for graph, single in zip(graphs, singles, strict=True))
        speeds = f"{plain / seconds:.1f} | {tuned / seconds:.1f}"
        print(f"| {name} | {first} | {seconds:.3g} s | {speeds} | {same:,} |")


if __name__ == "__main__":
    main()
