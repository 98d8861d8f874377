"""Corollary 8 and Theorem 9: the searches find the exact structure, and how soon.

In a random RTGEM each of three labels has, with equal chances, no parent, one, one with a split
window, one with an extended window, or two; self-loops and cycles occur. Each window multiplies or
divides the rate by 3 to 5, an edge's windows all in one direction, and a label's greatest rate is
1.5. The backward search starts from the true model with a needless window added to every label.

The true model must beat each of its coarsenings. If one has k fewer rates and loses G a time unit,
a noncentral χ²ₖ with noncentrality 2 G t* must exceed 2 k log t*. The product of those chances,
averaged over the models, predicts the curve and the t* at which it reaches 95%; G comes from the
true rates and the shares of a separate run. That ignores false steps and the skew of small counts,
so the curve is allowed a factor of 1.3 in t*, and 0.02.
"""

import numpy as np
from scipy import optimize, stats

import jgem
from jgem import tgem

from .. import batches
from ..check import Output, Trial
from ..evidence import Prediction, claim, control, frequency
from ..figures import Panel, line, points
from ..processes import likelihood_gap

TOP_RATE, LONGEST = 1.5, 1600
TIME_FACTOR, ALLOWANCE = 1.3, 0.02

# The window ends on each of a label's parents, and how each coarsening groups the states.
KINDS: tuple[tuple[list[list[float]], list[list[int]]], ...] = (
    ([], []),
    ([[1]], [[0, 0]]),
    ([[0.5, 1]], [[0, 1, 1, 1]]),
    ([[1, 2]], [[0, 0, 1, 1]]),
    ([[1], [1]], [[0, 0, 1, 1], [0, 1, 0, 1]]),
)


def run(trial: Trial) -> Output:
    kinds = trial.rng.integers(len(KINDS), size=(trial.pick(80, 1024), len(batches.LABELS)))
    truths = [random_model(trial.rng, row) for row in kinds]
    models = batches.stack(truths)
    starts = batches.stack([overgrown(trial.rng, model.structure) for model in truths])
    pilot = batches.statistics(models.structure, batches.simulate(trial, models, LONGEST))
    owners, sizes, gaps = coarsenings(kinds, models.rates, pilot.durations / LONGEST)

    def chance(time: float) -> float:
        survives = stats.ncx2.sf(2 * sizes * np.log(time), sizes, 2 * gaps * time)
        return np.exp(np.bincount(owners, np.log(survives), len(kinds))).mean()

    def band(*times: float) -> Prediction:
        return Prediction(
            [chance(time / TIME_FACTOR) - ALLOWANCE for time in times],
            [chance(time * TIME_FACTOR) + ALLOWANCE for time in times],
        )

    def exact(fits: tgem.Fit) -> np.ndarray:
        found, true = fits.model.structure.windows, models.structure.windows
        return ((found.parents == true.parents) & (found.hi == true.hi)).all(axis=(1, 2))

    times = trial.pick([100, 400, LONGEST], [50, 100, 200, 400, 800, LONGEST])
    both, backward = [], []
    for time in times:
        events = batches.simulate(trial, models, time)
        both.append(exact(batches.search(events)))
        backward.append(exact(batches.backward_search(starts, events)))
    yield claim("Backward search: exact recovery against t*", frequency(backward), band(*times))
    yield claim("Forward then backward: the same", frequency(both), band(*times))
    longest = band(LONGEST)
    yield control(f"streams of {times[0]} taken for {LONGEST}", frequency(both[0]), longest)
    unreachable = frequency(exact(batches.search(events, horizon=1.5)))
    yield control("a base horizon of 1.5, which reaches no true window", unreachable, longest)

    # These streams outgrow the shared shapes, so they are searched one by one.
    needed = optimize.brentq(lambda time: chance(time) - 0.95, 10, 10**5)
    reached = frequency(
        [
            tgem.search(jgem.simulate(key, model, needed)).model.structure == model.structure
            for key, model in zip(trial.keys(len(truths)), truths, strict=True)
        ]
    )
    yield claim(f"95% needs t* = {needed:.0f}: recovery there", reached, band(needed))

    grid = np.geomspace(times[0], max(needed, LONGEST), 40)
    series = [
        points("forward then backward", times, frequency(both)),
        points("forward then backward", [needed], reached),
        points("backward from a larger model", np.multiply(times, 1.05), frequency(backward)),
        line("noncentral χ²", grid, [chance(time) for time in grid]),
        line(f"95% at t* = {needed:.0f}", [times[0], needed, needed], [0.95, 0.95, 0]),
        points("base horizon 1.5", [LONGEST], unreachable, is_control=True),
    ]
    yield Panel(f"{len(kinds)} random RTGEMs", "t*", "share recovered exactly", series, "x")


def random_model(rng: np.random.Generator, kinds: np.ndarray) -> tgem.Model:
    timescales, rates = {}, {}
    for child, kind in zip(batches.LABELS, kinds, strict=True):
        edges, table = KINDS[kind][0], np.array(TOP_RATE)
        parents = sorted(rng.choice(batches.LABELS, len(edges), replace=False))
        for ends in edges:
            order = rng.permutation(2)
            for factor in rng.uniform(3, 5, len(ends)):
                table = np.multiply.outer(table, np.array([1, 1 / factor])[order])
        timescales[child], rates[child] = dict(zip(parents, edges, strict=True)), table
    return batches.model(timescales, rates)


def overgrown(rng: np.random.Generator, structure: tgem.Structure) -> tgem.Structure:
    """One more random operator for each label."""
    for child in batches.LABELS:
        parent = rng.choice(batches.LABELS)
        has_edge = parent in structure.timescales.get(child, {})
        operator = (tgem.split_window, tgem.extend)[rng.integers(2)] if has_edge else tgem.add_edge
        structure = operator(structure, parent, child)
    return structure.resized(batches.SLOTS)


def coarsenings(kinds: np.ndarray, rates: np.ndarray, shares: np.ndarray) -> list[np.ndarray]:
    """Each coarsening's model, the rates that it saves, and the log-likelihood that it loses."""
    rows = []
    for (model, label), kind in np.ndenumerate(kinds):
        for groups in KINDS[kind][1]:
            states = model, label, slice(len(groups))
            gap = likelihood_gap(shares[states], rates[states], groups)
            rows.append((model, len(groups) - len(set(groups)), gap))
    return [np.array(column) for column in zip(*rows, strict=True)]
