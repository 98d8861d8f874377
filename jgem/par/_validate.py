"""Choose the penalty, the decay and the clip by how well early bins predict later ones."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from jgem._poisson import Penalty, Solution
from jgem._progress import track
from jgem.par._counts import Counts
from jgem.par._history import total_losses
from jgem.par._problem import Goal, HostProblem

# In standard errors of a weight's gradient, so that one ladder suits nodes of any rate.
_PENALTIES = np.array([np.inf, 16, 8, 5, 3.5, 2.5, 1.8, 1.3, 0.9])
_DECAYS = (0.3, 0.0, 0.6, 0.8, 0.9, 0.96)
_HALVINGS = 2  # of the gaps on either side of the best decay
_TIE = 2.0  # nats
_TRAINING = 0.75  # the share of the bins
_WARM_UP = 256  # bins of history before the held-out ones
_TOLERANCE = 3e-4
_MAX_ITERATIONS = 100


class Choice(NamedTuple):
    """Settings, with the least held-out loss along their path, and the penalty that gave it."""

    loss: float
    penalty: float
    decay: float
    clip: float


def standard_path(
    counts: Counts, decay: float, clip: float, lags: int, lowest: float = 0.0
) -> tuple[Float[np.ndarray, "penalty"], Solution]:
    """Lasso fits from the largest useful penalty down, with penalties in standard errors.

    They only rank settings and propose candidates, so a node that is slow to converge is left
    short. On bursty counts, finishing it would take most of the time.
    """
    problem = HostProblem(counts, np.float64(decay), np.float64(clip), lags, _TOLERANCE)
    rates, moments = (np.asarray(part, float) for part in problem.responses)
    errors = np.sqrt(rates * np.asarray(problem.design.variance) / counts.scored.sum(dtype=float))
    errors[:, counts.shape[1] * lags :] = 0
    largest = np.max(np.abs(moments[errors > 0]) / errors[errors > 0], initial=0) * (1 + 1e-6)
    penalties = np.minimum(np.maximum(_PENALTIES, lowest), largest)
    goal = Goal(Penalty(errors), penalties, np.float64(_TOLERANCE), np.int32(_MAX_ITERATIONS))
    return penalties, problem.sketch(goal)


def choose_settings(
    counts: Counts, decay: float | None, clip: float | None, lags: int, progress: bool
) -> Choice:
    """Search the decays, then the clips, then the decays near the best; keep any that is given."""
    scored = np.flatnonzero(counts.scored)
    cut = scored[int(_TRAINING * scored.size)]
    early = np.arange(len(counts)) < cut
    training = dataclasses.replace(counts, exposure=counts.exposure * early).for_kernel()
    held_out = dataclasses.replace(counts, exposure=counts.exposure * ~early)
    held_out = held_out[max(cut - _WARM_UP, 0) :].for_kernel()
    # A node that is silent on one side has started or stopped, which only a long decay could
    # mimic. It must not drag the others' settings along.
    voters = training.active & held_out.active
    tried: dict[tuple[float, float], Choice] = {}

    def best_of(candidates: list[tuple[float, float]], what: str) -> Choice:
        new = [settings for settings in candidates if settings not in tried]
        for settings in track(new, len(new), f"Choosing the {what}", progress):
            penalties, found = standard_path(training, *settings, lags)
            losses = np.asarray(_losses(held_out, *settings, lags, found.weights, found.bias))
            losses = losses.sum(axis=1, where=voters)
            losses = np.where(np.isfinite(losses), losses, np.inf)
            tried[settings] = Choice(losses.min(), penalties[losses.argmin()], *settings)
        return min((tried[settings] for settings in candidates), key=lambda choice: choice.loss)

    clips, first_clip = ([clip], clip) if clip is not None else _clips(counts)
    decays = _DECAYS if decay is None else (decay,)
    first = best_of([(each, first_clip) for each in decays], "decay")
    best = best_of([(first.decay, each) for each in clips], "clip")
    if best.loss < first.loss - _TIE:  # under a poor clip, the decays were not fairly compared
        best = best_of([(each, best.clip) for each in decays], "decay")
    # Few bins reach the higher clips, so those tie. The lowest of them extrapolates the least.
    ties = (each for each in tried.values() if each.loss <= best.loss + _TIE)
    best = min((each for each in ties if each.decay == best.decay), key=lambda each: each.clip)
    for _ in range(_HALVINGS if decay is None else 0):
        known = sorted({each for each, _ in tried})
        place = known.index(best.decay)
        around = known[max(place - 1, 0) : place + 2]
        best = best_of([(round((best.decay + each) / 2, 3), best.clip) for each in around], "decay")
    return best


def _clips(counts: Counts) -> tuple[list[float], float]:
    """A ladder that ends at the largest count, and the rung above all but the rarest counts."""
    largest = max(float(counts.values.max()), 1.0)
    ladder = np.unique(np.geomspace(1, largest, 7).round()).tolist()
    occupied = counts.values[counts.values > 0]
    usual = np.quantile(occupied, 0.99, method="lower") if occupied.size else 1
    return ladder, min(rung for rung in ladder if rung >= usual)


_losses = jax.jit(total_losses, static_argnames="lags")
