"""A table as LaTeX to \\input, which needs booktabs, and longtable if it is long."""

import re
from collections.abc import Callable, Iterator

from analysis.report.tables.entries import Entry
from analysis.report.tables.fitting import ColumnBlock, TableFit, fit, room_for_marks, width
from analysis.report.tables.latex_text import latex
from analysis.report.tables.table import Table
from analysis.report.text import joined, rendered

_CAPTION_WIDTH = 25.0


def to_latex(table: Table, name: str) -> str:
    found, marks = fit(table), room_for_marks(table)
    caption = _breakable(joined(table.caption, table.notes, between=" "), _CAPTION_WIDTH, _heading)
    label = rf"\caption{{{caption}}}\label{{tab:{name}}}"
    size, padding = found.size.command, rf"\setlength{{\tabcolsep}}{{{found.size.padding:g}pt}}"
    lines = [f"% Needs the booktabs {'and longtable packages' if found.is_long else 'package'}."]
    if not found.is_long:
        lines.append(rf"\begin{{table}}[tbp]\centering{label}\smallskip\{size}")
    for k, block in enumerate(found.blocks):
        head, body = list(_head(table, found, block)), list(_body(table, found, block, marks))
        alignment = "@{}" + "l" * len(table.stub) + "r" * len(block.columns) + "@{}"
        if found.is_long:
            # Each longtable takes a number of its own, unless that is given back.
            lines += [r"\addtocounter{table}{-1}"] if k else []
            lines.append(rf"{{\{size}{padding}\begin{{longtable}}{{{alignment}}}")
            lines += [] if k else [label + r" \\", *head, r"\endfirsthead"]
            lines += [*head, r"\endhead", *body, r"\bottomrule\end{longtable}}"]
        else:
            lines += [r"\par\medskip"] if k else []
            lines.append(rf"{padding}\begin{{tabular}}{{{alignment}}}")
            lines += [*head, *body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines if found.is_long else [*lines, r"\end{table}"]) + "\n"


def number(text: str) -> str:
    r"""Write a number for mathematics mode.

    Examples
    --------
    >>> print(number("1.2e-5"), number("<0.1%"))
    1.2{\times}10^{-5} {<}0.1\%
    """
    text = re.sub(r"e(-?\d+)", r"{\\times}10^{\1}", re.sub("[,<]", r"{\g<0>}", text))
    return text.replace("inf", r"\infty").replace("%", r"\%")


def _head(table: Table, found: TableFit, block: ColumnBlock) -> Iterator[str]:
    """Yield the header's lines.

    longtable needs several runs to share a title's width among its columns, and may overflow until
    then. So there such a title takes no room, and the columns make room for it.
    """
    stub = len(table.stub)
    yield r"\toprule"
    for tier in table.spans(block.columns)[:-1]:
        cells, rules, start = [], [], 0
        for text, count in tier:
            title = _boxed(text, found.span(block.widths[start : start + count]), "centering", "b")
            title = rf"\makebox[0pt]{{{title}}}" if found.is_long else title
            cells.append(rf"\multicolumn{{{count}}}{{c}}{{{title}}}")
            rules.append(rf"\cmidrule(lr){{{stub + start + 1}-{stub + start + count}}}")
            start += count
        yield " & ".join([""] * stub + cells) + r" \\"
        yield " ".join(rules)
    titles = [_boxed(t, most, "raggedright", "b") for t, most in zip(table.stub, found.stub_widths)]
    for k, most in zip(*block):
        title = _boxed(table.columns[k][-1], most, "raggedleft", "b")
        makes_room = found.is_long and len(table.columns[k]) > 1
        titles.append(rf"\makebox[{most:.2f}em][r]{{{title}}}" if makes_room else title)
    yield " & ".join(titles) + r" \\"
    yield r"\midrule"


def _body(table: Table, found: TableFit, block: ColumnBlock, marks: list[float]) -> Iterator[str]:
    stub, below = len(table.stub), table.errors_below
    for k, (labels, entries, opens_block, heading) in enumerate(table.lines()):
        if opens_block or (heading and k):
            yield r"\addlinespace"
        if heading:
            text = _boxed(heading, found.whole_width(block), "raggedright", "t")
            text = rf"\rlap{{\itshape {text}}}" if found.is_long else rf"\itshape {text}"
            yield rf"\multicolumn{{{stub + len(block.columns)}}}{{@{{}}l@{{}}}}{{{text}}} \\*"
        own = [(entries[column], marks[column]) for column in block.columns]
        cells = [
            _boxed(label, most, "raggedright", "t", latex)
            for label, most in zip(labels, found.stub_widths)
        ]
        cells += [_value(e, not below) + _marks(e.afterword, room) for e, room in own]
        yield " & ".join(cells) + (r" \\*" if below else r" \\")
        if below:
            errors = [e.error and f"$({number(e.error)})${_marks('', room)}" for e, room in own]
            yield " & ".join([""] * stub + errors) + r" \\"


def _value(entry: Entry, with_error: bool) -> str:
    value, e, exponent = (entry.fraction or entry.value).partition("e")
    if not value:
        return "--"
    value = rf"\mathbf{{{value}}}" if entry.is_best else value
    error = rf"\ ({entry.error.partition('e')[0]})" if with_error and entry.error else ""
    return f"${number(value + error + e + exponent)}$"


def _marks(text: str, room: float) -> str:
    return rf"\makebox[{room:.2f}em][l]{{{latex(text)}}}" if room else latex(text)


def _heading(text: str) -> str:
    """Write a heading, with n, h and x in italics where they stand as symbols."""
    return re.sub(r"(?<!\S)([nhx])(?= = |[.,]?$)", r"$\1$", latex(text))


def _boxed(
    text: str, most: float, alignment: str, anchor: str, literal: Callable[[str], str] = _heading
) -> str:
    """Set text on several lines, if it is wider than `most`."""
    if width(text) <= most + 1e-9:
        return rendered(text, literal, _grouped)
    lines = _breakable(text, most, literal)
    return rf"\parbox[{anchor}]{{{most:.2f}em}}{{\{alignment}\strut {lines}\strut}}"


def _breakable(text: str, most: float, literal: Callable[[str], str]) -> str:
    """Mark where text may break.

    A word wider than `most` may break after a sign in it, or failing that anywhere.
    """

    def with_breaks(part: str) -> str:
        pieces = [""]
        for word in re.findall(r"\S+|\s+", part):
            if width(word) <= most + 1e-9:
                pieces[-1] += word
                continue
            for chunk in re.findall(r"[^\W_]+[\W_]?|.", word):
                pieces += [chunk] if width(chunk) <= most else list(chunk)
        return r"\allowbreak{}".join(map(literal, filter(None, pieces)))

    return rendered(text, with_breaks, _grouped)


def _grouped(tex: str) -> str:
    """Put TeX in braces, which end a change of font, and keep a [ or * from being an option."""
    return tex if tex.startswith("$") and tex.endswith("$") else f"{{{tex}}}"
