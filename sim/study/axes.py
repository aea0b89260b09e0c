"""The ways to write n and x, and a formula as a value of an axis."""

from typing import Any, NamedTuple

import numpy as np

from analysis.errors import StudyError, blaming, mapping
from analysis.theory.model import Design, Model
from sim.formulas.grids import entries, grid
from sim.formulas.parser import Formula, count, number, parse

MAX_N = 100_000_000


class AxisEntry(NamedTuple):
    """One value of an axis, which may depend on another axis."""

    text: str
    formula: Formula


def sample_sizes(value: Any) -> list[int]:
    with blaming("n"):
        sizes = [number(entry) for entry in entries("n", value)]
        if isinstance(value, dict):
            sizes = list(dict.fromkeys(map(round, sizes)))
        whole = [count("n", n, 1, MAX_N) for n in sizes]
        refuse_repeats([str(n) for n in whole])
        return whole


def default_points(model: Model | None) -> Any:
    """Return the default x: the middle of the support, or the median if that is unbounded."""
    if model is None:
        raise StudyError("x: needs a value, as no design says where X lies")
    middle = (model.design.lower + model.design.upper) / 2
    return middle if np.isfinite(middle) else {"quantiles": [0.5]}


def read_points(value: Any, model: Model | None) -> list[AxisEntry]:
    with blaming("x"):
        if not (isinstance(value, dict) and "quantiles" in value):
            points = [read_entry(entry, "h") for entry in entries("x", value)]
        elif model:
            points = _quantiles(mapping("x", value, ("quantiles", "count")), model.design)
        else:
            raise ValueError("quantiles are those of a design, and this study has none")
        refuse_repeats([point.text for point in points])
        return points


def _quantiles(settings: dict[str, Any], design: Design) -> list[AxisEntry]:
    probabilities = [
        number(probability) for probability in entries("x.quantiles", settings["quantiles"])
    ]
    if "count" in settings:
        if len(probabilities) != 2:
            raise ValueError("x.quantiles: with a count, give the first and the last level")
        probabilities = grid(
            "x", {"start": probabilities[0], "stop": probabilities[1], "count": settings["count"]}
        )
    ends = {0.0: design.lower, 1.0: design.upper}
    for probability in probabilities:
        if not 0 <= probability <= 1 or np.isinf(ends.get(probability, 0)):
            raise ValueError(f"x.quantiles: the design has no quantile {probability:g}")
    exact = design.exact_quantile(np.array(probabilities), 1)
    spread = np.ptp(design.quantile(np.array([0.25, 0.75])))
    points = np.where(
        (np.abs(exact) < 1e-15 * spread) & (design.lower < 0 < design.upper), 0.0, exact
    ).tolist()
    return [
        AxisEntry(f"quantile {probability:.15g}", parse(ends.get(probability, point)))
        for probability, point in zip(probabilities, points)
    ]


def read_entry(value: Any, variable: str) -> AxisEntry:
    """Read one value of an axis, which is a number or a formula in the variable."""
    formula = parse(number(value) if isinstance(value, float) else value, variable)
    if formula.constant is None:
        return AxisEntry(" ".join(value.split()), formula)
    return AxisEntry(repr(formula.constant + 0.0).removesuffix(".0"), formula)


def refuse_repeats(texts: list[str]) -> None:
    seen = set()
    for text in texts:
        if text in seen:
            raise ValueError(f"{text} is given twice")
        seen.add(text)
