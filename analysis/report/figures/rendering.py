"""Turn charts into files, on spare cores if there are any.

matplotlib is imported only where a figure is drawn, as it is slow to load.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from analysis.errors import blaming_part
from analysis.report.figures.charts import Chart
from analysis.results.files import to_csv
from analysis.results.frames import Results
from analysis.spare_cores import shared_map, spare_cores

_MOST_CELLS_SHARED = 400_000
"""Each figure that waits for a spare core holds a copy of its results. This limits their total."""


class Rendered(NamedTuple):
    name: str
    files: dict[str, Any]
    """The contents for each ending."""
    inches: float
    caption: str


class Settings(NamedTuple):
    """What all the figures of a folder share."""

    folder: Path
    style: Any
    """The paper's style: a mapping, a style's name or a file's name."""
    estimators: list[list[str]]
    """The names of each study's estimators, from which the colours are chosen."""
    svg: bool


def render_all(figures: dict[str, tuple[Results, Chart]], settings: Settings) -> Iterator[Rendered]:
    """Draw the figures, those with the most measures first, so that the cores end together."""
    is_small = sum(len(results.summary) for results, _ in figures.values()) <= _MOST_CELLS_SHARED
    measures = {name: len(chart.y) for name, (_, chart) in figures.items()}
    entries = [(name, figures[name]) for name in sorted(figures, key=lambda k: -measures[k])]
    return (shared_map if is_small else map)(partial(_render, settings), entries)


def picture_endings(svg: bool) -> list[str]:
    """Return the endings of the files in which each figure is drawn."""
    return ["png", "pdf", "svg"] if svg else ["png", "pdf"]


def drawing_processes(count: int) -> AbstractContextManager[None]:
    """Spare cores, which load matplotlib and its fonts while the command does other work."""
    return spare_cores(count, _draw_something)


def _render(settings: Settings, entry: tuple[str, tuple[Results, Chart]]) -> Rendered:
    from analysis.report.figures.canvas import palette
    from analysis.report.figures.drawing import draw
    from analysis.report.figures.style import read_style

    (name, (results, chart)), style = entry, read_style(settings.style, settings.folder)
    endings = picture_endings(settings.svg)
    with blaming_part(f"figures.{name}", vars(chart)):
        drawing = draw(results, chart, palette(settings.estimators, style), style)
        drawing.figure.settle_layout()
        files: dict[str, Any] = {ending: drawing.figure.render(ending) for ending in endings}
    files["csv"] = to_csv(drawing.data)
    return Rendered(name, files, drawing.figure.get_figwidth(), drawing.caption)


def _draw_something() -> None:
    from analysis.report.figures.canvas import PaperFigure
    from analysis.report.figures.style import complete

    figure = PaperFigure((1, 1))
    figure.style = complete({})
    figure.text(0, 0, "$h$", family="STIXGeneral", math_fontfamily="stix")
    figure.render("png")
    figure.render("pdf")
