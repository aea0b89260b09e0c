"""The comparison that the command prints, in plain ASCII and at most 100 columns."""

import sys
import textwrap
from collections.abc import Sequence
from typing import Any

import pandas as pd

from analysis.report.description import NO_MODEL, model_line
from analysis.report.labels import level_text
from analysis.report.rows import excerpt
from analysis.report.tables.pivot import Table
from analysis.report.tables.standard import standard_tables
from analysis.results import flags
from analysis.results.columns import further_measures
from analysis.results.digits import concise, fraction, significant
from analysis.results.frames import Results

_WIDTH = 100
_HEADER = ["", "bias", "refined", "leading", "population", "MSE", "leading", "population"]
_ASCII = str.maketrans(
    {"−": "-", "–": "-"} | {m.symbol: f" {m.letter}" for m in flags.MARKS.values() if m.symbol}
)


def comparison(results: Results) -> str:
    """Simulation beside theory for an excerpt of the cells, then any other table that applies."""
    shown = excerpt(results.summary, results.factors, 24 if results.factors else 18)
    blocks = [textwrap.fill(model_line(results), _WIDTH), _main_table(results, shown)]
    notes = ["Brackets hold the Monte Carlo error in the last digits."]
    if any("  - " in line for line in blocks[1].splitlines()):
        notes.append('A row "- name" is the paired difference from that estimator.')
    raised = flags.joined(*results.summary["flags"].unique(), *results.integrated.get("flags", []))
    notes += [f"{mark.letter}: {flag}." for flag, mark in flags.MARKS.items() if flag in raised]
    if any("generator" in config for config in results.configs):
        notes.append(NO_MODEL)
    if len(shown) < len(results.summary):
        notes.append(f"Shown: {len(shown)} of {len(results.summary):,} cells.")
    blocks.append(textwrap.fill(" ".join(notes), _WIDTH))
    others = ["measures", "bandwidths", "intervals", "rates"]
    if results.summary.x_rule.nunique() > 3 or further_measures(list(results.integrated)):
        others.append("integrated")
    if "published" in results.configs[0]:
        others = ["published"]
    blocks += [_plain(table) for table in standard_tables(results, 16, others).values()]

    short = results.summary[results.summary["flags"].str.contains(flags.SHORT)]
    if len(short):
        keys = [*results.factors, "n", "h_rule", "x_rule"]
        named = [
            f"  {row['estimator']}: {_place(keys, row)}" for _, row in short.head(8).iterrows()
        ]
        more = [f"  and {len(short) - 8:,} more, flagged in summary.csv"] if len(short) > 8 else []
        blocks.append(
            "\n".join([f"{len(short):,} cell(s) fell short of the precision:", *named, *more])
        )
    if results.missing:
        blocks.append(
            "\n".join(["Missing from these results:", *(f"  {m}" for m in results.missing)])
        )
    return printable("\n\n".join(blocks))


def printable(text: str) -> str:
    """With an escape, such as \\u0394, for each character that the console's encoding lacks."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _main_table(results: Results, shown: pd.DataFrame) -> str:
    keys = [*results.factors, "n", "h_rule", "x_rule"]
    join = ["estimator", *keys]
    pairs = results.differences
    if len(pairs):
        pairs = pairs.merge(shown[join], on=join)
        pairs = pairs[(pairs.h_rule == pairs.baseline_h_rule) | ~pairs.duplicated(join, keep=False)]
    paired = {tuple(row[join]): row for _, row in pairs.iterrows()}
    lines: list[list[str] | str] = [_HEADER]
    for _, rows in shown.groupby(keys, sort=False):
        lines.append(_place(keys, rows.iloc[0]))
        for _, row in rows.iterrows():
            marks = flags.letters(row["flags"])
            refined = concise(row.bias_refined, row.bias_refined_mcse)
            lines.append(
                [f"  {_short(row.estimator)} {marks}".rstrip(), *_numbers(row, "", refined)]
            )
            if (pair := paired.get(tuple(row[join]))) is not None:
                label = f"  - {_short(pair.baseline)} {flags.letters(pair['flags'])}".rstrip()
                lines.append([label, *_numbers(pair, "_difference", "")])
    return _aligned(lines, 1, dispensable=[2, 6, 7])


def _numbers(row: pd.Series, kind: str, refined: str) -> list[str]:
    leading = row[f"bias{kind}_leading"]
    return [
        concise(row[f"bias{kind}"], row[f"bias{kind}_mcse"]) or "-",
        refined,
        fraction(leading) or significant(leading, 3),
        significant(row[f"bias{kind}_population"], 4),
        concise(row[f"mse{kind}"], row[f"mse{kind}_mcse"]) or "-",
        significant(row[f"mse{kind}_leading"], 3),
        significant(row[f"mse{kind}_population"], 3),
    ]


def _place(keys: list[str], row: Any) -> str:
    return ", ".join(f"{key.removesuffix('_rule')} = {level_text(row[key])}" for key in keys)


def _short(name: str) -> str:
    return name if len(name) <= 18 else f"{name[:9]}..{name[-7:]}"


def _plain(table: Table) -> str:
    lines: list[list[str] | str] = [[*table.stub, *(column[-1] for column in table.columns)]]
    for labels, entries, _ in table.body():
        numbers = [
            e._replace(value=concise(float(e.value), float(e.error)), error="") if e.error else e
            for e in entries
        ]
        lines.append([*map(_short, labels), *(str(number).translate(_ASCII) for number in numbers)])
    from_the_right = range(len(lines[0]) - 1, len(table.stub), -1)
    body = _aligned(lines, len(table.stub), from_the_right)
    return f"{textwrap.fill(table.caption, _WIDTH)}\n{body}"


def _aligned(lines: list[list[str] | str], stub: int, dispensable: Sequence[int] = ()) -> str:
    """Pad the columns. If they do not fit, the dispensable ones go, in that order."""
    columns = list(zip(*(line for line in lines if isinstance(line, list))))
    widths = {k: max(map(len, column)) for k, column in enumerate(columns) if any(column[1:])}
    for k in dispensable:
        if sum(widths.values()) + len(widths) - 1 > _WIDTH:
            widths.pop(k, None)
    gap = " " * (2 if sum(widths.values()) + 2 * len(widths) - 2 <= _WIDTH else 1)
    return "\n".join(
        textwrap.fill(line, _WIDTH)
        if isinstance(line, str)
        else gap.join(
            f"{line[k]:{'<' if k < stub else '>'}{w}}" for k, w in widths.items()
        ).rstrip()
        for line in lines
    )
