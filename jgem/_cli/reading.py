"""Read the log that a command names, and say how it was read."""

import sys
from argparse import Namespace
from typing import Any

import jgem
from jgem._cli.arguments import READER_OPTIONS, with_flags
from jgem._display import counted, lag, moment, printable
from jgem._events.events import Events


def read(options: Namespace) -> Events:
    """Read the log, and print the columns, clock and observation window that were used."""
    given = {name: getattr(options, name) for name in READER_OPTIONS}
    events = jgem.read_events(options.file, **given)
    first, *others = options.file
    name = f"{first} and {len(others):,} more" if others else first
    lines = [f"{name}: {sizes(events)}", *(f"  {line}" for line in _details(events))]
    stream = sys.stderr if options.json else sys.stdout
    print(*map(printable, lines), "", sep="\n", file=stream, flush=True)
    return events


def sizes(events: Events) -> str:
    """How many events, labels and sequences there are."""
    counts = {"event": len(events), "label": len(events.labels), "sequence": events.ends.size}
    return ", ".join(counted(count, noun) for noun, count in counts.items())


def describe(events: Events) -> dict[str, Any]:
    """What `read` prints, for JSON."""
    start, end = _span(events)
    return {
        "events": len(events),
        "sequences": events.ends.size,
        "dated": events.dated,
        "resolution": events.resolution,
        "start": start,
        "end": end,
        "duration": events.duration,
        "notes": events.notes,
    }


def _details(events: Events) -> list[str]:
    dated, step = events.dated, events.resolution
    start, end = (moment(time, dated) for time in _span(events))
    duration = lag(float(events.duration), dated)
    if events.ends.size == 1:
        observed = f"({start}, {end}], a duration of {duration}"
    else:
        observed = f"each sequence on a window within ({start}, {end}], {duration} in all"
    clock = "continuous" if step is None else f"steps of {lag(step, dated, digits=6)}"
    return [*map(with_flags, events.notes), f"clock: {clock}", f"observed: {observed}"]


def _span(events: Events) -> tuple[float, float]:
    ends = events.origins + (events.ends - events.starts) * events.tick
    return float(events.origins.min()), float(ends.max())
