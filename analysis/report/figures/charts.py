"""A figure as a paper file describes it, and the split of its rows into panels."""

import itertools
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from analysis.errors import StudyError
from analysis.report.labels import level_text, title
from analysis.report.rows import RULES, require_columns, varying
from analysis.report.specs import read_fields
from analysis.results.frames import Results
from analysis.theory.model import DEGREES

_MOST_PANELS = 24
_STANDARD_NAMES = {name: name.replace("_", " ").capitalize() for name in DEGREES}


@dataclass(frozen=True)
class Chart:
    """docs/papers.md describes the fields."""

    y: list[str] = field(default_factory=lambda: ["bias"])
    x: str = "h"
    kind: str = "points"
    by: str | None = None
    where: dict[str, Any] = field(default_factory=dict)
    difference: list[str] = field(default_factory=list)
    panels: list[str] = field(default_factory=list)
    theory: bool = True
    xscale: str | None = None
    yscale: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    width: str | float | None = None
    height: float | None = None
    caption: str = ""

    def name(self, key: str) -> str:
        return self.labels.get(key.removesuffix("_rule"), title(key))

    def level(self, key: str, value: Any) -> str:
        text = _STANDARD_NAMES.get(value, value) if key == "estimator" else level_text(value)
        return self.labels.get(str(value), text)


def read_chart(value: Any, key: str = "figure") -> Chart:
    chart = Chart(**read_fields(key, value, Chart))
    if (chart.kind == "heatmap") != (chart.by is not None):
        raise StudyError(f"{key}: kind: heatmap and `by`, its second key, go together")
    if chart.kind == "terms" and (chart.difference or not set(chart.y) <= {"bias", "bias_refined"}):
        raise StudyError(f"{key}: kind: terms shows bias or bias_refined, of one estimator a panel")
    return chart


def panel_keys(results: Results, chart: Chart, rows: pd.DataFrame, *more: str) -> list[str]:
    """The keys named as panels, then every other that would put two numbers in one place."""
    axes = [RULES.get(key, key) for key in (chart.x, chart.by) if key]
    named = [RULES.get(key, key) for key in chart.panels]
    require_columns(rows, [chart.x, *axes, *named])
    others = [key for key in ("derivative", *more) if key in rows and rows[key].nunique() > 1]
    return [
        key
        for key in dict.fromkeys([*named, *others, *varying(rows, results.factors, axes)])
        if key not in axes
    ]


def split(rows: pd.DataFrame, keys: list[str]) -> list[dict[str, Any]]:
    """The values of the keys in each panel. An estimator's only h is no reason for a panel."""
    several = rows.groupby("estimator").h_rule.transform("nunique") > 1
    levels = [
        (rows[several] if key == "h_rule" and several.any() else rows)[key].unique().tolist()
        for key in keys
    ]
    possible = (dict(zip(keys, values)) for values in itertools.product(*levels))
    filled = (panel for panel in possible if len(rows_of(rows, panel)))
    panels = list(itertools.islice(filled, _MOST_PANELS + 1))
    if len(panels) > _MOST_PANELS:
        raise StudyError(
            f"{' and '.join(keys)} need over {_MOST_PANELS} panels; narrow them with `where`"
        )
    return panels


def rows_of(rows: pd.DataFrame, panel: dict[str, Any]) -> pd.DataFrame:
    keep = pd.Series(True, rows.index)
    for key, value in panel.items():
        match = rows[key] == value
        if key == "h_rule":
            counts = rows.groupby("estimator").h_rule.transform("nunique")
            match |= (counts == 1) & (counts.max() > 1)
        keep &= match
    return rows[keep]
