"""The manual's examples run, its links lead somewhere, and its API page is complete."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import jgem

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def write_the_readers_files():
    """The logs that the README takes its reader to have. In each, B often follows A."""
    rng = np.random.default_rng(0)
    causes, groups = rng.uniform(0, 0.99, 600), rng.integers(10, size=600)
    times = np.append(causes, causes[:400] + rng.uniform(0, 0.002, 400))
    labels, groups = np.repeat(["A", "B"], [600, 400]), np.append(groups, groups[:400])
    dates = np.datetime64("2024-03-01") + (times * 10**6).astype("timedelta64[s]")
    for name, columns in {
        "log.csv": {"time": times, "label": labels},
        "alarms.csv": {"Timestamp": dates, "Alarm": labels, "Device": groups},
        "spikes.csv": {"trial": groups, "neuron": labels, "time": 2 * times},
    }.items():
        pd.DataFrame(columns).to_csv(name, index=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(read(page))], ids=lambda page: page.name
)
def test_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_the_readers_files()
    text, names = read(page), {}
    for example in EXAMPLE.finditer(text):
        above = "\n" * text.count("\n", 0, example.start(1))  # so that errors give the page's line
        exec(compile(above + example[1], str(page), "exec"), names)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", read(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("module", ["", "tgem", "loglinear", "par", "plot"])
def test_the_api_page_names_everything_public(module):
    section = f"## `jgem{'.' * bool(module)}{module}`"
    listed = read(ROOT / "docs" / "api.md").split(section)[1].split("\n## ")[0]
    public = (getattr(jgem, module) if module else jgem).__all__
    assert [name for name in public if not re.search(rf"`{name}\b", listed)] == []
