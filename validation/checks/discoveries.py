"""At most 5% of the edges are false, and the true ones are found.

Each log holds a random Hawkes network of 14 labels and 28 edges, with cycles, and four pairs of
siblings, which a hidden cause sets off and which have no edge. The learner runs with its defaults.
A reversed edge, a shortcut past a label and an edge between siblings are all false. Every log gives
about as many edges, so the false share of all of them stands for the false discovery rate, and each
edge is taken as one trial.
"""

import numpy as np

import jgem

from .. import logs
from ..check import Output, Trial
from ..evidence import at_least, at_most, claim, control, frequency
from ..figures import Panel, line, points

NODES, SIBLINGS = 14, 4
RATE, DURATION, OFFSPRING = 0.05, 6000, (0.2, 0.3)
FDR, RECALL = 0.05, 0.95


def run(trial: Trial) -> Output:
    false, predicting, found = [], [], []
    for _ in range(trial.pick(8, 80)):
        offspring = logs.random_network(trial.rng, NODES, *OFFSPRING)
        times, nodes, _ = logs.cascades(trial.rng, np.full(NODES, RATE), offspring, DURATION)
        trains = [times[nodes == node] for node in range(NODES)]
        trains += [t for _ in range(SIBLINGS) for t in logs.siblings(trial.rng, RATE, DURATION)]
        fit, truth = logs.learn(logs.as_events(trains, DURATION)), logs.pairs_of(offspring)
        edges = logs.edges(fit)
        linked = [link.labels[::way] for link in jgem.links(fit) for way in (1, -1)]
        false += [pair not in truth for pair in edges]
        predicting += [pair not in truth for pair in (*edges, *linked)]
        found += [pair in edges for pair in truth]

    yield claim("The false share of the edges", frequency(false), at_most(FDR))
    yield control("links taken for edges both ways", frequency(predicting), at_most(FDR))
    yield claim("The share of true edges that are found", frequency(found), at_least(RECALL))

    series = [
        points("edges", ["edges"], frequency([false])),
        points("links taken for edges", ["edges and links"], frequency([predicting]), True),
        line("fdr", ["edges", "edges and links"], FDR),
    ]
    yield Panel("The false discovery rate", "what is reported", "false share", series)
