"""Read Parquet and Feather files, and folders of Parquet files."""

from pathlib import Path

import pyarrow as pa
import pyarrow.dataset

from jgem._errors import InputError
from jgem._events.assemble import check_size
from jgem._files.columns import HEAD_ROWS, Wanted
from jgem._files.tables import Table


def read_columnar(path: Path, kind: str, wanted: Wanted) -> Table:
    """Read the chosen columns. Subfolders such as `device=north` give a column each."""
    try:
        source = pyarrow.dataset.dataset(path.absolute(), format=kind.lower(), partitioning="hive")
        if not source.files:
            raise InputError("there are no events: the folder holds no files")
        check_size(source.count_rows())
        names = source.schema.names
        chosen = wanted.choose(
            names, lambda at: source.head(HEAD_ROWS, columns=[names[at]]).column(0).to_pylist()
        )
        table = source.to_table(columns=[names[at] for at in chosen.used])
    except (pa.ArrowException, OSError, OverflowError) as error:
        cause = str(error).rpartition("': ")[2]  # what comes before repeats the path
        if path.is_dir():
            raise InputError(
                f"a folder must hold only Parquet files ({cause}): for others, pass a pattern "
                f"such as {str(path / '*.csv')!r}"
            ) from None
        raise InputError(f"this {kind} file cannot be read: {cause}") from None
    return Table(names, chosen, dict(zip(chosen.used, table.columns, strict=True)))
