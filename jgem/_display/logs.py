"""What a log holds, and how it was read."""

from jgem._display.words import counted, lag, moment
from jgem._events.events import Events
from jgem._events.split import end_times


def sizes(events: Events) -> str:
    """How many events, labels and sequences there are."""
    counts = {"event": len(events), "label": len(events.labels), "sequence": events.ends.size}
    return ", ".join(counted(count, noun) for noun, count in counts.items())


def details(events: Events) -> list[str]:
    """The reader's notes, the clock, the observed time and what else is known, a line each."""
    dated, step = events.dated, events.resolution
    start, end = (moment(time, dated) for time in span(events))
    duration = lag(float(events.duration), dated)
    if events.ends.size == 1:
        observed = f"({start}, {end}], a duration of {duration}"
    else:
        observed = f"each sequence on a window within ({start}, {end}], {duration} in all"
    clock = "continuous" if step is None else f"steps of {lag(step, dated, digits=6)}"
    if events.gaps is not None:
        observed += f", without {counted(len(events.gaps), 'gap')}"
    lines = [*events.notes, f"clock: {clock}", f"observed: {observed}"]
    if events.topology is not None:
        lines.append(f"topology: {counted(len(events.topology), 'pair')} of neighbours")
    if events.covariates is not None:
        lines.append(f"covariates: {', '.join(events.covariates.names)}")
    return lines


def span(events: Events) -> tuple[float, float]:
    """The first and the last observed time."""
    return float(events.origins.min()), float(end_times(events).max())
