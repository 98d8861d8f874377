"""The usual names of columns, and how names are compared."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

# XES fixes these names, and pm4py keeps the columns that it made them from beside them.
STANDARD = {
    "time": "time:timestamp",
    "label": "concept:name",
    "sequence": "case:concept:name",
    "lifecycle": "lifecycle:transition",
}
USUAL = {
    "time": r"t|ts|(event|spike|alarm|start)?(time|timestamp|date|datetime)|onset|second|createdat"
    r"|timeofday",
    "label": r"label|type|kind|category|(event|alarm|activity)(type|name|label|code)?"
    r"|(neuron|unit|cluster)(id)?|alarmid",
    "sequence": r"seq(id|idx)|(sequence|case|trial|session|device|patient|trace)(id)?",
    "lifecycle": r"(event|activity)?(lifecycle(id|transition)?|transition)",
    # These count only where no column has a name above.
    "other time": r"(complet(e|ed|ion)|log|unix|epoch)(time|timestamp)",
    "other label": r"event(id|template)|templateid|mark",
    "other sequence": r"id|(node|host|user|machine|server|subject|customer|entity)(id|name)?",
    "other lifecycle": r"status|state|phase",
}
UNIT = re.compile(r"\s*[(\[].*[)\]]$|[ _](s|sec|seconds|ms|us|ns|min|h|hours|days|utc)$")


def usual_columns(names: Sequence[Any], role: str) -> list[int]:
    """The columns with a usual name for a role: in full, or else as a nested key's last part."""
    usual = re.compile(f"(?:{USUAL[role]})s?")

    def matching(keys: Sequence[str]) -> list[int]:
        return [at for at, key in enumerate(keys) if usual.fullmatch(folded(UNIT.sub("", key)))]

    keys = list(map(_lower, names))
    standard = named_columns(names, STANDARD[role]) if role in STANDARD else []
    return standard or matching(keys) or matching([key.rpartition(".")[2] for key in keys])


def named_columns(names: Sequence[Any], given: Any) -> list[int]:
    """The columns of a name: exactly, or else but for case, spaces and punctuation."""
    exact = [at for at, name in enumerate(names) if str(name) == str(given)]
    key = folded(given)
    return exact or [at for at, name in enumerate(names) if key and folded(name) == key]


def is_unnamed(name: Any) -> bool:
    """Whether a column is a frame's index, under one of the names that pandas then gives it."""
    return bool(re.fullmatch(r"|unnamed\d+|index(level\d+)?", folded(name)))


def folded(name: Any) -> str:
    """A name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", _lower(name))


def _lower(name: Any) -> str:
    return unicodedata.normalize("NFKC", str(name)[:200]).casefold().strip()
