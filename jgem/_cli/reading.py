"""Read the log that a command names, and say how it was read."""

import sys
from argparse import Namespace
from typing import Any

import jgem
from jgem._cli.arguments import READER_OPTIONS, with_flags
from jgem._display import counted, lag, moment, printable
from jgem._events.events import Events
from jgem._events.split import end_times


def read(options: Namespace) -> Events:
    """Read the log, and print the columns, clock and observation window that were used."""
    given = {name: getattr(options, name) for name in READER_OPTIONS}
    events = jgem.read_events(options.file, **given)
    if options.topology is not None:
        events = jgem.with_topology(events, options.topology)
    for table in options.covariates or ():
        events = jgem.with_covariates(events, table)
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
    if events.gaps is not None:
        observed += f", without {counted(len(events.gaps), 'gap')}"
    lines = [*map(with_flags, events.notes), f"clock: {clock}", f"observed: {observed}"]
    if events.topology is not None:
        lines.append(f"topology: {counted(len(events.topology), 'pair')} of neighbours")
    if events.covariates is not None:
        lines.append(f"covariates: {', '.join(events.covariates.names)}")
    return lines


def _span(events: Events) -> tuple[float, float]:
    return float(events.origins.min()), float(end_times(events).max())
