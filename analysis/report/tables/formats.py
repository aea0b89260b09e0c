"""A table as Markdown, HTML and CSV. Text stays text in each."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.report.tables.entries import Entry
from analysis.report.tables.latex import to_latex
from analysis.report.tables.table import Table
from analysis.report.text import as_html, joined, rendered
from analysis.results.files import to_csv


class ShownTable(Table):
    """A table that prints as Markdown, and shows itself in a notebook."""

    def __repr__(self) -> str:
        return self.to_markdown()

    def _repr_html_(self) -> str:
        return str(templates().get_template("table.html").module.alone(self))

    def to_markdown(self) -> str:
        """Return the table with its caption and notes."""
        return to_markdown(self)

    def to_latex(self, name: str = "results") -> str:
        """Return a float with the label tab:NAME."""
        return to_latex(self, name)

    def to_csv(self) -> str:
        """Return plain numbers, with the errors and marks in columns of their own."""
        return to_table_csv(self)


@cache
def templates() -> Any:
    import jinja2  # A run without a report should not wait for it.

    loader = jinja2.FileSystemLoader(Path(__file__).parents[1])
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["typeset"] = as_html
    return environment


def to_markdown(table: Table) -> str:
    stub, blank = len(table.stub), [""] * (len(table.stub) + len(table.columns))
    titles = [*table.stub, *(joined(*column, between=", ") for column in table.columns)]
    lines = [list(map(_markdown, titles))]
    for labels, entries, _, heading in table.lines():
        if heading:
            lines.append([f"*{_markdown(heading)}*", *blank[1:]])
        numbers = [e._replace(error="") for e in entries] if table.errors_below else entries
        lines.append([*map(_markdown, labels), *map(_markdown_number, numbers)])
        if table.errors_below:
            lines.append([*blank[:stub], *(_markdown(e.error and f"({e.error})") for e in entries)])
    widths = [max(3, *map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * (w - 1) + ("-" if k < stub else ":") for k, w in enumerate(widths)])
    rows = [
        [
            text.ljust(w) if k < stub else text.rjust(w)
            for k, (text, w) in enumerate(zip(line, widths))
        ]
        for line in lines
    ]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return (
        "\n\n".join(filter(None, [_markdown(table.caption), grid, _markdown(table.notes)])) + "\n"
    )


def to_table_csv(table: Table) -> str:
    """Write a table as CSV.

    Errors, marks, failures and bold get columns of their own, so that numbers stay numbers.
    """
    labels = [[*row.panel, *row.labels] for row in table.rows]
    titles = [*table.panel_titles, *table.stub]
    columns = [(title, [str(row[k]) for row in labels]) for k, title in enumerate(titles)]
    marked = {
        header[-1]
        for row in table.rows
        for header, e in zip(table.columns, row.entries)
        if e.is_best
    }
    for k, header in enumerate(table.columns):
        entries = [row.entries[k] for row in table.rows]
        parts = {
            "": [entry.plain[0] for entry in entries],
            " mcse": [entry.plain[1] for entry in entries] if table.errors != "none" else [],
            " flags": [entry.marks for entry in entries],
            " failed": [entry.failed for entry in entries],
            " best": [str(int(entry.is_best)) for entry in entries] if header[-1] in marked else [],
        }
        for suffix, texts in parts.items():
            if any(texts) or not suffix:
                columns.append((", ".join(header) + suffix, texts))
    frame = pd.DataFrame({str(k): texts for k, (_, texts) in enumerate(columns)})
    return to_csv(frame, [str(name) for name, _ in columns])


def _markdown_number(entry: Entry) -> str:
    text = _markdown(str(entry))
    return f"**{entry.shown}**{text.removeprefix(entry.shown)}" if entry.is_best else text


def _markdown(text: str) -> str:
    """Escape text for Markdown.

    TeX stays as it is, for the viewers that set mathematics, but it cannot open an HTML tag.
    """

    def mathematics(source: str) -> str:
        for sign, command in (r"\|", r"\Vert "), ("|", r"\vert "), ("<", r"\lt "):
            source = source.replace(sign, command)
        return source

    return rendered(text, _literal, mathematics)


def _literal(text: str) -> str:
    """Escape what Markdown would read as markup. An underscore within a word is not."""
    return re.sub(r"[\\`*<>|$&~]|\](?=[(\[])|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
