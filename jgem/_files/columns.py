"""Decide which columns of a table hold the times, the labels and the sequences."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from jgem._errors import InputError
from jgem._events.names import listed

# XES fixes these names, and pm4py keeps the columns that it made them from beside them.
STANDARD = {"time": "time:timestamp", "label": "concept:name", "sequence": "case:concept:name"}
USUAL = {
    "time": r"t|ts|(event|spike|alarm|start)?(time|timestamp|date|datetime)|onset|second|createdat",
    "label": r"label|type|kind|mark|category|(event|alarm|activity)(type|name|label|code)?"
    r"|(neuron|unit|cluster)(id)?|alarmid",
    "sequence": r"seq(id|idx)|(sequence|case|trial|session|device|patient|trace)(id)?",
}
UNIT = re.compile(r"\s*[(\[].*[)\]]$|[ _](s|sec|seconds|ms|us|ns|min|h|hours|days|utc)$")


class Columns(NamedTuple):
    """Columns by position. The date and the time of day may be in two."""

    time: tuple[int, ...]
    label: int
    sequence: int | None

    @property
    def used(self) -> set[int]:
        """All of them."""
        return {at for at in (*self.time, self.label, self.sequence) if at is not None}


class Wanted(NamedTuple):
    """The user's `time=`, `label=` and `sequence=`, each None if it should be found."""

    time: Any = None
    label: Any = None
    sequence: Any = None

    @property
    def times(self) -> Sequence[Any]:
        """The one or two names in `time`."""
        return self.time if isinstance(self.time, list | tuple) else [self.time]

    def is_header(self, names: Sequence[Any]) -> bool:
        """Whether a row names a column of times and a column of labels."""
        return bool(_fitting(names, "time", self.times[0]) and _fitting(names, "label", self.label))

    def choose(self, names: Sequence[Any]) -> Columns:
        """Find each column. One that the user named for one role is not guessed for another."""
        if len(self.times) not in (1, 2):
            raise InputError("time= names one column, or two: the date and the time of day")
        given = [name for name in (*self.times, self.label, self.sequence) if name is not None]
        taken = {at for name in given for at in _named(names, name)}

        def find(role: str, name: Any) -> int | None:
            fits = [at for at in _fitting(names, role, name) if name is not None or at not in taken]
            if len(fits) > 1:
                both = ", or with both for a date and a time of day" if role == "time" else ""
                raise InputError(
                    f"the columns {listed([names[at] for at in fits])} could each be the {role}: "
                    f"choose with {role}={both}"
                )
            return fits[0] if fits else None

        def need(role: str, name: Any) -> int:
            if (at := find(role, name)) is not None:
                return at
            problem = (
                f"no column has a usual name for the {role}: name one with {role}="
                if name is None
                else f"{role}={name!r} is not a column"
            )
            raise InputError(f"{problem}; the columns are {listed(list(names), 30)}")

        time, label = tuple(need("time", name) for name in self.times), need("label", self.label)
        if self.sequence is False:
            return Columns(time, label, None)
        search = find if self.sequence is None else need
        return Columns(time, label, search("sequence", self.sequence))


def _fitting(names: Sequence[Any], role: str, given: Any) -> list[int]:
    """The columns that have the given name, or failing one a usual name for the role."""
    if given is not None:
        return _named(names, given)
    usual = re.compile(f"(?:{USUAL[role]})s?")
    return _named(names, STANDARD[role]) or [
        at for at, name in enumerate(names) if usual.fullmatch(folded(UNIT.sub("", _lower(name))))
    ]


def _named(names: Sequence[Any], given: Any) -> list[int]:
    """The columns of a name: exactly, or else but for case, spaces and punctuation."""
    exact = [at for at, name in enumerate(names) if str(name) == str(given)]
    key = folded(given)
    return exact or [at for at, name in enumerate(names) if key and folded(name) == key]


def _lower(name: Any) -> str:
    return unicodedata.normalize("NFKC", str(name)[:200]).casefold().strip()


def folded(name: Any) -> str:
    """A name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", _lower(name))
