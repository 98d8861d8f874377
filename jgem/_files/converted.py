"""Read workbooks and XES logs, which another process converts.

Their libraries are written in Rust. They hold a whole file in memory, abort when that runs out,
and may panic on a damaged file. In a process of its own, each of these ends in a message.
"""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any

from jgem._errors import InputError
from jgem._events.names import listed
from jgem._files.columns import Wanted
from jgem._files.delimited import header_of, read_delimited
from jgem._files.sources import most_unpacked
from jgem._files.tables import Table
from jgem._limits import MAX_CONVERSION_MEMORY, MAX_XML_BYTES


def read_workbook(path: Path, wanted: Wanted, sheet: Any, scratch: Path) -> dict[str, Table]:
    """The sheets that the user named, or else the one that holds a log."""
    size, limit = path.stat().st_size, min(most_unpacked(path), MAX_XML_BYTES)
    if zipfile.is_zipfile(path):
        try:
            with zipfile.ZipFile(path) as archive:
                size = sum(entry.file_size for entry in archive.infolist())
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise InputError(f"this workbook cannot be read: {error}") from None
    if size > limit:
        raise InputError(
            f"the workbook unpacks to more than the limit of {limit / 1e6:,.0f} MB: save it as CSV"
        )
    _convert("workbook", path, scratch)
    names = json.loads((scratch / "sheets.json").read_text())
    files = {name: scratch / f"{number}.csv" for number, name in enumerate(names)}
    chosen = [sheet] if isinstance(sheet, str | int) else sheet or _sheets_with_logs(files, wanted)
    if unknown := [name for name in chosen if str(name) not in files]:
        raise InputError(f"sheet={unknown[0]!r} is not one of the sheets {listed(names, 30)}")
    return {str(name): read_delimited(files[str(name)], wanted, ",") for name in chosen}


def read_xes(path: Path, wanted: Wanted, scratch: Path) -> Table:
    """A row for each event, with the columns that pm4py would give."""
    from jgem._files.columnar import read_columnar

    if path.stat().st_size > MAX_XML_BYTES:
        raise InputError(
            f"the XES log is larger than the limit of {MAX_XML_BYTES / 1e6:,.0f} MB: "
            "convert it to CSV or Parquet"
        )
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 4096, 0))
        if b"</log>" not in file.read():  # rustxes would give the traces before the cut
            raise InputError("this XES log is truncated, or not XES: it does not end in </log>")
    _convert("xes", path, scratch)
    return read_columnar(scratch / "log.feather", "Feather", wanted)


def _sheets_with_logs(files: dict[str, Path], wanted: Wanted) -> list[str]:
    """The one sheet that names a time and a label, or else a time, or else that is filled."""
    filled = [name for name, path in files.items() if path.stat().st_size]
    if not filled:
        raise InputError("there are no events: the workbook is empty")
    headers = {name: header_of(files[name], wanted, ",")[0].names for name in filled}
    timed = [name for name in filled if wanted.finds("time", headers[name])]
    fitting = [name for name in timed if wanted.finds("label", headers[name])] or timed or filled
    if len(fitting) > 1:
        raise InputError(
            f"the sheets {listed(fitting, 30)} could each hold the log: choose one, or several, "
            "with sheet="
        )
    return fitting


def _convert(form: str, path: Path, scratch: Path) -> None:
    script = Path(__file__).with_name("convert.py")
    command = [sys.executable, "-P", script, form, path, scratch, str(MAX_CONVERSION_MEMORY)]
    settings = {
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        "POLARS_MAX_THREADS": "1",  # each thread's stack counts against the cap
        "RUST_BACKTRACE": "0",
    }
    done = subprocess.run(
        command,  # type: ignore[arg-type]
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=os.environ | settings,
        errors="replace",
    )
    what = "XES log" if form == "xes" else form
    if done.returncode and re.search("memory allocation|Cell limit", done.stderr):
        raise InputError(
            f"the {what} is too large for the memory, whose limit is "
            f"{MAX_CONVERSION_MEMORY / 1e9:g} GB: save it as CSV"
            + ", or clear any stray cell far from the table"
            * (form == "workbook")
        )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2][:200]
        raise InputError(f"this {what} cannot be read: {cause or f'status {done.returncode}'}")
