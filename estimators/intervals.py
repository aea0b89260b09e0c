"""Confidence intervals. INTERVALS lists the methods."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Protocol

from estimators.compiled import Floats
from estimators.core.sandwich import RESIDUALS, sandwich
from estimators.data import Data
from estimators.kernels import H, Kernel, derivative_scale


@dataclass(frozen=True, eq=False)
class Interval:
    """Pointwise intervals, with their centres and standard errors. NaN where they do not exist."""

    centre: Floats
    se: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False)
class IntervalRequest:
    """A sample, sorted by x, and the estimates for which intervals are wanted."""

    data: Data
    windows: Floats
    kernel: Kernel
    degree: int
    derivative: int
    residuals: str
    level: float

    def estimate_and_se(self, degree: int) -> tuple[Floats, Floats]:
        """Of the fits of this degree in the same windows."""
        (x, y, weights, common), v = self.data, self.derivative
        kind = RESIDUALS.index(self.residuals)
        b, se = sandwich(x, y, weights, self.windows, self.kernel.shape, degree, v, kind)
        scale = derivative_scale(v, self.windows[:, H])
        return b * scale + (0 if v else common), se * scale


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
