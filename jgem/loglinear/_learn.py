"""Learn a log-linear model with nothing to tune."""

import math
from collections.abc import Iterable
from datetime import timedelta

import numpy as np

from jgem._errors import InputError
from jgem._events.events import Events, Label, as_events, find_label, require_events
from jgem._events.times import as_fraction
from jgem._host import full_precision, is_traced, on_all_cores
from jgem._progress import track
from jgem._status import raise_unless_ok
from jgem._windows.screen import Ladder
from jgem.loglinear._assemble import Outcome, assemble, summarise
from jgem.loglinear._context import DAY, WEEK, Bins, Variable
from jgem.loglinear._fit import Fit
from jgem.loglinear._review import review
from jgem.loglinear._search import Search, Survey
from jgem.loglinear._sequences import shared_origin, stage_anchors
from jgem.loglinear._timeline import Timeline

_RUNGS_AN_OCTAVE = 4
_REPEATS = 32  # times that a lag must fit into a sequence, if not to stand for its level
_STAGES = 48
_SLOTS_A_DAY = (96, 48, 24, 12, 8, 6, 4, 2, 1)
_MOST_SLOTS = 2**18  # over the whole log
_LEAST_PERIODS = 3  # days or weeks, below which a rhythm cannot be told from a trend
# Among fewer labels, overall activity is mostly one parent's, and would take the place of its edge.
_LEAST_FOR_ACTIVITY = 5
_MOST_FOR_ORDER = 2_000_000  # events: order terms cut each gap into a dozen rows


def learn(
    events: Events,
    *,
    inputs: Iterable[Label] = (),
    horizon: float | timedelta | None = None,
    context: bool = True,
    progress: bool = True,
) -> Fit:
    """Learn which labels drive which, where a label may have dozens of parents.

    Each edge gets its own windows, with ends on the recording clock. What moves labels together
    without being an edge is learned by the same score, and reported apart: see
    `Model.context_terms`. docs/loglinear.md has the method.

    Args:
        events: The log.
        inputs: Labels that come from outside, such as a stimulus or a deployment. Only other
            inputs may drive them, and their effects count as context.
        horizon: The longest lag to look at. By default it follows from the length of the log.
        context: Whether to allow for the clock, the time since a sequence began, differences
            between sequences, overall activity, and the order of events.
        progress: Whether to show a progress bar if the work is long.

    Examples:
        >>> import jax, jgem
        >>> graph = jgem.loglinear.structure({"B": {"A": [2]}})
        >>> truth = jgem.loglinear.model(graph, {"A": 0.2, "B": 0.1}, {"B": {"A": [2.0]}})
        >>> fit = learn(jgem.simulate(jax.random.key(0), truth, 5000))
        >>> [(edge.parent, edge.child, round(edge.effect)) for edge in jgem.edges(fit)]
        [('A', 'B', 2)]
    """
    if is_traced(events):
        raise InputError("learn chooses its shapes from the data: under jit or vmap, use fit")
    require_events(events)
    is_input = np.zeros(len(events.labels), bool)
    named = [inputs] if isinstance(inputs, str | int) else inputs
    is_input[[find_label(events.labels, label) for label in named]] = True
    with full_precision():
        events = as_events(events)
        raise_unless_ok(events.status)
        if not len(events) or events.duration <= 0:
            raise InputError("there is nothing to learn from: no events, or no observed time")
        sizes = np.bincount(events.codes, minlength=is_input.size)
        ladder = Ladder.of(events, sizes)
        bins = _bins(events, ladder) if context else None
        survey = _survey(events, ladder, _longest_lags(events, ladder, horizon), bins, is_input)
        # The busiest labels go first, so that no core is left with one of them at the end.
        order = np.argsort(-sizes, kind="stable")
        done = _search_all(survey, order.tolist(), progress)
    return assemble(survey, bins, [done[child] for child in sorted(done)])


def _longest_lags(
    events: Events, ladder: Ladder, horizon: float | timedelta | None
) -> tuple[int, int]:
    """The longest lag, and that for a label whose level differs between sequences."""
    if horizon is not None:
        given = _as_lag(events, ladder, float(as_fraction(horizon, "horizon")))
        return given, given
    # A window over much of a sequence is on when the sequence is busy, and stands for its level.
    lengths = (events.ends - events.starts).astype(float)
    typical, gap = lengths @ lengths / lengths.sum(), lengths.sum() / len(events)
    longest = max(typical / _REPEATS, gap * len(events.labels), ladder.rungs[-1])
    return int(ladder.rungs[0]), int(ladder.rungs[ladder.rungs <= longest][0])


