"""Read the log that a command names, and say how it was read."""

import sys
from argparse import Namespace
from typing import Any

import jgem
from jgem._cli.arguments import READER_OPTIONS, with_flags
from jgem._display import printable
from jgem._display.logs import details, sizes, span
from jgem._events.events import Events


def read(options: Namespace) -> Events:
    """Read the log, and print the columns, clock and observation window that were used."""
    given = {name: getattr(options, name) for name in READER_OPTIONS}
    events = jgem.read_events(options.file, **given)
    if options.topology is not None:
        events = jgem.with_topology(events, options.topology)
    for table in options.covariates or ():
        events = jgem.with_covariates(events, table)
    lines = [
        f"{name_of(options.file)}: {sizes(events)}",
        *(f"  {with_flags(line)}" for line in details(events)),
    ]
    stream = sys.stderr if options.json else sys.stdout
    print(*map(printable, lines), "", sep="\n", file=stream, flush=True)
    return events


def name_of(files: list[str]) -> str:
    """A short name for a log."""
    return files[0] + (f" and {len(files) - 1:,} more" if files[1:] else "")


def files_read(options: Namespace) -> list[str]:
    """The log's files, and those of its topology and covariates."""
    return [*options.file, *filter(None, [options.topology]), *(options.covariates or ())]


def describe(events: Events) -> dict[str, Any]:
    """What `read` prints, for JSON."""
    start, end = span(events)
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
