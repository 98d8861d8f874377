"""A small table that prints as aligned text, or as HTML in a notebook."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

from jgem._display.words import number, printable, short_names, shortened

# Columns of text beyond which it is cut in the middle. Only a very long label reaches these.
_WIDEST_CELL, _WIDEST_LINE = 100, 400


@dataclass(frozen=True, repr=False)
class Table:
    """Rows under a header. Every piece of text in it is shown as text, whatever it holds.

    Attributes:
        header: The columns' names.
        rows: The cells: text, None for a blank, integers, or floats, which are shown to four
            digits. A column with any number in it is aligned on the right.
        title: A line above the table.
        notes: Lines below it.
        limit: The most rows to show, or None for all. The rest are counted.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""
    notes: Sequence[str] = ()
    limit: int | None = 40

    def __repr__(self) -> str:
        from rich.cells import cell_len

        grid, numeric = self._grid(), self._numeric()
        widths = [max(map(cell_len, column)) for column in zip(*grid, strict=True)]

        def line(cells: Sequence[str]) -> str:
            padded = []
            for cell, width, right in zip(cells, widths, numeric, strict=True):
                space = " " * (width - cell_len(cell))
                padded.append(space + cell if right else cell + space)
            return "  ".join(padded).rstrip()

        rule = ["-" * width for width in widths]
        body = [line(cells) for cells in (grid[0], rule, *grid[1:])] if self.rows else []
        return "\n".join([*filter(None, [_as_line(self.title)]), *body, *self._notes()])

    def _repr_html_(self) -> str:
        header, *rows = self._grid()
        sides = ["right" if right else "left" for right in self._numeric()]

        def row(cells: Sequence[str], tag: str) -> str:
            tagged = (
                f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
            return f"<tr>{''.join(tagged)}</tr>"

        parts = [f"<p><b>{html.escape(_as_line(self.title))}</b></p>"] if self.title else []
        if rows:
            body = "\n".join(row(cells, "td") for cells in rows)
            parts.append(
                f"<table><thead>{row(header, 'th')}</thead>\n<tbody>{body}</tbody></table>"
            )
        if notes := self._notes():
            parts.append(f"<p>{'<br>'.join(map(html.escape, notes))}</p>")
        # These classes stop MathJax 2 and 3 from reading a label such as $x$ as a formula.
        return '<div class="tex2jax_ignore mathjax_ignore">{}</div>'.format("\n".join(parts))

    def _grid(self) -> list[list[str]]:
        grid = [list(map(_as_text, row)) for row in (self.header, *self.rows[: self.limit])]
        long = sorted({text for row in grid for text in row if 2 * len(text) > _WIDEST_CELL})
        short = short_names(long, _WIDEST_CELL)
        return [[short.get(text, text) for text in row] for row in grid]

    def _numeric(self) -> list[bool]:
        shown = self.rows[: self.limit]
        return [any(isinstance(row[at], Real) for row in shown) for at in range(len(self.header))]

    def _notes(self) -> list[str]:
        hidden = 0 if self.limit is None else len(self.rows) - self.limit
        return [f"... and {hidden:,} more"] * (hidden > 0) + list(map(_as_line, self.notes))


def _as_line(text: str) -> str:
    return shortened(printable(text), _WIDEST_LINE)


def _as_text(cell: object) -> str:
    if isinstance(cell, Integral) and not isinstance(cell, bool):
        return f"{int(cell):,}"
    if isinstance(cell, Real) and not isinstance(cell, bool):
        return f"{cell:,.0f}" if 1e3 <= abs(float(cell)) < 1e15 else number(float(cell), 4)
    return "" if cell is None else printable(cell)


class Tabular:
    """A result that prints as its `table()`. A dataclass must not write a repr over this one."""

    def table(self) -> Table:
        """The result as a table."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()
