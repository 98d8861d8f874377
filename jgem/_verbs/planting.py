"""Plant edges of known size in a log, and infer from those that are found how large one must be.

A few fits cannot try every pair at every lag. So each planted edge is rated by one number, its
*signal*: the standard errors by which its window should exceed the window's mirror image. The
signal that the learner needs is then estimated from all pairs together, by a Bayesian adaptive
staircase such as those of psychophysics.
"""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import ndtr

from jgem._events.events import Events
from jgem._rates.layout import standardised
from jgem._verbs.surrogates import Random, Ticks, draw_like, retimed

_PRIOR_EVENTS = 5.0  # a pair's own counts outweigh those of all labels once they pass this
_MOST_PLANTED = 64  # in one log
_SIGNALS = np.linspace(np.log(1.5), np.log(60), 200)  # the logs of those that are considered
_USUAL = 4.5  # the signal that is tried first: about what a window and a parent cost the search
_DOUBT = 0.4  # the prior deviation of the log of the threshold
_APART = 0.1  # likewise of each window's from the common one
_SLOPE = 1 / _USUAL  # a signal is off by one standard error, which is so much on a log scale
_LAPSE = 0.01  # the chance of an outcome that has nothing to do with the signal


class Trial(NamedTuple):
    """One planted edge. Its labels and its window are given by position."""

    parent: int
    child: int
    window: int
    extra: int
    signal: float


class Exposure(NamedTuple):
    """What decides how clearly a log shows an edge, for each pair and window.

    Attributes:
        lags: The windows' ends, in ticks.
        expected: The child's events that the parent's windows hold without an edge.
        noise: Those, and the ones in the windows' mirror images.
        occasions: The parent's events, less those in the window of the one before.
        vacant: The share of events that lie outside the parent's windows.
    """

    lags: Int[np.ndarray, "window"]
    expected: Float[np.ndarray, "parent child window"]
    noise: Float[np.ndarray, "parent child window"]
    occasions: Float[np.ndarray, "parent 1 window"]
    vacant: Float[np.ndarray, "parent 1 window"]

    @staticmethod
    def of(events: Events, lags: Int[np.ndarray, "window"]) -> "Exposure":
        """Count in each window and its mirror image, so that a shared cause is allowed for."""
        labels, scored = len(events.labels), events.scored
        ticks, codes = events.ticks[scored].astype(np.int64), events.codes[scored]
        sequences, sizes = events.sequence_codes[scored], np.bincount(codes, minlength=labels)
        floors, ends = events.floors[sequences], events.ends[sequences]
        near, occasions = np.zeros((2, labels, labels, lags.size)), np.zeros((labels, 1, lags.size))
        for parent in range(labels):
            train = events.ticks[events.codes == parent].astype(np.int64)
            since, until = _since(train, ticks, floors), _since(-train[::-1], -ticks, -ends - 1)
            for window, lag in enumerate(lags):
                near[:, parent, :, window] = [
                    np.bincount(codes[side <= lag], minlength=labels) for side in (since, until)
                ]
                opening = ticks[(codes == parent) & (since > lag)]
                occasions[parent, 0, window] = np.unique(opening).size
        near[:, np.arange(labels), np.arange(labels)] = 0
        others = np.maximum(sizes.sum() - sizes, 1)[:, None, None]
        shares = near.mean(axis=0).sum(axis=1, keepdims=True) / others
        pooled = shares * sizes[:, None]
        past, future = pooled * (near + _PRIOR_EVENTS) / (pooled + _PRIOR_EVENTS)
        return Exposure(lags, past, past + future, occasions, 1 - shares)

    def signal(self, extra: float, parent: int, child: int, window: int) -> float:
        """The signal of so many more events in a pair's windows.

        Its variance is Poisson's for the window and its mirror, and a term by which no effect on
        `n` occasions passes `sqrt(n)`. Windows that overlap their mirrors tell nothing.
        """
        own = parent, 0, window
        variance = extra + self.noise[parent, child, window] + extra**2 / self.occasions[own]
        return float(extra * np.sqrt(self.vacant[own] / variance))

    def extra_for(self, signals: Float[np.ndarray, "window"]) -> Float[np.ndarray, "..."]:
        """The inverse of `signal`, for every pair. It is infinite if no effect would do."""
        with np.errstate(divide="ignore", invalid="ignore"):
            room = self.vacant / signals**2 - 1 / self.occasions
            extra = (1 + np.sqrt(1 + 4 * room * self.noise)) / (2 * room)
        return np.where((room > 0) & (self.expected > 0), extra, np.inf)


