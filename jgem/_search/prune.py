"""Fit a label's windows and context on a sample, and drop what is not worth its price."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Bool, Int

from jgem._pytree import Array
from jgem._search.backfit import Tables, backfit
from jgem._search.prices import Prices, Task
from jgem._search.sample import Sample
from jgem._search.scorer import Fitted, Scorer, with_drive
from jgem._windows.locate import take

# The kinds of trial, each of which names a cut.
_SWITCH_LINK, _SWITCH_COUNTING, _DROP_PARENT, _DROP_CUT = range(4)
_SWEEPS = 2  # of the context, each after a fit of the windows
_DOUBT = 2.0  # a drop is tried unless its estimated loss is this many times its refund
_MARGIN = 1.0  # nats by which a switch must gain


class _Progress(NamedTuple):
    fitted: Fitted
    sample: Sample
    tables: Tables
    tried: Bool[Array, "kind row"]
    turn: Int[Array, ""]


def prune(
    scorer: Scorer,
    task: Task,
    prices: Prices,
    guess: Fitted,
    sample: Sample,
    tables: Tables,
    offered: Bool[Array, "table"],
    context_price: Array,
    may_switch: Array,
) -> tuple[Fitted, Sample, Tables]:
    """Backward elimination. Each trial is refitted, and stands only if the score rises."""

    def urgencies(state: _Progress) -> Array:
        """How soon each kind of trial is due at each cut: the higher, the sooner, if above 0."""
        cuts, losses = state.fitted.cuts, state.fitted.losses
        free = ~take(task.required, cuts.parents)
        refunds = prices.window * cuts.kin.sum(axis=1, dtype=jnp.int32) + prices.parent
        dearest = jnp.where(cuts.kin, losses[None], 0).max(axis=1)
        counting, link = scorer.variants(state.fitted)
        drop_parent = (_DOUBT - dearest / refunds) * (cuts.opens & free)
        drop_cut = (_DOUBT - losses / prices.window) * (cuts.used & ~(cuts.opens & cuts.closes))
        link &= may_switch & (jnp.arange(losses.size) == 0)
        # What is plainly useless goes first, which makes the other trials cheaper.
        due = jnp.stack([1.6 * link, 1.5 * counting, drop_parent, drop_cut]).astype(jnp.float32)
        tried = state.tried[:, cuts.rows].at[_SWITCH_LINK].set(state.tried[_SWITCH_LINK].any())
        return jnp.where(tried, 0, jnp.nan_to_num(due))

    def attempt(state: _Progress) -> _Progress:
        fitted, sample, tables, tried, turn = state
        cuts, settling = fitted.cuts, turn <= _SWEEPS
        kind, slot = jnp.divmod(jnp.argmax(urgencies(state)), cuts.parents.size)
        kind = jnp.where(settling, -1, kind)
        kin, alone = cuts.kin[slot], jnp.arange(cuts.parents.size) == slot
        dropped = (kind == _DROP_PARENT) & kin | (kind == _DROP_CUT) & alone
        switched = cuts._replace(counting=cuts.counting ^ (kin & (kind == _SWITCH_COUNTING)))
        trial = fitted._replace(cuts=switched.keeping(~dropped))
        trial = _choose(kind == _SWITCH_LINK, scorer.switched(trial), trial)
        refund = prices.total(cuts) - prices.total(trial.cuts)
        target = jnp.where(
            settling, -jnp.inf, fitted.value - jnp.where(refund > 0, refund, -_MARGIN)
        )
        trial = scorer.fit(trial, sample, target)
        fitted = _choose(settling | (trial.value > target), trial, fitted)
        tried = tried.at[kind, cuts.rows[slot]].max(~settling)
        return _Progress(fitted, sample, tables, tried, turn + 1)

    def has_trials(state: _Progress) -> Array:
        return (state.turn == _SWEEPS) | (urgencies(state).max() > 0)

    def sweep(turn: Array, state: _Progress) -> _Progress:
        """Fit the windows and then the context; or, the last time, make all the trials."""
        last = turn == _SWEEPS

        def goes_on(small: tuple) -> Array:
            now = state._replace(fitted=small[0], tried=small[1], turn=small[2])
            return jnp.where(last, has_trials(now), now.turn == turn)

        def step(small: tuple) -> tuple:
            now = attempt(state._replace(fitted=small[0], tried=small[1], turn=small[2]))
            return now.fitted, now.tried, now.turn

        fitted, tried, _ = lax.while_loop(goes_on, step, (state.fitted, state.tried, turn))
        sample = with_drive(scorer, fitted, state.sample)
        wanted = offered & ~last & ((turn == 0) | (state.tables.penalties > 0))
        sample, tables = backfit(sample, state.tables, wanted, context_price)
        # Without context, there is nothing for a second sweep to settle.
        turn = jnp.where((tables.penalties > 0).any() | last, turn + 1, _SWEEPS)
        return _Progress(fitted, sample, tables, tried, turn)

    tried = jnp.zeros((4, sample.densities.size), bool)
    end = lax.while_loop(
        lambda state: state.turn <= _SWEEPS,
        lambda state: sweep(state.turn, state),
        _Progress(guess, sample, tables, tried, jnp.int32(0)),
    )
    return end.fitted, end.sample, end.tables


def _choose(condition: Array, one: Fitted, other: Fitted) -> Fitted:
    return jax.tree.map(lambda *both: jnp.where(condition, *both), one, other)
