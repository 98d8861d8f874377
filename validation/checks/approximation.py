"""Theorem 1: refining an RTGEM approximates a smooth process.

A is a Poisson process of rate 1. B's rate is 0.3 + 5 (1 - a)², where a is the age of the latest A,
capped at 1: bounded, smooth, of finite horizon, and no TGEM. It is drawn here by thinning, without
jgem. With k equal windows on (0, 1], the state reveals the window that holds a and nothing more, so
the best rates and their Kullback-Leibler rate are integrals over the exponential law of a. That
rate is measured as the true log-likelihood less jgem's, per unit of time, which has no bias.
"""

import jax
import numpy as np

import jgem
from jgem import tgem

from .. import batches
from ..check import Output, Trial
from ..evidence import claim, control, mean, near
from ..figures import Panel, line, points
from ..processes import likelihood_gap

FLOOR, PEAK = 0.3, 5.0
DURATION, ROOM = 2000, 8192
WINDOWS = (1, 2, 4, 8)

_log_likelihoods = jax.jit(jax.vmap(jgem.log_likelihood))


def run(trial: Trial) -> Output:
    count = trial.pick(48, 512)
    streams, exact = zip(*(draw(trial.rng) for _ in range(count)), strict=True)
    events = batches.stack(streams)

    def divergence(ends: np.ndarray) -> np.ndarray:
        models = batches.repeat(best_model(ends)[0], count)
        return (exact - batches.in_batches(_log_likelihoods, 16, models, events)) / DURATION

    splits = [np.arange(1, k + 1) / k for k in WINDOWS]
    predicted = [best_model(ends)[1] for ends in splits]
    measured = mean([divergence(ends) for ends in splits])
    yield claim("The KL rate is as predicted with 1, 2, 4, 8 windows", measured, near(predicted))

    finest = near(predicted[-1])
    extended = mean([divergence(2.0 ** np.arange(WINDOWS[-1]))])
    yield control("8 windows made by extending, not splitting", extended, finest)

    series = [
        points("split", WINDOWS, measured),
        line("split", WINDOWS, predicted),
        points("extended", WINDOWS[-1:], extended, is_control=True),
    ]
    yield Panel("The divergence falls as 1/k²", "windows k", "KL rate (nats)", series, "xy")


def rate(age: np.ndarray) -> np.ndarray:
    return FLOOR + PEAK * np.maximum(1 - age, 0) ** 2


def draw(rng: np.random.Generator) -> tuple[jgem.Events, float]:
    """A stationary stream, and its log-likelihood under the true process."""
    past = 200  # longer than any window
    parents = np.sort(rng.uniform(-past, DURATION, rng.poisson(past + DURATION)))
    offered = rng.uniform(0, DURATION, rng.poisson((FLOOR + PEAK) * DURATION))
    rates = rate(offered - parents[np.searchsorted(parents, offered) - 1])
    kept = rng.uniform(0, FLOOR + PEAK, offered.size) < rates

    following = np.append(parents[1:], np.inf)
    first, last = (np.clip(np.clip(t, 0, DURATION) - parents, 0, 1) for t in (parents, following))
    excitation = PEAK / 3 * ((1 - first) ** 3 - (1 - last) ** 3).sum()
    exact = np.log(rates[kept]).sum() - (1 + FLOOR) * DURATION - excitation

    trains = {"A": parents, "B": offered[kept]}
    events = jgem.from_lists(trains, start=0, end=DURATION, resolution=2**-18)
    return events.padded(ROOM, 1), exact


def best_model(ends: np.ndarray) -> tuple[tgem.Model, float]:
    """The closest model with these windows, and its KL rate."""
    edges = np.append(np.linspace(0, 1, 4097), np.inf)
    ages, shares = edges[:-1] + edges[1] / 2, -np.diff(np.exp(-edges))
    window = np.searchsorted(ends[ends <= 1], ages)
    pooled = np.bincount(window, shares * rate(ages)) / np.bincount(window, shares)

    # B's rate depends on its first window that holds an event: the state's highest bit.
    first_on = len(ends) - np.frexp(np.arange(2 ** len(ends)))[1]
    structure = tgem.structure({"B": {"A": ends.tolist()}}).resized(WINDOWS[-1])
    model = tgem.model(structure, {"A": 1, "B": pooled.take(first_on, mode="clip")})
    return model, likelihood_gap(shares, rate(ages), window)
