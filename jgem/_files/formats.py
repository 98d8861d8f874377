"""What a file's name says of its format."""

from pathlib import PurePath

COMPRESSED = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".lz4", ".snappy")
ARCHIVES = {".zip": "zip", ".tar": "tar", ".tgz": "tar"}
PARQUET = (".parquet", ".pq")
FEATHER = (".feather", ".arrow")
JSON = (".json", ".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
XES = (".xes",)
UNSUPPORTED = (".pkl", ".pickle", ".npy", ".npz", ".nwb", ".mat", ".h5", ".7z", ".rar")
NOT_TEXT = (*ARCHIVES, *PARQUET, *FEATHER, *WORKBOOKS, *XES, *UNSUPPORTED)


def format_of(name: PurePath | str) -> str:
    """The suffix that tells a file's format, under any that tells its compression."""
    path = PurePath(name)
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSED else path).suffix.lower()
