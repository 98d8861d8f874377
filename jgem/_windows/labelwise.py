"""Run one label's computation for every label, in either layer."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jgem._host import is_traced, on_all_cores


def map_labels(work: Callable[..., Any], shared: Any, own: Any, **options: Any) -> Any:
    """Stack `work(shared, own[label], **options)` over the leading axis of the pytree `own`.

    Labels take turns, because vectorising over them would pad each to the busiest one's events.
    On the host they share the cores, and a compilation that does not depend on their number.
    """
    if is_traced(shared, own):
        return jax.lax.map(lambda one: work(shared, one, **options), own)

    compiled = _compiled(work, tuple(options))

    def run(label: int) -> Any:
        return compiled(shared, jax.tree.map(lambda leaf: leaf[label], own), **options)

    results = on_all_cores(run, range(len(jax.tree.leaves(own)[0])))
    return jax.tree.map(lambda *leaves: np.stack(leaves), *results)


@functools.cache
def _compiled(work: Callable[..., Any], static: tuple[str, ...]) -> Callable[..., Any]:
    return jax.jit(work, static_argnames=static)
