"""The commands that put one question to a model or a log. Nothing here may import JAX."""

import functools
from typing import Any

import jgem
from jgem._cli import values
from jgem._cli.verb import PAIRS, Option, Verb, fields, option

SEED = option("--seed", "N", "default 0", type=values.whole)
IN_SEQUENCE = option("--in", "SEQUENCE", "the sequence, if there are several", "sequence")


def _switch(flag: str, summary: str) -> Option:
    """An option that takes no value."""
    keyword = flag.removeprefix("--").replace("-", "_")
    return Option(flag, summary, keyword, {"action": "store_const", "const": True})


def _lazily(name: str) -> Any:
    """A public function that is imported only once it is called."""
    return lambda *arguments, **keywords: getattr(jgem, name)(*arguments, **keywords)


CHECK = Verb(
    "check",
    "test whether a saved model describes a log",
    _lazily("goodness_of_fit"),
    fields("p_value", "labels", "p_values", "counts", "expected", "distances"),
    [SEED],
)

SURPRISES = Verb(
    "surprises",
    "find the bursts and silences that surprise a saved model most",
    _lazily("surprises"),
    fields("stretches"),
    [option("--count", "N", "how many to find; default 10", type=values.count)],
)

EXPLAIN = Verb(
    "explain",
    "show the parent events behind one event, or behind a label's rate at one time",
    _lazily("explain"),
    fields("label", "time", "rate", "baseline", "causes", "linked", "rate_without_past"),
    [
        option("--index", "N", "the event's place, by sequence and then time, from 0", type=int),
        option("--of", "LABEL", "the label to explain, instead of an event", "label"),
        option("--at", "TIME", "the time at which to explain it"),
        IN_SEQUENCE,
    ],
)


def _intensity(model: Any, events: Any, at: list[str], **where: Any) -> dict[str, Any]:
    return {"labels": model.labels, "at": at, "rates": jgem.intensity(model, events, at, **where)}


def _intensity_table(found: dict[str, Any]) -> Any:
    from jgem._display import Table

    rows = list(zip(map(str, found["labels"]), *found["rates"], strict=True))
    return Table(["label", *found["at"]], rows, "Rates, from the events before each time")


INTENSITY = Verb(
    "intensity",
    "give each label's rate at some times",
    _intensity,
    dict,
    [option("--at", "TIME", "may be repeated", action="append", required=True), IN_SEQUENCE],
    table=_intensity_table,
)


def _stability(events: Any, resamples: int = 20, seed: int = 0, **learning: Any) -> Any:
    learn = functools.partial(jgem.learn, progress=False, **learning) if learning else None
    return jgem.stability(events, learn, resamples=resamples, key=seed)


STABILITY = Verb(
    "stability",
    "learn from random halves of a log, and count how often each edge appears",
    _stability,
    fields("edges", "resamples", "parts"),
    [option("--resamples", "N", "how many halves; default 20", type=values.count), SEED],
    model=False,
    learns=True,
)


def _comparison_record(comparison: Any) -> dict[str, Any]:
    table, names = comparison.table(), ("model", "per_event", "gain", "edges", "links", "seconds")
    models = [dict(zip(names, row, strict=True)) for row in table.rows]
    return {"best": comparison.best, "models": models, "refusals": comparison.refusals}


COMPARE = Verb(
    "compare",
    "learn each kind of model, and score them on the same held-out events",
    _lazily("compare"),
    _comparison_record,
    [
        option("--fraction", "SHARE", "the share to learn from; default 0.8", type=values.share),
        option(
            "--by", "WHAT", "hold out by time (default) or sequence", choices=("time", "sequence")
        ),
    ],
    model=False,
)


def _attribute(model: Any, events: Any, count: int = 20) -> tuple[Any, int]:
    return jgem.attribute(model, events), count


def _attribution_record(found: tuple[Any, int]) -> dict[str, Any]:
    causes, count = found
    events = causes.events
    each = {
        "times": events.times,
        "labels": [events.labels[code] for code in events.codes],
        "sequences": list(map(events.sequence_names.__getitem__, events.sequence_codes)),
    }
    each |= fields("parents", "probabilities", "roots")(causes)
    return {"incidents": causes.incidents(count), "events": each}


ATTRIBUTE = Verb(
    "attribute",
    "find each event's likeliest cause, and list the largest incidents",
    _attribute,
    _attribution_record,
    [option("--count", "N", "how many incidents; default 20", type=values.count)],
    table=lambda found: found[0].table(found[1]),
)


