"""The results as a table for the terminal, a page and JSON."""

import base64
import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

import jinja2
from rich import box
from rich.table import Column, Table
from rich.text import Text

from .check import Result
from .evidence import ALPHA, FALSE_ALARM_RATE, MAX_COMPARISONS, POWER, Finding
from .figures import Panel, draw
from .runner import Settings

HEADINGS = ("Claim", "Predicted", "Measured", "Detects", "Verdict")


def count_comparisons(results: Sequence[Result]) -> int:
    """How many shares of the false-alarm rate a run has spent."""
    return sum(finding.comparisons for result in results for finding in result.findings)


def passed(results: Sequence[Result]) -> bool:
    """Whether every check passed, within the stated false-alarm rate."""
    affordable = count_comparisons(results) <= MAX_COMPARISONS
    return affordable and all(result.passed for result in results)


def summary(results: Sequence[Result]) -> str:
    """The verdict on a run, with its false-alarm rate."""
    failed = [result.name for result in results if not result.passed]
    verdict = f"{len(results) - len(failed)} of {len(results)} checks passed"
    return (
        f"{verdict}{'; failed: ' if failed else ''}{', '.join(failed)}. "
        f"{count_comparisons(results)} comparisons at {ALPHA:g} each; a false-alarm rate of "
        f"{FALSE_ALARM_RATE:.0%} allows {MAX_COMPARISONS}. A true value under Detects would fail "
        f"its claim in {POWER:.0%} of runs or more."
    )


def cells(finding: Finding) -> tuple[str, ...]:
    """A finding's row, under `HEADINGS`."""
    statement = ("Control: " if finding.is_control else "") + finding.statement
    if finding.comparisons > 1:
        statement += f" (worst of {finding.comparisons})"
    verdicts = ("NOT REJECTED", "rejected") if finding.is_control else ("FAILS", "holds")

    least, most = map(_number, finding.predicted)
    predicted = least if least == most else f"{least} to {most}"
    if None in finding.predicted:
        predicted = f"≤ {most}" if finding.predicted[0] is None else f"≥ {least}"
    value, low, high = map(_number, finding.measured)
    measured = value if low == high else f"{value} [{low}, {high}]"
    return statement, predicted, measured, _detected(finding), verdicts[finding.passed]


def table(results: Sequence[Result]) -> Table:
    """Every finding, check by check."""
    rows = Table(*(Column(heading, overflow="fold") for heading in HEADINGS), box=box.SIMPLE_HEAD)
    for result in results:
        rows.add_row(Text(f"{result.name}: {result.title}", "bold"))
        for finding in result.findings:
            rows.add_row(*map(Text, cells(finding)), style=None if finding.passed else "bold red")
        if result.error:
            rows.add_row(Text(result.error.splitlines()[0]), "", "", "", "ERROR", style="bold red")
        rows.add_section()
    return rows


def write(results: Sequence[Result], settings: Settings, folder: Path) -> Path:
    """Write `results.json` and `report.html`, which needs no other file. Return the page."""
    folder.mkdir(parents=True, exist_ok=True)
    record = {
        "passed": passed(results),
        "settings": dataclasses.asdict(settings),
        "alpha": ALPHA,
        "comparisons": count_comparisons(results),
        "checks": [dataclasses.asdict(result) | {"passed": result.passed} for result in results],
    }
    (folder / "results.json").write_text(json.dumps(record, indent=1, allow_nan=False), "utf-8")

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    html = templates.get_template("report.html.jinja").render(
        results=results,
        settings=settings,
        summary=summary(results),
        headings=HEADINGS,
        cells=cells,
        image=_image,
    )
    page = folder / "report.html"
    page.write_text(html, "utf-8")
    return page


def _detected(finding: Finding) -> str:
    if finding.is_control:
        return ""
    if finding.detects == finding.predicted:
        return "any other"
    sides = zip("≤≥", finding.detects, strict=True)
    ends = [f"{sign} {_number(end)}" for sign, end in sides if end is not None]
    return ", ".join(ends) or "nothing"


def _image(panels: Sequence[Panel]) -> str:
    return "data:image/png;base64," + base64.b64encode(draw(panels)).decode()


def _number(value: float | None) -> str:
    return "not finite" if value is None else f"{value:.4g}"
