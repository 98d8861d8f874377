"""Results as a person reads them, in a terminal or a notebook."""

from jgem._display.fits import (
    EDGES_SHOWN,
    edge_table,
    fit_as_html,
    fit_as_text,
    fit_tables,
    graph_tables,
)
from jgem._display.table import Table, Tabular
from jgem._display.words import (
    counted,
    lag,
    moment,
    number,
    p_value,
    percent,
    printable,
    ratio,
    short_names,
    signed,
    window,
)

__all__ = [
    "EDGES_SHOWN",
    "Table",
    "Tabular",
    "counted",
    "edge_table",
    "fit_as_html",
    "fit_as_text",
    "fit_tables",
    "graph_tables",
    "lag",
    "moment",
    "number",
    "p_value",
    "percent",
    "printable",
    "ratio",
    "short_names",
    "signed",
    "window",
]
