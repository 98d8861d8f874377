"""A shared drive makes no edge, and a true edge's effect is measured given that drive.

Each log has 16 sequences, such as devices, and 11 independent pairs of labels. In half of the
sequences both labels of a pair are six times as frequent as in the others. In six pairs the parent
also halves its child's rate on (0, 1]. Since the two are frequent together, their crude rate ratio
is above 1 all the same, and has the wrong sign. The other five pairs are siblings, which a hidden
cause sets off as well. Both `jgem.learn` and `tgem.learn` run with their defaults. The mean effect
is allowed a tenth of its size, for error in the window's end and in the levels.
"""

import numpy as np

import jgem
from jgem import tgem

from .. import logs
from ..check import Output, Trial
from ..evidence import at_least, at_most, claim, control, frequency, mean, near
from ..figures import Panel, line, points

SEQUENCES, DURATION = 16, 500
LEVELS, RATE, EFFECT = (1, 6), 0.06, -np.log(2)
PAIRS = [(parent, parent + 1) for parent in range(0, logs.LABELS, 2)]
TRUE, SIBLINGS = PAIRS[:6], PAIRS[6:]


def run(trial: Trial) -> Output:
    drawn = [draw(trial.rng) for _ in range(trial.pick(10, 100))]
    right, rarely, series = near(EFFECT, abs(EFFECT) / 10), at_most(0.05), []
    for name, learn in (("jgem.learn", jgem.learn), ("tgem.learn", tgem.learn)):
        fits = [learn(logs.as_events(trains, DURATION), progress=False) for trains in drawn]
        graphs = [logs.edges(fit) for fit in fits]
        false = [pair in edges or pair[::-1] in edges for edges in graphs for pair in SIBLINGS]
        yield claim(f"{name}: the chance of an edge between siblings", frequency(false), rarely)
        found = frequency([pair in edges for edges in graphs for pair in TRUE])
        yield claim(f"{name}: the chance of finding a true edge", found, at_least(0.9))
        effects = mean([[edges[pair].effect for edges in graphs for pair in TRUE if pair in edges]])
        yield claim(f"{name}: its effect is the one given the drive", effects, right)
        series.append(points(name, [name], effects))

        linked = [{link.labels for link in jgem.links(fit)} for fit in fits]
        together = frequency([pair in links for links in linked for pair in SIBLINGS])
        yield control(f"{name}'s links between siblings, taken for edges", together, rarely)

    crude = mean([[crude_effect(trains, *pair) for trains in drawn for pair in TRUE]])
    yield control("effects measured without the drive", crude, right)
    series.append(points("without the drive", ["crude"], crude, is_control=True))
    series.append(line("truth", ["jgem.learn", "tgem.learn", "crude"], EFFECT))
    yield Panel("An inhibition under a shared drive", "estimate", "log rate ratio", series)


def draw(rng: np.random.Generator) -> list[list[np.ndarray]]:
    """The times of each sequence's labels."""
    trains: list[list[np.ndarray]] = [[] for _ in range(SEQUENCES)]
    for pair in PAIRS:
        rates = RATE * rng.permutation(np.resize(LEVELS, SEQUENCES))
        for own, rate in zip(trains, rates, strict=True):
            if pair in TRUE:
                parent = logs.poisson(rng, rate, DURATION)
                own += [parent, logs.modulated(rng, rate, DURATION, [parent], [EFFECT])]
            else:
                own += logs.siblings(rng, rate / 8, DURATION)
    return trains


def crude_effect(trains: list[list[np.ndarray]], parent: int, child: int) -> float:
    """The log of the child's rate in the true window over its rate outside, over all sequences."""
    inside = np.concatenate([logs.follows(own[child], own[parent]) for own in trains]).mean()
    share = np.mean([logs.time_after(own[parent], DURATION) for own in trains]) / DURATION
    return np.log(inside / (1 - inside) * (1 - share) / share)
