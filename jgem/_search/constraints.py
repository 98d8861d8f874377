"""Edges that a search must keep out or keep in."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from jaxtyping import Bool, Float

from jgem._errors import InputError
from jgem._events.events import Label, find_label

Pairs: TypeAlias = Iterable[tuple[Label, Label]]  # (parent, child)


def edge_masks(
    labels: tuple[Label, ...], forbidden: Pairs, required: Pairs, self_loops: bool
) -> tuple[Bool[np.ndarray, "child parent"], Bool[np.ndarray, "child parent"]]:
    """Which edges are allowed, and which are required."""

    def mask(pairs: Pairs) -> np.ndarray:
        marked = np.zeros((len(labels), len(labels)), bool)
        for parent, child in pairs:
            marked[find_label(labels, child), find_label(labels, parent)] = True
        return marked

    allowed, needed = ~mask(forbidden), mask(required)
    if not self_loops:
        np.fill_diagonal(allowed, False)
    for child, parent in np.argwhere(needed & ~allowed):
        raise InputError(f"{labels[parent]!r} -> {labels[child]!r} is both required and forbidden")
    return allowed, needed


def without_cycles(
    edges: Bool[np.ndarray, "child parent"], ranks: Float[np.ndarray, "child parent"]
) -> Bool[np.ndarray, "child parent"]:
    """Take the edges from the lowest rank up, and leave out each that would close a cycle."""
    kept, reaches = np.zeros_like(edges), np.eye(len(edges), dtype=bool)
    for child, parent in np.argwhere(edges)[np.argsort(ranks[edges], kind="stable")]:
        if not reaches[child, parent]:
            kept[child, parent] = True
            reaches[reaches[:, parent]] |= reaches[child]
    return kept
