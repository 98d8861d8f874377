"""The log-likelihood under a caller's transformations, in bounded memory."""

from itertools import compress
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._events.events import Events
from jgem._host import namespace, pad
from jgem._pytree import Array
from jgem._windows.index import Index
from jgem._windows.locate import take
from jgem._windows.rows import Ends, Rows, fold_rows
from jgem._windows.stretches import Stretches
from jgem._windows.windows import UNUSED
from jgem.loglinear._context import Context, Needs, Variable, term_values
from jgem.loglinear._situations import Situations
from jgem.loglinear._structure import Structure, window_values
from jgem.loglinear._terms import Factor, Product, Term, Window


class Parameters(NamedTuple):
    """One label's parameters, or every label's along a leading axis."""

    bias: Float[Array, "*label"]
    weights: Float[Array, "*label window"]
    context: Float[Array, "*label term"]
    ceiling: Float[Array, "*label"]
    levels: Float[Array, "*label sequence"]

    def log_rates(self, windows: Array, context: Array | None, level: Array) -> Array:
        """The log rate for values `[..., window]` and `[..., term]`, at a sequence's level."""
        xp = namespace(self, windows, context, level)

        def weighted(values: Array, weights: Array) -> Array:
            return (values * xp.broadcast_to(weights, values.shape)).sum(axis=-1)

        drive = weighted(windows, self.weights)
        if context is not None:
            drive += weighted(context, self.context)
        return self.capped(drive) + level

    def capped(self, drive: Array) -> Array:
        """The log rate for a weighted sum of terms, before any level."""
        xp = namespace(self, drive)
        bias, ceiling = (xp.broadcast_to(part, drive.shape) for part in (self.bias, self.ceiling))
        return xp.where(bias + drive > ceiling, ceiling, bias + drive)


class Shape(NamedTuple):
    """One label's terms, on a log's timeline."""

    child: Int[Array, ""]
    parents: Int[Array, "window"]
    lo: Int[Array, "window"]
    hi: Int[Array, "window"]
    clips: Int[Array, "window"]
    damped: Bool[Array, "window"]
    factors: Int[Array, "term 2 3"]

    @staticmethod
    def of(structure: Structure, events: Events, context: Context | None = None) -> "Shape":
        """Every label's, along a leading axis."""
        children = np.arange(len(structure.labels), dtype=np.int32)
        none = np.zeros((children.size, 0, 2, 3), np.int32)
        windows = *structure.in_ticks(events), structure.clips, structure.damped
        return Shape(children, *windows, none if context is None else context.factors)

    def terms(self) -> tuple[list[Term], Bool[np.ndarray, "slot"]]:
        """The terms for the host, and which of the windows and then of the products they are."""
        fields = (self.parents, self.lo, self.hi, self.clips, self.damped)
        terms: list[Term] = list(map(Window, *(field.tolist() for field in fields)))
        terms += [Product(Factor(*one), Factor(*other)) for one, other in self.factors.tolist()]
        used = np.concatenate([self.parents != UNUSED, self.factors[:, 0, 0] != Variable.NONE])
        return list(compress(terms, used)), used

    def ends(self) -> Ends:
        """The windows' ends, with a spare slot so that there is always one."""
        fields = zip((self.parents, self.lo, self.hi), (UNUSED, 0, 0), strict=True)
        return Ends.of(*(pad(field, field.size + 1, fill) for field, fill in fields))

    def values(self, rows: Rows, ends: Ends) -> Float[Array, "row window"]:
        """The windows' values on rows."""
        closing = jnp.argsort(~ends.closes, stable=True)[: self.parents.size]
        counts = take(rows.counts(ends), closing).T
        return window_values(counts, self.clips[None], self.damped[None])


class Log(NamedTuple):
    """What all labels share."""

    lookup: Index
    sequences: Stretches
    situations: Situations | None
    tick: Float[Array, ""]


@jax.custom_jvp
def label_log_likelihood(parameters: Parameters, shape: Shape, log: Log) -> Float[Array, ""]:
    """One label's log-likelihood.

    The number of rows depends on the data, and JAX cannot run such a loop backwards. So the
    gradient is summed alongside the value.
    """
    return _value_and_gradient(parameters, shape, log)[0]


@label_log_likelihood.defjvp
def _(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    value, gradient = _value_and_gradient(*primals)
    return value, sum(jnp.sum(a * b) for a, b in zip(gradient, tangents[0], strict=True))


def _value_and_gradient(parameters: Parameters, shape: Shape, log: Log) -> tuple[Array, Parameters]:
    ends = shape.ends()
    needs = Needs.of(shape.factors[..., 0])

    def add_block(total: tuple, rows: Rows) -> tuple:
        windows = shape.values(rows, ends)
        stops = rows.starts + rows.lengths

        def add_pieces(state: tuple[Array, tuple]) -> tuple[Array, tuple]:
            """Take from each row the part that lies in its present situation."""
            now, total = state
            lengths, context = stops - now, None
            if log.situations is not None:
                situations, left = log.situations.after(needs, now, rows.stretches)
                lengths = jnp.minimum(lengths, left)
                context = term_values(shape.factors, situations, log.situations.dial.slots)

            def score(parameters: Parameters) -> Array:
                level = take(parameters.levels, rows.stretches)
                log_rates = parameters.log_rates(windows, context, level)
                log_rates = jnp.where(lengths > 0, log_rates, 0)
                time = lengths.astype(log_rates.dtype) * log.tick
                return jnp.where(rows.is_event, log_rates, -jnp.exp(log_rates) * time).sum()

            return now + lengths, jax.tree.map(
                jnp.add, total, jax.value_and_grad(score)(parameters)
            )

        state = (rows.starts, total)
        return jax.lax.while_loop(lambda state: (state[0] < stops).any(), add_pieces, state)[1]

    nothing = jax.tree.map(jnp.zeros_like, (parameters.bias, parameters))
    return fold_rows(log.lookup, log.sequences, shape.child, ends, add_block, nothing)
