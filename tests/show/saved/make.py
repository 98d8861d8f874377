"""Write a file of each model in today's format: `python -m tests.show.saved.make`.

Run it once, when the format version rises. The files of earlier versions stay as they are, because
every later release must open them.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

import jgem
from jgem import tgem
from jgem._files.storage import KINDS, VERSION
from jgem._model import Role
from tests.loglinear import oracle
from tests.loglinear.logs import draw, full_model, full_tgem

FOLDER = Path(__file__).parent
SEED = 0  # of the dated log of several sequences, on which every part of a context counts


def as_learned(model):
    """An event model with the fields that only a search fills."""
    shape = model.structure.used.shape
    p_values = np.where(model.structure.roles == Role.EDGE, 1e-3, 0.4)
    model = replace(model, p_values=p_values, hurdles=np.full(shape[0], 3.5))
    if isinstance(model, tgem.Model):
        return replace(model, dispersions=np.full(shape, 1.25))
    return model


def models():
    """The plain models of the version before, and both event models with links and a context."""
    made = {kind: jgem.load(FOLDER / f"version-{VERSION - 1}-{kind}.jgem") for kind in KINDS}
    made["par"] = replace(
        made["par"], roles=np.full((3, 3), Role.EDGE, np.int32), p_values=np.full((3, 3), 1e-3)
    )
    made["tgem-context"] = as_learned(full_tgem(1))
    made["loglinear-context"] = as_learned(full_model(0))
    return made


def main():
    earlier = json.loads((FOLDER / f"version-{VERSION - 1}.json").read_text())
    expected, made = {"events": earlier["events"], "end": earlier["end"]}, models()
    with (FOLDER / f"version-{VERSION}.json").open("x") as file:  # never over an earlier one
        for kind, model in made.items():
            jgem.save(model, FOLDER / f"version-{VERSION}-{kind}.jgem")
            edges = jgem.edges(model)
            expected[kind] = {
                "edges": [(edge.parent, edge.child, edge.effect) for edge in edges],
                "p_values": [edge.p_value for edge in edges],
                "links": [link.labels for link in jgem.links(model)],
            }
            if kind in KINDS:
                expected[kind]["log_likelihood"] = earlier[kind]["log_likelihood"]
            else:
                expected[kind]["dated"] = oracle.log_likelihood(model, draw(SEED)[0])
        print(json.dumps(expected), file=file)


if __name__ == "__main__":
    main()
