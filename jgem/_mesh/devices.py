"""A mesh as one row of devices, and the ways of values onto it and off it."""

import json
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jgem._errors import InputError
from jgem._host import bucket, pad

T = TypeVar("T")

AXIS = "device"
SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()


def flat(mesh: Mesh) -> Mesh:
    """The devices of any mesh along `AXIS`."""
    if not isinstance(mesh, Mesh):
        raise InputError(f"mesh must be a jax.sharding.Mesh, not {type(mesh).__name__}")
    return Mesh(mesh.devices.ravel(), (AXIS,))


def replicated(tree: T, mesh: Mesh) -> T:
    """Give every device the whole of a traced result, so that every process can read it."""
    return jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, WHOLE))


def within(mesh: Mesh) -> AbstractContextManager:
    """Trace on this mesh, whatever the caller has chosen with `jax.set_mesh`."""
    return jax.sharding.use_abstract_mesh(mesh.abstract_mesh)


def from_local(rows: np.ndarray, mesh: Mesh) -> jax.Array:
    """Put a row on each of this process's devices, as its part of an array `[device, ...]`."""
    shape = (mesh.size, *rows.shape[1:])
    parts = list(map(jax.device_put, rows[:, None], mesh.local_devices))
    return jax.make_array_from_single_device_arrays(shape, NamedSharding(mesh, SPLIT), parts)


_gathered = jax.jit(replicated, static_argnames="mesh")


def exchange(rows: np.ndarray, mesh: Mesh) -> np.ndarray:
    """Every device's row, from those of this process's devices. All processes must call it."""
    return np.asarray(_gathered(from_local(rows, mesh), mesh))


def from_each_process(message: Any, mesh: Mesh) -> list[Any]:
    """Every process's message, which JSON must be able to hold. All processes must call it."""
    if not mesh.is_multi_process:
        return [message]
    text = np.frombuffer(json.dumps(message).encode(), np.uint8)
    texts = np.pad(text[None], ((0, len(mesh.local_devices) - 1), (0, 0)))
    longest = exchange(np.full(len(texts), text.size, np.int32), mesh).max()
    texts = exchange(pad(texts, bucket(int(longest), least=4096), 0), mesh)
    return [json.loads(row.tobytes().rstrip(b"\0")) for row in texts if row[0]]