def plant(
    rng: Random,
    events: Events,
    exposure: Exposure,
    free: Bool[np.ndarray, "parent child"],
    signals: Float[np.ndarray, "window"],
) -> tuple[Events, list[Trial]]:
    """The log with new edges among the free pairs, each of about its window's signal."""
    sizes = exposure.extra_for(signals)
    trials: list[Trial] = []
    # An edge with more events than its labels have together would make the log another one.
    counts = np.bincount(events.codes, minlength=len(events.labels))
    possible = free[..., None] & (sizes <= (counts[:, None] + counts)[..., None])
    room = len(standardised(events, None))
    for parent in rng.permutation(np.flatnonzero(possible.any(axis=(1, 2)))):
        choices = np.argwhere(possible[parent])
        if not choices.size or len(trials) == _MOST_PLANTED:
            continue
        child, window = rng.choice(choices)
        # A label gets new events only once, and before it is a parent, so that they too act.
        possible[:, [parent, child]] = False
        count = round(sizes[parent, child, window])
        events, extra = with_edge(rng, events, parent, child, exposure.lags[window], count)
        if extra:
            signal = exposure.signal(extra, parent, child, window)
            trials.append(Trial(int(parent), int(child), int(window), extra, signal))
    if len(events) > room:
        # A few events of all labels make way, or else the learner would be compiled again.
        events = events.selected(np.sort(rng.choice(len(events), room, replace=False)))
    return events, trials


def with_edge(
    rng: Random, events: Events, parent: int, child: int, lag: int, count: int
) -> tuple[Events, int]:
    """The log with up to `count` more child events within `lag` after the parent, and how many."""
    train = events.ticks[events.codes == parent].astype(np.int64)

    def follows(ticks: Ticks) -> Bool[np.ndarray, "event"]:
        floors = events.floors.take(events.ends.searchsorted(ticks), mode="clip")
        return _since(train, ticks, floors) <= lag

    rows = np.flatnonzero((events.codes == child) & events.scored)
    ticks, copied = draw_like(rng, events, rows, count, follows)
    longer = events.selected(np.concatenate([np.arange(len(events)), copied]))
    return retimed(longer, np.concatenate([events.ticks, ticks])), ticks.size


def _since(train: Ticks, ticks: Ticks, floors: Ticks) -> Float[np.ndarray, "event"]:
    """The ticks since the train's last earlier event; infinite if none lies above the floor."""
    if not train.size:
        return np.full(ticks.size, np.inf)
    latest = train.take(train.searchsorted(ticks) - 1, mode="clip")
    return np.where((latest < ticks) & (latest > floors), ticks - latest, np.inf)


class Staircase(NamedTuple):
    """What is known of each window's threshold: the signal that is found half of the time."""

    log_likelihoods: Float[np.ndarray, "window threshold"]

    @staticmethod
    def start(windows: int) -> "Staircase":
        """Before any trial."""
        return Staircase(np.zeros((windows, _SIGNALS.size)))

    def after(self, trial: Trial, found: bool) -> "Staircase":
        """With one more outcome."""
        chances, known = _chance(np.log(trial.signal) - _SIGNALS), self.log_likelihoods.copy()
        known[trial.window] += np.log(chances if found else 1 - chances)
        return Staircase(known)

    def thresholds(self, quantile: float) -> Float[np.ndarray, "window"]:
        """A quantile of each threshold's posterior."""
        return _reaching(self._posterior().cumsum(axis=1), quantile)

    def needed(self, power: float) -> Float[np.ndarray, "window"]:
        """The signal that is found with this probability, whatever the threshold may be."""
        return _reaching(self._posterior() @ _chance(_SIGNALS - _SIGNALS[:, None]), power)

    def needed_if(self, power: float, quantile: float) -> Float[np.ndarray, "window"]:
        """The same, if each threshold lies at a quantile of its posterior."""
        chances = _chance(_SIGNALS - np.log(self.thresholds(quantile))[:, None])
        return _reaching(chances, power)

    def _posterior(self) -> Float[np.ndarray, "window threshold"]:
        """Each window's threshold lies near a common one, so the windows inform each other."""
        known = self.log_likelihoods - self.log_likelihoods.max(axis=1, keepdims=True)
        messages = np.log(np.exp(known) @ _nearness())
        common = messages.sum(axis=0) - messages - ((_SIGNALS - np.log(_USUAL)) / _DOUBT) ** 2 / 2
        weights = np.exp(known) * (np.exp(common - common.max(axis=1, keepdims=True)) @ _nearness())
        return weights / weights.sum(axis=1, keepdims=True)


@functools.cache
def _nearness() -> Float[np.ndarray, "threshold threshold"]:
    """The prior between a window's threshold and the common one. Student's tail lets one stray."""
    return (1 + ((_SIGNALS - _SIGNALS[:, None]) / _APART) ** 2 / 3) ** -2


def _chance(margins: np.ndarray) -> np.ndarray:
    """The probability of finding an edge whose log signal is so far above the threshold."""
    return _LAPSE + (1 - 2 * _LAPSE) * ndtr(margins / _SLOPE)


def _reaching(curves: Float[np.ndarray, "window signal"], level: float) -> np.ndarray:
    """The signal at which each rising curve reaches a level, or infinity."""
    return np.exp([np.interp(level, curve, _SIGNALS, right=np.inf) for curve in curves])
