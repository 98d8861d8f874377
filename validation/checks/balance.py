"""Example 3: detailed balance blocks the first step, but not always the search.

B's rate depends on A in (0, 1] and (1, 2], yet averages 3 whether or not the first window holds an
event, so adding A → B gains nothing in the limit. With self-loops forbidden the search then stays
at the empty graph, as the paper says. With them allowed, as the paper defines its family, B's own
past reveals A's: the search adds B → B, which breaks the balance and lets A → B in, and then
removes it. The last claims are limits in t*, for which a chance of at least 95% stands in at t* =
12,000, and for tgem.learn at t* = 1,000. Those streams are searched one by one, as a user would.
"""

import numpy as np

import jgem
from jgem import tgem

from .. import batches
from ..check import Output, Trial
from ..evidence import at_least, claim, control, frequency, mean, near
from ..figures import Panel, line, points
from ..processes import example_3

TRUTH = {"B": {"A": [1, 2]}}
BALANCED, UNLINKED = example_3(), example_3(np.array([np.log(4), 3, 3, 3, 3]))
SEARCH_TIME, LEARN_TIME = 12_000, 1000
NEARLY_ALWAYS = 0.95


def run(trial: Trial) -> Output:
    yield from limits(trial)
    yield from searches(trial)


def limits(trial: Trial) -> Output:
    time = 1600
    events = batches.settled(trial, BALANCED, trial.pick(64, 1024), time)
    first, wider = (
        mean(batches.fit(batches.graph({"B": {"A": [end]}}), events).model.rates[:, 1, :2].T)
        for end in (1, 2)
    )
    three = near(3, 3 / time)  # a ratio of sums has a bias of order 1 / t*
    yield claim("With the one window (0, 1], both rates tend to 3", first, three)
    yield control("the one window (0, 2]", wider, three)
    states = ["no A", "an A"]
    series = [points("(0, 1]", states, first), line("(0, 1]", states, 3)]
    series.append(points("(0, 2]", states, wider, is_control=True))
    yield Panel("B's rate in a single window", "state", "fitted rate", series)


def searches(trial: Trial) -> Output:
    def streams(time: int, count: int, model: tgem.Model = BALANCED) -> list[jgem.Events]:
        return [jgem.simulate(key, model, time) for key in trial.keys(count)]

    long = streams(SEARCH_TIME, trial.pick(48, 128))
    free = [tgem.search(events) for events in long]
    barred = [tgem.search(events, self_loops=False) for events in long]
    stuck = frequency([not fit.model.structure.timescales for fit in barred])
    escaped, unaided = (frequency([is_true(fit) for fit in fits]) for fits in (free, barred))
    surely = at_least(NEARLY_ALWAYS)
    yield claim("Without self-loops the search stays at the empty graph", stuck, surely)
    yield claim("With them it ends at the true model", escaped, surely)
    yield claim("On the way it adds B → B first", frequency(list(map(via_loop, free))), surely)
    yield control("the true model, with self-loops forbidden", unaided, surely)

    short = streams(LEARN_TIME, trial.pick(48, 256))
    learned = [tgem.learn(events) for events in short]
    found = frequency([edges(fit) == {("A", "B")} for fit in learned])
    yield claim("tgem.learn finds A → B and nothing else", found, surely)
    fooled = [edges(tgem.search(events, self_loops=False)) == {("A", "B")} for events in short]
    yield control("the search without self-loops, on the same streams", frequency(fooled), surely)
    unlinked = streams(LEARN_TIME, trial.pick(48, 256), UNLINKED)
    silent = frequency([not edges(tgem.learn(events)) for events in unlinked])
    yield claim("If B's rate is 3 in every state, tgem.learn finds no edge", silent, surely)

    times = trial.pick([LEARN_TIME], [300, LEARN_TIME, 3000])
    earlier = [[is_true(tgem.search(events)) for events in streams(t, len(long))] for t in times]
    series = [
        points("search", [*times, SEARCH_TIME], frequency([*earlier, list(map(is_true, free))])),
        points("tgem.learn (edges only)", [LEARN_TIME * 1.1], found),
        points("search without self-loops", [SEARCH_TIME * 1.1], unaided, is_control=True),
    ]
    yield Panel("The escape through B → B", "t*", "share at the true model", series, "x")


def is_true(fit: tgem.Fit) -> bool:
    return fit.model.structure.timescales == TRUTH


def via_loop(fit: tgem.Fit) -> bool:
    steps = fit.trace.steps() if fit.trace else []
    return [(step.operation, step.parent) for step in steps if step.child == "B"][:1] == [
        ("add", "B")
    ]


def edges(fit: tgem.Fit) -> set[tuple[object, object]]:
    return {(edge.parent, edge.child) for edge in jgem.edges(fit.model)}
