"""Fit given windows to a log together with a context of its own, and sum their scores by block."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._context.binning import choose_bins
from jgem._context.offer import CELLS, Offer
from jgem._context.shrinkage import shrink
from jgem._context.tables import Context
from jgem._context.variables import Variable
from jgem._events.events import Events
from jgem._host import pad, to_numpy
from jgem._pytree import Array
from jgem._rates.layout import Rule
from jgem._windows.locate import add_at, take
from jgem._windows.timeline import Timeline
from jgem._windows.walk import BLOCKS, Pieces, fold_pieces
from jgem.loglinear._exact import fit_exactly
from jgem.loglinear._fit import mean_log_rates
from jgem.loglinear._model import Model
from jgem.loglinear._response import linearise
from jgem.loglinear._scorer import RIDGE
from jgem.loglinear._structure import Structure

MANY_SEQUENCES = 10  # from which they can serve as independent blocks
# A score test takes one more Newton step, so the fit need only come near its optimum.
_MOST_ROUNDS = 4
_SETTLED = 0.25  # standard errors by which a weight may still move
_ENOUGH, _ENOUGH_IF_MANY = 1e-3, 0.05  # nats left to gain for each weight
_FEW_SLOTS = 7  # beyond which passes are dear, and the last nats come slowly
_PROBES = 4096  # of observed time
_AT_REST = 0.25  # the most by which a log rate at rest exceeds its lower quartile in time
_LEAST_AT_REST = 0.05  # the share of the events that must fall there


class Blocks(NamedTuple):
    """Nearly independent parts of a log. A moment's is its sequence's, plus the turns it passed."""

    firsts: Int[Array, "sequence"]
    origins: Float[Array, "sequence"]
    turns: Float[Array, "turn"]

    @staticmethod
    def of(events: Events, by_sequence: bool, room: int) -> "Blocks":
        """Groups of whole sequences, or else equal spans of time across all sequences."""
        starts, ends, owners = events.stretches
        passed = np.cumsum(ends - starts, dtype=np.int64)
        probes = (np.arange(_PROBES) + 0.5) / _PROBES * passed[-1]
        at = np.searchsorted(passed, probes)
        elapsed = ends[at] - (passed[at] - probes) - events.starts[owners[at]]
        times = np.sort(events.origins[owners[at]] + elapsed * float(events.tick))
        turns = times[:: _PROBES // BLOCKS][1:] + (np.inf if by_sequence else 0)
        firsts = np.cumsum(events.ends > events.starts) % BLOCKS * by_sequence
        return Blocks(pad(firsts, room, 0), pad(events.origins, room, 0), turns)


class Sums(NamedTuple):
    """Sums over one label's pieces. A *part* is all observed time, or the time at rest."""

    by_cell: Float[Array, "cell 1+window"]  # the expected events, and their slopes, in one table
    information: Float[Array, "1+window 1+window"]
    scores: Float[Array, "block 1+window"]
    totals: Float[Array, "block part 4"]  # background, expected and observed events, and time
    trends: Float[Array, "part window"]  # the background, times the context's share of the slopes


class Refit(NamedTuple):
    """One label's fit to a log.

    Attributes:
        side: The log.
        rule: The weights and the context.
        means: Each cell's mean slopes. Taking them off a score allows for fitting the context.
        resting: The stages of a sequence at which the label is at rest.
    """

    side: "Side"
    rule: Rule
    means: Float[Array, "table cell window"]
    resting: Bool[Array, "cell"]

    def sums(self, weights: Float[Array, "window"], table: int = 0) -> Sums:
        """The sums at some weights, with all else as it was fitted."""
        side, rule = self.side, _with_response(self.rule, weights=weights)
        fixed = side.blocks, self.means, self.resting, np.int32(table)
        return to_numpy(_sum_scores(side.timeline, rule, side.tick, *fixed))


