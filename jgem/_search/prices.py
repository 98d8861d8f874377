"""What the search may do for one label, and what each part of a model costs."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from jgem._pytree import Array
from jgem._search.cuts import Cuts
from jgem._search.sample import count_cases
from jgem._search.settings import Settings
from jgem._search.survey import Survey


class Task(NamedTuple):
    """One label's search.

    Attributes:
        child: The label.
        allowed: Which parents it may have. The last stands for any label.
        required: Which it must have.
        labels: How many labels the log has.
        parents: How many parents there are to choose from, with those from other sources.
        context: Whether it may have context tables.
        room: The most windows that it may have.
    """

    child: Int[Array, ""]
    allowed: Bool[Array, "parent"]
    required: Bool[Array, "parent"]
    labels: Int[Array, ""]
    parents: Int[Array, ""]
    context: Bool[Array, ""]
    room: Int[Array, ""]


class Prices(NamedTuple):
    """The nats that each window costs, and each parent besides."""

    window: Float[Array, ""]
    parent: Float[Array, ""]

    @staticmethod
    def of(survey: Survey, task: Task, settings: Settings) -> "Prices":
        """The prices that `Settings` describes."""
        weight = jnp.maximum(jnp.log(count_cases(survey, task.child) + 1.0) / 2, 3)
        window = settings.window_price * (weight + jnp.log(survey.octaves))
        parent = settings.parent_price * jnp.log(task.parents)
        return Prices(window.astype(jnp.float32), parent.astype(jnp.float32))

    def total(self, cuts: Cuts) -> Float[Array, ""]:
        """The price of some windows."""
        return self.window * cuts.size + self.parent * cuts.opens.sum(dtype=jnp.int32)
