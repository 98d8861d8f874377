"""The command line, as a user meets it."""

import dataclasses
import json
import math
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

import jgem
from jgem._cli.cache import trim
from jgem._files.storage import KINDS
from tests.show.models import HOSTILE, chain, fitted, log, mixed, strict_json

CACHE = "JAX_COMPILATION_CACHE_DIR"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="moves the cache folder by XDG")
pytestmark = pytest.mark.usefixtures("folder")


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, env=os.environ | environment, check=True)


def test_learn_says_how_it_read_the_log_and_what_it_found(run, folder):
    out = run("learn log.csv --start 0 --end 1500 --rates --plot g.svg --edges e.csv").out
    assert f"log.csv: {len(log()):,} events, 3 labels, 1 sequence" in out
    for expected in ("'time'", "'label'", "clock: ", "observed: (0, 1500]", "Rate of C"):
        assert expected in out
    assert any(line.split()[:2] == ["A", "B"] and "excites" in line for line in out.splitlines())
    assert "<svg" in (folder / "g.svg").read_text(encoding="utf-8")
    assert "A,B" in (folder / "e.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", KINDS)
def test_json_holds_the_edges_of_the_saved_model(run, kind):
    printed = run(f"learn log.csv --start 0 --end 1500 --model {kind} --json --out m.jgem")
    record, edges = strict_json(printed.out), jgem.edges(jgem.load("m.jgem"))
    assert record["edges"] == json.loads(json.dumps([dataclasses.asdict(edge) for edge in edges]))
    assert (edges[0].parent, edges[0].child) == ("A", "B")
    assert (record["model"], record["converged"], record["data"]["end"]) == (kind, True, 1500)
    assert "clock: " in printed.err
    assert strict_json(run("show m.jgem --json").out)["edges"] == record["edges"]


@pytest.mark.parametrize("kind", KINDS)
def test_any_saved_model_scores_and_simulates(run, kind):
    jgem.save(fitted(kind), "m.jgem")
    record = strict_json(run("score m.jgem log.csv --start 0 --end 1500 --json").out)
    assert record["log_likelihood"] == pytest.approx(jgem.log_likelihood(fitted(kind), log()))
    rows = run("simulate m.jgem --duration 50 --seed 1").out.splitlines()[1:]
    assert len(rows) == len(jgem.simulate(1, fitted(kind), 50)) > 0


def test_the_papers_search_takes_its_first_window_and_constraints(run):
    [edge] = strict_json(run("learn log.csv --search 1 --json").out)["edges"]
    assert (edge["parent"], edge["child"], edge["windows"]) == ("A", "B", [[0, 1]])
    edges = strict_json(run("learn log.csv --search 1 --forbid A B --json").out)["edges"]
    assert ("A", "B") not in [(edge["parent"], edge["child"]) for edge in edges]


@pytest.fixture
def calls(monkeypatch):
    """Each learner's name and keywords. The learners themselves return a model with a link."""
    seen = []
    for kind in KINDS:

        def learn(_, kind=kind, **keywords):
            seen.append((kind, keywords))
            return jgem.tgem.Fit(mixed(), np.float64(0), np.int32(0))

        monkeypatch.setattr(getattr(jgem, kind), "learn", learn)
    return seen


@pytest.mark.parametrize(
    ("flags", "expected"),
    [("", ("loglinear", {})), ("--rates", ("tgem", {})), ("--width 2", ("par", {"width": 2}))],
)
def test_the_options_choose_the_model(run, calls, flags, expected):
    run(f"learn log.csv {flags}")
    assert calls == [expected]


@pytest.mark.parametrize("kind", KINDS)
def test_every_learner_gets_the_same_options(run, calls, kind):
    flags = "--fdr 0.1 --horizon 2 --forbid A B --forbid B A --require C B --no-self-loops"
    run(f"learn log.csv --model {kind} {flags} --input C --no-context --max-windows 3")
    limits = {"fdr": 0.1, "horizon": 2, "max_windows": 3, "self_loops": False, "context": False}
    named = {"forbidden": [["A", "B"], ["B", "A"]], "required": [["C", "B"]], "inputs": ["C"]}
    assert calls == [(kind, limits | named)]


