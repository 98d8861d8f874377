"""From the dense support that predicts best to the weights that the data can vouch for."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import special

from jgem._host import bucket, on_all_cores, pad, to_numpy
from jgem._poisson.shared import SharedDesign
from jgem._progress import track
from jgem.par._counts import Counts
from jgem.par._refit import Refit, refit

FALSE_DISCOVERIES = 0.01  # the share of the weights kept that may be false
_FIRST_THRESHOLD = 2.0  # nats, so two standard errors
_PRIOR = 0.01  # a standard deviation of 10 keeps a weight finite if its child never follows
_BINS_A_WEIGHT = 4  # with fewer, a refit would interpolate
_SMALL = 2**20  # cells of a refit's design, below which padding costs less than compiling


class Pruned(NamedTuple):
    """The refits of all nodes, with zeros off their supports."""

    weights: Float[np.ndarray, "node feature"]
    errors: Float[np.ndarray, "node feature"]
    evidence: Float[np.ndarray, "node feature"]
    bias: Float[np.ndarray, "node"]
    violation: float
    iterations: int
    converged: bool


def prune(
    design: SharedDesign,
    counts: Counts,
    weights: Float[np.ndarray, "node feature"],
    required: Bool[np.ndarray, "node feature"],
    progress: bool,
) -> Pruned:
    """Refit without a penalty and drop the weakest weights, until all but the required pass."""
    nodes, width = weights.shape
    past, variance = width - counts.covariates.shape[1], np.asarray(design.variance)
    priors, testable = _PRIOR * np.where(np.arange(width) < past, 1, variance), ~required
    sizes = np.where(testable, np.abs(weights) * np.sqrt(variance), np.inf)
    ranks = np.argsort(np.argsort(-sizes, axis=1, kind="stable"), axis=1)
    room = width - past + int(np.asarray(design.duration)) // _BINS_A_WEIGHT
    kept = ((weights != 0) | required & (variance > 0) & counts.active[:, None]) & (ranks < room)
    least_slots = max(min(kept.sum(axis=1).max(), _SMALL // len(counts)), 8)
    fits: dict[int, Refit] = {}

    def fit_node(node: int) -> Refit:
        own = np.flatnonzero(kept[node])
        slots = min(bucket(max(own.size, least_slots)), width)
        columns = own, kept[node, own], weights[node, own], priors[own]
        padded = (pad(column, slots, 0) for column in columns)
        return to_numpy(refit(design, counts.values[:, node], *padded)).first(own.size)

    def spread(field: str) -> Float[np.ndarray, "node feature"]:
        matrix = np.zeros(kept.shape)
        matrix[kept] = np.concatenate([getattr(fit, field) for fit in fits.values()])
        return matrix

    # Near-copies of a feature hide each other's evidence, so the first cut is a gentle one.
    stale, threshold = list(range(nodes)), _FIRST_THRESHOLD
    while stale:  # and each round drops a weight, or is the last
        found = track(on_all_cores(fit_node, stale), len(stale), "Testing edges", progress)
        fits.update(zip(stale, found, strict=True))
        evidence, tested = spread("evidence"), kept & testable
        if evidence.min(where=tested, initial=np.inf) >= threshold:
            threshold = _threshold(evidence[tested], nodes * past)
        failing = tested & (evidence < threshold)
        stale = np.flatnonzero(failing.any(axis=1)).tolist()
        for node in stale:
            own = np.flatnonzero(kept[node])
            kept[node, own[_expendable(fits[node], failing[node, own], threshold)]] = False
    return Pruned(
        weights=spread("weights"),
        errors=spread("errors"),
        evidence=evidence,
        bias=np.array([fit.bias for fit in fits.values()]),
        violation=max(fit.violation for fit in fits.values()),
        iterations=max(fit.iterations for fit in fits.values()),
        converged=all(fit.converged for fit in fits.values()),
    )


def _threshold(evidence: Float[np.ndarray, "kept"], tests: int) -> float:
    """The least evidence that passes the procedure of Benjamini & Hochberg (1995)."""
    levels = FALSE_DISCOVERIES * np.arange(1, evidence.size + 1) / tests
    needed = special.erfcinv(levels) ** 2  # twice the evidence is chi-squared under the null
    return needed[np.sort(evidence)[::-1] >= needed].min(initial=np.inf)


def _expendable(fit: Refit, failing: Bool[np.ndarray, "slot"], threshold: float) -> list[int]:
    """The weakest failing slot, and then each that still fails once the others have adjusted."""
    weights, covariance = fit.weights, fit.covariance
    left, dropped = np.flatnonzero(failing), []
    evidence = fit.evidence[left]
    while left.size and evidence.min() < threshold:
        slot = left[evidence.argmin()]
        dropped.append(slot)
        left = left[left != slot]
        response = covariance[slot] / covariance[slot, slot]
        weights = weights - response * weights[slot]
        covariance = covariance - np.outer(response, covariance[slot])
        evidence = weights[left] ** 2 / (2 * np.diagonal(covariance)[left])
    return dropped
