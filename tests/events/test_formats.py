"""One log in every container, encoding and format; and files past the limits."""

import bz2
import datetime
import gzip
import io
import json
import lzma
import sys
import tarfile
import zipfile

import openpyxl
import pandas as pd
import polars
import pyarrow as pa
import pytest

import jgem
from jgem import InputError
from jgem._files import decoding
from tests.events.logs import CLEAN, ROWS, assert_same, rows, seconds

FRAME = pd.DataFrame(
    {
        "Timestamp": pd.to_datetime(["2024-01-13 10:00:01", "2024-01-14 00:00:00"] * 2),
        "Activity": ["café", "B", "B", "007"],
        "case": [1, 1, 2, 2],
    }
)
XES = """<?xml version="1.0" encoding="UTF-8"?>
<log xes.version="1.0"><trace><string key="concept:name" value="x"/>
<event><string key="concept:name" value="A &amp; B"/>
<date key="time:timestamp" value="2024-01-13T10:00:00.5+02:00"/></event>
</trace>
</log>"""


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def tarred(content):
    packed, entry = io.BytesIO(), tarfile.TarInfo("logs/log.csv")
    entry.size = len(content)
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


PACKERS = {
    "log.csv.gz": gzip.compress,
    "LOG.CSV.GZ": gzip.compress,
    "plain.csv.gz": bytes,
    "log.csv.bz2": bz2.compress,
    "log.csv.xz": lzma.compress,
    "log.csv.zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "log.csv.lz4": lambda content: pa.compress(content, "lz4", asbytes=True),
    "log.csv.zip": lambda content: zipped({"log.csv": content, "__MACOSX/._log.csv": b"\0"}),
    "log.zip": lambda content: zipped({"logs/log.csv.gz": gzip.compress(content)}),
    "log.tar.gz": tarred,
}


@pytest.mark.parametrize("name", PACKERS)
def test_compression_and_archives(read, name):
    assert rows(read(PACKERS[name](CLEAN.encode()), name)) == ROWS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("name", ["é", "20 °C", "“ação” €"])
def test_encodings_are_found(read, monkeypatch, encoding, name):
    monkeypatch.setattr(decoding, "_BLOCK", 64)
    content = CLEAN + "7,A\r\n" * 30 + f"9,{name}\r\n" * 30
    events = read(content.encode(encoding))
    assert set(events.labels) == {"A", "B", name}
    assert ("cp1252" in events.notes[-1]) == (encoding == "cp1252")


def test_other_encodings_must_be_named(read, monkeypatch):
    content = CLEAN.replace("B", "Тревога").encode("cp1251")
    with pytest.raises(InputError, match="pass encoding="):
        read(content)
    assert read(content, encoding="cp1251").labels == ("A", "Тревога")
    monkeypatch.setattr(decoding, "_BLOCK", 64)
    with pytest.raises(InputError, match="not utf-8 text"):
        read((CLEAN + "7,é\n" * 50_000).encode() + b"9,\xe9\n")


