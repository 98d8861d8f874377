"""With a topology, the learner finds the edges that act between neighbouring devices.

Twelve devices stand in a ring, and have seven labels. In a random Hawkes network each label has two
parents. One acts on its own device, and the other only on the two devices beside it. An edge is
found only if it is reported with the right source, and is false otherwise. The same log without its
topology is the control.
"""

import numpy as np

import jgem

from .. import logs
from ..check import Output, Trial
from ..evidence import at_least, at_most, claim, control, frequency
from ..figures import Panel, line, points

DEVICES, LABELS = 12, 7  # with their neighbours' copies, the labels just fit the shared shape
RATE, DURATION, OFFSPRING = 0.02, 2000, (0.2, 0.3)
RING = [(device, (device + 1) % DEVICES) for device in range(DEVICES)]
FDR, RECALL = 0.05, 0.95


def run(trial: Trial) -> Output:
    within, between, blind, false = [], [], [], []
    for replicate in range(trial.pick(20, 200)):
        events, own, near = draw(trial.rng)
        edges = reported(jgem.with_topology(events, RING))
        within += [edge in edges for edge in own]
        between += [edge in edges for edge in near]
        false += [edge not in own | near for edge in edges]
        if replicate % 10 == 0:
            pairs = logs.edges(logs.learn(events))
            blind += [edge[:2] in pairs for edge in near]

    yield claim("Edges between neighbours are found", frequency(between), at_least(RECALL))
    yield control("the topology left out", frequency(blind), at_least(RECALL))
    yield claim("Edges within a device are found", frequency(within), at_least(RECALL))
    yield claim("The false share of the edges", frequency(false), at_most(FDR))

    names = ["within", "between", "no topology"]
    series = [
        points("with the topology", names[:2], frequency([within, between])),
        points("without it", names[2:], frequency([blind]), is_control=True),
        line("promised", names, RECALL),
    ]
    yield Panel("Recovery on a ring of devices", "edges", "share found", series)


def draw(rng: np.random.Generator) -> tuple[jgem.Events, set[tuple], set[tuple]]:
    """A log, its edges within a device, and those between neighbours."""
    offspring = logs.random_network(rng, LABELS, *OFFSPRING)
    is_near = np.arange(LABELS)[:, None] == offspring.argmax(axis=0)
    own, near = offspring * ~is_near, offspring * is_near
    beside = np.roll(np.eye(DEVICES), 1, axis=0)
    whole = np.kron(np.eye(DEVICES), own) + np.kron(beside + beside.T, near / 2)
    times, nodes, _ = logs.cascades(rng, np.full(len(whole), RATE), whole, DURATION)
    devices, labels = np.divmod(nodes, LABELS)
    return (
        jgem.from_arrays(times, labels, devices, start=0, end=DURATION),
        {(*pair, None) for pair in logs.pairs_of(own)},
        {(*pair, "neighbours") for pair in logs.pairs_of(near)},
    )


def reported(events: jgem.Events) -> set[tuple]:
    edges = jgem.edges(logs.learn(events))
    return {(edge.parent, edge.child, edge.source) for edge in edges if not edge.is_self_loop}