def test_constraints_and_a_horizon_reach_the_result(run):
    command = "learn log.csv --start 0 --end 1500 --horizon 0.5 --require C A --json"
    edges = strict_json(run(command).out)["edges"]
    assert {(edge["parent"], edge["child"]) for edge in edges} == {("A", "B"), ("C", "A")}
    assert max(edge["windows"][-1][1] for edge in edges) <= 0.5
    assert edges[0]["p_value"] < 0.01


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--forbid A Z", "'Z' is not one of the labels"),
        ("--require A B --require C B --max-windows 1", "--max-windows=1 leaves no room"),
    ],
)
def test_a_learners_refusal_is_in_the_commands_words(run, flags, message):
    assert message in run(f"learn log.csv {flags}", status=1).err


def test_links_are_printed_written_and_in_the_json(run, calls, folder):
    assert "\n\n1 link: " in run("learn log.csv --links links.csv").out
    assert (folder / "links.csv").read_text(encoding="utf-8").splitlines()[1].startswith("B,C,")
    record = strict_json(run("learn log.csv --json").out)
    assert [link["labels"] for link in record["links"]] == [["B", "C"]]
    assert [edge["p_value"] for edge in record["edges"]] == [0.003]


def test_the_demo_recovers_the_household(run):
    assert run("demo").out.endswith("Found 5 of the 5 true edges, and 0 false edges.\n")


def test_score_uses_the_readers_options(run, folder):
    rows = "13/01/2024,00:00:10,A", "13/01/2024,00:00:15,B", "13/01/2024,00:00:16,"
    (folder / "odd.csv").write_text("\n".join(["d,t,what", *rows]))
    flags = "--time d --time t --label what --drop-missing --check --json"
    window = "--start", "2024-01-13 00:00:00", "--end", "2024-01-13 00:00:20"
    layout = "--time-format", "%d/%m/%Y %H:%M:%S"
    record = strict_json(run(f"score chain.jgem odd.csv {flags}", *window, *layout).out)
    # Base rates sum to 0.7, and A and B each add 0.4 to another's for one second.
    assert record["log_likelihood"] == pytest.approx(math.log(0.3 * 0.2) - 0.7 * 20 - 2 * 0.4)
    assert (record["counts"], len(record["p_values"])) == ([1, 1, 0], 3)
    assert any("dropped" in note for note in record["data"]["notes"])


def test_score_prints_a_row_for_each_label(run):
    assert [line[0] for line in run("score chain.jgem log.csv").out.splitlines()[-3:]] == [*"ABC"]


def test_simulate_writes_a_log_that_reads_back(run, folder):
    run("simulate chain.jgem --duration 200 --seed 3 --out new.csv")
    expected, found = jgem.simulate(3, chain("ABC"), 200), jgem.read_events("new.csv")
    np.testing.assert_allclose(found.times, expected.times, atol=1e-6)
    np.testing.assert_array_equal(found.codes, expected.codes)
    printed = run("simulate chain.jgem --duration 200 --seed 3").out
    assert printed.splitlines() == (folder / "new.csv").read_text(encoding="utf-8").splitlines()
    assert 1000 < len(run("simulate chain.jgem").out.splitlines()) < 15_000


def test_json_has_null_for_an_infinite_effect(run):
    jgem.save(jgem.tgem.model(jgem.tgem.structure({"A": {"A": [1]}}), {"A": [1, 0]}), "m.jgem")
    record = strict_json(run("show m.jgem --json --rates").out)
    assert record["edges"][0]["effect"] is None
    assert [state["rate"] for state in record["rates"][0]["states"]] == [1, 0]


