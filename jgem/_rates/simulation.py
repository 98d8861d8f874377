"""Hand a window model to the simulator, with its sequence's level and its clocks."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jgem._context.sequences import stage_anchors, times_at
from jgem._context.situations import Dial
from jgem._context.tables import Context, Factors
from jgem._context.variables import Bins
from jgem._events.events import Events
from jgem._host import is_traced, namespace, pad
from jgem._pytree import Array
from jgem._windows.simulate import Course, Moment, simulate_windows

_LEVEL_STREAM = 3  # folded into the key; the simulator takes those below
_NEARLY = 0.99


class Outset(NamedTuple):
    """What a history says of each of its sequences, besides their events."""

    places: Int[Array, "*sequence"]  # among the sequences of training, or -1
    over: Float[Array, "*sequence"]  # the chance that it has ended

    @staticmethod
    def after(model: Any, history: Events) -> "Outset":
        """Where each sequence of a log stands at its end."""
        context, count = model.context, history.ends.size
        if context is None:
            return Outset(np.full(count, -1), np.zeros(count))
        over = np.zeros(count) if context.cases is None else _chance_over(model, history)
        return Outset(context.places_of(history), over)


class _Rates(NamedTuple):
    """A model's rates, as the simulator asks for them."""

    response: Any
    factors: Factors
    bins: Bins | None
    dial: Dial | None = None

    def on(self, timeline: Events) -> "_Rates":
        """With the bins in a simulation's ticks, which would be dear to work out at every step."""
        return self if self.bins is None else self._replace(dial=Dial.of(self.bins, timeline))

    def __call__(self, counts: Array, moment: Moment) -> tuple[Float[Array, "label"], Array | None]:
        situations = until = None
        if self.dial is not None:
            situation, left = self.dial.in_simulation(self.factors.needs, moment)
            situations, until = situation[:, None], moment.now + left

        def rate(response: Any, factors: Factors, counts: Array) -> Array:
            tabled = response.rates(counts[:, None], factors.at(situations))[0]
            return tabled * jnp.exp(factors.levels[0])

        return jax.vmap(rate)(self.response, self.factors, counts), until


def simulate(
    model: Any,
    key: Array,
    duration: float,
    max_events: int,
    history: Events | None,
    outset: Outset | None = None,
) -> Events:
    """Draw one sequence from a `WindowModel`. By default the `outset` is the history's own."""
    context: Context | None = model.context
    factors, bins, course, origin = Factors.none(len(model.labels), 1), None, None, None
    if context is not None:
        if outset is None and history is not None:
            outset = Outset._make(field[0] for field in Outset.after(model, history))
        place, over = outset or (np.int64(-1), np.float64(0))
        factors = context.for_simulation(jax.random.fold_in(key, _LEVEL_STREAM), place)
        if context.values.size:
            bins, origin = _clocks(context.bins, history)
        if context.cases is not None:
            course = Course(context.cases.openings, context.cases.endings, over)
    rule: Any = _Rates(model.response, factors, bins)  # mypy does not see that a tuple is callable
    return simulate_windows(
        key,
        model.structure.windows,
        model.labels,
        rule,
        duration,
        max_events,
        history,
        dated=model.dated,
        reads_order=context is not None and context.reads_order,
        course=course,
        origin=origin,
        ceilings=ceilings_of(model, factors),
    )


def ceilings_of(model: Any, factors: Factors) -> Float[Array, "label"] | None:
    """Rates just under those at which a learned model is capped. Its log never came near them."""
    if getattr(model, "ceilings", None) is None or model.sizes is None:
        return None
    return _NEARLY * namespace(model, factors).exp(model.ceilings + factors.levels[:, 0])


def _clocks(bins: Bins, history: Events | None) -> tuple[Bins, Float[Array, "part 1"] | None]:
    """Bins whose stages count from the simulation's start, and the start of a new sequence.

    That is 0, unless the sequences of training shared a time axis that began later. The model
    knows nothing of the time before.
    """
    xp, origin = namespace(bins, history), None
    if history is None:
        parts = xp.nan_to_num(bins.origin)
        elapsed = xp.maximum(-parts.astype(float).sum(), 0)
        origin = xp.where(elapsed > 0, np.float32(0), parts)
    else:
        elapsed = (history.ends - stage_anchors(bins.origin, history))[0] * history.tick
    return dataclasses.replace(bins, stages=xp.maximum(bins.stages - elapsed, 0)), origin


def _chance_over(model: Any, events: Events) -> Float[Array, "sequence"]:
    """The chance that each case has ended, by Bayes' rule: a silence since then adds to it."""
    xp, prior = namespace(model, events), model.context.cases.ends_with(events)
    stop = xp.searchsorted(events.ticks, events.ends, "right")
    latest = xp.maximum(pad(events.ticks, len(events) + 1, 0)[stop - 1], events.starts)
    silence = dataclasses.replace(
        events,
        starts=latest,
        leads=events.leads + latest - events.starts,
        origin_parts=times_at(latest, events),
        gaps=None,
    )
    hazards = np.zeros(events.ends.size)
    if is_traced(model, events):
        # This is a single sequence, whose likelihood without events is its survival.
        hazards = -model.log_likelihoods(silence).sum()[None]
    elif (latest < events.ends).any():
        for path in model.rate_paths(silence):
            expected = path.rates * (path.ends - path.starts) * float(events.tick)
            hazards += np.bincount(np.searchsorted(events.ends, path.ends), expected, hazards.size)
    return prior / xp.maximum(prior + (1 - prior) * xp.exp(-hazards), 1e-30)
