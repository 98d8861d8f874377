"""Which of a model's arrays JAX sees.

`jax.grad` refuses integer leaves, and an optimiser may move any leaf, as weight decay does. So the
leaves of one known model are its parameters alone, and all else is metadata. Metadata can be
neither traced nor batched, so in a traced model or a batch every array is a leaf. So it is in a
fit, whose shape as a tree must not depend on what was found.
"""

import copy
import dataclasses
from collections.abc import Iterable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.tree_util import GetAttrKey

T = TypeVar("T")


class _Constants:
    """A tree of known arrays, which compares by value, as a pytree's metadata must."""

    def __init__(self, leaves: list[Any], layout: Any) -> None:
        self._arrays, self._layout = [np.asarray(leaf) for leaf in leaves], layout
        self._kind = layout, tuple((array.dtype, array.shape) for array in self._arrays)

    def __hash__(self) -> int:
        return hash(self._kind)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Constants) or self._kind != other._kind:
            return False
        pairs = zip(self._arrays, other._arrays, strict=True)
        return all(one.tobytes() == two.tobytes() for one, two in pairs)

    def __repr__(self) -> str:
        return "<one model's graph and constants: jgem.dynamic(model) makes them leaves>"

    def tree(self) -> Any:
        """The tree, with a new view of each array, for the reason that `_host.aliased` gives."""
        return self._layout.unflatten([array[()] for array in self._arrays])


def dynamic(models: T) -> T:
    """The same model, or list of models, with every array a leaf, and not just the parameters.

    Models of different graphs can then be stacked, and share one compilation under `jit`.

    Example:
        >>> import jgem
        >>> model = jgem.tgem.model(jgem.tgem.structure({"B": {"A": [2]}}), {"A": 1, "B": [1, 3]})
        >>> len(jax.tree.leaves(model)), len(jax.tree.leaves(dynamic(model)))
        (1, 4)
    """
    return jax.tree.map(lambda node: _marked(node, True), models, is_leaf=_is_model)


def register_model(cls: Any, parameters: tuple[str, ...], rank: int) -> None:
    """Register a dataclass whose first array besides the parameters has `rank` axes if single."""
    arrays, metadata = _split_fields(cls)
    others = [name for name in arrays if name not in parameters]

    def flatten(model: Any) -> tuple[list, Any]:
        if not model._dynamic:
            leaves, layout = jax.tree.flatten(_values(model, others))
            if leaves and all(map(_is_known, leaves)) and np.ndim(leaves[0]) == rank:
                constants = _Constants(leaves, layout)
                return _keyed(model, parameters), (_values(model, metadata), constants)
        return _keyed(model, arrays), (_values(model, metadata), None)

    def unflatten(static: Any, children: Iterable) -> Any:
        plain, constants = static
        if constants is None:
            # A tree must keep its shape whatever leaves are put in it, so this one stays dynamic.
            return _marked(_build(cls, arrays + metadata, (*children, *plain)), True)
        names = [*parameters, *others, *metadata]
        return _build(cls, names, (*children, *constants.tree(), *plain))

    cls._dynamic = False
    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)


def register_holder(cls: Any) -> None:
    """Register a dataclass whose leaves include every array of the models that it holds."""
    arrays, metadata = _split_fields(cls)

    def flatten(record: Any) -> tuple[list, Any]:
        children = [(key, _marked(value, True)) for key, value in _keyed(record, arrays)]
        return children, _values(record, metadata)

    def unflatten(plain: Any, children: Iterable) -> Any:
        values = [_marked(child, False) for child in children]
        return _build(cls, arrays + metadata, (*values, *plain))

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)


def _is_model(node: Any) -> bool:
    return hasattr(type(node), "_dynamic")


def _is_known(leaf: Any) -> bool:
    is_array = isinstance(leaf, np.ndarray | np.generic | jax.Array | float)
    return is_array and not isinstance(leaf, jax.core.Tracer)


def _marked(node: Any, is_dynamic: bool) -> Any:
    if _is_model(node):
        node = copy.copy(node)
        object.__setattr__(node, "_dynamic", is_dynamic)
    return node


def _split_fields(cls: Any) -> tuple[list[str], list[str]]:
    """The names of the fields that hold arrays, and of the static ones."""
    fields = dataclasses.fields(cls)
    metadata = [field.name for field in fields if field.metadata.get("static")]
    return [field.name for field in fields if field.name not in metadata], metadata


def _values(record: Any, names: Iterable[str]) -> tuple:
    return tuple(getattr(record, name) for name in names)


def _keyed(record: Any, names: Iterable[str]) -> list[tuple[GetAttrKey, Any]]:
    return [(GetAttrKey(name), getattr(record, name)) for name in names]


def _build(cls: Any, names: list[str], values: tuple) -> Any:
    return cls(**dict(zip(names, values, strict=True)))
