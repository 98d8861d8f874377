"""One log in shares, one on each device, and the sums that join what the devices count."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int

from jgem._events.events import Events, Label, require_events
from jgem._mesh.devices import AXIS, SPLIT, WHOLE, within
from jgem._pytree import Array, pytree, static

T = TypeVar("T")


@pytree
class Shards:
    """A log that is spread over the devices of a mesh. Build it with `jgem.shard`.

    Attributes:
        shares: A batch with one log on each device. Each has its own timeline and its own tick,
            so the whole may be far longer than 32 bits could count.
        duration: The observed time of the whole log.
        history: The lag up to which each share knows the events before it.
        mesh: The devices, in one row.
    """

    shares: Events
    duration: Float[Array, ""]
    history: Float[Array, ""]
    mesh: Mesh = static()

    @property
    def labels(self) -> tuple[Label, ...]:
        """The sorted labels of all shares."""
        return self.shares.labels

    @property
    def dated(self) -> bool:
        """Whether times are dates."""
        return self.shares.dated

    @property
    def tick(self) -> Float[Array, ""]:
        """The first share's tick. Together with `step` it gives the clock of all."""
        return self.shares.tick[0]

    @property
    def step(self) -> Int[Array, ""]:
        """The first share's ticks in a step of the clock."""
        return self.shares.step[0]

    def remembers(self, lag: Float[Array, ""]) -> Bool[Array, ""]:
        """Whether windows up to this lag see all that they would in the whole log."""
        return lag <= self.history * (1 + 1e-6)  # float32 may have rounded either

    @property
    def status(self) -> Int[Array, ""]:
        """Not `Status.OK` if a share came from a simulation that was cut short."""
        return self.shares.status.max()


def require_log(log: object) -> Events | Shards:
    """Refuse anything but one log, whole or in shares."""
    return log if isinstance(log, Shards) else require_events(log).checked()


@pytree
class Pool:
    """Adds up what the devices have counted. For a log in one piece, it adds nothing."""

    tick: Float[Array, ""]
    axis: str | None = static(default=None)

    def sum(self, values: T) -> T:
        """The totals over all devices."""
        return values if self.axis is None else jax.lax.psum(values, self.axis)

    def tallies(self, tallies: Int[Array, "2 *cell"]) -> Float[Array, "2 *cell"]:
        """Total durations, in the user's unit, and counts. Ticks differ between devices."""
        units = jax.numpy.stack([self.tick, 1]).astype(float)
        return self.sum(tallies.astype(float) * units.reshape(2, *[1] * (tallies.ndim - 1)))


def on_each_share(work: Callable[..., T], log: Events | Shards, *shared: Any, **options: Any) -> T:
    """`work(events, pool, *shared, **options)` on a log, or on each share of one.

    The result must be the same on all devices, so it may depend on the events only through `pool`.
    """
    if isinstance(log, Shards):
        return _on_devices(log, shared, work, tuple(options.items()))
    return work(log, Pool(log.tick), *shared, **options)


@jax.jit(static_argnames=("work", "options"))
def _on_devices(log: Shards, shared: tuple, work: Callable[..., T], options: tuple) -> T:
    def on_one(shares: Events, shared: tuple) -> T:
        events = jax.tree.map(lambda leaf: leaf[0], shares)
        return work(events, Pool(events.tick, AXIS), *shared, **dict(options))

    # The check of what varies between devices would need every loop's carry marked as varying.
    with within(log.mesh):
        return jax.shard_map(
            on_one, mesh=log.mesh, in_specs=(SPLIT, WHOLE), out_specs=WHOLE, check_vma=False
        )(log.shares, shared)
