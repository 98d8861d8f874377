"""Write a file of each model in today's format: `python -m tests.show.saved.make`.

Run it once, when the format version rises. The files of earlier versions stay as they are, because
every later release must open them.
"""

import json
from pathlib import Path

import jgem
from jgem._files.storage import KINDS, VERSION
from tests.loglinear.logs import full_model
from tests.show.models import fitted

EVENTS = {"A": [1.5, 6.25, 6.75], "B": [2, 2.25, 7, 9.5], "C": [4]}
END = 10


def main():
    folder = Path(__file__).parent
    events = jgem.from_lists(EVENTS, start=0, end=END)
    expected = {"events": EVENTS, "end": END}
    fits = {kind: fitted(kind) for kind in KINDS} | {"loglinear-context": full_model(0)}
    with (folder / f"version-{VERSION}.json").open("x") as file:  # never over an earlier one
        for kind, fit in fits.items():
            jgem.save(fit, folder / f"version-{VERSION}-{kind}.jgem")
            expected[kind] = {
                "edges": [(edge.parent, edge.child, edge.effect) for edge in jgem.edges(fit)],
                "log_likelihood": float(jgem.log_likelihood(fit, events)),
            }
        print(json.dumps(expected), file=file)


if __name__ == "__main__":
    main()
