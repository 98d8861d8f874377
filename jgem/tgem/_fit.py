"""The result of fitting a timescale model, and the fit of a given structure."""

import dataclasses
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jgem import _model
from jgem._events.events import Events, Label
from jgem._events.times import as_duration
from jgem._host import namespace, traceable
from jgem._mesh.shards import Shards
from jgem._pytree import Array, pytree, static
from jgem._status import Status
from jgem.tgem._model import Model
from jgem.tgem._statistics import fits_history, statistics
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
        context: For each kind of context that `learn` allowed for, the labels that follow it.
    """

    trace: Trace | None = None
    context: tuple[tuple[str, tuple[Label, ...]], ...] = static(default=())

    def remarks(self) -> list[str]:
        """The context that was allowed for."""
        return [
            f"Allowed for {kind} in {len(labels)} of {len(self.model.labels)} labels."
            for kind, labels in self.context
        ]

    def trimmed(self) -> "Fit":
        """The same fit without spare slots, on the host."""
        return dataclasses.replace(self, model=self.model.trimmed())


@traceable
def fit(structure: Structure, events: Events | Shards, horizon: float = 1.0) -> Fit:
    """Fit the rates of a given structure, by maximum likelihood. Works under `jit` and `vmap`.

    The score is `bic`, for which `horizon` is the unit of `t*`.
    """
    stats = statistics(structure, events)
    status = unless(fits_history(structure, events), Status.SHORT_HISTORY, events.status)
    return Fit(
        Model.fitted(stats, events.dated), stats.bic(as_duration(horizon, "horizon")), status
    )


def unless(holds: Array, failure: Status, status: Int[Array, ""]) -> Int[Array, ""]:
    """Turn `Status.OK` into a failure if a condition does not hold. Earlier failures stay."""
    xp = namespace(holds, status)
    return xp.where(holds | (status != int(Status.OK)), status, int(failure)).astype(xp.int32)[()]
