"""Immutable records that pass through `jit`, `vmap` and `grad`."""

import dataclasses
from typing import Any, TypeAlias, TypeVar, dataclass_transform

import jax

# A NumPy array on the host, a JAX array or a tracer under a transformation. No static type covers
# all three usefully, so annotations carry the axes and the dtype: Float[Array, "label state"].
Array: TypeAlias = Any

T = TypeVar("T")


def static(**options: Any) -> Any:
    """Declare a field that is metadata: hashable, and part of the compilation key."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass, and register it with JAX. An inherited repr is kept."""
    plain_repr = cls.__repr__ is object.__repr__
    record = dataclasses.dataclass(frozen=True, eq=False, repr=plain_repr)(cls)
    return jax.tree_util.register_dataclass(record)
