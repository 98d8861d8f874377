"""The result of fitting a log-linear model, and the penalised fit of given windows."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jgem import _model
from jgem._errors import InputError
from jgem._events.events import Events, require_events
from jgem._host import bucket, is_traced, kernel, namespace, on_all_cores, pad, traceable
from jgem._poisson import Penalty, Solution, information, solve
from jgem._pytree import Array, pytree
from jgem._windows.index import index_events
from jgem._windows.rows import Ends, make_rows
from jgem._windows.stretches import whole_sequences
from jgem._windows.windows import UNUSED
from jgem.loglinear._likelihood import Shape
from jgem.loglinear._model import Model
from jgem.loglinear._report import summarise_context
from jgem.loglinear._states import States
from jgem.loglinear._structure import Graph, Structure, as_structure, with_any_label
from jgem.loglinear._timeline import Timeline

_SLIVER = 1e-6
_TOLERANCE = 1e-3  # of the gradient, in standard errors of a count


@pytree
class Fit(_model.Fit[Model]):
    """A fitted log-linear model."""

    def remarks(self) -> list[str]:
        """The kinds of context that were found. `model.context_terms()` has the details."""
        return summarise_context(self.model.context_terms())


@traceable
def fit(
    structure: Structure | Graph, events: Events, penalty: float = 0.0, *, group: bool = False
) -> Fit:
    """Fit the weights of given windows. Works under `jit` and `vmap`.

    For each label it maximises the log-likelihood in nats less `penalty * sum(|w|)`, with a free
    bias. The penalty is thus free of the unit of time: a window stays out unless its events differ
    from those expected by more than `penalty`.

    Args:
        structure: The windows, from `loglinear.structure`, `tgem.structure` or a learned model.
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
    structure = as_structure(structure)
    require_events(events)
    if not is_traced(penalty) and not (np.ndim(penalty) == 0 and 0 <= penalty < np.inf):
        raise InputError(f"penalty must be one finite number, 0 or more, not {penalty!r}")
    events = events.checked().relabelled(structure.labels)
    run = _fit_rows if is_traced(structure, events, penalty) else _fit_states
    solution, matrix = run(structure, events, penalty, group)

    xp, slots = namespace(solution), structure.clips.shape[-1]
    weights, matrix = solution.weights[:, :slots], matrix[:, :slots, :slots]
    free = (weights != 0)[:, :, None] & (weights != 0)[:, None, :]
    identity = xp.eye(slots, dtype=weights.dtype)[None]
    # Two windows that always agree, or one that never holds an event, get a wide interval.
    jitter = 1e-6 + 16 * xp.finfo(weights.dtype).eps * matrix
    covariance = xp.linalg.inv(xp.where(free, matrix + identity * jitter, identity)) * free
    model = Model(structure, solution.bias, weights, covariance=covariance, dated=events.dated)
    status = xp.where(events.status != 0, events.status, solution.status.max())
    return Fit(model, -(solution.loss + solution.penalty).sum(), status)


def _solve(
    design: Float[Array, "state term"], counts: Array, exposure: Array, penalty: Penalty
) -> tuple[Solution, Float[Array, "term term"]]:
    """The shared solver's solution, and the information about the weights there."""
    tolerance = _TOLERANCE * (1 + counts.sum()) ** 0.5
    solution = solve(design, counts, exposure, penalty, tolerance=tolerance)
    return solution, information(design, exposure, solution.weights, solution.bias)


_solve_on_host = kernel()(_solve)


def _penalty(parents: Int[Array, "window"], strength: Float[Array, ""], group: bool) -> Penalty:
    if not group:
        return Penalty(l1=strength)
    first_of_edge = namespace(parents).argmax(parents[:, None] == parents[None], axis=1)
    return Penalty(group=strength, groups=first_of_edge.astype(np.int32))


def _fit_states(
    structure: Structure, events: Events, strength: float, group: bool
) -> tuple[Solution, np.ndarray]:
    """On the host, each label's rows are first reduced to its distinct states."""
    events = events.trimmed()
    if events.duration <= 0:
        raise InputError("there is nothing to fit: no time was observed")
    timeline, shapes = Timeline(events, None, structure.may_count_any), Shape.of(structure, events)
    slots = bucket(shapes.parents.shape[-1], least=16)

    def fit_label(child: int) -> tuple[Solution, np.ndarray]:
        shape = jax.tree.map(lambda field: np.asarray(field)[child], shapes)
        states = States.of(timeline, child, shape.terms()[0])
        rows = bucket(states.counts.size, least=1024, base=4)
        design = pad(pad(states.design, rows, 0).T, slots, 0)
        penalty = _penalty(pad(shape.parents, slots, UNUSED), float(strength), group)
        counts, exposure = states.counts.astype(float), states.exposure() * events.tick
        return _solve_on_host(design, pad(counts, rows, 0), pad(exposure, rows, 0), penalty)

    results = on_all_cores(fit_label, range(len(structure.labels)))
    return jax.tree.map(lambda *leaves: np.stack(leaves), *results)


def _fit_rows(
    structure: Structure, events: Events, strength: Array, group: bool
) -> tuple[Solution, Array]:
    """In a trace the number of states is unknown, so the solver is given room for every row."""
    index = index_events(with_any_label(events) if structure.may_count_any else events)
    sequences = whole_sequences(events)
    size = (1 + _most_ends(structure)) * len(events) + events.ends.size

    def fit_label(shape: Shape) -> tuple[Solution, Array]:
        ends, slots = shape.ends(), shape.parents.size + 1
        rows = make_rows(index, sequences, shape.child, ends, jnp.int32(0), size)
        counts = jnp.where(rows.is_event, rows.lengths, 0).astype(float)
        exposure = jnp.where(rows.is_event, 0, rows.lengths).astype(float)
        # The solver ignores rows without time, so each event is lent a sliver of a tick.
        exposure = (exposure + counts * _SLIVER) * events.tick
        penalty = _penalty(pad(shape.parents, slots, UNUSED), strength, group)
        design = pad(shape.values(rows, ends), slots, 0)
        return _solve(design, counts, exposure, penalty)

    return jax.lax.map(fit_label, Shape.of(structure, events))


def _most_ends(structure: Structure) -> int:
    """The most window ends that one event can pass, for any one label."""
    windows = structure.windows
    if is_traced(windows):
        return 2 * windows.parents.shape[-1]
    most, any_label = 0, len(structure.labels)
    for own in zip(*map(np.asarray, (windows.parents, windows.lo, windows.hi)), strict=True):
        parents = Ends.of(*own).parents
        ends = np.bincount(parents[parents != UNUSED], minlength=any_label + 1)
        most = max(most, ends[:any_label].max() + ends[any_label])
    return int(most)