def test_top_cuts_the_table(run):
    jgem.save(chain(range(41)), "m.jgem")
    assert run("show m.jgem --top 2").out.endswith("... and 38 weaker edges\n")
    assert run("show m.jgem --top 0").out.count("excites") == 40


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("", 2, "required"),
        ("learn log.csv --horizon nan", 2, "positive number"),
        ("learn log.csv --model hawkes", 2, "invalid choice"),
        ("learn log.csv --fdr 1", 2, "between 0 and 1"),
        ("learn log.csv --max-windows 0", 2, "from 1"),
        ("learn log.csv --forbid A", 2, "2 arguments"),
        ("learn log.csv --model par --search 1", 1, "--search needs a tgem model"),
        ("learn log.csv --search 1 --width 1", 1, "--width needs a par model"),
        ("learn log.csv --search 1 --fdr 0.1", 1, "does not take --fdr"),
        ("learn log.csv --edges e.csv --links e.csv", 1, "overwrite the file of --edges"),
        ("learn log.csv --links links.xlsx", 1, "files are not written"),
        ("simulate chain.jgem --seed -1", 2, "whole number"),
        ("learn absent.csv", 1, "absent.csv"),
        ("learn log.csv --label kind", 1, "kind"),
        ("learn gap.csv --json", 1, "--drop-missing"),
        ("learn log.csv --out ./log.csv", 1, "overwrite the input"),
        ("learn log.csv --out a.png --plot a.png", 1, "overwrite the file of --out"),
        ("learn log.csv --out nowhere/m.jgem", 1, "does not exist"),
        ("learn log.csv --edges .", 1, "is a folder"),
        ("learn log.csv --plot graph.doc", 1, "must end in"),
        ("learn log.csv --model par --rates", 1, "no rate tables"),
        ("score log.csv chain.jgem", 1, "not a saved jgem model"),
        ("simulate chain.jgem --out chain.jgem", 1, "overwrite the input"),
    ],
)
def test_an_error_is_one_line_before_any_work(run, folder, command, status, message):
    (folder / "gap.csv").write_text("time,label\n1,A\n2,\n3,A\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    printed = run(command, status=status)
    [line] = printed.err.splitlines()
    assert line.startswith("jgem: error: ")
    assert message in line
    assert printed.out == ""
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_second_name_for_the_input_is_not_overwritten(run, folder):
    (folder / "alias.csv").hardlink_to("log.csv")
    assert "overwrite the input" in run("learn log.csv --edges alias.csv", status=1).err


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (ZeroDivisionError, 1)])
def test_a_surprise_is_one_line_too(run, monkeypatch, error, status):
    def fail(*_):
        raise error

    monkeypatch.delenv("JGEM_TRACEBACK")
    monkeypatch.setattr(jgem.loglinear, "learn", fail)
    assert len(run("learn log.csv", status=status).err.splitlines()) == 1


