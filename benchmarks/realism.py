"""Whether learned models simulate their own logs, and forecast what was held out.

python -m benchmarks.realism DATA [SET ...] [--models FOLDER] [--only PART ...]
"""

import argparse
from pathlib import Path

import numpy as np

import jgem
from benchmarks import datasets
from jgem._events.split import take, with_window

CASES = ("helpdesk", "sepsis")
SETS = (*CASES, "wireless-alarms", "taxi", "sparse-cortex", "simulated-cortex")
PARTS = ("logs", "intervals", "cases")
COMMON = 0.02  # the least share of the events that a common label has
LEVEL, DRAWS, AHEAD = 0.8, 99, 50  # the last is the events in a horizon, at the mean rate
DAY = 86_400


def prepared(data: Path, name: str, models: Path | None) -> tuple:
    """The model of a set's training part, that part, and the held-out one."""
    found = datasets.load(data, name)
    train, test = found.train, found.test
    if name == "sepsis":  # cut in time, its cases would not end
        train, test = jgem.split(found.events, 0.8, by="sequence")
    path = models and models / f"{name}.jgem"
    model = jgem.load(path) if path and path.exists() else jgem.learn(train).model
    if path and not path.exists():
        jgem.save(model, path)
    return jgem.with_cases(model, train) if name in CASES else model, train, test


def lengths(events: jgem.Events) -> np.ndarray:
    """Each sequence's observed time."""
    return (events.ends - events.starts) * float(events.tick)


def logs(model: jgem.Model, train: jgem.Events, is_cases: bool, count: int) -> str:
    """Simulated sequences against the log's: as long as its median one, or its longest case."""
    duration = float(lengths(train).max() if is_cases else np.median(lengths(train)))
    labels = len(model.labels)
    try:
        drawn = jgem.simulate_many(0, model, duration, count)
    except jgem.FitError as error:
        return f"one of {count} simulations failed: {error}"
    counts = np.array([np.bincount(one.codes, minlength=labels) for one in drawn])
    sizes = np.bincount(train.sequence_codes, minlength=train.ends.size)
    shares = np.bincount(train.codes, minlength=labels) / len(train)
    ratios = (counts.sum(axis=0) / counts.sum() / shares)[shares >= COMMON]
    totals = counts.sum(axis=1)
    return (
        f"none of {count} ran away; median events {np.median(totals):g} (log {np.median(sizes):g}),"
        f" most {totals.max()} (log {sizes.max()}); "
        f"common labels' shares are {ratios.min():.2f} to {ratios.max():.2f} of the log's"
    )


def intervals(
    model: jgem.Model, train: jgem.Events, test: jgem.Events, is_cases: bool, count: int
) -> str:
    """How often the intervals hold the common labels' counts after random held-out moments.

    A case is forecast from one of its events, for the median length of a case. Any other sequence
    is forecast from a random time, for `AHEAD` events at the mean rate or half of its length.
    """
    random, test = np.random.default_rng(0), test.relabelled(model.labels)
    common = np.bincount(train.codes, minlength=len(model.labels)) >= COMMON * len(train)
    ahead = min(AHEAD * train.duration / len(train), np.median(lengths(test)) / 2)
    horizon = float(np.median(lengths(train)) if is_cases else ahead)
    reach = int(test.to_ticks(np.float64(horizon)))
    eligible = np.flatnonzero(is_cases | (test.ends - test.starts > reach))
    covered, exact = [], []
    for key, sequence in enumerate(random.choice(eligible, count)):
        one = take(test, sequence[None])
        moments = one.ticks if is_cases else random.integers(one.starts, one.ends - reach, 1)
        now = random.choice(moments, 1)
        past = with_window(one, np.minimum(one.starts, now), now)
        found = jgem.forecast(key, model, past, horizon, draws=DRAWS, level=LEVEL)
        coming = one.codes[(one.ticks > now) & (one.ticks - now <= reach)]
        truth = np.bincount(coming, minlength=common.size)
        covered.append(((found.lower <= truth) & (truth <= found.upper))[common])
        # If the draws are right, the truth's rank is uniform once ties are broken at random.
        ties = random.random(truth.size) * ((found.counts == truth).sum(axis=0) + 1)
        ranks = ((found.counts < truth).sum(axis=0) + ties) / (DRAWS + 1)
        exact.append((np.abs(ranks - 0.5) < LEVEL / 2)[common])
    error = np.mean(exact, axis=1).std() / count**0.5
    return (
        f"{LEVEL:.0%} intervals cover {np.mean(covered):.1%}, or {np.mean(exact):.1%} with ties "
        f"broken at random (standard error {error:.1%}; {count} moments)"
    )


def cases(model: jgem.Model, test: jgem.Events, draws: int) -> str:
    """One prediction after every event, the last being the end of the case."""
    test = test.relabelled(model.labels)
    owners, labels = test.sequence_codes, [*model.labels, None]
    is_last = np.diff(owners, append=-1) != 0
    coming = np.where(is_last, len(model.labels), np.roll(test.codes, -1))
    copies = take(test, owners)
    now = copies.ends - (test.ends[owners] - test.ticks)
    prefixes = with_window(copies, np.minimum(copies.starts, now), now)
    found = jgem.forecast_cases(0, model, prefixes, draws=draws)
    right = np.array([labels[code] for code in coming]) == np.array(found.next_labels)
    # A prefix holds all the events of its last moment, so it gives away a tied next one.
    tied = ~is_last & (np.roll(test.ticks, -1) == test.ticks)
    left = (test.ends[owners] - test.ticks) * float(test.tick)
    return (
        f"next activity right in {(right & ~tied).mean():.1%} of {right.size:,} "
        f"({tied.sum()} ties count as wrong); "
        f"remaining time off by {np.abs(found.remaining - left).mean() / DAY:.2f} days; "
        f"its {found.level:.0%} intervals cover "
        f"{((found.lower <= left) & (left <= found.upper)).mean():.1%}"
    )


def main() -> None:
    """Print a line for each set and part."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that has a folder for each set")
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--models", type=Path, help="a folder in which to keep learned models")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument("--moments", type=int, default=100)
    parser.add_argument("--draws", type=int, default=200, help="for each open case")
    parser.add_argument("--every", type=int, default=1, help="forecast only every n-th case")
    options = parser.parse_args()
    for name in options.sets:
        model, train, test = prepared(options.data, name, options.models)
        if "logs" in options.only:
            print(name, logs(model, train, name in CASES, options.simulations), flush=True)
        if "intervals" in options.only:
            print(name, intervals(model, train, test, name in CASES, options.moments), flush=True)
        if "cases" in options.only and name == "helpdesk":
            chosen = take(test, np.arange(0, test.ends.size, options.every))
            print(name, cases(model, chosen, options.draws), flush=True)


if __name__ == "__main__":
    main()
