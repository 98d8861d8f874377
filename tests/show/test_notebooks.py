"""Each notebook runs from top to bottom, and what is stored of it is fit to publish."""

import json
import re
from pathlib import Path

import pytest

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook["cells"] for output in cell.get("outputs", [])]


def pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


def complaints(notebook):
    return [
        o for o in outputs(notebook) if o.get("name") == "stderr" or o["output_type"] == "error"
    ]


@pytest.mark.slow
@pytest.mark.exhaustive
@each_notebook
def test_it_runs_without_a_warning(path, tmp_path, monkeypatch):
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    monkeypatch.delenv("MPLBACKEND", raising=False)  # so that the kernel draws inline
    monkeypatch.delenv("JGEM_DATA", raising=False)
    notebook = nbformat.read(path, as_version=4)
    stored = pictures(notebook)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    assert pictures(notebook) == stored
    assert not [o for o in complaints(notebook) if "Warning" in o["text"]]


@each_notebook
def test_it_is_stored_with_small_pictures_and_no_path(path):
    text = path.read_text(encoding="utf-8")
    notebook = json.loads(text)
    assert pictures(notebook)
    assert not complaints(notebook)
    assert len(text) < 200_000
    assert not re.search(r"site-packages|[\s\"'(]/(home|root|tmp|Users|work)/", text)
