"""The `integration_weight` setting, which multiplies the integrand of every integral over x."""

from collections.abc import Callable
from typing import Any

import numpy as np

from analysis.errors import blaming
from estimators.types import Floats
from sim.data.source import A_DENSITY, Source
from sim.formulas.parser import parse

Weight = Callable[[Floats], Floats]


def read_weight(value: Any, source: Source) -> Weight:
    with blaming("integration_weight"):
        if str(value).strip().lower() != "density":
            return parse(1 if value is None else value)
        if source.model is None:
            raise ValueError("density is that of a design, and this study has none; give a formula")
        if source.model.continuous is None:
            raise ValueError(f"density needs {A_DENSITY}")
        return source.model.continuous.density


def integration_rule(x: Floats, weight: Weight) -> Floats:
    """Return the weights of the trapezoid rule on x, in any order, times the weight function."""
    values = weight(x)
    with blaming("integration_weight"):
        if len(bad := np.flatnonzero(~(np.isfinite(values) & (values >= 0)))):
            raise ValueError(
                f"must be finite and not negative, but is {values[bad[0]]:g} at x = {x[bad[0]]:g}"
            )
        if len(x) > 1 and not values.any():
            raise ValueError("is 0 at every x")
    order, widths = np.argsort(x), np.empty(len(x))
    steps = np.diff(x[order])
    widths[order] = (np.append(steps, 0) + np.append(0, steps)) / 2
    return widths * values
