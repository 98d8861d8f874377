"""The result of fitting a timescale model, and the fit of a given structure."""

import dataclasses
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jgem import _model
from jgem._errors import InputError
from jgem._events.events import Events, Label, as_events
from jgem._events.times import as_duration
from jgem._host import namespace, pad, traceable
from jgem._mesh.shards import Shards
from jgem._pytree import Array, pytree, static
from jgem._rates.layout import each_label
from jgem._rates.report import followers, summarise_context
from jgem._status import Status
from jgem._windows.timeline import Timeline
from jgem.tgem._exposure import Exposure, expose
from jgem.tgem._model import Model
from jgem.tgem._statistics import Statistics, fits_history, require_structure, statistics
from jgem.tgem._structure import Structure


class Operation(IntEnum):
    """What a step of a search did."""

    NONE = 0
    ADD = 1
    SPLIT = 2
    EXTEND = 3
    REMOVE = 4
    MERGE = 5
    RETRACT = 6
    MOVE = 7


class Step(NamedTuple):
    """One step of a search: the window that it made, cut, joined or dropped, and the score won."""

    child: Label
    operation: str
    parent: Label
    window: tuple[float, float]
    gain: float


@pytree
class Trace:
    """Each label's steps, in arrays padded with `Operation.NONE`."""

    operations: Int[Array, "label step"]
    parents: Int[Array, "label step"]
    lo: Float[Array, "label step"]
    hi: Float[Array, "label step"]
    gains: Float[Array, "label step"]
    labels: tuple[Label, ...] = static(default=())

    def steps(self) -> list[Step]:
        """The steps, label by label, each label's in the order taken."""
        operations, parents, lo, hi, gains = (
            np.asarray(field)
            for field in (self.operations, self.parents, self.lo, self.hi, self.gains)
        )
        return [
            Step(
                child=self.labels[at[0]],
                operation=Operation(operations[at]).name.lower(),
                parent=self.labels[parents[at]],
                window=(float(lo[at]), float(hi[at])),
                gain=float(gains[at]),
            )
            for at in zip(*np.nonzero(operations), strict=True)
        ]


@pytree
class Fit(_model.Fit[Model]):
    """A fitted timescale model.

    Attributes:
        trace: The steps of the search that chose the structure, if one did.
    """

    trace: Trace | None = None

    @property
    def context(self) -> tuple[tuple[str, tuple[Label, ...]], ...]:
        """For each kind of context that the model has, the labels that follow it."""
        return followers(self.model.context_terms())

    def remarks(self) -> list[str]:
        """The kinds of context that were found. `model.context_terms()` has the details."""
        return summarise_context(self.model.context_terms())

    def trimmed(self) -> "Fit":
        """The same fit without spare slots, on the host."""
        return dataclasses.replace(self, model=self.model.trimmed())


@traceable
def fit(structure: Structure, events: Events | Shards, horizon: float = 1.0) -> Fit:
    """Fit the rates of a given structure, by maximum likelihood. Works under `jit` and `vmap`.

    The score is `bic`, for which `horizon` is the unit of `t*`. A learned structure's context
    stays what it is, and the rates and the score are those given it.
    """
    if not require_structure(structure).is_bare:
        if isinstance(events, Shards):
            raise InputError(
                "shards cannot be fitted with a context or sources: pass the whole log"
            )
        events = as_events(events).relabelled(structure.labels)
        model, _, log_likelihoods = fit_in_context(structure, events)
        price = namespace(events, horizon).log(events.duration / as_duration(horizon, "horizon"))
        return Fit(model, log_likelihoods.sum() - price * structure.sizes.sum(), events.status)
    stats = statistics(structure, events)
    status = unless(fits_history(structure, events), Status.SHORT_HISTORY, events.status)
    return Fit(
        Model.fitted(stats, events.dated), stats.bic(as_duration(horizon, "horizon")), status
    )


def fit_in_context(
    structure: Structure, events: Events, index: Timeline | None = None
) -> tuple[Model, Exposure, Float[Array, "label"]]:
    """The maximum-likelihood model, its statistics, and each label's log-likelihood."""
    blank = Model(structure, np.ones((len(structure.labels), structure.capacity)))
    exposure = each_label(expose, *blank.laid_out(events, index), events.tick)
    tables = (pad(table[:, : structure.capacity], structure.capacity, 0) for table in exposure[:2])
    stats = Statistics(structure, *tables)
    log_likelihoods = stats.log_likelihoods(stats.rates) + exposure.context
    return Model.fitted(stats, events.dated), exposure, log_likelihoods


def unless(holds: Array, failure: Status, status: Int[Array, ""]) -> Int[Array, ""]:
    """Turn `Status.OK` into a failure if a condition does not hold. Earlier failures stay."""
    xp = namespace(holds, status)
    return xp.where(holds | (status != int(Status.OK)), status, int(failure)).astype(xp.int32)[()]
