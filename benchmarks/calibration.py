"""How often forecast intervals cover, and how often the fit check rejects, on simulated logs.

Usage: python -m benchmarks.calibration [--logs N] [--seed N]
"""

import argparse

import numpy as np

import jgem
from benchmarks.networks import HORIZON, draw, random_network
from jgem import loglinear, par, tgem

LABELS, DURATION, AHEAD, LEVEL = 5, 500 * HORIZON, 100 * HORIZON, 0.05


def models(seed: int) -> dict[str, jgem.Model]:
    """A random network, and the other two kinds of model fitted to a log from it."""
    truth = random_network(LABELS, seed)
    events = draw(truth, 20_000, seed)
    return {
        "tgem": truth,
        "loglinear": loglinear.fit(truth.structure, events).model,
        "par": par.fit(jgem.bin_events(events, HORIZON), 0.01).model,
    }


def trial(seed: int, model: jgem.Model, events: jgem.Events) -> list[float]:
    """The share of intervals that cover, and whether each of three checks rejects."""
    past, future = jgem.split(events, 1 - AHEAD / DURATION)
    found, counts = jgem.forecast(seed, model, past, AHEAD, draws=199), jgem.score(model, future)
    covered = (found.lower <= counts.counts) & (counts.counts <= found.upper)
    empty = tgem.fit(tgem.structure({}, model.labels), events)
    checks = (jgem.goodness_of_fit(tried, events) for tried in (model, empty))
    alarmed = jgem.surprises(model, events, 1)[0].p_value < LEVEL
    return [covered.mean(), *(check.p_value < LEVEL for check in checks), alarmed]


def main(logs: int, seed: int) -> None:
    """Print a row for each kind of model."""
    print(f"{logs} logs a model. Shares in %; a true 5% has the standard error ", end="")
    print(f"{100 * (LEVEL * (1 - LEVEL) / logs) ** 0.5:.1f}.")
    print("model      95% intervals cover  truth rejected  empty rejected  false surprise")
    for name, model in models(seed).items():
        streams = jgem.simulate_many(seed, model, DURATION, logs)
        results = [trial(seed + 1 + at, model, events) for at, events in enumerate(streams)]
        print(f"{name:14}", *(f"{100 * share:15.1f}" for share in np.mean(results, axis=0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
