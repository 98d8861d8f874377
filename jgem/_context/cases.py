"""Sequences that are cases, such as tickets or patients: how they open, and when they end."""

import numpy as np
from jaxtyping import Float, Int

from jgem._events.events import Events
from jgem._host import namespace, pad
from jgem._pytree import Array, pytree, static

_LEAST_CASES = 20
_AT_LAST_EVENT = 0.9  # the least share of the sequences that end with an event
_TELLING = 0.5  # the least share of the uncertainty about ending that the labels must remove
_STRENGTHS = 4.0 ** np.arange(-1, 6)  # of a prior, in events


@pytree
class Cases:
    """How a log's cases begin and end.

    Attributes:
        openings: The chance that each label is a case's first event.
        endings: The chance that an event is its case's last, by its label and by the label of the
            event before it. The last column is for a first event.
        longest: The duration of the longest case in training, in the user's unit.
        largest: The most events that one of them had.
    """

    openings: Float[Array, "label"]
    endings: Float[Array, "label code"]
    longest: Float[Array, ""]
    largest: int = static(default=500)

    def ends_with(self, events: Events) -> Float[Array, "sequence"]:
        """The chance that each sequence's latest event was its last, as its labels tell."""
        xp, none = namespace(self, events), self.openings.size
        first, stop = (
            xp.searchsorted(events.ticks, at, "right") for at in (events.floors, events.ends)
        )
        codes = pad(events.codes, len(events) + 1, none)
        last, previous = (
            xp.where(stop - back < first, none, codes[stop - back]) for back in (1, 2)
        )
        return xp.pad(self.endings, ((0, 1), (0, 0)))[last, previous]


def find_cases(events: Events) -> Cases | None:
    """Estimate how cases open and end, on the host. None if the sequences are not cases.

    They are cases if they end with an event, and if the latest two labels tell whether they do.
    The second condition is judged on left-out events. It fails for devices or trials that were
    merely read without an `end=`.
    """
    labels, sequences = len(events.labels), events.sequence_codes
    firsts = np.flatnonzero(np.diff(sequences, prepend=-1))
    lasts = np.flatnonzero(np.diff(sequences, append=-1))
    closed = events.ticks[lasts] == events.ends[sequences[lasts]]
    if closed.sum() < max(_LEAST_CASES, _AT_LAST_EVENT * events.ends.size):
        return None
    previous = np.roll(events.codes, 1)
    previous[firsts] = labels
    cells = events.codes.astype(np.int64) * (labels + 1) + previous
    seen, ended = (
        np.bincount(chosen, minlength=labels * (labels + 1)).reshape(labels, -1)
        for chosen in (cells, cells[lasts[closed]])
    )
    overall = (ended.sum() + 0.5) / (seen.sum() + 1)
    by_last, _ = _shrunk(ended.sum(axis=1), seen.sum(axis=1), np.asarray(overall))
    endings, loss = _shrunk(ended, seen, by_last[:, None])
    if loss >= (1 - _TELLING) * _log_loss(ended.sum(), seen.sum(), overall, overall):
        return None
    openings = np.bincount(events.codes[firsts], minlength=labels) / firsts.size
    longest = (events.ticks[lasts] - events.ticks[firsts]).max() * np.float64(events.tick)
    return Cases(openings, endings, longest, int((lasts - firsts).max()) + 1) if longest else None


def _shrunk(
    ended: Int[np.ndarray, "*cell"], seen: Int[np.ndarray, "*cell"], prior: np.ndarray
) -> tuple[Float[np.ndarray, "*cell"], float]:
    """Posterior means under the beta prior of least leave-one-out loss, and that loss in nats."""

    def loss(strength: float) -> float:
        others = np.maximum(seen - 1, 0) + strength
        if_ended = (np.maximum(ended - 1, 0) + strength * prior) / others
        if_not = (np.minimum(ended, np.maximum(seen - 1, 0)) + strength * prior) / others
        return _log_loss(ended, seen, if_ended, if_not)

    least, strength = min((loss(strength), strength) for strength in _STRENGTHS)
    return (ended + strength * prior) / (seen + strength), least


def _log_loss(ended: Array, seen: Array, if_ended: Array, if_not: Array) -> float:
    """The loss of the chances of ending that were given to last events, and to the others."""
    return -float(np.sum(ended * np.log(if_ended) + (seen - ended) * np.log1p(-if_not)))
