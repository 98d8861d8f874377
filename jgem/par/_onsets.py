"""Put an autoregression's weights to the test for edges that all learners share."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from jgem import loglinear
from jgem._events.build import from_arrays
from jgem._events.events import Events
from jgem._search.options import Options, Request
from jgem._search.verdicts import pair_roles
from jgem.par._counts import Counts


def counts_as_events(counts: Counts) -> Events:
    """An event for each count, on a clock of one bin. Each run of observed bins is a sequence."""
    observed = np.flatnonzero(counts.exposure > 0)
    runs = np.cumsum(counts.fresh[observed]) - 1
    rows, nodes = np.nonzero(counts.values[observed])
    sizes = counts.values[observed[rows], nodes].astype(int)
    rows, nodes, width = rows.repeat(sizes), nodes.repeat(sizes), float(counts.width)
    firsts = np.flatnonzero(np.diff(runs, prepend=-1))
    lasts = np.append(firsts[1:], runs.size) - 1
    return from_arrays(
        rows * width,
        np.array(counts.labels)[nodes],
        runs[rows],
        start=dict(enumerate((firsts * width).tolist())),
        end=dict(enumerate((lasts * width).tolist())),
        resolution=width,
        vocabulary=counts.labels,
    )


def judge_pairs(
    events: Events, request: Request, options: Options
) -> tuple[Int[np.ndarray, "child parent"], Float[np.ndarray, "child parent"]]:
    """Each pair's role and p-value.

    The test needs lags finer than a bin, and a context, so it runs on the events themselves.
    """
    labels = len(events.labels)
    p_values = np.ones((labels, labels + 1))
    if events.scored.any():
        # Tables on the order of events serve only prediction, and change no p-value.
        settings = dataclasses.replace(request.settings, order=np.inf)
        model = loglinear.learn(events, **(options | {"settings": settings})).model
        p_values[np.arange(labels)[:, None], model.structure.windows.parents] = model.p_values
    masks = request.allowed, request.required, request.is_input
    roles = pair_roles(p_values[:, :-1], *masks, request.fdr, request.acyclic)
    return roles.astype(np.int8), p_values[:, :-1]
