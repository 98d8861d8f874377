"""Simulate a model that reads a topology, marks, durations or covariates, on the host."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Int

from jgem._context.sequences import stage_anchors
from jgem._context.situations import Dial
from jgem._context.tables import Factors
from jgem._errors import InputError
from jgem._events.events import Events
from jgem._events.sources import Sources
from jgem._events.split import with_window
from jgem._host import compiling_once, is_traced, on_all_cores, pad, to_numpy
from jgem._limits import MAX_EVENTS
from jgem._network.past import Past, recall
from jgem._network.paths import Paths
from jgem._network.pooling import pooled
from jgem._network.run import Start, run
from jgem._network.steps import Arrivals, Setting, advance
from jgem._network.timeline import empty_log, ending_together
from jgem._network.wiring import find_hearers, wire
from jgem._progress import track
from jgem._pytree import Array
from jgem._rates.model import ONLY_ON_HOST, WindowModel
from jgem._rates.simulation import Outset, ceilings_of

T = TypeVar("T")

_LANES = 32  # simulations that step together
_FIELDS_AT_ONCE = 2**22  # of their sequences

_dial = jax.jit(Dial.of)


class _Plan(NamedTuple):
    """What all the draws from one model and history share."""

    log: Events  # without events
    setting: Setting
    past: Past
    outset: Outset
    paths: Paths | None
    alike: int  # the sequences of training that a lone new one may take after, or else 0
    openings: Array | None


def needs_network(model: Any) -> bool:
    """Whether a model needs this simulator."""
    return isinstance(model, WindowModel) and model.reads_extras


def draw_logs(
    key: Array,
    model: Any,
    duration: float,
    history: Events | None,
    draws: int,
    digest: Callable[[Events], Any] = lambda log: log,
    max_events: int | None = None,
) -> list:
    """Simulate independent logs, and keep what `digest` makes of each. It needs full precision."""
    if is_traced(key, model, duration, history):
        raise InputError(ONLY_ON_HOST)
    plan = _plan(to_numpy(model), duration, to_numpy(history))
    keys = np.asarray(jax.random.bits(key, (draws, 2), np.uint32))
    fields = sum(field.size for field in plan.past.sequences)
    lanes = _LANES if draws >= _LANES // 4 and fields * _LANES <= _FIELDS_AT_ONCE else 1
    setting, step = jax.device_put(plan.setting), compiling_once(advance)

    def work(first: int) -> list[T]:
        own = keys[first : first + lanes]
        starts, places, over = zip(*(_start(plan, words) for words in own), strict=True)
        found = run(step, setting, plan.past, [*starts * lanes][:lanes], max_events or MAX_EVENTS)
        return [digest(_filled(plan, *each)) for each in zip(found, places, over, strict=False)]

    if draws == 1:  # on this thread, so that Ctrl-C stops it
        return work(0)
    firsts = range(0, draws, lanes)
    batches: Iterable[list] = track(on_all_cores(work, firsts), len(firsts), "Simulating")
    return [each for batch in batches for each in batch]


def draw_pooled(
    key: Array,
    model: Any,
    duration: float,
    history: Events | None,
    draws: int,
    digest: Callable[[Events, np.ndarray], list[T]],
    chosen: Int[np.ndarray, "*chosen"] | None = None,
) -> list[T]:
    """As `draw_many`, whose digests are given the `chosen` sequences, or all, merged into one."""

    def digest_one(log: Events) -> T:
        return digest(pooled(log, chosen), np.zeros(1, int))[0]

    return draw_logs(key, model, duration, history, draws, digest_one)


def _plan(model: Any, duration: float, history: Events | None) -> _Plan:
    labels, context = len(model.labels), model.context
    sources = model.structure.sources or Sources(np.zeros((0, labels)))
    history = None if history is None else ending_together(history)
    log = empty_log(model, sources, duration, history)
    wiring, streams = wire(model.structure.windows, sources, log)
    past = recall(log if history is None else history, sources, wiring, streams, float(log.tick))
    count, is_new = log.ends.size, history is None and log.topology is None

    factors, outset = Factors.none(labels, 1), Outset(np.zeros(count, int), np.zeros(count))
    dial = paths = cases = None
    elapsed, choices = 0 * log.starts, []
    if context is not None:
        factors = context.on(None)
        if context.levels is not None:
            factors, choices = factors._replace(levels=context.levels), [len(context.sequences)]
        # Linked sequences are observed together, and so are not cases.
        cases = context.cases if log.topology is None else None
        if history is not None and cases is not None:
            outset = Outset.after(model, history)
        else:
            outset = outset._replace(places=context.places_of(log if history is None else history))
        if context.values.size:
            bare = dataclasses.replace(log.plain(), sequences=())
            dial = to_numpy(_dial(dataclasses.replace(context.bins, covariates=None), bare))
            dial = dial._replace(first_turns=dial.first_turns - log.starts)
            elapsed = log.starts - stage_anchors(context.bins.origin, log)
        if (bins := context.bins.covariates) is not None:
            paths = Paths.replayed(bins, log) if history is None else Paths.held(bins, history)
            choices.append(paths.bounds.size - 1)

    columns = factors.levels.shape[1] + 1
    factors = factors._replace(levels=pad(factors.levels.astype(float), columns, -np.inf))
    none, ceilings = np.zeros((labels, 1)), ceilings_of(model, Factors.none(labels, 1))
    setting = Setting(
        wiring=wiring,
        hearers=find_hearers(wiring, log),
        response=model.response,
        factors=factors,
        ceilings=np.full(labels, np.inf) if ceilings is None else ceilings,
        dial=dial,
        elapsed=elapsed,
        cycles=paths and paths.padded_cycles(),
        marks=none if sources.marks is None else sources.marks,
        spans=log.to_ticks(none if sources.spans is None else sources.spans),
        endings=cases and cases.endings,
        end=log.ends[0] - log.starts[0],
        tick=log.tick,
        template=jax.tree.map(lambda field: field[0].astype(np.int64), past.sequences),
    )
    openings = cases.openings if cases is not None and is_new else None
    return _Plan(log, setting, past, outset, paths, is_new * min(choices, default=0), openings)


def _start(plan: _Plan, words: Int[np.ndarray, "word"]) -> tuple[Start, np.ndarray, np.ndarray]:
    """Draw a simulation's start, each sequence's cycle of covariates, and whether it has ended."""
    random, count = np.random.default_rng(words), plan.log.ends.size
    silent = plan.setting.factors.levels.shape[1] - 1
    places, columns = np.arange(count), plan.outset.places
    if plan.alike:  # its levels and its covariates come from the same sequence of training
        places = random.integers(plan.alike, size=1)
        columns = places % silent
    columns = np.where(columns < 0, random.integers(silent, size=count), columns)
    over = random.random(count) < plan.outset.over
    own = plan.past.sequences._replace(column=np.where(over, silent, columns))
    if plan.paths is not None:
        rows = plan.paths.first_rows(places)
        own = own._replace(row=rows, row_ends=plan.paths.cycles.holds[rows])
    if plan.openings is not None:
        own = own._replace(label=random.multinomial(1, plan.openings, 1).argmax(axis=1))
    packed = np.hstack([field.reshape(count, -1) for field in own], dtype=np.int64)
    ends = plan.past.unfinished.drawn_ends(plan.setting.spans, random)
    return Start(random.integers(2**63, size=2), packed, ends), places, over


def _filled(plan: _Plan, arrivals: Arrivals, places: np.ndarray, over: np.ndarray) -> Events:
    """The log with its events and covariates. A case is observed until its last event."""
    log = plan.log
    ticks = log.starts[arrivals.sequences] + arrivals.ticks
    events = dataclasses.replace(
        log,
        ticks=ticks,
        codes=arrivals.codes.astype(np.int32),
        marks=None if log.marks is None else arrivals.marks,
        spans=None if log.spans is None else arrivals.spans,
        covariates=plan.paths and plan.paths.along(log, places),
    ).selected(np.argsort(ticks, kind="stable"))
    ends = np.array(np.where(over, log.starts, log.ends))
    ends[arrivals.sequences[arrivals.closes]] = ticks[arrivals.closes]
    return with_window(events, ends=ends) if (ends < log.ends).any() else events
