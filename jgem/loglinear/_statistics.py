"""A log, reduced once to the sufficient statistics of a log-linear model's biases and weights."""

import dataclasses
import hashlib
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pyarrow as pa
from jaxtyping import Float, Int

from jgem._errors import InputError
from jgem._events.events import Events, Label, as_events, require_events
from jgem._host import (
    aliased,
    compiling_once,
    full_precision,
    is_traced,
    on_all_cores,
    pad,
    to_numpy,
    traceable,
)
from jgem._model import Fit, as_model
from jgem._model import Model as AnyModel
from jgem._pytree import Array, pytree, static
from jgem._rates.layout import Rule
from jgem._windows.timeline import Timeline
from jgem._windows.walk import Walk, advance, begin
from jgem.loglinear._model import Model
from jgem.loglinear._response import Response, linearise
from jgem.loglinear._structure import Graph, Structure, as_structure

_BLOCK = 32  # rows, which share a label so that they share its weights
_STEPS_A_CALL = 128  # of the walk, between two visits to the host
_SUMS = "events", "exposures", "offsets"


class Cells(NamedTuple):
    """The rows, split by the sum of the context's tables, which counts towards a ceiling."""

    rows: Int[Array, "cell"]  # the place among all blocks' rows
    contexts: Float[Array, "cell"]
    events: Float[Array, "cell"]
    exposures: Float[Array, "cell"]  # weighted by the sequences' levels alone


@pytree
class Statistics:
    """Each label's distinct rows of window values. Build it with `loglinear.statistics`.

    With `eta` a row's log rate without its context, a label's log-likelihood is

        offset + sum(events * eta - exposures * exp(eta)).

    Labels differ widely in their number of rows, so each takes as many blocks as it needs. Spare
    rows hold zeros.

    Attributes:
        children: Each block's label.
        values: What each window holds.
        events: The label's events while its windows held those values.
        exposures: The time for which they did, each instant weighted by the context's factor.
        offsets: The sum of the context's log factor over each label's events.
        cells: What a model with ceilings needs in place of `events` and `exposures`.
        labels: The sorted label names.
        dated: Whether the events had dates.
        digest: A checksum of the windows and the context, which a model must share.
    """

    children: Int[Array, "block"]
    values: Float[Array, "block window row"]
    events: Float[Array, "block row"]
    exposures: Float[Array, "block row"]
    offsets: Float[Array, "label"]
    cells: Cells
    labels: tuple[Label, ...] = static()
    dated: bool = static()
    digest: str = static()

    @traceable
    def log_likelihoods(self, model: AnyModel | Fit) -> Float[Array, "label"]:
        """Each label's log-likelihood in nats. It works under `jit`, `vmap` and `grad`."""
        given = as_model(model)
        if not isinstance(given, Model):
            raise InputError("these statistics serve only a log-linear model")
        if given.weights.ndim != 2:
            raise InputError("this model is a batch: map over it with jax.vmap, or unstack")
        if (
            given.labels != self.labels
            or given.weights.shape[1] != self.values.shape[1]
            or not (is_traced(given.structure) or _digest(given.structure) == self.digest)
        ):
            raise InputError(
                "these statistics are of other windows or another context than this model's: "
                "call loglinear.statistics(model, events) again"
            )
        if given.dated and not self.dated:
            raise InputError("the model was fitted to dates, but these statistics are of numbers")
        return _log_likelihoods(self, given.response, given.ceilings is not None)

    @traceable
    def log_likelihood(self, model: Model | Fit) -> Float[Array, ""]:
        """What `jgem.log_likelihood` gives on the events themselves."""
        return self.log_likelihoods(model).sum()


def statistics(structure: Structure | Graph | Model | Fit, events: Events) -> Statistics:
    """Pass over a log once, so that a likelihood or its gradient then needs no pass.

    The result serves every model with these windows and this context, whatever its biases, weights
    and ceilings, and whichever labels are additive. Its size depends on the values, so call this
    outside `jit`.

    Args:
        structure: The windows and the context, or a model or a fit that has them.
        events: The log.

    Examples:
        >>> import jgem
        >>> graph = jgem.loglinear.structure({"B": {"A": [1]}})
        >>> stats = statistics(graph, jgem.from_lists({"A": [2], "B": [3, 7]}, start=0, end=10))
        >>> model = jgem.loglinear.model(graph, {"A": 1, "B": 1}, {"B": {"A": [0.0]}})
        >>> round(float(stats.log_likelihood(model)), 6)
        -20.0
        >>> jax.grad(stats.log_likelihood)(model).biases.tolist()  # events less those expected
        [-9.0, -8.0]
    """
    given: Any = structure.model if isinstance(structure, Fit) else structure
    given = getattr(given, "structure", given)
    if not hasattr(given, "windows"):
        raise InputError(
            f"the first argument must be a structure, or a model or a fit with windows, not "
            f"{type(structure).__name__}"
        )
    if is_traced(given, require_events(events)):
        raise InputError("the number of rows depends on the values, so call this outside jit")
    graph = as_structure(aliased(to_numpy(given)))
    if graph.clips.ndim != 2:
        raise InputError("this structure is a batch: unstack it first")
    labels, slots = graph.clips.shape
    with full_precision():
        events = as_events(to_numpy(events)).relabelled(graph.labels)
        blank = Model(graph, np.zeros(labels), np.zeros((labels, slots)))
        timeline, rules = blank.laid_out(events)
    start, step = compiling_once(_begin), compiling_once(_some_pieces)

    def tabulate(child: int) -> tuple[np.ndarray, ...]:
        rule, used = rules.of_label(child), np.flatnonzero(graph.used[child]).max(initial=-1) + 1
        walk = start(timeline, rule)
        parts: list = []
        while not parts or (np.asarray(walk.now) < np.asarray(walk.stops)).any():
            walk, found = step(timeline, rule, walk, events.tick)
            observed, values, contexts, sums = to_numpy(found)
            keys = [*values.swapaxes(0, 1)[:used], contexts]
            names = [*map(str, range(len(keys))), *_SUMS]
            parts.append(pa.table([column[observed] for column in (*keys, *sums)], names))
            # Merging whenever the rest outgrow the first bounds both the memory and the time.
            if sum(map(len, parts[1:])) > len(parts[0]):
                parts = [_merged(parts)]
        return _in_blocks(_merged(parts), slots)

    values, *sums, offsets, cells = zip(*on_all_cores(tabulate, range(labels)), strict=True)
    blocks = np.array([len(own) for own in values])
    firsts = (np.cumsum(blocks) - blocks) * _BLOCK
    placed = (own._replace(rows=own.rows + first) for own, first in zip(cells, firsts, strict=True))
    rows, *rest = map(np.concatenate, zip(*placed, strict=True))
    return Statistics(
        np.repeat(np.arange(labels, dtype=np.int32), blocks),
        np.concatenate(values),
        np.concatenate(sums[0]),
        np.concatenate(sums[1]),
        np.array(offsets),
        Cells(rows.astype(np.int32), *rest),
        graph.labels,
        events.dated,
        _digest(graph),
    )


