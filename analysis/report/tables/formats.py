"""A table as LaTeX, Markdown and CSV. Text stays text in each."""

import re

import pandas as pd

from analysis.report.tables.latex_text import latex
from analysis.report.tables.pivot import Entry, Table
from analysis.results.files import to_csv

_LONG = 40
"""Rows past which a LaTeX table may break across pages."""


def to_latex(table: Table, name: str) -> str:
    """A float to \\input. It needs booktabs, and longtable if it is long."""
    stub, spans, width = len(table.stub), table.spans, len(table.stub) + len(table.columns)
    head = []
    for level in spans[:-1]:
        cells = [rf"\multicolumn{{{count}}}{{c}}{{{_heading(text)}}}" for text, count in level]
        starts = [stub + 1 + sum(count for _, count in level[:k]) for k in range(len(level))]
        rules = [
            rf"\cmidrule(lr){{{at}-{at + count - 1}}}" for at, (_, count) in zip(starts, level)
        ]
        head += [" & ".join([""] * stub + cells) + r" \\", " ".join(rules)]
    titles = [*table.stub, *(column[-1] for column in table.columns)]
    head = [r"\toprule", *head, " & ".join(map(_heading, titles)) + r" \\", r"\midrule"]
    body = []
    for labels, entries, new_block in table.body():
        if new_block:
            body.append(r"\addlinespace")
        body.append(" & ".join([*map(latex, labels), *map(_latex_number, entries)]) + r" \\")
    label = rf"\caption{{{_heading(f'{table.caption} {table.notes}'.strip())}}}\label{{tab:{name}}}"
    alignment = "@{}" + "l" * stub + "r" * (width - stub) + "@{}"
    if len(table.rows) > _LONG:
        lines = [
            "% Needs the booktabs and longtable packages.",
            rf"{{\scriptsize\setlength{{\tabcolsep}}{{3pt}}\begin{{longtable}}{{{alignment}}}",
            *(label + r" \\", *head, r"\endfirsthead", *head, r"\endhead", *body),
            r"\bottomrule\end{longtable}}",
        ]
    else:
        lines = [
            "% Needs the booktabs package.",
            rf"\begin{{table}}[tbp]\centering{label}\smallskip\{_font_size(table)}",
            rf"\setlength{{\tabcolsep}}{{3.5pt}}\begin{{tabular}}{{{alignment}}}",
            *(*head, *body, r"\bottomrule", r"\end{tabular}", r"\end{table}"),
        ]
    return "\n".join(lines) + "\n"


def to_markdown(table: Table) -> str:
    lines = [[_markdown(text) for text in line] for line in _lines(table)]
    widths = [max(3, *map(len, column)) for column in zip(*lines)]
    stub = len(table.stub)
    lines.insert(1, ["-" * (w - 1) + ("-" if k < stub else ":") for k, w in enumerate(widths)])
    rows = [
        [
            text.ljust(w) if k < stub else text.rjust(w)
            for k, (text, w) in enumerate(zip(line, widths))
        ]
        for line in lines
    ]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join(filter(None, [_markdown(table.caption), grid, table.notes])) + "\n"


def to_table_csv(table: Table) -> str:
    """Errors, marks and failures get columns of their own, so that numbers stay numbers."""
    columns = [(text, [labels[k] for labels, _ in table.rows]) for k, text in enumerate(table.stub)]
    for k, header in enumerate(table.columns):
        for part, suffix in (
            ("value", ""),
            ("error", " mcse"),
            ("marks", " flags"),
            ("failed", " failed"),
        ):
            texts = [getattr(entries[k], part) for _, entries in table.rows]
            if any(texts) or not suffix:
                columns.append((", ".join(header) + suffix, texts))
    frame = pd.DataFrame({str(k): texts for k, (_, texts) in enumerate(columns)})
    return to_csv(frame, [name for name, _ in columns])


def _lines(table: Table) -> list[list[str]]:
    header = [*table.stub, *(", ".join(column) for column in table.columns)]
    return [header, *([*labels, *map(str, entries)] for labels, entries, _ in table.body())]


def _font_size(table: Table) -> str:
    """The largest size at which the table should fit a text width of about 16 cm."""
    lines = [[*table.stub, *(column[-1] for column in table.columns)], *_lines(table)[1:]]
    characters = sum(max(map(len, column)) + 1.5 for column in zip(*lines))
    return "small" if characters < 95 else "footnotesize" if characters < 105 else "scriptsize"


def _heading(text: str) -> str:
    """With n, h and x in italics where they stand as symbols."""
    return re.sub(r"(?<!\S)([nhx])(?= = |[.,]?$)", r"$\1$", latex(text))


def _latex_number(entry: Entry) -> str:
    def number(text: str) -> str:
        return "$" + re.sub(r"e(-?\d+)", r"{\\times}10^{\1}", text).replace("inf", r"\infty") + "$"

    value, e, exponent = (entry.fraction or entry.value).partition("e")
    if not value:
        text = "--"
    elif entry.error:
        text = number(rf"{value}\ ({entry.error.partition('e')[0]}){e}{exponent}")
    else:
        text = number(value + e + exponent)
    return text + latex(entry.marks + (entry.failed and f" [{entry.failed}]"))


def _markdown(text: str) -> str:
    """Escape what Markdown would read as markup. An underscore within a word is not."""
    return re.sub(r"[\\`*<>|$&~]|\](?=[(\[])|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
