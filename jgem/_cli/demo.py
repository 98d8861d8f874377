"""`jgem demo`: Example 1 of Gunawardana and Meek (2016), with rates and windows of our choosing."""

import dataclasses
import sys
from argparse import Namespace

import numpy as np
from jax.typing import ArrayLike

import jgem
from jgem import tgem
from jgem._cli.report import check_report, report
from jgem._display import Table, counted, ratio, window
from jgem._events.events import Label
from jgem._model import Edge

MINUTE, HOUR, DAY = 60, 3_600, 86_400
YEARS = 20

_STORY = """\
A house alarm goes off after a break-in, or when the cat jumps onto the window sill. The cat hides
after an alarm and after a visit to the vet. A visit rules out another for some days, and then calls
for a follow-up. The learner sees only a list of times and labels.
"""


def household() -> tgem.Model:
    """The true model. Each window multiplies its child's rate by a factor of its own."""
    graph = tgem.structure(
        {
            "alarm": {"break-in": [30 * MINUTE], "cat": [15 * MINUTE]},
            "cat": {"alarm": [4 * HOUR], "vet": [3 * DAY]},
            "vet": {"vet": [5 * DAY, 10 * DAY]},
        }
    )
    rates: dict[Label, ArrayLike] = {
        "alarm": np.outer([1, 100], [1, 20]) / (2 * DAY),
        "break-in": 1 / (20 * DAY),
        "cat": np.outer([1, 0.2], [1, 0.25]) / (12 * HOUR),
        "vet": np.outer([1, 0.1], [1, 5]) / (20 * DAY),
    }
    return dataclasses.replace(tgem.model(graph, rates), dated=True)


def run(options: Namespace) -> None:
    """Simulate, learn, and show the truth beside the result."""
    check_report(options, "tgem")
    stream = sys.stderr if options.json else sys.stdout
    print(_STORY, file=stream, flush=True)
    truth = household()
    events = jgem.simulate(options.seed, truth, YEARS * 365 * DAY)
    print(f"Simulated {counted(len(events), 'event')} in {YEARS} years.\n", file=stream, flush=True)
    fit = tgem.learn(events)
    true_edges = jgem.edges(truth)
    report(fit, options, "tgem", events, truth=[dataclasses.asdict(edge) for edge in true_edges])
    print("", comparison(true_edges, fit), sep="\n", file=stream)


def comparison(truth: list[Edge], fit: tgem.Fit) -> Table:
    """Each edge's true windows and effects beside the learned ones."""
    learned = jgem.edges(fit)
    sides = [{(edge.parent, edge.child): edge for edge in edges} for edges in (truth, learned)]
    pairs = sorted(sides[0].keys() | sides[1].keys())
    rows = [(*pair, *(_summary(side.get(pair)) for side in sides)) for pair in pairs]
    found = len(sides[0].keys() & sides[1].keys())
    verdict = (
        f"Found {found} of the {len(truth)} true edges, "
        f"and {counted(len(learned) - found, 'false edge')}."
    )
    has_more = jgem.links(fit) or fit.model.context_terms()
    notes = (
        ["The truth has no links and no context: any shown above are false."] if has_more else []
    )
    return Table(
        ("parent", "child", "truth", "learned"), rows, "Against the truth", [*notes, verdict]
    )


def _summary(edge: Edge | None) -> str:
    if edge is None:
        return "no edge"
    pieces = zip(edge.windows, edge.effects, strict=True)
    return ", ".join(f"x{ratio(effect)} on {window(*lags, True)}" for lags, effect in pieces)
