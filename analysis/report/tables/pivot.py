"""Pivot results into a table."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd

from analysis.errors import StudyError
from analysis.report.labels import label_of, level_texts, title
from analysis.report.rows import RULES, measure_rows, require_columns, same_source, varying
from analysis.report.specs import read_fields
from analysis.results import flags
from analysis.results.digits import fraction, significant, with_error
from analysis.results.frames import Results

_NOTES = {
    "(": "Monte Carlo standard errors are in round brackets.",
    **{m.symbol or "[": f"{m.symbol} {m.note}".strip() for m in flags.MARKS.values()},
}


class Entry(NamedTuple):
    """One number of a table."""

    value: str = ""
    error: str = ""
    marks: str = ""
    failed: str = ""
    fraction: str | None = None

    def __str__(self) -> str:
        error, failed = self.error and f" ({self.error})", self.failed and f" [{self.failed}]"
        return f"{self.fraction or self.value or '–'}{error}{self.marks}{failed}"


@dataclass
class Table:
    caption: str
    stub: list[str]
    """The titles of the columns that label the rows."""
    columns: list[tuple[str, ...]]
    """Each column's titles, from the top level down."""
    rows: list[tuple[list[str], list[Entry]]]

    @property
    def notes(self) -> str:
        text = "".join(str(entry) for _, entries in self.rows for entry in entries)
        return " ".join(note for mark, note in _NOTES.items() if mark in text)

    @property
    def spans(self) -> list[list[tuple[str, int]]]:
        """For each level of the header, its titles and how many columns each covers."""
        depth = len(self.columns[0])
        return [
            [
                (key[-1], len(list(run)))
                for key, run in groupby(c[: level + 1] for c in self.columns)
            ]
            for level in range(depth)
        ]

    def body(self) -> Iterator[tuple[list[str], list[Entry], bool]]:
        """Rows with repeated labels left blank, and whether each opens a new block."""
        previous: list[str] = []
        for labels, entries in self.rows:
            same = next(
                (k for k, pair in enumerate(zip(labels, previous)) if pair[0] != pair[1]), 0
            )
            yield (
                [""] * same + labels[same:],
                entries,
                bool(previous) and not same and len(labels) > 1,
            )
            previous = labels


@dataclass(frozen=True)
class Pivot:
    """A table as a paper file describes it."""

    values: list[str]
    rows: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    where: dict[str, Any] = field(default_factory=dict)
    difference: list[str] = field(default_factory=list)
    scale: float = 1.0
    labels: dict[str, str] = field(default_factory=dict)
    caption: str = ""


def read_pivot(value: Any, key: str) -> Pivot:
    settings = read_fields(key, value, Pivot)
    if not settings.get("values"):
        raise StudyError(f"{key}.values: list the measures to show, such as [bias, mse]")
    return Pivot(**settings)


def entry(row: Any, scale: float = 1.0, as_fraction: bool = False) -> Entry:
    """From a row with `value`, `mcse` and `flags`."""
    value = row.value * scale
    if pd.isna(row.mcse):
        text = (
            str(int(value))
            if float(value).is_integer() and abs(value) < 1e15
            else significant(value, 5)
        )
        made = Entry(text, fraction=fraction(value) if as_fraction else None)
    else:
        made = Entry(*with_error(value, row.mcse * abs(scale)))
    failures, marks = getattr(row, "failures", 0), flags.symbols(row.flags)
    share = 100 * failures / row.replications if failures else 0
    digits = 2 if share < 99 else 6
    return made._replace(marks=marks, failed=f"{significant(share, digits)}%" if failures else "")


def pivot(results: Results, spec: Pivot) -> Table:
    """Keys that vary and are not placed join the rows, so that no number is dropped or averaged."""
    frames = {
        value: measure_rows(results, value, spec.difference, spec.where, spec.values)
        for value in spec.values
    }
    same_source(list(frames.values()), spec.values)
    first = frames[spec.values[0]]
    rows, columns = ([RULES.get(key, key) for key in keys] for keys in (spec.rows, spec.columns))
    free = varying(first, results.factors)
    if first.estimator.nunique() > 1:
        free.append("estimator")
    free += [
        key
        for key in ("measure", "baseline_h_rule")
        if key in first and first.duplicated([*free, "estimator"]).any()
    ]
    if "x_range" in first and "x_range" not in free and first.x_range.nunique() > 1:
        free.append("x_range")
    rows = [key for key in free if key not in rows + columns] + rows or ["estimator"]
    for frame in frames.values():
        require_columns(frame, rows + columns)
    texts = {
        key: {v: v for v in first[key]}
        if key == "estimator"
        else level_texts(first[key].unique().tolist())
        for key in rows + columns
    }

    def name(key: str) -> str:
        return spec.labels.get(key.removesuffix("_rule"), title(key))

    def label(key: str, value: Any, top: bool = False) -> str:
        text = spec.labels.get(str(value), texts[key].get(value, str(value)))
        return f"{name(key)} = {text}" if top and text[:1] in "-0123456789" else text

    entries: dict[tuple[Any, ...], Entry] = {}
    # With no error among the measures, the scale can only be meant for the rest, as for per cents.
    scaled = [value for value in spec.values if label_of(value).in_units_of_y] or spec.values
    for position, (value, frame) in enumerate(frames.items()):
        scale = spec.scale if value in scaled else 1
        keys = frame[rows + columns].itertuples(index=False, name=None)
        is_leading = value.endswith(("_leading", "_term"))
        for key, row in zip(keys, frame.itertuples()):
            if (*key, value) in entries:
                raise StudyError(f"two rows have {dict(zip(rows + columns, key))}; add a `where`")
            made = entry(row, scale, is_leading and scale == 1)
            # Marks stand beside the first measure, and beside another only if its own differ.
            shown = entries.get((*key, spec.values[0]), Entry())
            same = (made.marks, made.failed) == (shown.marks, shown.failed)
            if position and (same or not made.value):
                made = made._replace(marks="", failed="")
            entries[*key, value] = made
    down = _in_order([key[: len(rows)] for key in entries])
    across = _in_order([key[len(rows) :] for key in entries])
    headers = [tuple(label(*pair, True) for pair in zip(columns, key)) for key in across]
    if len(spec.values) > 1 or not columns:
        headers = [(*header, name(key[-1])) for header, key in zip(headers, across)]
    body = [
        (
            [label(*pair) for pair in zip(rows, key)],
            [entries.get(key + other, Entry()) for other in across],
        )
        for key in down
    ]
    caption = spec.caption or ", ".join(map(name, spec.values)) + "."
    if spec.difference and not spec.caption:
        caption += f" Paired differences, {' − '.join(spec.difference)}."
    if spec.scale != 1:
        which = "Values" if scaled == spec.values else f"Values of {', '.join(map(name, scaled))}"
        caption += f" {which} are multiplied by {spec.scale:g}."
    return Table(caption, [name(key) for key in rows], headers, body)


def _in_order(keys: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Distinct keys, nested level by level in order of first appearance."""
    ranks = [
        {value: rank for rank, value in enumerate(dict.fromkeys(level))} for level in zip(*keys)
    ]
    return sorted(set(keys), key=lambda key: [rank[value] for rank, value in zip(ranks, key)])
