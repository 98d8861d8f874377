"""What the search asks of a model: how windows make a rate, and how well they can fit."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import jax.numpy as jnp
from jax import lax
from jaxtyping import Bool, Float, Int

from jgem._pytree import Array
from jgem._search.cuts import Cuts
from jgem._search.sample import Sample
from jgem._windows.loop import put

T = TypeVar("T")


class Fitted(NamedTuple):
    """Windows with their best parameters on a sample.

    Attributes:
        cuts: The windows, with their weights.
        parameters: Whatever else the scorer fits.
        value: The sample's log-likelihood, less the scorer's own penalty.
        losses: Roughly what `value` would lose without each cut.
    """

    cuts: Cuts
    parameters: Any
    value: Float[Array, ""]
    losses: Float[Array, "window"]


class Scorer(Protocol):
    """A label's log rate is `link(coefficients @ values)`, plus the context. Hashable."""

    def start(self, slots: int) -> Any:
        """The parameters of a label without windows."""

    def fit(self, guess: Fitted, sample: Sample, target: Array) -> Fitted:
        """Improve on a guess. It may stop early once it cannot reach the value `target`."""

    def coefficients(self, fitted: Fitted) -> Float[Array, "2 window"]:
        """What each window's value adds to two totals; zero for a spare slot."""

    def values(self, parameters: Any, counting: Array, counts: Int[Array, "..."]) -> Array:
        """The values of windows that hold so many events."""

    def link(self, parameters: Any, totals: Float[Array, "2 point"]) -> Float[Array, "point"]:
        """The log of the factor on the label's mean rate."""

    def variants(self, fitted: Fitted) -> tuple[Bool[Array, "window"], Bool[Array, ""]]:
        """Which parents are worth a try at the other `counting`, and whether `switched` is."""

    def switched(self, fitted: Fitted) -> Fitted:
        """A guess under the scorer's other link."""

    def surcharge(self, fitted: Fitted) -> Float[Array, ""]:
        """Roughly what the scorer's own penalty would grow by with one more window."""


def in_fewest_slots(cuts: Cuts, work: Callable[[int], T]) -> T:
    """`work(slots)`, for the least of a few sizes that holds the windows."""
    room = cuts.parents.size
    sizes = [size for size in (7, 23) if 2 * size <= room] + [room]
    place = (cuts.size > jnp.array(sizes[:-1], jnp.int32)).sum()
    return lax.switch(place, [lambda size=size: work(size) for size in sizes])


def with_drive(
    scorer: Scorer, fitted: Fitted, sample: Sample, muted: Bool[Array, "window"] | bool = False
) -> Sample:
    """The sample with the totals and the drive that a fit gives it, but for any muted windows."""
    cuts, coefficients = (
        fitted.cuts,
        scorer.coefficients(fitted) * ~jnp.asarray(muted).reshape(1, -1),
    )
    opens = cuts.opens

    def fill(chunk: Array, arrays: tuple[Array, Array]) -> tuple[Array, Array]:
        def add(slot: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            within = sample.within(chunk, cuts.rows[slot])
            counts = within - jnp.where(opens[slot], 0, carry[1])
            values = scorer.values(fitted.parameters, cuts.counting[slot], counts)
            return carry[0] + coefficients[:, slot, None] * values[None], within

        start = jnp.zeros_like(arrays[0][0]), jnp.zeros_like(sample.sequences[0])
        totals, _ = lax.fori_loop(jnp.int32(0), cuts.size, add, start)
        drive = scorer.link(fitted.parameters, totals)
        return put(arrays[0], chunk, totals), put(arrays[1], chunk, drive)

    totals, drive = sample.fold(fill, (sample.totals, sample.drive))
    return sample._replace(totals=totals, drive=drive)
