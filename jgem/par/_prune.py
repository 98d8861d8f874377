"""From the dense support that predicts best to the weights that the data can vouch for."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import special

from jgem._host import bucket, on_all_cores
from jgem._poisson.shared import SharedDesign
from jgem._progress import track
from jgem.par._counts import Counts
from jgem.par._refit import Refit, refit

FALSE_DISCOVERIES = 0.01  # the share of the weights kept that may be false
_FIRST_THRESHOLD = 2.0  # nats, so two standard errors
_PRIOR = 0.01  # a standard deviation of 10 keeps a weight finite if its child never follows
_BINS_A_WEIGHT = 4  # with fewer, a refit would interpolate


class Pruned(NamedTuple):
    """Each node's refit, and the feature in each of its slots."""

    fits: Refit  # with a leading axis for the node
    features: Int[np.ndarray, "node slot"]
    used: Bool[np.ndarray, "node slot"]

    def spread(self, values: Float[np.ndarray, "node slot"], width: int) -> np.ndarray:
        """Values by slot, as a [node, feature] matrix."""
        matrix = np.zeros((len(values), width))
        matrix[np.nonzero(self.used)[0], self.features[self.used]] = values[self.used]
        return matrix


def prune(
    design: SharedDesign, counts: Counts, weights: Float[np.ndarray, "node feature"], progress: bool
) -> Pruned:
    """Refit without a penalty and drop the weakest weights, until all that are left pass a test."""
    nodes, width = weights.shape
    past, variance = width - counts.covariates.shape[1], np.asarray(design.variance)
    sizes = np.abs(weights) * np.sqrt(variance)
    sizes[:, past:] = np.where(sizes[:, past:] > 0, np.inf, 0)
    room = width - past + int(np.asarray(design.duration)) // _BINS_A_WEIGHT
    slots = min(bucket(np.count_nonzero(sizes, axis=1).max(), 8), width)
    features = np.argsort(-sizes, axis=1, kind="stable")[:, :slots]
    used = (np.take_along_axis(sizes, features, axis=1) > 0) & (np.arange(slots) < room)
    starts = np.take_along_axis(weights, features, axis=1)
    priors = _PRIOR * np.where(features < past, 1, variance[features])
    fits: dict[int, Refit] = {}

    def fit_node(node: int) -> Refit:
        own = features[node], used[node], starts[node], priors[node]
        return refit(design, counts.values[:, node], *own)

    # Near-copies of a feature hide each other's evidence, so the first cut is a gentle one.
    stale, threshold = list(range(nodes)), _FIRST_THRESHOLD
    while True:
        found = track(on_all_cores(fit_node, stale), len(stale), "Testing edges", progress)
        fits.update(zip(stale, found, strict=True))
        evidence = np.array([fits[node].evidence for node in range(nodes)])
        tested = used & (features < past)
        if evidence.min(where=tested, initial=np.inf) >= threshold:
            threshold = _threshold(evidence[tested], nodes * past)
        failing = tested & (evidence < threshold)
        stale = np.flatnonzero(failing.any(axis=1)).tolist()
        if not stale:
            return Pruned(
                jax.tree.map(lambda *rows: np.stack(rows), *fits.values()), features, used
            )
        for node in stale:
            used[node, _expendable(fits[node], failing[node], threshold)] = False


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
