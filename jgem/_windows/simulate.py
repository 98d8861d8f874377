"""The exact simulator for rates that depend on counts of events in look-back windows."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from jgem._errors import InputError
from jgem._events.events import Events, Label, never, split_origins
from jgem._events.split import end_times
from jgem._host import bucket, is_traced, pad, traceable
from jgem._model import LAST_EVENTS
from jgem._pytree import Array
from jgem._status import Status
from jgem._windows import gillespie
from jgem._windows.arrivals import (
    draw_chances,
    empty_timeline,
    end_parts,
    in_narrowest_ticks,
    tick_bits,
)
from jgem._windows.gillespie import Course, Moment, Rule
from jgem._windows.loop import run_while
from jgem._windows.windows import UNUSED, Windows

__all__ = ["Course", "Moment", "Rule", "simulate_windows"]

# Ticks are fine enough if rounding moves a window's width by under a thousandth, and if few events
# share a tick with the one before, whose effect they miss.
_LEAST_WIDTH = 1024
_EVENTS_PER_TIE = 256
_CHANCE_TIES = 4
_FATE_STREAM = 2  # folded into the key; `draw_chances` takes those below


class _Past(NamedTuple):
    """The history that still matters, oldest first. Padding has the code `len(labels)`."""

    ages: Float[Array, "event"]
    codes: Int[Array, "event"]
    origin_parts: Float[Array, "part 1"]

    def depth(self, n_labels: int) -> Float[Array, ""]:
        """How far back lie the `LAST_EVENTS`, and the latest events of the last two labels."""
        ages = jnp.where(self.codes < n_labels, self.ages, jnp.inf)
        newest = jnp.full(n_labels + 1, jnp.inf, ages.dtype).at[self.codes].min(ages)
        wanted = jnp.append(jnp.sort(ages)[:LAST_EVENTS], jnp.sort(newest)[:2])
        return jnp.where(jnp.isfinite(wanted), wanted, 0).max()


@traceable
def simulate_windows(
    key: Array,
    windows: Windows,
    labels: Sequence[Label],
    rule: Rule,
    duration: float,
    max_events: int,
    history: Events | None = None,
    *,
    dated: bool = False,
    reads_order: bool = False,
    course: Course | None = None,
    origin: Float[Array, "part 1"] | None = None,
    ceilings: Float[Array, "label"] | None = None,
) -> Events:
    """Draw one sequence, padded to `max_events`, as `Model.simulate` describes.

    A window whose parent is `len(labels)` counts events of any label. A rule that reads the ticks
    of the latest events must say so in `reads_order`, or those beyond all windows are moved up.
    A larger `max_events` continues the same sequence. One that is cut short ends where it stopped.
    Given a `course`, it is a case: it opens with an event, and ends with one if it does so in time.
    Without a history it starts at `origin`, or else at 0. It has run away once most of its events
    come at rates that reach the `ceilings`.
    """
    past = _recall(history, windows, len(labels))
    if history is None and origin is not None:
        past = past._replace(origin_parts=origin)
    given = key, windows, rule, course, ceilings, duration, past
    run = functools.partial(_run, *given, reads_order, len(labels), max_events)
    events = in_narrowest_ticks(run, is_traced(given))
    return dataclasses.replace(events, labels=tuple(labels), dated=dated)


def _recall(history: Events | None, windows: Windows, n_labels: int) -> _Past:
    if history is None:
        return _Past(np.zeros(0), np.zeros(0, np.int32), np.zeros((3, 1), np.float32))
    if history.checked().ends.size != 1:
        raise InputError("the history must be a single sequence")
    ages = (history.ends[0] - history.ticks) * history.tick
    if is_traced(history):
        return _Past(ages, history.codes, end_parts(history))
    ages, codes = np.asarray(ages), np.asarray(history.codes)
    kept = codes < n_labels
    if not is_traced(windows):
        newest = np.full(n_labels + 1, np.inf)
        np.minimum.at(newest, codes, ages)
        among_last = kept[::-1].cumsum()[::-1] <= LAST_EVENTS
        kept &= (ages <= 2 * np.max(windows.hi, initial=0)) | (ages == newest[codes]) | among_last
    size = bucket(int(kept.sum()), 64, base=4)
    origin = split_origins(end_times(history))
    return _Past(pad(ages[kept], size, 0), pad(codes[kept], size, n_labels), origin)


@functools.partial(jax.jit, static_argnums=(8, 9, 10))
def _run(
    key: Array,
    windows: Windows,
    rule: Rule,
    course: Course | None,
    ceilings: Float[Array, "label"] | None,
    duration: Float[Array, ""],
    past: _Past,
    reads_order: Bool[Array, ""],
    n_labels: int,
    max_events: int,
    dtype: np.dtype,
) -> Events:
    reach: Array = 0
    if past.codes.size:
        reach = jnp.maximum(jnp.max(windows.hi, initial=0), reads_order * past.depth(n_labels))
    timeline = _timeline(duration, reach, past.origin_parts, dtype)
    lags = timeline.to_ticks(jnp.stack([windows.lo, windows.hi]))
    setting = gillespie.Setting(
        windows.parents,
        gillespie.along_ends(jnp.stack([windows.parents] * 2), UNUSED),
        gillespie.along_ends(lags, 0),
        rule.on(timeline) if hasattr(rule, "on") else rule,
        timeline,
        draw_chances(key, max_events),
        ceilings=ceilings,
    )
    if course is not None:
        words = draw_chances(jax.random.fold_in(key, _FATE_STREAM), max_events)[:, 0]
        setting = setting._replace(course=course, fates=(words >> 8).astype(float) * 2.0**-24)
    # Padding in the history becomes events so old that they have left every window.
    ticks = jnp.where(past.codes < n_labels, -timeline.to_ticks(past.ages), -never(dtype))
    state = gillespie.start(setting, ticks, past.codes, max_events)
    step = functools.partial(gillespie.step, past.codes.size)
    present, log, *_ = run_while(gillespie.running, step, setting, state)

    coarse = log.ties > _CHANCE_TIES + log.size // _EVENTS_PER_TIE
    status = jnp.where(log.status == gillespie.ENDED, Status.OK, log.status)
    log = log._replace(status=jnp.where(coarse, Status.COARSE_TICKS, status))
    events, end = log.on(timeline, present.spell, past.codes.size), timeline.ends[0]
    rounded = (lags * timeline.tick != jnp.stack([windows.lo, windows.hi])).any(axis=0)
    narrow = rounded & (lags[1] - lags[0] < _LEAST_WIDTH) & (lags[0] < end)
    status = jnp.where(narrow.any() | (end < _LEAST_WIDTH), Status.COARSE_TICKS, events.status)
    status = jnp.where((duration > 0) & jnp.isfinite(duration), status, Status.BAD_VALUES)
    # A case's first event is history, as it is in a log of cases that was read.
    starts = events.starts + int(course is not None and not past.codes.size)
    return dataclasses.replace(events, starts=starts, status=status.astype(np.int32))


def _timeline(duration: Array, reach: Array, origin_parts: Array, dtype: np.dtype) -> Events:
    """The finest power-of-two tick that spans the duration, and the history within reach."""
    span = jnp.maximum(duration, reach).astype(float) * (1 + 2**-20)
    tick = jnp.ldexp(1.0, jnp.frexp(span)[1] - tick_bits(dtype)).astype(float)
    return empty_timeline(jnp.floor(duration / tick).astype(dtype), tick, origin_parts)
