"""Learn a network with nothing to tune."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from jgem._errors import InputError
from jgem._events.events import Events
from jgem._host import is_traced, pad, traceable
from jgem._search.options import Options, Request, check_options
from jgem._search.run import checked
from jgem._status import Status, raise_unless_ok
from jgem.par._binning import bin_events, for_bins
from jgem.par._counts import Counts, as_counts
from jgem.par._fit import Fit
from jgem.par._inputs import as_memory, as_whole
from jgem.par._model import Model, weight_shape
from jgem.par._on_counts import log_likelihood
from jgem.par._onsets import counts_as_events, judge_pairs
from jgem.par._problem import prepare
from jgem.par._stabilise import stabilise
from jgem.par._validate import choose_settings, standard_path

_LEAST_BINS = 4  # three to fit and one to validate
_SCREENING = 3.0  # the most standard errors of penalty under which candidates are chosen
_UNSEEN = 0.5  # the events that a silent node is expected to have had


@traceable
def learn(
    data: Any,
    *,
    width: Any = None,
    decay: float | None = None,
    clip: float | None = None,
    lags: int = 1,
    covariates: Any = None,
    stable: bool = True,
    **options: Unpack[Options],
) -> Fit:
    """Learn which nodes drive which, with unshrunk weights and their standard errors.

    Lasso paths on the first three quarters of the bins are scored on the last quarter, to choose
    the penalty, the decay and the clip. The weights that the lasso then keeps on all bins are refit
    without it, and dropped until likelihood-ratio tests expect 1% of the rest to be false.
    Any feedback that takes simulations far above the recorded rates is weakened. Lastly, a pair
    with a weight is an edge if it passes `jgem.learn`'s test for an onset, and otherwise a link.

    Args:
        data: Events, or counts in any form that `as_counts` takes.
        width: The length of a bin. For events it is chosen from the data unless given.
        decay: Fixes the decay.
        clip: Fixes the clip; `math.inf` for none.
        lags: How many past bins have weights of their own.
        covariates: [time, covariate] inputs to the log rates, which are always kept.
        stable: If False, keep the maximum-likelihood weights even if simulations run away.
        **options: Those of `jgem.learn`. `context`, `max_windows` and `settings` apply to the test
            for edges, and `horizon` also limits the width.

    Example:
        >>> from jgem import par
        >>> counts = par.simulate(0, par.model([[0, 0], [0.4, 0]], -0.5, labels=["A", "B"]), 2000)
        >>> [(edge.parent, edge.child) for edge in learn(counts).model.edges()]
        [('A', 'B')]
    """
    if is_traced(data, width, decay, clip, covariates):
        raise InputError("learn makes choices from the values: under jit or vmap use fit or path")
    events = None
    if isinstance(data, Events):
        from jgem.par._width import choose_width

        events, request = checked(for_bins(data), options)
        if width is None:
            width = min(choose_width(events), request.horizon or np.inf)
        data, width = bin_events(events, width), None
    counts = as_counts(data, width=1 if width is None else width, covariates=covariates)
    raise_unless_ok(counts.status)
    if np.count_nonzero(counts.scored) < _LEAST_BINS:
        raise InputError(
            f"learning needs at least {_LEAST_BINS} bins besides the first of each trial, "
            f"and there are {np.count_nonzero(counts.scored)}"
        )
    as_memory(decay or 0, clip)
    decay, clip = (None if value is None else float(value) for value in (decay, clip))
    lags = as_whole(lags, "lags")
    if events is None:
        events = counts_as_events(counts)
        request = check_options(events, options)
    fit = _learn(counts, decay, clip, lags, stable, request)
    roles, p_values = judge_pairs(events, request, options)
    return replace(fit, model=replace(fit.model, roles=roles, p_values=p_values))


def _learn(
    counts: Counts,
    decay: float | None,
    clip: float | None,
    lags: int,
    stable: bool,
    request: Request,
) -> Fit:
    from jgem.par._prune import FALSE_DISCOVERIES, prune  # which imports optax and SciPy

    progress = request.progress
    choice, padded = choose_settings(counts, decay, clip, lags, progress), counts.for_kernel()
    settings = np.float64(choice.decay), np.float64(choice.clip)
    _, path = standard_path(padded, *settings, lags, min(choice.penalty, _SCREENING))
    design, responses = prepare(padded, *settings, lags, np.dtype(np.float64))
    allowed, required = (
        pad(mask.repeat(lags, axis=1), path.weights.shape[-1], True)
        for mask in (request.allowed, request.required)
    )
    pruned = prune(design, padded, path.weights[-1] * allowed, required, progress)
    status = np.int32(Status.OK if pruned.converged else Status.MAX_ITERATIONS)
    raise_unless_ok(status)
    nodes = counts.shape[1]

    def of_parents(matrix: np.ndarray) -> np.ndarray:
        return matrix[:, : nodes * lags].reshape(weight_shape(nodes, lags))

    fitted = Model(
        of_parents(pruned.weights),
        np.where(counts.active, pruned.bias, np.log(_UNSEEN / counts.scored.sum(dtype=float))),
        pruned.weights[:, nodes * lags :],
        *settings,
        np.float64(counts.width),
        errors=of_parents(pruned.errors),
        evidence=of_parents(pruned.evidence),
        labels=counts.labels,
        lags=lags,
        dated=counts.dated,
        means=np.einsum("t,tn->n", counts.scored, counts.values, dtype=float) / counts.scored.sum(),
    )
    model = stabilise(fitted, padded, design, responses, progress) if stable else fitted
    kept, candidates = map(np.count_nonzero, (model.weights, of_parents(path.weights[-1])))
    notes = [
        f"{kept:,} of {candidates:,} candidate weights predict, "
        f"at a false discovery rate of {FALSE_DISCOVERIES:.0%}"
    ]
    if weakened := np.count_nonzero(model.weights != fitted.weights):
        notes.append(
            f"{weakened:,} weights were weakened to keep simulations near the recorded rates; "
            "stable=False keeps them as fitted"
        )
    score, penalty = log_likelihood(model, counts), np.float64(choice.penalty)
    return Fit(model, score, status, penalty, pruned.violation, pruned.iterations, tuple(notes))
