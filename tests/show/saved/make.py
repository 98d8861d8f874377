"""Write a file of each model in today's format: `python -m tests.show.saved.make`.

Run it once, when the format version rises. The files of earlier versions stay as they are, because
every later release must open them.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

import jgem
from jgem import loglinear, par, tgem
from jgem._files.storage import VERSION
from jgem._model import Role
from tests.loglinear.logs import LABELS, draw, full_model, full_tgem
from tests.show.models import log

EVENTS = {"A": [1.5, 6.25, 6.75], "B": [2, 2.25, 7, 9.5], "C": [4]}
END = 10
SEED = 0  # of the dated log of several sequences, on which every part of a context counts


def as_learned(model):
    """An event model with the fields that only a search fills."""
    shape = model.structure.used.shape
    p_values = np.where(model.structure.roles == Role.EDGE, 1e-3, 0.4)
    model = replace(model, p_values=p_values, hurdles=np.full(shape[0], 3.5))
    if isinstance(model, tgem.Model):
        return replace(model, dispersions=np.full(shape, 1.25))
    return replace(model, ceilings=model.biases + 1)


def models():
    graph, dated = tgem.structure({"B": {"A": [1.0]}}, LABELS), draw(SEED)[1]
    weights = np.array([[0, 0, 0], [1.2, 0, 0.5], [0, 0.4, 0]])
    roles = np.where(weights > 1, Role.EDGE, Role.LINK).astype(np.int32)
    binned = par.model(weights, -1.5, labels=LABELS, width=0.5)
    return {
        "tgem": tgem.fit(graph, log()).model,
        "loglinear": loglinear.fit(graph, log()).model,
        "par": replace(binned, roles=roles, p_values=np.where(roles == Role.EDGE, 1e-3, 0.4)),
        "tgem-context": as_learned(tgem.fit(full_tgem(1).structure, dated).model),
        "loglinear-context": as_learned(loglinear.fit(full_model(0), dated).model),
    }


def small_log(recorded, model):
    """The events that are kept with the files. A dated model takes them as seconds."""
    unit = "s" if model.dated else None
    return jgem.from_lists(recorded["events"], start=0, end=recorded["end"], unit=unit)


def main():
    folder = Path(__file__).parent
    expected = {"events": EVENTS, "end": END}
    made = models()
    with (folder / f"version-{VERSION}.json").open("x") as file:  # never over an earlier one
        for kind, model in made.items():
            jgem.save(model, folder / f"version-{VERSION}-{kind}.jgem")
            edges = jgem.edges(model)
            expected[kind] = {
                "edges": [(edge.parent, edge.child, edge.effect) for edge in edges],
                "p_values": [edge.p_value for edge in edges],
                "links": [link.labels for link in jgem.links(model)],
                "log_likelihood": float(jgem.log_likelihood(model, small_log(expected, model))),
            }
            if model.dated:
                expected[kind]["dated"] = float(jgem.log_likelihood(model, draw(SEED)[1]))
        print(json.dumps(expected), file=file)


if __name__ == "__main__":
    main()
