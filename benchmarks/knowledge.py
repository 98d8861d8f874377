"""What a topology, covariates, marks and observed time do for `jgem.learn`.

python -m benchmarks.knowledge DATA [PART]...
"""

import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import jgem
from benchmarks import datasets, etas
from benchmarks.confounded import KINDS, place_cells
from benchmarks.scoreboard.graphs import graph_scores
from benchmarks.scoreboard.learners import directed_edges, timed_fit

SEEDS = range(40)


def shuffled(data: Path) -> Iterator[str]:
    """The edges that devices' true links give when they are dealt to other devices."""
    for name in ("topological-hawkes-30", "simulated-alarms-network"):
        dataset = datasets.load(data, f"{name}+topology")
        events = dataset.events
        names = np.random.default_rng(0).permutation(events.sequence_names)
        true = {
            frozenset(pair) for pair in np.array(events.sequence_names)[events.topology].tolist()
        }
        links = [pair for pair in names[events.topology].tolist() if frozenset(pair) not in true]
        fit, _ = timed_fit("loglinear", jgem.with_topology(events.plain(), links))
        sources = [edge.source for edge in jgem.edges(fit)]
        yield (
            f"{name}: {sources.count('neighbours')} edges from neighbours and "
            f"{sources.count('two hops')} from two hops; {graph_scores(fit, dataset.truth)}"
        )


def places(_: Path) -> Iterator[str]:
    """Independent place cells, given position."""
    fits = [
        timed_fit("loglinear", place_cells(np.random.default_rng(seed), None).events)[0]
        for seed in SEEDS
    ]
    clean = sum(not directed_edges(fit) and not jgem.links(fit) for fit in fits)
    yield f"no edge and no link in {clean} of {len(fits)} runs"


def position(data: Path) -> Iterator[str]:
    """Recorded spikes while the animal was tracked, without and with its position."""
    spikes = jgem.between(datasets.load(data, "recorded-spikes").events, 40, 900)
    placed = jgem.with_covariates(spikes, data / "recorded-spikes/position.csv.gz")
    for name, events in {"without": spikes, "with": placed}.items():
        train, test = jgem.split(events)
        fit, _ = timed_fit("loglinear", train)
        drawn = len(jgem.simulate(0, fit, train.duration)) / train.scored.sum()
        yield (
            f"{name} position: held-out gain {jgem.score(fit, test).gain:.3f}, fit check "
            f"p {jgem.goodness_of_fit(fit, test).p_value:.2g}, simulated spikes x{drawn:.2f}"
        )


def quakes(data: Path) -> Iterator[str]:
    """The held-out gain on earthquakes with their magnitudes, beside ETAS."""
    dataset = datasets.load(data, "swiss-quakes+marks")
    fit, _ = timed_fit("loglinear", dataset.train)
    ours, theirs = jgem.score(fit, dataset.test).gain, etas.gain(dataset.train, dataset.test)
    yield f"jgem {ours:.3f} nats an event, ETAS {theirs:.3f}"


def silences(_: Path) -> Iterator[str]:
    """How far an outage or a stray date moves a planted effect, on the same draw of the log."""
    clean = [
        directed_edges(timed_fit("loglinear", KINDS["independent"](seed, True).events)[0])
        for seed in SEEDS[:5]
    ]
    for kind in ("outage", "stray-1970", "stray-2042"):
        fits = (timed_fit("loglinear", KINDS[kind](seed, True).events)[0] for seed in SEEDS[:5])
        pairs = list(zip(clean, map(directed_edges, fits), strict=True))
        same = sum(one.keys() == other.keys() for one, other in pairs)
        moves = [
            abs(np.expm1(other[pair].effect - one[pair].effect))
            for one, other in pairs
            for pair in one.keys() & other.keys()
        ]
        yield f"{kind}: the same edges in {same} of {len(pairs)}, effects within {max(moves):.0%}"


def scale(_: Path, devices: int = 5000, labels: int = 10, roots: int = 700_000) -> Iterator[str]:
    """A million alarms on a random tree of devices, where each label sets off the next one."""
    rng, duration = np.random.default_rng(0), 30 * 86_400
    uplinks = (rng.random(devices) * np.arange(devices)).astype(int)
    times, codes, places = (rng.integers(most, size=roots) for most in (duration, labels, devices))
    fires = (rng.random(roots) < 0.48) & (codes < labels - 1)
    targets = np.where(codes % 2 == 1, uplinks[places], places)
    followers = times + rng.integers(1, 60, roots), codes + 1, targets
    columns = (
        np.append(own, later[fires])
        for own, later in zip((times, codes, places), followers, strict=True)
    )
    events = jgem.from_arrays(*columns, start=0, end=duration + 60)
    linked = jgem.with_topology(events, list(enumerate(uplinks.tolist()))[1:])
    truth = {(str(code), str(code + 1)) for code in range(labels - 1)}
    for name, log in {"without": events, "with": linked}.items():
        timed_fit("loglinear", log)
        began = time.process_time()
        fit, seconds = timed_fit("loglinear", log)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        yield (
            f"{len(log):,} alarms {name} the topology: {seconds:.1f} s warm "
            f"({time.process_time() - began:.1f} CPU), {peak:.1f} GB; {graph_scores(fit, truth)}"
        )


PARTS = {part.__name__: part for part in (shuffled, places, position, quakes, silences, scale)}

if __name__ == "__main__":
    for chosen in sys.argv[2:] or PARTS:
        for line in PARTS[chosen](Path(sys.argv[1])):
            print(f"{chosen:<9}", line, flush=True)
