"""The search for one label's windows and context: a pure step over an immutable state."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._context.shrinkage import CLOCK_TABLES, LAYOUT
from jgem._context.variables import Variable
from jgem._pytree import Array
from jgem._search.backfit import LEVELS, Tables, with_context
from jgem._search.cuts import Cuts
from jgem._search.prices import Prices, Task
from jgem._search.propose import add_windows, move_ends
from jgem._search.prune import prune
from jgem._search.sample import Sample, draw
from jgem._search.scorer import Fitted, Scorer
from jgem._search.screen import screen
from jgem._search.settings import Settings
from jgem._search.survey import Survey


class State(NamedTuple):
    """Where one label's search stands.

    Attributes:
        fitted: The windows and their parameters, as the latest step fitted them.
        proposal: The windows that the next step will try.
        tables: The context.
        sample: The sample that `fitted` was fitted to.
        gain: About how many nats the windows have gained.
        steps: How many steps were taken.
        stalls: How many of the latest found nothing.
        crowded: Whether the latest had no room for a window that it wanted.
    """

    fitted: Fitted
    proposal: Cuts
    tables: Tables
    sample: Sample
    gain: Float[Array, ""]
    steps: Int[Array, ""]
    stalls: Int[Array, ""]
    crowded: Bool[Array, ""]


def init(scorer: Scorer, survey: Survey, chunks: int, slots: int) -> State:
    """A label without windows or context, with room for so many chunks of points and windows."""
    cuts, zero = Cuts.empty(slots, survey.cases.dtype), jnp.int32(0)
    fitted = Fitted(cuts, scorer.start(slots), jnp.float32(0), cuts.weights)
    tables, sample = Tables.empty(survey.marks.size), Sample.empty(survey, chunks, slots)
    return State(fitted, cuts, tables, sample, jnp.float32(0), zero, zero, jnp.bool_(False))


def unfinished(state: State, settings: Settings) -> Bool[Array, ""]:
    """Whether another step is due."""
    return (state.stalls < 2) & (state.steps < settings.rounds)


def step(scorer: Scorer, survey: Survey, task: Task, settings: Settings, state: State) -> State:
    """Draw a sample, fit and prune the proposed windows on it, and propose the next."""
    prices, controls = Prices.of(survey, task, settings), jnp.float32(settings.controls)
    needs = np.arange(len(Variable)) < Variable.AGE
    cuts, sample = draw(survey, task.child, state.proposal, state.sample, controls, needs)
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
    # If what was proposed did not survive, the same screen would only propose it again.
    failed = cuts.fresh.any() & ~fitted.cuts.fresh.any() & settled

    def propose(carry: tuple[Cuts, Array, Array]) -> tuple[Cuts, Array, Array]:
        stalls = carry[2]
        candidates = screen(survey, sample, deep=stalls > 0)
        cuts, crowded = add_windows(survey, task, prices, moved, candidates, surcharges, moves)
        return cuts, crowded | carry[1], stalls + (~cuts.fresh.any() & settled)

    def finds_nothing(carry: tuple[Cuts, Array, Array]) -> Array:
        return (carry[2] < 2) & ~carry[0].fresh.any() & (settled | (carry[0].rows[0] > 0))

    stalls = jnp.where(failed, state.stalls + 1, 0).astype(jnp.int32)
    none = moved._replace(fresh=jnp.zeros_like(moved.fresh))

    def look(carry: tuple) -> tuple:
        cuts, crowded, stalls = propose(carry[:3])
        return cuts, crowded, stalls, (stalls > carry[2]) & (stalls < 2)

    proposal, crowded, stalls, _ = jax.lax.while_loop(
        lambda carry: carry[3], look, (none, jnp.bool_(False), stalls, stalls < 2)
    )
    return State(fitted, proposal, tables, sample, gain, state.steps + 1, stalls, crowded)


def shared_causes(survey: Survey) -> Bool[Array, "table"]:
    """The tables that compete with windows: clocks, and the sequences' levels."""
    tables = jnp.arange(LEVELS + 1)
    reads_clock = np.append((LAYOUT.variables == Variable.SLOT).any(axis=1), False)
    clocks = (tables < CLOCK_TABLES) & (~reads_clock | (survey.bins.slots > 0))
    return clocks | (tables == LEVELS) & (survey.timeline.sequences.size > 1)
