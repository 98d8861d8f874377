"""Time one method on one log, in a process of its own, so that its start is cold.

Usage: python -m benchmarks.search_worker LOG.pickle METHOD. It prints its findings as JSON.
"""

import json
import pickle
import sys
from pathlib import Path

import jgem
from benchmarks import numpy_search
from benchmarks.timing import measure
from jgem import tgem


def fit(method: str, events: jgem.Events, horizon: float) -> dict:
    """For each child and parent, the upper ends of the windows found."""
    if method.startswith("NumPy"):
        times = events.times - events.origins[0]
        trains = [times[events.codes == code] for code in range(len(events.labels))]
        path = numpy_search.tuned_path if "tuned" in method else numpy_search.plain_path
        return numpy_search.search(trains, float(events.duration), horizon, path)
    result = tgem.search(events, horizon) if method == "tgem.search" else tgem.learn(events)
    return result.model.structure.timescales


def main(path: str, method: str) -> None:
    """Print the figures, and each edge with its window ends."""
    events, horizon = pickle.loads(Path(path).read_bytes())
    found, figures = measure(lambda: fit(method, events, horizon), "NumPy" not in method)
    edges = [
        [str(parent), str(child), ends] for child in found for parent, ends in found[child].items()
    ]
    print(json.dumps(figures | {"edges": edges}))


if __name__ == "__main__":
    main(*sys.argv[1:])
