"""Score the three learners on public data, with their defaults, beside the published scores.

Usage: python -m benchmarks.scoreboard DATA [--sets NAME ...] [--models NAME ...] [--no-held-out]
                                          [--shuffles N]

docs/choosing.md says where each set is published, and how DATA is laid out. The first fit of a run
includes compilation, so name one set and one model to time a cold start.
"""

import argparse
import csv
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np

import jgem
from benchmarks.accuracy import rhythmic_log
from benchmarks.networks import f1, pairs_of
from jgem._display import Table

MODELS = ("tgem", "loglinear", "par")
PUBLISHED_F1 = {
    "wireless-alarms": ("Topological Hawkes", 0.577),
    "microwave-alarms": ("CausalNET", 0.488),
    "simulated-cortex": ("GLMCC", 0.800),
}
PUBLISHED_TAXI = {"RMTPP": 0.346, "Transformer Hawkes": 0.372, "NHP": 0.514, "S2P2": 0.522}
Pair = tuple[str, str]


def timed_fit(model: str, events: jgem.Events) -> tuple[jgem.Fit, tuple[float, float]]:
    """Learn a model with its defaults, in so many seconds of CPU time and on the clock."""
    cpu, wall = time.process_time(), time.perf_counter()
    fit = getattr(jgem, model).learn(events)
    return fit, (time.process_time() - cpu, time.perf_counter() - wall)


def edge_scores(ranked: Sequence[Pair], true: set[Pair]) -> tuple[int, float, float, float, float]:
    """The number of edges, and their precision, recall, F1 and average precision."""
    hits = np.array([pair in true for pair in ranked], bool)
    precisions = hits.cumsum() / np.arange(1, hits.size + 1)
    precision, recall = hits.sum() / max(hits.size, 1), hits.sum() / len(true)
    return hits.size, precision, recall, f1(ranked, true), precisions[hits].sum() / len(true)


def shuffled(events: jgem.Events, seed: int) -> jgem.Events:
    """The same sequences in another order, so that a learner's control times fall elsewhere."""
    names = np.random.default_rng(seed).permutation(events.ends.size)[events.sequence_codes]
    labels = np.array(events.labels)[events.codes]
    return jgem.from_arrays(events.times, labels, names, start="first", end="last")


def ranked_pairs(fit: jgem.Fit) -> list[Pair]:
    """The edges between different labels, strongest first."""
    edges = [edge for edge in jgem.edges(fit) if edge.parent != edge.child]
    return [(str(edge.parent), str(edge.child)) for edge in edges]


def graph_rows(
    folder: Path, models: Sequence[str], held_out: bool, shuffles: int
) -> Iterator[tuple]:
    """Directed edges against the known graph, with self-loops left out."""
    # All devices of an alarm set were watched over the same period.
    events = jgem.read_events(folder / "events.csv.gz", start="first", end="last")
    with (folder / "truth.csv").open(newline="") as file:
        true = {(row["parent"], row["child"]) for row in csv.DictReader(file)}
    true = {(parent, child) for parent, child in true if parent != child}
    names = list(map(str, events.labels))
    every = [(parent, child) for parent in names for child in names if parent != child]
    yield "every edge", *edge_scores(every, true)[:4], len(true) / len(every), None, None, None
    peer, published = PUBLISHED_F1[folder.name]
    yield f"{peer} (published)", None, None, None, published, *[None] * 4
    for model in models:
        try:
            fit, seconds = timed_fit(model, events)
            gain = None
            if held_out:
                train, test = jgem.split(events, 0.8)
                gain = jgem.score(timed_fit(model, train)[0], test).gain
        except jgem.InputError as refusal:
            print(f"{model} refused {folder.name}: {refusal}")
            continue
        yield model, *edge_scores(ranked_pairs(fit), true), gain, *seconds
        for seed in range(shuffles if events.ends.size > 1 else 0):
            fit, seconds = timed_fit(model, shuffled(events, seed))
            yield f"{model}, shuffle {seed}", *edge_scores(ranked_pairs(fit), true), None, *seconds


def taxi_rows(folder: Path, models: Sequence[str]) -> Iterator[tuple]:
    """Nats an event, with time in hours. Each sequence's first event is history, as published."""
    train, *held_out = (
        jgem.read_events(folder / f"{part}.csv.gz") for part in ("train", "dev", "test")
    )
    for peer, published in PUBLISHED_TAXI.items():
        yield f"{peer} (published)", None, published, None, None
    for model in models:
        fit, seconds = timed_fit(model, train)
        yield model, *(jgem.score(fit, part).per_event for part in held_out), *seconds


def rhythm_rows(models: Sequence[str]) -> Iterator[tuple]:
    """The most false edges between labels, and the fewest planted ones found, over five logs."""
    for model in models:
        for planted in (set(), {("0", "1"), ("2", "3"), ("4", "5")}):
            fits = [timed_fit(model, rhythmic_log(seed, planted)) for seed in range(5)]
            found = [{pair for pair in pairs_of(fit) if pair[0] != pair[1]} for fit, _ in fits]
            false = max(len(pairs - planted) for pairs in found)
            yield (
                model,
                len(planted),
                min(len(pairs & planted) for pairs in found),
                false,
                *fits[-1][1],
            )


def main(
    data: Path, sets: Sequence[str], models: Sequence[str], held_out: bool, shuffles: int
) -> None:
    """Print a table for each set."""
    print(f"JAX {jax.__version__} on {jax.default_backend()}")
    for name in sets:
        if name == "taxi":
            header, rows = ["dev", "test"], taxi_rows(data / name, models)
        elif name == "daily-rhythm":
            header, rows = ["planted", "fewest found", "most false"], rhythm_rows(models)
        else:
            header = ["edges", "precision", "recall", "F1", "avg. precision", "held-out gain"]
            rows = graph_rows(data / name, models, held_out, shuffles)
        print(
            Table(["model", *header, "CPU seconds", "seconds"], list(rows), name),
            end="\n\n",
            flush=True,
        )


if __name__ == "__main__":
    every_set = [*PUBLISHED_F1, "taxi", "daily-rhythm"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with a folder for each set")
    parser.add_argument("--sets", nargs="+", choices=every_set, default=every_set)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--held-out", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument(
        "--shuffles", type=int, default=0, help="more fits, each with the sequences in a new order"
    )
    main(**vars(parser.parse_args()))
