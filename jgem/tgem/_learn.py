"""Learn a timescale model with nothing to tune."""

import dataclasses
from typing import Unpack

import numpy as np

from jgem._events.events import Events
from jgem._host import is_traced, namespace, traceable
from jgem._search.options import Options
from jgem._search.run import Found, checked, search
from jgem.tgem._fit import Fit, Operation, Trace, fit_in_context
from jgem.tgem._scorer import Table
from jgem.tgem._structure import Structure, check_states

_WINDOWS = 12  # for one label, unless max_windows says otherwise


@traceable
def learn(events: Events, **options: Unpack[Options]) -> Fit:
    """Learn which labels drive which, with a table of rates that can hold any interaction.

    It is `jgem.learn`'s search and test for edges, and takes the same options. For each label it
    maximises

        log-likelihood - price * windows - log(labels) * parents - sum(log(1 + n)) / 2
                       - the context's penalty,

    where `n` is each state's events, and the sum over the labels is `fit.score`. A label has at
    most 12 windows by default. Given `max_windows`, it works under `jit` and `vmap`.

    Examples:
        >>> import jax, jgem
        >>> graph = jgem.tgem.structure({"B": {"A": [2]}})
        >>> truth = jgem.tgem.model(graph, {"A": 0.2, "B": [0.1, 1]})
        >>> fit = learn(jgem.simulate(jax.random.key(0), truth, 5000))
        >>> [(edge.parent, edge.child, round(edge.windows[0][1])) for edge in jgem.edges(fit)]
        [('A', 'B', 2)]
    """
    events, request = checked(events, options)
    xp, most = namespace(events, request), request.max_windows or _WINDOWS
    check_states(most, threshold=1)
    slots = most if is_traced(events) else max(most, _WINDOWS)
    found = search(Table(), events, request, (slots,), options.get("mesh"), activity=False)
    structure = Structure(
        found.windows, events.labels, context=found.context, sources=found.sources
    )
    model, exposure, log_likelihoods = fit_in_context(structure, events, found.survey.timeline)
    used = structure.used.shape[1]
    roles, p_values = found.judge(exposure.evidence[:, :used])
    model = dataclasses.replace(
        model,
        structure=dataclasses.replace(structure, roles=roles),
        dispersions=exposure.dispersions[:, :used],
        p_values=p_values,
        hurdles=found.hurdles,
    )
    penalty = found.penalty + xp.log1p(exposure.counts).sum(axis=1) / 2
    return Fit(model, (log_likelihoods - penalty).sum(), found.status, _trace(found, events))


def _trace(found: Found, events: Events) -> Trace:
    """The steps that made the windows which were kept, in the order in which they were taken."""
    xp, windows, cuts = namespace(found.windows), found.windows, found.outcomes.fitted.cuts
    slots = np.arange(cuts.born.shape[1])
    when = xp.where(cuts.used, cuts.born * slots.size + slots[None], np.iinfo(np.int32).max)
    older = (windows.parents[..., None] == windows.parents[:, None]) & (
        when[:, None] < when[..., None]
    )
    inside = (older & (windows.hi[:, None] > windows.hi[..., None])).any(axis=-1)
    operations = xp.where(inside, int(Operation.SPLIT), int(Operation.EXTEND))
    operations = xp.where(older.any(axis=-1), operations, int(Operation.ADD)) * cuts.used
    labels = len(events.labels)
    origins = xp.where(windows.parents > labels, (windows.parents - 1) % labels, windows.parents)
    fields = operations.astype(np.int32), origins, windows.lo, windows.hi, cuts.gains
    order = xp.argsort(when, axis=1)
    operations, parents, lo, hi, gains = (xp.take_along_axis(one, order, axis=1) for one in fields)
    return Trace(operations, parents, lo, hi, gains, events.labels)
