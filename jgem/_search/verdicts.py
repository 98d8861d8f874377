"""From each influence's evidence and onset to its role: an edge, a link, or context."""

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._host import namespace
from jgem._model import Role
from jgem._pytree import Array
from jgem._search.constraints import without_cycles

_FLATTERY = 2  # the tries that choosing a marginal window's lags is worth


def p_values(scores: Array, tries: Array, evidence: Array, price: Array, octaves: Array) -> Array:
    """The greater of the p-values for predicting and for an onset, each corrected for its search.

    The lags were chosen to predict well, on a ladder of so many octaves. That choice flatters an
    onset too, but less and less as the evidence outgrows its price.
    """
    xp = namespace(scores, tries, evidence, price, octaves)
    if xp is np:
        from scipy.special import ndtr
    else:
        ndtr = jax.scipy.special.ndtr
    evidence = xp.maximum(evidence, 1e-9)
    predicts = 8 * octaves * ndtr(-xp.sqrt(2 * evidence))  # two signs, and four rungs an octave
    onset = ndtr(-scores.astype(evidence.dtype)) * (
        tries + _FLATTERY * xp.minimum(2 * price / evidence, 1)
    )
    return xp.minimum(xp.maximum(predicts, onset), 1)


def pair_roles(
    p_values: Float[Array, "child parent"],
    allowed: Bool[np.ndarray, "child parent"],
    required: Bool[np.ndarray, "child parent"],
    is_input: Bool[np.ndarray, "parent"],
    fdr: float,
    acyclic: bool = False,
) -> Int[Array, "child parent"]:
    """Each pair's role, if it has an influence. Edges pass Benjamini and Hochberg's procedure.

    Self-loops are judged apart, so that many of them do not lower the bar for other edges.
    """
    xp, own = namespace(p_values, fdr), np.eye(len(is_input), dtype=bool)
    is_edge = required
    for family in (own, ~own):
        tested = allowed & ~required & ~is_input[None] & family
        ordered = xp.sort(p_values[tested])
        passes = ordered <= fdr * np.arange(1, ordered.size + 1) / max(ordered.size, 1)
        is_edge = is_edge | (tested & (p_values <= xp.where(passes, ordered, 0).max(initial=0)))
    if acyclic:
        is_edge = without_cycles(is_edge, np.where(required, -1, p_values))
    # What is left of the way back along an edge is that edge's echo, and no link.
    roles = xp.where(is_edge.T | own | is_input[:, None], int(Role.CONTEXT), int(Role.LINK))
    return xp.where(is_input[None], int(Role.INPUT), xp.where(is_edge, int(Role.EDGE), roles))
