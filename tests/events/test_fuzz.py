"""Damaged logs, from a seed, end in events or in an `InputError`, and in nothing else."""

import json
import random

import numpy as np

from jgem import InputError

TIMES = [
    *(
        "2024-01-13 10:00:00.5",
        "2024-01-13T10:00+02:00",
        "13/01/2024 1:05 PM",
        "13.01.24",
        "Feb 29",
    ),
    *("Dec 31 23:59:59", "Sat Jan 13 10:00:00 2024", "20240113100000123", "240113", "095959"),
    *("2024-10-27 02:30", "0001-01-01", "9999-12-31 23:59:59.999999999", "10:00:00", "Jan", "13"),
    *("1.234,5", "1 200", "1e30", "-0", "1700000000000", "9" * 19, "45292.5", "NA", ""),
]
NAMES = [
    *("time", "Date", "Time", "Hour", "Minute", "Second", "ms", "Year", "Month", "Day", ""),
    *("label", "EventId", "case", "id", "host", "lifecycle", "# t", "time_since_start"),
]
WORDS = ["A", "B", "7", "start", "complete", "# x", '"', "é"]
MARKS = [*"0123456789" * 2, *'-/:.,; \t\r\n"#+eTZ%\0\u2212\uff11\ufeff']
OPTIONS = {
    "time_format": ["%Y%m%d", "%b %d", "%H%M%S", "%d/%m/%Y %H:%M%z", "%", "%d%d", "ISO8601"],
    "decimal": [".", ","],
    "unit": ["s", "ns", "d", "excel"],
    "timezone": ["Europe/Berlin", "+14:00", "", "../x"],
    "time": [("Date", "Time"), ("Day", "Month", "ms"), "time", ()],
    "label": [False],
    "start": ["first", "2024-01-01", "20240101", 0, "1e99", "."],
    "drop_missing": [True],
}


def damaged(text, chance):
    while chance.random() < 0.15:
        at = chance.randrange(len(text) + 1)
        text = text[:at] + chance.choice([*MARKS, "", "", ""]) + text[at + chance.randrange(2) :]
    return text


def random_log(chance):
    """A name and a text. Each column keeps to one form, as it must to get far into the reader."""
    header = [chance.choice(NAMES[:3]), "label", *chance.sample(NAMES, chance.randrange(4))]
    forms = [chance.choice(TIMES), None, *(chance.choice([*TIMES, None]) for _ in header[2:])]
    rows = [
        [
            damaged(
                chance.choice(WORDS[:5] if chance.random() < 0.9 else WORDS)
                if form is None
                else form,
                chance,
            )
            for form in forms
        ]
        for _ in range(chance.randrange(1, 5))
    ]
    if chance.random() < 0.25:
        odd = [None, 1.5, 10**400, [], [1, "x"], {}, {"a": [{}]}, True, "\ud800"]
        rows = [
            [chance.choice(odd) if chance.random() < 0.1 else cell for cell in row] for row in rows
        ]
        records = [dict(zip(header, row, strict=True)) for row in rows]
        columns = dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))
        document = chance.choice(
            [records, {"data": records}, columns, columns | {"type_event": [0] * len(rows)}]
        )
        return "log.json", damaged(json.dumps(document), chance)
    separator = chance.choice(",;;\t")
    return "log.csv", damaged("\n".join(map(separator.join, [header, *rows])), chance)


def test_any_log_gives_events_or_an_input_error(read):
    seeds, results = range(1500), 0
    for seed in seeds:
        chance = random.Random(seed)
        name, text = random_log(chance)
        options = {
            key: chance.choice(values) for key, values in OPTIONS.items() if chance.random() < 0.08
        }
        try:
            events = read(text, name, **options)
        except InputError:
            continue
        except Exception as error:
            error.add_note(f"seed {seed}: {text!r} with {options}")
            raise
        assert np.isfinite(events.times).all(), seed
        results += 1
    assert len(seeds) / 10 < results < len(seeds)
