"""The look of every figure: fonts, sizes, each estimator's colour and marker, and the files."""

import io
import itertools
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from analysis.results.digits import significant
from analysis.theory.model import DEGREES

WIDTHS = {"single": 3.4, "double": 7.0}
"""Inches."""

STYLE: dict[Any, Any] = {
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "mathtext.fontset": "stix",
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titley": 1.0,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.8,
    "lines.markeredgewidth": 0.7,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "text.usetex": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "smoothsim",
    "savefig.dpi": 200,
}
# Okabe and Ito's colours, which stay apart for colour-blind readers; markers do so in greyscale.
_COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222", "#8C6D31")
# The first are the largest, so that estimators which agree do not hide one another.
_MARKERS = (
    ("o", 5.2),
    ("s", 3.4),
    ("D", 2.8),
    ("^", 4),
    ("v", 4),
    ("P", 4),
    ("<", 4),
    ("X", 4),
    (">", 4),
)
_NO_DATES = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}

Palette = dict[str, dict[str, Any]]


class PaperFigure(Figure):
    """Keeps its style when saved, and shows itself in a notebook."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with mpl.rc_context(STYLE):
            super().savefig(*args, **kwargs)

    def keep_layout(self) -> None:
        """Spare later renderings the work of laying it out again."""
        with mpl.rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
            self.set_layout_engine(None)

    def render(self, kind: str) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format=kind, metadata=_NO_DATES[kind])
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.render("png")


@dataclass
class Drawing:
    figure: PaperFigure
    data: pd.DataFrame
    """The numbers behind it."""
    caption: str


def palette(groups: Iterable[Sequence[str]]) -> Palette:
    """One look for each name, which differs from that of every name it shares a group with."""
    groups = list(groups)
    index = dict(DEGREES)
    for name in itertools.chain(*groups):
        taken = {index.get(other) for group in groups if name in group for other in group}
        index.setdefault(name, next(k for k in itertools.count() if k not in taken))
    return {
        name: dict(
            zip(
                ("color", "marker", "ms"),
                (_COLOURS[k % len(_COLOURS)], *_MARKERS[k % len(_MARKERS)]),
            )
        )
        for name, k in index.items()
    }


def literal(text: str, width: int = 40) -> str:
    """Text that is wrapped, and never read as mathematics."""
    return textwrap.fill(text, width).replace("$", r"\$")


def new_figure(
    count: int, columns: int, width: str | float | None, height: float | None
) -> tuple[PaperFigure, list[Axes]]:
    rows = -(-count // columns)
    inches = (
        WIDTHS[width]
        if isinstance(width, str)
        else width or WIDTHS["single" if columns == 1 else "double"]
    )
    panel_height = min(max(0.72 * inches / columns, 2.0), 2.5)
    figure = PaperFigure((inches, height or rows * panel_height + 0.1), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, k + 1) for k in range(count)]


def add_legend(figure: Figure, entries: Sequence[tuple[Artist, str]], grow: bool) -> None:
    """Above the panels, in as many columns as fit. The figure grows to hold it."""
    lines = [line for _, text in entries for line in text.split("\n")]
    column_width = 0.5 + 0.066 * max(map(len, lines))
    most = max(int(figure.get_figwidth() / column_width), 1)
    rows = -(-len(entries) // most)
    handles = [handle for handle, _ in entries]
    legend = figure.legend(
        handles, [""] * len(entries), loc="outside upper center", ncols=-(-len(entries) // rows)
    )
    for label, (_, text) in zip(legend.get_texts(), entries):
        label.set_text(text)
    if grow:
        tallest = max(text.count("\n") + 1 for _, text in entries)
        figure.set_figheight(figure.get_figheight() + 0.1 + rows * (0.06 + 0.13 * tallest))


def set_ticks(axis: Axis, most: int = 6) -> None:
    """Few ticks, as plain numbers. Call it once the limits are known."""
    low, high = axis.get_view_interval()
    if axis.get_scale() == "log":
        decades = np.log10(high / low)
        if decades < 0.6:
            axis.set_major_locator(ticker.MaxNLocator(3))
        else:
            crowded = high >= 1e4 and decades > 1.2
            subs = (1, 2, 5) if decades < 1.7 and not crowded else (1, 3) if decades < 2.6 else (1,)
            axis.set_major_locator(
                ticker.LogLocator(subs=subs, numticks=6 if len(subs) == 1 else 20)
            )
        axis.set_minor_locator(ticker.NullLocator())
    else:
        axis.set_major_locator(ticker.MaxNLocator(most, steps=[1, 2, 2.5, 5, 10]))
    ticks = np.array([t for t in axis.get_majorticklocs() if low <= t <= high])
    dust = 1e-9 * (high - low) if axis.get_scale() == "linear" else 0
    sizes = np.abs(ticks[np.abs(ticks) > dust])
    powers = bool(np.any((sizes < 0.99e-4) | (sizes > 1e5)))
    axis.set_major_formatter(lambda value, _: _tick(value, powers) if abs(value) > dust else "0")


def _tick(value: float, as_power: bool) -> str:
    if not as_power:
        return f"{value:.10f}".rstrip("0").removesuffix(".").replace("-", "−")
    mantissa, exponent = f"{value:.9e}".split("e")
    factor = significant(float(mantissa), 10)
    prefix = factor.removesuffix("1") if factor in ("1", "-1") else factor + r"{\times}"
    return f"${prefix}10^{{{int(exponent)}}}$"