class Side(NamedTuple):
    """A log, laid out for some windows and for every table that events cannot cause."""

    timeline: Timeline
    rules: Rule
    tick: Float[Array, ""]
    blocks: Blocks
    groups: Int[np.ndarray, "table resolution cell"]  # the last table with cells is on the stage
    sequences: int  # that were observed

    @staticmethod
    def of(structure: Structure, weights: Array, events: Events, by_sequence: bool) -> "Side":
        """Lay out a log, whose blocks are whole sequences only if asked and if it has many."""
        bins = choose_bins(events.selected(np.flatnonzero(events.scored)))
        offer, labels = Offer.of(bins), len(events.labels)
        on_clock = np.isin(offer.variables[:, 0], [Variable.SLOT, Variable.WEEKDAY])
        offered = ~offer.reads_order & (~on_clock | (bins.slots > 0))
        tables = [np.stack([field[offered]] * labels) for field in (offer.variables, offer.strides)]
        values = np.zeros((*tables[1].shape, CELLS))
        context = Context(bins, tables[0], tables[1], values, reads_order=False)
        structure = dataclasses.replace(structure, context=context)
        timeline, rules = Model(structure, mean_log_rates(events), weights).laid_out(events)
        count = int(np.count_nonzero(events.ends > events.starts))
        by_sequence = by_sequence and count >= MANY_SEQUENCES
        blocks = Blocks.of(events, by_sequence, rules.factors.levels.shape[1])
        return Side(timeline, rules, events.tick, blocks, offer.groups[offered], count)

    def refit(self, child: int, price: float) -> Refit:
        """Fit a label's context and weights in turn. A resolution must gain `price` nats."""
        rule = self.rules.of_label(child)
        stage, levels = len(self.groups) - 1, len(rule.factors.values)
        tables = [levels] * (self.sequences > 1) + list(range(stage + 1))
        tables = tables if np.isfinite(price) else []
        enough = _ENOUGH if rule.windows.parents.size <= _FEW_SLOTS else _ENOUGH_IF_MANY
        for turn in range(_MOST_ROUNDS):
            for table in tables:
                rule = self._refit_table(rule, table, price)
            exact = fit_exactly(self.timeline, _reading(rule), enough, self.tick, RIDGE)
            moved = (exact.weights - rule.response.weights) ** 2
            rule = _with_response(rule, bias=exact.bias, weights=exact.weights)
            tables = [table for table in tables if not turn or _values(rule, table).any()]
            if not tables or (moved <= _SETTLED**2 * np.diagonal(exact.covariance)).all():
                break

        cells = rule.factors.levels.size
        means = np.zeros((levels + 1, cells, exact.weights.size))
        found = Refit(self, rule, means, np.ones(cells, bool))
        for table in tables:
            if (values := _values(rule, table)).any():
                means = means.copy()
                means[table] = _cell_means(found.sums(exact.weights, table).by_cell, values)
                found = found._replace(means=means)
        if self.sequences < MANY_SEQUENCES:
            return found
        _, expected, time = self._tally(rule, stage)
        return found._replace(resting=_at_rest(_values(rule, stage), expected, time))

    def _tally(self, rule: Rule, table: int) -> Float[np.ndarray, "3 cell"]:
        rule = _reading(rule, table)
        return np.asarray(_tally(self.timeline, rule, self.tick, np.int32(table))).T

    def _refit_table(self, rule: Rule, table: int, price: float) -> Rule:
        factors, old = rule.factors, _values(rule, table)
        observed, expected, _ = self._tally(rule, table)
        groups = pad(self.groups[min(table, len(self.groups) - 1)], old.size, 0)
        if is_levels := table == len(factors.values):  # sequences have no coarser groups
            groups[:-1], groups[-1] = 0, np.arange(old.size)
        new = np.asarray(_shrink(observed, expected * np.exp(-old), groups, price)[0])
        if is_levels:
            factors = factors._replace(levels=new)
        else:
            factors = factors._replace(values=factors.values.copy())
            factors.values[table] = new[:CELLS]
        shift = np.log(max(observed.sum(), 0.5) / (expected @ np.exp(new - old)))
        return _with_response(rule._replace(factors=factors), bias=rule.response.bias + shift)


_shrink = jax.jit(shrink)


def _with_response(rule: Rule, **fields: Array) -> Rule:
    return rule._replace(response=rule.response._replace(**fields))


def _reading(rule: Rule, table: int = -1) -> Rule:
    """The rule, with its pieces cut only by this table and by those that are not all zero."""
    factors = rule.factors
    read = factors.values.any(axis=1) | (np.arange(len(factors.values)) == table)
    return rule._replace(factors=factors._replace(variables=factors.variables * read[:, None]))


