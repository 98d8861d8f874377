"""Check the learner on the user's own log: the false edges to expect, and the weakest true one."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from numbers import Real
from typing import NamedTuple, Unpack

import jax
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import gammaincinv

from jgem import loglinear
from jgem._display import Table, Tabular, counted, words
from jgem._errors import InputError
from jgem._events.events import Events, Label
from jgem._events.times import as_duration
from jgem._host import full_precision, is_traced
from jgem._model import CONFIDENCE, Role
from jgem._progress import track
from jgem._pytree import Array
from jgem._search.constraints import Pairs, edge_masks
from jgem._search.options import Options, Request
from jgem._search.run import checked
from jgem._search.verdicts import pair_roles
from jgem._verbs.inputs import as_count, as_key
from jgem._verbs.planting import Exposure, Staircase, plant
from jgem._verbs.surrogates import Surrogates, mean_wait

_MOST_SURROGATES, _MOST_WINDOWS = 10_000, 8
_SCALES = 0.01, 0.1, 0.5  # the default windows, in a typical label's mean waits
_LEAST_POWER, _MOST_POWER = 0.05, 0.95
_AIM = 0.7  # the chance of being found that planted edges are given, near where they tell most
_STUCK = 0.1  # the share of events reversed, below which surrogates are little more than the log
_TYPICAL = "(typical)"


class PlantedEdge(NamedTuple):
    """An edge that was put into the log, and what became of it.

    Attributes:
        parent: The label that the new events follow.
        child: Their label.
        window: The longest lag at which they do, in the user's unit.
        ratio: The child's rate in that window, over its rate without the edge.
        extra: How many events were added.
        found: Whether the learner would have reported the edge, had it been the only new one.
    """

    parent: Label
    child: Label
    window: float
    ratio: float
    extra: int
    found: bool


@dataclass(frozen=True, repr=False, eq=False)
class Audit(Tabular):
    """How far the learner can be trusted on one log. It prints as a table.

    Attributes:
        labels: The log's labels.
        edges: How many edges between different labels the learner finds in the log.
        false_edges: How many false ones to expect.
        false_edges_bound: A 95% upper bound on that, if false edges come independently.
        false_pairs: The `(parent, child)` of the false edges in each surrogate.
        reversed_share: The mean share of a surrogate's events that were reversed in time.
        windows: The longest lag of each window `(0, lag]`, in the user's unit.
        power: The probability of finding an edge of the weakest size.
        weakest: The least rate ratio that is found with that probability. It is infinite if none
            is, and NaN for a pair that was not tried, such as one that has an edge already.
        intervals: For each window, a 95% interval for the median of `weakest` over the pairs.
        planted: The edges that were planted.
        dated: Whether the unit is the second.
    """

    labels: tuple[Label, ...]
    edges: int
    false_edges: float
    false_edges_bound: float
    false_pairs: tuple[tuple[tuple[Label, Label], ...], ...]
    reversed_share: float
    windows: tuple[float, ...]
    power: float
    weakest: Float[np.ndarray, "parent child window"]
    intervals: Float[np.ndarray, "window 2"]
    planted: tuple[PlantedEdge, ...]
    dated: bool

    def table(self) -> Table:
        """The weakest rate ratios: of the median pair, and of each child's and each parent's."""
        names = list(map(str, self.labels))
        spans = [words.window(0, lag, self.dated) for lag in self.windows]
        groups = [(_TYPICAL, _TYPICAL, self.weakest)]
        groups += [(_TYPICAL, name, self.weakest[:, at]) for at, name in enumerate(names)]
        groups += [(name, _TYPICAL, self.weakest[at]) for at, name in enumerate(names)]
        rows = [
            (parent, child, *map(_shown, _median(ratios)))
            for parent, child, ratios in groups
            if not np.isnan(ratios).all()
        ]
        title = (
            f"{counted(self.edges, 'edge')} between labels; expect "
            f"{words.number(self.false_edges, 2)} false ones "
            f"(at most {words.number(self.false_edges_bound, 2)}, "
            f"from {counted(len(self.false_pairs), 'surrogate')}). "
            f"The weakest rate ratio found {words.percent(self.power)} of the time:"
        )
        found = sum(edge.found for edge in self.planted)
        intervals = (
            f"{_shown(low)} to {_shown(high)} in {span}"
            for span, (low, high) in zip(spans, self.intervals, strict=True)
        )
        notes = [f"Found {found:,} of {counted(len(self.planted), 'planted edge')}."]
        if self.planted:
            notes.append(f"95% intervals for the typical pair: {'; '.join(intervals)}.")
        if np.isinf(self.weakest).any():
            notes.append("none: no effect would show, for lack of events or of a finer clock.")
        if self.reversed_share < _STUCK:
            notes.append(
                f"Only {words.percent(self.reversed_share)} of the events could be reversed, so "
                "the surrogates say little about false edges."
            )
        notes.append("A shared cause that reaches one label clearly earlier is not counted.")
        return Table(["parent", "child", *spans], rows, title, notes)


def audit(
    events: Events,
    *,
    surrogates: int = 5,
    windows: Iterable[float | timedelta] | float | timedelta | None = None,
    pairs: Pairs | None = None,
    power: float = 0.8,
    key: Array | int = 0,
    **options: Unpack[Options],
) -> Audit:
    """Run `jgem.learn` on copies of a log with its edges destroyed, and with new ones planted.

    It tells how many false edges to expect, and the weakest excitation that the log could have
    shown. It takes `2 * surrogates + 1` fits. docs/audit.md has the method and its limits.

    Args:
        events: The log.
        surrogates: How many copies of each kind to fit.
        windows: The longest lag of each planted window. By default, three that suit the log.
        pairs: The `(parent, child)` among which to plant. By default, all that have no edge.
        power: The probability with which the weakest effect must be found.
        key: A JAX random key, or an integer seed.
        **options: Those of `jgem.learn`.

    Example:
        >>> import jgem
        >>> graph = jgem.loglinear.structure({"A": {}, "B": {}, "C": {}})
        >>> truth = jgem.loglinear.model(graph, dict.fromkeys("ABC", 0.2), {})
        >>> audit(jgem.simulate(0, truth, 3000), surrogates=1, windows=0.5).weakest.shape
        (3, 3, 1)
    """
    if is_traced(events, key):
        raise InputError("call audit outside jit and vmap")
    surrogates = as_count(surrogates, "surrogates", _MOST_SURROGATES)
    if not (isinstance(power, Real) and _LEAST_POWER <= power <= _MOST_POWER):
        raise InputError(f"power must lie from {_LEAST_POWER} to {_MOST_POWER}, not {power!r}")
    rng = np.random.default_rng(np.asarray(jax.random.bits(as_key(key), (4,), np.uint32)))
    with full_precision():
        events, request = checked(events, options)
        if not _tested(request).any() or not events.scored.any():
            raise InputError("there is nothing to audit: it takes two labels that may have an edge")
        lags = _lags(events, windows, request.horizon)
        chosen = (
            _tested(request) if pairs is None else edge_masks(events.labels, (), pairs, True)[1].T
        )
        if not chosen.any() or (chosen & ~_tested(request)).any():
            raise InputError(
                "the pairs must be of different labels, whose edge the options leave open"
            )
        return _audit(rng, events, request, options, lags, chosen, surrogates, power)


def _audit(
    rng: np.random.Generator,
    events: Events,
    request: Request,
    options: Options,
    lags: Int[np.ndarray, "window"],
    chosen: Bool[np.ndarray, "parent child"],
    count: int,
    power: float,
) -> Audit:
    labels, tested = events.labels, _tested(request)
    fits = 2 * count + 1 + (not request.context)
    steps = track(range(fits), fits, "Auditing", request.progress)

    def learn(log: Events, context: bool = request.context) -> loglinear.Model:
        next(steps)
        changed: Options = {"progress": False, "context": context}
        return loglinear.learn(log, **(options | changed)).model

    try:
        # The surrogates keep the context even if the learner is told to overlook it.
        model = learn(events, context=True)
        found = _edges(model if request.context else learn(events)) & tested
        known = _edges(model) & tested
        source = Surrogates.of(events, model)
        # An edge may leave traces in both directions, so the other pairs stand in for those.
        vacant = tested & ~(known | known.T)
        free = vacant if vacant.any() else tested
        # Edges are planted in the log itself, unless only a surrogate has room for them.
        sites, host = chosen & vacant, events
        if not sites.any():
            sites, host = chosen, source.draw(rng)[0]

        false, shares = [], []
        for _ in range(count):
            surrogate, share = source.draw(rng)
            false.append(_false_edges(_p_values(learn(surrogate)), known, free, request))
            shares.append(share)

        exposure, staircase, planted = Exposure.of(host, lags), Staircase.start(lags.size), []
        # This is Benjamini and Hochberg's bar for one edge more than the log has.
        bar = request.fdr * min(found.sum() + 1, tested.sum()) / tested.sum()
        for _ in range(count):
            log, trials = plant(rng, host, exposure, sites, staircase.needed(_AIM))
            p_values = _p_values(learn(log)) if trials else np.ones(free.shape)
            for trial in trials:
                parent, child, window, extra, _ = trial
                shown = bool(p_values[parent, child] <= bar)
                staircase = staircase.after(trial, shown)
                ratio = 1 + extra / float(exposure.expected[parent, child, window])
                lag = events.to_lag(int(lags[window]))
                planted.append(PlantedEdge(labels[parent], labels[child], lag, ratio, extra, shown))
    finally:
        steps.close()  # type: ignore[attr-defined]

    def ratios(signals: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            needed = 1 + exposure.extra_for(signals) / exposure.expected
        # With nothing planted, nothing has been shown to be found.
        return np.where(sites[..., None], needed if planted else np.inf, np.nan)

    tails = (1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2
    total, scale = np.sum(false), (tested & ~known).sum() / free.sum() / count
    return Audit(
        labels=labels,
        edges=int(found.sum()),
        false_edges=float(total * scale),
        false_edges_bound=float(gammaincinv(total + 1, CONFIDENCE) * scale),
        false_pairs=tuple(
            tuple((labels[parent], labels[child]) for parent, child in np.argwhere(one))
            for one in false
        ),
        reversed_share=float(np.mean(shares)),
        windows=tuple(events.to_lag(int(lag)) for lag in lags),
        power=power,
        weakest=ratios(staircase.needed(power)),
        intervals=np.stack([_median(ratios(staircase.needed_if(power, at))) for at in tails], 1),
        planted=tuple(planted),
        dated=events.dated,
    )


def _lags(
    events: Events, windows: Iterable[float | timedelta] | float | timedelta | None, horizon: float
) -> Int[np.ndarray, "window"]:
    """The windows' ends in ticks, on the log's clock."""
    if windows is None:
        # No window outlasts a typical sequence, however rare its labels are.
        usual = min(mean_wait(events), np.median(events.ends - events.floors) / 2)
        ends = np.array([float(f"{scale * usual * float(events.tick):.1g}") for scale in _SCALES])
        ticks = np.maximum(events.to_ticks(np.minimum(ends, horizon or np.inf)), events.grain)
    else:
        given = list(windows) if isinstance(windows, Iterable) else [windows]
        if not 1 <= len(given) <= _MOST_WINDOWS:
            raise InputError(f"give 1 to {_MOST_WINDOWS} windows, not {len(given)}")
        ends = np.array([as_duration(window, "a window") for window in given])
        if (ticks := events.to_ticks(ends)).min() < events.grain:
            raise InputError(f"a window of {ends.min():g} is shorter than the log's clock can tell")
    return np.unique(ticks // events.grain * events.grain)


def _tested(request: Request) -> Bool[np.ndarray, "parent child"]:
    """The pairs of different labels that the learner puts to its test."""
    tested = request.allowed & ~request.required & ~request.is_input[None]
    return tested.T & ~np.eye(len(tested), dtype=bool)


def _edges(model: loglinear.Model) -> Bool[np.ndarray, "parent child"]:
    places = {label: place for place, label in enumerate(model.labels)}
    found = np.zeros((len(places),) * 2, bool)
    for edge in model.edges():
        found[places[edge.parent], places[edge.child]] = True
    return found


def _p_values(model: loglinear.Model) -> Float[np.ndarray, "parent child"]:
    """Each pair's p-value as an edge, whether or not it passed; 1 if the search did not keep it."""
    labels, parents = len(model.labels), np.asarray(model.structure.windows.parents)
    children, slots = np.nonzero((parents >= 0) & (parents != labels))
    codes = parents[children, slots]
    pairs, least = ((codes - (codes > labels)) % labels, children), np.ones((labels, labels))
    np.minimum.at(least, pairs, np.asarray(model.p_values)[children, slots])
    return least


def _false_edges(
    p_values: Float[np.ndarray, "parent child"],
    known: Bool[np.ndarray, "parent child"],
    free: Bool[np.ndarray, "parent child"],
    request: Request,
) -> Bool[np.ndarray, "parent child"]:
    """The pairs that would pass beside the log's own edges, which lower the bar for others."""
    beside = np.where(known, 0, np.where(free, p_values, 1))
    masks = request.allowed, request.required, request.is_input
    roles = pair_roles(beside.T, *masks, request.fdr, request.acyclic).T
    return (roles == Role.EDGE) & free & ~known


def _median(ratios: Float[np.ndarray, "... window"]) -> Float[np.ndarray, "window"]:
    """The median over the pairs that were tried."""
    pairs = ratios.reshape(-1, ratios.shape[-1])
    return np.median(pairs[~np.isnan(pairs[:, 0])], axis=0)


def _shown(ratio: float) -> float | str:
    return float(f"{ratio:.3g}") if np.isfinite(ratio) else "none"
