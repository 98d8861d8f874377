"""Immutable records that pass through `jit`, `vmap` and `grad`."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, dataclass_transform

import jax

from jgem._leaves import register_holder, register_model

# A NumPy array on the host, a JAX array or a tracer under a transformation. No static type covers
# all three usefully, so annotations carry the axes and the dtype: Float[Array, "label state"].
Array: TypeAlias = Any

T = TypeVar("T")


def static(**options: Any) -> Any:
    """Declare a field that is metadata: hashable, and part of the compilation key."""
    return dataclasses.field(metadata={"static": True}, **options)


def whole() -> Any:
    """Declare a field for a model, all of whose arrays are then leaves of the record."""
    return dataclasses.field(metadata={"whole": True})


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static, whole))
def pytree(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass, and register it with JAX. An inherited repr is kept."""
    record = _frozen(cls)
    if not any(field.metadata.get("whole") for field in dataclasses.fields(record)):
        return jax.tree_util.register_dataclass(record)
    register_holder(record)
    return record


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static,))
def trainable(*parameters: str, rank: int) -> Callable[[type[T]], type[T]]:
    """`pytree` for a model, of which `jax.grad` and an optimiser see only the named fields.

    `rank` tells one model from a batch: it is the number of axes of its first other array.
    """

    def declare(cls: type[T]) -> type[T]:
        record = _frozen(cls)
        register_model(record, parameters, rank)
        return record

    return declare


def _frozen(cls: type) -> Any:
    plain_repr = cls.__repr__ is object.__repr__
    return dataclasses.dataclass(frozen=True, eq=False, repr=plain_repr)(cls)
