"""Read the public data sets, each with its observation windows, truth and held-out part."""

import csv
import gzip
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

import jgem
from benchmarks.thinning import Pair

# All devices of a set were watched over the same period, and so were all neurons.
SHARED_WINDOW = (
    "wireless-alarms",
    "microwave-alarms",
    "simulated-alarms-small",
    "simulated-alarms-slow",
    "simulated-alarms-network",
    "topological-hawkes-30",
    "topological-hawkes-100",
    "simulated-cortex",
    "sparse-cortex",
    "common-input-neurons",
)
_LATHES = ("lathe-hydraulic", "lathe-probe")
_FROM_ZERO = ("cause-excitation", "cause-inhibition", "cause-synergy")
_SPLIT_IN_FILES = ("taxi", "mathoverflow", "helpdesk")
_SYSTEM_LOG = {"label": "EventId", "sequence": False}
_EXPORTS: dict[str, tuple[str, dict[str, Any]]] = {
    "recorded-spikes": ("recorded-spikes/events.csv.gz", {}),
    "chicago": (
        "chicago/homicides.csv.gz",
        {"time": "Date", "label": "Community Area", "drop_missing": True},
    ),
    "sepsis": ("sepsis/sepsis.csv", {}),
    "openstack": ("openstack/log.csv", {"time": ("Date", "Time"), **_SYSTEM_LOG}),
    "system-logs/BGL": (
        "system-logs/BGL.csv",
        {"time": "Time", "time_format": "%Y-%m-%d-%H.%M.%S.%f", **_SYSTEM_LOG},
    ),
    "system-logs/HDFS": (
        "system-logs/HDFS.csv",
        {"time": ("Date", "Time"), "time_format": "%y%m%d %H%M%S", **_SYSTEM_LOG},
    ),
    "system-logs/Zookeeper": (
        "system-logs/Zookeeper.csv",
        {"time": ("Date", "Time"), "time_format": "%Y-%m-%d %H:%M:%S,%f", **_SYSTEM_LOG},
    ),
}
_OPTIONS = {"common-input-neurons": {"horizon": 0.012}}
_MAGNITUDE_CLASSES = (2.0, 2.5, 3.0, 3.5)  # the least magnitude of each

# After a plus sign comes what the learner is given besides the events.
_LINKED = (
    "topological-hawkes-30",
    "topological-hawkes-100",
    "simulated-alarms-network",
    "microwave-alarms",
)
_TOLD = (*(f"{name}+topology" for name in _LINKED), "wireless-alarms+ends")

WITH_TRUTH = (*SHARED_WINDOW, *_LATHES, *_FROM_ZERO, *_TOLD)
NAMES = (
    *(*WITH_TRUTH, *_SPLIT_IN_FILES, *_EXPORTS, "system-logs/Linux"),
    *("swiss-quakes", "swiss-quakes+marks"),
)


@dataclass(frozen=True)
class Dataset:
    """A public log.

    Attributes:
        events: The whole log, or its training file if it is published in parts.
        train: The part to learn from, for a held-out score.
        test: The part to score.
        truth: The true edges between different labels, as text; None if they are not known.
        options: What every learner is told about this log.
    """

    events: jgem.Events
    train: jgem.Events
    test: jgem.Events
    truth: set[Pair] | None = None
    options: dict[str, Any] = field(default_factory=dict)


def load(folder: Path | str, name: str) -> Dataset:
    """Read one of `NAMES` from the folder that has a folder for each set."""
    if name not in NAMES:
        raise ValueError(f"no data set is called {name!r}; choose from {', '.join(NAMES)}")
    folder = Path(folder)
    if name in _SPLIT_IN_FILES:
        # Each sequence's first event is history, as in the published scores.
        train = jgem.read_events(folder / name / "train.csv.gz")
        return Dataset(train, train, jgem.read_events(folder / name / "test.csv.gz"))
    events = _read_whole(folder, name)
    truth = _read_truth(folder / name.partition("+")[0]) if name in WITH_TRUTH else None
    return Dataset(events, *jgem.split(events, 0.8), truth, dict(_OPTIONS.get(name, {})))


def _read_whole(folder: Path, name: str) -> jgem.Events:
    if name in _EXPORTS:
        file, options = _EXPORTS[name]
        return jgem.read_events(folder / file, **options)
    name, _, told = name.partition("+")
    if name == "swiss-quakes":
        return _read_quakes(folder / name / "catalog.csv.gz", marked=bool(told))
    if told == "topology":
        return jgem.with_topology(_read_whole(folder, name), folder / name / "topology.csv")
    if told == "ends":
        path = folder / name / "with_ends.csv.gz"
        return jgem.read_events(path, until="cleared", start="first", end="last")
    if name == "system-logs/Linux":
        return _read_syslog(folder / "system-logs/Linux.csv")
    path = folder / name / "events.csv.gz"
    if name in _LATHES:
        windows = _read_rows(folder / name / "windows.csv")
        start, end = (
            {row["sequence"]: float(row[side]) for row in windows} for side in ("start", "end")
        )
        return jgem.read_events(path, start=start, end=end)
    if name in _FROM_ZERO:
        return jgem.read_events(path, start=0)
    return jgem.read_events(path, start="first", end="last")


def _read_quakes(path: Path, marked: bool) -> jgem.Events:
    """The earthquakes from 1992 and of magnitude 2 or more, with that as a mark or in classes."""
    rows = _read_rows(path)
    times = np.array([row["time"] for row in rows], "datetime64[us]")
    magnitudes = np.array([float(row["magnitude"]) for row in rows])
    classes = np.digitize(magnitudes, _MAGNITUDE_CLASSES) - 1
    kept = (times >= np.datetime64("1992-01-01")) & (classes >= 0)
    if marked:
        return jgem.from_arrays(times[kept], ["quake"] * kept.sum(), mark=magnitudes[kept])
    names = np.array([f"M{least}" for least in _MAGNITUDE_CLASSES])
    return jgem.from_arrays(times[kept], names[classes[kept]])


def _read_syslog(path: Path) -> jgem.Events:
    """Syslog gives no year. This log lies within one summer, so any year will do."""
    rows = _read_rows(path)
    stamps = [f"2005 {row['Month']} {row['Date']} {row['Time']}" for row in rows]
    times = np.array([datetime.strptime(stamp, "%Y %b %d %H:%M:%S") for stamp in stamps], "M8[s]")
    return jgem.from_arrays(times, [row["EventId"] for row in rows])


def _read_truth(folder: Path) -> set[Pair]:
    rows = _read_rows(folder / "truth.csv")
    return {(row["parent"], row["child"]) for row in rows if row["parent"] != row["child"]}


def _read_rows(path: Path) -> list[dict[str, str]]:
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
