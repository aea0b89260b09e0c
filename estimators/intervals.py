"""Confidence intervals. INTERVALS lists the methods."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Protocol

import numpy as np

from estimators.compiled import Floats
from estimators.core.routes import WINDOWS_AT_ONCE
from estimators.core.sandwich import CLUSTERED, RESIDUALS, sandwich
from estimators.core.variances import PlannedSandwich
from estimators.data import Data
from estimators.kernels import H, Kernel, derivative_scale

_WORTH_PLANNING = 1_000_000
"""Rows times windows."""


@dataclass(frozen=True, eq=False)
class Interval:
    """Pointwise intervals, with their centres and standard errors. NaN where they do not exist."""

    centre: Floats
    se: Floats
    lower: Floats
    upper: Floats


class IntervalRequest(NamedTuple):
    """The estimates for which intervals are wanted. A method treats its arrays elementwise."""

    degree: int
    level: float
    estimate_and_se: Callable[[int], tuple[Floats, Floats]]
    """Of the fits of any degree in the same windows."""


def estimate_and_se(
    data: Data, windows: Floats, kernel: Kernel, derivative: int, residuals: str, degree: int
) -> tuple[Floats, Floats]:
    """For one sample, sorted by x: from sums if planning them pays, and otherwise directly."""
    x, y, weights, level, clusters = data
    is_small, kind = len(x) * len(windows) < _WORTH_PLANNING, RESIDUALS.index(residuals)
    if len(weights) or kind == CLUSTERED or is_small or np.isnan(windows).any():
        b, se = sandwich(x, y, weights, clusters, windows, kernel.shape, degree, derivative, kind)
    else:
        blocks = np.array_split(windows, len(windows) // WINDOWS_AT_ONCE + 1)
        plans = (
            PlannedSandwich(kernel, degree, w, residuals, (x[0], x[-1]), len(x)) for w in blocks
        )
        b, se = np.concatenate([plan(x[None], y[None], derivative) for plan in plans], axis=2)[:, 0]
    return in_units_of_y(b, se, windows, derivative, level)


def in_units_of_y(
    b: Floats, se: Floats, windows: Floats, derivative: int, level: float
) -> tuple[Floats, Floats]:
    """From a coefficient of the fits to Y less `level`, and its standard error."""
    scale = derivative_scale(derivative, windows[:, H])
    return b * scale + (0 if derivative else level), se * scale


class IntervalMethod(Protocol):
    """A way to put an interval around a fit."""

    @property
    def extra_degree(self) -> int:
        """How many degrees above the fit's own its windows must support."""

    def __call__(self, request: IntervalRequest) -> Interval: ...


@dataclass(frozen=True)
class NormalInterval:
    """The fit some degrees higher at the same h, plus and minus z of its standard errors."""

    extra_degree: int

    def __call__(self, request: IntervalRequest) -> Interval:
        centre, se = request.estimate_and_se(request.degree + self.extra_degree)
        return normal_interval(centre, se, request.level)


def normal_interval(centre: Floats, se: Floats, level: float) -> Interval:
    margin = NormalDist().inv_cdf((1 + level) / 2) * se
    return Interval(centre, se, centre - margin, centre + margin)


INTERVALS: dict[str, IntervalMethod] = {
    "conventional": NormalInterval(extra_degree=0),
    "robust": NormalInterval(extra_degree=1),  # Calonico, Cattaneo and Farrell (2018).
}
