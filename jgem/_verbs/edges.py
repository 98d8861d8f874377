"""The graph of any model."""

from jgem._model import Edge, Fit, Link, Model, as_model, ranked_links


def edges(model: Model | Fit) -> list[Edge]:
    """A model's edges, strongest first: by evidence if it was fitted, and then by size of effect.

    Examples:
        >>> from jgem import tgem
        >>> graph = tgem.structure({"B": {"A": [2]}})
        >>> [edge] = edges(tgem.model(graph, {"A": 1, "B": [1, 3]}))
        >>> edge.parent, edge.child, edge.windows, round(edge.effect, 3)
        ('A', 'B', ((0.0, 2.0),), 1.099)
    """
    found = as_model(model).edges()
    return sorted(found, key=lambda edge: edge.strength, reverse=True)


def links(model: Model | Fit) -> list[Link]:
    """The pairs of labels that go together with no direction shown, strongest first.

    Each helps to predict the other, and the model's rates use that. But neither shows an onset
    that a shared cause would not give. Only a learned model has links.
    """
    return ranked_links(as_model(model))
