"""Take a `@pytree` record apart into plain values and arrays, and put it together again.

A record's own annotations say what each field holds, so a file never names a class.
"""

import dataclasses
import typing
from collections.abc import Callable, Iterator
from types import UnionType
from typing import Any

import numpy as np
from jaxtyping import AbstractArray, Shaped, jaxtyped

_LABEL_AXES: Any = Shaped[np.ndarray, "label child parent"]


def flatten(record: Any, prefix: str = "") -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A record's fields for JSON, in which each array is replaced by its name, and the arrays."""
    fields: dict[str, Any] = {}
    arrays: dict[str, np.ndarray] = {}
    for field in dataclasses.fields(record):
        value, name = getattr(record, field.name), prefix + field.name
        if value is None or field.metadata.get("static"):
            fields[field.name] = value
        elif dataclasses.is_dataclass(value):
            fields[field.name], inner = flatten(value, f"{name}.")
            arrays |= inner
        else:
            fields[field.name], arrays[f"{name}.npy"] = f"{name}.npy", np.asarray(value)
    return fields, arrays


def rebuild(annotation: Any, value: Any, read_array: Callable[[str], Any]) -> Any:
    """What `flatten` took apart. A field that is absent takes its default.

    Raises:
        TypeError: If a value does not suit its annotation.
    """
    for kind in _alternatives(annotation):
        if isinstance(value, dict) and dataclasses.is_dataclass(kind) and isinstance(kind, type):
            hints = typing.get_type_hints(kind)
            if unknown := value.keys() - hints.keys():
                raise TypeError(f"it has the unknown field {min(unknown)!r}")
            return kind(**{name: rebuild(hints[name], value[name], read_array) for name in value})
        if isinstance(value, list) and typing.get_origin(kind) is tuple:
            parts = typing.get_args(kind)
            parts = parts[:1] * len(value) if parts[-1] is ... else parts
            return tuple(rebuild(*pair, read_array) for pair in zip(parts, value, strict=True))
        if isinstance(value, str) and _is_array(kind):
            return read_array(value)
        if type(value) is kind or (kind is float and type(value) is int):
            return value
    raise TypeError(f"a field cannot hold the value {value!r:.40}")


def check_shapes(record: Any, labels: int) -> None:
    """Raise `ValueError` unless the arrays have their annotated types, and axes that agree."""
    with jaxtyped("context"):
        # This check binds the names of the label axes for the checks that follow.
        isinstance(np.broadcast_to(0, (labels,) * 3), _LABEL_AXES)
        for owner, name, value in nested_fields(record):
            kinds = list(filter(_is_array, _alternatives(typing.get_type_hints(type(owner))[name])))
            if value is not None and kinds and not isinstance(array := np.asarray(value), kinds[0]):
                raise ValueError(f"{name} cannot be {array.dtype} of shape {array.shape}")


def nested_fields(record: Any) -> Iterator[tuple[Any, str, Any]]:
    """The owner, name and value of each field, in a record and in those that it holds."""
    for field in dataclasses.fields(record):
        value = getattr(record, field.name)
        if dataclasses.is_dataclass(value):
            yield from nested_fields(value)
        yield record, field.name, value


def _alternatives(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) in (typing.Union, UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)


def _is_array(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, AbstractArray)