WRITERS = {
    "log.xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1),
    "log.feather": FRAME.to_feather,
    "polars.arrow": lambda path: polars.from_pandas(FRAME).write_ipc(path),
    "log.parquet.gzip": lambda path: FRAME.to_parquet(path, compression="gzip"),
    "indexed.parquet": FRAME.set_index("Timestamp").rename_axis(None).to_parquet,
    "folder": lambda path: FRAME.to_parquet(path, partition_cols=["case"]),
    "lines.log": lambda path: FRAME.to_json(path, orient="records", lines=True, date_format="iso"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_frame_saved_in_any_format(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_same(jgem.read_events(tmp_path / name), jgem.from_frame(FRAME))


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table"])
def test_json_as_pandas_writes_it(read, orient):
    content = FRAME.to_json(orient=orient, date_format="iso")
    assert_same(read(content, "log.json"), jgem.from_frame(FRAME))


RECORDS = [{"time": time, "label": label} for time, label in ROWS]


@pytest.mark.parametrize(
    "document",
    [
        {"events": RECORDS},
        {"type": "export", "data": {"events": RECORDS, "users": [{"name": "x"}]}},
        {"time": [0.5, 2, 1200.25], "label": ["A", " B", "A"]},
        [{"meta": {"time": time}, "event": {"type": label}, "id": [1]} for time, label in ROWS],
    ],
)
def test_json_with_keys_around_or_within_its_records(read, document):
    assert rows(read(json.dumps(document), "log.json")) == ROWS


def test_json_lines_may_have_comments_between_them(read):
    lines = "".join(f"// a remark\n{json.dumps(record)}\n" for record in RECORDS)
    assert rows(read(lines, "log.jsonl")) == ROWS


def test_two_logs_in_one_json_file_are_refused(read):
    with pytest.raises(InputError, match="'train', 'test' each hold records"):
        read(json.dumps({"train": RECORDS, "test": RECORDS}), "log.json")


def test_the_sheet_that_holds_a_log_is_found_or_asked_for(read):
    day = datetime.date(2024, 1, 13)
    log = [["Report"], [], ["Date", "Time", "Event"], [day, datetime.time(9, 30), 7]]
    events = read(workbook(Notes=[["Made on", day]], Log=log), "log.xlsx")
    assert rows(events) == [(*seconds("2024-01-13T09:30"), 7)]
    both = workbook(January=log, February=[*log, [day, None, 8]])
    with pytest.raises(InputError, match=r"'January', 'February' could each.*sheet="):
        read(both, "log.xlsx")
    with pytest.raises(InputError, match=r"missing time.* row 5 of .*\[February\]"):
        read(both, "log.xlsx", sheet=["January", "February"])


def test_xes(read):
    events = read(gzip.compress(XES.encode()), "log.xes.gz")
    assert (rows(events), events.zoned) == (
        [(*seconds("2024-01-13T08:00:00.5"), "A & B", "x")],
        True,
    )
    with pytest.raises(InputError, match="truncated"):
        read(XES.removesuffix("</log>"), "log.xes")
    with pytest.raises(InputError, match="XES log cannot be read"):
        read(XES.replace("</event>", "</evnt>"), "log.xes")


def test_several_files_are_one_log(tmp_path):
    (tmp_path / "a.csv").write_text("time,label\n01/02/2024,7\n")
    (tmp_path / "b.csv").write_text("Label;Time\n8;13/02/2024\n")
    (tmp_path / "c.csv").write_text("time,label\n")
    (tmp_path / "d.json").write_text('{"time": "14/02/2024", "label": 7}')
    expected = list(zip(seconds("2024-02-01", "2024-02-13", "2024-02-14"), [7, 8, 7], strict=True))
    assert rows(jgem.read_events(tmp_path / "*.csv")) == expected[:2]
    assert rows(jgem.read_events([tmp_path / "*", tmp_path / "a.csv"])) == expected
    for content, message in (
        ("time,label\n\nnever,7\n", r"row 3 of .*c\.csv"),
        ("time,label,device\n15/02/2024,7,x\n", r"c\.csv gives 'time', 'label', 'device'"),
    ):
        (tmp_path / "c.csv").write_text(content)
        with pytest.raises(InputError, match=message):
            jgem.read_events(tmp_path / "*.csv")
    with pytest.raises(InputError, match="matches it as a pattern"):
        jgem.read_events(tmp_path / "*.tsv")
    with pytest.raises(InputError, match=r"only Parquet files.*\*\.csv"):
        jgem.read_events(tmp_path)


def test_easytpps_sequences_stay_apart_across_files(read):
    record = json.dumps({"seq_idx": 0, "time_since_start": [0, 1], "type_event": [0, 1]})
    assert len(read(zipped({"train.json": record, "test.json": record}), "all.zip").sequences) == 2


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert rows(jgem.read_events("-")) == ROWS


@pytest.mark.parametrize("name", ["log.csv.gz", "log.csv.xz", "log.zip", "log.tar.gz", "log.xlsx"])
def test_a_file_that_unpacks_to_too_much_is_refused(read, monkeypatch, name):
    monkeypatch.setattr("jgem._files.sources.EXPANSION_FLOOR", 100_000)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        read(PACKERS.get(name, PACKERS["log.csv.zip"])(b"1,A\n" * 1_000_000), name)


@pytest.mark.parametrize(
    ("limit", "content", "name"),
    [
        ("json_logs.MAX_JSON_BYTES", json.dumps(RECORDS), "log.json"),
        ("converted.MAX_XML_BYTES", XES, "log.xes"),
        ("sources.MAX_FILES", zipped(dict.fromkeys("abc", CLEAN)), "log.zip"),
    ],
    ids=["JSON", "XES", "files"],
)
def test_other_limits(read, monkeypatch, limit, content, name):
    monkeypatch.setattr(f"jgem._files.{limit}", 2)
    with pytest.raises(InputError, match=r"larger than the limit|may hold 1 to 2"):
        read(content, name)


@pytest.mark.skipif(sys.platform != "linux", reason="only there is the memory capped")
def test_a_stray_cell_in_a_sheets_far_corner_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "time", "oops"
    book.save(tmp_path / "log.xlsx")
    with pytest.raises(InputError, match="stray cell"):
        jgem.read_events(tmp_path / "log.xlsx")
