"""Turn a workbook into CSV files, or an XES log into a Feather file. Run by `converted.py`.

Usage: python convert.py FORM SOURCE FOLDER MEMORY
"""

import csv
import json
import sys
from pathlib import Path

MOST_CELLS = 50_000_000  # in a sheet, up to its last row and column; more would fill the memory


def convert_workbook(source: Path, folder: Path) -> None:
    """Write each visible sheet as `0.csv`, `1.csv` and so on, and their names as `sheets.json`."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with source.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    wanted = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
    names = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == wanted]
    for number, name in enumerate(names):
        sheet = book.get_sheet_by_name(name)
        if sheet.total_height * sheet.total_width > MOST_CELLS:
            raise MemoryError
        rows = sheet.to_python(skip_empty_area=False)
        with (folder / f"{number}.csv").open("w", encoding="utf-8", newline="") as text:
            csv.writer(text).writerows(map(_as_shown, row) for row in rows)
    (folder / "sheets.json").write_text(json.dumps(names))


def _as_shown(cell: object) -> object:
    """A workbook holds every number as a float, and shows the whole ones as integers."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def convert_xes(source: Path, folder: Path) -> None:
    """Write a row for each event to `log.feather`. XES's dates have offsets, and come in UTC."""
    import polars
    import rustxes

    log, _ = rustxes.import_xes(str(source), print_debug=False)
    log = log.with_columns(polars.col(polars.Datetime).dt.replace_time_zone("UTC"))
    log.write_ipc(folder / "log.feather", compat_level=polars.CompatLevel.oldest())


def main(form: str, source: str, folder: str, memory: str) -> None:
    """Convert within some bytes of memory, or exit with the cause."""
    if sys.platform == "linux":
        import resource

        caps = [cap for cap in resource.getrlimit(resource.RLIMIT_DATA) if cap > 0]
        resource.setrlimit(resource.RLIMIT_DATA, (min([int(memory), *caps]),) * 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        (convert_xes if form == "xes" else convert_workbook)(Path(source), Path(folder))
    except MemoryError:
        sys.exit("memory allocation failed")
    except BaseException as error:  # a panic in Rust is no Exception
        sys.exit(" ".join(str(error).rpartition("` value: ")[2].split()))


if __name__ == "__main__":
    main(*sys.argv[1:])
