"""The result of fitting a log-linear model, and the penalised fit of given windows."""

import functools
from typing import Any

import numpy as np
from jaxtyping import Float

from jgem import _model
from jgem._context.binning import label_sizes
from jgem._errors import InputError
from jgem._events.events import Events, as_events, require_events
from jgem._host import is_traced, namespace, traceable
from jgem._pytree import Array, pytree
from jgem._rates.layout import each_label
from jgem._rates.report import summarise_context
from jgem._status import Status
from jgem.loglinear._exact import fit_exactly
from jgem.loglinear._model import Model
from jgem.loglinear._scorer import RIDGE
from jgem.loglinear._structure import Graph, Structure, as_structure

_FAINT_RIDGE = 1e-9  # which only keeps the equations regular
_ENOUGH = 1e-9  # nats left to gain


@pytree
class Fit(_model.Fit[Model]):
    """A fitted log-linear model."""

    def remarks(self) -> list[str]:
        """The kinds of context that were found. `model.context_terms()` has the details."""
        return summarise_context(self.model.context_terms())


@traceable
def fit(
    structure: Structure | Graph | Model | Fit,
    events: Events,
    penalty: float = 0.0,
    *,
    group: bool = False,
) -> Fit:
    """Fit the weights of given windows. Works under `jit` and `vmap`.

    For each label it maximises the log-likelihood in nats less `penalty * sum(|w|)`, with a free
    bias. The penalty is thus free of the unit of time: a window stays out unless its events differ
    from those expected by more than `penalty`.

    Args:
        structure: The windows, from `loglinear.structure`, `tgem.structure` or a learned model.
            A learned model's context, links and edges stay what they are.
        events: The log.
        penalty: The strength of the penalty.
        group: Whether to charge each edge the Euclidean norm of its weights instead, which keeps
            or drops its windows together.

    Examples:
        >>> import jgem
        >>> events = jgem.from_lists({"A": [2, 6], "B": [2.5, 3, 6.5, 7, 9]}, start=0, end=10)
        >>> [edge] = fit(jgem.loglinear.structure({"B": {"A": [1]}}), events).model.edges()
        >>> round(edge.effect, 1)  # log(4 / 2) - log(1 / 8)
        2.8
    """
    given: Any = structure.model if isinstance(structure, _model.Fit) else structure
    structure = as_structure(getattr(given, "structure", given))
    require_events(events)
    if not is_traced(penalty) and not (np.ndim(penalty) == 0 and 0 <= penalty < np.inf):
        raise InputError(f"penalty must be one finite number, 0 or more, not {penalty!r}")
    events = as_events(events).relabelled(structure.labels)
    if not is_traced(events) and events.duration <= 0:
        raise InputError("there is nothing to fit: no time was observed")
    xp, shape = namespace(structure, events, penalty), structure.clips.shape
    learned = structure.roles is not None
    sparsity = ("group" if group else "lasso") if is_traced(penalty) or penalty else None
    start = Model(structure, mean_log_rates(events), np.zeros(shape))
    settings = _ENOUGH, events.tick, RIDGE if learned else _FAINT_RIDGE, penalty * 1.0
    work = functools.partial(fit_exactly, sparsity=sparsity)
    exact = each_label(work, *start.laid_out(events), *settings).first(shape[1])
    model = Model(
        structure,
        exact.bias,
        exact.weights,
        covariance=exact.robust_covariance if learned else exact.covariance,
        evidence=exact.evidence,
        overlaps=exact.overlaps,
        sizes=exact.size,
        extras=exact.extras,
        portions=exact.portions,
        inputs=getattr(given, "inputs", ()),
        dated=events.dated,
    )
    status = xp.where(exact.converged.all(), int(Status.OK), int(Status.MAX_ITERATIONS))
    status = xp.where(events.status != 0, events.status, status).astype(np.int32)[()]
    return Fit(model, (exact.log_likelihood - exact.penalty).sum(), status)


def mean_log_rates(events: Events) -> Float[Array, "label"]:
    """The log of each label's mean rate. Under a trace, history counts as observed."""
    if is_traced(events):
        counts, time = label_sizes(events), events.ends[-1] * events.tick
    else:
        counts = np.bincount(events.codes[events.scored], minlength=len(events.labels))
        time = events.duration
    return namespace(events).log(namespace(events).maximum(counts, 0.5) / time)