INTERRUPTED = """
import gc, os, signal, sys
import jgem._cli.report
from jgem._cli import main

def draw(*_):  # as JAX's own callback does, where Python discards any exception
    gc.callbacks.append(lambda *_: os.kill(os.getpid(), signal.SIGINT) or sum(range(9)))
    gc.collect()

signal.signal(signal.SIGINT, signal.default_int_handler)
jgem._cli.report._draw = draw
sys.exit(main("show chain.jgem --edges edges.csv --plot graph.png".split()))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_is_never_lost_and_leaves_the_outputs_untouched(folder):
    (folder / "edges.csv").write_text("earlier")
    before = set(folder.iterdir())
    done = subprocess.run([sys.executable, "-c", INTERRUPTED], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "jgem: error: interrupted\n")
    assert (set(folder.iterdir()), (folder / "edges.csv").read_text()) == (before, "earlier")


@pytest.mark.parametrize(
    "command", ["learn absent.csv --edges out.xlsx", "simulate absent.jgem --out out.csv.xz"]
)
def test_a_format_that_is_not_written_is_refused_before_the_work(run, command):
    assert "files are not written" in run(command, status=1).err


def test_reading_options_and_several_files(run, folder):
    (folder / "a.csv").write_text("time,what\n1700000000000,x\n")
    (folder / "b.csv").write_text("time,what\n1700000002000,y\n")
    jgem.save(chain(["event"]), "one.jgem")
    assert "--label, or pass --no-label" in run("score one.jgem a.csv b.csv", status=1).err
    command = "score one.jgem ?.csv --no-label --unit ms --timezone Asia/Tokyo --json --start"
    data = strict_json(run(command, "2023-11-15 07:13:19").out)["data"]
    assert (data["events"], data["dated"], data["duration"]) == (2, True, 3)
    assert "overwrite the input" in run("learn ?.csv --edges b.csv", status=1).err


def test_help_does_not_import_jax():
    done = python("-X", "importtime", "-m", "jgem", "learn", "--help")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert b"--time-format" in done.stdout
    assert "argparse" in imported
    assert not imported & {"jax", "numpy", "pandas"}


def test_labels_stay_text_on_a_terminal_that_cannot_show_them():
    jgem.save(chain(HOSTILE), "m.jgem")
    out = python("-m", "jgem", "show", "m.jgem", PYTHONIOENCODING="ascii").stdout
    assert b"\x1b" not in out
    assert all(text in out for text in (b"[red]", b"=1+1", rb"\u8b66\u5831"))


@pytest.fixture
def cache(folder, monkeypatch):
    """Where the command keeps compiled code, for a user who has not set up JAX's cache."""
    for name in (CACHE, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    return folder / "cache" / "jgem" / "compiled"


@on_linux
def test_compiled_code_is_kept_and_half_an_entry_is_replaced(cache):
    command = "-m", "jgem", "score", "chain.jgem", "log.csv"
    first = python(*command)
    entry = max(cache.iterdir(), key=lambda path: path.stat().st_size)
    entry.write_bytes(entry.read_bytes()[:100])
    second = python(*command)
    assert (first.stderr, second.stderr, second.stdout) == (b"", b"", first.stdout)
    assert entry.stat().st_size > 100


def chosen_cache(**environment):
    code = "import os, jgem._cli.cache as c; c.keep_compiled_code(); print(os.getenv(%r))"
    done = python("-c", code % CACHE, **environment)
    return (done.stdout + done.stderr).decode().strip()


@on_linux
def test_the_cache_gives_way_to_the_user_and_to_a_folder_that_cannot_be_made(cache, folder):
    assert chosen_cache(JAX_COMPILATION_CACHE_DIR="mine") == "mine"
    assert chosen_cache(JAX_ENABLE_COMPILATION_CACHE="false") == "None"
    assert chosen_cache(XDG_CACHE_HOME=str(folder / "log.csv")) == "None"
    assert not cache.exists()
    assert chosen_cache() == str(cache)


def test_main_changes_no_setting_of_its_caller(run, cache):
    before = dict(jax.config.values), dict(os.environ)
    run("show chain.jgem")
    assert (dict(jax.config.values), dict(os.environ)) == before
    assert not cache.exists()


def test_the_cache_loses_its_least_recently_used_entries(folder):
    for name, read, written in (("a", 9, 1), ("b", 2, 2), ("c", 3, 3)):
        (folder / f"{name}-cache").write_bytes(bytes(100))
        os.utime(folder / f"{name}-cache", (read, written))
    trim(folder, 250)
    assert sorted(path.name for path in folder.glob("*-cache")) == ["a-cache", "c-cache"]
    assert (folder / "log.csv").exists()


def test_what_a_user_knows_is_read_from_flags(run, folder):
    (folder / "net.csv").write_text("time,label,device,size,off\n1,A,x,2,3\n4,B,y,1,\n8,C,x,5,9\n")
    (folder / "links.csv").write_text("from,to\nx,y\n")
    (folder / "load.csv").write_text("time,load\n0,1\n5,2\n")
    flags = "--observed 0 5 --observed 7 10 --mark size --until off --covariates load.csv"
    out = run(f"score chain.jgem net.csv {flags} --topology links.csv").out
    for words in ("mark 'size', until 'off'", "16 in all, without 2 gaps", "1 pair", ": load"):
        assert words in out
    assert "overwrite" in run("learn net.csv --topology links.csv --edges links.csv", status=1).err