def _values(rule: Rule, table: int) -> Float[np.ndarray, "cell"]:
    """A table's log factors. The sequences' levels are one more table, and have the most cells."""
    values, levels = rule.factors.values, rule.factors.levels
    return levels if table == len(values) else pad(values[table], levels.size, 0)


def _cell_means(by_cell: np.ndarray, values: np.ndarray) -> Float[np.ndarray, "cell window"]:
    """The slopes that a table could take up: a random effect, at the resolution that it came to."""
    expected, (_, groups) = by_cell[:, 0], np.unique(values, return_inverse=True)
    sums = np.zeros_like(by_cell)
    np.add.at(sums, groups, by_cell)
    spread = np.cov(values, aweights=expected, ddof=0)
    excess = sums[:, 1:] - sums[:, :1] * sums[:, 1:].sum(axis=0) / expected.sum()
    return (excess * spread / (1 + sums[:, :1] * spread))[groups]


def _at_rest(values: np.ndarray, expected: np.ndarray, time: np.ndarray) -> np.ndarray:
    """The stages whose factor is about that of the quietest quarter of the time."""
    shares = (0.25, time), (_LEAST_AT_REST, expected)
    ends = (np.quantile(values, at, weights=by, method="inverted_cdf") for at, by in shares)
    return values <= max(ends) + _AT_REST


def _cells(rule: Rule, pieces: Pieces) -> Int[Array, "table lane"]:
    first, second = (take(pieces.situations, rule.factors.variables[:, side]) for side in range(2))
    return jnp.vstack([first * rule.factors.strides[:, None] + second, pieces.sequences])


def _counts(rule: Rule, pieces: Pieces, tick: Array) -> Float[Array, "3 lane"]:
    """Each piece's observed and expected events, and its length."""
    time = pieces.lengths.astype(float) * tick
    expected = jnp.where(pieces.lengths > 0, jnp.exp(rule.on(pieces)) * time, 0)
    return jnp.stack([pieces.events.astype(float), expected, time])


@jax.jit
def _tally(timeline: Timeline, rule: Rule, tick: Array, table: Array) -> Float[Array, "cell 3"]:
    def add(sums: Array, pieces: Pieces) -> Array:
        return add_at(sums, _cells(rule, pieces)[table], _counts(rule, pieces, tick).T)

    return fold_pieces(timeline, rule.route, add, jnp.zeros((rule.factors.levels.size, 3)))


@jax.jit
def _sum_scores(
    timeline: Timeline,
    rule: Rule,
    tick: Array,
    blocks: Blocks,
    means: Array,
    resting: Array,
    table: Array,
) -> Sums:
    response, (tables, cells, slots) = rule.response, means.shape

    def add(sums: Sums, pieces: Pieces) -> Sums:
        places, (events, expected, time) = _cells(rule, pieces), _counts(rule, pieces, tick)
        values = response.values(pieces.counts) * (time > 0)[None]
        drive, slopes = linearise(response.weights, response.additive, values)
        rows = places + (np.arange(tables, dtype=np.int32) * cells)[:, None]
        trend = take(means.reshape(-1, slots), rows).sum(axis=0)
        slopes = slopes.T - jnp.pad(trend, ((0, 0), (1, 0)))

        elapsed = pieces.starts - take(timeline.sequences.starts, pieces.sequences)
        middle = take(blocks.origins, pieces.sequences) + elapsed.astype(float) * tick + time / 2
        block = take(blocks.firsts, pieces.sequences) + jnp.searchsorted(blocks.turns, middle)
        assert pieces.situations is not None
        parts = jnp.stack([time > 0, take(resting, pieces.situations[Variable.STAGE])], axis=1)
        background = expected * jnp.exp(-drive)
        totals = jnp.stack([background, expected, events, time], axis=1)
        return Sums(
            add_at(sums.by_cell, places[table], slopes * expected[:, None]),
            sums.information + (slopes * expected[:, None]).T @ slopes,
            add_at(sums.scores, block, slopes * (events - expected)[:, None]),
            add_at(sums.totals, block, parts[:, :, None] * totals[:, None]),
            sums.trends + (parts * background[:, None]).T @ trend,
        )

    size = 1 + slots
    shapes = (cells, size), (size, size), (BLOCKS, size), (BLOCKS, 2, 4), (2, slots)
    return fold_pieces(timeline, rule.route, add, Sums._make(map(jnp.zeros, shapes)))
