"""Propositions 5 and 6: one minimal model, and exact projections.

The family is every RTGEM for B, enumerated with jgem's operators, whose windows on A end among 0.5,
0.75, 1, 1.5 and 2, and whose windows on B end among 1 and 2. The processes are those whose rates
tell apart the states of any choice of those ends, recursive or not. A model represents a process if
projecting onto it loses nothing. Of the models that do, exactly one must refine none of the others.
That needs a single base horizon: if new edges may also start at 1.5, some processes have two.

Projected statistics are compared with those counted afresh from the events, for every coarsening of
a structure with four windows. Counts must be equal, and durations equal up to rounding.
"""

import itertools
from collections.abc import Iterator, Sequence

import jax
import numpy as np

from jgem import tgem

from .. import batches
from ..check import Output, Trial
from ..evidence import claim, control, exactly, near
from ..figures import Panel, points
from ..processes import refractory

Ends = tuple[tuple[float, ...], ...]  # of B's windows on A, and on B

FINEST: Ends = ((0.5, 0.75, 1, 1.5, 2), (1, 2))
COUNTED: Ends = ((0.5, 1, 2), (1,))

_project = jax.jit(jax.vmap(tgem.project))


def run(trial: Trial) -> Output:
    processes = list(itertools.product(*map(subsets, FINEST)))
    single, double = (count_minimal(processes, horizons) for horizons in ([1], [1, 1.5]))
    yield claim(
        "Each process has one minimal model", exactly([single.min(), single.max()]), near(1)
    )
    yield control("a family with two base horizons", exactly([double.min(), double.max()]), near(1))

    count = trial.pick(16, 256)
    events = batches.simulate(trial, batches.repeat(refractory(), count), 500)
    statistics = batches.statistics(structure(COUNTED, batches.SLOTS), events)

    def mismatch(ends: Ends) -> tuple[int, float]:
        coarse = batches.repeat(structure(ends, batches.SLOTS), count)
        summed = batches.in_batches(_project, 16, statistics, coarse)
        counted = batches.statistics(coarse, events)
        time = np.abs(summed.durations - counted.durations).max() / 500
        return np.abs(summed.counts - counted.counts).max(), time

    counts, durations = np.max([mismatch(ends) for ends in family(COUNTED, [1])], axis=0)
    yield claim("Projected counts are off by", exactly(counts), near(0))
    yield claim("Projected durations are off, over t*, by", exactly(durations), near(0, 1e-6))
    yield control(
        "a window that is no union of finer ones", exactly(mismatch(((0.6,), ()))[0]), near(0)
    )

    numbers = ["0", "1", "2"]
    series = [
        points("base horizon 1", numbers, exactly(np.bincount(single, minlength=3)[:3])),
        points(
            "base horizons 1 and 1.5", numbers, exactly(np.bincount(double, minlength=3)[:3]), True
        ),
    ]
    yield Panel(f"{len(processes)} processes", "minimal models", "processes", series)


def subsets(ends: Sequence[float]) -> list[tuple[float, ...]]:
    return [part for size in range(len(ends) + 1) for part in itertools.combinations(ends, size)]


def structure(ends: Ends, slots: int) -> tgem.Structure:
    edges: dict[str | int, Sequence[float]] = {
        parent: lags for parent, lags in zip("AB", ends, strict=True) if lags
    }
    return tgem.structure({"B": edges}, batches.LABELS).resized(slots)


def refinements(ends: Ends, horizons: Sequence[float]) -> Iterator[Ends]:
    """The results of one add, split or extend."""
    graph, found = structure(ends, sum(map(len, ends))), []
    for parent, lags in zip("AB", ends, strict=True):
        if lags:
            found.append(tgem.extend(graph, parent, "B"))
            found.extend(tgem.split_window(graph, parent, "B", at) for at in range(len(lags)))
        else:
            found.extend(tgem.add_edge(graph, parent, "B", horizon) for horizon in horizons)
    for refined in found:
        yield tuple(tuple(refined.timescales["B"].get(parent, ())) for parent in "AB")


def family(grid: Ends, horizons: Sequence[float]) -> dict[Ends, set[Ends]]:
    """The RTGEMs whose ends are on the grid, each with all its refinements among them."""
    finer: dict[Ends, set[Ends]] = {}

    def visit(ends: Ends) -> set[Ends]:
        if ends not in finer:
            finer[ends] = set()
            for refined in refinements(ends, horizons):
                if all(set(lags) <= set(own) for lags, own in zip(refined, grid, strict=True)):
                    finer[ends] |= {refined} | visit(refined)
        return finer[ends]

    visit(((), ()))
    return finer


def count_minimal(processes: list[Ends], horizons: Sequence[float]) -> np.ndarray:
    """For each process, the models that represent it and refine no other that does."""
    slots = sum(map(len, FINEST))
    finest = structure(FINEST, slots)
    # Ideal statistics: one time unit in each of the finest states, and the rate as the count.
    rates = np.array([np.tile(distinct_rates(ends), (3, 1)) for ends in processes], np.int32)
    ideal = tgem.Statistics(batches.repeat(finest, len(rates)), rates, np.ones(rates.shape))
    finer, represents = family(FINEST, horizons), {}
    for ends in finer:
        coarse = batches.repeat(structure(ends, slots), len(rates))
        summed = batches.in_batches(_project, len(rates), ideal, coarse)
        # By the Cauchy-Schwarz inequality, sum(n² / d) stays only if all merged rates are equal.
        kept = (summed.counts[:, 1] ** 2 / np.maximum(summed.durations[:, 1], 1)).sum(axis=1)
        represents[ends] = np.isclose(kept, (rates[:, 1] ** 2).sum(axis=1), rtol=1e-9)
    return np.sum(
        [
            own & ~np.any([represents[other] & (ends in finer[other]) for other in finer], axis=0)
            for ends, own in represents.items()
        ],
        axis=0,
    )


def distinct_rates(ends: Ends) -> np.ndarray:
    """For each of the finest states, a rate that differs just where the state under `ends` does."""
    windows = [(parent, end) for parent, lags in enumerate(FINEST) for end in lags]
    states = np.array(list(itertools.product((0, 1), repeat=len(windows))))
    rates = np.zeros(len(states), int)
    for parent, lags in enumerate(ends):
        for low, high in itertools.pairwise((0, *lags)):
            inside = [owner == parent and low < end <= high for owner, end in windows]
            rates = 2 * rates + states[:, inside].any(axis=1)
    return rates + 1
