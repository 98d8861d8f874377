"""The command: choosing checks, exit codes, reports and resuming. The checks here are toys."""

import json
import re
import threading
from types import SimpleNamespace

import pytest

from jgem._cli import main
from validation import command
from validation.check import Check
from validation.checks import CHECKS
from validation.evidence import MAX_COMPARISONS, at_least, claim, control, exactly, mean, near
from validation.figures import Panel, line, points

pytestmark = pytest.mark.slow


def sound(trial):
    draws = trial.rng.normal(size=trial.pick(200, 400))
    yield claim("a <b>mean</b> [of] draws", mean(draws), near(0))
    yield control("a shifted mean", mean(draws), at_least(1))


def drawn(trial):
    yield from sound(trial)
    yield Panel("Toy", "x", "y", [points("a", [1, 2], exactly([3, 4])), line("a", [1, 2], 3)], "xy")


def false_claim(trial):
    yield from sound(trial)
    yield claim("wrong", exactly(1), near(0))


def surviving_control(trial):
    yield from sound(trial)
    yield control("right after all", exactly(0), near(0))


def no_control(trial):
    yield claim("unchallenged", exactly(0), near(0))


def broken(trial):
    yield from sound(trial)
    raise RuntimeError("no luck")


def overspent(trial):
    yield from sound(trial)
    yield claim("too many", exactly([0] * MAX_COMPARISONS), near(0))


def interrupted(trial):
    raise KeyboardInterrupt


def untouchable(trial):
    raise AssertionError("this check should not have run")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "200")

    def invoke(*arguments, **checks):
        toys = {name: Check(name, "Title", "Method.", code) for name, code in checks.items()}
        monkeypatch.setattr(command, "CHECKS", toys)
        try:
            status = main(["validate", *arguments, "--out", str(tmp_path)])
        except SystemExit as stop:
            status = stop.code
        stdout, stderr = capsys.readouterr()
        return SimpleNamespace(exit_code=status, stdout=stdout, stderr=stderr)

    return invoke


@pytest.fixture
def results(tmp_path):
    return lambda: json.loads((tmp_path / "results.json").read_text("utf-8"))


def test_a_passing_run_writes_a_table_a_page_and_json(run, results, tmp_path):
    outcome = run(first=drawn)
    assert outcome.exit_code == 0
    assert "a <b>mean</b> [of] draws" in outcome.stdout
    assert re.search(r"≤ -0\.\d+, ≥ 0\.\d+ +holds", outcome.stdout)
    assert "1/1 first: passed" in outcome.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "results.json"]
    assert (results()["passed"], results()["comparisons"]) == (True, 2)

    page = (tmp_path / "report.html").read_text("utf-8")
    assert "a &lt;b&gt;mean&lt;/b&gt;" in page
    assert [link[:22] for link in re.findall(r'(?:src|href)="([^"]*)', page)] == [
        "#first",
        "data:image/png;base64,",
    ]


@pytest.mark.parametrize("check", [false_claim, surviving_control, no_control, broken, overspent])
def test_a_failure_sets_the_exit_code_and_later_checks_still_run(run, results, check):
    assert run(first=check, second=sound).exit_code == 1
    assert not results()["passed"]
    assert results()["checks"][1]["passed"]


def test_an_error_is_shown_with_the_findings_before_it(run, results):
    assert "RuntimeError: no luck" in run(first=broken).stdout
    assert len(results()["checks"][0]["findings"]) == 2


def test_a_result_depends_on_seed_and_level_but_not_on_other_checks(run, results):
    def measured(*arguments):
        run(*arguments, first=sound, second=sound)
        return results()["checks"][-1]["findings"][0]["measured"]

    together = measured()
    assert measured("second") == together
    assert len(results()["checks"]) == 1
    assert together not in (measured("first"), measured("--seed", "1"), measured("--full"))


def test_theorems_run_beside_the_other_checks_and_are_reported_in_order(run, results):
    both = threading.Barrier(2, timeout=30)

    def meets_the_other(trial):
        both.wait()
        yield from sound(trial)

    assert run(power=meets_the_other, rates=meets_the_other).exit_code == 0
    assert [check["name"] for check in results()["checks"]] == ["power", "rates"]


def test_an_unknown_name_is_refused_before_any_work(run, tmp_path):
    outcome = run("first", "frist", first=untouchable)
    assert outcome.exit_code == 2
    assert "frist" in outcome.stderr
    assert not list(tmp_path.iterdir())


def test_an_interrupted_run_resumes_once(run, results):
    run(first=drawn, second=sound)
    whole = results()["checks"]
    assert run(first=drawn, second=interrupted).exit_code != 0

    outcome = run(first=untouchable, second=sound)
    assert outcome.exit_code == 0
    assert "kept from an interrupted run" in outcome.stderr
    assert [check | {"seconds": 0} for check in results()["checks"]] == [
        check | {"seconds": 0} for check in whole
    ]
    assert run(first=false_claim, second=sound).exit_code == 1


@pytest.mark.parametrize("change", [["--seed", "1"], ["--full"]])
def test_other_settings_do_not_resume(run, change):
    run(first=sound, second=interrupted)
    assert run(*change, first=false_claim, second=sound).exit_code == 1


def test_changed_code_does_not_resume(run, monkeypatch, tmp_path_factory):
    source = tmp_path_factory.mktemp("package") / "__init__.py"
    source.write_text("version = 1")
    monkeypatch.setattr("jgem.__file__", str(source))
    run(first=sound, second=interrupted)
    source.write_text("version = 2")
    assert run(first=false_claim, second=sound).exit_code == 1


def test_a_failure_is_kept_but_an_error_is_tried_again(run, results):
    run(first=false_claim, second=broken, third=interrupted)
    run(first=sound, second=sound, third=sound)
    assert [check["passed"] for check in results()["checks"]] == [False, True, True]


def test_every_check_is_listed_and_described(pytestconfig):
    modules = (pytestconfig.rootpath / "validation" / "checks").glob("[a-z]*.py")
    assert set(CHECKS) == {path.stem for path in modules}
    assert all(check.title and check.method for check in CHECKS.values())
