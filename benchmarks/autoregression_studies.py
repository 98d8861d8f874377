"""The autoregression on simulated counts, Chicago's homicides and recorded spikes.

    python -m benchmarks.autoregression_studies DATA_FOLDER

The folder holds `chicago/` and `recorded-spikes/`; docs/par.md says where they are published.
"""

import argparse
import csv
import itertools
import resource
import time
from pathlib import Path

import jax
import numpy as np

import jgem
from benchmarks.autoregression_cases import CASES, simulate
from jgem import par
from jgem._model import Role

HALF_DAY, CHICAGO_DECAY, CLUSTERS = 43_200, 0.2, 4


def recovery(_: Path) -> None:
    """Edge F1 at 50 nodes and 2,000 steps, and the edges found where there are none."""
    scores, seconds, false = [], [], []
    for seed in range(100, 110):
        counts, _, weights = simulate(CASES["50x2000"], seed)
        began = time.perf_counter()
        model = par.learn(counts).model
        found, true = (model.weights != 0) & (model.roles == Role.EDGE), weights != 0
        seconds.append(time.perf_counter() - began)
        scores.append(2 * (found & true).sum() / (found.sum() + true.sum()))
        independent = np.random.default_rng(seed).poisson(0.6, counts.shape).astype(counts.dtype)
        false.append(len(jgem.edges(par.learn(independent))))
    print(f"F1 over {len(scores)} networks: mean {np.mean(scores):.3f}, least {min(scores):.3f}")
    print(f"first call {seconds[0]:.1f} s, later ones {np.median(seconds[1:]):.1f} s")
    print(f"edges on independent counts: {false}")


def large(_: Path) -> None:
    """The time and the peak memory of one fit to 500,000 x 200 counts."""
    rng = np.random.default_rng(0)
    counts = np.concatenate([rng.poisson(0.6, (10_000, 200)).astype(np.uint8) for _ in range(50)])
    began = time.perf_counter()
    fit = par.fit(counts, 0.003)
    seconds, usage = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF)
    print(f"{seconds:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.1f} GB, KKT {fit.violation:.0e}")


def chicago(folder: Path) -> None:
    """The slides' study: fit the first 80% of the half-days, and score the rest."""
    file = folder / "chicago" / "homicides.csv.gz"
    events = jgem.read_events(file, time="Date", label="Community Area", drop_missing=True)
    counts = jgem.bin_events(events, HALF_DAY)
    cut = len(counts) * 4 // 5
    train, test = counts[:cut], counts[cut:]
    print(f"{counts}; {test.events:,.0f} held-out events")

    # The slides' own estimator is the lasso. Its penalty is validated within the training bins.
    early, late = train[: cut * 3 // 4], train[cut * 3 // 4 :]
    strengths = par.largest_penalty(early, CHICAGO_DECAY) * np.geomspace(1, 0.02, 20)
    fits = jgem.unstack(par.path(early, strengths, CHICAGO_DECAY))
    strength = max(fits, key=lambda fit: par.log_likelihood(fit, late)).penalty
    lasso = par.fit(train, strength, CHICAGO_DECAY)
    models = {
        "constant rates": par.fit(train, 0, mask=False),
        f"lasso, penalty {strength:.2g}": lasso,
        "learn": par.learn(train, decay=CHICAGO_DECAY),
    }
    for name, fit in models.items():
        print(f"{name}: {len(jgem.edges(fit))} edges, {par.log_likelihood(fit, test):,.1f} nats")

    with (folder / "chicago" / "adjacency.csv").open(newline="") as lines:
        borders = {frozenset(row.values()) for row in csv.DictReader(lines)}
    groups = [
        [str(round(float(area))) for area in group] for group in par.clusters(lasso, CLUSTERS)
    ]

    def bordering(sets: list[list[str]]) -> float:
        pairs = [pair for areas in sets for pair in itertools.combinations(areas, 2)]
        return float(np.mean([frozenset(pair) in borders for pair in pairs]))

    for group in groups:
        print(f"cluster of {len(group)}: {' '.join(group)}")
    everyone = [list(itertools.chain(*groups))]
    within, overall = bordering(groups), bordering(everyone)
    print(f"pairs that border: {within:.1%} within clusters, {overall:.1%} of all")


def spikes(folder: Path) -> None:
    """Learn with no options, then simulate for as long as the recording lasted."""
    events = jgem.read_events(folder / "recorded-spikes" / "events.csv.gz")
    began = time.perf_counter()
    fit = par.learn(events)
    print(f"{time.perf_counter() - began:.0f} s; {'; '.join(fit.remarks())}")
    recorded = jgem.bin_events(events, fit.model.width)
    runs = [par.simulate(seed, fit, len(recorded)).values.sum(axis=0) for seed in range(20)]
    totals, ratios = (
        np.sum(runs, axis=1) / recorded.values.sum(),
        runs / recorded.values.sum(axis=0),
    )
    print(
        f"simulated over recorded spikes, in {len(runs)} runs: {totals.min():.2f} to "
        f"{totals.max():.2f} in all, {ratios.min():.2f} to {ratios.max():.2f} by unit"
    )

    model = fit.model
    plain = par.learn(recorded, decay=model.decay, clip=model.clip, stable=False)
    constant = par.fit(recorded, 0, mask=False)
    for name, each in {"as learned": fit, "stable=False": plain}.items():
        gain = par.log_likelihood(each, recorded) - par.log_likelihood(constant, recorded)
        print(f"{name}: {gain:,.0f} nats above constant rates, on the recording itself")


def main() -> None:
    studies = {study.__name__: study for study in (recovery, large, chicago, spikes)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--studies", nargs="+", choices=studies, default=list(studies))
    options = parser.parse_args()
    for name in options.studies:
        print(f"== {name}, on {jax.devices()[0].device_kind}")
        studies[name](options.folder)


if __name__ == "__main__":
    main()
