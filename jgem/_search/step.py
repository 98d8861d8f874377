"""The search for one label's windows and context: a pure step over an immutable state."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Int

from jgem._context.variables import Variable
from jgem._pytree import Array
from jgem._search.backfit import Tables, with_context
from jgem._search.cuts import Cuts
from jgem._search.prices import Prices, Task
from jgem._search.propose import add_windows, move_ends
from jgem._search.prune import prune
from jgem._search.sample import Sample, count_cases, draw
from jgem._search.scorer import Fitted, Scorer
from jgem._search.screen import screen
from jgem._search.settings import Settings
from jgem._search.survey import Survey

_FIRST_CASES = 1024


class State(NamedTuple):
    """Where one label's search stands.

    Attributes:
        fitted: The windows and their parameters, as the latest step fitted them.
        proposal: The windows that the next step will try.
        tables: The context.
        sample: The sample that `fitted` was fitted to.
        steps: How many steps were taken.
        stalls: How many of the latest found nothing.
        thinned: Whether the steps so far have read only a part of a busy label's events.
        crowded: Whether the latest had no room for a window that it wanted.
    """

    fitted: Fitted
    proposal: Cuts
    tables: Tables
    sample: Sample
    steps: Int[Array, ""]
    stalls: Int[Array, ""]
    thinned: Bool[Array, ""]
    crowded: Bool[Array, ""]


def init(scorer: Scorer, survey: Survey, sample: Sample) -> State:
    """A label without windows or context. The sample's arrays set the room for them."""
    slots = sample.densities.size - survey.scales.size
    cuts, zero, real = Cuts.empty(slots, survey.cases.dtype), jnp.int32(0), jnp.float32(0)
    fitted, tables = (
        Fitted(cuts, scorer.start(slots), real, cuts.weights),
        Tables.empty(survey.offer, survey.marks.size),
    )
    return State(fitted, cuts, tables, sample, zero, zero, jnp.bool_(True), jnp.bool_(False))


def unfinished(state: State, settings: Settings) -> Bool[Array, ""]:
    """Whether another step is due."""
    return (state.stalls < 2) & (state.steps < settings.rounds)


def step(scorer: Scorer, survey: Survey, task: Task, settings: Settings, state: State) -> State:
    """Draw a sample, fit and prune the proposed windows on it, and propose the next."""
    prices, controls = Prices.of(survey, task, settings), jnp.float32(settings.controls)
    events = count_cases(survey, task.child)
    thinned = state.thinned & (events > 4 * _FIRST_CASES)
    limit = jnp.where(thinned, _FIRST_CASES, events)
    cuts, sample = draw(survey, task.child, state.proposal, state.sample, controls, limit)
    fitted, sample, tables = prune(
        scorer,
        task,
        prices,
        state.fitted._replace(cuts=cuts),
        with_context(sample, state.tables),
        state.tables,
        shared_causes(survey) & task.context,
        jnp.float32(settings.context_price),
        settings.additive,
    )
    lags, moves = move_ends(scorer, survey, fitted, sample)
    moved = fitted.cuts._replace(lags=lags)
    gain = jnp.nan_to_num(fitted.losses * fitted.cuts.used).sum()
    surcharges = scorer.surcharge(fitted), jnp.float32(settings.detail) * gain
    settled = moves.max() < prices.window + surcharges[1]
    # A deep screen is dear, so a busy label has it only once, on all its events.
    stall = jnp.where(thinned, 2, 1).astype(jnp.int32)
    # If what was proposed did not survive, the same screen would only propose it again.
    failed = cuts.fresh.any() & ~fitted.cuts.fresh.any() & settled

    def look(carry: tuple) -> tuple:
        """Screen; and if that finds nothing, screen deeply."""
        _, crowded, stalls, _ = carry
        candidates = screen(survey, sample, deep=stalls > 0)
        extras = surcharges, moves, settings.activity, state.steps
        cuts, no_room = add_windows(survey, task, prices, moved, candidates, *extras)
        stalled = ~cuts.fresh.any() & settled
        return cuts, crowded | no_room, stalls + stall * stalled, stalled & (stalls + stall < 2)

    stalls = jnp.where(failed, state.stalls + stall, 0).astype(jnp.int32)
    start = moved._replace(fresh=jnp.zeros_like(moved.fresh)), jnp.bool_(False), stalls, stalls < 2
    proposal, crowded, stalls, _ = jax.lax.while_loop(lambda carry: carry[-1], look, start)
    # The strong windows are found on a part of the events, and the search then goes on with all.
    stays_thinned = thinned & (stalls < 2) & (2 * state.steps < settings.rounds)
    steps, stalls = state.steps + 1, stalls * ~thinned
    return State(fitted, proposal, tables, sample, steps, stalls, stays_thinned, crowded)


def shared_causes(survey: Survey) -> Bool[Array, "table"]:
    """The tables that compete with windows: covariates, clocks, and the sequences' levels."""
    reads_clock = (survey.offer.variables == Variable.SLOT).any(axis=1)
    outside = ~survey.offer.reads_order & (~reads_clock | survey.has_clock)
    return jnp.append(outside, survey.timeline.sequences.size > 1)
