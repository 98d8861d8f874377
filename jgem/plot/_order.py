"""An order of the labels that shows a graph's structure."""

from collections.abc import Iterable, Mapping, Sequence

import networkx as nx

from jgem._events.events import Label
from jgem._model import Edge, Link


def causal_order(
    labels: Sequence[Label], edges: Sequence[Edge], links: Sequence[Link]
) -> list[Label]:
    """Causes before their effects, and where that leaves a choice, each community together.

    Only an edge on a cycle can point backwards. Inhibitions give way first, and then weak edges.
    """
    # Positions stand for labels, because the order of a set of strings differs from run to run.
    places = {label: place for place, label in enumerate(labels)}
    ranked = sorted(edges, key=lambda edge: (edge.effect > 0, edge.strength), reverse=True)
    arrows = [(places[e.parent], places[e.child]) for e in ranked if e.parent != e.child]
    joined = nx.empty_graph(len(labels))
    joined.add_edges_from(arrows)
    joined.add_edges_from([places[label] for label in link.labels] for link in links)

    driven = dict.fromkeys(joined, 0)  # how much more it is driven than it drives
    for weight, (parent, child) in enumerate(reversed(arrows), start=1):
        driven[parent] -= weight
        driven[child] += weight
    groups = nx.community.louvain_communities(joined, seed=0)
    groups.sort(
        key=lambda group: (len(group) == 1, sum(map(driven.__getitem__, group)), min(group))
    )
    keys = {at: (rank, driven[at], at) for rank, group in enumerate(groups) for at in group}
    return [labels[place] for place in _sorted(joined, arrows, keys)]


def _sorted(
    nodes: Iterable[int], arrows: Sequence[tuple[int, int]], keys: Mapping[int, tuple]
) -> list[int]:
    """Sort the strongly connected components topologically, and each by its stronger arrows."""
    graph = nx.empty_graph(sorted(nodes), nx.DiGraph)
    graph.add_edges_from(arrows)
    cycles = nx.condensation(graph)
    members, cycle_of = dict(cycles.nodes("members")), cycles.graph["mapping"]
    inner: dict[int, list[tuple[int, int]]] = {cycle: [] for cycle in cycles}
    for parent, child in arrows:
        if cycle_of[parent] == cycle_of[child]:
            inner[cycle_of[parent]].append((parent, child))

    order: list[int] = []
    firsts = {cycle: min(map(keys.__getitem__, members[cycle])) for cycle in cycles}
    for cycle in nx.lexicographical_topological_sort(cycles, firsts.__getitem__):
        stronger = inner[cycle][: len(inner[cycle]) * 4 // 5]
        order += _sorted(members[cycle], stronger, keys) if stronger else members[cycle]
    return order
