"""False edges among labels that only look related, and a planted edge among the same labels."""

import re
from collections.abc import Iterator

from scipy.stats import binomtest

import jgem
from benchmarks.confounded import KINDS
from benchmarks.scoreboard.learners import Settings, directed_edges, leading_window, timed_fit
from benchmarks.scoreboard.wording import median_ratio, share
from benchmarks.thinning import CHILD, PARENT, Case, Pair

NAMES = tuple(KINDS)
FALSE_RUN_RATE = 0.05
Run = tuple[Case, dict[Pair, jgem.Edge], float]


def measure(name: str, learner: str, settings: Settings) -> Iterator[str]:
    """One line for the logs without an edge, and one for those with the planted edge."""
    for planted, summarise in ((False, _false_edges), (True, _planted_edge)):
        runs = [run for seed in settings.seeds if (run := _run(name, learner, seed, planted))]
        parts = ["planted" if planted else "no edge"]
        if runs:
            mean_seconds = sum(seconds for *_, seconds in runs) / len(runs)
            parts += [summarise(runs), f"{mean_seconds:.1f} s a fit"]
        if refused := len(settings.seeds) - len(runs):
            parts.append(f"{refused} refused, naming the row")
        yield "  ".join(parts)


def _run(name: str, learner: str, seed: int, planted: bool) -> Run | None:
    """Learn one log. A stray date may rightly be refused by its row, which gives None."""
    try:
        case = KINDS[name](seed, planted)
        fit, seconds = timed_fit(learner, case.events)
    except jgem.InputError as refusal:
        if name.startswith("stray") and re.search(r"\brow \d", str(refusal)):
            return None
        raise
    return case, directed_edges(fit), seconds


def _false_edges(runs: list[Run]) -> str:
    """The runs with a false edge, and a one-sided binomial test of their share against 5%."""
    wrong = [bool(edges.keys() - case.truth) for case, edges, _ in runs]
    test = binomtest(sum(wrong), len(wrong), FALSE_RUN_RATE, alternative="greater")
    return f"runs with a false edge {share(wrong)}, p {test.pvalue:.2g}"


def _planted_edge(runs: list[Run]) -> str:
    """The runs that find the edge with the right sign, and how far its effect is from the truth."""
    found, errors = [], []
    for case, edges, _ in runs:
        edge = edges.get((PARENT, CHILD))
        found.append(edge is not None and edge.effect * case.log_ratio > 0)
        if found[-1]:
            errors.append(edge.effect - case.effect.mean_over(*leading_window(edge)))
    return f"found {share(found)}  effect over truth {median_ratio(errors)}  {_false_edges(runs)}"
