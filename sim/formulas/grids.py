"""Settings that hold one value, a list or a grid."""

from fractions import Fraction
from typing import Any

import numpy as np

from analysis.errors import mapping
from estimators.inputs import one_of
from sim.formulas.parser import count, number

MAX_GRID = 10_000


def entries(key: str, value: Any) -> list[Any]:
    """Return the values of a setting that is a single value, a list or a grid, as a list."""
    if isinstance(value, dict):
        return grid(key, value)
    listed = value if isinstance(value, list) else [value]
    if not 0 < len(listed) <= MAX_GRID:
        raise ValueError(f"{key}: must have from 1 to {MAX_GRID:,} values, not {len(listed):,}")
    return listed


def grid(key: str, value: dict[str, Any]) -> list[float]:
    """Return the values of {start, stop, count, scale}, without the rounding of repeated steps.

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