@jax.jit(static_argnums=2)
def _log_likelihoods(stats: Statistics, response: Response, capped: bool) -> Float[Array, "label"]:
    own = jax.tree.map(lambda field: field[stats.children], response)
    drives = jax.vmap(linearise)(own.weights, own.additive, stats.values)[0]
    logs = own.bias[:, None] + drives
    if capped:
        rows, contexts, events, exposures = stats.cells
        # The offsets hold the context already, so it lowers the ceiling and is not added.
        logs, room = logs.ravel()[rows], own.ceiling[rows // _BLOCK] - contexts
        logs = jnp.where(logs > room, room, logs)
        terms = events * logs - exposures * jnp.exp(logs + contexts)
        terms = jax.ops.segment_sum(terms, rows, stats.events.size, indices_are_sorted=True)
    else:
        terms = stats.events * logs - stats.exposures * jnp.exp(logs)
    by_block = terms.reshape(stats.events.shape).sum(axis=1)
    return stats.offsets + jax.ops.segment_sum(by_block, stats.children, len(stats.labels))


@jax.jit
def _begin(timeline: Timeline, rule: Rule) -> Walk:
    return begin(timeline, rule.route)


@jax.jit
def _some_pieces(timeline: Timeline, rule: Rule, walk: Walk, tick: Array) -> tuple[Walk, tuple]:
    def step(walk: Walk, _: None) -> tuple[Walk, tuple]:
        walk, pieces = advance(timeline, rule.route, walk)
        levels = rule.factors.levels_of(pieces.sequences)
        contexts = rule.factors.at(pieces.situations) + jnp.zeros_like(levels)
        events, time = pieces.events.astype(float), pieces.lengths.astype(float) * tick
        sums = events, time * jnp.exp(levels), events * (contexts + levels)
        return walk, (pieces.lengths > 0, rule.response.values(pieces.counts), contexts, sums)

    return jax.lax.scan(step, walk, length=_STEPS_A_CALL)


def _merged(parts: list[pa.Table]) -> pa.Table:
    """One line for each distinct key, in order, with its sums."""
    table = pa.concat_tables(parts)
    keys = table.column_names[: -len(_SUMS)]
    merged = table.group_by(keys, use_threads=False).aggregate([(name, "sum") for name in _SUMS])
    merged = merged.select([*keys, *(f"{name}_sum" for name in _SUMS)])
    return merged.rename_columns(table.column_names).sort_by([(key, "ascending") for key in keys])


def _in_blocks(table: pa.Table, slots: int) -> tuple:
    """One label's values, events, exposures, offset and cells."""
    *columns, contexts, events, exposures, offsets = (each.to_numpy() for each in table.columns)
    values = np.reshape(columns, (len(columns), len(table)))
    is_new = np.diff(values, axis=1, prepend=-1).any(axis=0) | (np.arange(len(table)) == 0)
    rows, blocks = np.cumsum(is_new) - 1, -(-int(is_new.sum()) // _BLOCK)
    values = pad(pad(values[:, is_new], blocks * _BLOCK, 0).T, slots, 0)
    totals = (
        np.bincount(rows, each, blocks * _BLOCK).reshape(blocks, _BLOCK).astype(float)
        for each in (events, exposures * np.exp(contexts))
    )
    values = values.reshape(blocks, _BLOCK, slots).swapaxes(1, 2)
    return values, *totals, offsets.sum(), Cells(rows, contexts, events, exposures)


def _digest(structure: Structure) -> str:
    """A checksum of all that the rows depend on. Rounding to float32, as `jit` does, keeps it."""
    leaves, layout = jax.tree.flatten(dataclasses.replace(structure, additive=None, roles=None))
    checksum = hashlib.blake2b(str(layout).encode(), digest_size=8)
    for leaf in leaves:
        checksum.update(np.asarray(leaf, np.float32).tobytes())
    return checksum.hexdigest()