def _as_lag(events: Events, ladder: Ladder, horizon: float) -> int:
    if horizon <= 0:
        raise InputError(f"horizon must be positive and finite, not {horizon!r}")
    step = events.grain
    top = min(int(events.to_ticks(horizon)), int(events.ends[-1])) // step * step
    if top < ladder.rungs[-1]:
        raise InputError(f"horizon={horizon!r} is shorter than the log's clock can resolve")
    return top


def _bins(events: Events, ladder: Ladder) -> Bins:
    """Bins that scale with the data and keep to its clock."""
    thinned = slice(None, None, max(len(events) // 2**15, 1))
    gaps = np.diff(events.ticks)[thinned]
    shortest = np.quantile(gaps[gaps > 0], 0.001) if gaps.any() else 0
    lags = np.unique(ladder.rungs[:: _RUNGS_AN_OCTAVE // 2])
    lags = lags[min(np.searchsorted(lags, shortest), lags.size - 1) :]

    ticks = events.ticks[thinned]
    origin = shared_origin(events)
    elapsed = ticks - stage_anchors(origin, events)[np.searchsorted(events.ends, ticks)]
    elapsed = np.maximum(elapsed, 0)
    stages = np.unique(np.quantile(elapsed, np.arange(1, _STAGES) / _STAGES, method="lower"))

    step = events.resolution or 0
    fitting = (
        slots
        for slots in _SLOTS_A_DAY
        if events.duration / DAY * slots <= _MOST_SLOTS
        and (not step or math.isclose(round(DAY / slots / step) * step, DAY / slots))
    )
    slots = next(fitting, 0) if events.dated else 0
    return Bins(lags * events.tick, stages * events.tick, np.int32(slots), origin)


def _survey(
    events: Events, ladder: Ladder, tops: tuple[int, int], bins: Bins | None, is_input: np.ndarray
) -> Survey:
    labels, timetable = len(events.labels), []
    if bins is not None:
        timetable = [Variable.STAGE]
        if bins.slots > 1 and events.duration >= _LEAST_PERIODS * DAY:
            timetable.append(Variable.SLOT)
        if bins.slots and events.duration >= _LEAST_PERIODS * WEEK:
            timetable.append(Variable.WEEKDAY)
    activity = bins is not None and labels >= _LEAST_FOR_ACTIVITY
    # Windows shorter than any gap between events never hold one.
    gaps = np.diff(events.ticks)
    shortest = gaps.min(where=gaps > 0, initial=ladder.rungs[0])
    octaves = ladder.rungs[::_RUNGS_AN_OCTAVE].tolist()
    horizons = [rung for rung in octaves if shortest <= rung <= tops[0]]
    return Survey(
        timeline=Timeline(events, bins, any_label=activity),
        ladder=ladder,
        top=tops[0],
        top_with_levels=tops[1],
        horizons=horizons,
        sequences=events.sequence_codes,
        scored=events.scored,
        is_input=is_input,
        timetable=timetable,
        activity=activity,
        order=bins is not None and labels > 1 and len(events) <= _MOST_FOR_ORDER,
        levels=bins is not None and events.ends.size > 1,
    )


def _search_all(survey: Survey, order: list[int], progress: bool) -> dict[int, Outcome]:
    """Search label by label, and then look again where the models evidently do not fit."""

    def run(searches: list[Search]) -> dict[int, Outcome]:
        runs = on_all_cores(lambda search: summarise(search, search.run()), searches)
        outcomes = track(runs, len(searches), "Learning", progress)
        return {search.child: outcome for search, outcome in zip(searches, outcomes, strict=True)}

    searches = {child: Search(survey, child) for child in order}
    outcomes = run(list(searches.values()))
    # Where most events follow an order the log is a workflow, and its other labels follow it too.
    if 2 * sum(search.events for search in searches.values() if search.order) > survey.scored.sum():
        rest = [one.child for one in searches.values() if one.may_follow_order and not one.order]
        searches |= {child: Search(survey, child, order=True) for child in rest}
        outcomes |= run([searches[child] for child in rest])
    searched = [(searches[child], outcomes[child]) for child in order if searches[child].events]
    return outcomes | review(searched, progress)
