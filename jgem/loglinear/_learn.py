"""Learn a log-linear model with nothing to tune."""

from collections.abc import Iterable
from datetime import timedelta

import numpy as np

from jgem._errors import InputError
from jgem._events.events import Events, Label, as_events, find_label, require_events
from jgem._host import full_precision, is_traced
from jgem._status import raise_unless_ok
from jgem.loglinear._assemble import Outcome, Results, assemble, for_each, summarise
from jgem.loglinear._fit import Fit
from jgem.loglinear._review import review
from jgem.loglinear._search import Search
from jgem.loglinear._survey import Survey, survey_log
from jgem.loglinear._workflow import Shrunk


def learn(
    events: Events,
    *,
    inputs: Iterable[Label] = (),
    horizon: float | timedelta | None = None,
    context: bool = True,
    progress: bool = True,
) -> Fit:
    """Learn which labels drive which, where a label may have dozens of parents.

    Each edge gets its own windows, with ends on the recording clock. What moves labels together
    without being an edge is learned by the same score, and reported apart: see
    `Model.context_terms`. docs/loglinear.md has the method.

    Args:
        events: The log.
        inputs: Labels that come from outside, such as a stimulus or a deployment. Only other
            inputs may drive them, and their effects count as context.
        horizon: The longest lag to look at. By default it follows from the length of the log.
        context: Whether to allow for the clock, the time since a sequence began, differences
            between sequences, overall activity, and the order of events.
        progress: Whether to show a progress bar if the work is long.

    Examples:
        >>> import jax, jgem
        >>> graph = jgem.loglinear.structure({"B": {"A": [2]}})
        >>> truth = jgem.loglinear.model(graph, {"A": 0.2, "B": 0.1}, {"B": {"A": [2.0]}})
        >>> fit = learn(jgem.simulate(jax.random.key(0), truth, 5000))
        >>> [(edge.parent, edge.child, round(edge.effect)) for edge in jgem.edges(fit)]
        [('A', 'B', 2)]
    """
    if is_traced(events):
        raise InputError("learn chooses its shapes from the data: under jit or vmap, use fit")
    require_events(events)
    is_input = np.zeros(len(events.labels), bool)
    named = [inputs] if isinstance(inputs, str | int) else inputs
    is_input[[find_label(events.labels, label) for label in named]] = True
    with full_precision():
        events = as_events(events)
        raise_unless_ok(events.status)
        if not len(events) or events.duration <= 0:
            raise InputError("there is nothing to learn from: no events, or no observed time")
        survey = survey_log(events, is_input, horizon, context)
        done = _search_all(survey, progress)
        done |= review(done, progress)
        timeline = survey.timeline
        if ordered := [search for search, _ in done.values() if search.order and search.events]:
            timeline = survey.finer_timeline()

            def shrink(search: Search) -> Outcome:
                return summarise(search, Shrunk(timeline, *done[search.child]))

            done |= for_each(ordered, shrink, "Fitting the order", progress)
    return assemble(survey, timeline.bins, [done[child][1] for child in sorted(done)])


def _search_all(survey: Survey, progress: bool) -> Results:
    """Search label by label."""

    def run(searches: list[Search]) -> Results:
        return for_each(searches, lambda one: summarise(one, one.run()), "Learning", progress)

    sizes = np.bincount(survey.timeline.events.codes, minlength=survey.is_input.size)
    # The busiest labels go first, so that no core is left with one of them at the end.
    done = run([Search(survey, child) for child in np.argsort(-sizes, kind="stable").tolist()])
    # Where most events follow an order the log is a workflow, and its other labels follow it too.
    if 2 * sum(search.events for search, _ in done.values() if search.order) > survey.scored.sum():
        rest = [one.child for one, _ in done.values() if one.may_follow_order and not one.order]
        done |= run([Search(survey, child, order=True) for child in rest])
    return done
