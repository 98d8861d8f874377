"""`jgem simulate`: a new log from a saved model."""

import math
import sys
from argparse import Namespace

import jgem
from jgem._cli.paths import check_outputs
from jgem._display import counted, lag
from jgem._events.events import Events
from jgem._model import Model

_ENOUGH = 1000  # events, if no duration is given
_DECADES = 20  # of duration to try, after which the model is taken to be silent


def run(options: Namespace) -> None:
    """Simulate, and write CSV."""
    check_outputs({"--out": options.out}, options.saved, tables=["--out"])
    model = jgem.load(options.saved)
    if options.duration is None:
        events = _simulate_enough(options.seed, model)
    else:
        events = jgem.simulate(options.seed, model, options.duration)
    jgem.write_events(events, options.out or sys.stdout)
    duration = lag(float(events.duration), model.dated)
    print(f"{counted(len(events), 'event')} in a duration of {duration}", file=sys.stderr)


def _simulate_enough(seed: int, model: Model) -> Events:
    """Simulate for the first power of ten that gives enough events."""
    shortest = min((edge.windows[0][1] for edge in model.edges()), default=1)
    first = math.ceil(math.log10(shortest))
    for power in range(first, first + _DECADES):
        events = jgem.simulate(seed, model, 10.0**power)
        if len(events) >= _ENOUGH:
            break
    return events
