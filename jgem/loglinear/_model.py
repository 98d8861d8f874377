"""A structure with its weights and its context."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from jgem._errors import InputError
from jgem._events.events import Label, find_label
from jgem._host import namespace, pad
from jgem._model import Edge, Role
from jgem._pytree import Array, static, trainable
from jgem._rates.model import WindowModel
from jgem.loglinear._edges import influences
from jgem.loglinear._response import Response
from jgem.loglinear._structure import Graph, Structure, as_structure


@trainable("biases", "weights", rank=2)
class Model(WindowModel):
    """A log-linear event model. In sequence `q`, a label's log rate is

        min(bias + weights @ window values + context tables, ceiling) + levels[q].

    If the label is `additive`, its windows of positive weight enter instead as
    `log(1 + (exp(weights) - 1) @ window values)`, so that their extra events add up. Either way, a
    weight is the log rate ratio after one lone event.

    Attributes:
        structure: The windows and the context.
        biases: The log rate, per unit of the user's time, when every term is zero.
        weights: Each window's weight.
        ceilings: A log rate above all met in training, which new combinations of terms keep to.
        covariance: The covariance of `weights`, if the model was fitted.
        evidence: The log-likelihood lost without each window's parent, if that was measured.
        p_values: That parent's p-value as an edge, if the model was learned.
        overlaps: While each window holds an event, the mean values of those apart from it. An
            additive label's effects are ratios to the rate that those give.
        hurdles: The standard errors that each label's effects needed to be found, likewise.
        inputs: The labels that come from outside. Their windows are context, not edges.
        dated: Whether it was fitted to dates, so that its unit is the second.
        sizes: Each label's events in the log that it was fitted to.
        extras: Those of them that each window's parent accounts for; negative if it inhibits.
        portions: Those that each window adds, which tell at what lags the parent acts.
    """

    structure: Structure
    biases: Float[Array, "label"]
    weights: Float[Array, "label window"]
    ceilings: Float[Array, "label"] | None = None
    covariance: Float[Array, "label window window"] | None = None
    evidence: Float[Array, "label window"] | None = None
    p_values: Float[Array, "label window"] | None = None
    hurdles: Float[Array, "label"] | None = None
    overlaps: Float[Array, "label window window"] | None = None
    inputs: tuple[Label, ...] = static(default=())
    dated: bool = static(default=False)
    sizes: Float[Array, "label"] | None = None
    extras: Float[Array, "label window"] | None = None
    portions: Float[Array, "label window"] | None = None

    @property
    def response(self) -> Response:
        """Every label's parameters."""
        structure, labels = self.structure, len(self.labels)
        additive = np.zeros(labels, bool) if structure.additive is None else structure.additive
        ceilings = np.full(labels, np.inf) if self.ceilings is None else self.ceilings
        shapes = structure.clips, structure.damped, additive
        return Response(self.biases, self.weights, *shapes, ceilings)

    def influences(self, role: Role) -> list[Edge]:
        """What each parent does to each child, through the windows that have this role."""
        return influences(self, role)

    def trimmed(self) -> "Model":
        """The same model without spare context tables, on the host."""
        context = self.context and self.context.trimmed()
        return replace(self, structure=replace(self.structure, context=context))


def model(
    structure: Structure | Graph,
    rates: Mapping[Label, float],
    weights: Mapping[Label, Mapping[Label, Sequence[float]]],
) -> Model:
    """A model with given parameters. They may be traced, to take gradients or map over models.

    Args:
        structure: The windows, from `loglinear.structure` or `tgem.structure`.
        rates: Each label's rate while all its windows are empty.
        weights: For each child and each of its parents, one log rate ratio a window.

    Examples:
        >>> from jgem import loglinear
        >>> graph = loglinear.structure({"B": {"A": [1, 2]}})
        >>> [edge] = model(graph, {"A": 1, "B": 0.2}, {"B": {"A": [1.5, -0.5]}}).edges()
        >>> edge.windows, edge.effects
        (((0.0, 1.0), (1.0, 2.0)), (1.5, -0.5))
    """
    structure = as_structure(structure)
    labels, parents = structure.labels, np.asarray(structure.windows.parents)
    xp = namespace([*rates.values(), *(list(edges.values()) for edges in weights.values())])
    bases = {find_label(labels, label): rate for label, rate in rates.items()}
    given = {
        (find_label(labels, child), find_label(labels, parent)): xp.asarray(values, float).ravel()
        for child, edges in weights.items()
        for parent, values in edges.items()
    }
    rows = []
    for child, label in enumerate(labels):
        if child not in bases:
            raise InputError(f"no rate is given for {label!r}")
        row = [xp.zeros(0)]
        for parent in sorted(
            {*parents[child][parents[child] >= 0], *(p for c, p in given if c == child)}
        ):
            row.append(given.get((child, parent), row[0]))
            windows = np.count_nonzero(parents[child] == parent)
            if row[-1].size != windows:
                raise InputError(
                    f"{labels[parent]!r} -> {label!r} needs {windows} weights, not {row[-1].size}"
                )
        rows.append(pad(xp.concatenate(row), parents.shape[1], 0))
    base, table = xp.asarray([bases[child] for child in range(len(labels))], float), xp.stack(rows)
    if xp is np and not ((base > 0).all() and np.isfinite(base).all() and np.isfinite(table).all()):
        raise InputError("rates must be positive and finite, and weights finite")
    return Model(structure, xp.log(base), table)
