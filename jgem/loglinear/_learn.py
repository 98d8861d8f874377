"""Learn a log-linear model with nothing to tune."""

import dataclasses
import math
from typing import Unpack

import numpy as np

from jgem._events.events import Events
from jgem._host import is_traced, namespace, traceable
from jgem._rates.layout import each_label
from jgem._search.options import Options
from jgem._search.run import checked, search
from jgem.loglinear._exact import fit_exactly
from jgem.loglinear._fit import Fit, mean_log_rates
from jgem.loglinear._model import Model
from jgem.loglinear._scorer import RIDGE, Weights
from jgem.loglinear._structure import NO_CLIP, Structure

_SLOTS = (63, 255)  # for a label's windows; the second only if the first runs out
_ENOUGH = 0.01  # nats left to gain for each weight, which is a seventh of a standard error


@traceable
def learn(events: Events, **options: Unpack[Options]) -> Fit:
    """Learn which labels drive which, and over what time scale. Nothing needs tuning.

    For each label, a greedy search over windows and context tables maximises

        log-likelihood - price * windows - log(labels) * parents - ridge * sum(weights ** 2) / 2
                       - the context's penalty,

    whose sum over the labels is `fit.score`. A parent that predicts is an edge only if it also
    shows an onset that a shared cause would not give; the others are `jgem.links`, or context.
    docs/method.md has the method. Given `max_windows`, it works under `jit` and `vmap`.

    Args:
        events: The log. Any topology, covariates, marks, durations and gaps in it are used.
        **options: Every learner takes these.

            - `fdr` (0.05): The false discovery rate among the edges.
            - `horizon`: The longest lag to look at. By default it follows from the log.
            - `forbidden`, `required`: Pairs `(parent, child)` that may not be, or must be, edges.
            - `self_loops` (True): Whether a label may be its own parent.
            - `acyclic` (False): Whether to report no edge that would close a cycle of surer ones.
            - `inputs`: Labels that come from outside, such as a stimulus or a deployment. Only
              other inputs may drive them, and their effects count as context.
            - `context` (True): Whether to allow for the clock, the time since a sequence began,
              differences between sequences, overall activity, and the order of events.
            - `max_windows`: The most windows for one label. One that needs more sets `fit.status`.
            - `settings`: The search's own knobs, as a `jgem.Settings`.
            - `mesh`: A `jax.sharding.Mesh`, among whose devices the labels are dealt out.
            - `progress` (True): Whether to show a progress bar if the work is long.

    Examples:
        >>> import jax, jgem
        >>> graph = jgem.loglinear.structure({"B": {"A": [2]}})
        >>> truth = jgem.loglinear.model(graph, {"A": 0.2, "B": 0.1}, {"B": {"A": [2.0]}})
        >>> fit = learn(jgem.simulate(jax.random.key(0), truth, 5000))
        >>> [(edge.parent, edge.child, round(edge.effect)) for edge in jgem.edges(fit)]
        [('A', 'B', 2)]
    """
    events, request = checked(events, options)
    xp, most = namespace(events, request), request.max_windows
    sizes = (most,) if most and (is_traced(events) or most > _SLOTS[-1]) else _SLOTS
    found = search(Weights(), events, request, sizes, options.get("mesh"))
    cuts, (bias, additive) = found.outcomes.fitted[:2]
    clips = xp.where(cuts.counting, NO_CLIP, 1).astype(np.int32)
    damped = cuts.counting & ~additive[:, None]
    structure = Structure(
        found.windows, clips, damped, events.labels, additive, None, found.context, found.sources
    )

    # The search's sample gives the weights a close start, and the exact likelihood settles them.
    # A label that follows the order of events has had a larger sample, and each pass is dear.
    biases = mean_log_rates(events) + bias + found.outcomes.tables.level
    rough = Model(structure, biases, cuts.weights.astype(float))
    enough = xp.where(found.outcomes.follows_order, 1.0, _ENOUGH)
    laid_out = rough.laid_out(events, found.survey.timeline)
    exact = each_label(fit_exactly, *laid_out, events.tick, RIDGE, own=(enough,))
    exact = exact.first(clips.shape[1])

    roles, p_values = found.judge(exact.evidence)
    model = Model(
        dataclasses.replace(structure, roles=roles),
        biases=exact.bias,
        weights=exact.weights,
        ceilings=exact.highest + math.log(2),
        covariance=exact.robust_covariance,
        evidence=exact.evidence,
        p_values=p_values,
        hurdles=found.hurdles,
        overlaps=exact.overlaps,
        sizes=exact.size,
        extras=exact.extras,
        portions=exact.portions,
        inputs=tuple(np.array(events.labels, object)[request.is_input]),
        dated=events.dated,
    )
    return Fit(model, (exact.log_likelihood - exact.penalty - found.penalty).sum(), found.status)
