"""Deal independent pieces of work to the devices of a mesh, and give every process all results."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Int

from jgem._host import full_precision, on_all_cores
from jgem._mesh.devices import exchange
from jgem._progress import track


def dealt(
    work: Callable[[int, Any], Any],
    items: Int[np.ndarray, "item"],
    mesh: Mesh | None,
    description: str,
    progress: bool,
) -> Any:
    """Stack `work(item, device)` in the order of the items, which are dealt out like cards.

    Without a mesh, the device is None. With several processes, all must call this alike.
    """
    devices: list[Any] = [None] if mesh is None else list(mesh.devices.ravel())
    local = devices if mesh is None else mesh.local_devices
    # Every device gets equally many, so the last round may repeat the cheapest item.
    hands = np.pad(items, (0, -items.size % len(devices)), "edge").reshape(-1, len(devices))
    turns = [(int(row[devices.index(device)]), device) for row in hands for device in local]
    results = track(
        on_all_cores(lambda turn: work(*turn), turns), len(turns), description, progress
    )

    def stack(*leaves: np.ndarray) -> np.ndarray:
        rows = np.stack(leaves)
        if mesh is not None and mesh.is_multi_process:
            by_device = rows.reshape(len(hands), len(local), *rows.shape[1:]).swapaxes(0, 1)
            with full_precision():
                by_device = exchange(by_device, mesh)
            rows = by_device.swapaxes(0, 1).reshape(hands.size, *rows.shape[1:])
        return rows[: items.size]

    return jax.tree.map(stack, *results)
