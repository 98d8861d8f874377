"""One label's whole search, as two compiled calls: its graph, and the order of events."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float

from jgem._context.binning import KINDS, LAG_BINS
from jgem._context.offer import CELLS
from jgem._context.variables import Variable
from jgem._pytree import Array
from jgem._search.backfit import Tables, backfit, with_context
from jgem._search.onset import Onsets, measure_onsets
from jgem._search.prices import Prices, Task
from jgem._search.sample import CHUNK, Sample, count_cases, draw
from jgem._search.scorer import Fitted, Scorer, with_drive
from jgem._search.settings import Settings
from jgem._search.step import init, shared_causes, step, unfinished
from jgem._search.survey import Survey
from jgem._windows.deviance import deviance
from jgem._windows.locate import add_at, take
from jgem._windows.loop import get

_ORDER_SWEEPS = 8
_ORDER_CONTROLS = 4  # times the search's, for the order's tables have many more cells


class Outcome(NamedTuple):
    """What one label's search found."""

    fitted: Fitted
    tables: Tables
    onsets: Onsets
    prices: Prices
    follows_order: Bool[Array, ""]  # whether the order of events would predict it better
    crowded: Bool[Array, ""]


@functools.partial(jax.jit, static_argnums=0, donate_argnums=4)
def search_label(
    scorer: Scorer, survey: Survey, task: Task, settings: Settings, sample: Sample
) -> tuple[Outcome, Sample]:
    """Step to the end and test the parents. `sample` is only memory, and is handed back."""
    state = lax.while_loop(
        lambda state: unfinished(state, settings),
        lambda state: step(scorer, survey, task, settings, state),
        init(scorer, survey, sample),
    )
    events = jnp.minimum(count_cases(survey, task.child), state.sample.case_chunks * CHUNK)
    gain = _order_gain(survey, state.sample, jnp.float32(settings.context_price))
    follows = task.context & (gain > settings.order * events)
    onsets, sample = measure_onsets(
        scorer, survey, task, state.fitted, state.sample, jnp.float32(settings.slack)
    )
    prices = Prices.of(survey, task, settings)
    return Outcome(state.fitted, state.tables, onsets, prices, follows, state.crowded), sample


def _order_gain(survey: Survey, sample: Sample, price: Array) -> Float[Array, ""]:
    """About what the label and age of the latest event would add to the fit, beyond chance."""
    timeline, shape = survey.timeline, (KINDS, LAG_BINS // 4)

    def tally(chunk: Array, sums: Array) -> Array:
        ticks, floors = (
            get(sample.ticks, chunk),
            take(timeline.sequences.floors, get(sample.sequences, chunk)),
        )
        slots = timeline.slots(timeline.any_label, ticks - 1, floors)
        latest = take(timeline.index.by_label, slots)
        ages = ((ticks - latest)[None] > timeline.situations.dial.lags[3::4, None]).sum(axis=0)
        cells = take(survey.kinds, slots - timeline.index.guards[-1] - 1) * shape[1] + ages
        weights = jnp.stack(
            [jax.nn.sigmoid(sample.log_odds(chunk)), 0 * latest + sample.is_case(chunk)], 1
        )
        return add_at(
            sums, jnp.where((latest > floors) & (ticks > 0), cells, -1), weights.astype(sums.dtype)
        )

    expected, observed = sample.fold(tally, jnp.zeros((np.prod(shape), 2), jnp.float32)).T
    return deviance(observed, expected + 1e-3).sum() - (expected > 0.5).sum() / 2 - 2 * price


@functools.partial(jax.jit, static_argnums=0, donate_argnums=5)
def fit_order(
    scorer: Scorer, survey: Survey, task: Task, settings: Settings, outcome: Outcome, sample: Sample
) -> tuple[Outcome, Sample]:
    """Add tables on the order of the latest events, and refit the windows beside them.

    They come after the graph, and so never take an edge's place. They come before the sequences'
    levels, because a new sequence has no level, and only its own events to go by.
    """
    controls = jnp.float32(_ORDER_CONTROLS * settings.controls)
    cuts, sample = draw(
        survey, task.child, outcome.fitted.cuts, sample, controls, count_cases(survey, task.child)
    )
    shared, tables = shared_causes(survey), outcome.tables
    is_levels = np.arange(shared.size) == survey.offer.size
    tables = tables._replace(
        penalties=tables.penalties.at[-1].set(0), values=tables.values.at[-1].set(0)
    )

    def sweep(turn: Array, carry: tuple) -> tuple:
        fitted, sample, tables = carry
        # The last sweep adds only the levels, and leaves the windows as they are.
        sweeps = turn < _ORDER_SWEEPS
        fitted = lax.cond(
            sweeps, lambda: scorer.fit(fitted, sample, jnp.float32(-jnp.inf)), lambda: fitted
        )
        offered = ~is_levels & (shared | np.append(survey.offer.reads_order, False))
        offered = jnp.where(sweeps, offered, shared & is_levels)
        sample = with_drive(scorer, fitted, sample)
        return fitted, *backfit(sample, tables, offered, jnp.float32(settings.order_price))

    start = outcome.fitted._replace(cuts=cuts), with_context(sample, tables), tables
    fitted, sample, tables = lax.fori_loop(0, _ORDER_SWEEPS + 1, sweep, start)
    tables = _with_opening(scorer, survey, task, fitted, sample, tables)
    return outcome._replace(fitted=fitted, tables=tables), sample


def _with_opening(
    scorer: Scorer, survey: Survey, task: Task, fitted: Fitted, sample: Sample, tables: Tables
) -> Tables:
    """Set the rate before a sequence's first event, if the log has no such time to fit it to.

    A simulation must begin somehow: after a mean gap, and with a label that begins sequences.
    """
    timeline, sequences, offer = survey.timeline, survey.timeline.sequences, survey.offer
    of_last = offer.variables.tolist().index([Variable.LAST, Variable.NONE])
    real = jnp.arange(survey.marks.size) < sequences.size
    opens = timeline.index.slots(
        survey.marks.clip(0, timeline.last), task.child
    ) > timeline.index.slots(sequences.floors, task.child)
    own, events = (timeline.index.sizes[at].astype(jnp.float32) for at in (task.child, -1))
    share = ((opens & real).sum() + own / events) / (sequences.size + 1)
    needs = jnp.zeros(len(Variable), bool)
    situation = timeline.situations.after(needs, sequences.floors[:1], jnp.zeros(1, jnp.int32))[0][
        :, 0
    ]
    cells = situation[offer.variables[:, 0]] * offer.strides + situation[offer.variables[:, 1]]
    present = tables.values[np.arange(offer.size), cells % CELLS].sum() + tables.level
    present += scorer.link(fitted.parameters, jnp.zeros((2, 1), jnp.float32))[0]
    unseen = ~((survey.marks > sequences.starts) & real).any()
    change = jnp.where(unseen, jnp.log(share * events / jnp.maximum(own, 1)) - present, 0)
    return tables._replace(
        values=tables.values.at[of_last, KINDS - 1].add(change.astype(jnp.float32)),
        penalties=tables.penalties.at[of_last].max(jnp.float32(1e-6) * unseen),
    )
