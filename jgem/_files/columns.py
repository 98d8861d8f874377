"""Decide which columns of a table hold the times, the labels and the sequences."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jgem._errors import InputError
from jgem._events.names import listed
from jgem._files.headings import is_unnamed, named_columns, usual_columns
from jgem._files.lifecycle import has_starts_and_ends
from jgem._files.time_columns import Head, find_time, larger_parts, left_out

HEAD_ROWS = 100  # by whose cells a column is judged
_NUMBER = r"[+-]?(\d[\d.,]*|\.\d+)(e[+-]?\d+)?|nan?"


class Columns(NamedTuple):
    """Columns by position.

    Attributes:
        time: One, or several that hold the parts of each time.
        label: None if all events are of one kind.
        sequence: None if there is no column with a usual name for it.
        lifecycle: One that may tell an activity's start from its completion.
        groups: Those such as `host` or `id`, which hold the sequences if their cells say so.
        notes: What was left out.
        mark: A number on each event, if the user named one.
        until: When each event ended, likewise.
    """

    time: tuple[int, ...]
    label: int | None
    sequence: int | None
    lifecycle: int | None = None
    groups: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    mark: int | None = None
    until: int | None = None

    @property
    def used(self) -> list[int]:
        """All of them, each once, in the order of their roles."""
        every = (*self.time, self.label, self.sequence, self.lifecycle, *self.groups)
        every += (self.mark, self.until)
        return list(dict.fromkeys(at for at in every if at is not None))


class Wanted(NamedTuple):
    """The user's choice of each column: a name, False for none, or None if it should be found."""

    time: Any = None
    label: Any = None
    sequence: Any = None
    lifecycle: Any = None
    mark: Any = None
    until: Any = None

    @property
    def times(self) -> Sequence[Any]:
        """The names in `time`."""
        return self.time if isinstance(self.time, list | tuple) else [self.time]

    def finds(self, role: str, names: Sequence[Any]) -> bool:
        """Whether the names alone show a column for the time, or for the label."""
        given = next(iter(self.times), None) if role == "time" else self.label
        if given is None:
            return bool(usual_columns(names, role) or usual_columns(names, f"other {role}"))
        return given is not False and bool(named_columns(names, given))

    def choose(self, names: Sequence[Any], first_cells: Callable[[int], Sequence[Any]]) -> Columns:
        """Find each column. One that the user named for one role is not guessed for another.

        `first_cells` gives a column's first `HEAD_ROWS` values. One error asks every question.
        """

        @functools.cache
        def cells(at: int) -> list[str]:
            texts = (str(cell).strip()[:200] for cell in first_cells(at) if cell is not None)
            return [text for text in texts if text and not text.startswith("# ")]

        given = [
            name for name in (*self.times, *self[1:]) if name is not None and name is not False
        ]
        taken = {at for name in given for at in named_columns(names, name)}
        search = _Search(Head(names, cells), [at for at in range(len(names)) if at not in taken])
        time, label = search.time(self), search.label(self.label)
        sequence = search.single("sequence", self.sequence)
        lifecycle = search.single("lifecycle", self.lifecycle)
        mark, until = (
            search.single(role, False if name is None else name)
            for role, name in (("mark", self.mark), ("until", self.until))
        )
        if search.problems:
            raise InputError(f"{'; '.join(search.problems)}; the columns are {listed(names, 30)}")
        if lifecycle is None and self.lifecycle is None:
            others = search.usual("other lifecycle")
            lifecycle = next((at for at in others if has_starts_and_ends(cells(at))), None)
        open_question = sequence is None and self.sequence is None
        groups = tuple(search.usual("other sequence")) if open_question else ()
        return Columns(time, label, sequence, lifecycle, groups, tuple(search.notes), mark, until)


class _Search:
    """The columns that have no role yet, and what there is to tell the user."""

    def __init__(self, head: Head, free: list[int]) -> None:
        self.head, self.free = head, free
        self.problems: list[str] = []
        self.notes: list[str] = []

    def usual(self, role: str) -> list[int]:
        return [at for at in usual_columns(self.head.names, role) if at in self.free]

    def single(self, role: str, given: Any, others: Sequence[int] = ()) -> int | None:
        if given is False:
            return None
        fits = (
            self.usual(role) or others if given is None else named_columns(self.head.names, given)
        )
        if len(fits) > 1:
            problem = f"the columns {self.head.listed(fits)} could each be the {role}"
            self.problems.append(f"{problem}: choose with {role}=")
        elif not fits and given is not None:
            self.problems.append(f"{role}={given!r} is not a column")
        self.free = [at for at in self.free if at not in fits]
        return fits[0] if fits else None

    def time(self, wanted: Wanted) -> tuple[int, ...]:
        if wanted.time is not None:
            found = [self.single("time", name) for name in wanted.times]
            time = tuple(at for at in found if at is not None)
            if not time and not self.problems:
                self.problems.append("time= must name a column")
            if time:
                self._note_unused(left_out(self.head, time, self.free))
            return time
        try:
            time = find_time(self.head, self.free)
        except InputError as error:
            self.problems.append(str(error))
            self.free = [at for at in self.free if at not in self.usual("time")]
            return ()
        names = [self.head.names[at] for at in time] or self.head.names
        if any(isinstance(name, str) and re.match(r"\d+[-/.:]\d", name) for name in names):
            self.problems.append("the first row holds an event: add a row of column names above it")
        elif not time:
            self.problems.append("no column has a usual name for the time: name one with time=")
        else:
            self._note_unused(larger_parts(self.head, time, self.free))
        self.free = [at for at in self.free if at not in time]
        return time

    def _note_unused(self, columns: list[int]) -> None:
        if columns:
            self.notes.append(
                f"not used, but may hold part of the time: {self.head.listed(columns)}"
            )

    def label(self, given: Any) -> int | None:
        # An EventId is the kind of event in a parsed system log, and elsewhere a row's number.
        others = [at for at in self.usual("other label") if not self._numbers_rows(at)]
        label = self.single("label", given, others[:1])
        if label is None and given is None:
            spare = set(self.free) - {*self.usual("sequence"), *self.usual("lifecycle")}
            if any(map(self._may_be_names, spare)):
                self.problems.append(
                    "no column has a usual name for the label: name one with label=, "
                    "or pass label=False if all events are of one kind"
                )
        return label

    def _numbers_rows(self, at: int) -> bool:
        cells = self.head.cells(at)
        return len(set(cells)) == len(cells) >= HEAD_ROWS // 2

    def _may_be_names(self, at: int) -> bool:
        """Whether a column is something other than measurements, or a frame's index."""
        cells = self.head.cells(at)
        if not all(re.fullmatch(_NUMBER, cell, re.I) for cell in cells) or not cells:
            return True
        whole = all(re.fullmatch(r"[+-]?\d+(\.0+)?|nan?", cell, re.I) for cell in cells)
        return whole and not is_unnamed(self.head.names[at])