def _changes(events: Any, after: Any = None, at: Any = None, saved: Any = None, **how: Any) -> Any:
    if (after is None) == (at is None):
        raise jgem.InputError(
            "give either a second log with --after, or a time to cut at with --at"
        )
    if after is None:
        events, after = jgem.between(events, end=at), jgem.between(events, start=at)
    return jgem.changes(events, after, model=saved and jgem.load(saved), **how)


CHANGES = Verb(
    "changes",
    "test which edges and base rates differ between two logs, or two periods of one",
    _changes,
    lambda found: {"changes": list(found), "tested": found.tested, "fdr": found.fdr},
    [
        option("--after", "FILE", "the second log, read like the first", role="log", nargs="+"),
        option("--at", "TIME", "or else compare the log up to this time with the rest"),
        option("--graph", "MODEL", "compare a saved model's edges, and learn none", "saved"),
    ],
    model=False,
    learns=True,
)


def _what_if(model: Any, seed: int = 0, labels: Any = (), edges: Any = (), **how: Any) -> Any:
    if not labels and not edges:
        raise jgem.InputError("name what to remove, with --without or --without-edge")
    return jgem.what_if(seed, model, without=[*labels, *edges], **how)


WHAT_IF = Verb(
    "what-if",
    "simulate a saved model without some labels or edges, and count the events",
    _what_if,
    fields("labels", "expected", "lower", "upper", "unchanged", "errors", "removed", "notes"),
    [
        option("--duration", "T", "in the model's unit", type=values.positive, required=True),
        option("--without", "LABEL", "may be repeated", "labels", action="append"),
        Option("--without-edge", "may be repeated", "edges", PAIRS),
        option("--draws", "N", "how many simulations; default 1000", type=values.count),
        option("--level", "SHARE", "the intervals' probability; default 0.95", type=values.share),
        SEED,
    ],
    log=False,
)


def _forecast(model: Any, events: Any, seed: int = 0, cases: bool = False, **options: Any) -> Any:
    if cases or options.get("still_open"):
        if "sequence" in options:
            raise jgem.InputError("--in picks one sequence, but all cases are forecast together")
        return jgem.forecast_cases(seed, model, events, **options)
    if "duration" not in options:
        raise jgem.InputError("give the horizon as --duration, or forecast open cases with --cases")
    return jgem.forecast(seed, model, events, **options)


def _forecast_record(found: Any) -> dict[str, Any]:
    own: tuple[str, ...] = "start", "expected", "chance", "next_label", "next_time"
    if hasattr(found, "ending"):
        own = "sequences", "next_labels", "ending", "wait", "remaining", "unfinished", "runaway"
    return fields("labels", "duration", "level", *own, "first", "lower", "upper")(found)


FORECAST = Verb(
    "forecast",
    "forecast what follows a log, or how each of its open cases will go on",
    _forecast,
    _forecast_record,
    [
        option("--duration", "T", "the horizon, in seconds for dates", type=values.positive),
        _switch("--cases", "give each case's next activity, chance of ending and remaining time"),
        _switch("--still-open", "the same, if no case can have ended yet"),
        option("--draws", "N", "futures; default 1,000, or 200 a case", type=values.count),
        option("--level", "SHARE", "of the intervals; default 0.95", type=values.share),
        IN_SEQUENCE,
        SEED,
    ],
)


def _audit(events: Any, seed: int = 0, **options: Any) -> Any:
    return jgem.audit(events, key=seed, **options)


AUDIT = Verb(
    "audit",
    "tell how many false edges to expect on a log, and the weakest edge that it could show",
    _audit,
    fields(
        *("labels", "edges", "false_edges", "false_edges_bound", "false_pairs", "reversed_share"),
        *("windows", "power", "weakest", "intervals", "planted"),
    ),
    [
        option("--surrogates", "N", "logs of each kind to fit; default 5", type=values.count),
        option(
            "--window",
            "LAG",
            "the longest lag of a planted edge; may be repeated",
            "windows",
            type=values.positive,
            action="append",
        ),
        Option("--pair", "plant only this edge; may be repeated", "pairs", PAIRS),
        option("--power", "SHARE", "how often it must be found; default 0.8", type=values.share),
        SEED,
    ],
    model=False,
    learns=True,
)

VERBS = (
    ATTRIBUTE,
    AUDIT,
    CHANGES,
    CHECK,
    COMPARE,
    EXPLAIN,
    FORECAST,
    INTENSITY,
    STABILITY,
    SURPRISES,
    WHAT_IF,
)
