"""Reading CSV against `pandas.read_csv` with date parsing, and `from_arrays` at scale.

Run as `python -m benchmarks.reading`. Reading is host work: no JAX backend takes part. jgem's
time covers the whole way to `Events`, with sorting and finding the clock; pandas's ends at a frame.
"""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

import jgem

LAYOUTS = {
    "ISO dates": ("%Y-%m-%d %H:%M:%S", "s"),
    "ISO dates with milliseconds and Z": ("%Y-%m-%dT%H:%M:%SZ", "ms"),
    "US dates with AM and PM": ("%m/%d/%Y %I:%M:%S %p", "s"),
}


def best_time(work: Callable[[], Any], repeats: int) -> float:
    """The least wall-clock time of several runs, in seconds."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return min(seconds)


def logs(rows: int) -> dict[str, pd.DataFrame]:
    """Logs of a year, with 50 labels and 1,000 sequences, in the order of time unless shuffled."""
    random = np.random.default_rng(0)
    lags = np.sort(random.integers(0, 365 * 86_400_000, rows))
    dates = np.datetime64("2023-01-01", "ms") + lags.astype("m8[ms]")
    times = {
        name: pc.strftime(pa.array(dates.astype(f"M8[{unit}]")), layout).to_pandas()
        for name, (layout, unit) in LAYOUTS.items()
    }
    times["ISO dates, shuffled"] = random.permutation(times["ISO dates"])
    times["numbers"] = lags / 1000
    labels = np.array([f"alarm {kind}" for kind in range(50)])[random.integers(0, 50, rows)]
    others = {"label": labels, "sequence": random.integers(0, 1000, rows)}
    return {name: pd.DataFrame({"time": column, **others}) for name, column in times.items()}


def reading(rows: int, repeats: int) -> None:
    """Time both readers on each log."""
    print(f"{rows:,} rows; pandas {pd.__version__}, Arrow {pa.__version__}; best of {repeats}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for name, frame in logs(rows).items():
            frame.to_csv(path, index=False)
            parse_dates = False if name == "numbers" else ["time"]
            # pandas cannot infer this layout from every first row, so it is told.
            told = LAYOUTS[name][0] if name.startswith("US") else None
            peer: Callable[..., Any] = partial(
                pd.read_csv, path, parse_dates=parse_dates, date_format=told
            )
            assert peer(nrows=9)["time"].dtype.kind in "Mf"
            ours = best_time(partial(jgem.read_events, path), repeats)
            theirs = best_time(peer, repeats)
            print(f"{name}: jgem {ours:.2f} s, pandas {theirs:.2f} s, ratio {ours / theirs:.2f}")


def building(count: int) -> None:
    """Time `from_arrays`, and measure the memory that it takes beyond its input."""
    random = np.random.default_rng(0)
    times, labels = random.exponential(size=count).cumsum(), random.integers(0, 100, count)
    cases = {
        "sorted, continuous": lambda: (times, labels),
        "sorted, on a clock": lambda: (times.round(2), labels),
        "shuffled, 1,000 sequences": lambda: (
            random.permutation(times).round(2),
            labels,
            random.integers(0, 1000, count),
        ),
    }
    for name, make in cases.items():
        build = partial(jgem.from_arrays, *make())
        tracemalloc.start()
        seconds = best_time(build, 1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{count:,} events, {name}: {seconds:.2f} s, {peak / 1e6:,.0f} MB at the peak")


def main() -> None:
    """Run both benchmarks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="0 skips reading")
    parser.add_argument("--events", type=int, default=20_000_000, help="0 skips from_arrays")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.rows:
        reading(options.rows, options.repeats)
    if options.events:
        building(options.events)


if __name__ == "__main__":
    main()
