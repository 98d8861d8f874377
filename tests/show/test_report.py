"""The web page says what the model and the log say, and a browser can work it."""

import dataclasses
import re
import shutil
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot

import jgem
from jgem._events.gaps import blanked
from jgem._model import Role
from jgem._report.correlogram import correlogram
from tests.show.models import HOSTILE, chain, fitted, log, with_roles

pytestmark = pytest.mark.usefixtures("folder")
times = st.lists(st.integers(1, 60), min_size=1, max_size=12)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(times, times), min_size=1, max_size=3), st.integers(1, 30))
def test_raw_counts_are_those_of_all_pairs_in_one_observed_stretch(trials, reach):
    lists = {at: {"A": a, "B": b} for at, (a, b) in enumerate(trials)}
    events = jgem.from_lists(lists, start=0, end=60, resolution=1)
    events = blanked(events, *(events.starts[:1] + events.to_ticks(lag) for lag in (20.0, 30.0)))
    found = correlogram(events, *(events.ticks[events.codes == code] for code in (0, 1)), reach)

    counts, ties, parents = np.zeros_like(found.counts), 0, 0
    for at, both in enumerate(trials):
        for start, end in [(0, 60)] if at else [(0, 20), (30, 60)]:
            a, b = ([time for time in own if start < time <= end] for own in both)
            parents += len(a)
            for parent, child in product(a, b):
                ties += parent == child
                if 0 <= (place := (abs(child - parent) - 1) // round(found.width)) < len(counts[0]):
                    counts[int(child > parent), place] += 1
    assert (found.counts.tolist(), found.ties, found.parents) == (counts.tolist(), ties, parents)
    assert found.width * len(counts[0]) >= 2 * reach


def test_chance_is_the_childs_rate_times_the_time_that_was_watched():
    events = jgem.from_lists({"A": [2], "B": range(1, 100, 2)}, start=0, end=100)
    found = correlogram(events, events.ticks[events.codes == 0], events.ticks[events.codes == 1], 2)
    np.testing.assert_allclose(found.expected, [[0.5, 0.5, 0, 0], [0.5] * 4], atol=0.01)


@pytest.mark.parametrize("kind", ["tgem", "loglinear", "par"])
def test_any_model_has_a_page_that_needs_nothing_else(kind, folder):
    jgem.write_report(fitted(kind), log(), "page.html")
    page = (folder / "page.html").read_text(encoding="utf-8")
    assert f"{len(log()):,} events, 3 labels" in page
    assert all(
        place.startswith(("#", "data:")) for place in re.findall(r'(?:href|src)="(.*?)"', page)
    )
    sides = re.search(r"([\d,]+) before, ([\d,]+) after", page).groups()
    before, after = (int(side.replace(",", "")) for side in sides)
    assert after - before > 5 * (after + before) ** 0.5  # standard errors, were there no edge
    assert ("first cause" in page) == (kind != "par") == ("Not shown, because" not in page)
    assert jgem.goodness_of_fit(fitted(kind), log()).table().title in page
    assert not pyplot.get_fignums()


def test_the_commands_write_the_page(run, folder):
    run("learn log.csv --search 1 --report learned.html")
    jgem.save(jgem.tgem.model(jgem.tgem.structure({}, "ABC"), dict.fromkeys("ABC", 1)), "m.jgem")
    run("report m.jgem --out empty.html", str(folder / "log.csv"))
    learned, empty = (folder / name for name in ("learned.html", "empty.html"))
    assert "with 1 edge and 0 links" in learned.read_text(encoding="utf-8")
    assert "<h1>log.csv</h1>" in empty.read_text(encoding="utf-8")
    for command in ("learn log.csv --report log.csv", "report m.jgem log.csv --out m.jgem"):
        assert "overwrite the input" in run(command, status=1).err


@pytest.fixture
def tab():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        yield browser.new_page(offline=True)
        browser.close()


@pytest.mark.slow
def test_a_browser_sorts_the_tables_and_shows_names_as_text(tab, folder):
    markup = "<img src=x onerror=document.title=1>", "</script><i>'\"", "{{ 7 * 7 }}", "n9", "n10"
    labels = sorted([*HOSTILE, *markup])
    truth = with_roles(chain(labels), [Role.EDGE] * (len(labels) - 2) + [Role.LINK])
    # As text, the factors 2 to 12 would sort differently.
    factors = np.arange(1.0, len(labels) + 1)[:, None] ** [0, 1]
    model = dataclasses.replace(truth, rates=0.01 * factors)
    lists = {label: [at + 1, at / 2 + 20] for at, label in enumerate(labels)}
    events = jgem.from_lists({markup[0]: lists, markup[1]: lists}, start=0, end=40)
    jgem.write_report(model, events, "page.html", title=markup[1])

    faults, requests = [], []
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(address := (folder / "page.html").as_uri())

    def sorted_by(name):
        heading = tab.locator("#edge-table th", has_text=re.compile(f"^{name}$"))
        heading.locator("button").click()
        place = heading.evaluate("cell => cell.cellIndex") + 1
        return tab.locator(f"#edge-table tbody td:nth-child({place})").all_text_contents()

    ratios = [f"\N{MULTIPLICATION SIGN}{factor}" for factor in range(2, len(labels))]
    assert sorted_by("rate ratio") == ratios[::-1]
    assert sorted_by("rate ratio") == ratios
    tab.locator("#edge-table tbody a").first.click()  # the weakest edge, whose chart is folded away
    assert tab.locator("figure:target").is_visible()
    assert tab.locator("figure:target bdi").all_text_contents() == labels[:2]

    parents = sorted_by("parent")
    assert parents.index("n9") + 1 == parents.index("n10")
    assert {*markup[:2], *HOSTILE[:5], r"esc\x1b[2J\nline"} <= set(parents)
    assert markup[2] in tab.locator("#link-table").inner_text()
    assert all(markup[0] in tab.locator(part).inner_text() for part in ("#incidents", "#check"))
    assert tab.title() == f"{markup[1]}: jgem report"
    assert [tab.locator(tag).count() for tag in ("script", "i", "img")] == [1, 0, 2]
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert (faults, [url for url in requests if not url.startswith("data:")]) == ([], [address])
