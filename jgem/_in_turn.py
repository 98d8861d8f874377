"""Batch a function whose loops differ in length from item to item."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

T = TypeVar("T")


def in_turn_on_cpu(function: Callable[..., T]) -> Callable[..., T]:
    """The same function, except that on a CPU `vmap` takes the items one after another.

    A vectorised loop runs every item for as long as the slowest, and out of the cache. Only an
    accelerator has the width to gain by that. The function must close over no traced value.
    """
    function = jax.jit(function)  # so that it is traced once
    batchable = jax.custom_batching.custom_vmap(function)

    @batchable.def_vmap
    def rule(size: int, batched: list[Any], *arguments: Any) -> tuple[T, Any]:
        axes = jax.tree.map(lambda mapped: 0 if mapped else None, tuple(batched))

        def item(place: jax.Array) -> T:
            def pick(leaf: jax.Array, mapped: bool) -> jax.Array:
                return leaf[place] if mapped else leaf

            return batchable(*jax.tree.map(pick, arguments, tuple(batched)))

        results = lax.platform_dependent(
            cpu=lambda: lax.map(item, jnp.arange(size, dtype=jnp.int32)),
            default=lambda: jax.vmap(function, axes)(*arguments),
        )
        return results, jax.tree.map(lambda _: True, results)

    return batchable
