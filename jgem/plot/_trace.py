"""The steps of a structure search."""

from collections import Counter, defaultdict

from matplotlib.axes import Axes

from jgem._display import counted, number, window
from jgem._errors import InputError
from jgem._model import Edge, Role
from jgem._verbs.inputs import as_count
from jgem.plot._style import FAINT, GREEN, INK, Names, axes_or_new
from jgem.tgem import Fit

_GROWING = ("add", "split", "extend")
_ROLES = {Role.EDGE: "", Role.LINK: "link", Role.CONTEXT: "context", Role.INPUT: "input"}


def trace(fit: Fit, ax: Axes | None = None, *, top: int = 30) -> Axes:
    """Draw what each step of a timescale search gained, label by label, in the order taken.

    Steps that grow the model are green, and the others grey. The labels that gained most come
    first, and only the first `top` steps are drawn. A step says so if its parent ended as a link,
    as context or as an input, and not as an edge, and names any source.
    """
    if not isinstance(fit, Fit) or fit.trace is None:
        raise InputError("a trace needs the result of tgem.learn or of a tgem search")
    steps = fit.trace.steps()
    gained: Counter = Counter()
    for step in steps:
        gained.update({step.child: step.gain})
    shown = sorted(steps, key=lambda step: (-gained[step.child], str(step.child)))
    shown = shown[: as_count(top, "top", 10**9)]

    names = Names(fit.model.labels, width=20)
    outcomes = defaultdict(list)
    for role in Role:
        for influence in fit.model.influences(role):
            outcomes[influence.parent, influence.child].append((influence, role))
    texts = [
        f"{step.operation} {names.pair(step.parent, step.child)} "
        + window(*step.window, fit.model.dated)
        + _remark(step.window, outcomes[step.parent, step.child])
        for step in shown
    ]
    ax = axes_or_new(ax, 4.5 + 0.06 * max(map(len, texts), default=0), 1.2 + 0.22 * len(shown))
    colours = [GREEN if step.operation in _GROWING else FAINT for step in shown]
    bars = ax.barh(range(len(shown)), [step.gain for step in shown], color=colours or None)
    ax.bar_label(bars, [number(step.gain) for step in shown], padding=2, fontsize=7, color=INK)
    ax.set_yticks(range(len(shown)), texts, fontsize=8, **names.style)
    for row in range(1, len(shown)):
        if shown[row].child != shown[row - 1].child:
            ax.axhline(row - 0.5, color=FAINT, linewidth=0.4)
    ax.set_xscale("symlog", linthresh=10)
    ax.margins(x=0.1)
    ax.set(xlabel="gain in score (nats)", ylim=(max(len(shown), 1) - 0.5, -0.5))
    if len(shown) < len(steps) or not steps:
        note = f"Not drawn: {counted(len(steps) - len(shown), 'step')}" if steps else "No steps"
        ax.set_title(note, loc="left", fontsize="small")
    return ax


def _remark(lags: tuple[float, float], outcomes: list[tuple[Edge, Role]]) -> str:
    """A step's source, and its role unless that is an edge. Its window tells the sources apart."""
    own = [(edge, role) for edge, role in outcomes if lags in edge.windows] or outcomes
    remarks = [", ".join(filter(None, (edge.source, _ROLES[role]))) for edge, role in own]
    return f" ({' or '.join(remark or 'edge' for remark in remarks)})" if any(remarks) else ""
