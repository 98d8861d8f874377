"""Spectral clustering of a network."""

import numpy as np

from jgem._errors import InputError
from jgem._events.events import Label
from jgem.par._fit import Fit
from jgem.par._inputs import as_whole
from jgem.par._model import Model
from jgem.par._on_counts import as_model


def clusters(model: Model | Fit, count: int) -> tuple[tuple[Label, ...], ...]:
    """Divide the nodes into at most `count` groups that act mostly on each other, largest first.

    Two nodes' affinity is the size of the weights between them, in both directions. A node with no
    edge to another is in no group. Nothing is random: the leading eigenvectors are rotated onto
    the groups by a pivoted QR factorisation (Damle, Minden & Ying, 2019).

    Example:
        >>> from jgem import par
        >>> weights = [[0, 0.2, 0, 0], [0, 0, 0, 0], [0.01, 0, 0, -0.3], [0, 0, 0, 0]]
        >>> clusters(par.model(weights, 0.0), 2)
        ((0, 1), (2, 3))
    """
    from scipy import linalg

    model, count = as_model(model), as_whole(count, "count")
    affinity = np.abs(np.asarray(model.dynamics().weights, float)).sum(axis=2)
    affinity = affinity + affinity.T
    np.fill_diagonal(affinity, 0)
    linked = np.flatnonzero(affinity.any(axis=1))
    if linked.size < count:
        raise InputError(
            f"only {linked.size} nodes have edges to others: too few for {count} groups"
        )
    affinity = affinity[np.ix_(linked, linked)]
    # Adding the mean degree stops a stray pair from claiming a group (Qin & Rohe, 2013).
    degrees = affinity.sum(axis=1)
    scales = (degrees + degrees.mean()) ** -0.5
    vectors = np.linalg.eigh(scales[:, None] * affinity * scales).eigenvectors[:, -count:]
    pivots = linalg.qr(vectors.T, mode="r", pivoting=True)[1][:count]
    memberships = np.abs(vectors @ linalg.polar(vectors[pivots].T)[0]).argmax(axis=1)
    groups = [linked[memberships == group].tolist() for group in np.unique(memberships)]
    groups.sort(key=lambda group: (-len(group), group))
    return tuple(tuple(model.labels[node] for node in group) for group in groups)
