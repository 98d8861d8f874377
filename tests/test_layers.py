"""Imports point one way, as docs/architecture.md draws them."""

import ast
from pathlib import Path

import pytest

import jgem

PACKAGE = Path(jgem.__file__).parent
LAYERS = [
    {"_events"},
    {"_windows", "_poisson", "_mesh"},
    {"_context"},
    {"_rates"},
    {"_search", "_network"},
    {"tgem", "loglinear"},
    {"par"},
    {"_verbs"},
    {"_files", "plot"},
    {"_report"},
    {"_cli"},
]
HEIGHTS = {part: height for height, parts in enumerate(LAYERS) for part in parts}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom | ast.Import):
            stem = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(stem + alias.name).split(".") for alias in node.names]
            yield from (name[1] for name in names if name[0] == "jgem" and len(name) > 1)


@pytest.mark.parametrize("part", sorted(HEIGHTS))
def test_a_part_imports_only_lower_layers(part):
    files = list((PACKAGE / part).glob("*.py"))
    assert files
    upward = {
        (path.name, other)
        for path in files
        for other in imported_parts(path)
        if other != part and HEIGHTS.get(other, -1) >= HEIGHTS[part]
    }
    assert not upward
