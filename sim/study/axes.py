"""Lists, grids and formulas as values of an axis, and the ways to write n and x."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from analysis.errors import StudyError, blaming, mapping
from analysis.theory.distribution import Distribution
from analysis.theory.model import Model
from estimators.inputs import one_of
from sim.formulas.parser import Formula, count, number, parse

MAX_N = 100_000_000
MAX_GRID = 10_000


class Entry(NamedTuple):
    """One value of an axis, which may depend on another axis."""

    text: str
    formula: Formula


def entries(key: str, value: Any) -> list[Any]:
    """A single value, a list or a grid, as a list."""
    if isinstance(value, dict):
        return grid(key, value)
    listed = value if isinstance(value, list) else [value]
    if not 0 < len(listed) <= MAX_GRID:
        raise ValueError(f"{key}: must have from 1 to {MAX_GRID:,} values, not {len(listed):,}")
    return listed


def grid(key: str, value: dict[str, Any]) -> list[float]:
    """The values of {start, stop, count, scale}, free of the dust that stepping leaves.

    Examples
    --------
    >>> grid("x", {"start": -0.3, "stop": 0.3, "count": 7})
    [-0.3, -0.2, -0.1, 0.0, 0.1, 0.2, 0.3]
    >>> grid("h", {"start": 0.025, "stop": 0.4, "count": 5, "scale": "log"})
    [0.025, 0.05, 0.1, 0.2, 0.4]
    """
    if "step" in value:
        raise ValueError(f"{key}: a grid takes the count of its values, not a step")
    settings = mapping(key, value, ("start", "stop", "count", "scale"))
    for name in ("start", "stop", "count"):
        if name not in settings:
            raise ValueError(f"{key}: a grid needs start, stop and count, and {name} is missing")
    size = count(f"{key}.count", settings["count"], 1, MAX_GRID)
    start, stop = number(settings["start"]), number(settings["stop"])
    if one_of(f"{key}.scale", settings.get("scale", "linear"), ("linear", "log")) == "log":
        if min(start, stop) <= 0:
            raise ValueError(f"{key}: a log grid needs a positive start and stop")
        inner = [float(f"{point:.14g}") for point in np.geomspace(start, stop, size)[1:-1]]
        return [start, *inner, stop][:size]
    first, last = Fraction(repr(start)), Fraction(repr(stop))
    return [float(first + (last - first) * k / max(size - 1, 1)) for k in range(size)]


def sample_sizes(value: Any) -> list[int]:
    with blaming("n"):
        sizes = [number(entry) for entry in entries("n", value)]
        if isinstance(value, dict):
            sizes = list(dict.fromkeys(map(round, sizes)))
        whole = [count("n", n, 1, MAX_N) for n in sizes]
        refuse_repeats([str(n) for n in whole])
        return whole


def default_points(model: Model | None) -> Any:
    """The middle of the support, or the median if that is unbounded."""
    if model is None:
        raise StudyError("x: needs a value, as no design says where X lies")
    middle = (model.design.lower + model.design.upper) / 2
    return middle if np.isfinite(middle) else {"quantiles": [0.5]}


def read_points(value: Any, model: Model | None) -> list[Entry]:
    with blaming("x"):
        if not (isinstance(value, dict) and "quantiles" in value):
            points = [read_entry(entry, "h") for entry in entries("x", value)]
        elif model:
            points = _quantiles(mapping("x", value, ("quantiles", "count")), model.design)
        else:
            raise ValueError("quantiles are those of a design, and this study has none")
        refuse_repeats([point.text for point in points])
        return points


def _quantiles(settings: dict[str, Any], design: Distribution) -> list[Entry]:
    levels = [number(level) for level in entries("x.quantiles", settings["quantiles"])]
    if "count" in settings:
        if len(levels) != 2:
            raise ValueError("x.quantiles: with a count, give the first and the last level")
        levels = grid("x", {"start": levels[0], "stop": levels[1], "count": settings["count"]})
    ends = {0.0: design.lower, 1.0: design.upper}
    for level in levels:
        if not 0 <= level <= 1 or np.isinf(ends.get(level, 0)):
            raise ValueError(f"x.quantiles: the design has no quantile {level:g}")
    exact = design.exact_quantile(np.array(levels), 1)
    spread = np.ptp(design.quantile(np.array([0.25, 0.75])))
    points = np.where(
        (np.abs(exact) < 1e-15 * spread) & (design.lower < 0 < design.upper), 0.0, exact
    ).tolist()
    return [
        Entry(f"quantile {level:.15g}", parse(ends.get(level, point)))
        for level, point in zip(levels, points)
    ]


def read_entry(value: Any, variable: str) -> Entry:
    """A number, or a formula in the variable."""
    formula = parse(number(value) if isinstance(value, float) else value, variable)
    if formula.constant is None:
        return Entry(" ".join(value.split()), formula)
    return Entry(repr(formula.constant + 0.0).removesuffix(".0"), formula)


def refuse_repeats(texts: list[str]) -> None:
    seen = set()
    for text in texts:
        if text in seen:
            raise ValueError(f"{text} is given twice")
        seen.add(text)
